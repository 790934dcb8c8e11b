import shutil
from pathlib import Path

import pytest

from irisdex import Gallery, GalleryError, InputError


@pytest.fixture
def backup(folder, tmp_path, eyes):
    with Gallery.create(folder, keep_images=True) as gallery:
        templates = eyes[[0, 1, 2, 3, 3]].replace(images=[b"ada L", b"ada R", b"b", b"c", b"c"])
        gallery.add(["ada", "ada", "bob", "cy", "twin"], templates, attributes={"ada": {"a": 1}})
        gallery.backup(tmp_path / "backup")
    return tmp_path / "backup"


def restored(backup, folder):
    Gallery.restore(backup, folder)
    with Gallery.open(folder) as gallery:
        assert gallery.check()
        return gallery.counts(list(gallery))


ALL = {"ada": 2, "bob": 1, "cy": 1, "twin": 1}


@pytest.mark.parametrize(
    ("changes", "gone"),
    [
        (lambda g, e: g.remove("ada"), ["ada"]),
        (lambda g, e: g.remove("twin"), ["twin"]),
        (lambda g, e: (g.rename("ada", "eve"), g.merge("cy", "bob"), g.add("new", e[9])), []),
        (lambda g, e: (g.rename("ada", "eve"), g.remove("eve")), ["ada"]),
        (lambda g, e: (g.merge("ada", "bob"), g.remove("bob")), ["ada", "bob"]),
        (lambda g, e: g.merge("twin", "cy"), []),
        (lambda g, e: (g.merge("twin", "cy"), g.remove("cy")), ["twin", "cy"]),
        (lambda g, e: (g.remove("ada"), g.add("ada", e[:2])), ["ada"]),
        (lambda g, e: (g.rename("bob", "b"), g.add("bob", e[9]), g.remove("bob")), []),
    ],
)
def test_the_erased_stay_erased_and_everyone_else_comes_back(backup, folder, eyes, changes, gone):
    with Gallery.open(folder) as gallery:
        changes(gallery, eyes)
    expected = {id: count for id, count in ALL.items() if id not in gone}
    assert restored(backup, folder) == expected
    assert restored(backup, folder) == expected  # the records outlive a restore
    files = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert (b"ada" in files) == ("ada" in expected)


def test_an_erased_capture_stays_erased(backup, folder):
    with Gallery.open(folder) as gallery:
        gallery.remove_capture(gallery.captures("ada")[0])
    assert restored(backup, folder) == ALL | {"ada": 1}
    with Gallery.open(folder) as gallery:
        assert gallery.attributes("ada") == {"a": 1}
        assert gallery.image(gallery.captures("ada")[0]) == b"ada R"


def test_someone_enrolled_again_is_in_later_backups(backup, folder, tmp_path, eyes):
    with Gallery.open(folder) as gallery:
        gallery.remove("ada")
        gallery.add("ada", eyes[:2])
        gallery.backup(tmp_path / "later")
    assert restored(tmp_path / "later", folder) == ALL


@pytest.mark.parametrize("lost", ["catalogue.sqlite", "catalogue-copy.sqlite", "codes.bin"])
def test_a_damaged_gallery_can_still_tell(backup, folder, lost):
    with Gallery.open(folder) as gallery:
        gallery.remove("bob")
    (folder / lost).write_bytes(b"\xff" * 5000)
    assert "bob" not in restored(backup, folder)


def test_a_backup_of_format_1_lacks_those_erased_since_the_migration(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    shutil.copytree(tmp_path / "gallery", tmp_path / "backup")
    assert not Gallery.restore(tmp_path / "backup", tmp_path / "other").erasures_known
    with Gallery.open(tmp_path / "gallery") as gallery:
        gallery.rename("ada", "eve")
        gallery.remove(["eve", "007"])
    assert list(restored(tmp_path / "backup", tmp_path / "gallery")) == ["Ada", "眼"]


def test_a_restore_that_was_killed_between_its_renames_is_run_again(backup, folder):
    with Gallery.open(folder) as gallery:
        gallery.remove("bob")
    folder.rename(f"{folder}.irisdex-restoring")
    assert "bob" not in restored(backup, folder)
    assert sorted(path.name for path in folder.parent.iterdir()) == ["backup", "gallery"]


def test_a_copy_that_the_user_has_set_aside_stays(backup, folder):
    copy = shutil.copytree(backup, f"{folder}.replaced")
    assert restored(copy, folder) == ALL
    with Gallery.open(copy) as gallery:
        assert len(gallery) == 4
    with pytest.raises(InputError, match="outside"):
        Gallery.restore(backup.rename(f"{folder}.irisdex-restoring"), folder)


def test_a_restore_that_was_killed_while_it_deleted_the_old_gallery_is_run_again(backup, folder):
    Path(f"{folder}.irisdex-restoring", "images", "00").mkdir(parents=True)
    assert restored(backup, folder) == ALL
    assert sorted(path.name for path in folder.parent.iterdir()) == ["backup", "gallery"]


def test_a_gallery_made_anew_cannot_say_who_was_erased(backup, folder, tmp_path, eyes):
    assert Gallery.restore(backup, folder).erasures_known
    with Gallery.open(folder) as gallery:
        gallery.remove(list(ALL))
    assert Gallery.restore(backup, folder).erasures_known

    with Gallery.create(tmp_path / "anew") as gallery:
        gallery.add(["bob", "cy"], eyes[2:4])
        gallery.remove("cy")
    assert not Gallery.restore(backup, tmp_path / "anew").erasures_known


def test_restore_harms_nothing_else(backup, folder, tmp_path):
    (folder / "tokens.json").write_text("mine")
    with Gallery.open(folder) as gallery:
        Gallery.restore(backup, folder)
        with pytest.raises(GalleryError, match="replaced"):
            len(gallery)
    assert (folder / "tokens.json").read_text() == "mine"
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").touch()
    for arguments in ((backup, tmp_path / "notes"), (tmp_path / "notes", folder), (folder, folder)):
        with pytest.raises((GalleryError, InputError)):
            Gallery.restore(*arguments)
    (backup / "codes.bin").write_bytes((backup / "codes.bin").read_bytes()[:4096].ljust(20_000))
    with pytest.raises(GalleryError, match="damaged"):
        Gallery.restore(backup, folder)
    with Gallery.open(folder) as gallery:
        assert len(gallery) == 4 and gallery.check()
