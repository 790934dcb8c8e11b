"""Stage 3: the iris as an evenly lit rectangle, with glints and lashes masked."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from irisdex.encoder.geometry import Array, Boundary, Lid, Pyramid, blur, blur_around, quantile
from irisdex.encoder.regions import Regions

ROWS, COLUMNS = 64, 512
_BAND, _BANDS = 0.044, 16  # The width of a band along a lid, in iris radii, and their number.

#: What hides part of an iris: the upper and the lower lid, or maps that also hold the lashes.
Cover = tuple[Lid, Lid] | Regions


@dataclass(frozen=True)
class Texture:
    """The unwrapped iris: 64 rows from pupil to sclera, 512 columns clockwise from 3 o'clock."""

    #: Grey levels as sampled.
    grey: Array
    #: Grey levels less the local mean; only a faint trace where not usable.
    detail: Array
    #: True on bare iris.
    usable: Array


def sheet(pupil: Boundary, iris: Boundary) -> tuple[Array, Array]:
    """Where in the image each cell of a `Texture` lies (Daugman's rubber sheet)."""
    depth = (np.arange(ROWS, dtype=np.float32)[:, None] + 0.5) / ROWS
    (x0, y0), (x1, y1) = pupil.points(COLUMNS), iris.points(COLUMNS)
    return x0 + depth * (x1 - x0), y0 + depth * (y1 - y0)


@dataclass(frozen=True)
class Unwrap:
    """Samples the ring between the boundaries and evens out its lighting."""

    #: Clearance from the upper and the lower lid, in iris radii.
    clearance: tuple[float, float] = (0.03, 0.02)
    #: Deviations below the local grey at which a cell in the upper half is a lash.
    lash: float = 5.0
    #: Deviations above the local grey at which a cell is a glint.
    glint: float = 5.0
    #: The lighting is the mean over about 8 times this many columns.
    reach: float = 2.0
    #: How far the outer curve's centre moves from the iris's to the pupil's, across and down.
    centring: tuple[float, float] = (0.0, 0.0)

    def outer(self, pupil: Boundary, iris: Boundary) -> Boundary:
        """The curve at which the texture ends.

        The pattern lies with the pupil, deeper in the eye than the sclera's edge, so that edge
        slides over it as the gaze changes. Lids also make the edge's centre the less sure one.
        """
        across, down = self.centring
        return replace(
            iris, x=iris.x + across * (pupil.x - iris.x), y=iris.y + down * (pupil.y - iris.y)
        )

    def __call__(self, pyramid: Pyramid, pupil: Boundary, iris: Boundary, lids: Cover) -> Texture:
        """The texture between the boundaries and between the lids."""
        xs, ys = sheet(pupil, self.outer(pupil, iris))
        grey = pyramid.sample(xs, ys, iris.radius / 90)
        open_eye = pyramid.contains(xs, ys) & self._uncovered(lids, xs, ys, iris.radius)
        if open_eye.any():
            open_eye &= ~_glare(grey, grey[open_eye][::7])
        if open_eye.sum() < 64:
            return Texture(grey, np.zeros_like(grey), np.zeros_like(open_eye))
        residual = grey - _local_mean(grey, open_eye, 8.0)
        # Measured below the pupil, clear of lashes, and row by row: the inner iris is livelier.
        half = lower_half(open_eye, lids)
        below = (residual * open_eye)[:, half]
        overall = 1.48 * quantile(np.abs(residual[open_eye][::3]), 0.5) + 0.2
        by_row = 1.25 * np.abs(below).sum(axis=1) / (open_eye[:, half].sum(axis=1) + 1)
        spread = np.clip(blur(by_row.astype(np.float32)[:, None], 0, 3), overall, 2 * overall)
        upper = ys < pupil.y if half.start == 0 else ys > pupil.y
        odd = (residual > self.glint * spread) | ((residual < -self.lash * spread) & upper)
        usable = open_eye & (cv2.dilate(odd.view(np.uint8), np.ones((3, 5), np.uint8)) == 0)
        detail = grey - _local_mean(grey, usable, self.reach)
        if isinstance(lids, Regions):
            for distance in lids.from_lids(xs, ys):
                detail -= _lid_shading(detail, usable, distance)
            detail -= _local_mean(detail, usable, self.reach)
            detail = _evenly_strong(detail, usable)
        # A faint trace of what hides the iris keeps the bits there varied. Plain filling would
        # make them alike in all eyes, and the papers' methods read them without masks.
        faint = float(np.abs(detail[usable]).sum()) / max(int(usable.sum()), 1)
        hidden = 0.5 * np.clip(grey - blur_around(grey, 6.0, 0), -faint, faint)
        return Texture(grey, np.where(usable, detail, hidden), usable)

    def _uncovered(self, lids: Cover, xs: Array, ys: Array, radius: float) -> Array:
        above, below = (each * radius for each in self.clearance)
        if isinstance(lids, Regions):
            opening = np.minimum(
                *(lids.sample(lids.opening, xs, ys + by) for by in (-above, below))
            )
            return (opening > 0.5) & (lids.sample(lids.clutter, xs, ys) < 0.6)
        return (ys > lids[0].height(xs) + above) & (ys < lids[1].height(xs) - below)


def lower_half(usable: Array, lids: Cover) -> slice:
    """The columns towards the lower lid, which hides less: the image may be upside down."""
    first, second = slice(0, COLUMNS // 2), slice(COLUMNS // 2, COLUMNS)
    if isinstance(lids, Regions) and usable[:, second].sum() > usable[:, first].sum():
        return second
    return first


def _glare(grey: Array, sample: Array) -> Array:
    """Reflections too wide to stand out from their surroundings, such as those of glasses."""
    usual = quantile(sample, 0.5)
    least = max((usual + 255) / 2, usual + 8 * quantile(np.abs(sample - usual), 0.5))
    glare: Array = cv2.dilate((grey > least).view(np.uint8), np.ones((7, 11), np.uint8)) > 0
    return glare


def _lid_shading(detail: Array, usable: Array, distance: Array) -> Array:
    """The bands of shadow and reflected light that run along a lid, and so are alike in all eyes.

    Each band is the mean of the cells at its `distance` from the lid, in iris radii.
    """
    band = np.minimum(distance / _BAND, _BANDS - 1).astype(np.intp)
    counted = band[::2, ::2][usable[::2, ::2]]
    totals = np.bincount(counted, detail[::2, ::2][usable[::2, ::2]], _BANDS)
    # A band of few cells is mostly the iris's own pattern, and far ones are not shaded.
    means = totals / (np.bincount(counted, minlength=_BANDS) + 8)
    means *= np.interp(np.arange(_BANDS), (0.6 * _BANDS, _BANDS - 1), (1, 0))
    fine = cv2.resize(means.astype(np.float32)[None], (_BANDS * 8, 1))[0]
    shading: Array = fine.take((distance * (8 / _BAND)).astype(np.intp), mode="clip")
    return shading


def _evenly_strong(detail: Array, usable: Array) -> Array:
    """Turns lively parts down and faint ones up, so that glare cannot drown what lies near it."""
    size = _local_mean(np.abs(detail), usable, 1.5, 5.0)
    usual = float(size.mean()) + 1e-3
    even: Array = detail * (1.5 * usual / (size + 0.5 * usual))
    return even


def _local_mean(grey: Array, usable: Array, reach: float, rows: float = 1.0) -> Array:
    """Mean of the usable cells within about ``8 * reach`` columns and `rows` rows."""
    weight = usable.astype(np.float32)
    total, count = (
        blur_around(cv2.resize(a, (COLUMNS // 8, ROWS), interpolation=cv2.INTER_AREA), reach, rows)
        for a in (grey * weight, weight)
    )
    mean = (total + 1e-3 * total.sum() / (count.sum() + 1e-6)) / (count + 1e-3)
    wrapped = cv2.copyMakeBorder(mean, 0, 0, 1, 1, cv2.BORDER_WRAP)
    full: Array = cv2.resize(wrapped, (COLUMNS + 16, ROWS))
    return full[:, 8:-8]
