"""Closed-set and open-set identification rates, from exact scores."""

from __future__ import annotations

import numpy as np

from irisdex import InputError
from irisdex.evaluation import curves
from irisdex.evaluation.labelled_set import LabelledSet, Tile, blocks
from irisdex.evaluation.metrics import ErrorCurve, rank_rate
from irisdex.evaluation.results import ClosedSet, OpenSet

_RANKS = 100


class Protocol:
    """Who is enrolled and who searches. Unusable templates take no part.

    Attributes
    ----------
    references : each class's first template
    probes : the other templates
    member : bool, one a template; true for every second person, whom the open-set trial enrols
    """

    def __init__(self, data: LabelledSet) -> None:
        usable = np.flatnonzero(data.usable)
        self.references = usable[np.unique(data.labels[usable], return_index=True)[1]]
        self.probes = np.setdiff1d(usable, self.references)
        person = np.array([data.classes[label][0] for label in data.labels], object)
        # Those with probes come first, so that at least one of them is enrolled.
        people = list(dict.fromkeys([*person[self.probes], *person[self.references]]))
        if len(people) < 2 or not len(self.probes):
            raise InputError(
                "evaluation needs at least two people, and two usable captures of one eye; got "
                f"{len(usable)} usable captures of {len(self.references)} eyes of {len(people)} "
                "people. Lay the data out as PERSON/EYE/CAPTURE or PERSON/CAPTURE"
            )
        members = set(people[::2])
        self.member = np.array([name in members for name in person])
        self.enrolled = self.references[self.member[self.references]]
        self.strangers = usable[~self.member[usable]]
        self.mated = self.probes[self.member[self.probes]]


class IdentificationCounter:
    """Gathers, from each tile, the probes' ranks and the strangers' best scores."""

    def __init__(self, data: LabelledSet, protocol: Protocol) -> None:
        self._protocol = protocol
        self._probe, self._reference, self._stranger, self._enrolled = (
            np.bincount(positions, minlength=len(data)).astype(bool)
            for positions in (
                protocol.probes,
                protocol.references,
                protocol.strangers,
                protocol.enrolled,
            )
        )
        self._ranks = np.zeros(len(data), np.intp)
        self._best_score = np.full(len(data), np.inf)
        self._mate_score = np.full(len(data), np.inf)
        for rows in blocks(protocol.probes):
            own = np.searchsorted(data.labels[protocol.references], data.labels[rows])
            mates, which = np.unique(protocol.references[own], return_inverse=True)
            self._mate_score[rows] = data.scores(rows, mates)[np.arange(len(rows)), which]

    def add(self, tile: Tile) -> None:
        for side in (tile, tile.transposed()):
            rows, _, scores, counted = side.part(self._probe, self._reference)
            self._ranks[rows] += (counted & (scores <= self._mate_score[rows, None])).sum(1)
            rows, _, scores, counted = side.part(self._stranger, self._enrolled)
            np.minimum.at(self._best_score, rows, scores.min(1, where=counted, initial=np.inf))

    def closed_set(self) -> ClosedSet:
        ranks, enrolled = self._ranks[self._protocol.probes], len(self._protocol.references)
        cmc = [rank_rate(ranks, k) for k in range(1, min(_RANKS, enrolled) + 1)]
        return ClosedSet(enrolled, len(ranks), cmc)

    def open_set(self, threshold: float) -> OpenSet:
        protocol = self._protocol
        curve = ErrorCurve.from_scores(
            self._mate_score[protocol.mated], self._best_score[protocol.strangers]
        )
        return OpenSet(
            enrolled=len(protocol.enrolled),
            mated_searches=len(protocol.mated),
            non_mated_searches=len(protocol.strangers),
            at_threshold=curves.at_threshold(curve, threshold),
            fnir_at_fpir=curves.at_fixed_rates(curve),
            det=curves.thinned(curve),
        )
