"""The papers' structures: built on first use, held in memory only, and kept up with changes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from irisdex.gallery._locks import SharedLock
from irisdex.gallery._slots import Slots, slots_of
from irisdex.gallery._store import Session

if TYPE_CHECKING:
    from irisdex.papers.finders import Finder, Labelled

_CHUNK = 8192
_WELL_TRAINED = 256


class Change(NamedTuple):
    """What takes a gallery from `generation` to the next."""

    generation: int
    slots: Slots
    removed: bool


@dataclass
class _Built:
    finder: Finder
    generation: int
    trained_on: int
    waiting: set[int] = field(default_factory=set)


class Finders:
    """A finder changes only between generations, when no session can be searching with it."""

    def __init__(self, labelled: Labelled | None = None) -> None:
        self._labelled = labelled
        self._built: dict[str, _Built] = {}
        self._change: Change | None = None
        self._lock = SharedLock()

    @contextmanager
    def following(self) -> Iterator[None]:
        """Span a write. If it fails, whether it took effect is not known."""
        try:
            yield
            with self._lock.exclusive():
                self._follow()
        except BaseException:
            self._built = {}
            raise
        finally:
            self._change = None

    def expect(self, change: Change) -> None:
        """Announce a commit, since a reader may see it before the writer returns."""
        self._change = change

    def get(self, method: str, session: Session) -> Finder:
        settings = session.settings
        with self._lock.exclusive():
            if self._change and self._change.generation < settings.generation:
                self._follow()
            built = self._built.pop(method, None)  # so that a failure leaves nothing half-built
            if (
                built is None
                or built.generation != settings.generation
                or 2 * built.trained_on <= min(settings.templates, 2 * _WELL_TRAINED - 1)
            ):
                built = self._start(method, session)
            if built.waiting:
                built.finder.check_room(settings.templates)
                slots = np.array(sorted(built.waiting), np.uint64)
                for start in range(0, len(slots), _CHUNK):
                    part = slots[start : start + _CHUNK]
                    built.finder.add(part, session.fetch(part)[1])
                built.waiting = set()
            self._built[method] = built
            return built.finder

    def _start(self, method: str, session: Session) -> _Built:
        from irisdex.papers.finders import make_finder

        settings, sample = session.settings, session.sample()
        assert sample is not None
        finder = make_finder(method, sample, self._labelled)
        finder.check_room(settings.templates)
        built = _Built(finder, settings.generation, settings.templates)
        for captures in session.walk(range(settings.slots), _CHUNK):
            built.waiting.update(slots_of(captures).tolist())
        return built

    def _follow(self) -> None:
        change = self._change
        for built in self._built.values():
            if change is not None and built.generation == change.generation:
                slots = set(change.slots.tolist())
                if change.removed:
                    built.finder.remove(np.array(sorted(slots - built.waiting), np.uint64))
                    built.waiting -= slots
                else:
                    built.waiting |= slots
                built.generation += 1
