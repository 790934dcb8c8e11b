"""Searching with no lock held, and still seeing whole changes only.

A search scans a snapshot, and then asks the catalogue what has changed since. Additions go to slots
that the snapshot ignores, so they do not matter. A removal wipes slots under the scan. The answer
is then brought forward to the present: the people who have changed meanwhile, and only they, are
searched again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex.errors import DamagedGalleryError
from irisdex.gallery.ids import keys_of, tags_of
from irisdex.gallery.request import Wanted
from irisdex.gallery.results import Capture
from irisdex.gallery.searching.answers import rows_of
from irisdex.gallery.searching.selections import Bitmaps, Selection
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import NO_SLOTS, Slots, distinct, occur, slots_of
from irisdex.gallery.storage.store import ROWS_A_READ, Snapshot, Store
from irisdex.gallery.storage.tables import CaptureRow, Tables

_T = TypeVar("_T")
Hits = NDArray[np.void]  # of _core.MATCH
Captures = dict[int, Capture]

_MOST_PASSES = 6
_MOST_CHANGES = 10 * ROWS_A_READ  # past this, it is quicker to start again
_FEW_SLOTS = 4096  # are given to C as a list, and more as a bitmap


class Scope(NamedTuple):
    """What one pass of a search covers: everyone, unless it has `slots` or a `bitmap`."""

    snapshot: Snapshot
    slots: Slots | None
    bitmap: NDArray[np.uint64] | None
    size: int  # templates in the whole search, of which this pass may be a part
    max_shift: int  # the widest range of this pass's templates
    k: int | None
    first: bool = True


def of_person(store: Store, id: str, job: Callable[[Snapshot, list[CaptureRow]], _T]) -> _T:
    """Run `job` on one person's captures, all of one state."""

    def attempt() -> _T | None:
        snapshot, rows = store.read(lambda state: (store.snapshot(state), state.of_people([id])))
        outcome = job(snapshot, rows)
        changed = store.read(lambda state: state.changed(snapshot.settings))
        return None if occur(slots_of(rows), changed).any() else outcome

    return reading.retried(store, attempt)


def pairs(
    store: Store, search: Callable[[Snapshot], _core.Found], stored: tuple[str, ...]
) -> tuple[_core.Found, Captures]:
    """Run a search for duplicates. Pairs with a template that changes meanwhile are dropped.

    `stored` names the fields of a hit that are slots of this store.
    """

    def attempt() -> tuple[_core.Found, Captures]:
        snapshot = store.read(store.snapshot)
        found, captures = search(snapshot), Captures()
        hits = rows_of(found)
        for slots in reading.pieces(distinct(np.concatenate([hits[field] for field in stored]))):
            captures |= store.read(lambda state: _captures(state, slots))  # noqa: B023
        changed = store.read(lambda state: state.changed(snapshot.settings))
        for field in stored:
            found = _keep(found, lambda some: ~occur(some[field], changed))  # noqa: B023
        _require_owners(snapshot.settings, rows_of(found), captures)
        return found, captures

    return reading.retried(store, attempt)


class Scan:
    """One search for some probes. `search` does each pass."""

    def __init__(
        self,
        store: Store,
        bitmaps: Bitmaps,
        selection: Selection | None,
        wanted: Wanted,
        search: Callable[[Scope], _core.Found],
        own_ranges: bool,
    ) -> None:
        """With `own_ranges`, a few templates with a wide shift range get a pass to themselves."""
        self._store, self._bitmaps, self._selection = store, bitmaps, selection
        self._wanted, self._search, self._own_ranges = wanted, search, own_ranges
        self._k = wanted.k

    def run(self) -> tuple[_core.Found, Captures]:
        """The answer, which may hold more than `k` people a probe, and its slots' captures."""
        return reading.retried(self._store, self._attempt)

    def _attempt(self) -> tuple[_core.Found, Captures] | None:
        scope = self._first_scope()
        found, captures = self._search(scope), Captures()
        wide = scope.max_shift < scope.snapshot.settings.max_shift
        cut_short = None
        for _ in range(_MOST_PASSES):
            hits = rows_of(found)
            *early, last = [*reading.pieces(distinct(hits["slot"]))] or [NO_SLOTS]
            for slots in early:
                captures |= self._store.read(lambda state: _captures(state, slots))  # noqa: B023
            latest, tags, then = self._store.read(
                lambda state: (_captures(state, last), *self._review(state, scope, hits, wide))  # noqa: B023
            )
            if tags is None:
                _require_owners(scope.snapshot.settings, hits, captures | latest)
                return found, captures | latest
            if then is None:
                return None
            scope, wide, before = then, False, self._people_in_each(found)
            found = _keep(found, lambda some: ~occur(some["id"] >> np.uint64(32), tags))  # noqa: B023
            if self._k is not None and self._wanted.k is not None:
                # An answer that was cut at k, and now has fewer, lacks whoever came next.
                cut_short = (before >= self._k) | (False if cut_short is None else cut_short)
                if (cut_short & (self._people_in_each(found) < self._wanted.k)).any():
                    self._k *= 2
                    return None
            if scope.slots is not None and len(scope.slots):
                found = self._joined(found, self._search(scope))
        return None

    def _first_scope(self) -> Scope:
        slots = words = None
        if self._selection is None:
            snapshot = self._store.read(self._store.snapshot)
            size = snapshot.settings.templates
        else:
            snapshot, bitmap = self._bitmaps.current(self._selection)
            size = bitmap.size
            slots, words = (bitmap.slots(), None) if size <= _FEW_SLOTS else (None, bitmap.words)
        settings = snapshot.settings
        max_shift = settings.usual_shift if self._own_ranges else settings.max_shift
        return Scope(snapshot, slots, words, size, max_shift, self._k)

    def _review(
        self, state: Tables, scope: Scope, hits: Hits, wide: bool
    ) -> tuple[Slots | None, Scope | None]:
        """The tags of the people to search again, or None if all is well; and the pass for them."""
        then = scope.snapshot
        changed = state.changed(then.settings)
        if not (len(changed) or wide):
            return None, None
        stale = hits["id"][occur(hits["slot"], changed)]
        if scope.slots is None:
            wiped = changed[(changed < then.settings.slots) & ~occur(changed, then.vacant)]
        else:
            wiped = changed[occur(changed, scope.slots)]
        if not (len(stale) or len(wiped) or wide):
            return None, None
        now = self._store.snapshot(state)
        filled = changed[~occur(changed, now.vacant)]
        if len(filled) > _MOST_CHANGES:
            return NO_SLOTS, None
        tags = {*tags_of(stale), *(row.tag for row in state.in_slots(filled))}
        if wide:
            tags.update(state.wide_tags(then.settings.usual_shift))
        rows = state.with_tags(sorted(tags))
        chosen = rows if self._selection is None else self._selection.choose(state, rows)
        widest = max((row.max_shift for row in chosen), default=0)
        max_shift = max(widest, then.settings.usual_shift)
        return np.array(sorted(tags), np.uint64), Scope(
            now, slots_of(chosen), None, scope.size, max_shift, self._k, first=False
        )

    def _answers(self, hits: Hits) -> Slots:
        groups = self._wanted.groups
        return hits["probe"] if groups is None else groups[hits["probe"]]

    def _people_in_each(self, found: _core.Found) -> NDArray[np.intp]:
        answers = self._answers(rows_of(found)).astype(np.intp)
        return np.bincount(answers, minlength=len(found.flaws))

    def _joined(self, found: _core.Found, more: _core.Found) -> _core.Found:
        def both(first: Hits, second: Hits) -> Hits:
            hits = np.concatenate([first, second])
            return hits[np.argsort(self._answers(hits), kind="stable")]

        return found._replace(
            matches=both(found.matches, more.matches), possible=both(found.possible, more.possible)
        )


def _keep(found: _core.Found, test: Callable[[Hits], NDArray[np.bool_]]) -> _core.Found:
    matches, possible = (hits[test(hits)] for hits in (found.matches, found.possible))
    return found._replace(matches=matches, possible=possible)


def _captures(state: Tables, slots: Slots) -> Captures:
    return {row.slot: row.capture for row in state.in_slots(slots)} if len(slots) else {}


def _require_owners(settings: Settings, hits: Hits, captures: Captures) -> None:
    """Raise unless the index and the catalogue agree on whose the slots are."""
    if len(hits):
        ids = [captures[slot].id if slot in captures else "" for slot in hits["slot"].tolist()]
        if keys_of(ids, settings.salt).tobytes() != hits["id"].tobytes():
            raise DamagedGalleryError("the catalogue and the templates do not belong together")
