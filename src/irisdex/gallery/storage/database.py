"""One SQLite database, shared by a gallery's threads, whose failures are `GalleryError`s."""

from __future__ import annotations

import itertools
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery.storage import folders

_T = TypeVar("_T")

_PRAGMAS = (
    "secure_delete = ON",
    "temp_store = MEMORY",  # nothing personal goes to the system's temporary folder
    "synchronous = FULL",
    "fullfsync = ON",
    "cell_size_check = ON",
    "cache_size = -32768",
)
_CAUSES = {
    sqlite3.SQLITE_PERM: "no permission",
    sqlite3.SQLITE_READONLY: "cannot be written: it is read-only",
    sqlite3.SQLITE_IOERR: "the disk reported an error",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: it is missing, or there is no permission",
}


class BusyError(GalleryError):
    """Another thread or process is using the database."""


class Database:
    """A file that exists, or memory if `path` is None."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.lock = threading.RLock()  # not to nest: only an RLock knows who holds it
        self._sqlite: sqlite3.Connection | None = None
        self._process = os.getpid()
        with _registering:
            _databases[next(_numbers)] = self

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        with self.lock:
            if self._sqlite is not None:
                self._sqlite.close()
            self._sqlite = None

    def clear(self) -> None:
        """Make the file empty, whatever it holds, and create it if need be."""
        assert self.path is not None
        self.close()
        folders.touch(self.path)
        with folders.reporting(self.path, "written"), self.path.open("r+b") as file:
            file.truncate(0)

    def use(self, work: Callable[[sqlite3.Connection], _T], patience: float = 0) -> _T:
        """Run `work` alone on the connection, and roll back whatever it has not committed.

        Raises `BusyError` if others hold the database for more than `patience` seconds.
        """
        # Ctrl-C can strike as any Python function starts, so the clean-up calls none.
        try:
            if not self.lock.acquire(timeout=patience):
                raise BusyError(f"{self.path}: is in use")
            sqlite = self._connection()
            try:
                sqlite.execute(f"PRAGMA busy_timeout = {int(1000 * patience)}")
                return work(sqlite)
            finally:
                sqlite.rollback()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._explained(error) from error
        finally:
            try:  # noqa: SIM105
                self.lock.release()
            except RuntimeError:
                pass

    def _connection(self) -> sqlite3.Connection:
        if self.path and self._process != os.getpid():  # SQLite's files must not cross a fork
            self.close()
            self._process = os.getpid()
        if self._sqlite is None:
            # A file that may not be written opens read-only; a missing one is not created.
            uri = f"file:{quote(os.fsencode(self.path))}?mode=rw" if self.path else ":memory:"
            sqlite = sqlite3.connect(
                uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True
            )
            try:
                for pragma in _PRAGMAS:
                    sqlite.execute(f"PRAGMA {pragma}")
                if sqlite.execute("PRAGMA journal_mode").fetchone() == ("wal",):
                    raise GalleryError(  # its log would keep erased people
                        f"{self.path}: another program has changed its journal mode: undo that "
                        "with SQLite's `PRAGMA journal_mode = DELETE`"
                    )
                # Unlike deleting the journal, this commits even where folders cannot be synced.
                sqlite.execute("PRAGMA journal_mode = TRUNCATE").fetchall()
            except BaseException:
                sqlite.close()
                raise
            self._sqlite = sqlite
        return self._sqlite

    def _explained(self, error: Exception) -> GalleryError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code & 0xFF == sqlite3.SQLITE_BUSY:
            return BusyError(f"{self.path}: is locked")
        if code == sqlite3.SQLITE_READONLY_ROLLBACK:
            return GalleryError(
                f"{self.path}: a write was interrupted: open the gallery once with permission "
                "to write, so that it can be undone"
            )
        if code & 0xFF in _CAUSES:
            return GalleryError(f"{self.path}: {_CAUSES[code & 0xFF]}")
        return DamagedGalleryError(f"{self.path}: damaged, or not an irisdex file: {error}")


# A fork waits for transactions under way, as it does for the `logging` module's locks. A child
# would otherwise inherit SQLite's belief that it holds file locks which stay with the parent.
_databases = weakref.WeakValueDictionary[int, Database]()
_numbers = itertools.count()
_registering = threading.Lock()
_held: list[Database] = []


def _before_fork() -> None:
    _registering.acquire()
    for database in list(_databases.values()):
        database.lock.acquire()
        _held.append(database)


def _after_fork() -> None:
    while _held:
        _held.pop().lock.release()
    _registering.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
