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

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex.templates import Packed, Templates

Flip = Literal["mirrored", "upside-down", "half-turn"]

FLIPS: tuple[Flip, ...] = ("mirrored", "upside-down", "half-turn")

#: Flipped captures are rare, so all their comparisons together get this share of an error rate.
SHARE_OF_ERRORS = 0.1

_BITS_AT_ONCE, _BITS_TO_INFER_FROM = 1 << 21, 1 << 18
# Two filters on one signal correlate by 0.3 to 0.7 at some lag, and unrelated rows by under 0.15.
_RELATED = 0.2


class _Layout(NamedTuple):
    """The rows of an encoder's codes that need more, or less, than having their columns moved."""

    #: The rows of odd filters, which a reversal inverts.
    odd_rows: Sequence[int] = ()
    #: The rows of filters that are not centred on their column, and the roll after a reversal.
    rolled_rows: Sequence[int] = ()
    roll: int = 0
    #: The rows that do not run around the iris.
    fixed_rows: Sequence[int] = ()


_LAYOUTS = {
    "irisdex-phase-1": _Layout(odd_rows=range(1, 20, 2)),
    "irisdex-phase-2": _Layout(odd_rows=range(1, 40, 2), fixed_rows=range(40, 46)),
    "irisdex-log-gabor-1": _Layout(odd_rows=range(1, 20, 2)),
    # Each bit describes the step from its column to the next.
    "irisdex-wavelet-1": _Layout(rolled_rows=range(20), roll=-1),
}


class Variant(NamedTuple):
    """One way to flip an encoder's codes. Call it with templates to get the flipped ones.

    Each row that is not `fixed` has its columns reversed if `reverse`, and is then rolled as by
    `numpy.roll`. The labels are kept.
    """

    flip: Flip
    reverse: bool
    #: For each row of a code: the roll, and whether its bits are then inverted.
    rolls: NDArray[np.int32]
    inverted: NDArray[np.bool_]
    #: The roll of every row of a mask.
    mask_roll: int
    fixed: NDArray[np.bool_]

    def __call__(self, templates: Templates) -> Templates:
        flipped, shape = templates.replace(), templates.shape
        flipped.packed_codes = self._moved(templates.packed_codes, shape, self.rolls, self.inverted)
        if (masks := templates.packed_masks) is not None:
            rolls, none = np.full_like(self.rolls, self.mask_roll), np.zeros_like(self.inverted)
            flipped.packed_masks = self._moved(masks, shape, rolls, none)
        return flipped

    def _moved(
        self,
        packed: Packed,
        shape: tuple[int, int],
        rolls: NDArray[np.int32],
        inverted: NDArray[np.bool_],
    ) -> Packed:
        moved, size = np.empty_like(packed), shape[0] * shape[1]
        step = max(_BITS_AT_ONCE // size, 1)  # unpacked bits take eight times the memory
        for start in range(0, len(packed), step):
            bits = np.unpackbits(packed[start : start + step], axis=1, count=size)
            bits = bits.reshape(-1, *shape)
            source = bits[..., ::-1] if self.reverse else bits
            for roll in set(rolls.tolist()):
                rows = (rolls == roll) & ~self.fixed
                bits[:, rows] = np.roll(source[:, rows], roll, axis=-1) ^ inverted[rows, None]
            moved[start : start + step] = np.packbits(bits.reshape(-1, size), axis=1)
        return moved


def is_known(encoder: str | None) -> bool:
    """Whether `variants` needs no more than the shape of this encoder's codes."""
    return encoder in _LAYOUTS


def variants(sample: Templates) -> list[Variant]:
    """The variants that cover all three flips, for codes such as those of `sample`.

    Our own encoders have three. An unknown encoder's codes show which rows are odd where the
    others are even, but not which are which. So each reversal is also tried with every bit
    inverted, which makes five. Each is one more comparison for a pair, and counts in error rates.
    """
    known = _LAYOUTS.get(sample.encoder or "")
    layout, (rows, cols) = known or _inferred_layout(sample), sample.shape
    odd, rolled, fixed = (
        np.isin(np.arange(rows), some)
        for some in (layout.odd_rows, layout.rolled_rows, layout.fixed_rows)
    )
    half = cols // 2

    def reversal(flip: Flip, inverted: NDArray[np.bool_]) -> Variant:
        # Reversing puts column C - 1 - j at j.
        roll = (half + 1 if flip == "mirrored" else 1) % cols
        rolls = np.where(rolled, (roll + layout.roll) % cols, roll).astype(np.int32)
        return Variant(flip, True, rolls, inverted, roll, fixed)

    turn = Variant(
        "half-turn", False, np.full(rows, half, np.int32), np.zeros_like(odd), half, fixed
    )
    found = [reversal("mirrored", odd), reversal("upside-down", odd), turn]
    return found if known else [*found, reversal("mirrored", ~odd), reversal("upside-down", ~odd)]


def _inferred_layout(sample: Templates) -> _Layout:
    """An unknown encoder's layout, from some of its codes. One is enough.

    Encoders put two filters on each signal, in alternate rows or alternate blocks of rows. The
    two have a cross-correlation c(k) over the lag k, which is alike for all eyes, flipped or not.
    Reversing the columns turns it into c(-k). It is restored by the sign s and the roll m for
    which s * c(m - k) is most like c(k): the largest term, in size, of c convolved with itself.
    """
    rows, cols = sample.shape
    codes = sample[: max(_BITS_TO_INFER_FROM // (rows * cols), 1)].codes
    spectra = np.fft.rfft(codes.astype(np.float32) * 2 - 1)
    spectra[..., 0] = 0  # a row's share of ones says nothing about its filter
    changes = np.count_nonzero(codes[..., 1:] != codes[..., :-1], axis=(0, 2))
    layout, best_gain = _Layout(), 0.0
    for height in range(1, rows // 2 + 1 if len(codes) else 0):
        if rows % (2 * height):
            continue
        in_second = np.arange(rows) // height % 2 == 1
        first, second = np.flatnonzero(~in_second).tolist(), np.flatnonzero(in_second).tolist()
        cross = (spectra[:, first] * spectra[:, second].conj()).mean(axis=(0, 1)) / cols
        correlation = np.fft.irfft(cross * cross, cols)
        size = np.abs(correlation)
        # A slant in an eye's own pattern moves the peak a little, and is no cause for a roll.
        roll = 0 if size[0] > 0.8 * size.max() else int(size.argmax())
        gain = size[roll] - correlation[0]  # over leaving the rows as they are
        if gain > best_gain and np.abs(np.fft.irfft(cross, cols)).max() > _RELATED:
            odd, best_gain = second if correlation[roll] < 0 else [], gain
            # The coarser filter is the one that is further from centred.
            if changes[first].sum() < changes[second].sum():
                layout = _Layout(odd, first, roll)
            else:
                layout = _Layout(odd, second, -roll)
    return layout
