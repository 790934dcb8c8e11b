"""From iris codes to sets of Bloom filters, and the score between two such sets."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from irisdex import _core, _papers
from irisdex.checks import whole
from irisdex.errors import InputError
from irisdex.papers.arguments import Floats, Integers, class_numbers, thread_limit
from irisdex.templates import MAX_BITS, Templates, checked_shape, require_templates

Filters = NDArray[np.uint64]

MAX_BYTES = 8 << 30  # of one batch of filters, or one forest


@dataclass(frozen=True)
class BloomTransform:
    """The column-to-index transform.

    A code is cut into blocks of `width` x `height` bits. Each column of a block, read as a
    number whose lowest bit is the top one, sets that index in the block's filter of
    ``2 ** height`` bits. A column is left out if under a third of its bits are usable.

    Blocks lie in ``ceil(rows / height)`` bands, spaced evenly from top to bottom. For 20 rows
    these are the upper and lower half at a height of 10, and they overlap above that.

    Parameters
    ----------
    width : int
        The paper's w. If it does not divide the columns, each band's last block is narrower.
    height : int
        The paper's h: at most 20, and at most the rows of a code.
    """

    width: int = 32
    height: int = 10

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", whole("width", self.width, 1, MAX_BITS))
        object.__setattr__(self, "height", whole("height", self.height, 1, _papers.MAX_HEIGHT))

    def __call__(self, templates: Templates, shift: int = 0) -> Filters:
        """The filters of each template, rolled by `shift`: uint64, (n, filters, words).

        Index i is bit ``i % 64`` of word ``i // 64``.
        """
        filters, words = self.layout(require_templates("templates", templates).shape)
        require_room(len(templates), 8 * filters * words)
        shift = whole("shift", shift, -MAX_BITS, MAX_BITS)
        return _papers.bloom_transform(templates, self.width, self.height, shift)

    def layout(self, shape: tuple[int, int]) -> tuple[int, int]:
        """The number of filters for a code of this shape, and of 64-bit words in each."""
        return _papers.bloom_layout(checked_shape(shape), self.width, self.height)

    def expected_fill(self, templates: ArrayLike) -> Floats:
        """The share of bits set in the union of so many templates, if columns were uniform."""
        return np.asarray(1 - (1 - 0.5**self.height) ** (self.width * np.asarray(templates)))


def dissimilarity(probes: Filters, references: Filters, *, threads: int | None = None) -> Floats:
    """The DS score of every probe and reference: (len(probes), len(references)).

    It is the mean over the filters of ``|a ^ b| / (|a| + |b|)``, from 0 (equal) to 1. A filter
    that masks have left empty on either side does not count.
    """
    for name, filters in (("probes", probes), ("references", references)):
        if not isinstance(filters, np.ndarray) or filters.dtype != np.uint64 or filters.ndim != 3:
            raise InputError(f"{name} must be filters, as a BloomTransform returns them")
    down, across = np.indices((len(probes), len(references)))
    first, second = np.ascontiguousarray(probes), np.ascontiguousarray(references)
    return pair_scores(first, second, down.ravel(), across.ravel(), threads).reshape(down.shape)


def impostor_threshold(labels: Iterable[Hashable], filters: Filters) -> float:
    """The paper's t: the lowest DS between filters of different classes. A match is below it."""
    scores = dissimilarity(filters, filters)
    classes = class_numbers(labels, len(scores))
    if not classes.any():
        raise InputError("a threshold needs templates of at least 2 classes")
    return float(scores[classes[:, None] != classes].min())


def pair_scores(
    probes: Filters, nodes: Filters, probe: Integers, node: Integers, threads: int | None
) -> Floats:
    """The DS of ``probes[probe[i]]`` and ``nodes[node[i]]``, for each i."""
    pairs = np.stack([probe, node], axis=1).view(np.uint64)
    return _papers.bloom_scores(
        probes, nodes, pairs, _core.SearchOptions(threads=thread_limit(threads))
    )


def require_room(count: int, each: int) -> None:
    """Raise if `count` templates of `each` bytes pass the limit."""
    if count * each > MAX_BYTES:
        raise InputError(
            f"Bloom filters for {count:,} templates would take {count * each / 2**30:,.1f} GiB; "
            f"the limit is {MAX_BYTES >> 30} GiB, or {MAX_BYTES // each:,} such templates"
        )
