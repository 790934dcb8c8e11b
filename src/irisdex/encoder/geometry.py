"""Curves in an eye image, and sampling the image along them.

Coordinates are pixels, x to the right and y down. Angles start at 3 o'clock and run clockwise.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

HARMONICS = 4


@cache
def harmonics(count: int) -> Array:
    """(count, 9): 1, cos t, sin t, cos 2t, ... at `count` evenly spaced angles."""
    turns = np.outer(np.arange(count) * (2 * np.pi / count), np.arange(1, HARMONICS + 1))
    waves = np.stack([np.cos(turns), np.sin(turns)], axis=2).reshape(count, -1)
    return np.column_stack([np.ones(count), waves])


@cache
def directions(count: int) -> tuple[Array, Array]:
    """Cosine and sine of `count` evenly spaced angles."""
    waves = harmonics(count).astype(np.float32)
    return waves[:, 1].copy(), waves[:, 2].copy()


@dataclass(frozen=True)
class Boundary:
    """A nearly circular closed curve."""

    x: float
    y: float
    radius: float
    #: Weights of cos 2t, sin 2t, cos 3t, ... in the radius, as shares of it.
    ripples: tuple[float, ...] = ()
    #: How clearly the image shows this curve, from 0 to 1.
    support: float = 0.0
    #: The part of the first two ripples that comes from seeing the eye aslant or stretched.
    slant: tuple[float, float] = (0.0, 0.0)

    def radii(self, count: int) -> Array:
        """Distance from the centre at `count` evenly spaced angles."""
        waves = harmonics(count)[:, 3 : 3 + len(self.ripples)]
        radii: Array = self.radius * (1 + waves @ np.array(self.ripples))
        return radii.astype(np.float32)

    def points(self, count: int) -> tuple[Array, Array]:
        """x and y at `count` angles, which are evenly spaced on the eye itself."""
        cos, sin = directions(count)
        radii = self.radii(count)
        if any(self.slant):
            a, b = self.slant
            turns = np.arctan2(b * cos + (1 - a) * sin, (1 + a) * cos + b * sin)
            even = np.arange(count) * (2 * np.pi / count)
            radii = np.interp(turns, even, radii, period=2 * np.pi).astype(np.float32)
            cos, sin = np.cos(turns), np.sin(turns)
        return self.x + radii * cos, self.y + radii * sin


@dataclass(frozen=True)
class Lid:
    """An eyelid's edge: the parabola ``y + slope * (u - x) + bend * (u - x)**2`` over u."""

    x: float
    y: float
    slope: float
    bend: float
    #: How clearly the image shows this lid, from 0 to 1.
    support: float = 0.0

    def height(self, xs: Array) -> Array:
        """The edge's y at each of `xs`."""
        along = xs - self.x
        return self.y + (self.slope + self.bend * along) * along


class Pyramid:
    """A grey image at halving resolutions, so that no stage depends on the image's size."""

    def __init__(self, image: Array) -> None:
        self.image = image
        self._levels = [image]

    def sample(self, xs: Array, ys: Array, pitch: float) -> Array:
        """float32 grey levels at the points, without detail much finer than `pitch` pixels."""
        level = max(0, int(np.log2(max(pitch, 1))))
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        image, scale = self._levels[level], 0.5**level
        xs, ys = (np.asarray(values * scale, np.float32) for values in (xs, ys))
        # Interpolating in floating point keeps the faint texture of dark images.
        left, right = _span(xs, image.shape[1])
        top, bottom = _span(ys, image.shape[0])
        patch = image[top:bottom, left:right].astype(np.float32)
        return cv2.remap(
            patch, xs - left, ys - top, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )

    def contains(self, xs: Array, ys: Array) -> Array:
        """Which points lie inside the image."""
        height, width = self.image.shape
        inside: Array = (xs >= 0) & (xs <= width - 1) & (ys >= 0) & (ys <= height - 1)
        return inside


def rays(x: float, y: float, radii: Array, count: int) -> tuple[Array, Array]:
    """x and y, (count, len(radii)), of points on `count` rays from a centre."""
    cos, sin = directions(count)
    radii = radii.astype(np.float32)
    return x + cos[:, None] * radii, y + sin[:, None] * radii


def quantile(values: Array, share: float) -> float:
    """The value that `share` of `values` lie below; far quicker than NumPy's on small arrays."""
    at = int(share * (values.size - 1))
    return float(np.partition(values, at, axis=None)[at])


def blur(values: Array, across: float, down: float) -> Array:
    """Gaussian blur with these standard deviations; zero leaves an axis alone."""
    return cv2.sepFilter2D(
        values, -1, _gaussian(across), _gaussian(down), borderType=cv2.BORDER_REPLICATE
    )


def blur_around(values: Array, across: float, down: float) -> Array:
    """`blur` for an array whose rows are closed circles."""
    reach = len(_gaussian(across)) // 2
    wrapped = cv2.copyMakeBorder(values, 0, 0, reach, reach, cv2.BORDER_WRAP)
    return blur(wrapped, across, down)[:, reach : reach + values.shape[1]]


@cache
def _gaussian(sigma: float) -> Array:
    return cv2.getGaussianKernel(2 * int(np.ceil(2.5 * sigma)) + 1, sigma, cv2.CV_32F)


def _span(values: Array, size: int) -> tuple[int, int]:
    low = min(max(int(values.min()), 0), size - 1)
    return low, min(max(int(values.max()) + 2, low + 1), size)
