"""The papers' figures, with a column of panels for each kind of features."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from irisdex.reproduce.bloom_tree import BLOCKS, TreeStudy
from irisdex.reproduce.incremental import BLOCK, SHIFTS, IncrementalStudy
from irisdex.reproduce.protocol import Row

_COLOURS = {
    "original": "tab:gray",
    "random": "tab:green",
    "sorted": "tab:blue",
    "incremental": "tab:orange",
    "improved": "tab:red",
}
_HEIGHTS = sorted({height for _, height in BLOCKS})
_WIDTHS = sorted({width for width, _ in BLOCKS})


def draw(studies: Mapping[str, TreeStudy | IncrementalStudy]) -> Iterator[tuple[str, Figure]]:
    """Each figure, with a name for its file."""

    def panels(paint: Callable[[Axes, Any, Any], None], rows: Mapping[str, Any]) -> Figure:
        figure = Figure((6.4 * len(studies), 3.6 * len(rows)), layout="constrained")
        grid = figure.subplots(len(rows), len(studies), squeeze=False)
        for line, (title, setting) in zip(grid, rows.items(), strict=True):
            for axes, (features, study) in zip(line, studies.items(), strict=True):
                axes.set_title(f"{features}: {title}", parse_math=False)
                paint(axes, study, setting)
                if axes.lines:
                    axes.grid(alpha=0.3)
                    axes.legend(fontsize="small")
        return figure

    if any(isinstance(study, TreeStudy) for study in studies.values()):
        yield "figure-5-fill", panels(_fill, {f"h = {height}": height for height in _HEIGHTS})
        return
    by_shifts = {f"{shifts} shifts": shifts for shifts in SHIFTS}
    yield "figures-4-5-blocks", panels(_blocks, {f"{max(SHIFTS)} shifts": None})
    yield "figures-6-7-reliability-mask", panels(_mask, {"reliability mask": None})
    yield "figure-8-reliability-texture", panels(_texture, {"reliability texture": None})
    yield "figures-9-12-rank-1", panels(_curves, by_shifts)
    yield "figure-13-error-rate", panels(_error_rate, {"training pairs, sorted order": None})
    yield "figures-14-15-scores", panels(_scores, by_shifts)


def _columns(rows: list[Row], *names: str, **where: object) -> list[list[Any]]:
    chosen = [row for row in rows if all(row[key] == value for key, value in where.items())]
    return [[row[name] for row in chosen] for name in names]


def _bits_axis(axes: Axes, ylabel: str) -> None:
    axes.set(xscale="log", xlabel="Bits compared (%)", ylabel=ylabel)
    axes.xaxis.set_major_formatter("{x:g}")


def _fill(axes: Axes, study: TreeStudy, height: int) -> None:
    for width in (w for w, h in BLOCKS if h == height):
        colour = f"C{_WIDTHS.index(width)}"
        levels, measured, theory = _columns(
            study.fill, "level", "measured", "theory", w=width, h=height
        )
        axes.plot(levels, measured, "o-", color=colour, label=f"w = {width}")
        axes.plot(levels, theory, ":", color=colour)
    axes.plot([], ":", color="black", label="uniform columns, in theory")
    axes.set(xlabel="Level (0 is the root)", ylabel="Bits set (%)", ylim=(0, 102))


def _blocks(axes: Axes, study: IncrementalStudy, _: None) -> None:
    for matching in "original", "random", "sorted":
        line = _columns(study.blocks, "block", "rr1", matching=matching)
        axes.plot(*line, "o-", markersize=4, color=_COLOURS[matching], label=matching)
    axes.set(xlabel=f"Block of {BLOCK} bits", ylabel="Rank-1 rate (%)", ylim=(0, 102))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _mask(axes: Axes, study: IncrementalStudy, _: None) -> None:
    mask = study.reliability.ravel()
    axes.plot(mask, linewidth=0.3, label="original order")
    axes.plot(np.sort(mask), color="black", label="sorted")
    axes.set(xlabel="Bit", ylabel="P_intra - P_inter (lower is better)")


def _texture(axes: Axes, study: IncrementalStudy, _: None) -> None:
    """Each stripe of the unrolled iris gives two neighbouring rows of a code."""
    mask = study.reliability
    stripes = mask if len(mask) % 2 else (mask[0::2] + mask[1::2]) / 2
    image = axes.imshow(stripes, aspect="auto", cmap="viridis_r", interpolation="nearest")
    axes.set(xlabel="Column (angle)", ylabel="Stripe (0 is at the pupil)")
    axes.figure.colorbar(image, ax=axes, label="P_intra - P_inter (lower is better)")


def _curves(axes: Axes, study: IncrementalStudy, shifts: int) -> None:
    for matching, colour in _COLOURS.items():
        line = _columns(study.curves, "bits", "rr1", matching=matching, shifts=shifts)
        axes.plot(*line, "o-", markersize=4, markevery=[-1], color=colour, label=matching)
    _bits_axis(axes, "Rank-1 rate (%)")
    best = max(_columns(study.curves, "rr1", shifts=shifts)[0])
    axes.set_ylim(max(0, best - 25), best + 1.5)


def _error_rate(axes: Axes, study: IncrementalStudy, _: None) -> None:
    for shifts in SHIFTS:
        axes.plot(*_columns(study.training, "bits", "eer", shifts=shifts), label=f"{shifts} shifts")
    _bits_axis(axes, "Equal error rate (%)")


def _scores(axes: Axes, study: IncrementalStudy, shifts: int) -> None:
    for kind, colour in ("genuine", "tab:blue"), ("impostor", "tab:red"):
        names = (f"{kind}_{name}" for name in ("min", "mean", "max"))
        bits, low, mean, high = _columns(study.training, "bits", *names, shifts=shifts)
        axes.fill_between(bits, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.plot(bits, mean, color=colour, label=f"{kind}: mean and range")
    _bits_axis(axes, "Hamming distance")
