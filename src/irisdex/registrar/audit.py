"""Reading the audit log, and writing it behind the searches."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from irisdex.gallery.ledger import Act, Ledger, find_subjects

# Writers wait while the log is read, so it is read in short steps.
_EVENTS_A_STEP, _SCANNED_A_STEP = 500, 50_000


class Event(NamedTuple):
    """One entry. `people` has their present ids, and None for each who has been erased."""

    number: int
    time: float
    actor: str
    action: str
    outcome: str
    case: int | None
    people: list[str | None]


class TrailingLog:
    """Writes a batch's events while its answers go out, since a disk can be slower than a search.

    It is never more than that one batch behind: if the log cannot be written, the next one fails.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._thread, self._lock = ledger, ThreadPoolExecutor(1), threading.RLock()
        self._last: tuple[Sequence[Act], Future[None]] | None = None

    def add(self, acts: Sequence[Act]) -> None:
        with self._lock:
            self.flush()
            self._last = acts, self._thread.submit(self._ledger.log, *acts)

    def flush(self) -> None:
        with self._lock:
            if self._last is not None:
                acts, writing = self._last
                if writing.exception():
                    self._ledger.log(*acts)
                self._last = None

    def close(self) -> None:
        self._thread.shutdown()
        self.flush()


def events(
    ledger: Ledger,
    *,
    after: int = 0,
    actor: str | None = None,
    action: str | None = None,
    person: str | None = None,
    since: float | None = None,
    until: float | None = None,
) -> Iterator[Event]:
    """Those numbered above `after` that meet every condition, oldest first, up to this moment."""
    values = {"actor": actor, "action": action, "since": since, "until": until}
    tests = "actor = :actor", "action = :action", "time >= :since", "time < :until"
    conditions = ["number > :after AND number <= :last"]
    conditions += (t for t, value in zip(tests, values.values(), strict=True) if value is not None)
    if person is not None:
        conditions.append(
            "number IN (SELECT event FROM mentions WHERE subject = :subject "
            "AND event > :after AND event <= :last)"
        )
    query = f"SELECT * FROM events WHERE {' AND '.join(conditions)} ORDER BY number LIMIT :most"
    people = (
        "SELECT id FROM mentions JOIN subjects ON number = subject WHERE event = ? GROUP BY number"
    )

    def step(sql: sqlite3.Connection) -> list[Event]:
        subject = None if person is None else find_subjects(sql, [person]).get(person)
        bounds = {"after": after, "last": last, "most": _EVENTS_A_STEP, "subject": subject}
        return [
            Event._make((*row, [id for (id,) in sql.execute(people, row[:1])]))
            for row in sql.execute(query, values | bounds).fetchall()
        ]

    [end] = ledger.read(lambda sql: sql.execute("SELECT max(number) FROM events").fetchone())
    while after < (end or 0):
        last = min(after + _SCANNED_A_STEP, end)
        found = ledger.read(step)
        yield from found
        after = found[-1].number if len(found) == _EVENTS_A_STEP else last
