"""What earlier releases stored. The archives were written once: never make them again."""

import ctypes
import shutil
from pathlib import Path

import numpy as np
import pytest

import irisdex
from irisdex import DamagedGalleryError, Gallery, sdk
from irisdex.formats import read_batches

HERE = Path(__file__).parent
FOUND = [["ada"], ["ada"], ["Ada"], [], ["007"], ["眼"]]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def named(results):
    return [[match.id for match in matches] for matches in results]


def unpacked(name, folder):
    shutil.unpack_archive(HERE / name, folder)
    return irisdex.load(folder / "probes.npz")


@pytest.mark.parametrize("archive", sorted(path.name for path in HERE.glob("format-*.zip")))
def test_a_stored_gallery_is_searched_unchanged_and_can_be_written(tmp_path, folder, archive):
    probes, before = unpacked(archive, tmp_path), contents(folder)
    with Gallery.open(folder) as gallery, Gallery.open(folder, read_only=True) as reader:
        assert list(gallery) == sorted(gallery.page()) == ["007", "Ada", "ada", "眼"]
        assert (gallery.encoder, gallery.pinned_threshold) == (probes.encoder, 0.375)
        labels = [(c.eye, c.name) for c in gallery.captures("ada")]
        assert labels == [("L", "0.png"), ("R", "1.png")]
        assert gallery.check() and gallery.attributes("Ada") == {}
        if archive != "format-1.zip":
            assert gallery.attributes("ada") == {"born": 1990} and len(gallery.erasures()) == 1
            assert gallery.image(gallery.captures("ada")[0]) == b"an image"
        for method in ("exact", "cascade", "incremental"):
            assert named(reader.identify(probes, method=method)) == FOUND
        assert named(reader.identify(probes[2], where={"site": None})) == [["Ada"]]
        gallery.backup(tmp_path / "copy")
        assert gallery.export(tmp_path / "set.npz") == 5
        assert contents(folder) == before

        gallery.add("new", probes[3])
        gallery.remove("ada")
        assert reader.info().format == 2 and not gallery.upgrade()
        assert reader.identify(probes[3])[0][0].slot == 3
        for options in ({}, {"method": "incremental"}, {"where": {"site": None}}):
            assert named(reader.identify(probes, **options)) == [
                [],
                [],
                ["Ada"],
                ["new"],
                *FOUND[4:],
            ]
        assert gallery.check()
    assert b"1.png" not in b"".join(contents(folder).values())


def test_a_damaged_page_of_format_1_loses_no_id_that_it_still_holds(tmp_path, folder):
    unpacked("format-1.zip", tmp_path)
    catalogue = folder / "catalogue.sqlite"
    catalogue.write_bytes(catalogue.read_bytes().replace(b"007", b"OO7"))
    with Gallery.open(folder) as gallery:
        with pytest.raises(DamagedGalleryError):
            gallery.upgrade()
        assert gallery.check().unnamed == 1
        gallery.backup(tmp_path / "saved", skip_damaged=True)
    with Gallery.open(tmp_path / "saved") as saved:
        assert list(saved) == ["Ada", "ada", "眼"]


def test_the_first_template_set_and_shards_open(tmp_path):
    probes = unpacked("release-0.1.0.zip", tmp_path)
    [(ids, templates)] = read_batches(tmp_path / "set.npz")
    assert ids == ["ada", "ada", "Ada", "bob", "007", "眼"]
    assert templates.eyes == ("L", "R", None) * 2 and "sharpness" in templates.quality
    assert (np.diag(irisdex.compare(probes, templates).scores) < 0.375).all()
    people = []
    for shard in (tmp_path / "sharded/shards").iterdir():
        with Gallery.open(shard) as gallery:
            people += gallery
            assert gallery.check()
    assert sorted(people) == sorted(set(ids))


def read_index(path, slots):
    """The ids and codes in some slots of an index file, by the C library."""
    library, index = ctypes.CDLL(str(sdk.library())), ctypes.c_void_p()
    assert library.irisdex_index_load(bytes(path), ctypes.byref(index)) == 0
    slots = np.array(slots, np.uint64)
    ids, codes = np.zeros_like(slots), np.zeros((len(slots), 1280), np.uint8)
    arguments = slots.ctypes, ctypes.c_size_t(len(slots)), ids.ctypes, codes.ctypes, None
    assert library.irisdex_index_fetch(index, *arguments) == 0
    library.irisdex_index_free(index)
    return ids.tolist(), codes


def test_the_first_index_file_opens_and_so_does_an_exported_one(tmp_path):
    unpacked("release-0.1.0.zip", tmp_path)
    templates = irisdex.load(tmp_path / "set.npz")
    ids, codes = read_index(tmp_path / "index.irisdex", [0, 1, 2, 4, 5])
    assert ids == [10, 10, 11, 13, 2**63]
    assert np.array_equal(codes, templates.packed_codes[[0, 1, 2, 4, 5]])

    gallery = Gallery()
    gallery.add(["b", "a", "b"], templates[:3])
    assert gallery.export_index(tmp_path / "new.irisdex") == 3
    ids, codes = read_index(tmp_path / "new.irisdex", [0, 1, 2])
    assert ids == [0, 1, 0] and np.array_equal(codes, templates.packed_codes[:3])
    assert (tmp_path / "new.irisdex.ids").read_text() == "0\tb\n1\ta\n"
