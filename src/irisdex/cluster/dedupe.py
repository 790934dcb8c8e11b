"""All pairs within and across shards, in units of work that survive an interruption."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from irisdex import _core
from irisdex.cluster.register import WORK
from irisdex.cluster.shard import Shard
from irisdex.cluster.workers import Task, Workers
from irisdex.gallery import Capture, Pair
from irisdex.gallery.folders import create_private, reporting
from irisdex.gallery.request import Progress

PAIRS_A_UNIT = 1_000_000_000  # some seconds
_MOST_UNITS = 250_000  # past this, units grow instead


class _Unit(NamedTuple):
    """The templates in `slots` of one shard, against another shard or its own later ones."""

    source: int
    slots: range
    target: int
    home: int  # the shard whose worker does it
    pairs: int


def find_pairs(
    workers: Workers,
    shards: Sequence[Shard],
    sizes: Sequence[int],
    slots: range,
    options: dict[str, Any],
    progress: Progress | None,
) -> list[Pair]:
    """`sizes` are the shards' numbers of slots, and `options` those of `Gallery.duplicates`."""
    units = list(_units(shards, sizes, slots))
    state = [(shard.identity, shard.revision) for shard in shards]
    question = state, units, sorted((options | {"threads": None}).items())
    name = f"dedupe-{hashlib.sha256(repr(question).encode()).hexdigest()[:32]}.jsonl"
    with _journal(shards[0].folder / WORK / name) as (found, note):
        left = [at for at in range(len(units)) if at not in found]
        total = sum(unit.pairs for unit in units)
        done = total - sum(units[at].pairs for at in left)
        tasks = (
            Task(home, partial(shards[target].pairs, shards[source], part, options))
            for source, part, target, home, _ in map(units.__getitem__, left)
        )
        for position, pairs in workers.run(tasks):
            at = left[position]
            note(at, pairs)
            found[at] = pairs
            done += units[at].pairs
            if progress:
                progress(done, total)
    return [pair for pairs in found.values() for pair in pairs]


def _units(shards: Sequence[Shard], sizes: Sequence[int], slots: range) -> Iterator[_Unit]:
    """Neighbouring units go to different workers, and all shards get equal shares."""
    count, longest = len(shards), max(*sizes, 1)
    pairs = max(PAIRS_A_UNIT, sum(sizes) ** 2 // 2 // _MOST_UNITS)
    step = max(pairs // longest // _core.BLOCK, 1) * _core.BLOCK
    for apart in range(count // 2 + 1):
        for start in range(0, longest, step):
            for target in range(count):
                source = (target + apart) % count
                home = target
                if 2 * apart == count:  # opposite shards meet twice on the way round
                    if source > target:
                        continue
                    home = (source, target)[start // step % 2]
                wanted = shards[source].inner(slots)
                part = range(
                    max(start, wanted.start), min(start + step, wanted.stop, sizes[source])
                )
                others = sizes[target] - (0 if apart else (part.start + part.stop) // 2)
                if part and sizes[target]:
                    yield _Unit(source, part, target, home, len(part) * max(others, 1))


@contextmanager
def _journal(
    path: Path,
) -> Iterator[tuple[dict[int, list[Pair]], Callable[[int, list[Pair]], None]]]:
    """The units that earlier runs finished, and a way to note more. Success removes the file."""
    found: dict[int, list[Pair]] = {}
    with suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # a torn line: that unit is done again
                at, pairs = json.loads(line)
                found[at] = [
                    Pair(*pair[:4], *map(Capture._make, pair[4:6]), *pair[6:]) for pair in pairs
                ]
    with ExitStack() as stack:
        file = None
        with suppress(OSError):  # a gallery on read-only storage is searched all the same
            file = stack.enter_context(FileIO(create_private(path, os.O_WRONLY | os.O_APPEND), "a"))

        def note(at: int, pairs: list[Pair]) -> None:
            if file:
                with reporting(path, "written"):
                    file.write(b"\n" + json.dumps([at, pairs]).encode())

        yield found, note
    if file:
        path.unlink(missing_ok=True)
