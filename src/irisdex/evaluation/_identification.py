"""Closed-set and open-set identification rates, from exact scores."""

from __future__ import annotations

import numpy as np

from irisdex import InputError
from irisdex.evaluation import _curves
from irisdex.evaluation._study import Advance, Study, column_blocks, row_blocks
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

    def __init__(self, study: Study) -> None:
        usable = np.flatnonzero(study.usable)
        self.references = usable[np.unique(study.labels[usable], return_index=True)[1]]
        self.probes = np.setdiff1d(usable, self.references)
        person = np.array([study.classes[label][0] for label in study.labels], object)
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

    @property
    def comparisons(self) -> int:
        """How many `identification_rates` makes."""
        return len(self.probes) * len(self.references) + len(self.strangers) * len(self.enrolled)


def identification_rates(
    study: Study, protocol: Protocol, threshold: float, advance: Advance
) -> tuple[ClosedSet, OpenSet]:
    references, enrolled = protocol.references, protocol.enrolled
    mate_score, ranks = np.empty(len(study)), np.zeros(len(study), np.intp)
    for rows in row_blocks(protocol.probes):
        mates = references[np.searchsorted(study.labels[references], study.labels[rows])]
        mate_score[rows] = study.scores(rows, mates).diagonal()
        for cols in column_blocks(references):
            ranks[rows] += (study.scores(rows, cols) <= mate_score[rows, None]).sum(1)
            advance(len(rows) * len(cols))
    best_score = np.full(len(study), np.inf)
    for rows in row_blocks(protocol.strangers):
        for cols in column_blocks(enrolled):
            best_score[rows] = np.minimum(best_score[rows], study.scores(rows, cols).min(1))
            advance(len(rows) * len(cols))

    places = range(1, min(_RANKS, len(references)) + 1)
    cmc = [rank_rate(ranks[protocol.probes], k) for k in places]
    curve = ErrorCurve.from_scores(mate_score[protocol.mated], best_score[protocol.strangers])
    return ClosedSet(len(references), len(protocol.probes), cmc), OpenSet(
        enrolled=len(enrolled),
        mated_searches=len(protocol.mated),
        non_mated_searches=len(protocol.strangers),
        at_threshold=_curves.at_threshold(curve, threshold),
        fnir_at_fpir=_curves.at_fixed_rates(curve),
        det=_curves.thinned(curve),
    )
