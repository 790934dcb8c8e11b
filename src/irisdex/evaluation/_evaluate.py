"""Runs every part of an evaluation."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import irisdex
from irisdex import Gallery, InputError, Templates
from irisdex._checks import fraction, whole
from irisdex.evaluation._identification import Protocol, Ranking
from irisdex.evaluation._labels import Links, find_suspects
from irisdex.evaluation._methods import Trial
from irisdex.evaluation._pairs import PairCounter
from irisdex.evaluation._study import Study
from irisdex.evaluation.results import Dataset, Evaluation, Failure, Settings
from irisdex.gallery import METHODS

MAX_DISTRACTORS = 10_000_000


def evaluate(
    ids: Iterable[str],
    templates: Templates,
    *,
    refused: Iterable[tuple[str, str]] = (),
    threshold: float | None = None,
    max_shift: int | None = None,
    normalise: bool = True,
    methods: Iterable[str] = METHODS,
    distractors: int = 0,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Evaluation:
    """Measure error rates, label errors and search speed on labelled templates.

    Parameters
    ----------
    ids : one str a template
        Whose each template is. With its eye, from `templates.eyes` or else from a name such as
        ``PERSON/L/1.png``, this gives its class.
    templates : Templates
        At most 250,000. The first of each class is the one enrolled. Their `names`, if any,
        appear in the result.
    refused : (name, reason) pairs
        The captures that gave no template, for the failure-to-acquire rate.
    threshold : float, optional
        The highest score that matches; by default that of a gallery of the people enrolled.
    max_shift, normalise, threads
        As in `Gallery.identify`. ``normalise=False`` needs a `threshold`.
    methods : names of `Gallery.identify` methods
        Those to measure; all by default.
    distractors : int
        Spliced codes to add to the gallery that the methods search, to see them at scale.
    progress : callable, optional
        Called with (done, total), in comparisons.
    """
    chosen = _known_methods(methods)
    distractors = whole("distractors", distractors, 0, MAX_DISTRACTORS)
    max_shift = None if max_shift is None else whole("max_shift", max_shift, 0)
    threads = None if threads is None else whole("threads", threads, 1)
    if threshold is not None:
        threshold = fraction("threshold", threshold)
    elif not normalise:
        raise InputError("plain distances have no default threshold: give one")
    try:
        failures = [Failure(str(name), str(reason)) for name, reason in refused]
    except (TypeError, ValueError) as error:
        raise InputError(f"refused must hold (name, reason) pairs: {error}") from error

    study = Study(ids, templates, max_shift, bool(normalise), threads)
    protocol = Protocol(study)
    failure_rate = len(failures) / (len(failures) + len(study))
    with Gallery() as gallery:
        trial = Trial(study, protocol, gallery, distractors)
        cut = trial.default_threshold() if threshold is None else threshold
        done = 0
        total = len(study) * (len(study) - 1) // 2 + trial.cost(chosen)

        def advance(comparisons: int) -> None:
            nonlocal done
            done += comparisons
            if progress is not None:
                progress(done, total)

        pairs, ranking, links = PairCounter(study), Ranking(study, protocol), Links(study, cut)
        for tile in study.tiles():
            pairs.add(tile)
            ranking.add(tile)
            links.add(tile)
            advance(int(tile.counted.sum()))
        searches = trial.run(chosen, threshold, advance)

    dataset = Dataset(
        people=len({person for person, _ in study.classes}),
        classes=len(study.classes),
        templates=len(study),
        shape=templates.shape,
        encoder=templates.encoder,
        failure_to_acquire=failure_rate,
        refused=failures,
        unusable=study.unusable,
    )
    settings = Settings(
        irisdex.__version__, irisdex.kernel(), threads, study.max_shift, study.normalise
    )
    return Evaluation(
        dataset,
        settings,
        pairs.figures(cut, 1 - failure_rate),
        ranking.closed_set(),
        ranking.open_set(cut),
        searches,
        find_suspects(study, links, cut),
    )


def _known_methods(methods: Iterable[str]) -> list[str]:
    several = isinstance(methods, Iterable) and not isinstance(methods, str)
    names = list(methods) if several else [methods]
    for name in names:
        if name not in METHODS:
            raise InputError(f"a method must be one of {', '.join(METHODS)}, got {name!r}")
    return list(dict.fromkeys(map(str, names)))
