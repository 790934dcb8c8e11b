"""The templates that mirrored or upside-down images would have given, made from the codes alone.

A code's columns run once around the iris, from the side of the eye. With C columns, what column j
holds after each flip of the image is:

    mirrored      left for right      column C/2 - j
    upside-down   top for bottom      column -j
    half-turn     both                column j + C/2

The first two reverse the order of the columns. An odd filter, such as the imaginary part of a
Gabor filter, responds to a reversed signal with the opposite sign, so its rows are inverted too.
Each flip is its own inverse.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex.templates import Templates

Flip = Literal["mirrored", "upside-down", "half-turn"]
Bits = NDArray[np.bool_]

FLIPS: tuple[Flip, ...] = ("mirrored", "upside-down", "half-turn")

_BITS_AT_ONCE = 1 << 21
# Two filters on one signal correlate by 0.3 to 0.7 at some lag, and unrelated rows by under 0.15.
_RELATED = 0.2


class _Layout(NamedTuple):
    """What reversing the columns does to the rows of an encoder's codes, besides."""

    #: The rows of odd filters, which are inverted.
    odd_rows: tuple[int, ...] = ()
    #: The rows of filters that are not centred on their column, and the columns to roll them by.
    rolled_rows: tuple[int, ...] = ()
    roll: int = 0


_LAYOUTS = {
    "irisdex-phase-1": _Layout(odd_rows=tuple(range(1, 20, 2))),
    "irisdex-phase-2": _Layout(odd_rows=tuple(range(1, 40, 2))),
    "irisdex-log-gabor-1": _Layout(odd_rows=tuple(range(1, 20, 2))),
    # Each bit describes the step from its column to the next.
    "irisdex-wavelet-1": _Layout(rolled_rows=tuple(range(20)), roll=-1),
}


class Variant(NamedTuple):
    """One way to flip codes. Call it with templates to get the flipped ones, labelled alike.

    An unknown encoder's code shows which rows are odd where the others are even, but not which
    are which. So each reversal has two variants, and the second is `inverted` throughout.
    """

    flip: Flip
    inverted: bool = False

    def __call__(self, templates: Templates) -> Templates:
        flipped = templates.replace()
        flipped.packed_codes = _packed(templates, self._codes)
        if templates.packed_masks is not None:
            flipped.packed_masks = _packed(templates, lambda some: self._moved(some.masks))
        return flipped

    def _moved(self, bits: Bits) -> Bits:
        half = bits.shape[-1] // 2
        if self.flip == "half-turn":
            return np.roll(bits, half, axis=-1)
        return np.roll(bits[..., ::-1], 1 + (half if self.flip == "mirrored" else 0), axis=-1)

    def _codes(self, templates: Templates) -> Bits:
        codes = templates.codes
        moved = self._moved(codes)
        if self.flip == "half-turn":
            return moved
        if known := _LAYOUTS.get(templates.encoder or ""):
            _correct(moved, known)
        else:
            for at, layout in enumerate(_inferred_layouts(codes)):
                _correct(moved[at], layout)
        return ~moved if self.inverted else moved


def variants(encoder: str | None) -> tuple[Variant, ...]:
    """The variants that cover all three flips: three for our encoders and five for others.

    Each is one more comparison for every pair, which an error rate must allow for.
    """
    plain = tuple(map(Variant, FLIPS))
    if encoder in _LAYOUTS:
        return plain
    return (*plain, Variant("mirrored", inverted=True), Variant("upside-down", inverted=True))


def flipped(templates: Templates) -> Iterator[tuple[Flip, Templates]]:
    """`templates` under each of their `variants` in turn, with the name of the flip."""
    return ((variant.flip, variant(templates)) for variant in variants(templates.encoder))


def _packed(templates: Templates, bits_of: Callable[[Templates], Bits]) -> NDArray[np.uint8]:
    """`bits_of` a few templates at a time, since unpacked bits take eight times the memory."""
    packed = np.empty_like(templates.packed_codes)
    step = max(_BITS_AT_ONCE // (templates.shape[0] * templates.shape[1]), 1)
    for start in range(0, len(templates), step):
        bits = bits_of(templates[start : start + step])
        packed[start : start + step] = np.packbits(bits.reshape(len(bits), -1), axis=1)
    return packed


def _correct(reversed_codes: Bits, layout: _Layout) -> None:
    odd, rolled = list(layout.odd_rows), list(layout.rolled_rows)
    reversed_codes[..., odd, :] ^= True
    reversed_codes[..., rolled, :] = np.roll(reversed_codes[..., rolled, :], layout.roll, axis=-1)


def _inferred_layouts(codes: Bits) -> list[_Layout]:
    """The layout of each of an unknown encoder's codes, from that code alone.

    Encoders put two filters on each signal, in alternate rows or alternate blocks of rows. The
    two have a cross-correlation c(k) over the lag k, which is alike for all eyes, flipped or not.
    Reversing the columns turns it into c(-k). It is restored by the sign s and the roll m for
    which s * c(m - k) is most like c(k): the largest term, in size, of c convolved with itself.
    """
    count, rows, cols = codes.shape
    spectra = np.fft.rfft(codes.astype(np.float32) * 2 - 1)
    spectra[..., 0] = 0  # a row's share of ones says nothing about its filter
    changes = np.count_nonzero(codes[..., 1:] != codes[..., :-1], axis=-1)
    layouts, best_gain = [_Layout()] * count, np.zeros(count)
    for height in range(1, rows // 2 + 1):
        if rows % (2 * height):
            continue
        second = np.arange(rows) // height % 2 == 1
        first_rows, second_rows = (tuple(np.flatnonzero(x).tolist()) for x in (~second, second))
        cross = (spectra[:, ~second] * spectra[:, second].conj()).mean(axis=1) / cols
        related = np.abs(np.fft.irfft(cross, cols)).max(axis=1) > _RELATED
        likeness = np.fft.irfft(cross * cross, cols)
        size = np.abs(likeness)
        # A slant in the eye's own pattern moves the peak a little, and is no cause for a roll.
        rolls = np.where(size[:, 0] > 0.8 * size.max(axis=1), 0, size.argmax(axis=1))
        peak = likeness[np.arange(count), rolls]
        gain = np.abs(peak) - likeness[:, 0]  # over leaving the rows as they are
        for at in np.flatnonzero(related & (gain > best_gain)):
            odd_rows, roll = second_rows if peak[at] < 0 else (), int(rolls[at])
            # The coarser filter is the one that is further from centred.
            if changes[at, second].sum() > changes[at, ~second].sum():
                layouts[at] = _Layout(odd_rows, first_rows, roll)
            else:
                layouts[at] = _Layout(odd_rows, second_rows, -roll)
            best_gain[at] = gain[at]
    return layouts
