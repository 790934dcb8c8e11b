"""Finding the ids that share an eye, within one gallery or between two.

It goes one block of slots at a time. Within a gallery, the C index pairs each of the block's
templates with all later ones. Flipped captures, and another gallery's, are not in the index, so
those people are searched for as probes: each person once, in the block of their first slot.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex import _core, flips
from irisdex.gallery.request import Progress, Request, stage
from irisdex.gallery.results import Capture, Duplicates
from irisdex.gallery.searching import answers, scanning
from irisdex.gallery.searching.search import Searcher, require_kind
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.store import Snapshot, Store
from irisdex.gallery.storage.tables import CaptureRow, Tables
from irisdex.templates import Templates


class _People(NamedTuple):
    """All the templates of some people, person after person."""

    rows: list[CaptureRow]
    templates: Templates
    groups: NDArray[np.uint64]


def find_pairs(
    searched: Searcher, other: Searcher | None, slots: range, request: Request
) -> Duplicates:
    """The pairs whose earlier template is in `slots`; with `other`, whose template there is."""
    settings, source = searched.store.settings, (other or searched).store
    theirs = source.settings if other else settings
    if request.max_shift is None and settings.shape is not None:
        request = request._replace(max_shift=max(settings.max_shift, theirs.max_shift))
    count = settings.templates * (theirs.templates if other else (settings.templates - 1) / 2)
    request = request._replace(comparisons=request.comparisons or max(count, 1))
    latest, threshold = searched.threshold(request)
    if request.fixed(latest.pinned) is not None:
        request = request.at(threshold)
    request = request._replace(model=request.model or searched.model())

    sample = searched.sample() if request.flips else None
    variants = [] if sample is None else flips.variants(sample)
    run = _Run(searched.store, source, request, len(variants))
    stop = min(slots.stop, theirs.slots) if settings.people > (0 if other else 1) else 0
    steps = list(_blocks(slots.start, stop))
    pairs = [_pairs_of(step, settings.slots, within=other is None) for step in steps]
    parts, done, total = [Duplicates([], threshold)], 0, sum(pairs)
    for step, own in zip(steps, pairs, strict=True):
        people = source.read(partial(_people_from, source, step)) if variants or other else None
        progress = stage(request.progress, done, own, total)
        for number, variant in enumerate((None, *variants)):
            share = stage(progress, number * own, own, (1 + len(variants)) * own)
            if variant is None and other is None:
                parts.append(run.among_stored(step, share))
            elif people is not None:
                parts.append(run.as_probes(people, variant, step, share))
            if share:
                share(1, 1)
        done += own
    found = Duplicates.merge(parts)
    found.threshold = threshold
    return found


def _blocks(start: int, stop: int) -> Iterator[range]:
    """Steps end where blocks do, so that no result depends on how a caller cuts the slots."""
    while start < stop:
        end = min(start - start % _core.BLOCK + _core.BLOCK, stop)
        yield range(start, end)
        start = end


def _pairs_of(step: range, slots: int, within: bool) -> int:
    """How many pairs a step compares, in a gallery of so many slots."""
    if not within:
        return len(step) * slots
    return math.comb(slots - step.start, 2) - math.comb(max(slots - step.stop, 0), 2)


def _first_slots(rows: list[CaptureRow]) -> dict[str, int]:
    first: dict[str, int] = {}
    for row in rows:
        first[row.id] = min(first.get(row.id, row.slot), row.slot)
    return first


def _people_from(store: Store, slots: range, state: Tables) -> _People | None:
    """Those whose first slot is among `slots`."""
    present = state.in_slots(np.arange(slots.start, slots.stop, dtype=np.uint64))
    rows = state.of_people(list({row.id for row in present}))
    first = _first_slots(rows)
    rows = [row for row in rows if first[row.id] in slots]
    if not rows:
        return None
    rows.sort(key=lambda row: (first[row.id], row.slot))
    groups = np.unique([first[row.id] for row in rows], return_inverse=True)[1]
    return _People(rows, reading.templates_of(store, state.settings, rows), groups.astype("u8"))


class _Run:
    """The searches of one call, whose request has its model, shift range and pairs settled."""

    def __init__(self, searched: Store, source: Store, request: Request, variants: int) -> None:
        self._searched, self._within = searched, source is searched
        self._request, self._variants = request, variants

    def among_stored(self, slots: range, progress: Progress | None) -> Duplicates:
        def search(snapshot: Snapshot) -> _core.Found:
            assert snapshot.index is not None
            self._searched.arrays.read_ahead(True)
            options = self._request.options(None, progress=progress)
            return snapshot.index.duplicates(slots.start, len(slots), options)

        found, captures = scanning.pairs(self._searched, search, ("probe", "slot"))
        return answers.duplicates_of(found, captures, captures)

    def as_probes(
        self,
        people: _People,
        variant: flips.Variant | None,
        slots: range,
        progress: Progress | None,
    ) -> Duplicates:
        probes = people.templates if variant is None else variant(people.templates)
        pairs = self._request.comparisons or 1
        if variant is not None:
            pairs *= self._variants / flips.SHARE_OF_ERRORS

        def search(snapshot: Snapshot) -> _core.Found:
            assert snapshot.index is not None
            require_kind(snapshot.settings, probes)
            later = _from_block_on(slots.start, snapshot.settings.slots) if self._within else None
            options = self._request.options(
                None, groups=people.groups, pairs=pairs, selection=later, progress=progress
            )
            return snapshot.index.search(probes, options)

        found, captures = scanning.pairs(self._searched, search, ("slot",))
        if variant is not None:
            # A threshold says nothing of the further chances that flips give a stranger.
            strong = found.matches["strength"] >= found.strength
            found = found._replace(matches=found.matches[strong])
        own = dict(enumerate(row.capture for row in people.rows))
        found = self._new_pairs(found, own, captures, _first_slots(people.rows))
        return answers.duplicates_of(found, own, captures, variant)

    def _new_pairs(
        self,
        found: _core.Found,
        probes: dict[int, Capture],
        captures: dict[int, Capture],
        first_slots: dict[str, int],
    ) -> _core.Found:
        """Less a person's hits on themselves, and on earlier people, who have searched for them."""
        ids = [capture.id for capture in captures.values()] if self._within else []
        theirs = _first_slots(reading.captures_of(self._searched, ids))

        def new(hits: NDArray[np.void]) -> NDArray[np.void]:
            keep = []
            for probe, slot in hits[["probe", "slot"]].tolist():
                one, other = probes[probe].id, captures[slot].id
                is_later = not self._within or theirs.get(other, -1) > first_slots[one]
                keep.append(one != other and is_later)
            return np.compress(keep, hits)

        return found._replace(matches=new(found.matches), possible=new(found.possible))


def _from_block_on(slot: int, slots: int) -> NDArray[np.uint64]:
    """A selection of all slots but those of the blocks before this slot's."""
    words = np.full(-(-slots // 64), np.iinfo(np.uint64).max, np.uint64)
    words[: (slot - slot % _core.BLOCK) // 64] = 0
    return words
