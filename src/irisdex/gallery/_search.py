"""The C index's searches, in terms of people."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from irisdex import _core
from irisdex.gallery import _finders, answers, claims, shortlists
from irisdex.gallery._locks import interruptible
from irisdex.gallery._slots import Slots, slots_of
from irisdex.gallery._store import Session, Store
from irisdex.gallery.request import Request, Wanted, stage
from irisdex.gallery.results import Capture, Duplicates, Results, Verification
from irisdex.impostors import ImpostorModel
from irisdex.methods import SCANS
from irisdex.templates import Templates

USUAL_SHAPE = (20, 512)

_STEP_SECONDS = 0.5  # between two steps of a long job, a waiting writer gets its turn
_HOLD_SECONDS = 2.0  # a batch of probes that ends sooner sees one state of the gallery
_STEP_PAIRS = 10_000_000  # a few seconds of exact search
_FEWEST_PROBES, _CASCADE_PROBES = 8, 256


def limit(
    session: Session, request: Request, probes: Templates | None = None, **more: Any
) -> float:
    """The threshold that applies."""
    fixed = request.fixed(session.settings.pinned)
    return default_limit(session, request, probes, **more) if fixed is None else fixed


def default_limit(
    session: Session, request: Request, probes: Templates | None = None, **more: Any
) -> float:
    options = _options(session, request, probes, threshold=None, **more)
    return _index(session, probes).threshold(options)


def model(session: Session) -> ImpostorModel:
    return ImpostorModel(_index(session, None).model())


@interruptible
def identify(
    store: Store,
    finders: _finders.Finders,
    probes: Templates,
    request: Request,
    wanted: Wanted,
    among: Sequence[str] | None,
) -> Results:
    """A long batch goes in steps. Each sees one state, and writers get a turn between them."""
    total, done = len(probes), 0
    parts: list[_core.Found] = []
    captures: dict[int, Capture] = {}
    count = total if wanted.groups is not None or total <= _FEWEST_PROBES else None
    while not parts or done < total:
        with store.session("read") as session:
            session.require_kind(probes)
            slots = None
            if among is not None:  # whoever leaves meanwhile is no longer a match
                slots = np.sort(slots_of(session.people(among, missing_ok=bool(parts))))
            elif total >= 32 or _scans(request, session):
                session.expect_scan()
            if count is None:
                count = _first_step(session, request, slots)
            until = time.monotonic() + _HOLD_SECONDS
            while True:
                began, size = time.monotonic(), min(count, total - done)
                some, step = probes, request
                if size < total:
                    some = probes[done : done + size]
                    step = request._replace(progress=stage(request.progress, done, size, total))
                found = _find(session, finders, some, step, wanted, slots)
                parts.append(found)
                captures |= _owners(session, found)
                done += size
                if request.progress:
                    request.progress(done, total)
                if done == total:
                    break
                now = time.monotonic()
                count = max(int(size * _HOLD_SECONDS / max(now - began, 1e-3)), _FEWEST_PROBES)
                if now >= until:
                    break
    return answers.results_of(parts[0] if len(parts) == 1 else _joined(parts), captures, wanted)


def verify(session: Session, id: str, probes: Templates, request: Request) -> Verification:
    session.require_kind(probes)
    captures = {capture.slot: capture for capture in session.people([id])}
    request = request._replace(max_shift=_max_shift(session, request, probes))
    return claims.decide(session.index, captures, probes, request, session.settings.pinned)


@interruptible
def duplicates(store: Store, slots: range, request: Request) -> Duplicates:
    with store.session("read") as session:
        size = session.settings.templates
        end = session.settings.slots if session.settings.people > 1 else 0
        request = request._replace(comparisons=request.comparisons or max(math.comb(size, 2), 1))
        threshold = limit(session, request)
        if request.fixed(session.settings.pinned) is not None:
            request = request.at(threshold)
        elif request.model is None:
            request = request._replace(model=model(session))

    def pairs_from(slot: int) -> int:
        return math.comb(max(end - slot, 0), 2)

    parts = [Duplicates([], threshold)]
    first, stop = slots.start, min(slots.stop, end)
    total = pairs_from(first) - pairs_from(stop)
    count = 64
    while first < stop:
        began, last = time.monotonic(), min(first + count, stop)
        before = pairs_from(slots.start) - pairs_from(first)
        step = stage(request.progress, before, pairs_from(first) - pairs_from(last), total)
        with store.session("read") as session:
            session.expect_scan()
            options = _options(session, request, None, progress=step)
            found = session.index.duplicates(first, last - first, options)
            probes = session.catalogue.captures(answers.rows_of(found)["probe"])
            by_slot = {capture.slot: capture for capture in probes}
            parts.append(answers.duplicates_of(found, by_slot, _owners(session, found)))
        if step:
            step(1, 1)
        first = last
        if time.monotonic() - began < _STEP_SECONDS:
            count *= 2
    return Duplicates.merge(parts)


def _options(
    session: Session, request: Request, probes: Templates | None, **more: Any
) -> _core.Options:
    max_shift = _max_shift(session, request, probes)
    return request.options(session.settings.pinned, max_shift=max_shift, **more)


def _max_shift(session: Session, request: Request, probes: Templates | None) -> int | None:
    settings = session.settings
    if request.max_shift is not None:
        return request.max_shift
    if probes is not None:
        return max(probes.max_shift, settings.max_shift)
    return None if settings.shape is None else settings.max_shift


def _joined(parts: list[_core.Found]) -> _core.Found:
    """The steps of one batch, as one."""
    starts = np.cumsum([0] + [len(part.flaws) for part in parts], dtype=np.uint64)
    for part, start in zip(parts, starts, strict=False):
        part.matches["probe"] += start
        part.possible["probe"] += start
    usable = [np.count_nonzero(part.flaws == 0) for part in parts]
    return _core.Found(
        np.concatenate([part.matches for part in parts]),
        np.concatenate([part.possible for part in parts]),
        np.concatenate([part.flaws for part in parts]),
        min(part.threshold for part in parts),
        max(part.strength for part in parts),
        float(np.dot(usable, [part.work for part in parts]) / max(sum(usable), 1)),
    )


def _first_step(session: Session, request: Request, slots: Slots | None) -> int:
    """How many probes take a few seconds at most. A cascade needs many to reach its batch rate."""
    searched = session.settings.templates if slots is None else len(slots)
    fewest = _FEWEST_PROBES if _scans(request, session) else _CASCADE_PROBES
    return max(_STEP_PAIRS // max(searched, 1), fewest)


def _scans(request: Request, session: Session) -> bool:
    """A guess at whether one probe's search reads most templates."""
    return request.method == "exact" or (request.fixed(session.settings.pinned) or 0) > 0.38


def _find(
    session: Session,
    finders: _finders.Finders,
    probes: Templates,
    request: Request,
    wanted: Wanted,
    slots: Slots | None,
) -> _core.Found:
    searched = session.settings.templates if slots is None else len(slots)
    everyone = wanted.k is None and request.threshold == 1
    if request.method in SCANS or slots is not None or everyone or not searched:
        options = _options(
            session, request, probes, k=wanted.k, keep_ties=True, slots=slots, groups=wanted.groups
        )
        return _index(session, probes).search(probes, options, wanted.ranked)
    request = request._replace(
        max_shift=_max_shift(session, request, probes), comparisons=request.comparisons or searched
    )
    finder = finders.get(request.method, session)
    return shortlists.confirm(
        session.index, finder, probes, request, wanted, session.settings.pinned
    )


def _index(session: Session, probes: Templates | None) -> _core.Index:
    if session.settings.shape is not None:
        return session.index
    if probes is None:
        return _core.Index(USUAL_SHAPE)
    return _core.Index(probes.shape, probes.encoder)


def _owners(session: Session, found: _core.Found) -> dict[int, Capture]:
    rows = answers.rows_of(found)
    if not len(rows):
        return {}
    captures = session.catalogue.captures(rows["slot"])
    session.require_owners(captures, rows["id"])
    return {capture.slot: capture for capture in captures}
