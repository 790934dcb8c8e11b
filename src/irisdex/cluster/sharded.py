"""`Gallery`'s calls over shards."""

from __future__ import annotations

import heapq
import os
import threading
from collections.abc import Container, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from irisdex.checks import whole
from irisdex.cluster import dedupe, restoring, search, upkeep
from irisdex.cluster.register import (
    FORMAT,
    MAX_SHARDS,
    REGISTER,
    Register,
    clear_other_shards,
    clear_work,
)
from irisdex.cluster.shard import Shard, Training
from irisdex.cluster.staging import Move, ShardChange
from irisdex.cluster.state import State
from irisdex.cluster.workers import Workers
from irisdex.errors import GalleryError, InputError, IrisdexError
from irisdex.formats.files import FilePath
from irisdex.gallery import (
    Batch,
    Capture,
    Duplicates,
    Gallery,
    Info,
    Reencoding,
    Report,
    Restoration,
    Results,
    Selection,
    Verification,
    ledger,
)
from irisdex.gallery.attributes import Attributes, to_json
from irisdex.gallery.base import BaseGallery
from irisdex.gallery.enrolling import enrolment
from irisdex.gallery.request import (
    Progress,
    Request,
    Wanted,
    amount,
    check_progress,
    flag,
    require_enrolled,
)
from irisdex.gallery.storage.folders import LOCK, drafting, locked, resolve
from irisdex.gallery.storage.turns import Turns
from irisdex.gallery.upkeep import exporting
from irisdex.impostors import ImpostorModel
from irisdex.templates import Templates

if TYPE_CHECKING:
    from concurrent.futures import Executor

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
        register = Register.read(folder, salvage)
        self._last: State | None = State(folder, register, self._workers, timeout, salvage)
        self._searcher = search.ShardedSearcher()
        self._writer: int | None = None  # the thread that has the writers' lock

    # Opening and closing

    @classmethod
    def create(
        cls,
        path: FilePath,
        *,
        shards: int,
        client: Client,
        keep_images: bool = False,
        timeout: float = 60.0,
    ) -> Self:
        """Make an empty gallery of `shards` parts in a folder that is new or empty.

        Only one that was created with `keep_images` can move to a better encoder later.
        """
        count = whole("shards", shards, 1, MAX_SHARDS)
        register = Register.new(count, flag("keep_images", keep_images))
        Workers(client, amount("timeout", timeout))
        with drafting(resolve(path)) as draft:
            for shard in Shard.all_of(draft, register, timeout):
                shard.create(register.keeps_images)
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
        return self._state().max_shift

    @property
    def keeps_images(self) -> bool:
        return self._state().register.keeps_images

    @property
    def slots(self) -> int:
        """Slot ``s`` is slot ``s // shards`` of shard ``s % shards``."""
        surveys = self._state().survey()
        return max(survey.slots for survey in surveys) * len(surveys)

    def __len__(self) -> int:
        return sum(survey.people for survey in self._state().survey())

    def __iter__(self) -> Iterator[str]:
        def ids(shard: Shard) -> Iterator[str]:
            with shard.open() as gallery:
                return iter(gallery)

        return heapq.merge(*map(ids, self._state().shards))

    def _has(self, id: str) -> bool:
        return bool(self._counts([id]))

    def _page(self, after: str | None, size: int) -> list[str]:
        state = self._state()
        ids: list[str] = []
        for shard in state.shards[0 if after is None else state.home(after).number :]:
            with shard.open() as gallery:
                ids += gallery.page(after, size - len(ids))
            if len(ids) == size:
                break
            after = None
        return ids

    def _counts(self, ids: list[str]) -> dict[str, int]:
        return self._state().look_up(ids, Gallery.counts)

    def _attributes(self, ids: list[str]) -> dict[str, Attributes]:
        return self._state().look_up(ids, Gallery.attributes_of)

    def _captures(self, id: str) -> list[Capture]:
        shard = self._state().home(id)
        with shard.open() as gallery:
            return list(map(shard.outer_capture, gallery.captures(id)))

    def _templates(self, id: str) -> Templates:
        with self._state().home(id).open() as gallery:
            return gallery.templates(id)

    def _image(self, capture: Capture) -> bytes | None:
        if capture not in (self._captures(capture.id) if capture.id in self else ()):
            raise InputError(f"not in the gallery: {capture!r:.200}")
        shard = self._state().home(capture.id)
        with shard.open() as gallery:
            return gallery.image(shard.inner_capture(capture))

    def _batches(
        self, size: int | None, slots: range, among: list[str] | None, images: bool
    ) -> Iterator[Batch]:
        """Shard after shard, read straight from the storage."""
        state = self._state()
        parts = dict.fromkeys(state.shards) if among is None else state.divide(among)
        for shard, people in parts.items():
            with shard.open() as gallery:
                own = gallery.batches(size, slots=shard.inner(slots), among=people, images=images)
                yield from (batch._replace(slots=shard.outer(batch.slots)) for batch in own)

    def _size(self, selection: Selection | None) -> int:
        return sum(self._searcher.sizes(self._state(), selection).values())

    def sample(self) -> Templates | None:
        return self._state().sample

    def info(self) -> Info:
        state = self._state()
        register, infos = state.register, state.each(Shard.info)
        threshold = None
        with suppress(InputError):  # the codes are too short to have one
            threshold = self.threshold
        return Info(
            path=self.path,
            people=sum(info.people for info in infos),
            templates=sum(info.templates for info in infos),
            slots=max(info.slots for info in infos) * len(infos),
            shape=register.shape,
            encoder=register.encoder,
            max_shift=state.max_shift,
            threshold=threshold,
            pinned=register.pinned is not None,
            bytes=sum(info.bytes for info in infos),
            format=min(register.format, *(info.format for info in infos)),
            keeps_images=register.keeps_images,
        )

    # Changing it. A change is checked in full first, since one that is committed must not fail.

    def _add(
        self,
        ids: list[str],
        templates: Templates,
        attributes: Mapping[str, Attributes],
        progress: Progress | None,
    ) -> int:
        with self._writing():
            self._state().require_kind(templates)
            enrolment.require_usable(ids, templates)
            require_enrolled(attributes, {*ids, *self._counts(list(attributes))})
            return self._store(ids, templates, attributes, progress)

    def _store(
        self,
        ids: list[str],
        templates: Templates,
        attributes: Mapping[str, Attributes] | None = None,
        progress: Progress | None = None,
        all_new: bool = False,
    ) -> int:
        with self._changing() as state:
            register, parts = state.register, self._attribute_parts(state, attributes or {}, False)
            if not register.keeps_images:
                templates = templates.replace(images=None)
            for number, positions in register.group(ids).items():
                shard, own = state.shards[number], [ids[at] for at in positions]
                part = parts.get(shard, ShardChange())
                parts[shard] = replace(part, ids=own, templates=templates[positions])
            if ids:
                register = replace(register, shape=templates.shape, encoder=templates.encoder)
            return self._commit(state, register, parts, progress)

    def _set_attributes(self, people: dict[str, Attributes], replace: bool) -> None:
        with self._changing() as state:
            require_enrolled(people, self._counts(list(people)))
            self._commit(state, state.register, self._attribute_parts(state, people, replace))

    def _attribute_parts(
        self, state: State, people: Mapping[str, Attributes], replacing: bool
    ) -> dict[Shard, ShardChange]:
        old = {} if replacing else self._attributes(list(people))
        for id, new in people.items():
            to_json(id, old.get(id, {}) | new)  # raises if they are too large
        return {
            shard: ShardChange(
                attributes={id: people[id] for id in own}, replace_attributes=replacing
            )
            for shard, own in state.divide(list(people)).items()
        }

    def _remove(self, ids: list[str], missing_ok: bool) -> int:
        with self._changing() as state:
            known = self._counts(ids)
            if not missing_ok:
                require_enrolled(ids, known)
            parts = {
                s: ShardChange(removed_ids=own) for s, own in state.divide(sorted(known)).items()
            }
            return -self._commit(state, state.register, parts)

    def _remove_capture(self, capture: Capture) -> bool:
        with self._changing() as state:
            if found := capture.id in self and capture in self._captures(capture.id):
                shard = state.home(capture.id)
                part = ShardChange(removed_captures=[shard.inner_capture(capture)])
                self._commit(state, state.register, {shard: part})
            return found

    def _rename(self, id: str, new: str) -> None:
        with self._changing() as state, self._rehearsal([id, new]) as gallery:
            gallery.rename(id, new)
            if new != id:
                self._move(state, id, new, None)

    def _merge(self, id: str, into: str, keep: str | None) -> None:
        with self._changing() as state, self._rehearsal([id, into]) as gallery:
            gallery.merge(id, into, keep=keep)
            self._move(state, id, into, keep)

    def _rehearsal(self, ids: list[str]) -> Gallery:
        """These people alone, in memory, where a change meets a gallery's own rules."""
        gallery = Gallery()
        for id, attributes in self._attributes(ids).items():
            gallery.add(id, self._templates(id), attributes={id: attributes})
        return gallery

    def _move(self, state: State, id: str, new: str, keep: str | None) -> None:
        source, target = state.home(id), state.home(new)
        part = ShardChange(move=Move(id, new, keep, source.number, target.number))
        register = replace(state.register, moves=state.register.moves + 1)
        self._commit(state, register, {source: part, target: part})

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._state()
        if self._read_only:
            raise GalleryError(f"{self.path}: the gallery was opened read-only")
        if self._writer == threading.get_ident():
            yield
            return
        # The first serves writers in turn, and the second waits for those who are copying.
        with Turns(self.path).take(self._timeout), locked(self.path / LOCK, self._timeout):
            try:
                self._writer = threading.get_ident()
                yield
            finally:
                self._writer = None

    @contextmanager
    def _changing(self) -> Iterator[State]:
        """The turn for one change, once every shard has all earlier ones."""
        with self._writing():
            state = self._state()
            state.require_reachable()
            clear_work(self.path)
            clear_other_shards(self.path, state.register)
            try:
                yield state
            except BaseException:
                with suppress(GalleryError):  # the next writer clears up instead
                    if Register.read(self.path) == state.register:
                        clear_work(self.path)
                raise

    def _commit(
        self,
        state: State,
        register: Register,
        parts: Mapping[Shard, ShardChange],
        progress: Progress | None = None,
    ) -> int:
        """Stage `parts`, commit them, have them applied, and return the gain in templates."""
        if not parts:
            return 0
        before, revisions = state.size, list(register.revisions)
        for shard, part in parts.items():
            shard.stage(part)
            revisions[shard.number] += 1
        replace(register, revisions=tuple(revisions)).write(self.path)
        try:
            after = self._state()
            after.survey(progress, brief=False)
        except IrisdexError as error:
            raise GalleryError(
                f"{error}; the whole change is recorded, and takes effect as soon as that is mended"
            ) from error
        return after.size - before

    # Thresholds

    @property
    def threshold(self) -> float:
        """The pinned threshold, or else the default for all shards together."""
        pinned = self.pinned_threshold
        return self._threshold_for(Request(), None) if pinned is None else pinned

    @property
    def pinned_threshold(self) -> float | None:
        return self._state().register.pinned

    def _pin(self, threshold: float | None) -> None:
        with self._changing() as state:
            replace(state.register, pinned=threshold).write(self.path)

    def _threshold_for(self, request: Request, comparisons: float | None) -> float:
        state = self._state()
        with state.any_shard().open() as gallery:
            return gallery.threshold_for(
                false_identification_rate=request.false_identification_rate,
                false_match_rate=request.false_match_rate,
                comparisons=state.size if comparisons is None else comparisons,
                max_shift=state.shift_range(request.max_shift),
                model=search.shard_options(state, request)["model"],
            )

    def model(self) -> ImpostorModel:
        return self._state().model

    # Searching

    def _identify(
        self, probes: Templates, request: Request, wanted: Wanted, among: Selection | None
    ) -> Results:
        while True:
            state = self._state()
            results = self._searcher.search(state, probes, request, wanted, among)
            # Someone who changed shards meanwhile may have been seen in both, or in neither.
            if self._state().register.moves == state.register.moves:
                return results

    def _prepare(self, selection: Selection) -> Container[str]:
        return self._counts(list(selection.ids or ()))

    def _verify(self, id: str, probes: Templates, request: Request) -> Verification:
        return search.verify(self._state(), id, probes, request)

    def _duplicates(self, request: Request, slots: range) -> Duplicates:
        return dedupe.duplicates(self._state(), request, slots)

    def _train(self, templates: Templates, classes: list[int]) -> None:
        self._searcher.training = Training(os.urandom(16).hex(), templates, classes)

    # Upkeep

    def upgrade(self) -> bool:
        """Bring the register and every shard to the newest format. False if they have it."""
        with self._changing() as state:
            if older := state.register.format < FORMAT:
                state.register.write(self.path)
            return any(state.each(Shard.upgrade)) or older

    def _check(self, progress: Progress | None) -> Report:
        with self._steady():
            return upkeep.check(self._state(), progress)

    def _export(
        self, write: exporting.Writer, near: Path, skip_damaged: bool, progress: Progress | None
    ) -> int:
        with self._steady():
            return upkeep.export(self._state(), write, near, skip_damaged, progress)

    def _backup(self, draft: Path, skip_damaged: bool, progress: Progress | None) -> None:
        with self._steady():
            upkeep.back_up(self._state(), draft, skip_damaged, progress)

    def _reencode(
        self, draft: Path, encoder: str, executor: Executor | None, progress: Progress | None
    ) -> Reencoding:
        with self._steady():
            return upkeep.reencode(self._state(), draft, encoder, executor, progress)

    @staticmethod
    def restore(
        backup: FilePath, path: FilePath, *, timeout: float = 60.0, progress: Progress | None = None
    ) -> Restoration:
        """Like `Gallery.restore`, for a sharded gallery and its backup. It needs no cluster."""
        check_progress(progress)
        places = resolve(backup), resolve(path)
        restored = restoring.restore(*places, amount("timeout", timeout), progress)
        ledger.copy(*places)  # the service sweeps it when it starts, as that needs the cluster
        return restored

    def _state(self) -> State:
        if (last := self._last) is None:
            raise GalleryError("the gallery is closed")
        state = self._last = last.refreshed()
        return state

    def _steady(self) -> AbstractContextManager[Any]:
        """Writers wait meanwhile."""
        if self._writer == threading.get_ident():
            return self._writing()
        return locked(self.path / LOCK, self._timeout, shared=True)
