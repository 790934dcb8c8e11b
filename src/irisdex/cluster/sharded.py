"""`Gallery`'s calls over shards."""

from __future__ import annotations

import heapq
import os
from collections.abc import Container, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from irisdex.checks import whole
from irisdex.cluster import dedupe, restoring, search, upkeep
from irisdex.cluster.coordinator import Coordinator
from irisdex.cluster.register import (
    FORMAT,
    MAX_SHARDS,
    REGISTER,
    Register,
)
from irisdex.cluster.shard import Shard, Training
from irisdex.cluster.staging import Move, ShardChange
from irisdex.cluster.state import State
from irisdex.cluster.workers import Workers
from irisdex.errors import InputError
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
from irisdex.gallery.storage.folders import drafting, resolve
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
        self._folder = folder
        self._coordinator = Coordinator(folder, client, read_only, salvage, timeout)
        self._searcher = search.ShardedSearcher()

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
        Workers(client, amount("timeout", timeout))  # refuses a bad client before anything is made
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
        read_only, salvage = flag("read_only", read_only), flag("salvage", salvage)
        return cls(resolve(path), client, read_only, salvage, amount("timeout", timeout))

    @staticmethod
    def exists(path: FilePath) -> bool:
        """Whether a folder holds a sharded gallery, sound or not."""
        return os.path.lexists(resolve(path) / REGISTER)

    def close(self) -> None:
        """Later calls raise `GalleryError`. Workers keep the shards mapped for others."""
        self._coordinator.close()

    def __repr__(self) -> str:
        return f"<ShardedGallery at {self.path}{', closed' if self._coordinator.closed else ''}>"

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
        with self._coordinator.changing() as state:
            register = state.register
            changes = self._attribute_changes(state, attributes or {}, replacing=False)
            if not register.keeps_images:
                templates = templates.replace(images=None)
            for number, positions in register.group(ids).items():
                shard, own = state.shards[number], [ids[at] for at in positions]
                change = changes.get(shard, ShardChange())
                changes[shard] = replace(change, ids=own, templates=templates[positions])
            if ids:
                register = replace(register, shape=templates.shape, encoder=templates.encoder)
            return self._coordinator.commit(state, register, changes, progress)

    def _set_attributes(self, people: dict[str, Attributes], replace: bool) -> None:
        with self._coordinator.changing() as state:
            require_enrolled(people, self._counts(list(people)))
            changes = self._attribute_changes(state, people, replace)
            self._coordinator.commit(state, state.register, changes)

    def _attribute_changes(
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
        with self._coordinator.changing() as state:
            known = self._counts(ids)
            if not missing_ok:
                require_enrolled(ids, known)
            by_shard = state.divide(sorted(known))
            changes = {shard: ShardChange(removed_ids=own) for shard, own in by_shard.items()}
            gain = self._coordinator.commit(state, state.register, changes)
            return -gain

    def _remove_capture(self, capture: Capture) -> bool:
        with self._coordinator.changing() as state:
            if found := capture.id in self and capture in self._captures(capture.id):
                shard = state.home(capture.id)
                change = ShardChange(removed_captures=[shard.inner_capture(capture)])
                self._coordinator.commit(state, state.register, {shard: change})
            return found

    def _rename(self, id: str, new: str) -> None:
        with self._coordinator.changing() as state, self._rehearsal([id, new]) as gallery:
            gallery.rename(id, new)
            if new != id:
                self._move(state, id, new, None)

    def _merge(self, id: str, into: str, keep: str | None) -> None:
        with self._coordinator.changing() as state, self._rehearsal([id, into]) as gallery:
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
        change = ShardChange(move=Move(id, new, keep, source.number, target.number))
        register = replace(state.register, moves=state.register.moves + 1)
        self._coordinator.commit(state, register, {source: change, target: change})

    def _writing(self) -> AbstractContextManager[None]:
        return self._coordinator.writing()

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
        with self._coordinator.changing() as state:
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
        with self._coordinator.changing() as state:
            if older := state.register.format < FORMAT:
                state.register.write(self.path)
            return any(state.each(Shard.upgrade)) or older

    def _check(self, progress: Progress | None) -> Report:
        with self._coordinator.unchanging() as state:
            return upkeep.check(state, progress)

    def _export(
        self, write: exporting.Writer, near: Path, skip_damaged: bool, progress: Progress | None
    ) -> int:
        with self._coordinator.unchanging() as state:
            return upkeep.export(state, write, near, skip_damaged, progress)

    def _backup(self, draft: Path, skip_damaged: bool, progress: Progress | None) -> None:
        with self._coordinator.unchanging() as state:
            upkeep.back_up(state, draft, skip_damaged, progress)

    def _reencode(
        self, draft: Path, encoder: str, executor: Executor | None, progress: Progress | None
    ) -> Reencoding:
        with self._coordinator.unchanging() as state:
            return upkeep.reencode(state, draft, encoder, executor, progress)

    @staticmethod
    def restore(
        backup: FilePath, path: FilePath, *, timeout: float = 60.0, progress: Progress | None = None
    ) -> Restoration:
        """Like `Gallery.restore`, for a sharded gallery and its backup. It needs no cluster."""
        check_progress(progress)
        source, target = resolve(backup), resolve(path)
        restored = restoring.restore(source, target, amount("timeout", timeout), progress)
        ledger.copy(source, target)  # the service sweeps it at its start: that needs the cluster
        return restored

    def _state(self) -> State:
        return self._coordinator.state()
