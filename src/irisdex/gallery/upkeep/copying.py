"""Copying one gallery into another while it is in use, for backup, restore and reencode."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from irisdex.gallery.request import Progress
from irisdex.gallery.storage import changes, reading
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import Slots, occur, slots_of
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import CaptureRow, Tables
from irisdex.templates import Templates

_STEPS_A_COMMIT = 16


class Part(NamedTuple):
    """Some captures with all that belongs to them."""

    rows: Sequence[CaptureRow]  # each with its token
    templates: Templates
    attributes: dict[str, str]

    def only(self, keep: Sequence[bool]) -> Part:
        rows = list(compress(self.rows, keep))
        return self._replace(rows=rows, templates=self.templates[np.array(keep, bool)])


def copy(
    source: Store,
    target: Store,
    *,
    skip_damaged: bool = False,
    convert: Callable[[Part], Part] | None = None,
    progress: Progress | None = None,
) -> Settings:
    """Fill the empty `target` with one state of `source`, whose settings are returned."""
    images = target.settings.keeps_images

    def read(state: Tables, slots: Slots, lenient: bool = False) -> Part | None:
        settings = state.settings
        if not (rows := state.salvage(slots) if lenient else state.in_slots(slots)):
            return None
        rows = reading.with_tokens(source, settings, rows)
        found = _attributes(state, rows)
        if not skip_damaged:
            return Part(rows, reading.templates_of(source, settings, rows, images), found)
        templates, intact, _ = reading.bits_of(source, settings, rows)
        files = [reading.image_of(source, row) or None for row in rows] if images else None
        templates = reading.labelled(templates, settings, rows).replace(images=files)
        return Part(rows, templates, found).only(intact.tolist())

    size, done = reading.step_for(source.settings, images), 0
    fallback = partial(read, lenient=True) if skip_damaged else None
    steps = reading.follow(source, read, size=size, fallback=fallback)
    writer = _Writer(target)
    with target.writing():
        for settings, slots, part in steps:
            writer.replace(slots, convert(part) if convert and part else part)
            if progress:
                done = min(done + len(slots), settings.slots)  # a slot may come twice
                progress(done, settings.slots)
        writer.commit()
        changes.apply(target, changes.Change(erasures=reading.erasures(source)))
    return settings


def duplicate(
    source: Store, target: Store, *, skip_damaged: bool = False, progress: Progress | None = None
) -> None:
    """Like `copy`, with the settings that are not made from the templates."""
    old = copy(source, target, skip_damaged=skip_damaged, progress=progress)
    kept = {"shape": old.shape, "encoder": old.encoder, "pinned": old.pinned}
    with target.writing():
        changes.apply(target, changes.Change(settings=kept))


def _attributes(state: Tables, rows: Sequence[CaptureRow]) -> dict[str, str]:
    if not state.settings.last_attributes:
        return {}
    found = state.attributes([row.id for row in rows])
    return {row.id: found[row.id].json if row.id in found else "{}" for row in rows}


class _Writer:
    """Gathers parts into large changes, and undoes those whose slots have changed since."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._parts: list[Part] = []
        self._outdated: list[int] = []
        self._places = np.zeros(0, np.int64)  # by the source's slot: the copy's, or -1

    def replace(self, slots: Slots, part: Part | None) -> None:
        waiting = (slots_of(earlier.rows) for earlier in self._parts)
        if len(self._parts) == _STEPS_A_COMMIT or any(occur(own, slots).any() for own in waiting):
            self.commit()
        if len(slots) and slots[-1] >= len(self._places):
            self._places = np.pad(self._places, (0, int(slots[-1]) + 1), constant_values=-1)
        places = self._places[slots]
        self._outdated += places[places >= 0].tolist()
        self._places[slots] = -1
        if part is not None and part.rows:
            self._parts.append(part)

    def commit(self) -> None:
        outdated = np.array(self._outdated, np.uint64)
        change = changes.Change(removed=self._store.read(lambda state: state.in_slots(outdated)))
        rows = [row for part in self._parts for row in part.rows]
        if rows:
            change.take(rows, Templates.concatenate(part.templates for part in self._parts))
            change.attributes = {id: t for part in self._parts for id, t in part.attributes.items()}
        self._places[slots_of(rows)] = changes.apply(self._store, change)
        self._parts, self._outdated = [], []
