"""The two random parts of a generated code: filter responses and eyelids."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

# Chosen so that 20 x 512 codes have the run length and row correlation of real log-Gabor codes.
_CYCLES = 11.2
_BANDWIDTH = 0.72
_BAND_CORRELATION = (0.28, 0.76)
_SHORTEST_WAVELENGTH = 6
_MAX_SAMPLES = 2048


class Responses:
    """Draws what a quadrature filter would return on random iris texture.

    Rows 2i and 2i + 1 are the real and imaginary parts on one band of the iris. Every value
    is a whole number that float32 holds exactly, so no BLAS or batch size changes a sign.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        rows, cols = self._shape = shape
        self._bands = -(-rows // 2)
        samples = min(cols, _MAX_SAMPLES)
        # Fewer rows get finer detail, to keep different eyes as far apart as real ones are.
        cycles = max(min(_CYCLES * max(1, 10 / self._bands), samples / _SHORTEST_WAVELENGTH), 1)
        self.wavelength = cols / cycles
        harmonics = np.arange(1, max(2, min(round(3.7 * cycles), samples // 2) + 1))[:, None]
        gain = np.exp(-0.5 * (np.log(harmonics / cycles) / _BANDWIDTH) ** 2)
        wave = 127 * gain * np.exp(2j * np.pi * harmonics * np.arange(samples) / samples)
        basis = np.block([[wave.real, wave.imag], [-wave.imag, wave.real]])
        self._basis = np.rint(basis).astype(np.float32)
        self._stretch = np.arange(cols) * samples // cols if samples < cols else slice(None)

    def draw(self, rng: np.random.Generator, count: int) -> NDArray[np.float32]:
        """float32, (count, rows, cols)."""
        terms = len(self._basis)
        size = self._bands * terms
        raw = rng.bit_generator.random_raw((count, size // 8 + 1)).astype("<u8").view(np.uint8)
        weights = raw[:, :size].reshape(count, self._bands, terms) - np.float32(127.5)
        # Eyes differ in how far their features reach across bands.
        low, high = _BAND_CORRELATION
        carry = low + (high - low) * raw[:, -1:].astype(np.float32) / 255
        fresh = np.sqrt(1 - carry * carry)
        for band in range(1, self._bands):
            weights[:, band] = carry * weights[:, band - 1] + fresh * weights[:, band]
        field: NDArray[np.float32] = np.rint(weights).reshape(-1, terms) @ self._basis
        return field.reshape(count, 2 * self._bands, -1)[:, : self._shape[0], self._stretch]


def eyelids(rng: np.random.Generator, count: int, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """Masks, (count, rows, cols), in which two lids cover the outer rows from opposite sides."""
    rows, cols = shape
    bands = -(-rows // 2)
    turn = np.arange(cols, dtype=np.float32) / cols
    draws = rng.random((count, 2, 3), np.float32)
    cover = np.zeros((count, cols), np.float32)
    for lid, (centre, deepest) in enumerate([(0.25, 0.55), (0.75, 0.95)]):
        place, depth, width = draws[:, lid].T[:, :, None]
        offset = (turn - (centre + 0.06 * (place - 0.5))) / (0.1 + 0.07 * depth + 0.04 * width)
        cover = np.maximum(cover, deepest * depth * (1 - offset * offset))
    open_bands = (bands + 0.5 - bands * cover).astype(np.int32)
    return open_bands[:, None, :] > (np.arange(rows, dtype=np.int32) // 2)[:, None]
