"""Partial and incremental matching of codes whose bits are sorted."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irisdex import _core, _papers
from irisdex.checks import whole
from irisdex.errors import InputError
from irisdex.papers.arguments import Floats, Integers, thread_limit, whole_numbers
from irisdex.templates import MAX_BITS, Templates, checked_shape, require_templates


class Schedule(NamedTuple):
    """Which bits to compare when, and whom to reject on the way.

    Attributes
    ----------
    order : distinct ints
        The bits, each as ``row * cols + column``, in the order of comparison.
    windows : ascending ints
        How many bits have been compared at the end of each window.
    tolerances : one float a window, optional
        A candidate stays if it scores at most this much above the best one. Without them this
        is partial matching.
    eager : bool
        Judge each shift of a template by its own score, not by its best shift's, and stop once
        a single template is left.
    steady : int
        Pass over a probe's bits that lie within so many columns of a change in their row, as if
        they were masked. They still count among the bits compared.
    """

    order: Integers
    windows: Integers
    tolerances: Floats | None = None
    eager: bool = False
    steady: int = 0


class Ranking(NamedTuple):
    """The outcome of matching: one row a probe."""

    slots: Integers  # (probes, keep), best first; -1 past those that stayed
    scores: Floats  # (probes, keep), over the windows compared
    shifts: Integers  # (probes, keep)
    leaders: Integers  # (probes, windows): the best slot after each window
    bits: Integers  # (probes, windows): bits compared up to there, over all templates and shifts
    work: Floats  # (windows,): the mean of `bits`, as a share of an exact search's


class IncrementalMatcher:
    """A gallery whose bits are permuted by a schedule.

    Any number of threads may match at once; `add` and `remove` need the matcher to themselves.

    Parameters
    ----------
    shape : (rows, cols)
    schedule : Schedule
    """

    def __init__(self, shape: tuple[int, int], schedule: Schedule) -> None:
        if not isinstance(schedule, Schedule):
            raise InputError(f"schedule must be a Schedule, got {type(schedule).__name__}")
        self.shape = checked_shape(shape)
        order = _checked_order(schedule.order, self.shape)
        windows = whole_numbers("windows", schedule.windows, len(order), low=1)
        tolerances = _one_a_window("tolerances", schedule.tolerances, windows)
        steady = whole("steady", schedule.steady, 0, self.shape[1])
        self.schedule = Schedule(order, windows, tolerances, bool(schedule.eager), steady)
        self._sorted = _papers.Sorted(self.shape, order.astype("u4"), windows.astype("u4"))

    def __len__(self) -> int:
        return len(self._sorted)

    def add(self, slots: ArrayLike, templates: Templates) -> None:
        """Permute templates into slots, in place of any there. Memory follows the highest slot."""
        count = len(require_templates("templates", templates))
        places = whole_numbers("slots", slots, _papers.NO_SLOT - 1, count)
        self._sorted.put(places.view(np.uint64), templates)

    def remove(self, slots: ArrayLike) -> None:
        """Wipe these slots. Empty ones are allowed."""
        self._sorted.erase(whole_numbers("slots", slots, _papers.NO_SLOT - 1).view(np.uint64))

    def match(
        self,
        probes: Templates,
        max_shift: int | None = None,
        *,
        keep: int = 1,
        ceilings: ArrayLike | None = None,
        threads: int | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> Ranking:
        """Compare each probe, permuted anew for every shift, with the gallery, window by window.

        Parameters
        ----------
        max_shift : int, optional
            Columns each way; by default the probes' own.
        keep : int
            How many of the templates that stay to the end to return.
        ceilings : one float a window, optional
            Also reject whoever scores above this, unless they lead.
        """
        require_templates("probes", probes)
        reach = probes.max_shift if max_shift is None else whole("max_shift", max_shift, 0)
        best, steps = self._sorted.search(
            _steady_bits(probes, self.schedule.steady),
            self.schedule.tolerances,
            _one_a_window("ceilings", ceilings, self.schedule.windows),
            self.schedule.eager,
            whole("keep", keep, 1, 1 << 16),
            _core.SearchOptions(max_shift=reach, threads=thread_limit(threads), progress=progress),
        )
        slots, leaders = (
            np.where(places == _papers.NO_SLOT, -1, places.astype(np.int64))
            for places in (best["slot"], steps["leader"])
        )
        bits = steps["bits"].astype(np.int64)
        shifts = 2 * min(reach, self.shape[1] // 2) + 1
        exact = len(probes) * len(self) * shifts * math.prod(self.shape)
        work = bits.sum(0) / max(exact, 1)
        return Ranking(slots, best["score"], best["shift"].astype(np.int64), leaders, bits, work)


def permute(templates: Templates, order: ArrayLike, shift: int = 0) -> Templates:
    """Templates of one row: each rolled by `shift`, then its bits taken in `order`.

    Rolling the result no longer rotates the eye, so its `max_shift` is 0.
    """
    shape = require_templates("templates", templates).shape
    row, col = np.divmod(_checked_order(order, shape), shape[1])
    col = (col - whole("shift", shift, -MAX_BITS, MAX_BITS)) % shape[1]
    masks = None if templates.packed_masks is None else templates.masks[:, None, row, col]
    return Templates(templates.codes[:, None, row, col], masks, max_shift=0)


def log_windows(bits: int, first: int = 32, per_doubling: int = 4) -> Integers:
    """Window ends from about `first` to `bits`, evenly spaced on a log scale.

    The defaults give the shares that the paper's Table I names: 100%, 84.1%, 70.7% and so on.
    """
    bits, first = whole("bits", bits, 1, MAX_BITS), whole("first", first, 1)
    per_doubling = whole("per_doubling", per_doubling, 1, 1024)
    steps = np.arange(max(0, int(per_doubling * math.log2(bits / first))) + 1)
    return np.unique(np.rint(bits * 0.5 ** (steps / per_doubling)).astype(np.int64))


def _steady_bits(probes: Templates, reach: int) -> Templates:
    if not reach or not len(probes):
        return probes

    def masked(batch: Templates) -> Templates:
        codes, masks = batch.codes, batch.masks
        for shift in range(-reach, reach + 1):
            masks &= np.roll(codes, shift, -1) == codes
        return Templates(codes, masks)

    return Templates.concatenate(masked(probes[at : at + 64]) for at in range(0, len(probes), 64))


def _checked_order(order: ArrayLike, shape: tuple[int, int]) -> Integers:
    return whole_numbers("the order's bits", order, math.prod(shape) - 1)


def _one_a_window(name: str, values: ArrayLike | None, windows: Integers) -> Floats | None:
    if values is None:
        return None
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.shape != windows.shape or not (array >= 0).all():
        raise InputError(f"{name} must be {len(windows)} numbers from 0 up, one for each window")
    return array.astype(np.float64)
