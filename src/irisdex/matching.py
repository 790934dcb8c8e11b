"""Scores of every probe against every reference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex.checks import whole
from irisdex.errors import InputError
from irisdex.templates import Templates, require_templates

MAX_PAIRS = 1 << 30


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Arrays of shape (probes, references), each for the pair's best shift."""

    scores: NDArray[np.float64]
    shifts: NDArray[np.int32]
    differing: NDArray[np.uint32]
    """Bits that are usable in both templates and differ."""
    overlaps: NDArray[np.uint32]
    """Bits that are usable in both templates."""

    @cached_property
    def distances(self) -> NDArray[np.float64]:
        """The plain fractional Hamming distance; 0.5 where no bit is usable in both."""
        distances = np.full(self.scores.shape, 0.5)
        np.divide(self.differing, self.overlaps, out=distances, where=self.overlaps > 0)
        return distances


def compare(
    probes: Templates,
    references: Templates,
    max_shift: int | None = None,
    normalise: bool = True,
    *,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Comparisons:
    """Score every probe against every reference. Lower is more alike.

    At shift ``s`` the probe is ``numpy.roll(x, s, axis=-1)``. Of the ``n`` bits usable in both
    templates ``d`` differ, and the score is ``0.5 - (0.5 - d / n) * sqrt(n / (rows * cols))``,
    or 0.5 where ``n`` is 0. The lowest score stands; ties go to the smaller absolute shift, then
    to the negative one.

    Parameters
    ----------
    probes, references : Templates
        Of one shape, and not from two differently named encoders. Degenerate codes are scored
        like any other.
    max_shift : int, optional
        Columns to shift each way; by default the wider of the two batches' own.
    normalise : bool
        False scores by ``d / n`` alone.
    threads : int, optional
        At most; by default one for each core.
    progress : callable, optional
        Called now and then with the pairs done and the total.
    """
    require_comparable(probes, references)
    if max_shift is None:
        max_shift = max(probes.max_shift, references.max_shift)
    options = _core.SearchOptions(
        max_shift=whole("max_shift", max_shift, 0),
        normalise=normalise,
        threads=None if threads is None else whole("threads", threads, 1),
        progress=progress,
    )
    table = _core.compare(probes, references, options)
    return Comparisons(table["score"], table["shift"], table["differing"], table["overlap"])


def require_comparable(probes: Templates, references: Templates) -> None:
    """Refuses two batches of different kinds, or with too many pairs for one table."""
    require_templates("probes", probes)
    require_templates("references", references)
    named = probes.encoder and references.encoder
    probes.require_kind(references.shape, references.encoder if named else probes.encoder)
    if len(probes) * len(references) > MAX_PAIRS:
        raise InputError(
            f"compare takes at most {MAX_PAIRS:,} pairs, got {len(probes):,} x "
            f"{len(references):,}: compare slices, or search a Gallery"
        )
