"""A gallery's folder: its files' names, and making, syncing and locking it. Shards use this too."""

from __future__ import annotations

import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from irisdex import _core
from irisdex.errors import GalleryError, InputError
from irisdex.formats import files
from irisdex.formats.files import FilePath, as_path

CATALOGUES = "catalogue.sqlite", "catalogue-copy.sqlite"
FILES = tuple(f"{name}.bin" for name in _core.ARRAYS)
LOCKS = "queue.lock", "turn.lock"
IMAGES, MARK = "images", "unfinished"
LOCK = "writer.lock"  # format 1's

_LONGEST_PATH = 512 - len(f"/{CATALOGUES[1]}-journal") - 1  # SQLite's limit, in bytes


def resolve(path: FilePath) -> Path:
    return Path(os.path.realpath(as_path(path)))


@contextmanager
def reporting(path: Path | None, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GalleryError(f"{path}: cannot be {action}: {error.strerror or error}") from error


def create_private(path: Path, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def touch(path: Path | None, like: Path | None = None) -> None:
    """Create an empty file, open to the same users as `like`, by default the catalogue beside it.

    A file that exists is not opened: on POSIX, closing it would drop SQLite's locks on it.
    """
    if path is not None and not path.exists():
        with reporting(path.parent, "written"), suppress(FileExistsError):
            os.close(create_private(path, os.O_EXCL))
        with suppress(OSError):  # only root may give a file away
            model = (like or path.with_name(CATALOGUES[0])).stat()
            path.chmod(model.st_mode & 0o666)
            if sys.platform != "win32":
                os.chown(path, model.st_uid, model.st_gid)


def sync_folder(folder: Path) -> None:
    with reporting(folder, "synced"):
        files.sync_folder(folder)


def rename(old: Path, new: Path) -> None:
    with reporting(new, "created"):
        old.rename(new)
    sync_folder(new.parent)


def size(path: Path) -> int:
    """Of a file, or of all in a folder. 0 if there is none."""
    with reporting(path, "read"), suppress(FileNotFoundError):
        return sum(map(size, path.iterdir())) if path.is_dir() else path.stat().st_size
    return 0


def identity(folder: Path) -> int | None:
    """Changes if another folder takes this one's name."""
    with suppress(OSError):
        return folder.stat().st_ino
    return None


def exists(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (*CATALOGUES, *FILES))


def own_files(folder: Path) -> Callable[[str, list[str]], list[str]]:
    """For `shutil.copytree`, to ignore the files of the gallery in `folder`."""
    own = {*CATALOGUES, *FILES, *LOCKS, IMAGES, MARK, LOCK}
    return lambda parent, names: [
        name for name in names if Path(parent) == folder and name.removesuffix("-journal") in own
    ]


def busy(folder: Path | None, timeout: float) -> GalleryError:
    return GalleryError(
        f"{folder}: the gallery is busy: another thread or program has held it for over "
        f"{timeout:g} seconds; try again later"
    )


@contextmanager
def locked(path: Path, timeout: float, *, shared: bool = False) -> Iterator[None]:
    """Lock an empty file as release 0.1.0 does, with SQLite. The lock ends with its process."""
    with ExitStack() as stack:
        try:
            uri, wait = f"{path.as_uri()}?mode=rw", min(timeout, 1e6)
            lock = sqlite3.connect(uri, timeout=wait, isolation_level=None, uri=True)
            stack.enter_context(closing(lock)).execute("PRAGMA journal_mode = MEMORY")
            lock.execute("BEGIN" if shared else "BEGIN EXCLUSIVE")
            lock.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise busy(path.parent, timeout) from None
            raise GalleryError(f"{path}: cannot be locked: {error}") from error
        yield


def claim(folder: Path, keep_images: bool) -> None:
    """Make `folder` a gallery's, with an empty catalogue. Opening the gallery does the rest."""
    require_unused(folder)
    with reporting(folder, "created"):
        make_folder(folder)
        if keep_images:
            make_folder(folder / IMAGES)
        os.close(create_private(folder / CATALOGUES[0], os.O_EXCL))


def require_gallery(folder: Path) -> None:
    with reporting(folder, "opened"):
        if not exists(folder):
            cause = f"it has no {CATALOGUES[0]}" if folder.is_dir() else "there is no such folder"
            raise GalleryError(f"{folder}: not a gallery: {cause}")
    _require_short(folder)


def _require_short(folder: Path) -> None:
    if os.name == "posix" and (length := len(os.fsencode(folder))) > _LONGEST_PATH:
        raise GalleryError(
            f"{folder}: the path is too long: SQLite takes {_LONGEST_PATH} bytes for a gallery's "
            f"folder, with links resolved, and this has {length}; use a folder nearer the root"
        )


def require_unused(folder: Path) -> None:
    _require_short(folder)
    with reporting(folder, "created"):
        if exists(folder):
            raise GalleryError(f"{folder}: a gallery is there already")
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            raise GalleryError(f"{folder}: already exists, and is not an empty folder")


def require_outside(path: FilePath, folder: Path | None) -> None:
    """Raise if a copy of the gallery in `folder` would be written into that folder."""
    if folder is not None and resolve(path).is_relative_to(folder):
        raise InputError(f"{path}: choose a place outside the gallery's own folder")


def make_folder(folder: Path, mode: int = 0o700) -> None:
    """Create `folder` and its parents, durably."""
    if not folder.is_dir():
        make_folder(folder.parent, 0o777)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


@contextmanager
def scratch(near: Path) -> Iterator[Path]:
    """A private folder beside `near`, which is deleted afterwards."""
    with reporting(near, "created"):
        make_folder(near.parent, 0o777)
        folder = Path(tempfile.mkdtemp(".partial", f"{near.name[:50]}.", near.parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Another folder to fill, which becomes `folder` if all goes well."""
    require_unused(folder)
    with scratch(folder) as draft:
        yield draft
        with reporting(folder, "created"):
            if folder.is_dir():
                folder.rmdir()
        rename(draft, folder)
