"""The papers' structures: built on first use, held in memory only, and kept up with changes."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from irisdex.gallery.storage import reading
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import Slots, slots_of
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import Tables
from irisdex.templates import Templates

if TYPE_CHECKING:
    from irisdex.papers.finders import Finder, Labelled

_T = TypeVar("_T")

_WELL_TRAINED = 256
_STEP = 8192


@dataclass
class _Built:
    finder: Finder
    trained_on: int
    settings: Settings | None = None  # of the state that it has reached
    slots: set[int] = field(default_factory=set)


class Finders:
    """Searches by one method take turns with its finder. Writers and other searches never wait."""

    def __init__(self, store: Store, labelled: Labelled | None = None) -> None:
        self._store, self._labelled = store, labelled
        self._built: dict[str, _Built] = {}
        self._locks: dict[tuple[int, str], threading.RLock] = {}  # a fork starts afresh

    def use(self, method: str, sample: Callable[[], Templates], job: Callable[[Finder], _T]) -> _T:
        """Run `job` with a finder that is up to date. A new one learns from `sample`."""
        from irisdex.papers.finders import make_finder

        with self._locks.setdefault((os.getpid(), method), threading.RLock()):
            built = self._built.pop(method, None)  # so that a failure leaves nothing half-built
            size = self._store.settings.templates
            if built is None or 2 * built.trained_on <= min(size, 2 * _WELL_TRAINED - 1):
                built = _Built(make_finder(method, sample(), self._labelled), size)
            self._update(built, size)
            self._built[method] = built
            return job(built.finder)

    def _update(self, built: _Built, size: int) -> None:
        def read(state: Tables, slots: Slots) -> tuple[Slots, Templates | None]:
            rows = state.in_slots(slots)
            templates = reading.templates_of(self._store, state.settings, rows) if rows else None
            return slots_of(rows), templates

        built.finder.check_room(size)
        steps = reading.follow(self._store, read, built.settings, size=_STEP)
        for built.settings, slots, (used, templates) in steps:
            if outdated := built.slots.intersection(slots.tolist()):
                built.finder.remove(np.array(sorted(outdated), np.uint64))
                built.slots -= outdated
            if templates is not None:
                built.finder.add(used, templates)
                built.slots.update(used.tolist())
