"""Checking a gallery, and reading whatever of it is intact."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import compress

import numpy as np

from irisdex import _core
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery.ids import keys_of, listing
from irisdex.gallery.request import Progress
from irisdex.gallery.results import Report
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.catalogue import Query
from irisdex.gallery.storage.settings import FORMAT, Settings
from irisdex.gallery.storage.slots import Slots, runs, slots_of
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import CaptureRow, Tables

_FAULTS = {
    "lost": "templates are lost of",
    "image": "kept images are lost of",
    "index": "the index is damaged of",
}


def check(store: Store, progress: Progress | None) -> Report:
    settings = store.settings
    problems = store.arrays.problems(settings) + list(_catalogue_problems(store, settings))
    faults: dict[int, tuple[str, str]] = {}  # by slot: the id, and a key of _FAULTS

    def survey(
        state: Tables, slots: Slots, lenient: bool = False
    ) -> tuple[list[CaptureRow], list[str]]:
        rows = state.salvage(slots) if lenient else state.in_slots(slots)
        return rows, _faults(store, state, rows) if rows else []

    named = np.zeros(0, bool)  # for each slot, whether a row says whose it is
    size, done = reading.step_for(settings, images=True), 0
    steps = reading.follow(store, survey, size=size, fallback=partial(survey, lenient=True))
    for settings, slots, (rows, found) in steps:
        if len(named) < settings.slots:
            named = np.pad(named, (0, 2 * settings.slots - len(named)))
        # A slot comes again if it has changed meanwhile, and then only this step counts.
        named[slots] = False
        named[slots_of(rows)] = True
        for slot in faults.keys() & slots.tolist():
            del faults[slot]
        faults |= {row.slot: (row.id, kind) for row, kind in zip(rows, found, strict=True) if kind}
        if progress:
            done = min(done + len(slots), settings.slots)
            progress(done, settings.slots)
    people = {kind: sorted({id for id, k in faults.values() if k == kind}) for kind in _FAULTS}
    problems += [f"{_FAULTS[kind]}: {listing(ids)}" for kind, ids in people.items() if ids]
    if unnamed := settings.templates - int(named.sum()):
        problems.append(f"templates whose id is lost: {unnamed:,}")
    readable = int(named.sum()) - sum(kind == "lost" for _, kind in faults.values())
    affected = sorted({id for id, _ in faults.values()})
    return Report(readable, problems, people["lost"], affected, unnamed, people["image"])


def _faults(store: Store, state: Tables, rows: list[CaptureRow]) -> list[str]:
    """A key of `_FAULTS` for each row, or nothing."""
    settings, slots = state.settings, slots_of(rows)
    _, intact, searchable = reading.bits_of(store, settings, rows)
    with suppress(DamagedGalleryError):  # a file is cut off, which is reported by itself
        index = store.snapshot(state).index
        assert index is not None
        for start, stop in runs(slots):
            searchable[start:stop] &= index.check(int(slots[start]), stop - start) == _core.INTACT
        keys = keys_of([row.id for row in rows], settings.salt)
        searchable &= store.arrays.entries(settings)["key"][slots] == keys
    faults = np.where(searchable, "", "index").astype("U5")
    faults[[reading.image_of(store, row) == b"" for row in rows]] = "image"
    faults[~intact] = "lost"
    return list(faults.tolist())


def _catalogue_problems(store: Store, settings: Settings) -> Iterator[str]:
    """Read all of each copy by itself, since other reads pass over a damaged one."""
    last = max(settings.slots, settings.last_attributes, settings.last_erasure, 1)
    queries: list[Query[None]] = [Tables.audit]
    queries += [partial(_audit_rows, numbers) for numbers in reading.pieces(range(last))]
    # A crash may have left the second copy unwritten, and the next writer will see to it.
    wanted = [True, settings.format == FORMAT and not store.was_interrupted()]
    for copy in compress(store.catalogue.copies, wanted):
        try:
            for query in queries:
                store.catalogue.read_copy(copy, query)
        except GalleryError as error:
            yield f"{copy.path}: {str(error).removeprefix(f'{copy.path}: ')}"


def _audit_rows(numbers: range, state: Tables) -> None:
    rows = state.in_slots(np.array(numbers, np.uint64))
    if not state.are_indexed(rows):
        raise DamagedGalleryError("its index of ids is damaged")
    state.audit_records(numbers)
