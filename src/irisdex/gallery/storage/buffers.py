"""One of the index's arrays: a file that is written with plain writes and mapped, or memory."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from irisdex.formats.files import sync_file
from irisdex.gallery.storage.folders import create_private, reporting

Bytes = NDArray[np.uint8]

HEADER = 4096
_PIECE = 1 << 20


class MemoryBuffer:
    def __init__(self) -> None:
        self._bytes: Bytes = np.zeros(0, np.uint8)

    def view(self, length: int) -> Bytes:
        """The first `length` bytes, or as many as there are. They are valid while held."""
        return self._bytes[:length]

    def close(self) -> None:
        """Let go of the file, once no view of it is held."""

    def problem(self, length: int, salt: str) -> str | None:
        return None

    def read_ahead(self, wanted: bool) -> None:
        """Whether touching a byte that is not in memory should fetch its neighbours too."""

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Span the calls below. What they write is on disk when the block has ended."""
        yield

    def reserve(self, length: int) -> None:
        if length > len(self._bytes):
            # Zeros take no memory until they are written. C wants them on a 64-byte boundary.
            larger = np.zeros(max(length, 2 * len(self._bytes)) + 64, np.uint8)
            larger = larger[-larger.ctypes.data % 64 :]
            larger[: len(self._bytes)] = self._bytes
            self._bytes = larger

    def read(self, offset: int, out: Bytes) -> None:
        out[:] = self._bytes[offset : offset + len(out)]

    def write(self, offset: int, data: Bytes) -> None:
        self._bytes[offset : offset + len(data)] = data

    def cut(self, length: int) -> None:
        """Erase whatever follows the first `length` bytes."""
        self._zero(length, len(self._bytes))

    def _zero(self, start: int, stop: int) -> None:
        for offset in range(start, stop, _PIECE):
            piece = np.zeros(min(_PIECE, stop - offset), np.uint8)
            self.read(offset, piece)
            if piece.any():  # writing where nothing was written would take space
                self.write(offset, np.zeros_like(piece))


class FileBuffer(MemoryBuffer):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._map: mmap.mmap | None = None
        self._reads_ahead = True

    def close(self) -> None:
        self._map = None

    def create(self, salt: str) -> None:
        with reporting(self.path, "written"):
            os.close(create_private(self.path, os.O_WRONLY | os.O_TRUNC))
        with self.writing():
            self.write(-HEADER, np.frombuffer(self._header(salt), np.uint8))

    def view(self, length: int) -> Bytes:
        mapped = self._map
        if mapped is None or len(mapped) < HEADER + length:
            if not length or not self.path.is_file() or self.path.stat().st_size <= HEADER:
                return np.zeros(0, np.uint8)
            with reporting(self.path, "read"), FileIO(self.path) as file:
                mapped = self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self._reads_ahead = True
        # Touching a page that was cut off after it was mapped would kill the process.
        return np.frombuffer(mapped, np.uint8)[HEADER : min(HEADER + length, mapped.size())]

    def problem(self, length: int, salt: str) -> str | None:
        if not self.path.is_file():
            return f"{self.path}: is missing"
        with reporting(self.path, "read"), FileIO(self.path) as file:
            if (size := os.fstat(file.fileno()).st_size) < HEADER + length:
                return f"{self.path}: is cut off: expected {HEADER + length:,} bytes, got {size:,}"
            if file.read(HEADER) != self._header(salt):
                return f"{self.path}: is damaged, or belongs to another gallery: wrong header"
        return None

    def read_ahead(self, wanted: bool) -> None:
        if sys.platform != "win32" and self._map and wanted != self._reads_ahead:
            self._map.madvise(mmap.MADV_NORMAL if wanted else mmap.MADV_RANDOM)
            self._reads_ahead = wanted

    @contextmanager
    def writing(self) -> Iterator[None]:
        with reporting(self.path, "written"), FileIO(self.path, "r+") as self._file:
            yield
            sync_file(self._file.fileno())

    def reserve(self, length: int) -> None:
        if length > self._length():
            # Room to spare lets readers keep their maps, whose pages are slow to map again.
            self.write(length + min(length, self._length()) // 8 - 1, np.zeros(1, np.uint8))

    def read(self, offset: int, out: Bytes) -> None:
        self._file.seek(HEADER + offset)
        rest = out.data
        while len(rest) and (count := self._file.readinto(rest)):
            rest = rest[count:]

    def write(self, offset: int, data: Bytes) -> None:
        with reporting(self.path, "written"):
            self._file.seek(HEADER + offset)
            rest = data.data
            while len(rest):
                rest = rest[self._file.write(rest) :]

    def cut(self, length: int) -> None:
        with suppress(OSError):  # Windows cannot shorten a file that anyone has mapped
            self._file.truncate(HEADER + length)
        self._zero(length, self._length())

    def _length(self) -> int:
        return os.fstat(self._file.fileno()).st_size - HEADER

    def _header(self, salt: str) -> bytes:
        return f"irisdex {self.path.name} {salt}\n".encode().ljust(HEADER, b"\0")
