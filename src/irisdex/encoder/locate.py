"""Stage 1: places in the image that could be the pupil."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from irisdex.encoder.geometry import Array, Boundary, blur, directions, rays

_SPOKES = 16
_RADII = (4.0, 4.76, 5.66, 6.73)  # One octave, in pixels of a pyramid level.
_MARGIN = 8
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class PupilSearch:
    """Finds round, evenly dark spots of any size.

    Edges count by their direction far more than by their strength, so that a grey pupil in a dim
    image outranks black lashes.
    """

    #: The search starts on a copy of about this many pixels.
    pixels: int = 36_000
    #: Spots examined in each octave of size.
    per_octave: int = 5

    def __call__(self, image: Array) -> list[Boundary]:
        """Rough circles, the most pupil-like first."""
        height, width = image.shape
        scale = min(1.0, (self.pixels / image.size) ** 0.5)
        level = _shrink(image, max(1, round(width * scale)), max(1, round(height * scale)))
        found = []
        while min(level.shape) >= 14:
            level = cv2.morphologyEx(level, cv2.MORPH_OPEN, _SQUARE)  # Removes glints.
            grey = level.astype(np.float32)
            across, down = width / level.shape[1], height / level.shape[0]
            for x, y, radius, roundness in self._round_spots(grey):
                found.append(
                    Boundary(
                        (x + 0.5) * across - 0.5,
                        (y + 0.5) * down - 0.5,
                        radius * across,
                        support=roundness * _darkness(grey, x, y, radius),
                    )
                )
            level = _shrink(level, level.shape[1] // 2, level.shape[0] // 2)
        return _distinct(sorted(found, key=lambda spot: -spot.support))

    def _round_spots(self, grey: Array) -> list[tuple[int, int, float, float]]:
        smooth = blur(grey, 0.6, 0.6)
        dx, dy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
        strength = cv2.magnitude(dx, dy)
        strength += 1.0 * float(strength.mean()) + 1e-3
        dx, dy = (
            cv2.copyMakeBorder(d / strength, *[_MARGIN] * 4, cv2.BORDER_CONSTANT) for d in (dx, dy)
        )
        height, width = grey.shape
        rings = np.zeros((len(_RADII), height, width), np.float32)
        for cos, sin in zip(*(d.tolist() for d in directions(_SPOKES)), strict=True):
            outward = cv2.addWeighted(dx, cos, dy, sin, 0)
            outward *= np.abs(outward)  # Sharpens the preference for the spoke's direction.
            for ring, radius in zip(rings, _RADII, strict=True):
                top, left = _MARGIN + round(radius * sin), _MARGIN + round(radius * cos)
                ring += outward[top : top + height, left : left + width]
        best = rings.max(axis=0)
        peaks = np.flatnonzero((best >= cv2.dilate(best, _SQUARE)) & (best > 0.05 * _SPOKES))
        peaks = peaks[np.argsort(-best.ravel()[peaks], kind="stable")[: self.per_octave]]
        return [
            (x, y, _RADII[rings[:, y, x].argmax()], float(best[y, x]) / _SPOKES)
            for y, x in (divmod(peak, width) for peak in peaks.tolist())
        ]


def _shrink(image: Array, width: int, height: int) -> Array:
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image[: 2 * half[1], : 2 * half[0]], half, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)


_PROBES = np.array([0.2, 0.45, 0.65, 1.35, 1.6])


def _darkness(grey: Array, x: int, y: int, radius: float) -> float:
    """From 0 to 1: how evenly dark a disc is, against the ring around it."""
    xs, ys = rays(x, y, _PROBES * radius, _SPOKES)
    values = cv2.remap(grey, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    inside, outside = np.sort(values[:, :3], axis=None), np.sort(values[:, 3:], axis=None)
    step = float(outside[16] - inside[24])
    if step <= 0:
        return 0.0
    spread = float(inside[36] - inside[2])
    apart = min(max(float(outside[8] - inside[24]) / step, 0.1), 1.0)
    return step / (step + spread) * apart**0.5 * (step / float(outside[16])) ** 0.5


def _distinct(spots: list[Boundary]) -> list[Boundary]:
    kept: list[Boundary] = []
    for spot in spots:
        if spot.support > 0 and not any(
            abs(spot.x - other.x) + abs(spot.y - other.y) < 0.5 * other.radius
            and 0.72 < spot.radius / other.radius < 1.4
            for other in kept
        ):
            kept.append(spot)
    return kept
