"""Many people's searches as one call of the gallery."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from irisdex.errors import UnusableTemplateError
from irisdex.gallery import Selection
from irisdex.gallery.base import BaseGallery
from irisdex.gallery.ledger import Act
from irisdex.gallery.results import Answer
from irisdex.registrar.audit import TrailingLog
from irisdex.templates import Templates


class Search(NamedTuple):
    """Who is the one person whose captures `probes` are? The options are `Gallery.identify`'s.

    Attributes
    ----------
    actor : who asks, for the audit log
    candidates : give the `k` likeliest people, whether or not they match
    strict : decide as if everyone were searched, so that a filter cannot loosen the decision
    about : the id that the probes are known to have, for the audit log
    """

    actor: str
    probes: Templates
    k: int | None = 10
    candidates: bool = False
    among: Sequence[str] | Selection | None = None
    where: Mapping[str, Any] | None = None
    threshold: float | None = None
    false_identification_rate: float | None = None
    strict: bool = False
    about: str | None = None

    @property
    def options(self) -> tuple[object, ...]:
        """Equal for searches that can be one call."""
        where = repr(self.where)  # since 1 == True
        narrowed = self.among is not None or self.where is not None
        decision = self.threshold, self.false_identification_rate, self.strict and narrowed
        return self.k, self.candidates, self.among, where, decision


def search_all(
    gallery: BaseGallery, log: TrailingLog, searches: list[Search]
) -> list[Answer | Exception]:
    alike: list[list[int]] = []
    for at, search in enumerate(searches):
        same = next((each for each in alike if searches[each[0]].options == search.options), None)
        if same is None:
            alike.append([at])
        else:
            same.append(at)
    found: dict[int, Answer | Exception] = {}
    for positions in alike:
        answers = _search_alike(gallery, [searches[at] for at in positions])
        found |= zip(positions, answers, strict=True)
    log.add([_act(search, found[at]) for at, search in enumerate(searches)])
    return [found[at] for at in range(len(searches))]


def within_shift_range(gallery: BaseGallery, templates: Templates) -> Templates:
    """An uploaded template must not widen the range of shifts for everyone else."""
    return templates.replace(max_shift=gallery.max_shift) if gallery.size() else templates


def _search_alike(gallery: BaseGallery, searches: list[Search]) -> list[Answer | Exception]:
    first = searches[0]
    probes = Templates.concatenate(each.probes for each in searches)
    options: dict[str, Any] = {
        "max_shift": gallery.max_shift,
        "among": first.among,
        "where": first.where,
        "groups": [at for at, each in enumerate(searches) for _ in range(len(each.probes))],
    }
    if first.strict and (first.among is not None or first.where is not None):
        options["comparisons"] = max(gallery.size(), 1)
    if first.candidates:
        results = gallery.candidates(probes, first.k or 50, **options)
    else:
        rate = first.false_identification_rate
        results = gallery.identify(
            probes, first.k, first.threshold, false_identification_rate=rate, **options
        )
    return [
        UnusableTemplateError(results.errors[at])
        if at in results.errors
        else Answer(results[at], results.possible[at])
        for at in range(len(searches))
    ]


def _act(search: Search, answer: Answer | Exception) -> Act:
    action = "candidates" if search.candidates else "identify"
    people = [] if search.about is None else [search.about]
    if isinstance(answer, Exception):
        return Act(search.actor, action, "unusable", people)
    outcome = "match" if answer.matches else "possible" if answer.possible else "no-match"
    people += [match.id for match in (*answer.matches, *answer.possible)]
    return Act(search.actor, action, "done" if search.candidates else outcome, people)
