"""One change to the bits, the catalogue and the papers' structures together."""

from __future__ import annotations

from irisdex.gallery._finders import Change, Finders
from irisdex.gallery._slots import distinct
from irisdex.gallery._store import Session
from irisdex.gallery.request import Progress
from irisdex.gallery.results import Capture
from irisdex.templates import Templates


def insert(
    session: Session,
    finders: Finders,
    ids: list[str],
    templates: Templates,
    progress: Progress | None = None,
    *,
    vetted: bool = False,
) -> int:
    """Store templates that repeat none. If they are `vetted`, none is degenerate either."""
    if ids:
        catalogue = session.catalogue
        keys = catalogue.keys(ids)
        newcomers = len(distinct(keys)) - len(catalogue.enrolled(ids))
        with finders.following(), session.inserting(keys, templates, progress, vetted) as slots:
            finders.expect(Change(catalogue.settings.generation, slots, removed=False))
            catalogue.insert(slots, ids, keys, templates, newcomers)
    return len(ids)


def delete(session: Session, finders: Finders, captures: list[Capture], leavers: int) -> None:
    """Erase `captures`, which are the last of `leavers` people."""
    if captures:
        generation = session.settings.generation
        slots = session.catalogue.delete(captures, leavers)
        with finders.following():
            finders.expect(Change(generation, slots, removed=True))
            session.erase(slots)
