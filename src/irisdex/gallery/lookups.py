"""Looking up what one gallery holds: ids, and a person's captures, templates and images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from irisdex.errors import InputError
from irisdex.gallery.ids import keys_of, tags_of
from irisdex.gallery.request import require_enrolled
from irisdex.gallery.results import Batch, Capture
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.slots import slots_of
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import CaptureRow, Tables
from irisdex.templates import Templates


def all_ids(store: Store) -> list[str]:
    """Sorted, and as of one moment."""
    owners: dict[int, str] = {}
    for _, slots, rows in reading.follow(store, lambda state, some: state.in_slots(some)):
        for slot in slots.tolist():  # a slot comes again if it has changed meanwhile
            owners.pop(slot, None)
        owners.update((row.slot, row.id) for row in rows)
    return sorted(set(owners.values()))


def page(store: Store, after: str | None, size: int) -> list[str]:
    """The next ids in the order of (tag, id), since the catalogue is indexed by tag."""

    def read(state: Tables) -> list[str]:
        start = (0, "")
        if after is not None:
            start = tags_of(keys_of([after], state.settings.salt))[0], after
        rows = state.with_tags(state.tags_from(start[0], size + 1))
        people = sorted({(row.tag, row.id) for row in rows})
        return [id for tag, id in people if (tag, id) > start]

    return store.read(read, by_id=True)[:size]


def captures(store: Store, id: str) -> list[Capture]:
    rows = reading.captures_of(store, [id])
    require_enrolled([id], {row.id for row in rows})
    return [row.capture for row in rows]


def templates(store: Store, id: str) -> Templates:
    def read(state: Tables) -> Templates | None:
        rows = state.of_people([id])
        return reading.templates_of(store, state.settings, rows) if rows else None

    while (found := store.read(read)) is None:
        captures(store, id)  # raises, unless the person has only just come
    return found


def image(store: Store, capture: Capture) -> bytes | None:
    def read(state: Tables) -> bytes | None:
        rows = [row for row in state.of_people([capture.id]) if row.capture == capture]
        if not rows:
            raise InputError(f"not in the gallery: {capture!r:.200}")
        images = reading.templates_of(store, state.settings, rows, images=True).images
        return images[0] if images else None

    return store.read(read)


def batches(
    store: Store, size: int | None, slots: range, among: list[str] | None, images: bool
) -> Iterator[Batch]:
    """A batch may be larger than one read, which must be short, and is then joined from several."""

    def read(some: Sequence[int], state: Tables) -> list[Batch]:
        rows = state.in_slots(np.array(some, np.uint64))
        wanted = [row for row in rows if people is None or row.id in people]
        return reading.batches_of(store, state, wanted, images)

    settings = store.settings
    people = None if among is None else set(among)
    chosen: Sequence[int] = range(slots.start, min(slots.stop, settings.slots))
    if among is not None:
        rows = reading.captures_of(store, among, confirm=False)
        chosen = sorted(row.slot for row in rows if row.slot in slots)
    step = reading.step_for(settings, images)
    for group in reading.pieces(chosen, size or step):
        parts = []
        for some in reading.pieces(group, step):
            parts += store.read(partial(read, some))
        yield from reading.joined(parts)


def stored_in(store: Store, rows: Sequence[CaptureRow]) -> Iterator[Batch]:
    """The templates of `rows`, a few at a time. Call it in the writer's turn."""
    settings = store.settings
    for some in reading.pieces(rows, reading.step_for(settings)):
        stored = reading.templates_of(store, settings, some)
        yield Batch([row.id for row in some], stored, slots_of(some))
