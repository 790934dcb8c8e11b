"""Stage 2: the eyelids, and the tilt that they show."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from irisdex.encoder.geometry import Array, Boundary, Lid, Pyramid, blur, quantile
from irisdex.encoder.regions import Regions
from irisdex.encoder.texture import Cover

_UNIT = 40  # Pixels to an iris radius in the working copy.
_HALF = 48  # Pixels from its middle to its edge.
_UPPER_BENDS, _LOWER_BENDS = (0.1, 0.2, 0.3, 0.42, 0.55), (0.04, 0.12, 0.2, 0.3)


@dataclass(frozen=True)
class LidFit:
    """Fits each lid as the parabola that follows an edge and cuts off what is unlike the iris."""

    #: Deviations from the iris's own grey beyond which a pixel counts as something else.
    tolerance: float = 2.2
    #: Worth of an edge along the parabola, against the area that it cuts off.
    edge_weight: float = 3.0
    #: The band most likely to be bare iris, in iris radii below the centre.
    safe: tuple[float, float] = (-0.12, 0.5)

    def __call__(self, pyramid: Pyramid, pupil: Boundary, iris: Boundary) -> tuple[Lid, Lid]:
        """The upper and the lower lid. One that hides nothing lies outside the iris."""
        span = np.arange(-_HALF, _HALF + 1, dtype=np.float32) / _UNIT
        us, vs = np.meshgrid(span, span)  # Right of and below the iris's centre, in its radii.
        xs, ys = iris.x + us * iris.radius, iris.y + vs * iris.radius
        grey = pyramid.sample(xs, ys, 1.2 * iris.radius / _UNIT)
        from_pupil = cv2.magnitude(xs - pupil.x, ys - pupil.y) - pupil.radius
        to_iris = (1 - cv2.magnitude(us, vs)) * iris.radius
        depth = from_pupil / np.maximum(from_pupil + to_iris, 1e-3)
        seen = pyramid.contains(xs, ys)
        ring = (from_pupil > 0.06 * iris.radius) & (to_iris > 0.07 * iris.radius) & seen
        safe = ring & (vs > self.safe[0]) & (vs < self.safe[1])
        if safe.sum() < 50:
            return Lid(iris.x, iris.y, 0, 0), Lid(iris.x, iris.y, 0, 0)

        residual = grey - _expected(grey, np.clip(depth, 0, 1), us, safe)
        spread = 1.48 * quantile(np.abs(residual[safe]), 0.5) + 0.3
        # A reflection, unlike a lid, is brighter than everything around it.
        peaks = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((15, 21), np.uint8))
        glints = ((peaks > 8 * spread) & (grey > 245)).view(np.uint8)
        seen &= cv2.dilate(glints, np.ones((5, 5), np.uint8)) == 0

        # Skin and shadow differ from the iris in grey, lashes in fine detail.
        fine = np.square(grey - blur(grey, 2.5, 2.5))
        fine /= 2.2 * quantile(fine[safe], 0.5) + 0.1
        unlike = 0.6 * np.minimum(np.square(residual / spread), 25) + 0.4 * np.minimum(fine, 25)
        deviations = np.sqrt(blur(unlike, 1.7, 1.2))
        evidence = np.clip(deviations / self.tolerance - 1, -0.8, 1) * (ring & seen)

        slope = cv2.Sobel(blur(cv2.medianBlur(grey, 3), 1.5, 0.8), -1, 0, 1, ksize=1) / spread
        off_pupil = (np.abs(from_pupil) > 0.08 * iris.radius) & seen
        off_limbus = np.where(np.abs(to_iris) > 0.07 * iris.radius, 1, 0.3).astype(np.float32)
        edges = slope / (np.abs(slope) + 1.5) * off_pupil * off_limbus
        upper = self._parabola(evidence, edges, iris, 1, _UPPER_BENDS)
        lower = self._parabola(evidence[::-1], edges[::-1], iris, -1, _LOWER_BENDS)
        return upper, lower

    def _parabola(
        self, evidence: Array, edges: Array, iris: Boundary, sign: int, bends: tuple[float, ...]
    ) -> Lid:
        """The best lid over the top of the arrays. `sign` is -1 if they are upside down.

        A parabola scores the `evidence` of other things than iris that lies above it, and the
        `edges` along it. A lid may be lighter or darker than the iris, so both kinds are tried.
        """
        columns, shapes, drops = _parabolas(bends)
        above = np.cumsum(evidence[:, columns], axis=0)
        reach = int(np.abs(drops).max())
        heights = _HALF + 4  # The rows at which a parabola may cross the middle column.
        best, shape, row = -np.inf, 0, 0
        for polarity in (1, -1):
            worth = above + polarity * self.edge_weight * edges[:, columns]
            padded = cv2.copyMakeBorder(worth.T.copy(), 0, 0, reach, 0, cv2.BORDER_CONSTANT)
            windows = sliding_window_view(padded, heights, axis=1)
            scores = windows[np.arange(len(columns))[:, None], drops.T + reach].sum(axis=0)
            if scores.max() > best:
                best = scores.max()
                shape, row = divmod(int(scores.argmax()), heights)
        slope, bend = shapes[shape]
        support = min(max(float(best) / (len(columns) * self.edge_weight), 0.0), 1.0)
        y = iris.y + sign * (row - _HALF) / _UNIT * iris.radius
        return Lid(iris.x, y, sign * slope, sign * bend / iris.radius, support)


@dataclass(frozen=True)
class Level:
    """Takes back part of a strong head tilt, which a search's shifts would not cover.

    Lids slope a little on an upright head too, so a small tilt is left alone. Angles are in
    degrees.
    """

    tolerated: float = 5.0
    #: Share of the tilt beyond `tolerated` that is taken back.
    share: float = 0.65
    most: float = 5.6
    #: Lids alone hardly slope by more than this, so all of the tilt beyond it is taken back.
    steep: float = 90.0

    def __call__(self, lids: Cover) -> float:
        """How far to turn the code anticlockwise."""
        if isinstance(lids, Regions):
            tilt = lids.tilt()
        else:
            trust = np.interp([lid.support for lid in lids], (0.25, 0.45), (0, 1))
            tilt = float(np.mean(trust * np.degrees(np.arctan([lid.slope for lid in lids]))))
        partly = np.clip(self.share * (abs(tilt) - self.tolerated), 0, self.most)
        return float(np.sign(tilt) * (partly + max(abs(tilt) - self.steep, 0)))


@cache
def _parabolas(bends: tuple[float, ...]) -> tuple[Array, list[tuple[float, float]], Array]:
    """The columns that are read, each (slope, bend), and the rows that it drops in each column."""
    columns = np.arange(_HALF - 44, _HALF + 45, 2)
    us = (columns - _HALF) / _UNIT
    shapes = [(slope / 100, bend) for slope in range(-36, 37, 6) for bend in bends]
    drops = [np.rint((slope * us + bend * us * us) * _UNIT) for slope, bend in shapes]
    return columns, shapes, np.minimum(np.array(drops, np.intp), _HALF - 4)


def _expected(grey: Array, depth: Array, us: Array, safe: Array) -> Array:
    """The grey of bare iris: a profile from pupil to sclera, and light falling off sideways."""
    values, d, u = grey[safe][::2], depth[safe][::2], us[safe][::2]
    terms = np.stack([np.ones_like(d), d, d * d, u]).astype(np.float64)
    residual = values - quantile(values, 0.5)
    for _ in range(2):
        weights = 1 / (1 + np.square(residual / (2.5 * quantile(np.abs(residual), 0.5) + 0.3)))
        weighted = terms * weights
        fit = np.linalg.solve(weighted @ terms.T + np.diag([0, 0.1, 0.1, 1]), weighted @ values)
        residual = values - fit @ terms
    level, linear, square, sideways = fit.tolist()
    expected: Array = level + (linear + square * depth) * depth + sideways * us
    return expected
