"""`Gallery`'s verbs over shards."""

from __future__ import annotations

import heapq
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from irisdex._checks import whole
from irisdex.cluster import dedupe, search
from irisdex.cluster.register import (
    FORMAT,
    MAX_SHARDS,
    REGISTER,
    Register,
    clear_work,
)
from irisdex.cluster.shard import Shard, Training
from irisdex.cluster.state import State
from irisdex.cluster.workers import Workers
from irisdex.errors import GalleryError, InputError, IrisdexError
from irisdex.formats.files import FilePath
from irisdex.gallery import (
    Batch,
    Capture,
    Duplicates,
    Enrolment,
    Info,
    Report,
    Results,
    Selection,
    Verification,
    enrolment,
)
from irisdex.gallery.base import BaseGallery
from irisdex.gallery.exporting import Writer
from irisdex.gallery.folders import LOCK, drafting, locked, resolve
from irisdex.gallery.request import Progress, Request, Wanted, amount, flag, require_enrolled
from irisdex.impostors import ImpostorModel
from irisdex.templates import Templates

if TYPE_CHECKING:
    from distributed import Client


class ShardedGallery(BaseGallery):
    """Ordinary galleries on shared storage, searched as one by the workers of a Dask client.

    Get one from `create` or `open`. Each call has the arguments of `Gallery`'s, and answers as
    one gallery holding everyone would, but for slot numbers. This process and every worker must
    see the folder at the same path, and likewise that of a `backup`. `threads` is for each shard.
    After an interruption the same call of `duplicates` carries on, unless the gallery has changed.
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
        Workers(client, amount("timeout", timeout))
        with drafting(resolve(path)) as draft:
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
        return cls(resolve(path), client, *modes, amount("timeout", timeout))

    @staticmethod
    def exists(path: FilePath) -> bool:
        """Whether a folder holds a sharded gallery, sound or not."""
        return os.path.lexists(resolve(path) / REGISTER)

    def close(self) -> None:
        """Later calls raise `GalleryError`. Workers keep the shards mapped for others."""
        self._last = None
        self._workers.close()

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

    def _has(self, id: str) -> bool:
        with self._state().home(id).open() as gallery:
            return id in gallery

    def __iter__(self) -> Iterator[str]:
        def ids(shard: Shard) -> Iterator[str]:
            with shard.open() as gallery:
                return iter(gallery)

        return heapq.merge(*map(ids, self._state().shards))

    def _counts(self, ids: list[str]) -> dict[str, int]:
        parts = self._state().counts(ids).values()
        return {id: count for part in parts for id, count in part.items()}

    def _captures(self, id: str) -> list[Capture]:
        shard = self._state().home(id)
        with shard.open() as gallery:
            return list(map(shard.outer_capture, gallery.captures(id)))

    def _templates(self, id: str) -> Templates:
        state = self._state()
        with state.home(id).open() as gallery:
            return gallery.templates(id).replace(max_shift=state.register.max_shift)

    def _batches(
        self, size: int | None, slots: range, among: list[str] | None, images: bool
    ) -> Iterator[Batch]:
        """Shard after shard, read straight from the storage."""
        state = self._state()
        for shard, people in state.divide(among).items():
            with shard.open() as gallery:
                for batch in gallery.batches(size, slots=shard.inner(slots), among=people):
                    templates = batch.templates.replace(max_shift=state.register.max_shift)
                    yield Batch(batch.ids, templates, shard.outer(batch.slots))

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

    def _add(
        self,
        ids: list[str],
        templates: Templates,
        attributes: Mapping[str, Any],
        progress: Progress | None,
    ) -> int:
        if attributes:
            self._unsupported()
        with self._writing() as state:
            state.require_kind(templates)
            enrolment.require_usable(ids, templates)
            return self._insert(state, ids, templates, progress)

    def _enroll(
        self,
        ids: list[str],
        templates: Templates,
        request: Request,
        duplicates: bool,
        mismatch: bool,
    ) -> Enrolment:
        with self._writing() as state:
            state.require_kind(templates)
            keep, repeated, refused = enrolment.screen(
                self, ids, templates, request, duplicates, mismatch
            )
            kept = enrolment.select(ids, templates, keep)
            stored = self._insert(state, *kept, None if duplicates else request.progress)
        return Enrolment(stored, repeated, refused)

    def _remove(self, ids: list[str], missing_ok: bool) -> int:
        with self._writing() as state:
            known = self._counts(ids)
            if not missing_ok:
                require_enrolled(ids, known)
            parts = state.divide(sorted(known))
            for shard, own in parts.items():
                shard.stage_removal(own or ())
            return -self._commit(state, state.register, list(parts), None)

    def _remove_capture(self, capture: Capture) -> bool:
        with self._writing() as state:
            if found := capture in self._captures(capture.id):
                shard = state.home(capture.id)
                shard.stage_removal((), [capture._replace(slot=capture.slot // shard.count)])
                self._commit(state, state.register, [shard], None)
            return found

    # Thresholds

    @property
    def threshold(self) -> float:
        """The pinned threshold, or else the default for all shards together."""
        return self._state().limit(Request())

    @property
    def pinned_threshold(self) -> float | None:
        return self._state().register.pinned

    def _pin(self, threshold: float | None) -> None:
        with self._writing() as state:
            replace(state.register, pinned=threshold).write(self.path)

    def _threshold_for(self, request: Request, comparisons: float | None) -> float:
        return self._state().default_limit(request, comparisons)

    # Searching

    def _identify(
        self, probes: Templates, request: Request, wanted: Wanted, among: Selection | None
    ) -> Results:
        if among and among.conditions:
            self._unsupported()
        ids = None if among is None or among.ids is None else sorted(among.ids)
        return search.identify(self._state(), probes, request, wanted, ids, self._training)

    def _prepare(self, selection: Selection) -> dict[str, int]:
        return self._counts(list(selection.ids or ()))

    @property
    def keeps_images(self) -> bool:
        return False

    def _unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise GalleryError("a sharded gallery keeps no records of people")

    _size = _unsupported
    _page = _attributes = _image = _set_attributes = _rename = _merge = _reencode = _unsupported

    def model(self) -> ImpostorModel:
        return self._state().model.model()

    def _verify(self, id: str, probes: Templates, request: Request) -> Verification:
        return search.verify(self._state(), id, probes, request)

    def _duplicates(self, request: Request, slots: range) -> Duplicates:
        state = self._state()
        limit = state.limit(request, max(math.comb(state.size, 2), 1))
        options = search.options(state.shifted(request).at(limit), request.threads or 1)
        options["model"] = state.model.model() if state.size else None
        sizes = [info.slots for info in state.infos]
        pairs = dedupe.find_pairs(
            self._workers, state.shards, sizes, slots, options, request.progress
        )
        return Duplicates(pairs, limit)

    def _train(self, templates: Templates, classes: list[int]) -> None:
        self._training = Training(os.urandom(16).hex(), templates, classes)

    # Upkeep

    def _check(self, progress: Progress | None) -> Report:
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

    def _export(
        self, write: Writer, near: Path, skip_damaged: bool, progress: Progress | None
    ) -> int:
        if skip_damaged:
            raise InputError("to skip damage in a sharded gallery, back it up and export the copy")

        def counted(total: int) -> Iterator[Batch]:
            done = 0
            for batch in self.batches():
                yield batch
                done += len(batch.ids)
                if progress:
                    progress(done, total)

        with self._steady():
            return write(counted(self._state().size))

    def _backup(self, draft: Path, skip_damaged: bool, progress: Progress | None) -> None:
        with self._steady():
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
