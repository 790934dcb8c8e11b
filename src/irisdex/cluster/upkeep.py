"""Checking and copying all shards. The caller keeps writers out meanwhile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from irisdex.cluster.register import REGISTER, REGISTER_COPY, damage_in
from irisdex.cluster.shard import Shard
from irisdex.cluster.state import State
from irisdex.cluster.workers import Task
from irisdex.gallery import Batch, Reencoding, Report
from irisdex.gallery.request import Progress
from irisdex.gallery.storage.folders import scratch
from irisdex.gallery.upkeep.exporting import Writer

if TYPE_CHECKING:
    from concurrent.futures import Executor


def check(state: State, progress: Progress | None) -> Report:
    reports = state.each(Shard.check, progress)
    problems = damage_in(state.folder / REGISTER, state.folder / REGISTER_COPY)
    for at, report in enumerate(reports):
        problems += (f"shard {at}: {text}" for text in report.problems)
    return Report(
        templates=sum(report.templates for report in reports),
        problems=problems,
        lost=sorted(id for report in reports for id in report.lost),
        affected=sorted(id for report in reports for id in report.affected),
        unnamed=sum(report.unnamed for report in reports),
        lost_images=sorted(id for report in reports for id in report.lost_images),
    )


def export(
    state: State, write: Writer, near: Path, skip_damaged: bool, progress: Progress | None
) -> int:
    if not skip_damaged:
        return write(_batches(state.shards, progress))
    with scratch(near) as folder:  # here, since the workers may not see this folder
        copies = state.shards_in(folder, state.register.for_copy())
        for shard, copy in zip(state.shards, copies, strict=True):
            shard.back_up(copy, skip_damaged=True)
        return write(_batches(copies, progress))


def back_up(state: State, draft: Path, skip_damaged: bool, progress: Progress | None) -> None:
    register = state.register.for_copy()
    copies = state.shards_in(draft, register)
    pairs = zip(state.shards, copies, strict=True)
    tasks = [Task(old.number, partial(old.back_up, new, skip_damaged)) for old, new in pairs]
    state.run(tasks, progress)
    for copy in copies:  # the workers may have seen another folder at this path
        copy.open().close()
    register.write(draft)


def reencode(
    state: State, draft: Path, encoder: str, executor: Executor | None, progress: Progress | None
) -> Reencoding:
    """Each shard on its worker, or all of them here if an `executor` is to encode."""
    register = replace(state.register.for_copy(), shape=None, encoder=None, pinned=None)
    copies = state.shards_in(draft, register)
    pairs = zip(state.shards, copies, strict=True)
    tasks = [Task(old.number, partial(old.reencode, new, encoder, executor)) for old, new in pairs]
    if executor is None:
        outcomes = state.run(tasks, progress)
    else:
        outcomes = []
        for task in tasks:
            outcomes.append(task.call())
            if progress:
                progress(len(outcomes), len(tasks))
    for copy in copies:
        with copy.open() as gallery:
            if gallery.shape is not None:
                register = replace(register, shape=gallery.shape, encoder=gallery.encoder)
    register.write(draft)
    return Reencoding(
        encoder,
        people=sum(outcome.people for outcome in outcomes),
        templates=sum(outcome.templates for outcome in outcomes),
        failed=tuple(failure for outcome in outcomes for failure in outcome.failed),
    )


def _batches(shards: Sequence[Shard], progress: Progress | None) -> Iterator[Batch]:
    for shard in shards:
        with shard.open() as gallery:
            yield from gallery.batches()
        if progress:
            progress(shard.number + 1, len(shards))
