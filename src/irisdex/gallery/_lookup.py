"""From the top half of an id's key to its slots, in sorted buckets of one page each.

New entries go to a small table, which is merged into the large one when it is full. A batch of
random keys would otherwise rewrite every bucket of a large gallery.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from irisdex.gallery._slots import NO_SLOTS, distinct, occur

Numbers = NDArray[np.uint64]

SLOT_BITS = np.uint64(2**32 - 1)
BUCKET_LOAD = 450  # leaves room for chance in a page of 4 KiB


class Table:
    """Entries in 2 ** `bits` buckets, by their top bits. Bucket 0 is page `first`."""

    def __init__(
        self,
        first: int,
        bits: int,
        read: Callable[[int], Numbers],
        write: Callable[[int, Numbers], None],
    ) -> None:
        self.pages = range(first, first + (1 << bits))
        self._shift = np.uint64(32 - bits)
        self._read, self._write = read, write

    def find(self, tags: Numbers) -> Numbers:
        """The slots filed under distinct, ascending `tags`."""
        table = self._load(self._buckets(tags))
        starts = table.searchsorted(tags)
        counts = table.searchsorted(tags | SLOT_BITS, "right") - starts
        if not (total := counts.sum()):
            return NO_SLOTS
        positions = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(total)
        return np.asarray(table[positions] & SLOT_BITS)

    def insert(self, new: Numbers) -> None:
        buckets = self._buckets(new)
        self._store(buckets, np.sort(np.concatenate([self._load(buckets), new])))

    def delete(self, gone: Numbers) -> int:
        """Drop those of `gone` that are here, and return how many."""
        buckets = self._buckets(gone)
        table = self._load(buckets)
        if dropped := int((found := occur(table, np.sort(gone))).sum()):
            self._store(buckets, table[~found])
        return dropped

    def all(self) -> Numbers:
        return self._load(np.arange(len(self.pages), dtype=np.uint64))

    def fill(self, table: Numbers) -> None:
        """Replace every bucket."""
        self._store(np.arange(len(self.pages), dtype=np.uint64), np.sort(table))

    def _buckets(self, values: Numbers) -> Numbers:
        return distinct(values >> np.uint64(32) >> self._shift)

    def _load(self, buckets: Numbers) -> Numbers:
        return np.concatenate([self._read(self.pages[bucket]) for bucket in buckets.tolist()])

    def _store(self, buckets: Numbers, table: Numbers) -> None:
        starts = table.searchsorted(buckets << self._shift << np.uint64(32))
        bounds = pairwise([*starts.tolist(), len(table)])
        for bucket, (start, stop) in zip(buckets.tolist(), bounds, strict=True):
            self._write(self.pages[bucket], table[start:stop])


def entries(keys: Numbers, slots: Numbers) -> Numbers:
    """What the tables hold for these templates."""
    return (keys & ~SLOT_BITS) | slots


def bits_for(count: int) -> int:
    """The size of a table for so many entries."""
    return (max(count - 1, 0) // BUCKET_LOAD).bit_length()
