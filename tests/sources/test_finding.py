import os

import pytest

import irisdex
from irisdex import sources
from irisdex.sources import Entry, Failure, Options


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")


def labels(found):
    return [(entry.name, entry.id, entry.eye) for entry in found]


def test_folders_give_ids_and_eyes_in_natural_order(tmp_path):
    wanted = [
        ("007/L/2.png", "007", "L"),
        ("007/L/10.png", "007", "L"),
        ("007/RIGHT/day/1.png", "007", "R"),
        ("7/L", "7", None),
        ("7/day/L/1.png", "7", None),
        ("ada.v2.dat", "ada.v2", None),
        ("李 雷/left/1.PNG", "李 雷", "L"),
    ]
    touch(tmp_path, *(name for name, _, _ in wanted))
    touch(
        tmp_path,
        "Thumbs.db",
        "7/.DS_Store",
        "007/L/._2.png",
        "__MACOSX/7/a",
        "Desktop.ini",
        ".git/a",
    )
    assert labels(sources.find(tmp_path)) == wanted
    assert labels(sources.find(tmp_path / "007/L/2.png")) == [("2.png", "2", None)]
    stated = sources.find(tmp_path, Options(id="bo", eye="right"))
    assert {(entry.id, entry.eye) for entry in stated} == {("bo", "R")}


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "elsewhere/1.png", "people/ada/1.png", "people/gallery/codes")
    (tmp_path / "people/bo").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "people/ada/up").symlink_to(tmp_path / "people")
    found = sources.find(tmp_path / "people", skip=[tmp_path / "people/gallery"])
    assert [entry.name for entry in found] == ["ada/1.png", "bo/1.png"]


def test_masks_and_clutter_are_not_listed_beside_codes(tmp_path):
    touch(tmp_path, "Thumbs.db", "a_code.png", "a_mask.png", "lone_mask.png")
    for found in (sources.find(tmp_path), sources.find(sorted(tmp_path.iterdir()))):
        assert [entry.name for entry in found] == ["a_code.png", "lone_mask.png"]


def test_a_manifest_within_a_folder_is_pointed_out(tmp_path):
    (tmp_path / "list.csv").write_text("path,id\na.png,ada")
    assert "is a manifest" in sources.find(tmp_path)[0].cause


def test_an_empty_folder_is_a_failure(tmp_path):
    assert sources.find(tmp_path) == [Failure(str(tmp_path), "the folder holds no files")]


@pytest.mark.parametrize(
    ("pattern", "name", "wanted"),
    [
        ("S{id}{eye}#", "S1001L01.jpg", ("1001", "L")),
        ("S?{id}{eye}??.jpg", "day/s1001r01.JPG", ("001", "R")),
        ("{id}{eye}*", "S1001L01.tiff", ("S1001", "L")),
        ("{id}_#", "mary_ann_2.png", ("mary_ann", None)),
        ("{id}-{eye}", "a.b-Left.bmp", ("a.b", "L")),
        ("*/{id}/{eye}/*", "site/007/R/1.png", ("007", "R")),
        (r"S1(?P<id>\d{3})(?P<eye>[LR])\d+", "S1001L01.jpg", ("001", "L")),
    ],
)
def test_patterns(pattern, name, wanted):
    assert Options(pattern=pattern).label(name) == wanted


@pytest.mark.parametrize(
    ("pattern", "name", "cause"),
    [
        ("S{id}{eye}#", "notes.png", "does not fit"),
        ("{id}_*", "mary_ann_2.png", "could mean 'mary' or 'mary_ann'"),
        ("{id}{eye}*", "carlL01.png", "could mean"),
        ("{id}#", "ada12.png", "could mean 'ada' or 'ada1'"),
    ],
)
def test_a_pattern_never_guesses(pattern, name, cause):
    options = Options(pattern=pattern)
    assert options.label(name)[0] == ""
    assert cause in options.why_no_id(name)


@pytest.mark.parametrize(
    "options",
    [
        *({"pattern": text} for text in ("S*", "{id}{name}", "{id}{id}", "(?P<id>")),
        {"pattern": "{id}", "id": "ada"},
        {"id": " "},
        {"eye": "middle"},
        {"mask_pattern": "*_mask.png"},
        {"jobs": 0},
    ],
)
def test_bad_options(options):
    with pytest.raises(irisdex.InputError):
        Options(**options)


CLEAN = "path,id,eye\nimg/a.png,007,L\nimg/é.png,José,R\nb.png,7,\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        ("sep=;\n[Draft] Path and id list, March;;\n;;\n" + CLEAN.replace(",", ";"), "utf-8"),
        (CLEAN.replace("\n", ",,\n,,,,\n\n"), "utf-8"),
        (
            CLEAN.replace("path,id,eye", "File Name, Subject ID ,EYE").replace(",L", ", left "),
            "utf-8",
        ),
        (CLEAN.replace("img/", ".\\img\\").replace("007", '"=""007"""'), "utf-8"),
        (CLEAN + CLEAN, "utf-8"),
        (',Eye,ID,note,Path\n,L,007,"a,\nb",img/a.png\n,R,José,,img/é.png\n,-,7,,b.png', "utf-8"),
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, text, encoding):
    (tmp_path / "list.CSV").write_bytes(text.encode(encoding))
    found = sources.find(tmp_path / "list.CSV")
    assert labels(found) == [
        ("img/a.png", "007", "L"),
        ("img/é.png", "José", "R"),
        ("b.png", "7", None),
    ]
    assert found[0].path == str(tmp_path / "img/a.png")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c.png,,L", "line 3: has no id"),
        (",bo,L", "line 3: has no path"),
        ("c.png,bo,both", "line 3: an eye must be"),
        ("c.png,Doe,Jane,L", "line 3: has 4 cells under 3 headings"),
        ("c.png,1.23457E+11,L", "line 3: a spreadsheet has spoilt the id"),
        ("c.png,#N/A,L", "line 3: a spreadsheet has spoilt the id"),
        ('c.png,"bo,L\nd.png,cy,L', "line 3: a path or id holds a line break"),
        ("c.png,bo,L\n./c.png,cy,L", "as 'bo' L and as 'cy' L"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_stay(tmp_path, row, cause):
    (tmp_path / "list.csv").write_text(f"path,id,eye\na.png,ada,L\n{row}\n")
    good, bad = sources.find(tmp_path / "list.csv")
    assert (type(good), good.id) == (Entry, "ada")
    assert cause in bad.cause


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.png,ada\n", "needs a header row"),
        (b"path,id\n", "no rows"),
        (b"path,id,ID\na,b,c\n", "'id' and 'ID' could each be the id"),
        (b"path,id\na.png,Jos\xe9\n", "line 2 is not UTF-8"),
    ],
)
def test_bad_manifests(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    (failure,) = sources.find(tmp_path / "list.csv")
    assert cause in failure.cause


def manifest(folder, text, **options):
    (folder / "list.csv").write_text(text)
    return sources.find(folder / "list.csv", Options(**options))


@pytest.mark.parametrize("heading", ["Subject", "person_id", "Patient No.", "Name", "label"])
def test_row_numbers_are_not_taken_for_people(tmp_path, heading):
    text = f"ID,{heading},File\n1,ada,a.png\n2,ada,b.png\n3,bo,c.png\n"
    (failure,) = manifest(tmp_path, text)
    assert all(part in failure.cause for part in ("'ID'", repr(heading), "--id-column"))
    assert [entry.id for entry in manifest(tmp_path, text, id_column=heading)] == [
        "ada",
        "ada",
        "bo",
    ]
    assert [entry.id for entry in manifest(tmp_path, text, id_column="id")] == ["1", "2", "3"]
    assert "'Who'" in manifest(tmp_path, text, id_column="Who")[0].cause


@pytest.mark.parametrize(
    "rows", ["1,ada,a.png\n2,bo,b.png", "1,ada,a.png\n1,ada,b.png", "A1,ada,a.png\nA2,ada,b.png"]
)
def test_a_name_beside_a_sound_id_is_no_rival(tmp_path, rows):
    wanted = [row.split(",")[0] for row in rows.splitlines()]
    assert [entry.id for entry in manifest(tmp_path, f"id,name,path\n{rows}")] == wanted


def test_further_columns_as_attributes(tmp_path):
    text = "path,id,eye,Site,born,\na.png,ada,OS,north,\nb.png,ada,OD,,0990\nc.png,bo,L,,,\n"
    assert sources.attributes_of(manifest(tmp_path, text)) == {}
    found = manifest(tmp_path, text, attributes=True)
    assert [entry.eye for entry in found] == ["L", "R", "L"]
    assert sources.attributes_of(found) == {"ada": {"Site": "north", "born": "0990"}}
    text += "d.png,ada,L,north,1991"
    with pytest.raises(irisdex.InputError, match="'ada' give 'born' as '0990' and as '1991'"):
        sources.attributes_of(manifest(tmp_path, text, attributes=True))
    found = manifest(tmp_path, text, attributes=["site"])
    assert sources.attributes_of(found) == {"ada": {"site": "north"}}
    assert "no column 'town'" in manifest(tmp_path, text, attributes=["town"])[0].cause
    with pytest.raises(irisdex.InputError, match="no source is a manifest"):
        sources.find(tmp_path / "a.png", Options(attributes=True))
