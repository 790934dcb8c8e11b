"""Checking a gallery, and reading whatever of it is intact."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from irisdex import _core
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.formats.files import FilePath
from irisdex.formats.sets import save_batches
from irisdex.gallery._catalogue import LABELS_PER_PAGE
from irisdex.gallery._database import DamagedPageError
from irisdex.gallery._ids import MAX_LENGTH, listing
from irisdex.gallery._lookup import SLOT_BITS, entries
from irisdex.gallery._slots import NO_SLOTS, Slots, distinct, occur, slots_of
from irisdex.gallery._store import Session
from irisdex.gallery.request import Progress
from irisdex.gallery.results import Batch, Capture, Report
from irisdex.templates import Templates

_CHUNK = 4096


class _Survey(NamedTuple):
    """The findings on a range of slots."""

    readable: list[Capture]
    keys: Slots  # of the readable
    lost: list[Capture]  # their bits are damaged
    impaired: list[Capture]  # readable, but with a damaged sketch or label
    nameless: int  # templates whose id is lost
    vacant: Slots
    faults: int  # pages of labels, and vacant slots, that are damaged


def check(session: Session, progress: Progress | None) -> Report:
    settings, problems = session.settings, session.audit()
    if not settings.slots:
        return Report(0, problems, [], [])
    index = session.salvage()
    lost: set[str] = set()
    impaired: set[str] = set()
    filed, vacant, people = [NO_SLOTS], [NO_SLOTS], [NO_SLOTS]
    nameless = faults = 0
    for start in range(0, settings.slots, _CHUNK):
        slots = range(start, min(start + _CHUNK, settings.slots))
        survey = _survey(session, index, slots)
        lost.update(capture.id for capture in survey.lost)
        impaired.update(capture.id for capture in survey.impaired)
        nameless, faults = nameless + survey.nameless, faults + survey.faults
        filed.append(entries(survey.keys, slots_of(survey.readable)))
        vacant.append(survey.vacant)
        people.append(survey.keys)
        if progress:
            progress(slots.stop, settings.slots)
    expected = np.concatenate(filed)
    table, unreadable = _buckets(session)
    with suppress(DamagedGalleryError):
        unfiled = expected[~occur(expected, np.sort(table))] & SLOT_BITS
        impaired.update(capture.id for capture in session.catalogue.captures(unfiled))
    if lost:
        problems.append(f"templates are lost of: {listing(sorted(lost))}")
    if impaired:
        problems.append(f"the index or labels are damaged of: {listing(sorted(impaired))}")
    if nameless:
        problems.append(f"templates whose id is lost: {nameless:,}")
    if faults or unreadable:
        problems.append(f"damaged pages of the catalogue or vacant slots: {faults + unreadable:,}")
    if not problems and (
        not len(expected) == len(table) == settings.templates
        or len(distinct(np.concatenate(people))) != settings.people
        or not session.lists_as_vacant(np.concatenate(vacant))
    ):
        problems.append("the catalogue's counts, or its list of vacant slots, are damaged")
    return Report(len(expected), problems, sorted(lost), sorted(lost | impaired))


def everything(
    session: Session, size: int, skip_damaged: bool, progress: Progress | None
) -> Iterator[Batch]:
    end = session.settings.slots
    index = session.salvage() if skip_damaged and end else None
    for start in range(0, end, size):
        slots = range(start, min(start + size, end))
        if index is None:
            yield from map(session.batch, session.walk(slots, size))
        elif captures := _survey(session, index, slots).readable:
            yield session.batch(captures, index)
        if progress:
            progress(slots.stop, end)


def export(path: FilePath, found: Iterable[Batch]) -> int:
    """Write `found`, from a gallery of either kind or from several, as one template set."""

    def named() -> Iterator[tuple[list[str], Templates]]:
        count = 0
        for ids, templates, _ in found:
            given = templates.names or [""] * len(ids)
            labels = enumerate(zip(ids, templates.eyes, given, strict=True), count)
            yield ids, templates.replace(names=[_set_name(at, *label) for at, label in labels])
            count += len(ids)
        if not count:
            raise GalleryError("there is nothing to export: the gallery has no readable templates")

    return save_batches(path, named())


def _set_name(number: int, id: str, eye: str | None, name: str) -> str:
    """A name that starts with the id, for readers of a set that do not know its `ids`."""
    folder = id[: MAX_LENGTH - 32]
    if name.startswith(f"{folder}/"):
        return name
    last = name.replace("\\", "/").rpartition("/")[2] or str(number)
    return "/".join(filter(None, (folder, eye, last)))[:MAX_LENGTH]


def _survey(session: Session, index: _core.Index, slots: range) -> _Survey:
    states = np.full(len(slots), _core.LOST, np.uint8)
    if present := max(min(slots.stop, index.slots) - slots.start, 0):
        states[:present] = index.check(slots.start, present)
    sound = np.flatnonzero((states == _core.INTACT) | (states == _core.BAD_SKETCH)) + slots.start
    owners = dict(zip(sound.tolist(), index.fetch(sound.astype("u8"))[0].tolist(), strict=True))
    labelled, recovered, faults = _labels(session, slots, owners)
    used = [capture for capture in labelled if capture.id] + recovered
    used.sort(key=lambda capture: capture.slot)
    keys = session.catalogue.keys([capture.id for capture in used])
    right = [owners.get(c.slot) == key for c, key in zip(used, keys.tolist(), strict=True)]
    readable = [capture for capture, good in zip(used, right, strict=True) if good]
    sketchless = set((np.flatnonzero(states == _core.BAD_SKETCH) + slots.start).tolist())
    vacant = slots_of([capture for capture in labelled if not capture.id])
    return _Survey(
        readable=readable,
        keys=keys[np.array(right, bool)],
        lost=[capture for capture, good in zip(used, right, strict=True) if not good],
        impaired=recovered + [capture for capture in readable if capture.slot in sketchless],
        nameless=len(owners.keys() - {capture.slot for capture in used}),
        vacant=vacant,
        faults=faults + int((states[vacant.astype(np.intp) - slots.start] != _core.VACANT).sum()),
    )


def _labels(
    session: Session, slots: range, owners: dict[int, int]
) -> tuple[list[Capture], list[Capture], int]:
    """The labels on sound pages, the ids that damaged pages still give, and how many those are."""
    labelled: list[Capture] = []
    recovered: list[Capture] = []
    damaged = 0
    for first in range(slots.start - slots.start % LABELS_PER_PAGE, slots.stop, LABELS_PER_PAGE):
        part = range(max(first, slots.start), min(first + LABELS_PER_PAGE, slots.stop))
        try:
            labelled += session.catalogue.captures(np.array(part, np.uint64))
        except DamagedGalleryError as error:
            damaged += 1
            # A template's key proves its id. Nothing proves its eye and name, so they are dropped.
            data = error.data if isinstance(error, DamagedPageError) else b""
            texts = data.decode(errors="replace").split("\0")
            ids = dict(zip(session.catalogue.keys(texts).tolist(), texts, strict=True))
            proven = (slot for slot in part if owners.get(slot) in ids)
            recovered += [Capture(ids[owners[slot]], slot, None, None) for slot in proven]
    return labelled, recovered, damaged


def _buckets(session: Session) -> tuple[Slots, int]:
    """All that the readable buckets hold, and how many are not readable."""
    parts, pages = [], [page for table in session.catalogue.tables() for page in table.pages]
    for page in pages:
        with suppress(DamagedGalleryError):
            parts.append(session.catalogue.numbers(page))
    return np.concatenate([NO_SLOTS, *parts]), len(pages) - len(parts)
