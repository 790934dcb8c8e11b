"""Cases in the ledger: two ids that may be one person, for a reviewer to decide."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from irisdex import formats
from irisdex.gallery import DuplicateMatch, Duplicates
from irisdex.gallery.ledger import Act, Ledger, Sql, find_subjects, insert
from irisdex.templates import Templates

#: A refused enrolment; a near miss of two enrolled people; or a match of two enrolled people.
Kind = Literal["refused", "possible", "duplicate"]
#: A reviewer's three decisions; or "withdrawn", when an erasure or a merge has made it needless.
State = Literal["open", "same", "different", "dismissed", "withdrawn"]

_CASES = (
    "SELECT cases.number, kind, state, one.id, other.id, application, score, strength, flip, "
    "opened, closed, reviewer FROM cases JOIN subjects AS one ON one.number = first "
    "JOIN subjects AS other ON other.number = second"
)
_OF_PAIR = "((first = :one AND second = :other) OR (first = :other AND second = :one))"
_PAIRS_A_STEP = 500


class Case(NamedTuple):
    """`first` is the newcomer, if one is. An id is None once it has been erased."""

    number: int
    kind: Kind
    state: State
    first: str | None
    second: str | None
    application: int | None
    score: float
    strength: float
    flip: str | None
    opened: float
    closed: float | None
    reviewer: str | None


class Held(NamedTuple):
    """What a refused enrolment came with. If `adding`, it was for a person who is enrolled."""

    templates: Templates
    attributes: dict[str, Any]
    adding: bool


class Lead(NamedTuple):
    """What a case is opened on: how much someone resembles the `other` id."""

    other: str
    score: float
    strength: float
    flip: str | None


def leads_of(matches: Iterable[DuplicateMatch]) -> list[Lead]:
    """One for each other id, the strongest first."""
    best: dict[str, Lead] = {}
    for match in sorted(matches, key=lambda match: -match.strength):
        best.setdefault(match.other, Lead(match.other, match.score, match.strength, match.flip))
    return list(best.values())


def get(sql: Sql, number: int) -> Case | None:
    row = sql.execute(f"{_CASES} WHERE cases.number = ?", (number,)).fetchone()
    return None if row is None else Case._make(row)


def listed(sql: Sql, state: State, after: int, size: int) -> list[Case]:
    query = f"{_CASES} WHERE state = ? AND cases.number > ? ORDER BY cases.number LIMIT ?"
    return list(map(Case._make, sql.execute(query, (state, after, size))))


def of_person(sql: Sql, id: str) -> list[Case]:
    query = f"{_CASES} WHERE first = :subject OR second = :subject ORDER BY cases.number"
    return list(map(Case._make, sql.execute(query, {"subject": find_subjects(sql, [id]).get(id)})))


def count_open(sql: Sql) -> int:
    return int(sql.execute("SELECT count(*) FROM cases WHERE state = 'open'").fetchone()[0])


def open_pair(ledger: Ledger, sql: Sql, kind: Kind, id: str, lead: Lead) -> int | None:
    """A case for two enrolled people, unless they have one or were found to be different."""
    subjects = ledger.subjects(sql, [id, lead.other])
    if len(subjects) < 2:
        return None
    pair = {"one": subjects[id], "other": subjects[lead.other]}
    asked = "(+state = 'different' OR (+state = 'open' AND +application IS NULL))"
    if sql.execute(f"SELECT 1 FROM cases WHERE {_OF_PAIR} AND {asked}", pair).fetchone():
        return None
    return _add(sql, kind, pair["one"], pair["other"], None, lead)


def open_duplicates(ledger: Ledger, actor: str, found: Duplicates) -> int:
    """Open cases for what `Gallery.duplicates` has found, and return how many are new."""

    def step(sql: Sql) -> int:
        opened = 0
        for kind, pair in some:
            lead = Lead(pair.second, pair.score, pair.strength, pair.flip)
            if number := open_pair(ledger, sql, kind, pair.first, lead):
                opened += 1
                people = pair.first, pair.second
                ledger.add_events(sql, [Act(actor, "dedupe", kind, people, number)])
        return opened

    sure: Kind = "duplicate"
    doubtful: Kind = "possible"
    pairs = [(sure, pair) for pair in found] + [(doubtful, pair) for pair in found.possible]
    total = 0
    for start in range(0, len(pairs), _PAIRS_A_STEP):
        some = pairs[start : start + _PAIRS_A_STEP]
        total += ledger.write(step)
    return total


def open_refused(
    ledger: Ledger, sql: Sql, id: str, held: Held, leads: Sequence[Lead]
) -> int | None:
    """Hold a refused enrolment, with a case for each lead. Returns the first case's number.

    Another try under the same id, with no new lead, joins the cases that are open.
    """
    own = [case for case in of_person(sql, id) if case.first == id and case.application]
    for waiting in (case for case in own if case.state == "open"):
        asked = {case.second for case in own if case.application == waiting.application}
        if all(lead.other in asked for lead in leads):
            return waiting.number
    if not ledger.subjects(sql, [lead.other for lead in leads]):
        return None  # they have all been erased since the search
    file = io.BytesIO()
    formats.save(file, held.templates)
    values = held.adding, json.dumps(held.attributes), file.getvalue()
    application = insert(sql, "applications", *values)
    for image in held.templates.images or ():
        insert(sql, "images", application, image)
    return add_leads(ledger, sql, id, application, leads)[0]


def add_leads(
    ledger: Ledger, sql: Sql, id: str, application: int, leads: Sequence[Lead]
) -> list[int]:
    subjects = ledger.subjects(sql, [id, *(lead.other for lead in leads)], applicants=[id])
    return [
        _add(sql, "refused", subjects[id], subjects[lead.other], application, lead)
        for lead in leads
        if lead.other in subjects
    ]


def held_for(sql: Sql, application: int) -> Held | None:
    """None once it has been decided or erased."""
    query = "SELECT adding, attributes, templates FROM applications WHERE number = ?"
    adding, attributes, file = sql.execute(query, (application,)).fetchone()
    if file is None:
        return None
    query = "SELECT image FROM images WHERE application = ? ORDER BY number"
    images = [image for (image,) in sql.execute(query, (application,))]
    templates = formats.load(file).replace(images=images or None)
    return Held(templates, json.loads(attributes), bool(adding))


def cleared(sql: Sql, id: str) -> set[str]:
    """The people whom a reviewer has found to be different from the enrolled `id`."""
    decided = (case for case in of_person(sql, id) if case.state == "different")
    return {each for case in decided for each in (case.first, case.second) if each} - {id}


def close(sql: Sql, case: Case, state: State, reviewer: str) -> None:
    """Close it, with any other case that merges have turned into the same question."""
    query = "SELECT first, second FROM cases WHERE number = ?"
    one, other = sql.execute(query, (case.number,)).fetchone()
    values: Mapping[str, object] = {
        "one": one,
        "other": other,
        "state": state,
        "now": time.time(),
        "reviewer": reviewer,
    }
    change = "UPDATE cases SET state = :state, closed = :now, reviewer = :reviewer WHERE"
    sql.execute(f"{change} number = :number", {**values, "number": case.number})
    if case.application is None:
        sql.execute(f"{change} {_OF_PAIR} AND +state = 'open' AND +application IS NULL", values)


def _add(sql: Sql, kind: Kind, first: int, second: int, application: int | None, lead: Lead) -> int:
    figures = lead.score, lead.strength, lead.flip
    return insert(
        sql, "cases", kind, "open", first, second, application, *figures, time.time(), None, None
    )
