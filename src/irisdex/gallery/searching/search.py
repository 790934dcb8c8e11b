"""The C index's searches, in terms of people. `scanning` keeps them apart from writers."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from irisdex import _core
from irisdex.gallery.request import Request, Wanted, require_encoder, require_enrolled, stage
from irisdex.gallery.results import Results, Verification
from irisdex.gallery.searching import answers, claims, scanning, shortlists
from irisdex.gallery.searching.finders import Finders
from irisdex.gallery.searching.scanning import Captures, Scan, Scope
from irisdex.gallery.searching.selections import Bitmaps, Selection
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import Slots
from irisdex.gallery.storage.store import Snapshot, Store
from irisdex.gallery.storage.tables import CaptureRow, Tables
from irisdex.impostors import ImpostorModel
from irisdex.methods import SCANS
from irisdex.templates import Templates

if TYPE_CHECKING:
    from irisdex.papers.finders import Finder

USUAL_SHAPE = (20, 512)

# A long job goes in steps of a few seconds. Each sees one state, and a writer can spoil only one.
_EXACT_PAIRS, _CASCADE_PAIRS = 10**7, 2 * 10**9
_FEWEST_PROBES, _CASCADE_PROBES = 8, 256


@dataclass
class Searcher:
    store: Store
    bitmaps: Bitmaps
    finders: Finders

    def threshold(self, request: Request, ignore_pinned: bool = False) -> tuple[Settings, float]:
        """The threshold that applies, and the state in which it does."""

        def attempt() -> tuple[Settings, float]:
            snapshot = self.store.read(self.store.snapshot)
            settings = snapshot.settings
            fixed = None if ignore_pinned else request.fixed(settings.pinned)
            if fixed is not None:
                return settings, fixed
            options = _options(settings, request, None, threshold=None)
            return settings, _index(snapshot, None).threshold(options)

        return reading.retried(self.store, attempt)

    def model(self) -> ImpostorModel:
        def attempt() -> ImpostorModel:
            snapshot = self.store.read(self.store.snapshot)
            max_shift = None if snapshot.settings.shape is None else snapshot.settings.max_shift
            return ImpostorModel(_index(snapshot, None).model(), max_shift)

        return reading.retried(self.store, attempt)

    def sample(self) -> Templates | None:
        def read(slots: Slots, state: Tables) -> Templates | None:
            rows = {row.slot: row for row in state.in_slots(slots)}
            if len(rows) < len(slots):
                return None
            ordered = [rows[slot] for slot in slots.tolist()]
            return reading.templates_of(self.store, state.settings, ordered)

        def attempt() -> list[Templates] | None:
            slots = _index(self.store.read(self.store.snapshot), None).sample()
            if not len(slots):
                return []
            templates = self.store.read(partial(read, slots))
            return None if templates is None else [templates]

        return next(iter(reading.retried(self.store, attempt)), None)

    def identify(
        self, probes: Templates, request: Request, wanted: Wanted, among: Selection | None
    ) -> Results:
        total = size = len(probes)
        if wanted.groups is None and total > _FEWEST_PROBES:
            size = _step(self.store.settings, request)
        parts = []
        for start in range(0, max(total, 1), max(size, 1)):
            some = probes if size >= total else probes[start : start + size]
            step = request._replace(progress=stage(request.progress, start, len(some), total))
            find = partial(self._find, some, step, wanted)
            scan = Scan(self.store, self.bitmaps, among, wanted, find, step.max_shift is None)
            parts.append(scan.run())
            if step.progress:
                step.progress(1, 1)
        return answers.results_of(*(parts[0] if len(parts) == 1 else _joined(parts)), wanted)

    def verify(self, id: str, probes: Templates, request: Request) -> Verification:
        def decide(snapshot: Snapshot, rows: list[CaptureRow]) -> Verification:
            require_kind(snapshot.settings, probes)
            require_enrolled([id], {row.id for row in rows})
            claims.require_usable("probe", probes)
            max_shift = _max_shift(request, probes, max(row.max_shift for row in rows))
            captures = {row.slot: row.capture for row in rows}
            claim = request._replace(max_shift=max_shift)
            return claims.decide(
                _index(snapshot, probes), captures, probes, claim, snapshot.settings.pinned
            )

        return scanning.of_person(self.store, id, decide)

    def _find(
        self, probes: Templates, request: Request, wanted: Wanted, scope: Scope
    ) -> _core.Found:
        """One pass of a search."""
        settings, index = scope.snapshot.settings, _index(scope.snapshot, probes)
        require_kind(settings, probes)
        request = request._replace(
            max_shift=_max_shift(request, probes, scope.max_shift),
            comparisons=request.comparisons or scope.size,
            progress=request.progress if scope.first else None,
        )
        wanted = wanted._replace(k=scope.k)
        whole = scope.slots is None and scope.bitmap is None
        if scope.slots is None:
            self.store.arrays.read_ahead(len(probes) >= 32 or _scans(request, settings))
        everyone = wanted.k is None and request.threshold == 1
        if request.method in SCANS or not whole or everyone or not scope.size:
            options = request.options(
                settings.pinned,
                k=wanted.k,
                keep_ties=True,
                slots=scope.slots,
                selection=scope.bitmap,
                groups=wanted.groups,
            )
            return index.search(probes, options, wanted.ranked)

        def confirm(finder: Finder) -> _core.Found:
            return shortlists.confirm(index, finder, probes, request, wanted, settings.pinned)

        return self.finders.use(request.method, lambda: self.sample() or probes, confirm)


def require_kind(settings: Settings, templates: Templates) -> None:
    if settings.shape is not None:
        require_encoder(templates, settings.shape, settings.encoder)


def _options(
    settings: Settings, request: Request, probes: Templates | None, **more: Any
) -> _core.SearchOptions:
    widest = None if settings.shape is None else settings.max_shift
    return request.options(settings.pinned, max_shift=_max_shift(request, probes, widest), **more)


def _max_shift(request: Request, probes: Templates | None, stored: int | None) -> int | None:
    if request.max_shift is not None:
        return request.max_shift
    return stored if probes is None else max(probes.max_shift, stored or 0)


def _joined(steps: list[tuple[_core.Found, Captures]]) -> tuple[_core.Found, Captures]:
    """The steps of one batch, as one."""
    parts, captures = [], Captures()
    for number, (part, own) in enumerate(steps):
        # A slot may change hands between steps, so each step's are told apart.
        part.matches["slot"] += np.uint64(number << 32)
        part.possible["slot"] += np.uint64(number << 32)
        captures |= {slot + (number << 32): capture for slot, capture in own.items()}
        parts.append(part)
    starts = np.cumsum([0] + [len(part.flaws) for part in parts], dtype=np.uint64)
    for part, start in zip(parts, starts, strict=False):
        part.matches["probe"] += start
        part.possible["probe"] += start
    usable = [np.count_nonzero(part.flaws == 0) for part in parts]
    joined = _core.Found(
        np.concatenate([part.matches for part in parts]),
        np.concatenate([part.possible for part in parts]),
        np.concatenate([part.flaws for part in parts]),
        min(part.threshold for part in parts),
        max(part.strength for part in parts),
        float(np.dot(usable, [part.work for part in parts]) / max(sum(usable), 1)),
    )
    return joined, captures


def _step(settings: Settings, request: Request) -> int:
    """How many probes take a few seconds at most. A cascade needs many to reach its batch rate."""
    if _scans(request, settings):
        return max(_EXACT_PAIRS // max(settings.templates, 1), _FEWEST_PROBES)
    return max(_CASCADE_PAIRS // max(settings.templates, 1), _CASCADE_PROBES)


def _scans(request: Request, settings: Settings) -> bool:
    """A guess at whether one probe's search reads most templates."""
    return request.method == "exact" or (request.fixed(settings.pinned) or 0) > 0.38


def _index(snapshot: Snapshot, probes: Templates | None) -> _core.Index:
    if snapshot.index is not None:
        return snapshot.index
    if probes is None:
        return _core.Index(USUAL_SHAPE)
    return _core.Index(probes.shape, probes.encoder)
