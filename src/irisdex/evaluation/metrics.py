"""Error rates from scores, as ISO/IEC 19795-1 defines them.

Lower scores are more alike, and a score equal to the threshold is a match. Rates are fractions.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from irisdex.checks import fraction, whole
from irisdex.errors import InputError

Floats = NDArray[np.float64]


class Point(NamedTuple):
    """A threshold and the two error rates there."""

    threshold: float
    false_positive: float
    false_negative: float


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The trade-off between the two kinds of error, at every threshold that changes either.

    With the scores of genuine and impostor comparisons, the rates are FNMR and FMR. With the
    mate's score in each mated search and the best score in each other one, they are FNIR and FPIR.

    Attributes
    ----------
    thresholds : float64, ascending
    genuine, impostor : int64
        How many scores of each kind equal each threshold.
    """

    thresholds: Floats
    genuine: NDArray[np.int64]
    impostor: NDArray[np.int64]

    def __post_init__(self) -> None:
        for kind in ("genuine", "impostor"):
            if not getattr(self, kind).any():
                raise InputError(f"expected at least one {kind} score, got none")

    @classmethod
    def from_scores(cls, genuine: ArrayLike, impostor: ArrayLike) -> ErrorCurve:
        """The exact curve of two arrays of scores."""
        kinds = _scores("genuine", genuine).ravel(), _scores("impostor", impostor).ravel()
        thresholds, place = np.unique(np.concatenate(kinds), return_inverse=True)
        parts = np.split(place, [len(kinds[0])])
        return cls(thresholds, *(np.bincount(part, minlength=len(thresholds)) for part in parts))

    @property
    def false_positive(self) -> Floats:
        """FMR or FPIR at each threshold."""
        return np.asarray(self.impostor.cumsum() / self.impostor.sum())

    @property
    def false_negative(self) -> Floats:
        """FNMR or FNIR at each threshold."""
        total = self.genuine.sum()
        return np.asarray((total - self.genuine.cumsum()) / total)

    @property
    def equal_error_rate(self) -> float:
        """Where the two rates cross, interpolated between the thresholds on either side."""
        positive, negative = np.r_[0, self.false_positive], np.r_[1, self.false_negative]
        return float(np.interp(0, positive - negative, positive))

    def at_threshold(self, threshold: float) -> Point:
        """The rates when scores up to and including `threshold` match."""
        last = int(np.searchsorted(self.thresholds, threshold, "right")) - 1
        return self._point(last)._replace(threshold=threshold)

    def at_false_positive(self, rate: float) -> Point:
        """The highest threshold whose FMR or FPIR is at most `rate`; -inf if there is none."""
        last = np.searchsorted(self.false_positive, fraction("rate", rate), "right") - 1
        return self._point(int(last))

    def _point(self, at: int) -> Point:
        if at < 0:
            return Point(-np.inf, 0.0, 1.0)
        columns = self.thresholds, self.false_positive, self.false_negative
        return Point(*(float(column[at]) for column in columns))


def equal_error_rate(genuine: ArrayLike, impostor: ArrayLike) -> float:
    """The EER of genuine and impostor comparisons' scores."""
    return ErrorCurve.from_scores(genuine, impostor).equal_error_rate


def fnmr_at_fmr(genuine: ArrayLike, impostor: ArrayLike, fmr: float) -> float:
    """The lowest false non-match rate whose false match rate is at most `fmr`."""
    return ErrorCurve.from_scores(genuine, impostor).at_false_positive(fmr).false_negative


def split_pairs(scores: ArrayLike, labels: ArrayLike) -> tuple[Floats, Floats]:
    """The genuine and the impostor scores of a set compared with itself, each pair once.

    `scores` is (n, n), and `labels` gives each template's class.
    """
    matrix, mated = _labelled(scores, labels, labels)
    once = ~np.tri(len(matrix), dtype=bool)
    return matrix[once & mated], matrix[once & ~mated]


def mate_ranks(
    scores: ArrayLike, probe_labels: ArrayLike, reference_labels: ArrayLike
) -> NDArray[np.int64]:
    """The place of each probe's own class among the classes, 1 being the best.

    `scores` is (probes, references). A class scores as its best reference does, and a tie
    counts against the mate. Every probe needs a reference of its class.
    """
    matrix, mated = _labelled(scores, probe_labels, reference_labels)
    if not (has_mate := mated.any(1)).all():
        raise InputError(f"probe {has_mate.argmin()} has no reference of its class")
    mate = np.where(mated, matrix, np.inf).min(1, keepdims=True, initial=np.inf)
    labels = np.asarray(reference_labels)
    order = labels.argsort()
    starts = np.unique(labels[order], return_index=True)[1]
    ahead = np.logical_or.reduceat((matrix <= mate)[:, order], starts, axis=1)
    return np.asarray(ahead.sum(1), np.int64)


def rank_rate(ranks: ArrayLike, k: int = 1) -> float:
    """The share of `mate_ranks` that are `k` or better: one point of the CMC curve."""
    places = _scores("rank", ranks)
    if not places.size:
        raise InputError("expected at least one rank, got none")
    return float(np.mean(places <= whole("k", k, 1)))


def _labelled(
    scores: ArrayLike, rows: ArrayLike, cols: ArrayLike
) -> tuple[Floats, NDArray[np.bool_]]:
    matrix, down, across = _scores("comparison", scores), np.asarray(rows), np.asarray(cols)
    if down.ndim != 1 or across.ndim != 1 or matrix.shape != (len(down), len(across)):
        raise InputError(
            f"expected one label for each row and column of scores {matrix.shape}, "
            f"got {down.shape} and {across.shape}"
        )
    return matrix, down[:, None] == across


def _scores(kind: str, values: ArrayLike) -> Floats:
    array: NDArray[Any] = np.asarray(values)
    if array.dtype.kind not in "iuf" or np.isnan(array).any():
        raise InputError(f"{kind} scores must be numbers, and none may be NaN")
    return array.astype(np.float64, copy=False)
