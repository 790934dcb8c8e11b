"""The pattern of a generated iris, unwrapped: pupil in the top row, limbus in the bottom one."""

from __future__ import annotations

import functools

import cv2
import numpy as np
from numpy.typing import NDArray

from irisdex.synthetic.streams import stream

Plane = NDArray[np.float32]

ROWS, COLS = 96, 768


def blur(plane: Plane, sigma_x: float, sigma_y: float = 0) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma_x, sigmaY=sigma_y), np.float32)


def blotches(rng: np.random.Generator, cells: tuple[int, int], shape: tuple[int, int]) -> Plane:
    """Smooth noise of about unit spread, with `cells` (down, across) features."""
    coarse = rng.standard_normal(cells, np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


@functools.lru_cache(maxsize=16)
def iris_texture(identity: int, seed: int) -> Plane:
    """Reflectance relative to the iris's mean, (ROWS, COLS), periodic along each row."""
    rng = stream("texture", seed, identity)
    depth = np.linspace(0, 1, ROWS, dtype=np.float32)[:, None]
    collarette = rng.uniform(0.26, 0.38) + 0.03 * _ring_noise(rng, 1, 48)
    inner = 1 / (1 + np.exp((depth - collarette) * 40))
    fibres = _wander(_ring_noise(rng, 6, 256), 2.2 * _ring_noise(rng, 10, 48))
    stroma = 0.6 * _ring_noise(rng, 10, 48) + 0.7 * _ring_noise(rng, 14, 96)
    grain = _ring_noise(rng, 40, 256)
    relief = (0.03 + 0.05 * inner) * fibres + 0.06 * stroma + 0.025 * grain
    relief += 0.09 * np.exp(-(((depth - collarette) / 0.04) ** 2)) - 0.06 * inner
    relief += _crypts(rng, collarette[0]) + _furrows(rng, depth)
    ruff = 0.5 * np.exp(-((depth / 0.03) ** 2))
    limbal_ring = 0.14 * depth**5
    texture: Plane = 1 + rng.uniform(1.2, 1.6) * (1 - 0.45 * depth**2) * relief - ruff - limbal_ring
    texture.flags.writeable = False
    return texture


def _ring_noise(rng: np.random.Generator, down: int, around: int) -> Plane:
    """Like `blotches`, but without a seam where the row closes."""
    step = COLS // around
    coarse = np.pad(rng.standard_normal((down, around), np.float32), [(0, 0), (2, 2)], "wrap")
    fine = cv2.resize(coarse, (COLS + 4 * step, ROWS), interpolation=cv2.INTER_CUBIC)
    return np.asarray(fine[:, 2 * step : -2 * step], np.float32)


def _wander(plane: Plane, sideways: Plane) -> Plane:
    rows, cols = np.mgrid[:ROWS, :COLS].astype(np.float32)
    moved = cv2.remap(plane, cols + sideways, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return np.asarray(moved, np.float32)


def _crypts(rng: np.random.Generator, collarette: Plane) -> Plane:
    """Dark pits with a bright rim, most of them just outside the collarette."""
    canvas = np.zeros((ROWS, COLS), np.float32)
    for _ in range(rng.integers(25, 70)):
        col = int(rng.integers(COLS))
        row = int(ROWS * (collarette[col] + rng.exponential(0.17) - 0.04))
        axes = int(rng.integers(2, 8)), int(rng.integers(2, 9))
        tilt, darkness = rng.uniform(-25, 25), rng.uniform(0.1, 0.3)
        for lap in (-COLS, 0, COLS):
            cv2.ellipse(canvas, (col + lap, row), axes, tilt, 0, 360, (darkness,), cv2.FILLED)
    pits = _wander(canvas, 1.5 * _ring_noise(rng, 24, 128))
    return 0.7 * blur(pits, 3) - 1.4 * blur(pits, 1)


def _furrows(rng: np.random.Generator, depth: Plane) -> Plane:
    """Broken arcs in the outer iris, where it folds as the pupil widens."""
    folds = np.zeros((ROWS, COLS), np.float32)
    for place in rng.uniform(0.65, 0.9, 2).tolist():
        line = np.exp(-(((depth - place - 0.015 * _ring_noise(rng, 1, 12)) / 0.014) ** 2))
        folds -= 0.08 * line * np.clip(_ring_noise(rng, 1, 12), 0, 1)
    return folds
