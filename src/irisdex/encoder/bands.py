"""Stage 5 of the default encoder: from texture to a coarse and a fine band of bits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from irisdex.encoder.features import cosines, mix_rows
from irisdex.encoder.geometry import Array, blur, blur_around
from irisdex.encoder.texture import COLUMNS, ROWS, Texture

CODE_COLUMNS = 256
DEPTHS = 20
# The part of the spectrum that two captures of an eye share: half-cycles across the iris, and
# cycles around it.
_ACROSS, _AROUND = 24, 96


@dataclass(frozen=True)
class Band:
    """A log-Gabor filter around the iris, whose two flanks may differ."""

    #: Cycles around the iris at which the gain is highest.
    centre: float
    #: Standard deviations of the gain below and above the centre, in natural logarithms.
    flanks: tuple[float, float]
    #: An even filter responds to lines, and an odd one to edges.
    odd: bool
    #: Responses under this share of the band's mean size are masked: noise would flip them.
    fragile: float

    def gain(self, cycles: Array) -> Array:
        """The filter's complex gain at each positive number of cycles."""
        distance = np.log(cycles / self.centre)
        gain: Array = np.exp(-0.5 * np.square(distance / np.where(distance < 0, *self.flanks)))
        return gain * (1j if self.odd else 1)


@dataclass(frozen=True)
class TwoBands:
    """Signs of a coarse and a fine band-pass filter at 20 depths, in 256 columns.

    Rows 2i and 2i + 1 are the two bands at depth i, counted from the pupil. A small or blurred
    iris shows mostly the coarse band, and lashes and shadows spoil the fine band less. Every depth
    has the same filters, so that the second look can compare a depth with its neighbours.
    """

    coarse: Band = Band(12.0, (1.1, 0.75), odd=False, fragile=0.3)
    fine: Band = Band(32.0, (0.5, 0.55), odd=True, fragile=0.35)
    #: Texture rows under the first and the last depth.
    depths: tuple[float, float] = (1.5, 58.0)
    #: Half-cycles across the iris at which both bands have fallen by a factor of e.
    finest_across: float = 14.0
    #: Slower cycles around the iris are shading by the lids and the lamp, which strangers share.
    slowest_around: float = 4.0
    #: A usual iris's spectrum falls by a factor of e over this many half-cycles and cycles.
    usual_decay: tuple[float, float] = (9.0, 36.0)
    #: At 0 a texture is whitened as the usual iris needs, and at 1 as its own spectrum needs.
    #: That makes codes of all sensors about equally smooth, but raises a poor image's noise.
    adaptation: float = 0.7
    #: A bit is usable if this share of the texture around it is.
    least_cover: float = 0.85

    def __call__(self, texture: Texture) -> tuple[Array, Array]:
        """The code and its mask."""
        at_depths = mix_rows(self._across, self._whitened_spectrum(texture))
        response = np.fft.irfft(at_depths[:, None] * self._around, CODE_COLUMNS)
        usable = self._usable(texture)[:, None]
        size = np.abs(response)
        mean = (size * usable).sum(axis=(0, 2)) / max(usable.sum(), 1)
        least = mean * (self.coarse.fragile, self.fine.fragile)
        code = (response > 0).reshape(-1, CODE_COLUMNS)
        mask = (usable & (size > least[:, None])).reshape(-1, CODE_COLUMNS)
        return code, mask

    def _whitened_spectrum(self, texture: Texture) -> Array:
        """In cosines across the iris and Fourier terms around it."""
        spectrum = np.fft.rfft(mix_rows(cosines()[:_ACROSS], texture.detail))[:, :_AROUND]
        spectrum = spectrum.astype(np.complex64)
        power = np.square(np.abs(spectrum)) + 1e-6
        power[:, :8] = power[:, 8:16]  # Evening out the lighting has emptied the slowest terms.
        own = blur(np.log(power), 4.0, 1.7) / 2
        level = self.adaptation * own + (1 - self.adaptation) * self._usual_level
        whitened: Array = spectrum * np.exp(-level)
        return whitened

    def _usable(self, texture: Texture) -> Array:
        cells = texture.usable[:, :: COLUMNS // CODE_COLUMNS].astype(np.float32)
        return blur_around(mix_rows(self._reach, cells), 0.8, 0) > self.least_cover

    @cached_property
    def _usual_level(self) -> Array:
        """The logarithm of a usual iris's spectrum."""
        across, around = np.indices((_ACROSS, _AROUND), np.float32)
        slope = np.hypot(across / self.usual_decay[0], around / self.usual_decay[1])
        level: Array = -np.hypot(slope, 0.3)  # level, not pointed, at the origin
        return level

    @cached_property
    def _across(self) -> Array:
        """Sums the cosines at each depth, without the finest."""
        terms = np.arange(_ACROSS)
        waves = np.cos(np.outer(np.linspace(*self.depths, DEPTHS) + 0.5, terms) * (np.pi / ROWS))
        waves[:, 0] /= np.sqrt(2)  # as in the orthonormal transform
        filtered: Array = waves * np.exp(-((terms / self.finest_across) ** 2.5))
        return filtered.astype(np.float32)

    @cached_property
    def _around(self) -> Array:
        cycles = np.arange(1, _AROUND)
        without_shading = 1 - np.exp(-((cycles / self.slowest_around) ** 4))
        gains = [band.gain(cycles) * without_shading for band in (self.coarse, self.fine)]
        return np.pad(gains, ((0, 0), (1, 0))).astype(np.complex64)

    @cached_property
    def _reach(self) -> Array:
        """Each depth's weights for the texture rows near it."""
        apart = np.arange(ROWS) - np.linspace(*self.depths, DEPTHS)[:, None]
        bells = np.exp(-0.5 * np.square(apart / 1.9)) * (np.abs(apart) < 6)
        weights: Array = bells / bells.sum(axis=1, keepdims=True)
        return weights.astype(np.float32)
