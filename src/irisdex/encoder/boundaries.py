"""The pupil's edge and the iris's outer edge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from irisdex.encoder.geometry import (
    Array,
    Boundary,
    Pyramid,
    blur,
    directions,
    harmonics,
    quantile,
    rays,
)

RAYS = 64


@dataclass(frozen=True)
class PupilFit:
    """Traces the first rise out of the pupil's darkness, ignoring what lids and glints hide."""

    #: Resistance of each harmonic of the radius, from the second up. Empty for a quick, rough fit.
    stiffness: tuple[float, ...] = (0.5, 2.0, 4.0)
    #: Grey levels beyond this share of the way from pupil to iris count as iris.
    ceiling: float = 0.7

    def __call__(self, pyramid: Pyramid, rough: Boundary) -> Boundary:
        """The pupil near `rough`: first as a circle, then with its ripples."""
        circle = self.circle(pyramid, rough)
        if not self.stiffness:
            return circle
        radii = np.linspace(0.7, 1.3, 41) * circle.radius
        edges = self.edges(pyramid, circle, radii)
        start = np.interp(circle.radii(RAYS), radii, np.arange(len(radii)))
        return pull(edges, start, circle, radii, self.stiffness, (4.0, 3.0, 2.0))

    def circle(self, pyramid: Pyramid, rough: Boundary) -> Boundary:
        """The pupil near `rough`, as nearly a circle."""
        radii = np.linspace(0.4, 1.7, 44) * rough.radius
        edges = self.edges(pyramid, rough, radii)
        scores, curves = _circle_scores(edges, 1 + 0.4 * directions(RAYS)[1], 10, 2)
        offset, at = np.unravel_index(scores[:, 8:-8].argmax(), scores[:, 8:-8].shape)
        return pull(edges, curves[offset] + at + 8, rough, radii, (8.0,), (2.5, 1.5))

    def edges(self, pyramid: Pyramid, around: Boundary, radii: Array) -> Array:
        """How much each of `radii` on each ray is like the pupil's edge, from 0 to about 1."""
        xs, ys = rays(around.x, around.y, radii, RAYS)
        grey = pyramid.sample(xs, ys, around.radius / 30)
        dark = quantile(grey[:, radii < 0.85 * around.radius], 0.4)
        beyond = grey[:, radii > 1.15 * around.radius]
        # Heavy lashes can blacken all that lies above the pupil.
        light = max(quantile(beyond, 0.4), 0.3 * dark + 0.7 * quantile(beyond[: RAYS // 2], 0.4))
        contrast = max(light - dark, 1.0)
        reach = int(0.3 * around.radius / (radii[1] - radii[0])) | 1
        glaring = min(light + 0.5 * contrast, max(light + 5, 250))
        glints = cv2.dilate((grey > glaring).view(np.uint8), np.ones((3, reach // 2 | 1), np.uint8))
        opened = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((1, reach), np.uint8))
        share = np.clip((np.where(glints, opened, grey) - dark) / (self.ceiling * contrast), 0, 1)
        # The edge of a wide glint, or of a bright lid, is not the pupil's.
        glare = cv2.dilate(
            (opened > light + 1.5 * contrast).view(np.uint8), np.ones((1, reach), np.uint8)
        )
        edges = outward_slope(share, 1.5) * (pyramid.contains(xs, ys) & (glare == 0))
        rises: Array = np.maximum(edges, 0) * (1.5 * 2.5)  # A perfect step gives about 1.
        return rises


@dataclass(frozen=True)
class IrisFit:
    """Finds the soft rise from iris to sclera, trusting the sides, which lids seldom cover."""

    #: Iris radii, in pupil radii, and how readily each is believed.
    prior: tuple[tuple[float, float], ...] = ((1.2, 0.4), (1.6, 1.0), (3.5, 1.0), (6.5, 0.55))
    #: Resistance to an elliptical shape.
    stiffness: float = 4.0

    def __call__(self, pyramid: Pyramid, pupil: Boundary) -> Boundary:
        """The ellipse around `pupil`."""
        step = 0.02  # On a logarithmic scale, one search suits every size of iris.
        radii = pupil.radius * np.exp(np.arange(0.08, np.log(self.prior[-1][0]) + 0.15, step))
        xs, ys = rays(pupil.x, pupil.y, radii, 2 * RAYS)
        grey = pyramid.sample(xs, ys, pupil.radius / 20)
        # Keep the pupil's own edge, where it bulges, out of the picture.
        grey[:, :4] = np.maximum(grey[:, :4], grey[:, 4:5])
        grey = cv2.medianBlur(grey, 5)
        grey = (grey[::2] + 0.5 * (grey[1::2] + np.roll(grey[1::2], 1, axis=0))) / 2
        glare = (grey > max(240, 1.4 * quantile(grey[::2, ::2], 0.8))).view(np.uint8)
        inside = pyramid.contains(xs[::2], ys[::2])
        inside &= cv2.dilate(glare, np.ones((1, 11), np.uint8)) == 0
        slope = outward_slope(grey, 1.6) * inside
        # Light from one side adds to the slope there what it takes from the other.
        usual = np.sort(slope[:, :48], axis=1)[:, 24]
        cos, sin = directions(RAYS)
        slope -= (2 * float((usual * cos).mean()) * cos)[:, None] * inside
        unit = 2.0 * float(np.abs(slope[:, :60]).mean()) + 1e-3
        # What lies beyond the frame or under a reflection may well be an edge.
        edges = np.where(inside, slope / (np.abs(slope) + unit), np.float32(0.1))
        edges[:, :4] = 0

        trust = np.clip(np.where(sin < 0, 1.25 + 1.5 * sin, 1.4 - 1.1 * sin), 0.05, 1)
        sides = [np.where(side * cos > 0.01, trust, 0).astype(np.float32) for side in (-1, 1)]
        (left, curves), (right, _) = (_circle_scores(edges, side, 8, 2) for side in sides)
        # Both sides must agree, and the centre should be near the pupil's.
        scores = np.sqrt(np.maximum(left, 0) + 0.05) * np.sqrt(np.maximum(right, 0) + 0.05) - 0.05
        scores *= 1 - 0.25 * (np.square(curves).mean(axis=1, keepdims=True) / 32)
        ratios, beliefs = np.transpose(self.prior)
        scores *= np.interp(radii / pupil.radius, ratios, beliefs, left=0, right=0)
        offset, at = np.unravel_index(scores.argmax(), scores.shape)
        edges = np.maximum(edges, 0) * trust[:, None] * inside
        traced = pull(
            edges, curves[offset] + at, pupil, radii, (self.stiffness,), (2.5, 2.0, 1.5), 0.5
        )
        return replace(traced, support=max(float(scores[offset, at]), 0.0))


def outward_slope(grey: Array, sigma: float) -> Array:
    """The rise along each ray, after a blur of `sigma` steps."""
    return cv2.Sobel(blur(grey, sigma, 0), -1, 1, 0, ksize=1, scale=0.5)


@cache
def _offset_curves(reach: int, step: int) -> Array:
    """How far along each ray a circle moves, for each offset of its centre."""
    cos, sin = directions(RAYS)
    span = range(-reach, reach + 1, step)
    offsets = [(a, b) for a in span for b in span if a * a + b * b <= reach * reach + step]
    return np.array([np.rint(a * cos + b * sin) for a, b in offsets], np.intp)


def _circle_scores(edges: Array, trust: Array, reach: int, step: int) -> tuple[Array, Array]:
    """Mean edge strength, (offsets, radii), of every circle near the rays' centre."""
    curves = _offset_curves(reach, step)
    used = np.flatnonzero(trust)
    weighted = edges * (trust / trust.sum())[:, None]
    padded = cv2.copyMakeBorder(weighted, 0, 0, reach, reach, cv2.BORDER_CONSTANT)
    windows = sliding_window_view(padded, edges.shape[1], axis=1)
    return windows[used[:, None], curves.T[used] + reach].sum(axis=0), curves


def pull(
    edges: Array,
    start: Array,
    centre: Boundary,
    radii: Array,
    stiffness: tuple[float, ...],
    widths: tuple[float, ...],
    anchor: float = 0.01,
    oval: tuple[float, float] = (0.0, 0.0),
) -> Boundary:
    """Pull a curve, given as a position on each ray, onto the edges within `widths` of it.

    `anchor` resists an up or down move, and `stiffness` any ripple but `oval`, which is in steps.
    """
    basis = harmonics(RAYS)[:, : 3 + 2 * len(stiffness)]
    penalty = np.diag([1e-6, 0.01, anchor, *np.repeat(stiffness, 2)])
    at_rest = np.zeros(len(penalty))
    at_rest[3:5] = oval
    steps = np.arange(len(radii), dtype=np.float32)
    sharp = np.square(edges)
    curve = start
    for width in widths:
        near = sharp * np.exp(-0.5 * np.minimum(np.square((steps - curve[:, None]) / width), 50))
        total = near.sum(axis=1) + 1e-9
        found = near @ steps / total
        strength = np.sqrt(near.max(axis=1))
        weights = np.square(np.minimum(strength / (quantile(strength, 0.7) + 1e-9), 1))
        weights /= 1 + np.square((found - curve) / (0.5 * width))
        weighted = basis.T * weights
        wanted = weighted @ found + penalty @ at_rest
        curve = basis @ np.linalg.solve(weighted @ basis + penalty, wanted)

    support = float(np.minimum(strength, 1).mean())
    return through(centre, np.interp(curve, steps, radii), len(stiffness), support)


def through(centre: Boundary, distance: Array, ripples: int, support: float) -> Boundary:
    """The curve at `distance` along each ray from `centre`, described from its own centre."""
    cos, sin = directions(RAYS)
    xs, ys = distance * cos, distance * sin
    x, y = 2 * float(xs.mean()), 2 * float(ys.mean())
    turns = np.arctan2(ys - y, xs - x)
    even = np.arange(RAYS) * (2 * np.pi / RAYS)
    distance = np.interp(even, turns, np.hypot(xs - x, ys - y), period=2 * np.pi)
    radius = float(distance.mean())
    weights = distance @ harmonics(RAYS)[:, 3 : 3 + 2 * ripples] * (2 / RAYS / radius)
    return Boundary(centre.x + x, centre.y + y, radius, tuple(weights.tolist()), support)
