"""Verification rates over all pairs of templates, keeping nothing for each pair."""

from __future__ import annotations

import heapq
import math

import numpy as np
from numpy.typing import NDArray

from irisdex.evaluation import curves
from irisdex.evaluation.labelled_set import LabelledSet, Tile
from irisdex.evaluation.metrics import ErrorCurve
from irisdex.evaluation.results import ScoredPair, VerificationRates

# Scores are counted on this grid, rounded up, so the rates at its thresholds are exact.
_STEPS = 1 << 20
_WORST = 20


class _ScoreCounts:
    """The scores of one kind, and its worst pairs: those with the highest ``sign * score``."""

    def __init__(self, sign: int) -> None:
        self.counts = np.zeros(_STEPS + 1, np.int64)
        self._sign = sign
        self._worst: list[tuple[float, int, int]] = []

    def add(self, tile: Tile, chosen: NDArray[np.bool_]) -> None:
        values = tile.scores[chosen]
        if not values.size:
            return
        np.add.at(self.counts, np.ceil(values * _STEPS).astype(np.intp), 1)
        values *= -self._sign
        cut = np.partition(values, min(_WORST, values.size) - 1)[:_WORST].max()
        picks = np.r_[np.flatnonzero(values < cut), np.flatnonzero(values == cut)[:_WORST]]
        down, across = np.unravel_index(np.flatnonzero(chosen)[picks], chosen.shape)
        columns = values[picks], tile.rows[down], tile.cols[across]
        found = zip(*(column.tolist() for column in columns), strict=True)
        self._worst = heapq.nsmallest(_WORST, [*self._worst, *found])

    def worst(self, data: LabelledSet) -> list[ScoredPair]:
        return [
            ScoredPair(data.names[a], data.names[b], -self._sign * key, data.strength(a, b))
            for key, a, b in self._worst
        ]


class PairCounter:
    """Counts the genuine and the impostor scores of each tile."""

    def __init__(self, data: LabelledSet) -> None:
        self._data = data
        self._genuine, self._impostor = _ScoreCounts(+1), _ScoreCounts(-1)

    def add(self, tile: Tile) -> None:
        mated = self._data.labels[tile.rows, None] == self._data.labels[tile.cols]
        self._genuine.add(tile, tile.counted & mated)
        self._impostor.add(tile, tile.counted & ~mated)

    def figures(self, threshold: float, acquired: float) -> VerificationRates:
        """`acquired` is the share of captures that gave a template."""
        genuine, impostor, data = self._genuine, self._impostor, self._data
        seen = np.flatnonzero(genuine.counts + impostor.counts)
        curve = ErrorCurve(seen / _STEPS, genuine.counts[seen], impostor.counts[seen])
        same = curves.distribution(curve.thresholds, curve.genuine)
        other = curves.distribution(curve.thresholds, curve.impostor)
        spread = math.sqrt((same.deviation**2 + other.deviation**2) / 2)
        point = curves.at_threshold(curve, threshold)
        return VerificationRates(
            eer=curve.equal_error_rate,
            decidability=abs(other.mean - same.mean) / spread if spread else None,
            genuine=same,
            impostor=other,
            at_threshold=point,
            false_accept_rate=acquired * point.false_positive_rate,
            false_reject_rate=1 - acquired * (1 - point.false_negative_rate),
            fnmr_at_fmr=curves.at_fixed_rates(curve),
            det=curves.thinned(curve),
            worst_genuine=genuine.worst(data),
            worst_impostor=impostor.worst(data),
        )
