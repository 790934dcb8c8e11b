"""Stage 3: the iris as an evenly lit rectangle, with glints and lashes masked."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from irisdex.encoder.geometry import Array, Boundary, Lid, Pyramid, blur, blur_around, quantile

ROWS, COLUMNS = 64, 512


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

    def __call__(
        self, pyramid: Pyramid, pupil: Boundary, iris: Boundary, lids: tuple[Lid, Lid]
    ) -> Texture:
        """The texture between the boundaries and between the lids."""
        xs, ys = sheet(pupil, iris)
        grey = pyramid.sample(xs, ys, iris.radius / 90)
        open_eye = (
            pyramid.contains(xs, ys)
            & (ys > lids[0].height(xs) + self.clearance[0] * iris.radius)
            & (ys < lids[1].height(xs) - self.clearance[1] * iris.radius)
        )
        if open_eye.any():
            open_eye &= ~_glare(grey, grey[open_eye][::7])
        if open_eye.sum() < 64:
            return Texture(grey, np.zeros_like(grey), np.zeros_like(open_eye))
        residual = grey - _local_mean(grey, open_eye, 8.0)
        # Measured below the pupil, clear of lashes, and row by row: the inner iris is livelier.
        below = (residual * open_eye)[:, : COLUMNS // 2]
        overall = 1.48 * quantile(np.abs(residual[open_eye][::3]), 0.5) + 0.2
        by_row = 1.25 * np.abs(below).sum(axis=1) / (open_eye[:, : COLUMNS // 2].sum(axis=1) + 1)
        spread = np.clip(blur(by_row.astype(np.float32)[:, None], 0, 3), overall, 2 * overall)
        odd = (residual > self.glint * spread) | ((residual < -self.lash * spread) & (ys < pupil.y))
        usable = open_eye & (cv2.dilate(odd.view(np.uint8), np.ones((3, 5), np.uint8)) == 0)
        detail = grey - _local_mean(grey, usable, 2.0)
        # A faint trace of what hides the iris keeps the bits there varied. Plain filling would
        # make them alike in all eyes, and the papers' methods read them without masks.
        faint = float(np.abs(detail[usable]).sum()) / max(int(usable.sum()), 1)
        hidden = 0.5 * np.clip(grey - blur_around(grey, 6.0, 0), -faint, faint)
        return Texture(grey, np.where(usable, detail, hidden), usable)


def _glare(grey: Array, sample: Array) -> Array:
    """Reflections too wide to stand out from their surroundings, such as those of glasses."""
    usual = quantile(sample, 0.5)
    least = max((usual + 255) / 2, usual + 8 * quantile(np.abs(sample - usual), 0.5))
    glare: Array = cv2.dilate((grey > least).view(np.uint8), np.ones((7, 11), np.uint8)) > 0
    return glare


def _local_mean(grey: Array, usable: Array, reach: float) -> Array:
    """Mean of the usable cells within about ``8 * reach`` columns and a row or two."""
    weight = usable.astype(np.float32)
    total, count = (
        blur_around(cv2.resize(a, (COLUMNS // 8, ROWS), interpolation=cv2.INTER_AREA), reach, 1.0)
        for a in (grey * weight, weight)
    )
    mean = (total + 1e-3 * total.sum() / (count.sum() + 1e-6)) / (count + 1e-3)
    wrapped = cv2.copyMakeBorder(mean, 0, 0, 1, 1, cv2.BORDER_WRAP)
    full: Array = cv2.resize(wrapped, (COLUMNS + 16, ROWS))
    return full[:, 8:-8]
