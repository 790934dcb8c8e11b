"""The C index's searches, in terms of people."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex._checks import fraction, whole
from irisdex.errors import InputError, UnusableTemplateError
from irisdex.gallery import _finders
from irisdex.gallery._results import (
    Capture,
    Duplicates,
    Match,
    Pair,
    Results,
    Verification,
    best_first,
)
from irisdex.gallery._slots import slots_of
from irisdex.gallery._store import Progress, Session, Store
from irisdex.templates import Templates

if TYPE_CHECKING:
    from irisdex.papers.finders import Finder

SCANS = ("auto", "exact", "cascade")
METHODS = (*SCANS, *_finders.METHODS)
USUAL_SHAPE = (20, 512)

_FALSE_MATCH_RATE = 1e-6
_STEP_SECONDS = 0.5  # between two steps of a long job, a waiting writer gets its turn


class Request(NamedTuple):
    """The options that searches share. `None` stands for the default."""

    threshold: float | None = None
    max_shift: int | None = None
    method: str = "auto"
    threads: int | None = None
    normalise: bool = True
    false_identification_rate: float | None = None
    false_match_rate: float | None = None
    progress: Progress | None = None

    def check(self, methods: Sequence[str] = METHODS) -> Request:
        if not isinstance(self.method, str) or self.method not in methods:
            raise InputError(f"method must be one of {', '.join(methods)}, got {self.method!r:.80}")
        if not flag("normalise", self.normalise) and self.threshold is None:
            raise InputError("normalise=False needs a threshold of your own")
        if self.threshold is not None:
            fraction("threshold", self.threshold)
            if self.has_rate:
                raise InputError("give either a threshold or an error rate, not both")
        if self.has_rate:
            for name in ("false_identification_rate", "false_match_rate"):
                if (rate := getattr(self, name)) is not None and not fraction(name, rate):
                    raise InputError(f"{name} must be above 0, got {rate!r}")
        if self.max_shift is not None:
            whole("max_shift", self.max_shift, 0)
        if self.threads is not None:
            whole("threads", self.threads, 1)
        check_progress(self.progress)
        return self

    @property
    def has_rate(self) -> bool:
        return self.false_identification_rate is not None or self.false_match_rate is not None

    def options(self, session: Session, probes: Templates | None, **more: Any) -> _core.Options:
        settings, threshold, max_shift = session.settings, self.threshold, self.max_shift
        if threshold is None and not self.has_rate:
            threshold = settings.pinned
        if max_shift is None and probes is not None:
            max_shift = max(probes.max_shift, settings.max_shift)
        elif max_shift is None and settings.shape is not None:
            max_shift = settings.max_shift
        given: dict[str, Any] = {
            "threshold": threshold,
            "max_shift": max_shift,
            "method": self.method if self.method in SCANS else "exact",
            "threads": self.threads,
            "normalise": bool(self.normalise),
            "false_identification_rate": self.false_identification_rate,
            "false_match_rate": self.false_match_rate,
            "progress": self.progress,
        }
        return _core.Options(**(given | more))

    def limit(self, session: Session, probes: Templates | None = None, **more: Any) -> float:
        """The threshold that applies."""
        fixed = self.fixed(session.settings.pinned)
        return self.default_limit(session, probes, **more) if fixed is None else fixed

    def fixed(self, pinned: float | None) -> float | None:
        """The threshold that applies, unless it is to follow from an error rate."""
        if self.threshold is not None:
            return float(self.threshold)
        return None if self.has_rate else pinned

    def default_limit(
        self, session: Session, probes: Templates | None = None, **more: Any
    ) -> float:
        options = self.options(session, probes, threshold=None, **more)
        return _index(session, probes).threshold(options)

    def at(self, threshold: float) -> Request:
        return self._replace(
            threshold=threshold, false_identification_rate=None, false_match_rate=None
        )


def flag(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise InputError(f"{name} must be True or False, got {value!r:.80}")
    return bool(value)


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of (done, total), got {progress!r:.80}")


def check_slots(slots: object) -> range:
    if slots is None:
        return range(2**32)
    if not isinstance(slots, range) or slots.step != 1 or slots.start < 0:
        raise InputError(f"slots must be range(start, stop), from 0 up, got {slots!r:.80}")
    return slots


def stage(progress: Progress | None, before: int, size: int, total: int) -> Progress | None:
    """A callback for a part of some work, which reports to `progress` on the whole."""
    if progress is None:
        return None
    return lambda done, of: progress(before + size * done // max(of, 1), total)


def reasons(flaws: NDArray[np.uint8]) -> dict[int, str]:
    """Why each degenerate template is so, by position."""
    return {at: _core.flaw_message(int(flaws[at])) for at in flaws.nonzero()[0].tolist()}


def verification_rates(false_match_rate: float | None) -> dict[str, Any]:
    """Rates under which a whole claim, however many comparisons it takes, has this chance."""
    rate = _FALSE_MATCH_RATE if false_match_rate is None else false_match_rate
    return {"false_identification_rate": rate, "false_match_rate": rate}


def identify(
    session: Session,
    finders: _finders.Finders,
    probes: Templates,
    request: Request,
    k: int | None,
    among: Sequence[str] | None,
    fuse: bool,
) -> Results:
    session.require_kind(probes)
    searched = session.settings.templates
    more: dict[str, Any] = {}
    if among is not None:
        more["slots"] = np.sort(slots_of(session.people(among)))
        searched = len(more["slots"])
    if fuse:
        if not len(probes):
            raise InputError("fuse=True needs at least one probe, got none")
        more["comparisons"] = searched * len(probes)
    if among is None and _reads_most(request, session.settings.pinned, len(probes)):
        session.expect_scan()
    everyone = k is None and request.threshold == 1
    if request.method in SCANS or among is not None or everyone or not searched:
        options = request.options(session, probes, k=k, keep_ties=True, **more)
        found = _index(session, probes).search(probes, options)
    else:
        request = request.at(request.limit(session, probes, **more))
        found = _confirm(session, finders.get(request.method, session), probes, request, k)
    errors = reasons(found.flaws)
    if fuse and errors:
        errors = {0: "; ".join(f"capture {at} of the person: {why}" for at, why in errors.items())}
    matches = _Matches(found.matches, _owners(session, found), None if fuse else len(probes), k)
    return Results(matches, errors, found.threshold, found.work)


def verify(session: Session, id: str, probes: Templates, request: Request) -> Verification:
    session.require_kind(probes)
    if not len(probes):
        raise InputError("expected at least one probe, got none")
    slots = np.sort(slots_of(session.people([id])))
    if request.threshold is None and (request.has_rate or session.settings.pinned is None):
        request = request._replace(**verification_rates(request.false_match_rate))
    threshold = request.limit(session, probes, comparisons=len(slots) * len(probes))
    options = request.at(1.0).options(session, probes, method="exact", slots=slots)
    found = session.index.search(probes, options)
    if errors := reasons(found.flaws):
        causes = (f"probe {at} is unusable: {why}" for at, why in errors.items())
        raise UnusableTemplateError("; ".join(causes))
    [best] = _Matches(found.matches, _owners(session, found), None, 1)[0]
    return Verification(best.score <= threshold, best, threshold)


def duplicates(store: Store, slots: range, request: Request) -> Duplicates:
    with store.session("read") as session:
        end, size = session.settings.slots, session.settings.templates
        request = request.at(request.limit(session, comparisons=max(math.comb(size, 2), 1)))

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
            options = request.options(session, None, progress=step)
            pairs += _pairs(session, session.index.duplicates(first, last - first, options))
        if step:
            step(1, 1)
        first = last
        if time.monotonic() - began < _STEP_SECONDS:
            count *= 2
    assert request.threshold is not None
    return Duplicates(pairs, request.threshold)


def _reads_most(request: Request, pinned: float | None, probes: int) -> bool:
    """A guess at whether a search is quicker from cold files if they are read whole."""
    return request.method == "exact" or probes >= 32 or (request.fixed(pinned) or 0) > 0.38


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
    max_shift = request.max_shift
    if max_shift is None:
        max_shift = max(probes.max_shift, session.settings.max_shift)
    max_shift = min(max_shift, cols // 2)
    flaws = _core.find_flaws(probes)
    usable = np.flatnonzero(flaws == 0)
    parts = [np.empty(0, _core.MATCH)]
    pair_bits, bits = (2 * max_shift + 1) * rows * cols, 0.0
    for start in range(0, len(usable), 64):
        positions = usable[start : start + 64]
        lists, compared = finder.candidates(probes[positions], max_shift, k, request.threads)
        bits += compared + pair_bits * sum(map(len, lists))
        for at, slots in zip(positions.tolist(), lists, strict=True):
            options = request.options(
                session, probes, k=k, keep_ties=True, slots=np.sort(slots), progress=None
            )
            parts.append(session.index.search(probes[at], options).matches.copy())
            parts[-1]["probe"] = at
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
