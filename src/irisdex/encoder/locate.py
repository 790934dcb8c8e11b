"""Places in the image that could be the pupil."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from irisdex.encoder.geometry import Array, Boundary, directions, rays

_RAYS = 16
_RADII = (4.0, 4.76, 5.66, 6.73)  # One octave, in pixels of a pyramid level.
_MARGIN = 8
_SQUARE = np.ones((3, 3), np.uint8)
# Where a spot's grey is read along each ray, in its radii: four points inside, and two outside.
_READINGS = np.array([0.2, 0.4, 0.55, 0.7, 1.3, 1.55])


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
        # The root stretches the dark end, where a pupil differs from a dark iris or from lashes.
        floor = float(cv2.blur(level, (3, 3)).min())
        grey = finer = np.sqrt(np.maximum(level.astype(np.float32) - floor, 0) + 4)
        found = []
        # Each round finds one octave of sizes in `grey`, and reads their darkness in `finer`.
        while min(grey.shape) >= 14:
            across, down = width / grey.shape[1], height / grey.shape[0]
            zoom = finer.shape[1] / grey.shape[1]
            # Opening removes glints, but also makes solid blots of lashes, so both views count.
            views = finer, cv2.morphologyEx(finer, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
            for x, y, radius, roundness in self._round_spots(grey):
                xs, ys = rays(_scaled(x, zoom), _scaled(y, zoom), _READINGS * radius * zoom, _RAYS)
                darkness = sum(_darkness(view, xs, ys) for view in views) / 2
                centre = _scaled(x, across), _scaled(y, down)
                found.append(Boundary(*centre, radius * across, support=roundness**1.5 * darkness))
            finer = grey
            grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2))
        return _distinct(sorted(found, key=lambda spot: -spot.support))

    def _round_spots(self, grey: Array) -> list[tuple[float, float, float, float]]:
        """x, y, radius and roundness of the circles on which most gradients point outwards."""
        smooth = cv2.medianBlur(grey, 3)
        dx, dy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
        strength: Array = cv2.magnitude(dx, dy)
        strength += 0.6 * float(strength.mean()) + 1e-3
        margins = (_MARGIN,) * 4
        dx, dy = (cv2.copyMakeBorder(d / strength, *margins, cv2.BORDER_CONSTANT) for d in (dx, dy))
        height, width = grey.shape
        rings = np.zeros((len(_RADII), height, width), np.float32)
        for cos, sin in zip(*(d.tolist() for d in directions(_RAYS)), strict=True):
            outward = cv2.addWeighted(dx, cos, dy, sin, 0)
            outward *= np.abs(outward)  # Sharpens the preference for the ray's direction.
            for ring, radius in zip(rings, _RADII, strict=True):
                top, left = _MARGIN + round(radius * sin), _MARGIN + round(radius * cos)
                ring += outward[top : top + height, left : left + width]
        best = rings.max(axis=0)
        peaks = np.flatnonzero((best >= cv2.dilate(best, _SQUARE)) & (best > 0.05 * _RAYS))
        peaks = peaks[np.argsort(-best.ravel()[peaks], kind="stable")[: self.per_octave]]
        return [
            (x, y, _RADII[rings[:, y, x].argmax()], float(best[y, x]) / _RAYS)
            for y, x in (divmod(peak, width) for peak in peaks.tolist())
        ]


def _scaled(position: float, factor: float) -> float:
    """Where a pixel's centre lies in a copy of the image that is `factor` times as large."""
    return (position + 0.5) * factor - 0.5


def _shrink(image: Array, width: int, height: int) -> Array:
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image[: 2 * half[1], : 2 * half[0]], half, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def _darkness(grey: Array, xs: Array, ys: Array) -> float:
    """From 0 to 1: how evenly dark a disc is, glints apart, against the ring around it."""
    values = cv2.remap(grey, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    inside, outside = np.sort(values[:, :4], axis=None), np.sort(values[:, 4:], axis=None)
    # These places among the 64 and the 32 sorted readings are quantiles.
    dark = float(inside[20])
    spread = float(inside[26] - inside[2])  # Of the darker part, since glints fill the rest.
    around, darker_around = float(outside[16]), float(outside[8])
    step = around - dark
    if step <= 0:
        return 0.0
    evenness = step / (step + 2 * spread)
    enclosed = min(max((darker_around - dark) / step, 0.2), 1.0)  # Low for a patch of lashes.
    blackness = (2 / dark) ** 0.3  # 1 at the image's darkest.
    return float(evenness * (enclosed * step / around) ** 0.5 * blackness)


def _distinct(spots: list[Boundary]) -> list[Boundary]:
    """Without the spots that repeat an earlier one in place and size."""
    kept: list[Boundary] = []
    for spot in spots:
        if spot.support > 0 and not any(
            abs(spot.x - other.x) + abs(spot.y - other.y) < 0.5 * other.radius
            and 0.72 < spot.radius / other.radius < 1.4
            for other in kept
        ):
            kept.append(spot)
    return kept
