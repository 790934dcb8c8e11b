"""Stage 5 of the version 1 encoders: from texture to 20 x 512 bits and their mask."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from irisdex.encoder.geometry import Array, blur, blur_around
from irisdex.encoder.texture import COLUMNS, ROWS, Texture

_CODE_ROWS = 20
_COSINES, _CYCLES = 32, 97  # The part of the spectrum that SteadyPhase uses.


@dataclass(frozen=True)
class LogGabor:
    """Masek's feature: the phase of a one-dimensional log-Gabor filter on ten signals."""

    wavelength: float = 36.0
    bandwidth: float = 0.5

    def __call__(self, texture: Texture) -> tuple[Array, Array]:
        """The code and its mask. Rows 2i and 2i + 1 are signal i's real and imaginary part."""
        signals, usable = _stripes(texture)
        spectrum = np.fft.rfft(signals) * _log_gabor(self.wavelength, self.bandwidth)
        response = np.fft.ifft(spectrum, COLUMNS)
        return _interleave(response.real, response.imag) > 0, _interleave(usable, usable)


@dataclass(frozen=True)
class DyadicWavelet:
    """Ma's feature: bits that flip at each extremum of two scales of a dyadic wavelet transform."""

    levels: tuple[int, int] = (3, 4)
    #: Neighbouring extrema closer in value than this share of the band's deviation are noise.
    threshold: float = 0.1

    def __call__(self, texture: Texture) -> tuple[Array, Array]:
        """The code and its mask. Rows 2i and 2i + 1 are signal i's two scales."""
        signals, usable = _stripes(texture)
        spectrum = np.fft.rfft(signals)
        bands = _interleave(*(np.fft.irfft(spectrum * _spline(level)) for level in self.levels))
        rise = np.roll(bands, -1, axis=1) - bands
        return _steady_signs(rise, self.threshold * bands.std(axis=1)), _interleave(usable, usable)


@dataclass(frozen=True)
class Equalise:
    """Gives every texture about the same spectrum, whatever the sensor and focus.

    Blurred irises would otherwise make smoother codes, which agree with one another by chance far
    more often than one threshold for the whole gallery allows.
    """

    #: The target falls by a factor of e over this many cycles around, and half-cycles across.
    decay: tuple[float, float] = (52.0, 21.0)
    #: Cycles around at which the target is cut off. Smooth rows make the search fast.
    cutoff: float = 75.0
    #: Exponent of the correction. Above 1, since the smoothed estimate understates steep slopes.
    strength: float = 1.2
    #: Bands under this multiple of the finest band's power are noise, and are not raised further.
    noise: float = 5.0

    def __call__(self, detail: Array) -> Array:
        """The spectrum, in cosines across the iris and Fourier terms around it."""
        spectrum = mix_rows(cosines(), np.fft.rfft(detail)[:, :_CYCLES].astype(np.complex64))
        power = np.square(np.abs(spectrum)) + 1e-6
        power[:, :8] = power[:, 8:16]  # Evening out the lighting has emptied the slowest terms.
        level = blur(np.log(power), 4.0, 1.7)
        smooth = np.exp(level) + self.noise * np.exp(level[20:, 72:].mean())
        equalised: Array = spectrum * (self._target * smooth ** (-self.strength / 2))
        return equalised

    @cached_property
    def _target(self) -> Array:
        across, around = np.indices((_COSINES, _CYCLES), np.float32)
        fall = around / self.decay[0] + across / self.decay[1] + (around / self.cutoff) ** 4
        target: Array = np.exp(-fall)
        return target


@dataclass(frozen=True)
class SteadyPhase:
    """The feature of irisdex-phase-1: signs of two-dimensional band-pass filters at 20 depths.

    Even rows hold the real part of a log-Gabor filter and odd rows the imaginary part. Each row
    has a depth of its own and gives up part of what it shares with its neighbours, which leaves
    more independent bits than both parts at ten depths do.
    """

    equalise: Equalise = field(default_factory=Equalise)
    #: Texture rows under the first and the last code row. The rest are too near the boundaries.
    depths: tuple[float, float] = (1.5, 56.0)
    #: Above 1, code rows crowd towards the pupil, where the pattern is richest.
    crowding: float = 1.15
    #: Standard deviation of a code row's reach, in texture rows.
    thickness: float = 1.9
    #: Share of the wider surround that each row subtracts.
    surround: float = 0.6
    #: Centre wavelength in columns, at the first and the last row. Outer columns are wider.
    wavelengths: tuple[float, float] = (24.0, 17.0)
    bandwidth: float = 0.37
    #: Responses under this share of their row's mean size are masked: noise would flip them.
    fragile: float = 0.11

    def __call__(self, texture: Texture) -> tuple[Array, Array]:
        """The code and its mask."""
        centre, across, around = self._filters
        spectrum = mix_rows(across, self.equalise(texture.detail)) * around
        response = np.fft.irfft(spectrum, COLUMNS)
        usable = blur_around(mix_rows(centre, texture.usable.astype(np.float32)), 3.0, 0) > 0.5
        size = np.abs(response)
        mean = (size * usable).sum(axis=1) / np.maximum(usable.sum(axis=1), 1)
        return response > 0, usable & (size > self.fragile * mean[:, None])

    @cached_property
    def _filters(self) -> tuple[Array, Array, Array]:
        depths = np.interp(np.linspace(0, 1, _CODE_ROWS) ** self.crowding, (0, 1), self.depths)
        apart = np.arange(ROWS) - depths[:, None]
        bells = np.exp(-0.5 * np.square([apart / self.thickness, apart / (2.5 * self.thickness)]))
        bells[bells < 1e-6] = 0  # Subnormal numbers would slow the products down.
        centre, wide = (bells / bells.sum(axis=2, keepdims=True)).astype(np.float32)
        wavelengths = np.geomspace(*self.wavelengths, _CODE_ROWS)
        around = np.array([_log_gabor(each, self.bandwidth) for each in wavelengths], np.complex64)
        around[1::2] *= -1j
        return centre, (centre - self.surround * wide) @ cosines().T, around[:, :_CYCLES]


def mix_rows(weights: Array, rows: Array) -> Array:
    """``weights @ rows`` in single precision, without waking a BLAS library's threads."""
    mixed: Array = np.einsum("ij,jk->ik", weights, rows.view(np.float32))
    return mixed.view(rows.dtype)


@cache
def cosines() -> Array:
    """The first terms of the orthonormal cosine transform over a texture's rows."""
    waves = np.cos(np.outer(np.arange(_COSINES), np.arange(ROWS) + 0.5) * (np.pi / ROWS))
    unit: Array = waves / np.linalg.norm(waves, axis=1, keepdims=True)
    return unit.astype(np.float32)


def _stripes(texture: Texture) -> tuple[Array, Array]:
    """The papers' ten signals, each the mean of five of the 50 innermost rows, and their mask."""
    signals = texture.detail[:50].reshape(10, 5, COLUMNS).mean(axis=1)
    cover = texture.usable[:50].reshape(10, 5, COLUMNS).mean(axis=1, dtype=np.float32)
    return signals, blur_around(cover, 3.0, 0) > 0.6


def _interleave(even: Array, odd: Array) -> Array:
    return np.stack([even, odd], axis=1).reshape(-1, COLUMNS)


@cache
def _log_gabor(wavelength: float, bandwidth: float) -> Array:
    gain = np.zeros(COLUMNS // 2 + 1)
    ratio = np.arange(1, COLUMNS // 2) * (wavelength / COLUMNS)
    gain[1 : COLUMNS // 2] = np.exp(-0.5 * np.square(np.log(ratio) / np.log(bandwidth)))
    return gain


@cache
def _spline(level: int) -> Array:
    """Response of Mallat and Zhong's quadratic-spline wavelet at scale ``2**level``, centred."""
    omega = np.arange(COLUMNS // 2 + 1) * (2 * np.pi / COLUMNS)
    smoothing = np.prod([np.cos(2**j * omega / 2) ** 3 for j in range(level - 1)], axis=0)
    response: Array = 4j * np.sin(2 ** (level - 1) * omega / 2) * smoothing
    return response


def _steady_signs(rise: Array, least: Array) -> Array:
    """Whether each circular row is rising, ignoring reversals smaller than the row's `least`."""
    bits = rise > 0
    for row, steps, limit in zip(bits, rise, least, strict=True):
        starts = np.flatnonzero(row != np.roll(row, 1))
        if not len(starts):
            continue
        swings = np.add.reduceat(np.roll(steps, -starts[0]), starts - starts[0])
        large = np.abs(swings) >= limit
        if large.any():
            last = np.maximum.accumulate(np.where(large, np.arange(len(large)), -1))
            last[last < 0] = last[-1]
            lengths = np.diff(starts, append=starts[0] + COLUMNS)
            row[:] = np.roll(np.repeat(swings[last] > 0, lengths), starts[0])
    return bits
