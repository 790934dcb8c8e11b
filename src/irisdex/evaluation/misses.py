"""The share of members that `Gallery.identify` misses in a gallery of a stated size.

A *visit* is what a person presents at one time: one capture, or a left and a right one. A *series*
is the visits that should match one another: those of one eye, or of one person's two eyes. Each
pair of visits in a series is a trial, in which the earlier is enrolled and the later searches.

A pair's strength does not depend on who else is enrolled. The gallery's size sets only the strength
that a match needs and the cascade's cuts, and both follow `comparisons`. So a small gallery that
is searched by the cascade gives the answers of a large one.
"""

from __future__ import annotations

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex import Gallery
from irisdex.evaluation.intervals import rate_interval
from irisdex.evaluation.labelled_set import ClassKey, LabelledSet
from irisdex.evaluation.results import Misses, MissRate
from irisdex.sources import Failure

Visit = tuple[int, ...]  # the positions of its usable templates; empty if all were refused

_VISITS_A_GALLERY = 256
_PAIRS_A_SEARCH = 100_000


class _VisitSeries(NamedTuple):
    person: str
    visits: list[Visit]

    @property
    def usable(self) -> list[Visit]:
        return [visit for visit in self.visits if visit]


class _Returned(NamedTuple):
    """A trial's visits, by their places among those searched, if the member came back."""

    enrolled: int
    probe: int
    is_match: bool  # or else a possible match


class MemberTrials:
    """Runs every trial, with either a `gallery_size` or a `threshold`.

    Attributes
    ----------
    missed_by_template : int, (templates, 2)
        After `run`, each template's missed genuine pairs, and all its pairs with usable templates.
    """

    def __init__(
        self,
        data: LabelledSet,
        refused: Sequence[Failure],
        gallery_size: int | None,
        threshold: float | None,
    ) -> None:
        self._data, self._refused = data, refused
        self._gallery_size, self._threshold = gallery_size, threshold
        self._decision: dict[str, Any] = {"comparisons": gallery_size, "method": "cascade"}
        if threshold is not None:
            self._decision = {
                "threshold": threshold,
                "normalise": data.normalise,
                "method": "exact",
            }
        self.missed_by_template = np.zeros((len(data), 2), np.int64)

    def false_match_rate(self) -> float | None:
        """What the default decision allows in one comparison; None with a threshold."""
        if self._threshold is not None:
            return None
        one = np.flatnonzero(self._data.usable)[:1]
        with Gallery() as gallery:
            gallery.add("anyone", self._data.templates[one])
            strength = self._data.search(gallery, one, **self._decision).strength
        return float(f"{10**-strength:.6g}")

    def run(self) -> Misses:
        eyes = self._visits_by_class()
        one_eye = [_VisitSeries(person, visits) for (person, _), visits in eyes.items()]
        two_eyes = [
            _VisitSeries(person, [a + b for a, b in zip(left, eyes[person, "R"], strict=False)])
            for (person, eye), left in eyes.items()
            if eye == "L" and (person, "R") in eyes
        ]
        single = self._rate(one_eye, self.missed_by_template)
        assert single is not None  # `Protocol` has asked for two captures of one eye
        unplaced = sum(not failure.id for failure in self._refused)
        return Misses(self._gallery_size, self._threshold, single, self._rate(two_eyes), unplaced)

    def _visits_by_class(self) -> dict[ClassKey, list[Visit]]:
        """One for each capture. A refused one takes its place among the others by its file name."""
        data = self._data
        captures: dict[ClassKey, list[tuple[str, Visit]]] = defaultdict(list)
        for at, label in enumerate(data.labels.tolist()):
            visit = (at,) if data.usable[at] else ()
            captures[data.classes[label]].append((PurePath(data.names[at]).name, visit))
        for failure in self._refused:
            if not (person := failure.id):
                continue
            keys = [(person, failure.eye)]
            if failure.eye is None and keys[0] not in captures:  # as a frame with both eyes
                keys = [(person, eye) for eye in "LR" if (person, eye) in captures] or keys
            for key in keys:
                insort(captures[key], (PurePath(failure.origin).name, ()))
        return {key: [visit for _, visit in named] for key, named in captures.items()}

    def _rate(
        self, series: list[_VisitSeries], by_template: NDArray[np.int64] | None = None
    ) -> MissRate | None:
        missed: dict[str, int] = defaultdict(int)
        trials: dict[str, int] = defaultdict(int)
        possible = refused = 0
        series = [each for each in series if len(each.visits) > 1]
        for each in series:
            pairs = math.comb(len(each.visits), 2)
            trials[each.person] += pairs
            missed[each.person] += pairs  # until they are found
            refused += pairs - math.comb(len(each.usable), 2)
            if by_template is not None:
                by_template[[at for (at,) in each.usable]] = len(each.usable) - 1
        if not trials:
            return None
        for part in _parts(series):
            visits = [visit for each in part for visit in each.usable]
            series_of = [number for number, each in enumerate(part) for _ in each.usable]
            for enrolled, probe, is_match in self._search(visits, series_of):
                if not is_match:
                    possible += 1
                    continue
                missed[part[series_of[probe]].person] -= 1
                if by_template is not None:
                    by_template[visits[enrolled][0], 0] -= 1
                    by_template[visits[probe][0], 0] -= 1
        all_missed, all_trials = sum(missed.values()), sum(trials.values())
        return MissRate(
            rate=all_missed / all_trials,
            interval=rate_interval(list(missed.values()), list(trials.values())),
            missed=all_missed,
            trials=all_trials,
            possible=possible,
            refused=refused,
            by_person={person: (missed[person], trials[person]) for person in sorted(trials)},
        )

    def _search(self, visits: list[Visit], series_of: list[int]) -> Iterator[_Returned]:
        """Enrol each visit under its own id, and search with each."""
        data = self._data
        positions = np.concatenate(visits)
        visit_of = np.arange(len(visits)).repeat(list(map(len, visits)))
        step = max(1, _PAIRS_A_SEARCH // len(visits))
        with Gallery() as gallery:
            gallery.add(visit_of.astype(str).tolist(), data.templates[positions])
            for start in range(0, len(visits), step):
                chosen = (start <= visit_of) & (visit_of < start + step)
                groups = visit_of[chosen].tolist() if len(positions) > len(visits) else None
                results = data.search(gallery, positions[chosen], groups=groups, **self._decision)
                for answers, is_match in ((results, True), (results.possible, False)):
                    for probe, matches in enumerate(answers, start):
                        for enrolled in (int(match.id) for match in matches):
                            if enrolled < probe and series_of[enrolled] == series_of[probe]:
                                yield _Returned(enrolled, probe, is_match)


def _parts(series: list[_VisitSeries]) -> Iterator[list[_VisitSeries]]:
    """Whole series, a few hundred visits at a time, so that time grows with the trials alone."""
    part: list[_VisitSeries] = []
    visits = 0
    for each in series:
        if len(each.usable) > 1:
            part.append(each)
            visits += len(each.usable)
        if visits >= _VISITS_A_GALLERY:
            yield part
            part, visits = [], 0
    if part:
        yield part
