"""The image that each slot's template was made from, in a gallery that keeps them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from irisdex.formats.files import sync_file
from irisdex.gallery.storage import folders

_A_FOLDER = 1000


class MemoryImages:
    def __init__(self) -> None:
        self._images: dict[int, bytes] = {}

    def read(self, slot: int) -> bytes:
        """Unverified; empty if there is none."""
        return self._images.get(slot, b"")

    def write(self, images: Mapping[int, bytes]) -> None:
        self._images |= images

    def erase(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._images.pop(slot, None)

    def erase_from(self, first: int) -> None:
        self.erase([slot for slot in self._slots() if slot >= first])

    def _slots(self) -> Iterable[int]:
        return self._images


class FolderImages(MemoryImages):
    """One file for each. Changes are on disk when they return."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, slot: int) -> bytes:
        try:
            return self._path(slot).read_bytes()
        except OSError:
            return b""

    def write(self, images: Mapping[int, bytes]) -> None:
        with folders.reporting(self._folder, "written"):
            for slot, image in images.items():
                path = self._path(slot)
                folders.make_folder(self._folder)
                folders.make_folder(path.parent, self._folder.stat().st_mode & 0o777)
                folders.touch(path, like=self._folder.with_name(folders.CATALOGUES[0]))
                with path.open("wb") as file:
                    file.write(image)
                    file.flush()
                    sync_file(file.fileno())
        self._sync(images)

    def erase(self, slots: Iterable[int]) -> None:
        present = [slot for slot in slots if os.path.lexists(self._path(slot))]
        with folders.reporting(self._folder, "written"):
            for slot in present:
                self._path(slot).unlink()
        self._sync(present)

    def _slots(self) -> Iterable[int]:
        return (int(path.name) for path in self._folder.glob("*/*") if path.name.isdecimal())

    def _sync(self, slots: Iterable[int]) -> None:
        for folder in {self._path(slot).parent for slot in slots}:
            folders.sync_folder(folder)

    def _path(self, slot: int) -> Path:
        return self._folder / str(slot // _A_FOLDER) / str(slot)
