import json
import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from irisdex import DamagedGalleryError, Gallery, GalleryError, IrisdexError, _core, synthetic
from irisdex.gallery.storage.tables import crcs

ARRAYS = [f"{name}.bin" for name in _core.ARRAYS]
CATALOGUE, COPY = "catalogue.sqlite", "catalogue-copy.sqlite"
DERIVED = "entries.bin", "planes.bin"
HEADER = 4096


def flip(path, offset, bits=1):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ bits]))


def sql(folder, statement, *values, name=CATALOGUE):
    with closing(sqlite3.connect(folder / name, isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


def repaired(folder):
    """The report on a damaged gallery, and who is in its repaired copy."""
    with Gallery.open(folder, salvage=True) as gallery:
        report = gallery.check()
        gallery.backup(folder.with_name("repaired"), skip_damaged=True)
        exported = gallery.export(folder.with_name("set.npz"), skip_damaged=True)
    with Gallery.open(folder.with_name("repaired")) as copy:
        assert copy.check() and not report
        assert copy.info().templates == report.templates == exported
        return report, list(copy)


@pytest.mark.parametrize("array", range(4))
def test_a_flipped_bit_is_found_and_its_owner_named(stored, ids, again, array):
    size = _core.item_sizes((20, 512))[array]
    if ARRAYS[array] == "planes.bin":
        flip(stored / "planes.bin", HEADER + 100 * 64 + 77 // 8, 1 << 77 % 8)
    else:
        flip(stored / ARRAYS[array], HEADER + 77 * size + 3)
    with (
        Gallery.open(stored) as gallery,
        pytest.raises(DamagedGalleryError, match=r"gallery: damaged.*slot 77"),
    ):
        gallery.identify(again[77], method="cascade")
    report, people = repaired(stored)
    lost = [] if ARRAYS[array] in DERIVED else [ids[77]]
    assert (report.affected, report.lost) == ([ids[77]], lost)
    assert people == [id for id in ids[:600] if id not in lost]


def test_a_damaged_key_does_not_drop_its_owner_from_a_filter(stored, ids):
    flip(stored / "entries.bin", HEADER + 77 * _core.item_sizes((20, 512))[2] + 3)
    with Gallery.open(stored) as gallery:
        for chosen in ({"where": {"site": None}}, {"among": ids[:300]}):
            with pytest.raises(DamagedGalleryError, match="slot 77"):
                gallery.size(**chosen)


def test_a_row_that_the_index_of_ids_lacks_is_found_in_a_large_gallery(stored, monkeypatch):
    monkeypatch.setattr("irisdex.gallery.storage.tables._PAGES_TO_AUDIT", 0)
    whole = "CREATE INDEX captures_by_tag ON captures (tag) WHERE tag IS NOT NULL"
    with closing(sqlite3.connect(stored / CATALOGUE, isolation_level=None)) as database:
        database.executescript(
            f"DROP INDEX captures_by_tag; {whole} AND slot != 77; PRAGMA writable_schema = ON;"
            f"UPDATE sqlite_master SET sql = '{whole}' WHERE name = 'captures_by_tag'"
        )
    with Gallery.open(stored) as gallery:
        assert "its index of ids is damaged" in " ".join(gallery.check().problems)


def test_a_person_whose_template_is_lost_can_be_removed_and_enrolled_again(stored, ids, eyes):
    flip(stored / "codes.bin", HEADER + 5)
    with Gallery.open(stored) as gallery:
        with pytest.raises(DamagedGalleryError):
            gallery.export(stored.with_name("set.npz"))
        gallery.remove(ids[0])
        gallery.add(ids[0], eyes[0])
        assert gallery.check()


@pytest.mark.parametrize("name", ARRAYS)
def test_a_cut_off_file_is_refused_and_the_rest_can_be_saved(stored, ids, name):
    os.truncate(stored / name, HEADER + ((stored / name).stat().st_size - HEADER) // 2)
    with pytest.raises(DamagedGalleryError, match=f"{name}: is cut off"):
        Gallery.open(stored)
    report, people = repaired(stored)
    kept = 600 if name in DERIVED else 300
    assert (people, report.lost) == (ids[:kept], ids[kept:600])


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a mapped file cannot be cut off")
def test_a_file_cut_off_while_open_is_an_error(stored, again):
    with Gallery.open(stored) as gallery:
        gallery.identify(again[0])
        os.truncate(stored / "codes.bin", 0)
        for call in (lambda: gallery.identify(again[0]), lambda: gallery.add("new", again[650])):
            with pytest.raises(DamagedGalleryError, match="cut off"):
                call()


@pytest.mark.parametrize("name", [*ARRAYS, CATALOGUE])
@pytest.mark.parametrize("fate", ["missing", "empty", "text", "another gallery's"])
def test_a_missing_or_foreign_file_is_refused(stored, tmp_path, ids, eyes, name, fate):
    with Gallery.create(tmp_path / "other") as other:
        other.add(ids[:600], eyes[100:])
    (stored / name).unlink()
    if fate == "another gallery's":
        shutil.copy(tmp_path / "other" / name, stored)
    elif fate != "missing":
        (stored / name).write_bytes(b"Not a gallery.\n" * 100_000 * (fate == "text"))
    before = {path.name: path.read_bytes() for path in stored.iterdir()}
    with pytest.raises(DamagedGalleryError):
        Gallery.open(stored)
    assert {path.name: path.read_bytes() for path in stored.iterdir()} == before


@pytest.mark.parametrize("content", [None, b"", b"Not a catalogue.\n" * 999])
def test_a_useless_second_copy_is_made_again_by_the_next_change(stored, ids, content):
    (stored / COPY).unlink() if content is None else (stored / COPY).write_bytes(content)
    with Gallery.open(stored) as gallery:
        assert COPY in gallery.check().problems[0]
        gallery.remove(ids[0])
        assert gallery.check()


def test_a_newer_format_asks_for_an_upgrade(stored):
    sql(stored, "PRAGMA user_version = 3")
    with pytest.raises(GalleryError, match=r"newer format 3.*upgrade"):
        Gallery.open(stored)


def test_a_journal_mode_that_would_keep_erased_people_is_refused(stored):
    sql(stored, "PRAGMA journal_mode = WAL")
    with pytest.raises(GalleryError, match="journal mode"):
        Gallery.open(stored)


def test_a_changed_id_is_never_reported(stored, ids, again):
    def spoil(name):
        flip(stored / name, (stored / name).read_bytes().index(b"person-077") + 9)

    spoil(CATALOGUE)
    with Gallery.open(stored) as gallery:
        assert gallery.identify(again[77])[0][0].id == ids[77]
        assert CATALOGUE in gallery.check().problems[0]
    spoil(COPY)
    with Gallery.open(stored) as gallery, pytest.raises(DamagedGalleryError, match="checksum"):
        gallery.identify(again[77])
    report, people = repaired(stored)
    assert people == [id for id in ids[:600] if id != ids[77]]
    assert report.unnamed == 1 and "templates whose id is lost: 1" in report.problems


def test_a_lost_row_is_not_taken_for_an_unknown_id(stored, ids):
    sql(stored, "DELETE FROM captures WHERE id = ?", ids[0])
    with Gallery.open(stored) as gallery:
        with pytest.raises(DamagedGalleryError, match="disagree"):
            assert ids[0] in gallery
        assert list(gallery) == ids[:600]
    assert repaired(stored)[1] == ids[:600]


def test_a_catalogue_from_another_time_gives_no_wrong_name(stored, ids, eyes):
    earlier = (stored / CATALOGUE).read_bytes()
    with Gallery.open(stored) as gallery:
        gallery.remove(ids[5])
        gallery.add("new", eyes[650])
    (stored / CATALOGUE).write_bytes(earlier)
    with Gallery.open(stored) as gallery:
        with pytest.raises(DamagedGalleryError, match="do not belong together"):
            gallery.identify(eyes[650])
        with pytest.raises(DamagedGalleryError, match="do not belong together"):
            gallery.remove(ids[0])
        assert gallery.check().lost == [ids[5]]


def test_settings_that_make_no_sense_are_refused_even_with_a_right_checksum(stored, again):
    [(text,)] = sql(stored, "SELECT json FROM settings")
    settings = json.loads(text)
    for name in settings:
        for value in (-1, 2**70, "x", [0, 1], {"a": 1}):
            if (name, value) == ("encoder", "x"):
                continue
            text = json.dumps(settings | {name: value})
            sql(stored, "UPDATE settings SET json = ?, crc = ?", text, *crcs([(text,)]))
            with pytest.raises(DamagedGalleryError):
                Gallery.open(stored)


@pytest.mark.parametrize("shape", [(20, 512), (8, 128)])
def test_no_one_sector_loses_more_than_eight_people_or_any_unnamed(folder, ids, shape):
    """The first sectors of each file and a few more. IRISDEX_FUZZ sets how many."""
    people, rng = ids[:280], random.Random(0)
    with Gallery.create(folder) as gallery:
        attributes = {id: {"site": id} for id in people[::9]}
        gallery.add(ids[:283], synthetic.codes(283, shape=shape), attributes=attributes)
        gallery.remove(ids[280:283])
    for path in sorted(folder.iterdir()):
        sound = path.read_bytes()
        sectors = range(0, len(sound), 4096)
        more = min(len(sectors), int(os.environ.get("IRISDEX_FUZZ", "2")))
        for at in {*sectors[:2], *rng.sample(sectors, more)}:
            garbage = rng.choice([bytes, rng.randbytes])(len(sound[at : at + 4096]))
            path.write_bytes(sound[:at] + garbage + sound[at + 4096 :])
            with Gallery.open(folder, salvage=True) as gallery:
                report = gallery.check()
                gallery.backup(folder.with_name("saved"), skip_damaged=True)
            with Gallery.open(folder.with_name("saved")) as saved:
                kept = saved.attributes_of(people)
            shutil.rmtree(folder.with_name("saved"))
            assert sorted(set(people) - kept.keys()) == report.lost, (path.name, at)
            assert len(report.lost) <= 8 * (path.name in ("codes.bin", "masks.bin"))
            assert all(kept[id] == attributes.get(id, {}) for id in kept)
            assert path.suffix == ".bin" or not report, (path.name, at)
        path.write_bytes(sound)


def mutate(data, rng):
    at = rng.randrange(len(data) if rng.random() < 0.8 else min(len(data), 4096))
    size = rng.choice([1, 4, 512, 4096])
    match rng.randrange(6):
        case 0:
            del data[at:]
        case 1:
            data[at : at + size] = bytes(size)
        case 2:
            data[at : at + size] = rng.randbytes(size)
        case 3:
            source = rng.randrange(len(data)) // 4096 * 4096
            data[at // 4096 * 4096 : at // 4096 * 4096 + 4096] = data[source : source + 4096]
        case _:
            data[at] ^= 1 << rng.randrange(8)


def test_random_damage_gives_an_error_or_the_right_answer(folder, ids, eyes, again):
    """IRISDEX_FUZZ sets the number of trials."""
    with Gallery.create(folder) as gallery:
        gallery.add(ids[:70], eyes[:70].replace(eyes="L", names=ids[:70]))
        gallery.remove(ids[3:6])
    original = {path: path.read_bytes() for path in folder.iterdir()}
    questions = [
        lambda g: [m for each in g.identify(again[:72:4], method="cascade") for m in each],
        lambda g: g.identify(again[0], k=None, threshold=1, method="exact")[0],
        lambda g: (len(g), list(g), [id in g for id in ids[:72]], g.threshold),
        lambda g: [
            (b.ids, b.templates.eyes, b.templates.packed_codes.tobytes()) for b in g.batches()
        ],
        lambda g: (g.add("new", eyes[80]), g.remove(ids[0]), g.identify(again[[0, 9, 80]])[:]),
    ]
    with Gallery.open(folder) as gallery:
        answers = [question(gallery) for question in questions]
    noticed = 0
    trials = int(os.environ.get("IRISDEX_FUZZ", "60"))
    for trial in range(trials):
        rng = random.Random(trial)
        victim = folder / rng.choice([*ARRAYS, *[CATALOGUE] * 4, COPY])
        damaged = bytearray(original[victim])
        mutate(damaged, rng)
        for path, data in (original | {victim: damaged}).items():
            path.write_bytes(data)
        try:
            gallery = Gallery.open(folder, salvage=trial % 4 == 0)
        except GalleryError:
            noticed += 1
            continue
        with gallery:
            sound = outcome(gallery.check)
            noticed += not sound
            for question, answer in zip(questions[: 5 - (trial % 4 == 0)], answers, strict=False):
                given = outcome(question, gallery)
                assert given == answer or (given is None and not sound), f"trial {trial}"
    assert noticed > trials / 2


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except IrisdexError:
        return None
