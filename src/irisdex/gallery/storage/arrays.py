"""The C index's four arrays, which hold each slot's bits. The catalogue says which slots count."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex.errors import DamagedGalleryError
from irisdex.gallery.ids import Keys
from irisdex.gallery.request import Progress
from irisdex.gallery.storage.buffers import Bytes, FileBuffer, MemoryBuffer
from irisdex.gallery.storage.folders import FILES
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import Slots, distinct, runs
from irisdex.templates import Templates

CODES, MASKS, ENTRIES, PLANES = range(len(FILES))
ENTRY = np.dtype([("key", "<u8"), ("checksum", "<u4"), ("seal", "<u4")])

_CHUNK_BYTES = 2 << 20
_item_sizes = lru_cache(_core.item_sizes)


def item_sizes(settings: Settings) -> tuple[int, ...]:
    if settings.shape is None:
        return (0,) * len(FILES)
    return _item_sizes(settings.shape, settings.encoder, settings.sketch)


def lengths(settings: Settings) -> list[int]:
    """The bytes in use in each array."""
    counts = settings.slots, settings.masks, settings.slots, -(-settings.slots // _core.BLOCK)
    return [count * size for count, size in zip(counts, item_sizes(settings), strict=True)]


class Arrays:
    def __init__(self, folder: Path | None) -> None:
        self.buffers = [FileBuffer(folder / name) if folder else MemoryBuffer() for name in FILES]

    def problems(self, settings: Settings) -> list[str]:
        """Which files are missing, cut off or another gallery's."""
        each = zip(self.buffers, lengths(settings), strict=True)
        return list(filter(None, (buffer.problem(used, settings.salt) for buffer, used in each)))

    def require_whole(self, settings: Settings) -> None:
        if problems := self.problems(settings):
            raise DamagedGalleryError(problems[0])

    def views(self, settings: Settings) -> list[Bytes]:
        used = lengths(settings)
        views = [buffer.view(length) for buffer, length in zip(self.buffers, used, strict=True)]
        if list(map(len, views)) != used:
            self.require_whole(settings)
        return views

    def entries(self, settings: Settings) -> NDArray[np.void]:
        """As many as there are."""
        return self._items(ENTRIES, settings).view(ENTRY)[:, 0]

    def bits(self, array: int, slots: Slots, settings: Settings) -> Bytes:
        """The codes or the masks in `slots`, unverified. What the array lacks reads as zeros."""
        assert settings.shape is not None
        width = -(-settings.shape[0] * settings.shape[1] // 8)
        items = self._items(array, settings)[:, :width]
        if len(slots) >= _core.BLOCK:
            self.read_ahead(True)
        present = slots < len(items)
        if present.all():
            return items[slots]
        rows = np.zeros((len(slots), width), np.uint8)
        rows[present] = items[slots[present]]
        return rows

    def read_ahead(self, wanted: bool) -> None:
        """Right for a scan. A cascade reads a few templates all over, and would load them all."""
        self.buffers[CODES].read_ahead(wanted)
        self.buffers[MASKS].read_ahead(wanted)

    def put(
        self,
        slots: Slots,
        keys: Keys,
        templates: Templates,
        after: Settings,
        progress: Progress | None,
    ) -> list[int]:
        """Write templates to ascending slots, durably. Returns their checksums."""
        checksums = []
        with self._writing():
            for buffer, length in zip(self.buffers, lengths(after), strict=True):
                buffer.reserve(length)
            for part in _chunks(len(slots), after):
                planes = self._read_planes(slots[part], after)
                items = _core.make_items(
                    templates[part], keys[part], slots[part], planes, after.sketch
                )
                self._write(slots[part], items)
                checksums += items[ENTRIES].view(ENTRY)["checksum"].ravel().tolist()
                if progress:
                    progress(part.stop, len(slots))
        return checksums

    def wipe(self, slots: Slots, settings: Settings) -> None:
        """Erase ascending `slots`, durably."""
        with self._writing():
            for part in _chunks(len(slots), settings):
                assert settings.shape is not None
                some, kind = slots[part], (settings.encoder, settings.sketch)
                planes = self._read_planes(some, settings)
                codes, _, entries, planes = _core.make_vacant(settings.shape, some, planes, *kind)
                used, masked = (some.searchsorted(end) for end in (settings.slots, settings.masks))
                self._write(some, [codes[:used], codes[:masked], entries[:used], planes])

    def cut(self, settings: Settings) -> None:
        """Erase all that follows the last slot, durably."""
        with self._writing():
            for buffer, length in zip(self.buffers, lengths(settings), strict=True):
                buffer.cut(length)
        end = -(-settings.slots // _core.BLOCK) * _core.BLOCK  # of the last block of planes
        self.wipe(np.arange(settings.slots, end, dtype=np.uint64), settings)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with ExitStack() as stack:
            for buffer in self.buffers:
                stack.enter_context(buffer.writing())
            yield

    def _items(self, array: int, settings: Settings) -> Bytes:
        size, view = item_sizes(settings)[array], self.buffers[array].view(lengths(settings)[array])
        return view[: len(view) - len(view) % size].reshape(-1, size)

    def _read_planes(self, slots: Slots, settings: Settings) -> Bytes:
        blocks, size = _blocks(slots), item_sizes(settings)[PLANES]
        planes = np.zeros((len(blocks), size), np.uint8)
        for start, stop in runs(blocks):
            self.buffers[PLANES].read(int(blocks[start]) * size, planes[start:stop].reshape(-1))
        return planes

    def _write(self, slots: Slots, items: Sequence[Bytes]) -> None:
        """Each array's `items` are for the first of `slots`, or for their blocks."""
        for array, rows in enumerate(items):
            positions = _blocks(slots) if array == PLANES else slots[: len(rows)]
            for start, stop in runs(positions):
                offset = int(positions[start]) * rows.shape[1]
                self.buffers[array].write(offset, rows[start:stop].reshape(-1))


def _blocks(slots: Slots) -> Slots:
    return distinct(slots // np.uint64(_core.BLOCK))


def _chunks(count: int, settings: Settings) -> Iterator[slice]:
    step = min(max(_CHUNK_BYTES // max(item_sizes(settings)[CODES], 1), 1), 2 * _core.BLOCK)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
