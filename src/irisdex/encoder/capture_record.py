"""What a template remembers of its image, to tell an eye's own agreement from its camera's.

One image cannot tell dirt from noise, but two can: dirt is the same in both. So the last rows of
a template, always masked, hold this record. csrc/src/evidence/capture_record.c reads it, and
docs/look-alikes.md gives its layout and the method.

Patterns are kept as hashes. Each bit is the sign of a sum of values with random signs, so the more
alike two patterns are, the more bits agree (Charikar's SimHash).
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from irisdex.encoder.geometry import Array, Boundary, Pyramid, blur
from irisdex.encoder.printed_lens import Rings

Place = tuple[int, int]  # x and y

_STEPS_PER_PIXEL, _STEPS_PER_UNIT = 4, 2000
_CHECKSUM = 0x1D15  # What the record's numbers add up to, in 16 bits.

_OCTAVES = 3
_TILE = 16, 23  # The image is cut into tiles, and each place in a tile gives one bit.
_MOST_RADIUS = 64  # Of the iris, in the copy of the image that gives the finest octave.
_SMALL_RADIUS = 70  # A smaller iris's code feels the noise of single pixels.
_WINDOW = 64, 80  # Pixels of each octave that count, down and across from the iris's centre.
_SIGNS_PERIOD = 256

_SCENE_BITS, _SCENE_SIDE, _SCENE_TERMS = 256, 25, 64


def capture_record(
    pyramid: Pyramid, corner: Place, pupil: Boundary, iris: Boundary, turn: int, rings: Rings
) -> Array:
    """The record's 1,536 bits, for a code that was rolled back by `turn` columns to level it.

    `corner` is where the pyramid's image began in the camera's frame, where dirt stays put.
    """
    first_octave = _first_octave(iris.radius)
    fingerprints = _fingerprints(pyramid.image, corner, iris, first_octave)
    hashes = np.concatenate([*fingerprints, _scene(pyramid, iris)])

    circles = np.ravel(
        [(each.x + corner[0], each.y + corner[1], each.radius) for each in (pupil, iris)]
    )
    signs_of_print = np.array([rings.inner.contrast, rings.outer.contrast, rings.outer.evenness])
    two_bytes = 256 * first_octave + turn % 256
    figures = np.r_[_STEPS_PER_PIXEL * circles, two_bytes, _STEPS_PER_UNIT * signs_of_print]
    numbers = np.rint(figures).astype(np.int64)
    numbers = np.r_[numbers, _CHECKSUM - numbers.sum()]
    plain = np.unpackbits(numbers.astype("<u2").view(np.uint8)).view(bool)
    # Plain numbers would be much the same in all templates, which matters if masks are dropped.
    return np.concatenate([plain ^ hashes[: len(plain)], hashes])


def _first_octave(radius: float) -> int:
    """How often the image is halved before its finest fingerprint is taken."""
    if radius < _SMALL_RADIUS:
        return 0
    octave = 1
    while radius >= _MOST_RADIUS * 2**octave:
        octave += 1
    return octave


def _fingerprints(image: Array, corner: Place, iris: Boundary, first_octave: int) -> list[Array]:
    """A hash of each octave around the iris. Octave k is the image halved k times."""
    # Starting on a pixel of the coarsest octave puts all of them on the frame's own grid.
    skip_x, skip_y = (-start % 2 ** (first_octave + _OCTAVES - 1) for start in corner)
    start_x, start_y = corner[0] + skip_x, corner[1] + skip_y
    grey, sums, hashes = image[skip_y:, skip_x:], np.zeros(_TILE), []
    circle = max(iris.x - skip_x, 0), max(iris.y - skip_y, 0), iris.radius
    for octave in range(first_octave + _OCTAVES):
        if octave:
            grey = np.asarray(cv2.pyrDown(grey), np.float32)
        if octave < first_octave:
            continue
        x, y, radius = (round(value / 2**octave) for value in circle)
        top, left = max(y - _WINDOW[0], 0), max(x - _WINDOW[1], 0)
        pattern = _faint_pattern(grey[top : y + _WINDOW[0], left : x + _WINDOW[1]])
        # The iris is left out, or two captures of one eye would seem to share dirt.
        cv2.circle(pattern, (x - left, y - top), radius + 2, (0.0,), cv2.FILLED)
        # A coarse octave may leave sums empty, which would be alike in all images.
        own = _signed_sums(pattern, left + (start_x >> octave), top + (start_y >> octave))
        sums = np.where(own == 0, sums, own)
        hashes.append(sums.ravel() > 0)
    return hashes


def _faint_pattern(grey: Array) -> Array:
    """The finest octave over its local power to the 3/4: dirt shows best in plain places."""
    pattern = np.asarray(grey, np.float32)
    for _ in range(2):
        pattern = pattern - cv2.GaussianBlur(pattern, (5, 5), 1.0)
    size = cv2.sqrt(cv2.blur(pattern * pattern, (7, 7)) + 0.01)
    pattern /= size * cv2.sqrt(size)
    # At the edges the filters leave a pattern that is alike in all images.
    pattern[:2] = pattern[-2:] = pattern[:, :2] = pattern[:, -2:] = 0
    return pattern


def _signed_sums(pattern: Array, left: int, top: int) -> Array:
    """Sums in which a pixel's sign and sum follow from its place in the whole image."""
    height, width = pattern.shape
    signs = _signs(1)[top % _SIGNS_PERIOD :, left % _SIGNS_PERIOD :][:height, :width]
    above, before = top % _TILE[0], left % _TILE[1]
    below, after = -(above + height) % _TILE[0], -(before + width) % _TILE[1]
    tiles = cv2.copyMakeBorder(pattern * signs, above, below, before, after, cv2.BORDER_CONSTANT)
    one_row = tiles.reshape(-1, _TILE[0], tiles.shape[1]).sum(axis=0)
    sums: Array = one_row.reshape(_TILE[0], -1, _TILE[1]).sum(axis=1)
    return sums


def _scene(pyramid: Pyramid, iris: Boundary) -> Array:
    """A hash of the lids, lashes and shading around the iris, too coarse for dirt to matter."""
    span = np.linspace(-1, 1, _SCENE_SIDE, dtype=np.float32)
    across, down = np.meshgrid(1.8 * span, 1.4 * span)
    xs, ys = iris.x + iris.radius * across, iris.y + iris.radius * down
    grey = pyramid.sample(xs, ys, iris.radius / 7)
    counted = (np.hypot(across, down) > 1.15) & pyramid.contains(xs, ys)
    pattern = (blur(grey, 0.5, 0.5) - blur(grey, 1.5, 1.5)) * counted
    terms = np.resize(pattern, (_SCENE_TERMS, _SCENE_BITS))
    positive: Array = (terms * _signs(2)[:_SCENE_TERMS, :_SCENE_BITS]).sum(axis=0) > 0
    return positive


@cache
def _signs(seed: int) -> Array:
    """Random signs that repeat, far enough for a window that starts anywhere in one period."""
    # NumPy promises never to change this generator's output.
    coins = np.random.RandomState(seed).randint(2, size=(_SIGNS_PERIOD, _SIGNS_PERIOD))
    return np.tile(2 * coins - 1, (2, 2)).astype(np.float32)
