"""Arrays of slot numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.uint64]

NO_SLOTS: Slots = np.empty(0, np.uint64)


def slots_of(captures: Sequence[Any]) -> Slots:
    return np.array([capture.slot for capture in captures], np.uint64)


def runs(slots: Slots) -> Iterator[tuple[int, int]]:
    """The bounds of each run of consecutive `slots`."""
    ends = slots[1:] != slots[:-1] + np.uint64(1)
    return pairwise([0, *(np.flatnonzero(ends) + 1).tolist(), len(slots)] if len(slots) else [])


def distinct(values: Slots) -> Slots:
    """Like `numpy.unique`, which is several times slower for a million values."""
    if len(values) < 2:
        return values
    ordered = np.sort(values)
    return ordered.compress(np.concatenate([[True], ordered[1:] != ordered[:-1]]))


def occur(values: Slots, ordered: Slots) -> NDArray[np.bool_]:
    """Like `numpy.isin`, without sorting `ordered` again or importing `numpy.ma`."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(ordered.searchsorted(values), mode="clip") == values)
