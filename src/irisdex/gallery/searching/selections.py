"""The people whom a search is limited to, and their slots, which are kept up with changes."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache, reduce
from itertools import compress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from irisdex.gallery import attributes
from irisdex.gallery.ids import keys_of
from irisdex.gallery.searching.columns import Columns, Flags
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import NO_SLOTS, Slots, occur, slots_of
from irisdex.gallery.storage.store import Snapshot, Store
from irisdex.gallery.storage.tables import CaptureRow, Tables

_SLOTS_A_LOOK_UP = 500  # a pass over the index gets through so many in the time of one look-up


class Selection:
    """Some people, as `select` prepares them for the `among` of many searches.

    It stands for whoever has one of its `ids`, if it has any, and meets its conditions at the
    time of each search.
    """

    def __init__(self, ids: Iterable[str] | None, conditions: tuple[str, ...] = ()) -> None:
        self.ids = None if ids is None else frozenset(ids)
        self.conditions = conditions  # each a `where`, as JSON
        self._narrowed: dict[str, Selection] = {}

    def __repr__(self) -> str:
        people = "everyone" if self.ids is None else f"{len(self.ids):,} ids"
        return f"<Selection of {' where '.join([people, *self.conditions]):.200}>"

    @staticmethod
    @lru_cache(256)
    def where(condition: str) -> Selection:
        """The same object each time, so that galleries remember its slots."""
        return Selection(None, (condition,))

    def narrowed(self, condition: str) -> Selection:
        if len(self._narrowed) > 256:
            self._narrowed = {}
        return self._narrowed.setdefault(
            condition, Selection(self.ids, (*self.conditions, condition))
        )

    def choose(self, state: Tables, rows: Sequence[CaptureRow]) -> Sequence[CaptureRow]:
        """Those of `rows` that are selected."""
        if self.ids is not None:
            rows = [row for row in rows if row.id in self.ids]
        if self.conditions and rows:
            people = reading.attributes_of_owners(state, rows)
            rows = [
                row
                for row, own in zip(rows, people, strict=True)
                if all(attributes.meets(own, where) for where in self.conditions)
            ]
        return rows


class Bitmap(NamedTuple):
    """A selection's slots in one state: slot s is bit s % 64 of word s // 64."""

    settings: Settings
    words: NDArray[np.uint64]
    size: int

    @classmethod
    def of(cls, flags: Flags) -> Bitmap:
        whole_words = np.pad(flags.chosen, (0, -len(flags.chosen) % 64))
        words = np.packbits(whole_words, bitorder="little").view(np.uint64)
        return cls(flags.settings, words, int(np.count_nonzero(flags.chosen)))

    def slots(self) -> Slots:
        at = np.flatnonzero(self.words)
        bits = np.unpackbits(self.words[at].view(np.uint8), bitorder="little").reshape(-1, 64)
        return np.asarray((64 * at[:, None] + np.arange(64))[bits.view(bool)], np.uint64)


class Bitmaps:
    """Those of one gallery. None is ever changed, so threads need no lock to share them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._columns = Columns(store)
        self._latest = WeakKeyDictionary[Selection, Bitmap]()

    def start(self, selection: Selection) -> Container[str]:
        """Find a selection's slots. Returns those of its ids that are enrolled."""
        ids, before = list(selection.ids or ()), self._store.settings
        if selection.ids is not None and len(ids) * _SLOTS_A_LOOK_UP <= before.slots:
            rows = reading.captures_of(self._store, ids, confirm=False)
            self._update(selection, Bitmap(before, NO_SLOTS, 0), slots_of(rows))
            return {row.id for row in rows}

        flags = [each for where in selection.conditions for each in self._columns.meeting(where)]
        enrolled: Container[str] = ()
        if selection.ids is not None:
            owned, absent = self._owned_by(ids)
            flags.append(owned)
            enrolled = selection.ids - absent
        elif not flags:
            settings, owners = reading.keys_by_slot(self._store)
            flags.append(Flags(settings, owners != reading.VACANT))
        self._latest[selection] = Bitmap.of(reduce(Flags.both, flags))
        return enrolled

    def current(self, selection: Selection) -> tuple[Snapshot, Bitmap]:
        if selection not in self._latest:
            self.start(selection)
        return self._update(selection, self._latest[selection], NO_SLOTS)

    def _owned_by(self, ids: Sequence[str]) -> tuple[Flags, set[str]]:
        """These people's slots, in one pass over the index; and those who are not enrolled."""
        settings, owners = reading.keys_by_slot(self._store)
        keys = keys_of(ids, settings.salt)
        chosen = occur(owners, np.sort(keys))
        unseen = list(compress(ids, ~occur(keys, np.sort(owners[chosen]))))
        # A writer may have moved them meanwhile.
        moved = {row.id for row in reading.captures_of(self._store, unseen, confirm=False)}
        return Flags(settings, chosen), set(unseen) - moved

    def _update(self, selection: Selection, last: Bitmap, slots: Slots) -> tuple[Snapshot, Bitmap]:
        def query(state: Tables, some: Slots) -> tuple[Snapshot, Slots]:
            chosen = selection.choose(state, state.in_slots(some)) if len(some) else ()
            return self._store.snapshot(state), slots_of(chosen)

        words = last.words
        for _, some, answer in reading.follow(self._store, query, last.settings, slots):
            snapshot, chosen = answer
            words = _with_bits(words, some, chosen)
        if missing := max(-(-snapshot.settings.slots // 64) - len(words), 0):
            words = np.pad(words, (0, missing))
        size = last.size if words is last.words else int(np.bitwise_count(words).sum())
        bitmap = self._latest[selection] = Bitmap(snapshot.settings, words, size)
        return snapshot, bitmap


def _with_bits(words: NDArray[np.uint64], slots: Slots, chosen: Slots) -> NDArray[np.uint64]:
    """`words`, or a copy in which of `slots` just the `chosen` are set."""
    if not len(slots):
        return words
    changed = np.zeros(max(len(words), int(slots.max()) // 64 + 1), np.uint64)
    changed[: len(words)] = words
    np.bitwise_and.at(changed, slots // 64, ~(np.uint64(1) << slots % 64))
    np.bitwise_or.at(changed, chosen // 64, np.uint64(1) << chosen % 64)
    return changed
