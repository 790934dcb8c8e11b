"""The catalogue's tables, and the queries on them. docs/gallery-format.md describes the columns.

Even with `secure_delete`, SQLite leaves stale copies of the rows that it moves between pages. It
moves none when a row is appended or shrinks. So rows with personal data are only ever appended and
blanked, and the tables are written afresh once most rows are blank.
"""

from __future__ import annotations

import sqlite3
import sys
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from irisdex.errors import DamagedGalleryError
from irisdex.gallery.ids import keys_of, tags_of
from irisdex.gallery.results import Capture
from irisdex.gallery.storage.settings import FORMAT, Settings
from irisdex.gallery.storage.slots import NO_SLOTS, Slots

#: SQL, and the values for each time that it runs.
Statement = tuple[str, Iterable[Sequence[Any]]]

APPLICATION = int.from_bytes(b"irsx")
NO_IMAGE = -1
SCHEMA = (
    "CREATE TABLE settings (json TEXT, crc INTEGER)",
    "CREATE TABLE captures (number INTEGER PRIMARY KEY, slot INTEGER, tag INTEGER, id TEXT, "
    "eye TEXT, name TEXT, time REAL, max_shift INTEGER, quality BLOB, checksum INTEGER, "
    "image INTEGER, token INTEGER, bits BLOB, crc INTEGER)",
    "CREATE INDEX captures_by_slot ON captures (slot) WHERE slot IS NOT NULL",
    "CREATE INDEX captures_by_tag ON captures (tag) WHERE tag IS NOT NULL",
    "CREATE TABLE attributes (number INTEGER PRIMARY KEY, tag INTEGER, id TEXT, json TEXT, "
    "crc INTEGER)",
    "CREATE INDEX attributes_by_tag ON attributes (tag) WHERE tag IS NOT NULL",
    "CREATE TABLE vacant (slot INTEGER PRIMARY KEY, generation INTEGER)",
    "CREATE INDEX vacant_by_generation ON vacant (generation)",
    "CREATE TABLE erasures (number INTEGER PRIMARY KEY, token INTEGER, whole INTEGER, "
    "heir INTEGER, crc INTEGER)",
)
# Only a gallery that mixes shift ranges pays for this one.
SHIFT_INDEX = "CREATE INDEX IF NOT EXISTS captures_by_shift ON captures (max_shift)"
_PAGES_TO_AUDIT = 2048
_ROWS_A_STATEMENT = 64
_MOST_VALUES = 999  # in one statement, for any build of SQLite


class CaptureRow(NamedTuple):
    """A row of `captures`, as it is stored. Empty text stands for no eye, name, quality or bits."""

    number: int
    slot: int
    tag: int
    id: str
    eye: str
    name: str | bytes  # bytes if it is not valid Unicode, as a file's name may not be
    time: float | None
    max_shift: int
    quality: str | bytes
    checksum: int
    image: int
    token: int
    bits: str

    @property
    def capture(self) -> Capture:
        name = self.name if isinstance(self.name, str) else self.name.decode(errors="surrogatepass")
        return Capture(self.id, self.slot, self.eye or None, name or None)


class AttributesRow(NamedTuple):
    number: int
    tag: int
    id: str
    json: str


class Erasure(NamedTuple):
    """The record that a capture is gone. A token is random, so it says nothing of whose it was."""

    token: int
    whole: int  # 1 if the whole person went with it
    heir: int = 0  # if it was merged with an equal capture: that one's token, whose fate it shares


class Tables:
    """One state of the catalogue, within a transaction. Every row that is read is verified."""

    def __init__(self, sqlite: sqlite3.Connection) -> None:
        self.sqlite = sqlite
        self.settings = self._read_settings()

    def in_slots(self, slots: Slots) -> list[CaptureRow]:
        """The captures in those of these distinct slots that are in use, by slot."""
        wanted = [slot for slot in slots.tolist() if slot < self.settings.slots]
        rows = self._captures("slot", wanted)
        absent = sorted(set(wanted).symmetric_difference(row.slot for row in rows))
        if self._where("slot FROM vacant", "slot", absent) != [(slot,) for slot in absent]:
            raise DamagedGalleryError("a row of the catalogue is missing")
        return rows

    def salvage(self, slots: Slots) -> list[CaptureRow]:
        """Like `in_slots`, without the rows that are damaged."""
        rows = []
        for slot in slots[:, None]:
            with suppress(DamagedGalleryError, sqlite3.Error):
                rows += self.in_slots(slot)
        return rows

    def with_tags(self, tags: Sequence[int]) -> list[CaptureRow]:
        """The captures of everyone who has one of these distinct tags, by slot."""
        return self._captures("tag", tags)

    def of_people(self, ids: Sequence[str]) -> list[CaptureRow]:
        wanted = set(ids)
        return [row for row in self.with_tags(self._tags(ids)) if row.id in wanted]

    def attributes(self, ids: Sequence[str]) -> dict[str, AttributesRow]:
        if not self.settings.last_attributes:
            return {}
        wanted, rows = set(ids), self._where("* FROM attributes", "tag", self._tags(ids))
        return {row.id: row for row in map(AttributesRow._make, verified(rows)) if row.id in wanted}

    def attribute_rows(self, after: int, last: int, most: int) -> list[AttributesRow]:
        """The first of a range of rows that are not blank."""
        query = (
            "SELECT * FROM attributes WHERE number > ? AND number <= ? AND +crc NOT NULL "
            "ORDER BY number LIMIT ?"
        )
        rows = self.sqlite.execute(query, (after, last, most)).fetchall()
        return list(map(AttributesRow._make, verified(rows)))

    def erasures(self, after: int, last: int) -> list[Erasure]:
        query = "SELECT * FROM erasures WHERE number > ? AND number <= ?"
        rows = verified(self.sqlite.execute(query, (after, last)).fetchall())
        if len(rows) != last - after:
            raise DamagedGalleryError("a record of erasure is missing")
        return [Erasure(*row[1:]) for row in rows]

    def vacant(self, since: Settings | None = None) -> Slots:
        """The vacant slots, or those that were vacated after an earlier state."""
        query = "SELECT slot FROM vacant WHERE generation > ?"
        return self._slots(query, since.generation if since else -1)

    def changed(self, since: Settings) -> Slots:
        """The slots that were filled or vacated after an earlier state."""
        now = self.settings
        if since.generation == now.generation:
            return NO_SLOTS
        if since.format != FORMAT:  # which kept no account
            return np.arange(now.slots, dtype=np.uint64)
        query = "SELECT slot FROM captures WHERE number > ? AND +slot < ?"
        refilled = self._slots(query, since.last_capture, since.slots)
        vacated = self.vacant(since)
        added = np.arange(since.slots, now.slots, dtype=np.uint64)
        return np.concatenate([np.sort(np.append(refilled, vacated[vacated < since.slots])), added])

    def described(self, after: int, last: int) -> Slots:
        """The slots of the people whose attributes are in a range of rows."""
        if after == last:
            return NO_SLOTS
        people = "SELECT tag FROM attributes WHERE number > ? AND number <= ?"
        return self._slots(f"SELECT slot FROM captures WHERE tag IN ({people})", after, last)

    def wide_tags(self, max_shift: int) -> list[int]:
        """Of the people who have a template with a wider range."""
        query = "SELECT DISTINCT +tag FROM captures WHERE max_shift > ?"
        return [tag for (tag,) in self.sqlite.execute(query, (max_shift,))]

    def tags_from(self, first: int, count: int) -> list[int]:
        query = "SELECT DISTINCT tag FROM captures WHERE tag >= ? ORDER BY tag LIMIT ?"
        return [tag for (tag,) in self.sqlite.execute(query, (first, count))]

    def require_vacant(self, slots: Slots) -> None:
        """Raise unless these can be all the vacant slots."""
        settings = self.settings
        if len(slots) != settings.slots - settings.templates or (
            settings.format == FORMAT and slots.sum() != settings.vacant_sum
        ):
            raise DamagedGalleryError("the catalogue's list of vacant slots is not valid")

    def audit(self) -> None:
        """Check what no row's checksum covers, as far as a writer can wait for it."""
        self.require_vacant(self.vacant())
        if self.sqlite.execute("PRAGMA page_count").fetchone()[0] <= _PAGES_TO_AUDIT:
            [(verdict,)] = self.sqlite.execute("PRAGMA integrity_check(1)")
            if verdict != "ok":
                raise DamagedGalleryError(f"damaged: {' '.join(verdict.split())}")

    def are_indexed(self, rows: Sequence[CaptureRow]) -> bool:
        """Whether a look-up by id finds these rows, and under their tags only whole rows."""
        tags = sorted({row.tag for row in rows})
        filed = set(self._where("tag, number FROM captures", "tag", tags))
        own = {(row.tag, row.number) for row in rows}
        others = self._captures("number", [number for _, number in filed - own])
        return filed == own | {(row.tag, row.number) for row in others}

    def audit_records(self, numbers: range) -> None:
        """Check the attributes and the erasures that follow each of these numbers."""
        if numbers.start < (last := min(numbers.stop, self.settings.last_erasure)):
            self.erasures(numbers.start, last)
        if numbers.start < self.settings.last_attributes:
            rows = self.attribute_rows(numbers.start, numbers.stop, len(numbers))
            if set(self.attributes([row.id for row in rows]).values()) != set(rows):
                raise DamagedGalleryError("its index of attributes is damaged")

    def _read_settings(self) -> Settings:
        rows = verified(self.sqlite.execute("SELECT * FROM settings").fetchall())
        if len(rows) != 1:
            raise DamagedGalleryError("the catalogue's settings are missing")
        return Settings.from_json(rows[0][0])

    def _captures(self, column: str, values: Sequence[int]) -> list[CaptureRow]:
        rows = map(CaptureRow._make, verified(self._where("* FROM captures", column, values)))
        return sorted(rows, key=lambda row: row.slot)

    def _tags(self, ids: Sequence[str]) -> list[int]:
        return sorted(set(tags_of(keys_of(ids, self.settings.salt))))

    def _where(self, selection: str, column: str, values: Sequence[int]) -> list[Any]:
        rows = []
        for start in range(0, len(values), _MOST_VALUES):
            some = values[start : start + _MOST_VALUES]
            query = f"SELECT {selection} WHERE {column} IN ({','.join('?' * len(some))})"
            rows += self.sqlite.execute(query, some).fetchall()
        return rows

    def _slots(self, query: str, *values: int) -> Slots:
        slots = [slot for (slot,) in self.sqlite.execute(query, values)]
        if not all(type(slot) is int and 0 <= slot < self.settings.slots for slot in slots):
            raise DamagedGalleryError("the catalogue names a slot that does not exist")
        return np.sort(np.array(slots, np.uint64))


def crcs(rows: Sequence[tuple[Any, ...]]) -> list[int]:
    """The checksum of each row: the CRC-32 of its values as text, each followed by NUL."""
    pattern = "%s\0" * len(rows[0]) if rows else ""
    return [zlib.crc32((pattern % row).encode()) for row in rows]


def verified(rows: list[Any]) -> list[Any]:
    """The rows without their last column, which must be the checksum of the rest."""
    values = [row[:-1] for row in rows]
    if crcs(values) != [row[-1] for row in rows]:
        raise DamagedGalleryError("a row of the catalogue fails its checksum")
    return values


def append(table: str, rows: Iterable[tuple[Any, ...]]) -> list[Statement]:
    """The statements that add `rows`, each with its checksum."""
    statements: list[Statement] = []
    rest = iter(rows)
    while some := list(islice(rest, _ROWS_A_STATEMENT)):
        values: list[Any] = []
        for row, crc in zip(some, crcs(some), strict=True):
            values += row
            values.append(crc)
        one = f"({','.join('?' * (len(some[0]) + 1))})"
        # OR FAIL spares SQLite a journal for the statement. Any failure undoes the whole change.
        sql = f"INSERT OR FAIL INTO {table} VALUES {','.join([one] * len(some))}"
        statements.append((sys.intern(sql), [values]))
    return statements


def blank(table: str, rows: Sequence[CaptureRow] | Sequence[AttributesRow]) -> list[Statement]:
    """The statement that erases all of `rows` but their numbers."""
    if not rows:
        return []
    columns = ", ".join(f"{name} = NULL" for name in (*rows[0]._fields[1:], "crc"))
    return [(f"UPDATE {table} SET {columns} WHERE number = ?", [row[:1] for row in rows])]


def drop_blank_rows() -> list[Statement]:
    steps = (
        "CREATE TEMP TABLE kept AS SELECT * FROM {table} WHERE crc IS NOT NULL ORDER BY number",
        "DELETE FROM {table}",
        "INSERT INTO {table} SELECT * FROM kept",
        "DROP TABLE kept",
    )
    return once(step.format(table=table) for table in ("captures", "attributes") for step in steps)


def create() -> list[Statement]:
    marks = f"PRAGMA application_id = {APPLICATION}", f"PRAGMA user_version = {FORMAT}"
    return once((*marks, *SCHEMA))


def once(statements: Iterable[str]) -> list[Statement]:
    return [(sql, ()) for sql in statements]


def vacate(slots: Slots, generation: int) -> list[Statement]:
    return [("INSERT INTO vacant VALUES (?, ?)", [(slot, generation) for slot in slots.tolist()])]
