"""Stage 5: from texture to 20 x 512 bits and their mask."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from irisdex.encoder.geometry import Array, blur_around, quantile
from irisdex.encoder.texture import COLUMNS, Texture


@dataclass(frozen=True)
class LogGabor:
    """Masek's feature: the phase of a one-dimensional log-Gabor filter on ten signals."""

    wavelength: float = 36.0
    bandwidth: float = 0.5

    def __call__(self, texture: Texture) -> tuple[Array, Array]:
        signals, usable = _stripes(texture)
        response = np.fft.ifft(np.fft.fft(signals) * _log_gabor(self.wavelength, self.bandwidth))
        return _interleave(response.real, response.imag) > 0, _interleave(usable, usable)


@dataclass(frozen=True)
class DyadicWavelet:
    """Ma's feature: bits that flip at each extremum of two scales of a dyadic wavelet transform."""

    levels: tuple[int, int] = (3, 4)
    #: Neighbouring extrema closer in value than this share of the band's deviation are noise.
    threshold: float = 0.15

    def __call__(self, texture: Texture) -> tuple[Array, Array]:
        signals, usable = _stripes(texture)
        spectrum = np.fft.rfft(signals)
        bands = _interleave(*(np.fft.irfft(spectrum * _spline(level)) for level in self.levels))
        rise = np.roll(bands, -1, axis=1) - bands
        return _steady_signs(rise, self.threshold * bands.std(axis=1)), _interleave(usable, usable)


@dataclass(frozen=True)
class SteadyPhase:
    """The default feature: log-Gabor phase, without the bits that noise would flip."""

    wavelength: float = 30.0
    bandwidth: float = 0.5
    fragile: float = 0.15

    def __call__(self, texture: Texture) -> tuple[Array, Array]:
        signals, usable = _stripes(texture)
        response = np.fft.ifft(np.fft.fft(signals) * _log_gabor(self.wavelength, self.bandwidth))
        values, usable = _interleave(response.real, response.imag), _interleave(usable, usable)
        if usable.any():
            usable &= np.abs(values) > quantile(np.abs(values[usable]), self.fragile)
        return values > 0, usable


def _stripes(texture: Texture) -> tuple[Array, Array]:
    """The papers' ten signals, each the mean of five of the 50 innermost rows, and their mask."""
    signals = texture.detail[:50].reshape(10, 5, COLUMNS).mean(axis=1)
    cover = texture.usable[:50].reshape(10, 5, COLUMNS).mean(axis=1, dtype=np.float32)
    return signals, blur_around(cover, 3.0, 0) > 0.6


def _interleave(even: Array, odd: Array) -> Array:
    return np.stack([even, odd], axis=1).reshape(-1, COLUMNS)


@cache
def _log_gabor(wavelength: float, bandwidth: float) -> Array:
    gain = np.zeros(COLUMNS)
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
