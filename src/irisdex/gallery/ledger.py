"""What a served gallery keeps beside its people: the audit log and the review cases.

Events and cases name a person by number, and only the table `subjects` has the ids. It holds an
id only while that person is enrolled or has an *application*: a refused enrolment that awaits
review. `BaseGallery` reports each erasure, rename and merge here, whichever program makes it.

As in the catalogue, rows with personal data are only appended and blanked: SQLite leaves stale
copies of rows that it has to move.
"""

from __future__ import annotations

import sqlite3
import time
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery.storage import folders
from irisdex.gallery.storage.database import Database

if TYPE_CHECKING:
    from irisdex.gallery.base import BaseGallery

T = TypeVar("T")
Sql = sqlite3.Connection

FOLDER, FILE = "service", "ledger.sqlite"
FORMAT = 1
#: Who the log says made a change that did not come through a service.
LOCAL = "(local)"

_PATIENCE = 60.0  # seconds
_IDS_A_STEP = 5000
_SCHEMA = (
    "CREATE TABLE subjects (number INTEGER PRIMARY KEY, tag INTEGER, id TEXT)",
    "CREATE INDEX subjects_by_tag ON subjects (tag) WHERE tag IS NOT NULL",
    "CREATE TABLE events (number INTEGER PRIMARY KEY, time REAL, actor TEXT, action TEXT, "
    "outcome TEXT, case_number INTEGER)",
    "CREATE TABLE mentions (event INTEGER, subject INTEGER)",
    "CREATE INDEX mentions_by_event ON mentions (event)",
    "CREATE INDEX mentions_by_subject ON mentions (subject, event)",
    "CREATE TABLE cases (number INTEGER PRIMARY KEY, kind TEXT, state TEXT, first INTEGER, "
    "second INTEGER, application INTEGER, score REAL, strength REAL, flip TEXT, opened REAL, "
    "closed REAL, reviewer TEXT)",
    "CREATE INDEX cases_by_first ON cases (first, second)",
    "CREATE INDEX cases_by_second ON cases (second)",
    "CREATE INDEX cases_by_state ON cases (state)",
    "CREATE INDEX cases_by_application ON cases (application)",
    "CREATE TABLE applications (number INTEGER PRIMARY KEY, adding INTEGER, attributes TEXT, "
    "templates BLOB)",
    "CREATE TABLE images (number INTEGER PRIMARY KEY, application INTEGER, image BLOB)",
    "CREATE INDEX images_by_application ON images (application)",
)

_actor = ContextVar("actor", default=LOCAL)


class Act(NamedTuple):
    """Something to log: who did what, how it ended, and about whom."""

    actor: str
    action: str
    outcome: str = "done"
    people: Sequence[str] = ()
    case: int | None = None


class Ledger:
    """That of a gallery on disk, created if need be. Threads and processes may share it."""

    def __init__(self, gallery: BaseGallery) -> None:
        if gallery.path is None:
            raise GalleryError("a gallery in memory has no audit log or cases")
        self.gallery = gallery
        self._database = private_database(path_in(gallery.path), FORMAT, _SCHEMA)

    def close(self) -> None:
        self._database.close()

    def read(self, work: Callable[[Sql], T]) -> T:
        return transact(self._database, work, "BEGIN")

    def write(self, work: Callable[[Sql], T]) -> T:
        """One change, which is on disk when this returns."""
        return transact(self._database, work)

    def log(self, *acts: Act) -> None:
        self.write(lambda sql: self.add_events(sql, acts))

    def add_events(self, sql: Sql, acts: Sequence[Act]) -> None:
        """Within `write`. Ids that are neither enrolled nor applicants' are left out."""
        numbers = self.subjects(sql, [id for act in acts for id in act.people])
        for act in acts:
            _add_event(sql, act, {numbers[id] for id in act.people if id in numbers})

    def subjects(
        self, sql: Sql, ids: Iterable[str], applicants: Container[str] = ()
    ) -> dict[str, int]:
        """Within `write`: the numbers of those of `ids` that the ledger may hold."""
        wanted = list(dict.fromkeys(ids))
        numbers = find_subjects(sql, wanted)
        if new := [id for id in wanted if id not in numbers]:
            # Asked under the ledger's lock, so an erasure is either seen here or clears up later.
            enrolled = self.gallery.counts(new)
            numbers |= {
                id: _add_subject(sql, id) for id in new if id in enrolled or id in applicants
            }
        return numbers

    def holds(self, id: str) -> bool:
        return bool(self.read(lambda sql: find_subjects(sql, [id])))

    def erased(self, ids: Sequence[str], enrolled: bool) -> None:
        """Follow the erasure of `ids`, of whom some may have been `enrolled`."""

        def work(sql: Sql) -> None:
            numbers = list(find_subjects(sql, ids).values())
            if numbers or enrolled:
                _add_event(sql, Act(_actor.get(), "erase"), numbers)
            self._forget(sql, numbers)

        self.write(work)

    def moved(self, id: str, new: str, action: str) -> None:
        """Follow a rename or a merge."""

        def work(sql: Sql) -> None:
            self.hand_over(sql, id, new)
            self.add_events(sql, [Act(_actor.get(), action, people=[new])])

        self.write(work)

    def hand_over(self, sql: Sql, id: str, new: str) -> None:
        """Within `write`: give the events and cases of `id` to `new`, and forget the old id."""
        if (old := find_subjects(sql, [id]).get(id)) is None:
            return
        if (heir := self.subjects(sql, [new]).get(new)) is not None:
            for table, column in ("mentions", "subject"), ("cases", "first"), ("cases", "second"):
                sql.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (heir, old))
            self._withdraw(sql, "first = :subject AND second = :subject", heir)
        self._forget(sql, [old])

    def close_application(self, sql: Sql, application: int) -> None:
        """Within `write`: erase its data, and its id too unless that is still in use."""
        own = (application,)
        sql.execute(
            "UPDATE cases SET state = 'withdrawn', closed = ? WHERE application = ? "
            "AND +state = 'open'",
            (time.time(), application),
        )
        sql.execute(
            "UPDATE applications SET attributes = NULL, templates = NULL WHERE number = ?", own
        )
        sql.execute("UPDATE images SET image = NULL WHERE application = ?", own)
        applicant = sql.execute(
            "SELECT DISTINCT subjects.number, id FROM cases JOIN subjects "
            "ON subjects.number = first WHERE application = ? AND id NOT NULL",
            own,
        )
        self._forget_absent(sql, applicant.fetchall())

    def sweep(self) -> None:
        """Forget ids that went unreported: by `restore`, or as their program was killed."""

        def step(sql: Sql) -> int:
            query = "SELECT number, id FROM subjects WHERE number > ? AND +id NOT NULL LIMIT ?"
            rows = sql.execute(query, (last, _IDS_A_STEP)).fetchall()
            self._forget_absent(sql, rows)
            return rows[-1][0] if rows else 0

        last = 0
        while last := self.write(step):
            pass

    def _forget_absent(self, sql: Sql, subjects: Sequence[tuple[int, str]]) -> None:
        enrolled = self.gallery.counts([id for _, id in subjects])
        applying = (
            "SELECT 1 FROM cases JOIN applications ON applications.number = application "
            "WHERE first = ? AND +state = 'open' AND NOT adding"
        )
        absent = (number for number, id in subjects if id not in enrolled)
        self._forget(sql, [n for n in absent if not sql.execute(applying, (n,)).fetchone()])

    def _forget(self, sql: Sql, numbers: Sequence[int]) -> None:
        for number in numbers:
            sql.execute("UPDATE subjects SET tag = NULL, id = NULL WHERE number = ?", (number,))
            # An application that matched this person may hold their own eyes, so it goes too.
            self._withdraw(sql, "first = :subject OR second = :subject", number)

    def _withdraw(self, sql: Sql, condition: str, subject: int) -> None:
        chosen = f"+state = 'open' AND ({condition})"
        values = {"subject": subject, "now": time.time()}
        held = sql.execute(f"SELECT application FROM cases WHERE {chosen}", values).fetchall()
        sql.execute(f"UPDATE cases SET state = 'withdrawn', closed = :now WHERE {chosen}", values)
        for application in {application for (application,) in held} - {None}:
            self.close_application(sql, application)


def path_in(folder: Path) -> Path:
    return folder / FOLDER / FILE


@contextmanager
def existing(gallery: BaseGallery) -> Iterator[Ledger | None]:
    """The gallery's ledger, if it has ever been served."""
    if gallery.path is None or not path_in(gallery.path).exists():
        yield None
    else:
        with closing(Ledger(gallery)) as ledger:
            yield ledger


@contextmanager
def acting(actor: str) -> Iterator[None]:
    """Log this thread's erasures, renames and merges in the name of `actor`."""
    before = _actor.set(actor)
    try:
        yield
    finally:
        _actor.reset(before)


def copy(folder: Path, to: Path, skip_damaged: bool = False) -> None:
    """Give the gallery in `to` the ledger of that in `folder`, unless it has its own."""
    if not path_in(folder).exists() or path_in(to).exists():
        return
    with (
        suppress(DamagedGalleryError) if skip_damaged else nullcontext(),
        folders.scratch(to / FOLDER) as scratch,
    ):
        draft = scratch / FILE
        folders.touch(draft)
        with closing(Database(path_in(folder))) as source, closing(Database(draft)) as target:
            source.use(lambda sql: target.use(sql.backup), _PATIENCE)
        with folders.reporting(to, "written"):
            folders.make_folder(to / FOLDER)
        folders.rename(draft, path_in(to))


def private_database(path: Path, version: int, schema: Sequence[str]) -> Database:
    """Open a database that only its owner can read, with `schema` if it is new."""

    def found(sql: Sql) -> int:
        return int(sql.execute("PRAGMA user_version").fetchone()[0])

    def create(sql: Sql) -> None:
        if not found(sql):
            for statement in (*schema, f"PRAGMA user_version = {version}"):
                sql.execute(statement)

    with folders.reporting(path.parent, "created"):
        folders.make_folder(path.parent)
    folders.touch(path)
    database = Database(path)
    if (stored := database.use(found, _PATIENCE)) > version:
        raise GalleryError(f"{path}: has the newer format {stored}: upgrade irisdex")
    if not stored:
        transact(database, create)
    return database


def transact(database: Database, work: Callable[[Sql], T], begin: str = "BEGIN IMMEDIATE") -> T:
    def whole(sql: Sql) -> T:
        sql.execute(begin)
        result = work(sql)
        sql.commit()
        return result

    return database.use(whole, _PATIENCE)


def find_subjects(sql: Sql, ids: Iterable[str]) -> dict[str, int]:
    query = "SELECT id, number FROM subjects WHERE tag = ? AND id = ?"
    return dict(row for id in ids for row in sql.execute(query, (_tag(id), id)).fetchall())


def insert(sql: Sql, table: str, *values: object) -> int:
    """Append a row, and return its number."""
    cursor = sql.execute(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", values)
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def _add_subject(sql: Sql, id: str) -> int:
    return insert(sql, "subjects", _tag(id), id)


def _add_event(sql: Sql, act: Act, subjects: Iterable[int]) -> None:
    event = insert(sql, "events", time.time(), act.actor, act.action, act.outcome, act.case)
    sql.executemany("INSERT INTO mentions VALUES (?, ?)", [(event, each) for each in subjects])


def _tag(id: str) -> int:
    """What the index holds in place of an id. At 20 bits, a stale copy names nobody."""
    return zlib.crc32(id.encode()) & 0xFFFFF
