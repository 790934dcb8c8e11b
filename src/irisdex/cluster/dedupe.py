"""All pairs within and across shards, in units of work that survive an interruption."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from irisdex import _core
from irisdex.cluster.register import WORK
from irisdex.cluster.search import shard_options
from irisdex.cluster.shard import Shard
from irisdex.cluster.state import State
from irisdex.cluster.workers import Task
from irisdex.gallery import Capture, Duplicates, Pair
from irisdex.gallery.request import Request
from irisdex.gallery.storage.folders import create_private, reporting

PAIRS_A_UNIT = 1_000_000_000  # some seconds
_MOST_UNITS = 250_000  # past this, units grow instead


class _Unit(NamedTuple):
    """The templates in `slots` of one shard, against another shard or its own later ones."""

    source: int
    slots: range
    target: int
    home: int  # the shard whose worker does it
    pairs: int


def duplicates(state: State, request: Request, slots: range) -> Duplicates:
    """`Gallery.duplicates` of all shards together."""
    shards, pairs = state.shards, request.comparisons or max(math.comb(state.size, 2), 1)
    options: dict[str, Any] = shard_options(state, request) | {
        "max_shift": state.shift_range(request.max_shift),
        "method": request.method,
        "flips": request.flips,
        "comparisons": pairs,
        "false_identification_rate": request.false_identification_rate,
    }
    units = list(_units(shards, [survey.slots for survey in state.survey()], slots))
    # With nothing to compare, a shard must still say what the threshold is.
    first = state.any_shard().number
    units = units or [_Unit(first, range(0), first, first, 0)]
    model = options["model"] and options["model"].figures
    question = state.register.identity, state.register.revisions, units, options, model
    name = f"dedupe-{hashlib.sha256(repr(question).encode()).hexdigest()[:32]}.jsonl"
    options["threads"] = request.threads or 1
    with _journal(state.folder / WORK / name) as (found, note):
        left = [at for at in range(len(units)) if at not in found]
        total = sum(unit.pairs for unit in units)
        done = total - sum(units[at].pairs for at in left)
        tasks = (
            Task(home, partial(shards[target].duplicates, shards[source], part, options))
            for source, part, target, home, _ in map(units.__getitem__, left)
        )
        for position, part in state.workers.run(tasks):
            at = left[position]
            note(at, part)
            found[at] = part
            done += units[at].pairs
            if request.progress:
                request.progress(done, total)
    return Duplicates.merge(found.values())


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
) -> Iterator[tuple[dict[int, Duplicates], Callable[[int, Duplicates], None]]]:
    """The units that earlier runs finished, and a way to note more. Success removes the file."""
    found: dict[int, Duplicates] = {}
    with suppress(FileNotFoundError), path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # a torn line: that unit is done again
                at, pairs, threshold, possible = json.loads(line)
                found[at] = Duplicates(map(_pair, pairs), threshold, map(_pair, possible))
    with ExitStack() as stack:
        file = None
        with suppress(OSError):  # a gallery on read-only storage is searched all the same
            file = stack.enter_context(FileIO(create_private(path, os.O_WRONLY | os.O_APPEND), "a"))

        def note(at: int, pairs: Duplicates) -> None:
            if file:
                with reporting(path, "written"):
                    line = json.dumps([at, pairs, pairs.threshold, pairs.possible])
                    file.write(b"\n" + line.encode())

        yield found, note
    if file:
        path.unlink(missing_ok=True)


def _pair(fields: list[Any]) -> Pair:
    pair = Pair(*fields)
    first, second = Capture(*pair.first_capture), Capture(*pair.second_capture)
    return pair._replace(first_capture=first, second_capture=second)
