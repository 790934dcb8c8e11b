"""What the camera, not the eye, puts in an image: a plain frame, and stripes."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from irisdex.encoder.geometry import Array, Boundary, blur, quantile

_RINGING = 16  # JPEG disturbs a plain area up to one block from its edge.
_LINES = 96


def inside_padding(image: Array) -> tuple[slice, slice]:
    """The rows and the columns within any plain frame, whose edges would pass for the sclera's."""
    height, width = image.shape
    margins = []
    for _ in range(4):
        margins.append(_top_margin(image))
        image = np.rot90(image[margins[-1] :])
    top, right, bottom, left = margins
    return slice(top, height - bottom), slice(left, width - right)


def _top_margin(image: Array) -> int:
    """A frame ends along a whole line; a plain background meets the iris at a point."""
    plain = image[0, 0]
    if (image[0] != plain).any():
        return 0
    content = image != plain
    first = int(content.any(axis=1).argmax())
    if not first:
        return 0
    line = 0.35 * content.any(axis=0).sum()
    clear = (np.abs(image[first - 1 : first + _RINGING].astype(int) - plain) > 24).sum(axis=1)
    jumps = np.flatnonzero(np.diff(clear) > line)
    if len(jumps):
        return first + int(jumps[0])
    return first if content[first].sum() > line else 0


@dataclass(frozen=True)
class Destripe:
    """Takes out the offsets that some sensors add to whole rows or columns.

    They are the same in every capture, so on faint irises they would make strangers match.
    """

    #: Offsets count as stripes if two halves of the image agree on them this well, from 0 to 1.
    agreement: float = 0.5
    #: Stripes under this many grey levels are left alone.
    least: float = 0.25
    #: Offsets smoother than this share of the iris radius are lighting.
    reach: float = 0.08

    def __call__(self, image: Array, iris: Boundary) -> Array:
        """The image itself if it has no stripes over the iris, or else a float32 copy."""
        for axis, centre in enumerate((iris.y, iris.x)):
            span = slice(max(int(centre - 1.3 * iris.radius), 0), int(centre + 1.3 * iris.radius))
            offsets = self._offsets(np.moveaxis(image, axis, 0)[span], iris.radius)
            if offsets is not None:
                image = image.astype(np.float32)
                np.moveaxis(image, axis, 0)[span] -= offsets
        return image

    def _offsets(self, lines: Array, radius: float) -> Array | None:
        """What each line has too much, as a column; None if the lines are not striped."""
        if min(lines.shape) < 32:
            return None
        sample = lines[:, :: max(lines.shape[1] // _LINES, 1)].astype(np.float32)
        # Lids and lashes are smooth from line to line, or do not run the whole way.
        kinks = np.diff(sample, 2, axis=0)
        one, other = (_typical(half) for half in np.array_split(kinks, 2, axis=1))
        common, apart = (quantile(np.abs(each), 0.6) / 2 for each in (one + other, one - other))
        # The halves' correlation is (common² - apart²) / (common² + apart²).
        disagree = common**2 - apart**2 < self.agreement * (common**2 + apart**2)
        if common < 2 * self.least or disagree:
            return None
        rises = _typical(np.diff(lines.astype(np.float32), axis=0))
        offsets = np.cumsum(np.r_[0, rises - rises.mean()], dtype=np.float32)[:, None]
        return cv2.subtract(offsets, blur(offsets, 0, round(self.reach * radius)))


def _typical(values: Array) -> Array:
    """The mean of the middle half of each row."""
    quarter = values.shape[1] // 4
    middle: Array = np.sort(values, axis=1)[:, quarter:-quarter].mean(axis=1)
    return middle
