"""Searching every shard at the whole gallery's threshold, and merging what they find."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from irisdex.cluster.shard import Shard, Training
from irisdex.cluster.state import State
from irisdex.cluster.workers import Task
from irisdex.gallery import Results, Verification
from irisdex.gallery.request import Request, Wanted, require_enrolled
from irisdex.gallery.results import Answer
from irisdex.templates import Templates

_BITS_A_TASK = 1024 * 20 * 512
_BRIEF_PROBES = 16


def options(request: Request, threads: int) -> dict[str, Any]:
    """Keyword arguments for a shard's search, once threshold and shift range are settled."""
    names = ("threshold", "max_shift", "method", "normalise")
    return {name: getattr(request, name) for name in names} | {"threads": threads}


def identify(
    state: State,
    probes: Templates,
    request: Request,
    wanted: Wanted,
    among: Sequence[str] | None,
    training: Training | None,
) -> Results:
    state.require_kind(probes)
    # With nobody to search, one shard must still say which probes are unusable.
    parts = state.divide(among) or {state.shards[0]: []}
    if among is not None:
        counts = state.counts(among)
        require_enrolled(among, {id for part in counts.values() for id in part})
        sizes = {shard: sum(part.values()) for shard, part in counts.items()}
    else:
        sizes = {
            shard: info.templates for shard, info in zip(state.shards, state.infos, strict=True)
        }
    searched = sum(sizes.values())
    request = state.shifted(request, probes)
    fuse = wanted.groups is not None

    rows, cols = probes.shape
    step = max(len(probes) if fuse else _BITS_A_TASK // (rows * cols), 1)
    plan = [(start, shard) for start in range(0, max(len(probes), 1), step) for shard in parts]
    batches = {start: probes[start : start + step] for start, _ in plan[:: len(parts)]}
    threads = state.workers.threads(recent=True)
    share = min(max(sum(threads.values()) // len(plan), 1), min(threads.values()))
    common = options(request, request.threads or share) | {
        "k": wanted.k,
        "groups": wanted.groups,
        "model": request.model or (state.model.model() if state.size else None),
        "comparisons": request.comparisons or searched,
    }
    if wanted.ranked:
        del common["threshold"], common["normalise"]
    else:
        common["threshold"] = request.fixed(state.register.pinned)
        common["false_identification_rate"] = request.false_identification_rate
        common["false_match_rate"] = request.false_match_rate

    def task(start: int, shard: Shard) -> Task:
        batch, own = batches[start], common | {"among": parts[shard]}
        return Task(shard.number, partial(shard.identify, batch, training, own))

    tasks = itertools.starmap(task, plan)
    brief = len(probes) <= _BRIEF_PROBES
    answers = state.workers.run_brief(list(tasks)) if brief else state.workers.run(tasks)
    found = [Answer([], []) for _ in range(wanted.answers(len(probes)))]
    errors: dict[int, str] = {}
    work = 0.0
    for done, (position, results) in enumerate(answers, 1):
        start, shard = plan[position]
        errors |= {start + at: why for at, why in results.errors.items()}
        for at in range(len(results)):
            if at not in results.errors:
                matches, possible = (
                    [*old, *(match._replace(probe=start + match.probe) for match in new[at])]
                    for old, new in zip(found[start + at], (results, results.possible), strict=True)
                )
                found[start + at] = Answer.of(matches, possible, wanted.k, wanted.ranked)
        work += results.work * sizes.get(shard, 0) * len(batches[start])
        if request.progress:
            request.progress(done, len(plan))
    return Results(
        found,
        dict(sorted(errors.items())),
        results.threshold,
        results.strength,
        work / max(searched * len(probes), 1),
    )


def verify(state: State, id: str, probes: Templates, request: Request) -> Verification:
    """One person's templates are quicker to read from the storage than to ask a worker for."""
    state.require_kind(probes)
    shard, request = state.home(id), state.shifted(request, probes)
    with shard.open() as gallery:
        answer = gallery.verify(
            id,
            probes,
            threshold=request.fixed(state.register.pinned),
            max_shift=request.max_shift,
            normalise=request.normalise,
            false_match_rate=request.false_match_rate,
            model=request.model or state.model.model(),
        )
    return replace(answer, match=answer.match._replace(slot=shard.outer(answer.match.slot)))
