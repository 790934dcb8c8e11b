"""`Gallery`'s verbs over shards."""

from __future__ import annotations

import heapq
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from irisdex._checks import fraction, whole
from irisdex.cluster import _dedupe, _search
from irisdex.cluster._register import (
    FORMAT,
    MAX_SHARDS,
    REGISTER,
    Register,
    clear_work,
)
from irisdex.cluster._shard import Shard, Training
from irisdex.cluster._state import State
from irisdex.cluster._tasks import Workers
from irisdex.errors import GalleryError, InputError, IrisdexError
from irisdex.formats.files import FilePath
from irisdex.gallery import (
    Batch,
    Capture,
    Duplicates,
    Enrolment,
    Gallery,
    Info,
    Report,
    Results,
    Verification,
    _upkeep,
    enrolment,
)
from irisdex.gallery._database import LOCK, locked
from irisdex.gallery._disk import drafting
from irisdex.gallery._gallery import Ids, _amount, _folder
from irisdex.gallery._ids import are_ids, check_id, check_ids, listing
from irisdex.gallery._search import SCANS, Request, check_progress, check_slots, flag
from irisdex.gallery._store import Progress
from irisdex.templates import Templates, require_templates

if TYPE_CHECKING:
    from distributed import Client


class ShardedGallery:
    """Ordinary galleries on shared storage, searched as one by the workers of a Dask client.

    Get one from `create` or `open`. Each call has the arguments of `Gallery`'s, and answers as
    one gallery holding everyone would, but for slot numbers. This process and every worker must
    see the folder at the same path.
    """

    def __init__(
        self, folder: Path, client: Client, read_only: bool, salvage: bool, timeout: float
    ) -> None:
        self._folder, self._read_only, self._timeout = folder, read_only or salvage, timeout
        self._workers = Workers(client, timeout)
        self._last: State | None = State(folder, Register.read(folder), self._workers, timeout)
        self._training: Training | None = None

    # Opening and closing

    @classmethod
    def create(cls, path: FilePath, *, shards: int, client: Client, timeout: float = 60.0) -> Self:
        """Make an empty gallery of `shards` parts in a folder that is new or empty."""
        register = Register.new(whole("shards", shards, 1, MAX_SHARDS))
        Workers(client, _amount("timeout", timeout))
        with drafting(_folder(path)) as draft:
            for number in range(shards):
                Shard.of(draft, register, number, timeout).create()
            register.write(draft)
        return cls.open(path, client=client, timeout=timeout)

    @classmethod
    def open(
        cls,
        path: FilePath,
        *,
        client: Client,
        read_only: bool = False,
        salvage: bool = False,
        timeout: float = 60.0,
    ) -> Self:
        """Open the sharded gallery in a folder. Closing it leaves `client` open."""
        modes = flag("read_only", read_only), flag("salvage", salvage)
        return cls(_folder(path), client, *modes, _amount("timeout", timeout))

    @staticmethod
    def exists(path: FilePath) -> bool:
        """Whether a folder holds a sharded gallery, sound or not."""
        return os.path.lexists(_folder(path) / REGISTER)

    def close(self) -> None:
        """Later calls raise `GalleryError`. Workers keep the shards mapped for others."""
        self._last = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ShardedGallery at {self.path}{'' if self._last else ', closed'}>"

    # What it holds

    @property
    def path(self) -> Path:
        return self._folder

    @property
    def shards(self) -> int:
        """The number of shards."""
        return len(self._state().shards)

    @property
    def shape(self) -> tuple[int, int] | None:
        return self._state().register.shape

    @property
    def encoder(self) -> str | None:
        return self._state().register.encoder

    @property
    def max_shift(self) -> int | None:
        return self._state().register.max_shift

    @property
    def slots(self) -> int:
        """Slot ``s`` is slot ``s // shards`` of shard ``s % shards``."""
        infos = self._state().infos
        return max(info.slots for info in infos) * len(infos)

    def __len__(self) -> int:
        return sum(info.people for info in self._state().infos)

    def __contains__(self, id: object) -> bool:
        if not (isinstance(id, str) and are_ids([id])):
            return False
        with self._state().home(id).open() as gallery:
            return id in gallery

    def __iter__(self) -> Iterator[str]:
        def ids(shard: Shard) -> Iterator[str]:
            with shard.open() as gallery:
                return iter(gallery)

        return heapq.merge(*map(ids, self._state().shards))

    def captures(self, id: str) -> list[Capture]:
        shard = self._state().home(check_id(id))
        with shard.open() as gallery:
            return list(map(shard.outer_capture, gallery.captures(id)))

    def templates(self, id: str) -> Templates:
        state = self._state()
        with state.home(check_id(id)).open() as gallery:
            return gallery.templates(id).replace(max_shift=state.register.max_shift)

    def batches(
        self, size: int | None = None, *, slots: range | None = None, among: Ids | None = None
    ) -> Iterator[Batch]:
        """All templates, shard after shard, read straight from the storage."""
        state, span = self._state(), check_slots(slots)
        wanted = state.divide(None if among is None else check_ids(among))

        def read() -> Iterator[Batch]:
            for shard, people in wanted.items():
                with shard.open() as gallery:
                    for batch in gallery.batches(size, slots=shard.inner(span), among=people):
                        templates = batch.templates.replace(max_shift=state.register.max_shift)
                        yield Batch(batch.ids, templates, shard.outer(batch.slots))

        return read()

    def sample(self) -> Templates | None:
        return self._state().model.sample()

    def info(self) -> Info:
        state = self._state()
        register, infos = state.register, state.infos
        return Info(
            path=self.path,
            people=sum(info.people for info in infos),
            templates=state.size,
            slots=max(info.slots for info in infos) * len(infos),
            shape=register.shape,
            encoder=register.encoder,
            max_shift=register.max_shift,
            threshold=state.limit(Request()),
            pinned=register.pinned is not None,
            bytes=sum(info.bytes for info in infos),
            format=FORMAT,
        )

    # Changing it

    def add(self, ids: Ids, templates: Templates, *, progress: Progress | None = None) -> int:
        """As `Gallery.add`: all shards store their part, or none does."""
        check_progress(progress)
        people = enrolment.check_batch(ids, templates)
        with self._writing() as state:
            state.require_kind(templates)
            enrolment.require_usable(people, templates)
            return self._insert(state, people, templates, progress)

    def enroll(
        self,
        ids: Ids,
        templates: Templates,
        *,
        check_duplicates: bool = False,
        allow_mismatch: bool = False,
        threshold: float | None = None,
        max_shift: int | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Enrolment:
        """As `Gallery.enroll`. Duplicates are looked for in every shard."""
        Request(threshold, max_shift, threads=threads, progress=progress).check()
        people = enrolment.check_batch(ids, templates)
        with self._writing() as state:
            state.require_kind(templates)
            keep, repeated, refused = enrolment.screen(
                self,
                people,
                templates,
                check_duplicates=flag("check_duplicates", check_duplicates),
                allow_mismatch=flag("allow_mismatch", allow_mismatch),
                threshold=threshold,
                max_shift=max_shift,
                threads=threads,
                progress=progress,
            )
            kept = enrolment.select(people, templates, keep)
            stored = self._insert(state, *kept, None if check_duplicates else progress)
        return Enrolment(stored, repeated, refused)

    def remove(self, ids: Ids, *, missing_ok: bool = False) -> int:
        people = check_ids(ids)
        flag("missing_ok", missing_ok)
        with self._writing() as state:
            known: set[str] = set()
            for shard, own in state.divide(people).items():
                with shard.open() as gallery:
                    known.update(id for id in own or () if id in gallery)
            unknown = [id for id in dict.fromkeys(people) if id not in known]
            if unknown and not missing_ok:
                raise InputError(f"not in the gallery: {listing(unknown)}")
            parts = state.divide(sorted(known))
            for shard, own in parts.items():
                shard.stage_removal(own or ())
            return -self._commit(state, state.register, list(parts), None)

    def remove_capture(self, capture: Capture) -> None:
        if not isinstance(capture, Capture):
            raise InputError(f"expected a Capture from captures(id), got {capture!r:.80}")
        with self._writing() as state:
            if capture not in self.captures(capture.id):
                raise InputError(f"not in the gallery: {capture!r:.200}")
            shard = state.home(capture.id)
            shard.stage_removal((), [capture._replace(slot=capture.slot // shard.count)])
            self._commit(state, state.register, [shard], None)

    # Thresholds

    @property
    def threshold(self) -> float:
        """The pinned threshold, or else the default for all shards together."""
        return self._state().limit(Request())

    @property
    def pinned_threshold(self) -> float | None:
        return self._state().register.pinned

    def pin_threshold(self, threshold: float | None) -> None:
        pinned = None if threshold is None else fraction("threshold", threshold)
        with self._writing() as state:
            replace(state.register, pinned=pinned).write(self.path)

    def threshold_for(
        self,
        *,
        false_identification_rate: float | None = None,
        false_match_rate: float | None = None,
        comparisons: float | None = None,
        max_shift: int | None = None,
    ) -> float:
        request = Request(
            max_shift=max_shift,
            false_identification_rate=false_identification_rate,
            false_match_rate=false_match_rate,
        )
        return self._state().default_limit(request, comparisons)

    # Searching

    def identify(
        self,
        probes: Templates,
        k: int | None = 10,
        threshold: float | None = None,
        max_shift: int | None = None,
        method: str = "auto",
        threads: int | None = None,
        *,
        normalise: bool = True,
        among: Ids | None = None,
        fuse: bool = False,
        false_identification_rate: float | None = None,
        false_match_rate: float | None = None,
        progress: Progress | None = None,
    ) -> Results:
        """As `Gallery.identify`. `threads` is for each shard; by default the workers' share."""
        require_templates("probes", probes)
        rates = false_identification_rate, false_match_rate
        request = Request(threshold, max_shift, method, threads, normalise, *rates, progress)
        count = None if k is None else whole("k", k, 1, 2**63 - 1)
        people = None if among is None else check_ids(among)
        return _search.identify(
            self._state(),
            probes,
            request.check(),
            count,
            people,
            flag("fuse", fuse),
            self._training,
        )

    def verify(
        self,
        id: str,
        probes: Templates,
        *,
        threshold: float | None = None,
        max_shift: int | None = None,
        normalise: bool = True,
        false_match_rate: float | None = None,
    ) -> Verification:
        require_templates("probes", probes)
        request = Request(
            threshold, max_shift, normalise=normalise, false_match_rate=false_match_rate
        )
        return _search.verify(self._state(), check_id(id), probes, request.check())

    def duplicates(
        self,
        threshold: float | None = None,
        max_shift: int | None = None,
        method: str = "auto",
        threads: int | None = None,
        *,
        normalise: bool = True,
        slots: range | None = None,
        false_identification_rate: float | None = None,
        false_match_rate: float | None = None,
        progress: Progress | None = None,
    ) -> Duplicates:
        """As `Gallery.duplicates`, within and across shards.

        After an interruption the same call carries on, unless the gallery has changed.
        """
        rates = false_identification_rate, false_match_rate
        request = Request(threshold, max_shift, method, threads, normalise, *rates, progress)
        state = self._state()
        limit = state.limit(request.check(SCANS), max(math.comb(state.size, 2), 1))
        options = _search.options(state.shifted(request).at(limit), threads or 1)
        sizes = [info.slots for info in state.infos]
        span = check_slots(slots)
        pairs = _dedupe.find_pairs(self._workers, state.shards, sizes, span, options, progress)
        return Duplicates(pairs, limit)

    def train(self, templates: Templates, labels: Iterable[str]) -> None:
        classes = enrolment.check_batch(labels, templates)
        Gallery().train(templates, classes)
        self._state().require_kind(templates)
        self._training = Training(os.urandom(16).hex(), templates, list(classes))

    # Upkeep

    def check(self, progress: Progress | None = None) -> Report:
        check_progress(progress)
        with self._steady():
            reports = self._state().each(Shard.check, progress)
        return Report(
            sum(report.templates for report in reports),
            [
                f"shard {at}: {text}"
                for at, report in enumerate(reports)
                for text in report.problems
            ],
            sorted(id for report in reports for id in report.lost),
            sorted(id for report in reports for id in report.affected),
        )

    def export(
        self, path: FilePath, *, skip_damaged: bool = False, progress: Progress | None = None
    ) -> int:
        """As `Gallery.export`. To skip damage, export a `backup` that has skipped it."""
        check_progress(progress)
        if flag("skip_damaged", skip_damaged):
            raise InputError("to skip damage in a sharded gallery, back it up and export the copy")
        self._require_outside(path)

        def counted(total: int) -> Iterator[Batch]:
            done = 0
            for batch in self.batches():
                yield batch
                done += len(batch.ids)
                if progress:
                    progress(done, total)

        with self._steady():
            return _upkeep.export(path, counted(self._state().size))

    def backup(
        self, path: FilePath, *, skip_damaged: bool = False, progress: Progress | None = None
    ) -> None:
        """As `Gallery.backup`. The workers write the copy, so they must see `path` too."""
        check_progress(progress)
        flag("skip_damaged", skip_damaged)
        self._require_outside(path)
        with drafting(_folder(path)) as draft, self._steady():
            state = self._state()
            register = replace(state.register, identity=Register.new(0).identity)
            copy = partial(
                Shard.back_up, folder=draft, register=register, skip_damaged=skip_damaged
            )
            state.each(copy, progress)
            for number in range(len(state.shards)):
                Shard.of(draft, register, number, self._timeout).open().close()
            register.write(draft)

    def _state(self) -> State:
        if (last := self._last) is None:
            raise GalleryError("the gallery is closed")
        state = self._last = last.refreshed()
        return state

    def _require_outside(self, path: FilePath) -> None:
        if _folder(path).is_relative_to(self.path):
            raise InputError(f"{path}: choose a place outside the gallery's own folder")

    def _steady(self) -> AbstractContextManager[None]:
        return locked(self.path / LOCK, self._timeout, shared=True)

    @contextmanager
    def _writing(self) -> Iterator[State]:
        """The only writer's turn, once every shard has all earlier changes."""
        if self._read_only:
            raise GalleryError(f"{self.path}: the gallery was opened read-only")
        with locked(self.path / LOCK, self._timeout):
            state = self._state()
            state.require_reachable()
            clear_work(self.path)
            try:
                yield state
            except BaseException:
                with suppress(GalleryError):  # the next writer clears up instead
                    if Register.read(self.path) == state.register:
                        clear_work(self.path)
                raise

    def _insert(
        self, state: State, ids: list[str], templates: Templates, progress: Progress | None
    ) -> int:
        if not ids:
            return 0
        groups = state.register.group(ids)
        for number, positions in groups.items():
            state.shards[number].stage_addition([ids[at] for at in positions], templates[positions])
        register = replace(
            state.register,
            shape=templates.shape,
            encoder=templates.encoder,
            max_shift=max(templates.max_shift, state.register.max_shift or 0),
        )
        return self._commit(state, register, [state.shards[number] for number in groups], progress)

    def _commit(
        self, state: State, register: Register, changed: Sequence[Shard], progress: Progress | None
    ) -> int:
        """Commit what has been staged, have it applied, and return the gain in templates."""
        before, revisions = state.size, list(register.revisions)
        for shard in changed:
            revisions[shard.number] += 1
        replace(register, revisions=tuple(revisions)).write(self.path)
        try:
            after = self._state()
            after.survey(progress)
        except IrisdexError as error:
            raise GalleryError(
                f"{error}; the whole change is recorded, and takes effect as soon as that is mended"
            ) from error
        return after.size - before
