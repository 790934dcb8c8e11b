"""Carrying out a reviewer's decision.

The gallery is changed first and the case closed second, so after a crash in between the case is
still open, and the same decision completes it.
"""

from __future__ import annotations

from typing import Literal

from irisdex.errors import InputError
from irisdex.gallery.base import BaseGallery
from irisdex.gallery.ledger import Act, Ledger, Sql, acting
from irisdex.registrar import cases, enrolling
from irisdex.registrar.cases import Case, Held
from irisdex.registrar.enrolling import Application
from irisdex.registrar.searching import within_shift_range
from irisdex.templates import Templates

Decision = Literal["same", "different", "dismissed"]


class NoSuchCaseError(InputError):
    """No case has the number."""


class UndecidableError(InputError):
    """A case is closed, or the decision cannot be carried out. Nothing has changed."""


def look_up(ledger: Ledger, number: int) -> tuple[Case, Held | None]:
    """A case, and its refused enrolment while that is held."""

    def read(sql: Sql) -> tuple[Case, Held | None]:
        if (case := cases.get(sql, number)) is None:
            raise NoSuchCaseError(f"there is no case {number}")
        return case, None if case.application is None else cases.held_for(sql, case.application)

    case, held = ledger.read(read)
    return case, held and held._replace(templates=_up_to_date(ledger.gallery, held.templates))


def decide(
    ledger: Ledger, reviewer: str, number: int, decision: Decision, keep_first: bool = False
) -> Case:
    """Close a case. To repeat a decision changes nothing.

    Parameters
    ----------
    decision : "same" merges the two; "different" enrols a refused person once none of their cases
        is open, and the pair is not asked about again; "dismissed" discards a refused enrolment
    keep_first : with "same", the first id stays and its attributes stand, not the second's
    """
    with ledger.gallery.writing(), acting(reviewer):
        case, held = look_up(ledger, number)
        if case.state == decision:
            return case
        if case.state != "open" or case.first is None or case.second is None:
            raise UndecidableError(f"case {number} is closed already, as {case.state!r}")
        enrolled = [case.second] if held and not held.adding else [case.second, case.first]
        if len(ledger.gallery.counts(enrolled)) < len(enrolled):
            ledger.sweep()
            raise UndecidableError(f"case {number} is withdrawn: one of its people has gone")
        if decision == "same" and keep_first and case.first not in enrolled:
            raise UndecidableError("the first id cannot stay, since it was never enrolled")
        settlement = _Settlement(ledger, reviewer, case, case.first, case.second, held)
        if decision == "same":
            settlement.same(case.first if keep_first else case.second)
        elif decision == "different":
            settlement.different()
        else:
            settlement.dismiss()
        return look_up(ledger, number)[0]


class _Settlement:
    """Carries out one decision on one open case. Each public method is a decision."""

    def __init__(
        self, ledger: Ledger, reviewer: str, case: Case, first: str, second: str, held: Held | None
    ) -> None:
        self._ledger, self._gallery, self._reviewer = ledger, ledger.gallery, reviewer
        self._case, self._first, self._second, self._held = case, first, second, held

    def same(self, keep: str) -> None:
        gallery, held, ledger = self._gallery, self._held, self._ledger
        newcomer = held is not None and not held.adding
        if held is not None:
            owner = self._second if newcomer else self._first
            attributes = {owner: held.attributes | gallery.attributes(owner)}
            gallery.add(owner, within_shift_range(gallery, held.templates), attributes=attributes)
        if not newcomer:
            gallery.merge(self._first if keep == self._second else self._second, keep, keep=keep)

        def record(sql: Sql) -> None:
            self._close(sql, "same")
            if self._case.application is None:
                return
            # Whoever else the captures matched is now a question about the enrolled person.
            sql.execute(
                "UPDATE cases SET kind = 'duplicate', application = NULL, first = ? "
                "WHERE application = ? AND +state = 'open'",
                (ledger.subjects(sql, [keep])[keep], self._case.application),
            )
            if newcomer and self._first not in gallery:
                ledger.hand_over(sql, self._first, keep)
            ledger.close_application(sql, self._case.application)

        ledger.write(record)

    def different(self) -> None:
        ledger, held, id = self._ledger, self._held, self._first
        application = self._case.application
        own = ledger.read(lambda sql: cases.of_person(sql, id))
        others = [c for c in own if c.application == application and c.number != self._case.number]
        if held is None or application is None or any(c.state == "open" for c in others):
            ledger.write(lambda sql: self._close(sql, "different"))
            return
        cleared = {self._second, *(c.second or "" for c in others if c.state == "different")}
        if held.adding:
            cleared |= ledger.read(lambda sql: cases.cleared(sql, id))
        # The check runs again, since others have been enrolled while this case waited.
        again = Application(
            self._reviewer, id, held.templates, held.attributes, id in self._gallery
        )
        admission = enrolling.enrol_despite(self._gallery, again, cleared)
        if not (admission.accepted or admission.matches):
            raise UndecidableError(
                f"the refused captures can no longer be enrolled under their id, since one "
                f"{admission.reason}: dismiss the case, and enrol the person again"
            )

        def record(sql: Sql) -> None:
            self._close(sql, "different")
            if admission.matches:
                case = next(iter(cases.add_leads(ledger, sql, id, application, admission.matches)))
            else:
                ledger.close_application(sql, application)
                case = enrolling.open_possible(ledger, sql, id, admission) or self._case.number
            ledger.add_events(sql, [Act(self._reviewer, "enrol", admission.outcome, [id], case)])

        ledger.write(record)

    def dismiss(self) -> None:
        def record(sql: Sql) -> None:
            self._close(sql, "dismissed")
            if (application := self._case.application) is not None:
                # What was found of these captures must not clear whoever has the id later.
                sql.execute(
                    "UPDATE cases SET state = 'dismissed' WHERE application = ? "
                    "AND +state = 'different'",
                    (application,),
                )
                self._ledger.close_application(sql, application)

        self._ledger.write(record)

    def _close(self, sql: Sql, decision: Decision) -> None:
        cases.close(sql, self._case, decision, self._reviewer)
        people = self._first, self._second
        act = Act(self._reviewer, "decide", decision, people, self._case.number)
        self._ledger.add_events(sql, [act])


def _up_to_date(gallery: BaseGallery, templates: Templates) -> Templates:
    """A case may date from before the register moved to another encoder."""
    if templates.encoder == gallery.encoder or not templates.images:
        return templates
    return Templates.concatenate(gallery.encode(image) for image in templates.images if image)
