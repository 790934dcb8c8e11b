"""The index's arrays in flat files: written with plain writes, and mapped to be searched."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from io import FileIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex.errors import DamagedGalleryError, UnusableTemplateError
from irisdex.gallery._catalogue import Settings
from irisdex.gallery._ids import Keys
from irisdex.gallery._slots import Slots, distinct, runs
from irisdex.gallery.folders import FILES, create_private, reporting
from irisdex.gallery.request import Progress
from irisdex.templates import Templates

Bytes = NDArray[np.uint8]

HEADER = 4096
CODES, MASKS, ENTRIES, PLANES = range(len(FILES))

_CHUNK_BYTES = 2 << 20
_CHUNKS_A_FLUSH = 48


def create(folder: Path, settings: Settings) -> None:
    for name in FILES:
        path = folder / name
        with reporting(path, "written"), FileIO(path, "w", opener=create_private) as file:  # type: ignore[arg-type]
            _write(file, 0, np.frombuffer(_header(name, settings), np.uint8))
            os.fsync(file.fileno())


def lengths(settings: Settings) -> list[int]:
    """The bytes in use in each file, after its header."""
    if settings.shape is None:
        return [0] * len(FILES)
    counts = [settings.slots] * len(FILES)
    counts[MASKS], counts[PLANES] = settings.masks, -(-settings.slots // _core.BLOCK)
    return [n * size for n, size in zip(counts, _core.item_sizes(settings.shape), strict=True)]


class Mapped:
    """The files as far as `settings` use them, and the `problems` that they have."""

    def __init__(self, folder: Path, settings: Settings, earlier: Mapped | None = None) -> None:
        self.problems: list[str] = []
        self._folder = folder
        self._maps: dict[str, mmap.mmap] = {}
        # Keeping a map that is still right keeps its pages too.
        kept = earlier._maps if earlier is not None and not earlier.problems else {}
        for name, length in zip(FILES, lengths(settings), strict=True):
            if name in kept and len(kept[name]) == HEADER + length:
                self._maps[name] = kept[name]
                continue
            with reporting(folder / name, "read"):
                if problem := self._map(name, length, settings):
                    self.problems.append(f"{folder / name}: {problem}")

    def arrays(self) -> list[Bytes]:
        return [np.frombuffer(self._maps.get(name, b""), np.uint8)[HEADER:] for name in FILES]

    def read_ahead(self, wanted: bool) -> None:
        """Whether touching a template that is not in memory should fetch its neighbours too."""
        if sys.platform != "win32":
            for name in self._maps.keys() & (FILES[CODES], FILES[MASKS]):
                self._maps[name].madvise(mmap.MADV_NORMAL if wanted else mmap.MADV_RANDOM)

    def require_whole(self) -> None:
        if self.problems:
            raise DamagedGalleryError(self.problems[0])
        # Touching a page that was cut off after it was mapped would kill the process.
        for name, view in self._maps.items():
            if view.size() < len(view):
                raise DamagedGalleryError(f"{self._folder / name}: was cut off while in use")

    def _map(self, name: str, length: int, settings: Settings) -> str | None:
        if not (self._folder / name).is_file():
            return "is missing"
        with FileIO(self._folder / name) as file:
            size = min(os.fstat(file.fileno()).st_size, HEADER + length)
            if size:
                self._maps[name] = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            return _fault(file, name, length, settings)


class Writer:
    """The files, open for the one process whose turn it is to write."""

    def __init__(self, folder: Path, settings: Settings, stack: ExitStack) -> None:
        self._paths = [folder / name for name in FILES]
        self._files: list[FileIO] = []
        self._unsynced: set[int] = set()
        for path, length in zip(self._paths, lengths(settings), strict=True):
            with reporting(path, "written"):
                if not path.is_file():
                    raise DamagedGalleryError(f"{path}: is missing")
                self._files.append(file := stack.enter_context(FileIO(path, "r+")))
                if fault := _fault(file, path.name, length, settings):
                    raise DamagedGalleryError(f"{path}: {fault}")

    @contextmanager
    def putting(
        self,
        slots: Slots,
        keys: Keys,
        templates: Templates,
        progress: Progress | None,
        vetted: bool,
    ) -> Iterator[None]:
        """Write templates to ascending slots. They are on disk when the block has ended."""
        sizes = _core.item_sizes(templates.shape)
        parts = list(_chunks(len(slots), sizes))
        with (
            _background(len(parts) > _CHUNKS_A_FLUSH) as flush_aside,
            _background(len(parts) > 1) as hand_over,
        ):
            for number, part in enumerate(parts, 1):
                chunk = templates[part]
                if not vetted and _core.find_flaws(chunk).any():
                    raise UnusableTemplateError("a template is degenerate")
                planes = self._read_planes(slots[part], sizes)
                items = _core.make_items(chunk, keys[part], slots[part], planes, 1)
                hand_over(partial(self._write_items, slots[part], items, (CODES, MASKS)))
                self._write_items(slots[part], items, (ENTRIES, PLANES))
                if number % _CHUNKS_A_FLUSH == 0:  # or the disk would idle until the end
                    flush_aside(partial(self._flush, (CODES, MASKS)))
                if progress:
                    progress(part.stop, len(slots))
            hand_over(self.sync)
            yield

    def wipe(self, slots: Slots, settings: Settings) -> None:
        """Make ascending `slots` vacant, and drop all that lies past the end of the gallery."""
        if settings.shape is not None:
            sizes = _core.item_sizes(settings.shape)
            for part in _chunks(len(slots), sizes):
                planes = self._read_planes(slots[part], sizes)
                items = list(_core.make_vacant(settings.shape, slots[part], planes))
                items[MASKS] = np.zeros(((slots[part] < settings.masks).sum(), sizes[MASKS]), "u1")
                self._write_items(slots[part], items, range(len(FILES)))
            # An interrupted add may have left bits in the last block, whatever the files' sizes.
            end = -(-settings.slots // _core.BLOCK) * _core.BLOCK
            if len(tail := np.arange(settings.slots, end, dtype=np.uint64)):
                planes = self._read_planes(tail, sizes)
                _core.make_vacant(settings.shape, tail, planes)
                self._write_array(PLANES, _blocks(tail), planes)
        for array in self.overlong(settings):
            with reporting(self._paths[array], "written"):
                self._unsynced.add(array)
                self._files[array].truncate(HEADER + lengths(settings)[array])

    def overlong(self, settings: Settings) -> list[int]:
        """The arrays that an interrupted add has made longer than `settings` say."""
        sizes = [os.fstat(file.fileno()).st_size - HEADER for file in self._files]
        return [array for array, length in enumerate(lengths(settings)) if sizes[array] > length]

    def sync(self) -> None:
        self._flush(sorted(self._unsynced))
        self._unsynced.clear()

    def _flush(self, arrays: Iterable[int]) -> None:
        for array in arrays:
            with reporting(self._paths[array], "written"):
                os.fsync(self._files[array].fileno())

    def _read_planes(self, slots: Slots, sizes: Sequence[int]) -> Bytes:
        blocks, file = _blocks(slots), self._files[PLANES]
        planes = np.zeros((len(blocks), sizes[PLANES]), np.uint8)
        with reporting(self._paths[PLANES], "read"):
            for start, stop in runs(blocks):
                file.seek(HEADER + int(blocks[start]) * sizes[PLANES])
                rest = planes[start:stop].reshape(-1).data
                while len(rest) and (count := file.readinto(rest)):
                    rest = rest[count:]
        return planes

    def _write_items(self, slots: Slots, items: Sequence[Bytes], arrays: Iterable[int]) -> None:
        for array in arrays:
            positions = _blocks(slots) if array == PLANES else slots[: len(items[array])]
            self._write_array(array, positions, items[array])

    def _write_array(self, array: int, positions: Slots, rows: Bytes) -> None:
        if rows.size:
            self._unsynced.add(array)
            with reporting(self._paths[array], "written"):
                for start, stop in runs(positions):
                    offset = HEADER + int(positions[start]) * rows.shape[1]
                    _write(self._files[array], offset, rows[start:stop])


@contextmanager
def _background(worthwhile: bool) -> Iterator[Callable[[Callable[[], None]], None]]:
    """Run jobs one after the other, beside the caller. A job's error is raised at the next."""
    if not worthwhile:
        yield lambda job: job()
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as worker:
        latest = worker.submit(lambda: None)

        def hand_over(job: Callable[[], None]) -> None:
            nonlocal latest
            latest.result()
            latest = worker.submit(job)

        yield hand_over
        latest.result()


def _header(name: str, settings: Settings) -> bytes:
    return f"irisdex {name} {settings.salt}\n".encode().ljust(HEADER, b"\0")


def _fault(file: FileIO, name: str, length: int, settings: Settings) -> str | None:
    if (size := os.fstat(file.fileno()).st_size) < HEADER + length:
        return f"is cut off: expected {HEADER + length:,} bytes, found {size:,}"
    if file.read(HEADER) != _header(name, settings):
        return "is damaged, or belongs to another gallery: its header is wrong"
    return None


def _write(file: FileIO, offset: int, data: Bytes) -> None:
    file.seek(offset)
    rest = data.reshape(-1).data
    while len(rest):
        rest = rest[file.write(rest) :]


def _blocks(slots: Slots) -> Slots:
    return distinct(slots // np.uint64(_core.BLOCK))


def _chunks(count: int, sizes: Sequence[int]) -> Iterator[slice]:
    step = min(max(_CHUNK_BYTES // sizes[CODES], 1), 2 * _core.BLOCK)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
