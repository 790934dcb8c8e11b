"""Following a sharded gallery's latest state, and committing a change to all its shards at once.

A change takes these steps, under the writers' lock:

1. Every shard is brought up to date, and what an interrupted writer has left is cleared.
2. Each shard's part of the change is staged in the folder `work`.
3. The register is replaced, with those shards' revisions raised. That commits the change.
4. The workers apply the parts. If they cannot, whoever next uses such a shard does.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from irisdex.cluster.register import Register, clear_other_shards, clear_work
from irisdex.cluster.shard import Shard
from irisdex.cluster.staging import ShardChange
from irisdex.cluster.state import State
from irisdex.cluster.workers import Workers
from irisdex.errors import GalleryError, IrisdexError
from irisdex.gallery.request import Progress
from irisdex.gallery.storage.folders import LOCK, locked
from irisdex.gallery.storage.turns import Turns

if TYPE_CHECKING:
    from distributed import Client


class Coordinator:
    """One open `ShardedGallery`'s workers, state and locks. Threads may share it."""

    def __init__(
        self, folder: Path, client: Client, read_only: bool, salvage: bool, timeout: float
    ) -> None:
        self._folder, self._read_only, self._timeout = folder, read_only or salvage, timeout
        self.workers = Workers(client, timeout)
        register = Register.read(folder, salvage)
        self._last: State | None = State(folder, register, self.workers, timeout, salvage)
        self._writer: int | None = None  # the thread that has the writers' lock

    @property
    def closed(self) -> bool:
        return self._last is None

    def close(self) -> None:
        self._last = None
        self.workers.close()

    def state(self) -> State:
        """The latest that anyone has committed."""
        if (last := self._last) is None:
            raise GalleryError("the gallery is closed")
        state = self._last = last.refreshed()
        return state

    @contextmanager
    def unchanging(self) -> Iterator[State]:
        """The state, for a long read during which writers wait."""
        if self._writer == threading.get_ident():
            yield self.state()
            return
        with locked(self._folder / LOCK, self._timeout, shared=True):
            yield self.state()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The writers' lock. A thread that has it may take it again."""
        self.state()  # raises if it is closed or replaced
        if self._read_only:
            raise GalleryError(f"{self._folder}: the gallery was opened read-only")
        if self._writer == threading.get_ident():
            yield
            return
        # The first serves writers in turn, and the second waits for those who are copying.
        with Turns(self._folder).take(self._timeout), locked(self._folder / LOCK, self._timeout):
            try:
                self._writer = threading.get_ident()
                yield
            finally:
                self._writer = None

    @contextmanager
    def changing(self) -> Iterator[State]:
        """Step 1: the turn for one change, once every shard has all earlier ones."""
        with self.writing():
            state = self.state()
            state.require_reachable()
            clear_work(self._folder)
            clear_other_shards(self._folder, state.register)
            try:
                yield state
            except BaseException:
                with suppress(GalleryError):  # the next writer clears up instead
                    if Register.read(self._folder) == state.register:
                        clear_work(self._folder)
                raise

    def commit(
        self,
        state: State,
        register: Register,
        changes: Mapping[Shard, ShardChange],
        progress: Progress | None = None,
    ) -> int:
        """Steps 2 to 4, within `changing`. Returns the gain in templates."""
        if not changes:
            return 0
        before, revisions = state.size, list(register.revisions)
        for shard, change in changes.items():
            shard.stage(change)
            revisions[shard.number] += 1
        replace(register, revisions=tuple(revisions)).write(self._folder)
        try:
            after = self.state()
            after.survey(progress, brief=False)
        except IrisdexError as error:
            raise GalleryError(
                f"{error}; the whole change is recorded, and takes effect as soon as that is mended"
            ) from error
        return after.size - before
