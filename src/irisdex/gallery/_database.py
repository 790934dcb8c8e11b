"""The catalogue's pages in SQLite, which gives them transactions and locks between processes."""

from __future__ import annotations

import os
import sqlite3
import time
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from irisdex.errors import DamagedGalleryError, GalleryError

FORMAT = 1
CATALOGUE, LOCK = "catalogue.sqlite", "writer.lock"

_T = TypeVar("_T")
_APPLICATION = int.from_bytes(b"irsx")
_SCHEMA = "CREATE TABLE pages (number INTEGER PRIMARY KEY, padding BLOB, data BLOB, crc BLOB)"
_PAGE_SIZE = 4096
_PRAGMAS = ("secure_delete = ON", "synchronous = EXTRA", "fullfsync = ON", "cell_size_check = ON")
_ENVIRONMENT = {
    sqlite3.SQLITE_PERM: "no permission",
    sqlite3.SQLITE_READONLY: "cannot be written: it is read-only",
    sqlite3.SQLITE_IOERR: "the disk reported an error",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened: it is missing, or there is no permission",
}

# This process's open transactions on each catalogue, through whichever `Database`. One that
# Ctrl-C has cut off from its session must be collected, which ends it.
_active = weakref.WeakValueDictionary[Path, weakref.WeakSet["Connection"]]()


class DamagedPageError(DamagedGalleryError):
    """A page fails its checksum. Parts of `data` may be sound."""

    def __init__(self, message: str, data: object = None) -> None:
        super().__init__(message)
        self.data = data if isinstance(data, bytes) else b""


class _BusyError(GalleryError):
    """Another connection holds a lock."""


class Connection:
    """One SQLite connection, whose failures are `GalleryError`s and whose waits Ctrl-C can end."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._path, self._timeout = path, timeout
        try:
            # A file that may not be written opens read-only; a missing one is not created.
            self._sqlite = sqlite3.connect(
                f"file:{quote(os.fsencode(path))}?mode=rw",
                timeout=0,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
        except sqlite3.Error as error:
            raise self._explained(error) from error
        # Left to itself, a dropped connection would keep its locks until a garbage collection.
        weakref.finalize(self, self._sqlite.close).atexit = False

    def close(self) -> None:
        self._sqlite.close()

    def run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._sqlite.execute(statement, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError, MemoryError) as error:
            raise self._explained(error) from error

    def wait(self, statement: str) -> list[Any]:
        """Run a statement that takes a lock."""
        return self.retry(lambda: self.run(statement))

    def retry(self, attempt: Callable[[], _T]) -> _T:
        waited, start = 0.0, time.monotonic()
        while True:
            try:
                return attempt()
            except _BusyError:
                if waited >= self._timeout:
                    raise GalleryError(
                        f"{self._path.parent}: the gallery is busy: another thread or program "
                        f"has held it for over {self._timeout:g} seconds; try again later"
                    ) from None
            time.sleep(min(1e-4 + waited / 20, 5e-3))
            waited = time.monotonic() - start

    def read(self, number: int) -> bytes:
        rows = self.run("SELECT data, crc FROM pages WHERE number = ?", number)
        data, crc = rows[0] if rows else (None, None)
        if type(data) is bytes and crc == _crc(number, data):
            return data
        cause = "fails its checksum" if rows else "is missing"
        raise DamagedPageError(f"{self._path}: damaged: page {number:#x} {cause}", data)

    def commit(self, pages: Mapping[int, bytes]) -> None:
        """Write `pages`, end the transaction durably, and begin another."""
        for number, data in sorted(pages.items()):
            row = number, _padding(len(data)), data, _crc(number, data)
            self.run("REPLACE INTO pages VALUES (?, zeroblob(?), ?, ?)", *row)
        self.wait("COMMIT")
        self.run("BEGIN")

    def rollback(self) -> None:
        if self._sqlite.in_transaction:
            self.run("ROLLBACK")

    def is_blank(self) -> bool:
        return bool(self.wait("PRAGMA schema_version") == [(0,)])

    def initialise(self, pages: Mapping[int, bytes]) -> None:
        self.run(f"PRAGMA page_size = {_PAGE_SIZE}")
        self.wait("PRAGMA auto_vacuum = FULL")  # free pages would escape a rollback
        self.run("BEGIN")
        self.wait(f"PRAGMA application_id = {_APPLICATION}")
        self.run(f"PRAGMA user_version = {FORMAT}")
        self.run(_SCHEMA)
        self.commit(pages)
        self.rollback()

    def require_format(self) -> None:
        if self.wait("PRAGMA application_id") != [(_APPLICATION,)]:
            raise DamagedGalleryError(f"{self._path}: is empty, or not an irisdex catalogue")
        [(version,)] = self.wait("PRAGMA user_version")
        if version > FORMAT:
            raise GalleryError(
                f"{self._path.parent}: the gallery has the newer format {version}, and this "
                f"version of irisdex reads format {FORMAT}: upgrade irisdex"
            )
        if version != FORMAT or self.wait("SELECT sql FROM sqlite_master") != [(_SCHEMA,)]:
            raise DamagedGalleryError(f"{self._path}: damaged: not the tables of format {FORMAT}")
        if self.run("PRAGMA journal_mode") != [("delete",)]:  # readers would not hold off writers
            raise GalleryError(
                f"{self._path}: another program has changed its journal mode: undo that with "
                "SQLite's `PRAGMA journal_mode = DELETE`"
            )

    def audit(self) -> list[str]:
        [(verdict,), *_] = self.run("PRAGMA integrity_check(1)")
        return [] if verdict == "ok" else [f"{self._path}: damaged: {' '.join(verdict.split())}"]

    def _explained(self, error: Exception) -> GalleryError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code & 0xFF == sqlite3.SQLITE_BUSY:
            return _BusyError(f"{self._path}: is locked")
        if code == sqlite3.SQLITE_READONLY_ROLLBACK:
            return GalleryError(
                f"{self._path}: a write was interrupted: open the gallery once with permission "
                "to write, so that it can be undone"
            )
        if code == sqlite3.SQLITE_READONLY_DBMOVED:
            return GalleryError(f"{self._path}: was moved or replaced: open the gallery again")
        if code & 0xFF in _ENVIRONMENT:
            return GalleryError(f"{self._path}: {_ENVIRONMENT[code & 0xFF]}")
        return DamagedGalleryError(f"{self._path}: damaged, or not an irisdex file: {error}")


class Database:
    """The connections of one gallery, one for each call under way."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self._folder, self._timeout = folder, timeout
        self._journal = f"{folder / CATALOGUE}-journal"
        self._idle: list[Connection] = []
        self._process = os.getpid()
        self._active = _active.setdefault(folder, weakref.WeakSet())
        self.close = weakref.finalize(self, _close_all, self._idle)

    def connect(self) -> Connection:
        connection = Connection(self._folder / CATALOGUE, self._timeout)
        try:
            for pragma in _PRAGMAS:
                connection.wait(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def begin(self, first: int) -> tuple[Connection, bytes]:
        """Start a transaction by reading page `first`. Nobody can commit until `end`."""
        if self._process != os.getpid():
            _close_all(self._idle)
            self._process = os.getpid()
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self.connect()

        def attempt() -> bytes:
            # Threads of one process share one file lock. If their reads kept overlapping it would
            # never be released, and another process could never commit.
            if self._active and os.access(self._journal, os.F_OK) and self._has_writer():
                raise _BusyError
            self._active.add(connection)
            try:
                return connection.read(first)
            except _BusyError:
                self._active.discard(connection)
                raise

        try:
            connection.run("BEGIN")
            return connection, connection.retry(attempt)
        except BaseException:
            self._active.discard(connection)
            connection.close()
            raise

    def end(self, connection: Connection) -> None:
        self._active.discard(connection)
        try:
            connection.rollback()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        if not self.close.alive:
            _close_all(self._idle)

    def turn(self, *, write: bool, wait: bool = True) -> AbstractContextManager[None]:
        """Keep other writers out, across transactions."""
        return locked(self._folder / LOCK, self._timeout if wait else 0, shared=not write)

    def _has_writer(self) -> bool:
        try:
            with self.turn(write=False, wait=False):
                return False
        except GalleryError:
            return True


@contextmanager
def locked(path: Path, timeout: float, *, shared: bool = False) -> Iterator[None]:
    """Lock an empty file against other threads and processes. The lock ends with its process."""
    with closing(Connection(path, timeout)) as lock:
        lock.wait("PRAGMA journal_mode = MEMORY")
        lock.wait("BEGIN" if shared else "BEGIN EXCLUSIVE")
        lock.wait("PRAGMA schema_version")
        yield


def _close_all(connections: list[Connection]) -> None:
    while True:
        try:
            connections.pop().close()
        except IndexError:
            return


def _crc(number: int, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(number.to_bytes(8, "little"))).to_bytes(4, "little")


def _padding(size: int) -> int:
    """Zeros to put before `size` bytes, so that none of these lands in SQLite's tree.

    Even with secure_delete, SQLite leaves stale copies behind when it rebalances the tree, but it
    always zeroes overflow pages. By its file format, a row that is up to 500 bytes short of
    filling these keeps just its first 489 bytes in the tree.
    """
    in_tree, overflow, slack = 489, _PAGE_SIZE - 4, 64
    return in_tree - slack + -(-(size + slack) // overflow) * overflow - size
