"""Where a gallery is kept, in a folder or in memory, and the order of writes that keeps it whole.

Only the catalogue has transactions. So bits and images are written to slots that are not yet in
use, and wiped from slots that no longer are. A mark stands while that is under way, and whoever
finds it left by a crash wipes every slot that is not in use.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from irisdex import _core
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery.storage import folders, tables
from irisdex.gallery.storage.arrays import Arrays
from irisdex.gallery.storage.buffers import HEADER, FileBuffer
from irisdex.gallery.storage.catalogue import BlankCatalogueError, Catalogue, Query, T
from irisdex.gallery.storage.database import BusyError
from irisdex.gallery.storage.images import FolderImages, MemoryImages
from irisdex.gallery.storage.settings import FORMAT, Settings
from irisdex.gallery.storage.slots import NO_SLOTS, Slots, occur
from irisdex.gallery.storage.tables import Tables
from irisdex.gallery.storage.turns import Turns

ROWS_A_READ = 2048  # so that no reader holds the catalogue for long


@dataclass(frozen=True)
class Snapshot:
    """One state, to be searched with no lock held. A slot that is vacated later may be wiped."""

    settings: Settings
    vacant: Slots
    index: _core.Index | None  # None before the first templates


class Store:
    """One gallery's catalogue, arrays and images.

    To read, put a short query to `read`. To write, take the turn with `writing`, and within it
    call `changes.apply` for each change.
    """

    def __init__(
        self,
        folder: Path | None = None,
        *,
        read_only: bool = False,
        salvage: bool = False,
        timeout: float = 60.0,
        keep_images: bool = False,
    ) -> None:
        self.path, self.timeout = folder, timeout
        self.read_only, self.salvage = read_only or salvage, salvage
        self.arrays = Arrays(folder)
        self.images = FolderImages(folder / folders.IMAGES) if folder else MemoryImages()
        self.catalogue = Catalogue(folder, self.arrays, timeout)
        self._turns = Turns(folder)
        self._writer: tuple[int, int] | None = None  # the process and thread that have the turn
        self._changing = False  # whether that thread is within a change
        self._marked = False  # the mark, for a gallery in memory
        self._snapshot: Snapshot | None = None
        if folder is None:
            self.catalogue.commit(_new_settings(keep_images), tables.create())
        else:
            self._open(folder)

    @classmethod
    def create(cls, folder: Path, keep_images: bool = False, timeout: float = 60.0) -> Store:
        folders.claim(folder, keep_images)
        return cls(folder, timeout=timeout)

    def close(self) -> None:
        """Let go of the files. A call that is under way opens them again."""
        self._snapshot = None
        if self.path:
            for copy in self.catalogue.copies:
                copy.close()
            for buffer in self.arrays.buffers:
                buffer.close()

    # Reading

    def read(self, query: Query[T], *, by_id: bool = False) -> T:
        """Answer a short `query` from one state. Nothing of that state is wiped meanwhile."""
        if self.path and folders.identity(self.path) != self._identity:
            raise GalleryError(f"{self.path}: was moved or replaced: open the gallery again")
        try:
            return self.catalogue.look_up(query) if by_id else self.catalogue.read(query)
        except DamagedGalleryError as error:
            raise self.located(error) from None

    @property
    def settings(self) -> Settings:
        return self.read(lambda state: state.settings)

    def snapshot(self, state: Tables) -> Snapshot:
        """That of `state`. It is made from the last one, at the cost of what has changed since."""
        settings, last = state.settings, self._snapshot
        views = self.arrays.views(settings)
        if last is not None and last.settings == settings:
            return last
        if settings.shape is None:
            return Snapshot(settings, NO_SLOTS, None)
        if last is None or last.settings.format != FORMAT:
            self.arrays.require_whole(settings)
            last, changed, vacant = None, NO_SLOTS, state.vacant()
        elif last.settings.generation > settings.generation:
            raise BusyError("another thread has seen a later state")
        else:
            changed, vacant = state.changed(last.settings), state.vacant(last.settings)
            vacant = np.concatenate([last.vacant[~occur(last.vacant, changed)], vacant])
            vacant.sort(kind="stable")  # which is quick to merge two ascending runs
        state.require_vacant(vacant)
        index = _core.Index(settings.shape, settings.encoder, settings.sketch)
        index.attach(views, settings.slots, settings.templates, vacant)
        if last is not None and last.index is not None:
            index.follow(last.index, changed)
        if self.path is None:
            index.trust()
        snapshot = self._snapshot = Snapshot(settings, vacant, index)
        return snapshot

    def located(self, error: DamagedGalleryError) -> DamagedGalleryError:
        """The index and the tables do not know where they are kept."""
        if str(self.path) in str(error):
            return error
        advice = "`irisdex check` names the people affected"
        return DamagedGalleryError(f"{self.path}: damaged: {error}; {advice}")

    # Writing

    @contextmanager
    def writing(self, timeout: float | None = None) -> Iterator[None]:
        """The only writer's turn. A thread that has it may ask again."""
        caller = os.getpid(), threading.get_ident()
        if self._writer == caller:
            yield
            return
        wait = self.timeout if timeout is None else timeout
        with self.unchanging() if self.read_only else self._turns.take(wait):
            try:
                self._writer, self._changing = caller, False
                if not self.read_only:
                    self._prepare()
                yield
            finally:
                self._writer = None

    def unchanging(self) -> AbstractContextManager[None]:
        """Keep writers out, if this process may, without changing anything."""
        mine = self._writer == (os.getpid(), threading.get_ident())
        if mine or (self.path and not os.access(self.path, os.W_OK)):
            return nullcontext()
        return self._turns.take(self.timeout)

    def require_writable(self) -> None:
        if self.read_only:
            raise GalleryError(f"{self.path}: the gallery was opened read-only")
        if self._changing and self._writer == (os.getpid(), threading.get_ident()):
            raise GalleryError("a progress callback cannot change the gallery that called it")

    @contextmanager
    def changing(self, large: bool) -> Iterator[None]:
        """Within a turn, span one change's writes."""
        if large and self.path is None:
            self._snapshot = None  # or it would keep each array that is outgrown
        try:
            self._changing = True
            self._mark(True)
            yield
            self._mark(False)
        except BaseException:
            with suppress(GalleryError):  # the next writer does it instead
                self._recover()
            raise
        finally:
            self._changing = False

    def wipe(self, slots: Slots, settings: Settings) -> None:
        self.arrays.wipe(slots, settings)
        if settings.keeps_images:
            self.images.erase(slots.tolist())

    def _prepare(self) -> None:
        """At the start of a turn: upgrade an old format, and clear up after an earlier writer."""
        settings = self.settings
        self.arrays.require_whole(settings)
        if settings.format != FORMAT:
            self._migrate()
        if self.was_interrupted():
            self._recover()
        elif self.path:
            self.catalogue.level()

    def _recover(self) -> None:
        settings = self.catalogue.level()
        self.arrays.cut(settings)  # first, as a full disk needs the space for the rest
        self.images.erase_from(settings.slots)
        # A writer that died may have committed without syncing. Nothing may be wiped on the
        # strength of a commit that a power cut could still undo, so commit once more.
        self.catalogue.commit(settings._replace(generation=settings.generation + 1))
        self.wipe(self.read(self.snapshot).vacant, settings)
        self._mark(False)

    def was_interrupted(self) -> bool:
        """Whether a change is unfinished. Outside the writer's turn, it may be under way."""
        return (self.path / folders.MARK).exists() if self.path else self._marked

    def _mark(self, unfinished: bool) -> None:
        self._marked = unfinished
        if self.path and unfinished:
            folders.touch(self.path / folders.MARK)
            folders.sync_folder(self.path)
        elif self.path:
            with folders.reporting(self.path, "written"):
                (self.path / folders.MARK).unlink(missing_ok=True)

    # Opening

    def _open(self, folder: Path) -> None:
        folders.require_gallery(folder)
        self._identity = folders.identity(folder)
        if self.salvage:
            self.read(lambda state: None)
            return
        if not (folder / folders.CATALOGUES[0]).is_file():
            raise DamagedGalleryError(f"{folder / folders.CATALOGUES[0]}: is missing")
        try:
            settings = self._first_settings()
        except DamagedGalleryError as error:
            # It is no damage if the gallery is new, or its creation was cut short.
            cut_short = self.was_interrupted() and not (folder / folders.CATALOGUES[1]).exists()
            is_new = cut_short or isinstance(error, BlankCatalogueError)
            has_bits = any(folders.size(folder / name) > HEADER for name in folders.FILES)
            if self.read_only or has_bits or not is_new:
                raise self.located(error) from None
            settings = self._initialise(folder)
        self.catalogue.newest = settings
        self.arrays.require_whole(settings)
        if self.was_interrupted() and not self.read_only and settings.format == FORMAT:
            # A removal's wiping should not wait for the next write, if this process can do it.
            with suppress(GalleryError), self.writing(timeout=0):
                pass

    def _first_settings(self) -> Settings:
        return self.catalogue.read_copy(self.catalogue.copies[0], lambda state: state.settings)

    def _initialise(self, folder: Path) -> Settings:
        """Finish what `folders.claim` began."""
        with self._turns.take(self.timeout):
            with suppress(DamagedGalleryError):
                return self._first_settings()  # another program has done it
            settings = _new_settings(keep_images=(folder / folders.IMAGES).is_dir())
            folders.sync_folder(folder)  # arrays without a catalogue would look like damage
            for name in folders.FILES:
                FileBuffer(folder / name).create(settings.salt)
            self._mark(True)  # so that recovery makes the second copy
            self.catalogue.copies[0].clear()
            self.catalogue.write(self.catalogue.copies[0], settings, tables.create())
            return settings

    def _migrate(self) -> None:
        """Write format 2 to the second copy, then over the first in one transaction."""
        assert self.path is not None
        first, second = self.catalogue.copies

        def read(query: Query[T]) -> T:
            return self.catalogue.read_copy(first, query)

        folders.touch(self.path / folders.LOCK)
        with folders.locked(self.path / folders.LOCK, self.timeout):  # as release 0.1.0 does
            old, vacant = read(lambda state: (state.settings, self.snapshot(state).vacant))
            statements = tables.create()
            for start in range(0, old.slots, ROWS_A_READ):
                slots = np.arange(start, start + ROWS_A_READ, dtype=np.uint64)
                rows = read(lambda state: state.in_slots(slots))  # noqa: B023
                statements += tables.append("captures", map(tuple, rows))
            statements += tables.vacate(vacant, 0)
            new = old._replace(format=FORMAT, vacant_sum=int(vacant.sum()))
            self._mark(True)  # 0.1.0 may have left slots unwiped
            second.clear()  # an earlier try may have been cut short
            self.catalogue.write(second, new, statements)
            folders.sync_folder(self.path)
            self.catalogue.overwrite(second, first)


def _new_settings(keep_images: bool) -> Settings:
    return Settings(salt=os.urandom(16).hex(), keeps_images=keep_images)
