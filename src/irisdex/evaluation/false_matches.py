"""The false matches that the default decision makes, beside those that its rates promise."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from irisdex import Gallery
from irisdex.evaluation.intervals import rate_interval
from irisdex.evaluation.labelled_set import Advance, LabelledSet, Positions, blocks
from irisdex.evaluation.metrics import Floats
from irisdex.evaluation.results import FalseMatchCount, FalseMatches

_POWERS = range(2, 17)  # the rates are 10 to the minus these
_PAIRS_A_SEARCH = 1 << 20


def strong_pairs(
    data: LabelledSet, advance: Advance
) -> Iterator[tuple[Positions, Positions, Floats]]:
    """(earlier, later, strength) of each usable pair that matches at the loosest rate, once.

    The search is exact, so no faster method can return more of them.
    """
    rate = 10.0 ** -_POWERS[0]
    # As for one comparison: a possible match would then be no weaker, so none is returned.
    loosest = {"false_match_rate": rate, "false_identification_rate": rate, "comparisons": 1}
    usable = np.flatnonzero(data.usable)
    enrolled = 0
    with Gallery() as gallery:
        for block in blocks(usable):
            gallery.add(list(map(str, block.tolist())), data.templates[block])
            for probes in blocks(block, max(8, _PAIRS_A_SEARCH // (enrolled + len(block)))):
                results = data.search(gallery, probes, method="exact", **loosest)
                found = [
                    (int(match.id), probe, match.strength)
                    for probe, matches in zip(probes.tolist(), results, strict=True)
                    for match in matches
                ]
                first, second, strengths = np.array(found).reshape(-1, 3).T
                once = first < second
                yield first[once].astype(np.intp), second[once].astype(np.intp), strengths[once]
            advance(enrolled * len(block) + math.comb(len(block), 2))
            enrolled += len(block)


class FalseMatchCounter:
    """Counts the impostor pairs that match at each power of ten, and at the gallery's rate."""

    def __init__(self, data: LabelledSet, gallery_rate: float | None) -> None:
        self._data, self._gallery_rate = data, gallery_rate
        rates = [float(f"1e-{power}") for power in _POWERS]
        # Each pair counts for its later person, so two eyes that look alike are one observation.
        self._people = int(data.people.max()) + 1
        self._counts = {
            rate: np.zeros(self._people, np.int64) for rate in [*rates, gallery_rate] if rate
        }
        self._powers_of_ten = rates

    def add(self, first: Positions, second: Positions, strengths: Floats) -> None:
        impostor = self._data.labels[first] != self._data.labels[second]
        people, strengths = self._data.people[second[impostor]], strengths[impostor]
        for rate, counts in self._counts.items():
            np.add.at(counts, people[strengths >= -math.log10(rate)], 1)

    def figures(self) -> FalseMatches:
        labels, people = (
            each[self._data.usable] for each in (self._data.labels, self._data.people)
        )
        earlier_impostors = np.searchsorted(labels, labels)  # the set is in order of class
        trials = np.bincount(people, earlier_impostors, self._people)
        pairs = int(earlier_impostors.sum())

        def count(rate: float) -> FalseMatchCount:
            errors = self._counts[rate]
            measured, promised = int(errors.sum()), rate * pairs
            exceeded = measured > promised and rate_interval(errors, trials)[0] > rate
            return FalseMatchCount(rate, promised, measured, exceeded)

        lowest = self._gallery_rate or 0
        reached = [
            rate
            for rate in self._powers_of_ten
            if rate * pairs >= 1 or (rate >= lowest and self._counts[rate].any())
        ]
        at_gallery_size = count(self._gallery_rate) if self._gallery_rate else None
        return FalseMatches(pairs, list(map(count, reached)), at_gallery_size)
