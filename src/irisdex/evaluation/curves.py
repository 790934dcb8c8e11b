"""From an `ErrorCurve` to the few points and figures that a report holds."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from irisdex.evaluation.metrics import ErrorCurve, Floats, Point
from irisdex.evaluation.results import Distribution, OperatingPoint

_HISTOGRAM_BINS = 200
_POINTS_A_DECADE = 30


def at_threshold(curve: ErrorCurve, threshold: float) -> OperatingPoint:
    return _counted(curve, None, curve.at_threshold(threshold))


def at_fixed_rates(curve: ErrorCurve) -> list[OperatingPoint]:
    """False positive rates of 10%, 1% and so on, as far as the trials can show one error."""
    targets = [1 / 10**power for power in range(1, len(str(curve.impostor.sum())))]
    return [_counted(curve, target, curve.at_false_positive(target)) for target in targets]


def thinned(curve: ErrorCurve) -> list[tuple[float, float, float]]:
    """(threshold, false positive rate, false negative rate), spaced for logarithmic axes."""
    rates = np.stack([curve.false_positive, curve.false_negative])
    with np.errstate(divide="ignore"):
        levels = np.floor(np.log10(rates) * _POINTS_A_DECADE)
    keep = np.r_[True, (levels[:, 1:] != levels[:, :-1]).any(0)]
    keep[-1] = True
    return list(zip(curve.thresholds[keep].tolist(), *rates[:, keep].tolist(), strict=True))


def distribution(scores: Floats, counts: NDArray[np.int64]) -> Distribution:
    mean = float(np.average(scores, weights=counts))
    deviation = math.sqrt(np.average((scores - mean) ** 2, weights=counts))
    histogram = np.histogram(scores, _HISTOGRAM_BINS, (0, 1), weights=counts)[0]
    return Distribution(int(counts.sum()), mean, deviation, histogram.tolist())


def _counted(curve: ErrorCurve, target: float | None, point: Point) -> OperatingPoint:
    return OperatingPoint(
        target,
        point.threshold if math.isfinite(point.threshold) else None,
        point.false_positive,
        point.false_negative,
        round(point.false_positive * int(curve.impostor.sum())),
        round(point.false_negative * int(curve.genuine.sum())),
    )
