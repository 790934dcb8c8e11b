"""Lays out line charts. The page's template draws them as SVG, so no plotting library is needed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from irisdex.evaluation.results import Distribution, Evaluation, OperatingPoint

WIDTH, HEIGHT = 400, 270
_MOST_TICKS = 7
_STYLES = "first", "second", "third", "fourth", "fifth", "sixth"


@dataclass(frozen=True)
class Axis:
    """A title, and labelled values from one end of the axis to the other."""

    title: str
    ticks: dict[float, str]
    log: bool = False

    def place(self, values: ArrayLike) -> list[float]:
        """From 0 to 1 along the axis; values beyond an end lie on it."""
        low, high = min(self.ticks), max(self.ticks)
        points = np.r_[low, high, np.asarray(values, float).ravel().clip(low, high)]
        if self.log:
            points = np.log(points)
        return list(np.interp(points[2:], points[:2], [0, 1]))


@dataclass(frozen=True)
class Series:
    """A line, or with one point a marker. `style` is its CSS class."""

    label: str
    style: str
    x: ArrayLike
    y: ArrayLike


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]

    def points(self, series: Series) -> list[tuple[float, float]]:
        places = zip(self.x.place(series.x), self.y.place(series.y), strict=True)
        return [(round(x * WIDTH, 1), round((1 - y) * HEIGHT, 1)) for x, y in places]


def trade_off(
    title: str,
    names: tuple[str, str],
    trials: tuple[int, int],
    curve: Sequence[tuple[float, float, float]],
    chosen: OperatingPoint,
) -> Chart:
    """A DET chart. `names` and `trials` are those of false positives, then false negatives."""
    _, positive, negative = np.array([(0, 0, 1), *curve]).T
    marker = [chosen.false_positive_rate], [chosen.false_negative_rate]
    return Chart(
        title,
        _rates(names[0], trials[0]),
        _rates(names[1], trials[1]),
        [
            Series("All thresholds", "first", *_steps(positive, negative)),
            Series(f"Threshold {chosen.threshold:.3f}", "second", *marker),
        ],
    )


def overlaid_trade_off(evaluations: Mapping[str, Evaluation]) -> Chart:
    """One DET line for each encoder."""
    rates = {name: evaluation.verification for name, evaluation in evaluations.items()}
    lines = []
    for (name, each), style in zip(rates.items(), cycle(_STYLES)):
        _, positive, negative = np.array([(0, 0, 1), *each.det]).T
        lines.append(Series(name, style, *_steps(positive, negative)))
    return Chart(
        "Detection error trade-off (DET), by the score alone",
        _rates("False match rate (FMR)", max(each.impostor.count for each in rates.values())),
        _rates("False non-match rate (FNMR)", max(each.genuine.count for each in rates.values())),
        lines,
    )


def cumulative_match(cmc: Sequence[float]) -> Chart:
    ranks = np.arange(1, len(cmc) + 1)
    marked = {1, *(rank for rank in (2, 5, 10, 20, 50) if 1.3 * rank < len(cmc)), max(2, len(cmc))}
    return Chart(
        "Cumulative match characteristic (CMC)",
        Axis("Rank", {rank: str(rank) for rank in marked}, log=True),
        _linear("Identification rate", min(cmc[0], 0.99), 1, percent=True),
        [Series("Own class at this rank or better", "first", *_steps(ranks, cmc))],
    )


def score_histograms(genuine: Distribution, impostor: Distribution, threshold: float) -> Chart:
    edges = np.linspace(0, 1, len(genuine.histogram) + 1)
    used = np.flatnonzero(np.add(genuine.histogram, impostor.histogram))
    lines = [
        Series(label, f"{style} area", edges.repeat(2), np.r_[0, shares.repeat(2), 0])
        for label, style, shares in (
            ("Genuine", "first", np.divide(genuine.histogram, genuine.count)),
            ("Impostor", "second", np.divide(impostor.histogram, impostor.count)),
        )
    ]
    return Chart(
        "Score distributions",
        _linear("Score", min(edges[used[0]], threshold), max(edges[used[-1] + 1], threshold)),
        _rates("Share of comparisons", max(genuine.count, impostor.count)),
        [*lines, Series(f"Threshold {threshold:.3f}", "rule", [threshold] * 2, [0, 1])],
    )


def error_rates(
    curve: Sequence[tuple[float, float, float]], trials: int, threshold: float
) -> Chart:
    scores, positive, negative = np.array([(curve[0][0], 0, 1), *curve]).T
    return Chart(
        "Error rates by threshold",
        _linear("Threshold", min(scores[0], threshold), max(scores[-1], threshold)),
        _rates("Error rate", trials),
        [
            Series("FNMR", "first", *_steps(scores, negative)),
            Series("FMR", "second", *_steps(scores, positive)),
            Series(f"Threshold {threshold:.3f}", "rule", [threshold] * 2, [0, 1]),
        ],
    )


def _steps(x: ArrayLike, y: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    """Each y holds until the next x."""
    return np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1]


def _rates(title: str, trials: int) -> Axis:
    """Powers of ten, to below one error in `trials`, so that the lowest can stand for none."""
    decades = math.floor(math.log10(trials * 1.5)) + 1
    step = -(-decades // _MOST_TICKS)
    powers = range(0, decades + step, step)
    ticks = {10.0**-p: f"{10.0 ** (2 - p):.{max(0, p - 2)}f}%" for p in powers}
    return Axis(title, ticks | {min(ticks): "0"}, log=True)


def _linear(title: str, low: float, high: float, *, percent: bool = False) -> Axis:
    steps = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
    step = next(step for step in steps if high - low <= step * (_MOST_TICKS - 1))
    first = math.floor(round(low / step, 6))
    values = [n * step for n in range(first, max(first + 1, math.ceil(round(high / step, 6))) + 1)]
    return Axis(title, {v: f"{100 * v:.4g}%" if percent else f"{v:.4g}" for v in values})
