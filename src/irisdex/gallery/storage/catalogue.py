"""A gallery's catalogue: on disk, two databases that are changed one after the other.

The first copy's commit is the change. The second follows at once, and until it has, nothing that
the earlier state needs is wiped. So a reader can use whichever copy is free and sound: it need not
wait for a commit, and one damaged sector hides nobody.
"""

from __future__ import annotations

import itertools
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery.storage import folders, tables
from irisdex.gallery.storage.arrays import Arrays
from irisdex.gallery.storage.database import BusyError, Database
from irisdex.gallery.storage.format1 import Format1Tables
from irisdex.gallery.storage.settings import FORMAT, Settings
from irisdex.gallery.storage.tables import Statement, Tables

T = TypeVar("T")
Query = Callable[[Tables], T]

_WRITER_PATIENCE = 0.2  # seconds inside SQLite, where Ctrl-C cannot reach


class BlankCatalogueError(DamagedGalleryError):
    """A copy has no tables yet."""


class Catalogue:
    def __init__(self, folder: Path | None, arrays: Arrays, timeout: float) -> None:
        paths = [None] if folder is None else [folder / name for name in folders.CATALOGUES]
        self.copies = [Database(path) for path in paths]
        self._folder, self._arrays, self._timeout = folder, arrays, timeout
        self.newest: Settings | None = None

    def read(self, query: Query[T]) -> T:
        """Answer `query` from one state, in which no template is wiped before it returns."""

        def attempt(patience: float) -> T:
            errors = []
            for copy in self.copies:
                try:
                    return copy.use(partial(self._ask, query), patience)
                except GalleryError as error:
                    errors.append(error)
            raise next((error for error in errors if isinstance(error, BusyError)), errors[0])

        return self._patiently(attempt, 0.002)

    def read_copy(self, copy: Database, query: Query[T]) -> T:
        """Ask one copy, even if it is behind the other."""
        return self._patiently(partial(copy.use, lambda sqlite: query(self._open(sqlite))), 0.002)

    def look_up(self, query: Query[T]) -> T:
        """Like `read`, for a search by id. No checksum covers an absence, so the copies vote."""
        settings, answer = self.read(lambda state: (state.settings, query(state)))

        def disagrees(state: Tables) -> bool:
            return state.settings == settings and query(state) != answer

        doubted = False
        with suppress(GalleryError):  # the other is busy, or is known to be damaged
            doubted = any(copy.use(partial(self._ask, disagrees)) for copy in self.copies[1:])
        if doubted:
            raise DamagedGalleryError("the two copies of the catalogue disagree")
        return answer

    def commit(self, settings: Settings, statements: Sequence[Statement] = ()) -> None:
        """For the writer whose turn it is: make a change, whose outcome is `settings`."""
        for copy in self.copies:
            self.write(copy, settings, statements)

    def write(self, copy: Database, settings: Settings, statements: Sequence[Statement]) -> None:
        def change(sqlite: sqlite3.Connection) -> None:
            if sqlite.execute("PRAGMA schema_version").fetchone() == (0,):
                sqlite.execute("PRAGMA page_size = 4096")
                sqlite.execute("PRAGMA auto_vacuum = FULL")  # free pages would escape a rollback
            sqlite.execute("BEGIN EXCLUSIVE")
            last = tables.once(["DELETE FROM settings"])
            last += tables.append("settings", [(settings.to_json(),)])
            for sql, values in itertools.chain(statements, last):
                if values == ():
                    sqlite.execute(sql)
                else:
                    sqlite.executemany(sql, values)
            sqlite.commit()

        self._patiently(partial(copy.use, change), _WRITER_PATIENCE)

    def level(self) -> Settings:
        """For the writer whose turn it is: bring up a second copy that a crash has left behind."""
        first, *others = self.copies
        settings = self.read_copy(first, lambda state: state.settings)
        for other in others if settings.format == FORMAT else ():
            folders.touch(other.path)
            try:
                theirs = self.read_copy(other, lambda state: state.settings)
            except DamagedGalleryError:  # no read gets past the settings, so nothing is lost
                other.clear()
            else:
                if theirs == settings:
                    continue
                if theirs.salt != settings.salt or theirs.generation >= settings.generation:
                    raise DamagedGalleryError("the copies of the catalogue do not belong together")
            self.overwrite(first, other)
        return settings

    def overwrite(self, source: Database, target: Database) -> None:
        """Make `target` the same as `source`, in one transaction."""
        first, second = self.copies  # locked in the order in which a fork locks them

        def refuse_to_wait(status: int, *_: int) -> None:
            if status == sqlite3.SQLITE_BUSY:
                raise BusyError

        def copy(one: sqlite3.Connection, two: sqlite3.Connection) -> None:
            sqlites = {first: one, second: two}
            sqlites[source].backup(sqlites[target], progress=refuse_to_wait)

        def attempt(patience: float) -> None:
            first.use(lambda one: second.use(partial(copy, one), patience), patience)

        self._patiently(attempt, _WRITER_PATIENCE)

    def _ask(self, query: Query[T], sqlite: sqlite3.Connection) -> T:
        state, newest = self._open(sqlite), self.newest
        if newest is not None and state.settings.salt != newest.salt:
            raise DamagedGalleryError("the catalogue belongs to another gallery")
        if newest is not None and state.settings.generation < newest.generation:
            raise DamagedGalleryError("the catalogue is older than it was")
        self.newest = state.settings
        return query(state)

    def _patiently(self, attempt: Callable[[float], T], patience: float) -> T:
        start = time.monotonic()
        for tries in itertools.count():
            with suppress(BusyError):
                return attempt(patience if tries > 1 else 0)
            time.sleep(min(tries, 10) * 1e-4)
            # Even with no timeout, a moment's overlap with a reader is no reason to fail.
            if time.monotonic() - start > max(self._timeout, 1):
                break
        raise folders.busy(self._folder, self._timeout)

    def _open(self, sqlite: sqlite3.Connection) -> Tables:
        sqlite.execute("BEGIN")
        [(version,)] = sqlite.execute("PRAGMA user_version")
        if version in (1, FORMAT):
            return Tables(sqlite) if version == FORMAT else Format1Tables(sqlite, self._arrays)
        [(application,)] = sqlite.execute("PRAGMA application_id")
        if application == tables.APPLICATION and version > FORMAT:
            raise GalleryError(
                f"{self._folder}: the gallery has the newer format {version}, and this version "
                f"of irisdex reads up to format {FORMAT}: upgrade irisdex"
            )
        if sqlite.execute("SELECT count(*) FROM sqlite_master").fetchone() == (0,):
            raise BlankCatalogueError("the catalogue is empty")
        raise DamagedGalleryError("the catalogue is not irisdex's")
