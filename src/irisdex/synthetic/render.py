"""Paints a `Scene`: eyeball, eyelids, lashes and glints, then the camera's faults.

Lengths are in iris radii from the iris centre, along the eye's own axes, unless said otherwise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from irisdex.synthetic.scene import Scene
from irisdex.synthetic.streams import stream
from irisdex.synthetic.texture import COLS, ROWS, Plane, blotches, blur, iris_texture

_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class _Lids:
    """Two parabolas that meet at the corners of the eye."""

    upper: float
    lower: float
    half_width: float
    middle: float

    def top(self, across: NDArray[Any]) -> NDArray[Any]:
        return self._arc(across, -self.upper)

    def bottom(self, across: NDArray[Any]) -> NDArray[Any]:
        return self._arc(across, self.lower)

    def _arc(self, across: NDArray[Any], apex: float) -> NDArray[Any]:
        corner = 0.3
        arc: NDArray[Any] = apex + (corner - apex) * ((across - self.middle) / self.half_width) ** 2
        return arc


def render(scene: Scene) -> NDArray[np.uint8]:
    """The picture of `scene`."""
    eye = stream("looks", scene.seed, scene.identity)
    now = stream("camera", scene.seed, scene.identity, scene.capture)
    across, down = _eye_axes(scene, scene.iris.x, scene.iris.y)
    lids = _Lids(scene.upper_lid, scene.lower_lid, eye.uniform(2, 2.4), eye.uniform(-0.2, 0.2))

    picture = _eyeball(scene, across, down, eye)
    picture = _with_lids(picture, scene, lids, across, down, eye)
    picture *= 1 - 0.8 * _lashes(scene, lids, eye, now)
    slope = now.uniform(-0.05, 0.05, 2).tolist()
    picture *= now.uniform(0.88, 1.08) * (1 + slope[0] * across + slope[1] * down)
    picture += 330 * _glints(scene, lids, now)
    picture = blur(picture, scene.iris.radius * now.uniform(0.006, 0.012))
    picture += now.uniform(1.5, 3.5) * now.standard_normal(picture.shape, np.float32)
    return np.clip(np.rint(picture), 0, 255).astype(np.uint8)


def _eyeball(scene: Scene, across: Plane, down: Plane, eye: np.random.Generator) -> Plane:
    pupil, iris = scene.pupil, scene.iris
    reach, angle = cv2.cartToPolar(*_eye_axes(scene, pupil.x, pupil.y))
    oval, lobes = eye.uniform(0, 0.02), eye.uniform(0, 0.01)
    phase = eye.uniform(0, math.tau, 2).tolist()
    wobble = 1 + oval * np.cos(2 * angle + phase[0]) + lobes * np.cos(3 * angle + phase[1])
    outside_pupil = reach - wobble * (pupil.radius / iris.radius)
    inside_limbus = 1 - np.sqrt(across * across + down * down)
    # The iris stretches like a rubber sheet between its two edges.
    depth = np.clip(outside_pupil / (outside_pupil + inside_limbus), 0, 1)
    pattern = cv2.remap(
        iris_texture(scene.identity, scene.seed),
        np.asarray(angle * (COLS / math.tau), np.float32),
        np.asarray(depth * (ROWS - 1), np.float32),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_WRAP,
    )
    sclera = eye.uniform(185, 210) * (1 - 0.055 * np.minimum(across * across, 6))
    sclera += 2.5 * blotches(eye, (14, 8), (len(sclera), sclera.shape[1]))
    ball = mix(sclera, eye.uniform(100, 135) * pattern, 0.5 + inside_limbus / 0.07)
    return mix(ball, eye.uniform(12, 32), 0.5 - outside_pupil * iris.radius)


def _with_lids(
    ball: Plane, scene: Scene, lids: _Lids, across: Plane, down: Plane, eye: np.random.Generator
) -> Plane:
    below_top, above_bottom = down - lids.top(across), lids.bottom(across) - down
    shape = len(ball), ball.shape[1]
    skin = 1 + 0.025 * blotches(eye, (5, 6), shape) + 0.014 * blotches(eye, (90, 50), shape)
    skin -= 0.16 * ridge(below_top + eye.uniform(0.3, 0.5), 0.045)  # the lid's crease
    skin -= 0.42 * ridge(below_top + 0.04, 0.06) * (above_bottom > 0)  # the roots of the lashes
    skin += 0.1 * ridge(above_bottom + 0.07, 0.05) * (below_top > 0)  # the lower lid's wet rim
    shade = 1 - 0.25 * ridge(below_top, 0.16) - 0.14 * ridge(above_bottom, 0.04)
    opening = np.minimum(below_top, above_bottom) * scene.iris.radius
    return mix(eye.uniform(160, 195) * skin, ball * shade, 0.5 + opening / 2)


def _lashes(scene: Scene, lids: _Lids, eye: np.random.Generator, now: np.random.Generator) -> Plane:
    """How much of each pixel the lashes cover, 0 to 1."""
    canvas = np.zeros(scene.size[::-1], np.uint8)
    along = np.linspace(0, 1, 7)
    width = max(1, round(scene.iris.radius / 90))
    droop = eye.uniform(0, 0.5)
    for upper, count in ((True, eye.integers(90, 170)), (False, eye.integers(25, 55))):
        place, length, lean, hang = eye.random((4, count, 1))
        root = lids.middle + lids.half_width * 1.8 * (place - 0.5)
        length = (0.14 + 0.24 * length) * (1 if upper else 0.7)
        lean = 0.45 * root + 0.9 * (lean - 0.5) + now.normal(0, 0.1, (count, 1))
        x = root + length * lean * along * (0.4 + 0.6 * along)
        if upper:
            # A lash leaves the lid downwards, then most curl back up.
            curl = np.where(hang < droop, 0.25, 1.3 + hang)
            y = lids.top(root) - 0.05 + length * along * (0.9 - curl * along)
        else:
            y = lids.bottom(root) + 0.13 + length * along
        for strands, part, darkness in ((slice(None), 7, 120), (slice(0, None, 2), 5, 215)):
            points = _to_pixels(scene, x[strands, :part], y[strands, :part])
            ink = (darkness if upper else 0.7 * darkness,)
            cv2.polylines(canvas, list(points), False, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)
    return np.asarray(canvas / np.float32(255), np.float32)


def _glints(scene: Scene, lids: _Lids, now: np.random.Generator) -> Plane:
    """Two lamps mirrored in the cornea, and sparkles in the tears on the lower lid."""
    canvas = np.zeros(scene.size[::-1], np.uint8)
    x, y, apart = now.uniform(-0.14, 0.14), now.uniform(-0.1, 0.16), now.uniform(0.08, 0.16)
    tears = now.normal(0, 0.25, now.integers(2, 7))
    centres = _to_pixels(
        scene, np.r_[x - apart, x + apart, tears], np.r_[y, y, lids.bottom(tears) - 0.01]
    )
    radii = np.r_[[now.uniform(0.02, 0.036)] * 2, now.uniform(0.002, 0.007, len(tears))]
    for centre, radius in zip(centres.tolist(), radii, strict=True):
        size = round(radius * scene.iris.radius * (1 << _SUBPIXEL_BITS))
        cv2.circle(canvas, centre, size, (255,), cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
    return np.asarray(canvas / np.float32(255), np.float32)


def _eye_axes(scene: Scene, x: float, y: float) -> tuple[Plane, Plane]:
    """Each pixel's place across and down the eye, from the pixel position (x, y)."""
    width, height = scene.size
    turn = math.radians(scene.rotation)
    cos, sin = math.cos(turn) / scene.iris.radius, math.sin(turn) / scene.iris.radius
    right = np.arange(width, dtype=np.float32) - np.float32(x)
    below = np.arange(height, dtype=np.float32)[:, None] - np.float32(y)
    return cos * right + sin * below, cos * below - sin * right


def _to_pixels(scene: Scene, across: NDArray[Any], down: NDArray[Any]) -> NDArray[np.int32]:
    """Fixed-point (x, y) pairs, as OpenCV draws them."""
    iris = scene.iris
    points = (across + 1j * down) * iris.radius * np.exp(1j * math.radians(scene.rotation))
    pixels = np.stack([points.real + iris.x, points.imag + iris.y], -1)
    return np.asarray(np.rint(pixels * (1 << _SUBPIXEL_BITS)), np.int32)


def ridge(offset: NDArray[Any], width: float) -> NDArray[Any]:
    # The floor keeps exp() from the subnormal numbers, which are slow.
    return np.asarray(np.exp(np.maximum(-((offset / width) ** 2), -20)))


def mix(back: NDArray[Any], front: NDArray[Any] | float, share: NDArray[Any]) -> Plane:
    return np.asarray(back + (front - back) * np.clip(share, 0, 1), np.float32)
