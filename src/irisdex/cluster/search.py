"""Searching every shard as a part of the whole gallery, and merging what they find.

Each shard is given the whole's impostor model, size and pinned threshold. It then
decides each pair as one gallery would, and merging is only a matter of order.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from irisdex.cluster.shard import Shard, SharedSelection, Training, UnknownSelectionError
from irisdex.cluster.state import State
from irisdex.cluster.workers import Task
from irisdex.gallery import Results, Selection, Verification
from irisdex.gallery.request import Request, Wanted
from irisdex.gallery.results import Answer
from irisdex.templates import Templates

_BITS_A_TASK = 1024 * 20 * 512
_BRIEF_PROBES = 16  # enough for one person's two eyes under every flip


def shard_options(state: State, request: Request) -> dict[str, Any]:
    """The keyword arguments under which a shard decides as the whole gallery does."""
    return {
        "threshold": request.fixed(state.register.pinned),
        "max_shift": request.max_shift,
        "normalise": request.normalise,
        "false_match_rate": request.false_match_rate,
        "model": request.model or (None if state.register.shape is None else state.model),
    }


def verify(state: State, id: str, probes: Templates, request: Request) -> Verification:
    """One person's templates are quicker to read from the storage than to ask a worker for."""
    state.require_kind(probes)
    shard = state.home(id)
    with shard.open() as gallery:
        answer = gallery.verify(id, probes, **shard_options(state, request))
    return replace(answer, match=answer.match._replace(slot=shard.outer(answer.match.slot)))


@dataclass
class _Divided:
    """A selection's part in each shard, by the shard's number, and its templates there."""

    token: str
    parts: dict[int, Selection]
    sizes: dict[Shard, int] = field(default_factory=dict)


class _ProbeBatch(NamedTuple):
    """The probes of one task: their positions, and the answers that they give."""

    probes: Templates
    groups: NDArray[np.uint64] | None
    positions: list[int]
    answers: range


class ShardedSearcher:
    """One sharded gallery's searches, and what it keeps between them."""

    def __init__(self) -> None:
        self.training: Training | None = None
        self._divided = WeakKeyDictionary[Selection, _Divided]()

    def sizes(self, state: State, selection: Selection | None) -> dict[Shard, int]:
        """How many of its templates each shard has to search."""
        if selection is None:
            return {s: own.templates for s, own in zip(state.shards, state.survey(), strict=True)}
        divided = self._divide(state, selection)
        shards = [state.shards[number] for number in divided.parts]
        sizes = {shard: divided.sizes[shard] for shard in shards if shard in divided.sizes}
        stale = [shard for shard in shards if shard not in sizes]
        tasks = [
            Task(s.number, partial(s.size, SharedSelection(divided.token, divided.parts[s.number])))
            for s in stale
        ]
        sizes |= {stale[at]: size for at, size in state.workers.run_brief(tasks)}
        divided.sizes = sizes
        return sizes

    def search(
        self,
        state: State,
        probes: Templates,
        request: Request,
        wanted: Wanted,
        selection: Selection | None,
    ) -> Results:
        state.require_kind(probes)
        # The workers need only the bits.
        probes = probes.replace(eyes=None, names=None, quality=None, times=None, images=None)
        try:
            return self._search(state, probes, request, wanted, selection, in_full=False)
        except UnknownSelectionError:
            return self._search(state, probes, request, wanted, selection, in_full=True)

    def _divide(self, state: State, selection: Selection) -> _Divided:
        if (divided := self._divided.get(selection)) is None:
            people: dict[Shard, Any] = dict.fromkeys(state.shards)
            if selection.ids is not None:
                # With nobody to search, one shard must still say which probes are unusable.
                people = state.divide(list(selection.ids)) or {state.shards[0]: []}
            parts = {s.number: Selection(ids, selection.conditions) for s, ids in people.items()}
            divided = self._divided[selection] = _Divided(os.urandom(16).hex(), parts)
        return divided

    def _search(
        self,
        state: State,
        probes: Templates,
        request: Request,
        wanted: Wanted,
        selection: Selection | None,
        in_full: bool,
    ) -> Results:
        sizes, batches = self.sizes(state, selection), list(_batches(probes, wanted))
        searched, plan = sum(sizes.values()), [(b, shard) for b in batches for shard in sizes]
        threads = state.workers.threads(recent=True).values()
        share = min(max(sum(threads) // len(plan), 1), min(threads))
        options = shard_options(state, request) | {
            "k": wanted.k,
            "method": request.method,
            "threads": request.threads or share,
            "comparisons": request.comparisons or searched,
            "false_identification_rate": request.false_identification_rate,
        }
        if wanted.ranked:
            deciding = "threshold", "normalise", "false_match_rate", "false_identification_rate"
            options = {name: value for name, value in options.items() if name not in deciding}
        training = self.training if request.method == "incremental" else None

        def task(batch: _ProbeBatch, shard: Shard) -> Task:
            shared = None
            if selection is not None:
                divided = self._divide(state, selection)
                part = divided.parts[shard.number] if in_full else None
                shared = SharedSelection(divided.token, part)
            own = options | {"groups": batch.groups}
            call = partial(shard.search, batch.probes, wanted.ranked, shared, training, own)
            return Task(shard.number, call)

        tasks = (task(batch, shard) for batch, shard in plan)
        brief = len(probes) <= _BRIEF_PROBES
        finished = state.workers.run_brief(list(tasks)) if brief else state.workers.run(tasks)
        answers = [Answer([], []) for _ in range(wanted.answers(len(probes)))]
        errors: dict[int, str] = {}
        threshold, strength, work = 1.0, 0.0, 0.0
        for done, (position, results) in enumerate(finished, 1):
            batch, shard = plan[position]
            errors |= {batch.answers[at]: why for at, why in results.errors.items()}
            _merge(answers, results, batch, wanted)
            threshold, strength = min(threshold, results.threshold), max(strength, results.strength)
            work += results.work * sizes[shard] * len(batch.positions)
            if request.progress:
                request.progress(done, len(plan))
        work /= max(searched * len(probes), 1)
        errors = dict(sorted(errors.items()))
        return Results(answers, errors, threshold, strength, work)


def _batches(probes: Templates, wanted: Wanted) -> Iterator[_ProbeBatch]:
    """At least one batch. The probes of one answer stay together."""
    step = max(_BITS_A_TASK // (probes.shape[0] * probes.shape[1]), 1)
    count, groups = wanted.answers(len(probes)), wanted.groups
    if len(probes) <= step:
        yield _ProbeBatch(probes, groups, list(range(len(probes))), range(count))
        return
    answer_of = np.arange(len(probes)) if groups is None else groups.astype(np.intp)
    order = np.argsort(answer_of, kind="stable")
    step = max(step * count // len(probes), 1)  # in answers, from here on
    firsts = range(0, count, step)
    parts = np.split(order, np.searchsorted(answer_of[order], firsts[1:]))
    for first, part in zip(firsts, parts, strict=True):
        answers = range(first, min(first + step, count))
        yield _ProbeBatch(
            probes[part], None if groups is None else groups[part], part.tolist(), answers
        )


def _merge(answers: list[Answer], results: Results, batch: _ProbeBatch, wanted: Wanted) -> None:
    """Add one shard's `results` for `batch` to the `answers`."""
    for at, place in enumerate(batch.answers):
        if at not in results.errors and (results[at] or results.possible[at]):
            matches, possible = (
                [*old, *(match._replace(probe=batch.positions[match.probe]) for match in new[at])]
                for old, new in zip(answers[place], (results, results.possible), strict=True)
            )
            answers[place] = Answer.of(matches, possible, wanted.k, wanted.ranked)
