"""The open-set trial through each method of `Gallery.identify`, with a clock."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from irisdex import Gallery, InputError, Templates, synthetic
from irisdex.evaluation._identification import Protocol
from irisdex.evaluation._study import Advance, Positions, Study, blocks
from irisdex.evaluation.results import Failure, MethodFigures, Searches
from irisdex.gallery import Results

_TIMED_SEARCHES = 25
_DISTRACTOR_BATCH = 50_000


@dataclass(frozen=True)
class _Run:
    """One method's outcome for each probe, and its cost."""

    found_mate: NDArray[np.bool_]
    found_anyone: NDArray[np.bool_]
    work: float
    first_seconds: float
    median_seconds: float
    batch_seconds: float


class Trial:
    """A gallery of the protocol's members, one id a class, and the probes that search it."""

    def __init__(
        self, study: Study, protocol: Protocol, gallery: Gallery, distractors: int
    ) -> None:
        self._study, self._protocol, self._gallery = study, protocol, gallery
        self._distractors = distractors
        gallery.add(self._ids(protocol.enrolled), study.templates[protocol.enrolled])
        self._donors, strangers = self._share_out(protocol.strangers)
        self._probes = np.union1d(protocol.mated, strangers)

    def cost(self, methods: Sequence[str]) -> int:
        """What `run` reports as progress: comparisons, were every method exact."""
        return len({"exact", *methods}) * len(self._probes) * self._size

    def default_threshold(self, size: int | None = None) -> float:
        """For these eyes, or for a gallery of `size` eyes like them."""
        return self._gallery.threshold_for(comparisons=size, max_shift=self._study.max_shift)

    def run(self, methods: Sequence[str], threshold: float | None, advance: Advance) -> Searches:
        # Distractors resemble one another, which would lower the gallery's own default.
        threshold = self.default_threshold(self._size) if threshold is None else threshold
        self._add_distractors()
        exact = self._search("exact", threshold, advance)
        figures, skipped = [], []
        for method in methods:
            try:
                run = exact if method == "exact" else self._search(method, threshold, advance)
            except InputError as error:
                skipped.append(Failure(method, str(error)))
                advance(len(self._probes) * self._size)
            else:
                figures.append(self._figures(method, run, exact))
        size = len(self._gallery)
        distractors = size - len(self._protocol.enrolled)
        return Searches(size, distractors, len(self._probes), threshold, figures, skipped)

    @property
    def _size(self) -> int:
        return len(self._protocol.enrolled) + self._distractors

    def _ids(self, positions: Positions) -> list[str]:
        return [str(label) for label in self._study.labels[positions]]

    def _share_out(self, strangers: Positions) -> tuple[Positions, Positions]:
        """Donors for the distractors, and probes, who must be other people."""
        if not self._distractors:
            return strangers[:0], strangers
        person = [self._study.classes[label][0] for label in self._study.labels[strangers]]
        givers = set(sorted(set(person))[1::2])
        if not givers:
            raise InputError("distractors need at least four people: some give their codes")
        gives = np.array([name in givers for name in person])
        return strangers[gives], strangers[~gives]

    def _add_distractors(self) -> None:
        donors = self._study.templates[self._donors]
        for start in range(0, self._distractors, _DISTRACTOR_BATCH):
            batch = range(start, min(start + _DISTRACTOR_BATCH, self._distractors))
            spliced = synthetic.splice(donors, len(batch), seed=start)
            self._gallery.enroll([f"distractor {number}" for number in batch], spliced)

    def _search(self, method: str, threshold: float, advance: Advance) -> _Run:
        study = self._study

        def timed(probes: Templates) -> tuple[Results, float]:
            start = time.perf_counter()
            results = self._gallery.identify(
                probes,
                threshold=threshold,
                max_shift=study.max_shift,
                method=method,
                threads=study.threads,
                normalise=study.normalise,
            )
            return results, time.perf_counter() - start

        sample = self._probes[np.linspace(0, len(self._probes) - 1, _TIMED_SEARCHES + 1, dtype=int)]
        first, *singles = (timed(probe)[1] for probe in study.templates[sample])
        found_mate, found_anyone, work, seconds = [], [], 0.0, 0.0
        for block in blocks(self._probes):
            results, took = timed(study.templates[block])
            for mate, matches in zip(self._ids(block), results, strict=True):
                found_mate.append(any(match.id == mate for match in matches))
                found_anyone.append(bool(matches))
            work += results.work * len(block) / len(self._probes)
            seconds += took
            advance(len(block) * self._size)
        median = statistics.median(singles)
        return _Run(np.array(found_mate), np.array(found_anyone), work, first, median, seconds)

    def _figures(self, method: str, run: _Run, exact: _Run) -> MethodFigures:
        member = self._protocol.member[self._probes]
        recalled = run.found_mate[exact.found_mate]
        return MethodFigures(
            method=method,
            recall=float(recalled.mean()) if len(recalled) else None,
            fnir=float(np.mean(~run.found_mate[member])),
            fpir=float(np.mean(run.found_anyone[~member])),
            work=run.work,
            first_search_ms=1000 * run.first_seconds,
            median_search_ms=1000 * run.median_seconds,
            batch_searches_per_second=len(self._probes) / run.batch_seconds,
        )
