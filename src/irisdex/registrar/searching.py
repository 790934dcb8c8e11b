"""Many people's searches as one call of the gallery."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

from irisdex.errors import InputError, UnusableTemplateError
from irisdex.gallery import Selection
from irisdex.gallery.base import BaseGallery
from irisdex.gallery.ledger import Act
from irisdex.gallery.results import Answer, Results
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
    without : answer as if these people were not enrolled. It goes with neither `candidates` nor
        `where`, and with `among` only as ids.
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
    without: Set[str] = frozenset()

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
    """Searches with equal `options`, as one call in which each one's probes are a group."""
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
    leaving_out = any(each.without for each in searches)
    selected = first.where is not None or isinstance(first.among, Selection)
    if leaving_out and (first.candidates or selected):
        raise InputError("without goes with neither candidates, where nor a Selection")
    if first.candidates:
        return _answers(gallery.candidates(probes, first.k or 50, **options))
    rate = first.false_identification_rate
    identify = partial(gallery.identify, threshold=first.threshold, false_identification_rate=rate)
    if not leaving_out:
        return _answers(identify(probes, first.k, **options))

    # The fewer the comparisons, the less a match needs. So the batch is searched as its smallest
    # search would be, and the few people whom a larger one finds are judged again at its own size.
    sizes = _sizes(gallery, searches)
    smallest = min(sizes)
    options["comparisons"] = smallest
    answers = _answers(identify(probes, None, **options))
    for at, (search, size, answer) in enumerate(zip(searches, sizes, answers, strict=True)):
        if isinstance(answer, Exception):
            continue
        matches = [match for match in answer.matches if match.id not in search.without]
        possible = [match for match in answer.possible if match.id not in search.without]
        if size > smallest and (matches or possible):
            ids = [match.id for match in matches + possible]
            own = within_shift_range(gallery, search.probes)
            again = identify(own, None, among=ids, fuse=True, comparisons=size)
            matches, possible = again[0], again.possible[0]
        answers[at] = Answer.of(matches, possible, search.k, ranked=False)
    return answers


def _sizes(gallery: BaseGallery, searches: list[Search]) -> list[int]:
    """How many templates each of some alike searches compares, once its `without` are left out."""
    first = searches[0]
    assert not isinstance(first.among, Selection)
    among = None if first.strict else first.among
    left_out = set[str]().union(*(each.without for each in searches))
    counts = gallery.counts(left_out if among is None else left_out.intersection(among))
    total = gallery.size(among)
    return [max(total - sum(counts.get(id, 0) for id in each.without), 1) for each in searches]


def _answers(results: Results) -> list[Answer | Exception]:
    return [
        UnusableTemplateError(results.errors[at])
        if at in results.errors
        else Answer(results[at], results.possible[at])
        for at in range(len(results))
    ]


def _act(search: Search, answer: Answer | Exception) -> Act:
    action = "candidates" if search.candidates else "identify"
    people = [] if search.about is None else [search.about]
    if isinstance(answer, Exception):
        return Act(search.actor, action, "unusable", people)
    if search.candidates:
        outcome = "done"
    elif answer.matches:
        outcome = "match"
    else:
        outcome = "possible" if answer.possible else "no-match"
    people += [match.id for match in (*answer.matches, *answer.possible)]
    return Act(search.actor, action, outcome, people)
