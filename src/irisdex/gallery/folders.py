"""A gallery's folder: its files' names, and making, syncing and locking it. Shards use this too."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from irisdex import _core
from irisdex.errors import GalleryError, InputError
from irisdex.formats.files import FilePath, as_path
from irisdex.gallery._database import CATALOGUE
from irisdex.gallery._database import LOCK as LOCK
from irisdex.gallery._database import locked as locked

FILES = tuple(f"{name}.bin" for name in _core.ARRAYS)


def resolve(path: FilePath) -> Path:
    return Path(os.path.realpath(as_path(path)))


@contextmanager
def reporting(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GalleryError(f"{path}: cannot be {action}: {error.strerror or error}") from error


def create_private(path: Path, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def sync_folder(folder: Path) -> None:
    if os.name == "posix":  # elsewhere folders cannot be opened, and need no sync
        with reporting(folder, "synced"):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def exists(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in (CATALOGUE, *FILES))


def require_unused(folder: Path) -> None:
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
def drafting(folder: Path) -> Iterator[Path]:
    """Another folder to fill, which becomes `folder` if all goes well."""
    require_unused(folder)
    with reporting(folder, "created"):
        make_folder(folder.parent, 0o777)
        draft = Path(tempfile.mkdtemp(".partial", f"{folder.name[:50]}.", folder.parent))
    try:
        yield draft
        with reporting(folder, "created"):
            if folder.is_dir():
                folder.rmdir()
            draft.rename(folder)
        sync_folder(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
