"""One attribute of everyone as an array, from which any `where` is answered at once.

A column has a number for each slot: the hash of its owner's value. So no value stays in memory.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex.gallery.attributes import canonical, wanted_by
from irisdex.gallery.ids import Keys, keys_of
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.reading import VACANT
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import NO_SLOTS, Slots, occur, slots_of
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import Tables

_MOST_COLUMNS = 16


class Flags(NamedTuple):
    """True for some slots. It holds for those that have not changed since `settings`."""

    settings: Settings
    chosen: NDArray[np.bool_]

    def both(self, other: Flags) -> Flags:
        earlier = min(self.settings, other.settings, key=lambda settings: settings.generation)
        return Flags(earlier, self.chosen[: earlier.slots] & other.chosen[: earlier.slots])


class Column(NamedTuple):
    settings: Settings
    hashes: Keys


class Columns:
    """Those of one gallery. None is ever changed, so threads need no lock to share them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._latest: dict[str, Column] = {}

    def meeting(self, where: str) -> Iterable[Flags]:
        """For each name in `where`, the slots of the people who meet its condition."""
        wanted, known = wanted_by(where), self._latest
        read = self._read([name for name in wanted if name not in known])
        columns = read | {n: self._updated(n, known[n]) for n in wanted if n in known}
        others = [(name, column) for name, column in known.items() if name not in columns]
        self._latest = dict([*others, *columns.items()][-_MOST_COLUMNS:])
        return [
            Flags(column.settings, occur(column.hashes, np.sort(_hashes(wanted[name]))))
            for name, column in columns.items()
        ]

    def _read(self, names: Sequence[str]) -> dict[str, Column]:
        """In one pass over the table of attributes. The index says which slots are whose."""
        if not names:
            return {}
        settings, owners = reading.keys_by_slot(self._store)
        keys, values = [NO_SLOTS], {name: [NO_SLOTS] for name in names}
        for rows in reading.all_attributes(self._store, settings.last_attributes):
            keys.append(keys_of([row.id for row in rows], settings.salt))
            people = json.loads(f"[{','.join(row.json for row in rows)}]")
            for name in names:
                values[name].append(_hashes([canonical(each.get(name)) for each in people]))

        described = np.concatenate(keys)
        order = np.argsort(described)
        has_row = occur(owners, described[order])
        row_of_slot = order[described[order].searchsorted(owners[has_row])]
        columns = {}
        for name in names:
            hashes = np.where(owners == VACANT, owners, _hashes([canonical(None)]))
            hashes[has_row] = np.concatenate(values[name])[row_of_slot]
            columns[name] = Column(settings, hashes)
        return columns

    def _updated(self, name: str, column: Column) -> Column:
        def query(state: Tables, some: Slots) -> tuple[Slots, Keys]:
            self._store.snapshot(state)  # which refuses an earlier state than another thread's
            rows = state.in_slots(some)
            people = reading.attributes_of_owners(state, rows)
            return slots_of(rows), _hashes([canonical(each.get(name)) for each in people])

        hashes = column.hashes
        for settings, some, (in_use, own) in reading.follow(self._store, query, column.settings):
            if len(hashes) < settings.slots or (len(some) and hashes is column.hashes):
                hashes = np.pad(hashes, (0, settings.slots - len(hashes)))  # a copy
            if len(some):
                hashes[some] = VACANT
                hashes[in_use] = own
        return Column(settings, hashes)


def _hashes(texts: Collection[str]) -> Keys:
    return keys_of(list(texts), salt=None)
