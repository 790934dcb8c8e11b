"""Finding the templates that an id has already, since the same bits are stored once."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from irisdex.gallery.ids import keys_of
from irisdex.gallery.results import Batch
from irisdex.gallery.storage.slots import occur
from irisdex.templates import Templates

Flags = NDArray[np.bool_]

_CHUNK = 4096


def select(ids: list[str], templates: Templates, keep: Flags) -> tuple[list[str], Templates]:
    """The part of a batch that `keep` marks. Nothing is copied if that is all of it."""
    if keep.all():
        return ids, templates
    return [ids[at] for at in np.flatnonzero(keep).tolist()], templates[keep]


def find_repeats(
    ids: Sequence[str], templates: Templates, stored: Iterable[Batch]
) -> tuple[Flags, set[str]]:
    """Which templates repeat a `stored` or an earlier one of their id, and the stored ids."""
    marks = _marks(ids, templates)
    ordered = np.sort(marks)
    common = [ordered[1:][ordered[1:] == ordered[:-1]]]
    seen: set[bytes] = set()
    known: set[str] = set()
    for owners, old, _ in stored:
        known.update(owners)
        theirs = _marks(owners, old)
        alike = occur(theirs, ordered)
        common.append(theirs[alike])
        seen.update(digests_of(*select(owners, old, alike)))
    suspect = occur(marks, np.sort(np.concatenate(common)))
    repeated = np.zeros(len(ids), bool)
    positions = np.flatnonzero(suspect)
    for start in range(0, len(positions), _CHUNK):
        part = positions[start : start + _CHUNK].tolist()
        digests = digests_of([ids[at] for at in part], templates[part])
        for at, digest in zip(part, digests, strict=True):
            repeated[at] = digest in seen
            seen.add(digest)
    return repeated, known


def _marks(ids: Sequence[str], templates: Templates) -> NDArray[np.uint64]:
    """Each id with eight bytes from the middle of its code, which tell nearly all of them apart."""
    keys, whole_bytes = keys_of(ids, None), templates.shape[0] * templates.shape[1] // 8
    if whole_bytes < 8:
        return keys
    start = (whole_bytes - 8) // 2
    return keys ^ templates.packed_codes[:, start : start + 8].view(np.uint64)[:, 0]


def digests_of(ids: Sequence[str], templates: Templates) -> Iterator[bytes]:
    """Equal just where id, code and mask are."""
    ones = np.packbits(np.ones(templates.shape, bool))
    bits = np.empty((len(templates), 2, len(ones)), np.uint8)
    bits[:, 0] = templates.packed_codes
    bits[:, 1] = ones if templates.packed_masks is None else templates.packed_masks
    bits[:, :, -1] &= ones[-1]
    for id, row in zip(ids, bits, strict=True):
        yield hashlib.sha256(row.data).digest() + id.encode()
