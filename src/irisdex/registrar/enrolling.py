"""Many people's enrolments as one call of the gallery, and the cases that follow."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from irisdex.gallery.base import BaseGallery
from irisdex.gallery.ledger import Act, Ledger, Sql
from irisdex.gallery.results import Enrolment
from irisdex.registrar import cases
from irisdex.registrar.cases import Held, Lead
from irisdex.registrar.searching import within_shift_range
from irisdex.templates import Templates

Outcome = Literal[
    "enrolled", "added", "repeated", "unknown", "unusable", "poor", "taken", "mismatch", "duplicate"
]


class Application(NamedTuple):
    """A request to enrol one person.

    Attributes
    ----------
    actor : who asks, for the audit log
    add : the id is enrolled, and these are further captures. Otherwise it must be new.
    check_duplicates : refuse someone who is enrolled under another id, and open cases
    """

    actor: str
    id: str
    templates: Templates
    attributes: Mapping[str, Any] | None = None
    add: bool = False
    check_duplicates: bool = True


class Admission(NamedTuple):
    """The answer to an application.

    Attributes
    ----------
    outcome : "enrolled", "added", "repeated" (these very templates were there already),
        "unknown" (nobody to add to), or a `Refusal.kind`, which `reason` explains
    stored : how many templates were new
    matches, possible : the other people that the duplicate check found
    case : the first case that awaits review because of this
    """

    outcome: Outcome
    stored: int = 0
    reason: str | None = None
    matches: Sequence[Lead] = ()
    possible: Sequence[Lead] = ()
    case: int | None = None

    @property
    def accepted(self) -> bool:
        return self.outcome in ("enrolled", "added", "repeated")


def fits(batch: list[Application], application: Application) -> bool:
    """New people with different ids can be one call."""
    first = batch[0]
    return (
        not (first.add or application.add)
        and first.check_duplicates == application.check_duplicates
        and all(other.id != application.id for other in batch)
    )


def enrol_all(ledger: Ledger, batch: list[Application]) -> list[Admission]:
    gallery, first = ledger.gallery, batch[0]
    with gallery.writing():
        if not first.add:
            admissions = _enrol(gallery, batch)
        elif first.id in gallery:
            cleared = ledger.read(lambda sql: cases.cleared(sql, first.id))
            admissions = [enrol_despite(gallery, batch[0], cleared)]
        else:
            admissions = [Admission("unknown", reason="nobody is enrolled under this id")]

        def record(sql: Sql) -> list[Admission]:
            return [_record(ledger, sql, *each) for each in zip(batch, admissions, strict=True)]

        return ledger.write(record)


def enrol_despite(
    gallery: BaseGallery, application: Application, cleared: Container[str]
) -> Admission:
    """In the writer's turn: enrol, though the person may match people who are `cleared`."""
    [admission] = _enrol(gallery, [application])
    matches = [lead for lead in admission.matches if lead.other not in cleared]
    if admission.matches and not matches:
        [again] = _enrol(gallery, [application._replace(check_duplicates=False)])
        return again._replace(possible=admission.possible)
    return admission._replace(matches=matches)


def _enrol(gallery: BaseGallery, batch: list[Application]) -> list[Admission]:
    ids, add = [each.id for each in batch], batch[0].add
    before = gallery.counts(ids)
    found = gallery.enroll(
        [each.id for each in batch for _ in range(len(each.templates))],
        within_shift_range(gallery, Templates.concatenate(each.templates for each in batch)),
        attributes={each.id: each.attributes for each in batch if each.attributes},
        check_duplicates=batch[0].check_duplicates,
        only_new=not add,
        require_match=add,
    )
    after = gallery.counts(ids)
    return [_admission(_own(found, id), after.get(id, 0) - before.get(id, 0), add) for id in ids]


def _own(found: Enrolment, id: str) -> Enrolment:
    refused = tuple(refusal for refusal in found.refused if refusal.id == id)
    return replace(found, refused=refused, possible=tuple(m for m in found.possible if m.id == id))


def _admission(found: Enrolment, stored: int, add: bool) -> Admission:
    matches, possible = cases.leads_of(found.matches), cases.leads_of(found.possible)
    if found.refused:
        refusal = max(found.refused, key=lambda each: len(each.matches))
        return Admission(refusal.kind, stored, refusal.reason, matches, possible)
    if not stored:
        return Admission("repeated", stored, possible=possible)
    return Admission("added" if add else "enrolled", stored, possible=possible)


def open_possible(ledger: Ledger, sql: Sql, id: str, admission: Admission) -> int | None:
    """Cases for the near misses of someone who was let in. Returns the first one's number."""
    numbers = [cases.open_pair(ledger, sql, "possible", id, lead) for lead in admission.possible]
    return next(filter(None, numbers), None)


def _record(ledger: Ledger, sql: Sql, application: Application, admission: Admission) -> Admission:
    id, case = application.id, None
    if admission.matches:
        held = Held(application.templates, dict(application.attributes or {}), application.add)
        case = cases.open_refused(ledger, sql, id, held, admission.matches)
    elif admission.stored:
        case = open_possible(ledger, sql, id, admission)
    people = [id, *(lead.other for lead in (*admission.matches, *admission.possible))]
    ledger.add_events(sql, [Act(application.actor, "enrol", admission.outcome, people, case)])
    return admission._replace(case=case)
