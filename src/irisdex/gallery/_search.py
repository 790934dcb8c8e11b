"""The C index's searches, in terms of people."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from itertools import chain, compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex.errors import UnusableTemplateError
from irisdex.gallery import _finders
from irisdex.gallery._locks import interruptible
from irisdex.gallery._slots import Slots, slots_of
from irisdex.gallery._store import Session, Store
from irisdex.gallery.request import Request, stage
from irisdex.gallery.results import (
    Capture,
    Duplicates,
    Match,
    Pair,
    Results,
    Verification,
    best_first,
)
from irisdex.methods import SCANS
from irisdex.templates import Templates

if TYPE_CHECKING:
    from irisdex.papers.finders import Finder

USUAL_SHAPE = (20, 512)

_STEP_SECONDS = 0.5  # between two steps of a long job, a waiting writer gets its turn
_HOLD_SECONDS = 2.0  # a batch of probes that ends sooner sees one state of the gallery
_STEP_PAIRS = 10_000_000  # a few seconds of exact search
_FEWEST_PROBES, _CASCADE_PROBES = 8, 256
_CLOSE = 0.4  # above this, scores of different codes tie by chance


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


def reasons(flaws: NDArray[np.uint8]) -> dict[int, str]:
    """Why each degenerate template is so, by position."""
    return {at: _core.flaw_message(int(flaws[at])) for at in flaws.nonzero()[0].tolist()}


@interruptible
def identify(
    store: Store,
    finders: _finders.Finders,
    probes: Templates,
    request: Request,
    k: int | None,
    among: Sequence[str] | None,
    fuse: bool,
) -> Results:
    """A long batch goes in steps. Each sees one state, and writers get a turn between them."""
    total, done = len(probes), 0
    parts: list[_Part] = []
    count = total if fuse or total <= _FEWEST_PROBES else None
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
                found = _find(session, finders, some, step, k, slots, fuse)
                parts.append(_Part(done, found, _owners(session, found)))
                done += size
                if request.progress:
                    request.progress(done, total)
                if done == total:
                    break
                now = time.monotonic()
                count = max(int(size * _HOLD_SECONDS / max(now - began, 1e-3)), _FEWEST_PROBES)
                if now >= until:
                    break
    _, found, owners = parts[0] if len(parts) == 1 else _joined(parts)
    errors = reasons(found.flaws)
    if fuse and errors:
        errors = {0: "; ".join(f"capture {at} of the person: {why}" for at, why in errors.items())}
    matches = _Matches(found.matches, owners, None if fuse else total, k)
    return Results(matches, errors, found.threshold, found.work)


def verify(session: Session, id: str, probes: Templates, request: Request) -> Verification:
    session.require_kind(probes)
    slots = np.sort(slots_of(session.people([id])))
    if request.fixed(session.settings.pinned) is None:
        request = request.for_claim()
    threshold = limit(session, request, probes, comparisons=len(slots) * len(probes))
    options = _options(session, request.at(1.0), probes, method="exact", slots=slots)
    found = session.index.search(probes, options)
    if errors := reasons(found.flaws):
        causes = (f"probe {at} is unusable: {why}" for at, why in errors.items())
        raise UnusableTemplateError("; ".join(causes))
    [best] = _Matches(found.matches, _owners(session, found), None, 1)[0]
    return Verification(best.score <= threshold, best, threshold)


@interruptible
def duplicates(store: Store, slots: range, request: Request) -> Duplicates:
    with store.session("read") as session:
        size = session.settings.templates
        end = session.settings.slots if session.settings.people > 1 else 0
        request = request.at(limit(session, request, comparisons=max(math.comb(size, 2), 1)))

    def pairs_from(slot: int) -> int:
        return math.comb(max(end - slot, 0), 2)

    pairs: list[Pair] = []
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
            pairs += _pairs(session, session.index.duplicates(first, last - first, options))
        if step:
            step(1, 1)
        first = last
        if time.monotonic() - began < _STEP_SECONDS:
            count *= 2
    assert request.threshold is not None
    return Duplicates(pairs, request.threshold)


def _options(
    session: Session, request: Request, probes: Templates | None, **more: Any
) -> _core.Options:
    given: dict[str, Any] = {
        "threshold": request.fixed(session.settings.pinned),
        "max_shift": _max_shift(session, request, probes),
        "method": request.method if request.method in SCANS else "exact",
        "threads": request.threads,
        "normalise": bool(request.normalise),
        "false_identification_rate": request.false_identification_rate,
        "false_match_rate": request.false_match_rate,
        "progress": request.progress,
    }
    return _core.Options(**(given | more))


def _max_shift(session: Session, request: Request, probes: Templates | None) -> int | None:
    settings = session.settings
    if request.max_shift is not None:
        return request.max_shift
    if probes is not None:
        return max(probes.max_shift, settings.max_shift)
    return None if settings.shape is None else settings.max_shift


class _Part(NamedTuple):
    """The answer for the probes from `start`, and the owner of each match."""

    start: int
    found: _core.Found
    owners: list[Capture]


def _joined(parts: list[_Part]) -> _Part:
    """One answer, at the strictest threshold of the states that the parts saw."""
    threshold = min(part.found.threshold for part in parts)
    rows = np.concatenate([part.found.matches for part in parts])
    starts = np.array([part.start for part in parts], np.uint64)
    rows["probe"] += starts.repeat([len(part.owners) for part in parts])
    keep = rows["score"] <= threshold
    owners = compress(chain.from_iterable(part.owners for part in parts), keep.tolist())
    flaws = np.concatenate([part.found.flaws for part in parts])
    usable = [np.count_nonzero(part.found.flaws == 0) for part in parts]
    work = float(np.dot(usable, [part.found.work for part in parts]) / max(sum(usable), 1))
    return _Part(0, _core.Found(rows[keep], flaws, threshold, work), list(owners))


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
    k: int | None,
    slots: Slots | None,
    fuse: bool,
) -> _core.Found:
    searched = session.settings.templates if slots is None else len(slots)
    comparisons = searched * len(probes) if fuse else None
    everyone = k is None and request.threshold == 1
    if request.method in SCANS or slots is not None or everyone or not searched:
        options = _options(
            session, request, probes, k=k, keep_ties=True, slots=slots, comparisons=comparisons
        )
        return _index(session, probes).search(probes, options)
    request = request.at(limit(session, request, probes, comparisons=comparisons))
    return _confirm(session, finders.get(request.method, session), probes, request, k)


def _index(session: Session, probes: Templates | None) -> _core.Index:
    if session.settings.shape is not None:
        return session.index
    return _core.Index(USUAL_SHAPE if probes is None else probes.shape)


def _confirm(
    session: Session, finder: Finder, probes: Templates, request: Request, k: int | None
) -> _core.Found:
    """The exact scores of a finder's candidates."""
    assert request.threshold is not None
    rows, cols = probes.shape
    max_shift = min(_max_shift(session, request, probes) or 0, cols // 2)
    flaws = _core.find_flaws(probes)
    usable = np.flatnonzero(flaws == 0)
    parts = [np.empty(0, _core.MATCH)]
    pair_bits, bits = (2 * max_shift + 1) * rows * cols, 0.0

    def scored(probe: Templates, slots: Slots | None) -> NDArray[np.void]:
        options = _options(
            session, request, probes, k=k, keep_ties=True, slots=slots, progress=None
        )
        return session.index.search(probe, options).matches.copy()

    for start in range(0, len(usable), 64):
        positions = usable[start : start + 64]
        lists, compared = finder.candidates(probes[positions], max_shift, k, request.threads)
        bits += compared + pair_bits * sum(map(len, lists))
        for at, slots in zip(positions.tolist(), lists, strict=True):
            matches = scored(probes[at], np.sort(slots))
            if len(matches) > 1 and matches["score"][0] == matches["score"][1] < _CLOSE:
                # One code under several ids. The finder may have dropped the id that wins the tie.
                matches = scored(probes[at], None)
                bits += pair_bits * session.settings.templates
            matches["probe"] = at
            parts.append(matches)
        if request.progress:
            request.progress(start + len(positions), len(usable))
    work = bits / max(len(usable) * session.settings.templates * pair_bits, 1)
    return _core.Found(np.concatenate(parts), flaws, request.threshold, work)


def _owners(session: Session, found: _core.Found) -> list[Capture]:
    if not len(found.matches):
        return []
    captures = session.catalogue.captures(found.matches["slot"])
    session.require_owners(captures, found.matches["id"])
    return captures


def _pairs(session: Session, found: _core.Found) -> list[Pair]:
    earlier = session.catalogue.captures(found.matches["probe"])
    scores, shifts = found.matches["score"].tolist(), found.matches["shift"].tolist()
    return list(map(Pair.of, earlier, _owners(session, found), scores, shifts))


class _Matches(Sequence[list[Match]]):
    """Each probe's matches, made when they are read. With `probes` None, all are one answer."""

    def __init__(
        self, rows: NDArray[np.void], captures: list[Capture], probes: int | None, k: int | None
    ) -> None:
        self._rows, self._captures, self._probes, self._k = rows, captures, probes, k
        self._bounds = [0, len(rows)]
        if probes is not None and probes > 1:
            self._bounds = rows["probe"].searchsorted(np.arange(probes + 1, dtype="u8")).tolist()

    def __len__(self) -> int:
        return 1 if self._probes is None else self._probes

    def __getitem__(self, at: int) -> list[Match]:  # type: ignore[override]
        start, stop = self._bounds[at], self._bounds[at + 1]
        found = zip(self._captures[start:stop], self._rows[start:stop].tolist(), strict=True)
        matches = [
            Match(id, score, shift, differing / n if n else 0.5, n, eye, name, slot, probe)
            for (id, slot, eye, name), (_, _, probe, score, shift, differing, n) in found
        ]
        return matches if len(matches) < 2 else best_first(matches, self._k)
