"""One shard, and what a worker does with it. Doing any of it twice is harmless.

A shard is an ordinary gallery with one more file, its *record*: whose shard it is, and its
*revision*, the number of changes that it has applied. The register says what revision each shard
should have, and a shard that is behind catches up before it is used.
"""

from __future__ import annotations

import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from irisdex.cluster import staging
from irisdex.cluster.register import WORK, Register, damage_in, make_lock, read_record, write_record
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery import (
    Capture,
    Duplicates,
    Gallery,
    Info,
    Match,
    Pair,
    Reencoding,
    Report,
    Results,
    Selection,
)
from irisdex.gallery.results import Answer
from irisdex.gallery.storage.folders import locked, reporting
from irisdex.templates import Templates

if TYPE_CHECKING:
    from concurrent.futures import Executor

_RECORD, _LOCK = "shard.json", "changes.lock"
_SELECTIONS_KEPT = 256


class Training(NamedTuple):
    """The arguments of `Gallery.train`, and a name for them."""

    token: str
    templates: Templates
    labels: list[int]


class SharedSelection(NamedTuple):
    """A shard's part of a selection. Once a worker has it, the `token` alone will do."""

    token: str
    selection: Selection | None


class UnknownSelectionError(GalleryError):
    """A worker was sent only the token of a selection that it does not have."""


class Survey(NamedTuple):
    """The figures of a shard that every search needs."""

    people: int
    templates: int
    slots: int
    max_shift: int | None


@dataclass
class _Mapped:
    """A shard that this process keeps open."""

    identity: str
    gallery: Gallery
    trained: tuple[str, Gallery] | None = None  # with the training's token
    selections: dict[str, Selection] = field(default_factory=dict)


_mapped: dict[Path, _Mapped] = {}
_mapping = threading.Lock()


@dataclass(frozen=True)
class Shard:
    """Where a shard is, and the revision that it must have reached before it is used."""

    #: The folder that holds all shards, within the gallery's.
    parent: Path
    identity: str
    number: int
    count: int
    revision: int
    timeout: float
    #: Whether to take the shard on trust if its record is damaged.
    salvage: bool = False

    @classmethod
    def all_of(
        cls, folder: Path, register: Register, timeout: float, salvage: bool = False
    ) -> list[Shard]:
        parent, count = folder / register.shards, len(register.revisions)
        return [
            cls(parent, register.identity, number, count, revision, timeout, salvage)
            for number, revision in enumerate(register.revisions)
        ]

    @property
    def path(self) -> Path:
        return self.parent / f"{self.number:04}"

    # Slot s of the whole gallery is slot s // count of shard s % count.

    def outer(self, slot: Any) -> Any:
        """The whole gallery's number for a slot of this shard, or for an array of them."""
        return slot * self.count + self.number

    def inner(self, slots: range) -> range:
        """This shard's own numbers for a range of the whole gallery's slots."""

        def first_from(slot: int) -> int:  # ceil((slot - number) / count), in whole numbers
            return (slot - self.number + self.count - 1) // self.count

        return range(first_from(slots.start), first_from(slots.stop))

    def outer_capture(self, capture: Capture) -> Capture:
        return capture._replace(slot=self.outer(capture.slot))

    def inner_capture(self, capture: Capture) -> Capture:
        return capture._replace(slot=capture.slot // self.count)

    # Opening

    def create(self, keep_images: bool) -> None:
        Gallery.create(self.path, keep_images=keep_images).close()
        self.claim()

    def claim(self) -> None:
        """Make the gallery at `path` this shard."""
        with reporting(self.path, "written"):
            make_lock(self.path / _LOCK)
        self._record_revision(self.revision)

    def open(self, *, salvage: bool = False) -> Gallery:
        """The shard's gallery, up to date, for the caller to close."""
        self.catch_up()
        return Gallery.open(self.path, read_only=True, salvage=salvage, timeout=self.timeout)

    def _map(self) -> _Mapped:
        """Like `open`, but kept open for this process's later calls."""
        self.catch_up()
        with _mapping:
            mapped = _mapped.get(self.path)
            if mapped is None or mapped.identity != self.identity:
                for path in [path for path in _mapped if not path.exists()]:
                    del _mapped[path]
                mapped = _mapped[self.path] = _Mapped(self.identity, self.open())
        return mapped

    def _trained(self, mapped: _Mapped, training: Training) -> Gallery:
        """A handle of its own, since other clients have not asked for this training."""
        with _mapping:
            if mapped.trained is None or mapped.trained[0] != training.token:
                gallery = self.open()
                gallery.train(training.templates, training.labels)
                mapped.trained = training.token, gallery
            return mapped.trained[1]

    # Changes

    def stage(self, change: staging.ShardChange) -> None:
        change.stage(self._stem(self.revision + 1))

    def catch_up(self) -> None:
        """Apply the committed change, if nobody has."""
        if self._reached() >= self.revision:
            return
        with locked(self.path / _LOCK, self.timeout):
            reached, stem = self._reached(), self._stem(self.revision)
            if reached >= self.revision:
                return
            if reached + 1 != self.revision or not staging.is_staged(stem):
                raise DamagedGalleryError(
                    f"{self.path}: is at revision {reached}, not {self.revision}: it may have "
                    "been restored from an older copy than the rest"
                )
            staging.apply(stem, self._open_to_write, self._move)
            self._record_revision(self.revision)
            staging.discard(stem)

    def _move(self, move: staging.Move) -> None:
        folder = self.parent.parent
        if move.source != self.number:
            # No later change is committed before every shard has caught up with this one.
            Shard.all_of(folder, Register.read(folder), self.timeout)[move.source].catch_up()
            return
        with self._open_to_write() as gallery:
            if move.id not in gallery:
                return
            if move.target != self.number:
                with replace(self, number=move.target)._open_to_write() as target:
                    gallery.move(move.id, target, move.new, keep=move.keep)
            elif move.new in gallery:
                gallery.merge(move.id, move.new, keep=move.keep)
            else:
                gallery.rename(move.id, move.new)

    def _open_to_write(self) -> Gallery:
        return Gallery.open(self.path, timeout=self.timeout)

    def _stem(self, revision: int) -> Path:
        return self.parent.parent / WORK / f"change-{self.number}-{revision}"

    def _record_revision(self, revision: int) -> None:
        record = {"identity": self.identity, "number": self.number, "revision": revision}
        write_record(self.path / _RECORD, record)

    def _reached(self) -> int:
        """The revision that the shard's own record states."""
        if not (self.path / _RECORD).exists():
            raise GalleryError(
                f"{self.path}: shard {self.number} cannot be reached: every worker must see the "
                "whole gallery at this path"
            )
        if self.salvage and damage_in(self.path / _RECORD):
            pending = staging.is_staged(self._stem(self.revision))
            return self.revision - 1 if pending else self.revision
        record = read_record(self.path / _RECORD)
        if (record["identity"], record["number"]) != (self.identity, self.number):
            raise DamagedGalleryError(f"{self.path}: is not shard {self.number} of this gallery")
        return int(record["revision"])

    # Tasks that read

    def survey(self) -> Survey:
        gallery = self._map().gallery
        return Survey(len(gallery), gallery.size(), gallery.slots, gallery.max_shift)

    def info(self) -> Info:
        return self._map().gallery.info()

    def sample(self) -> Templates | None:
        return self._map().gallery.sample()

    def size(self, shared: SharedSelection) -> int:
        mapped = self._map()
        return mapped.gallery.size(_selection(mapped, shared))

    def search(
        self,
        probes: Templates,
        ranked: bool,
        shared: SharedSelection | None,
        training: Training | None,
        options: Mapping[str, Any],
    ) -> Results:
        """`Gallery.candidates` if `ranked`, else `Gallery.identify`, with the whole's slots."""
        mapped = self._map()
        gallery = mapped.gallery if training is None else self._trained(mapped, training)
        among = None if shared is None else _selection(mapped, shared)
        search = gallery.candidates if ranked else gallery.identify
        results = search(probes, among=among, **options)

        def outer(lists: Sequence[list[Match]], at: int) -> list[Match]:
            matches = [] if at in results.errors else lists[at]
            return [match._replace(slot=self.outer(match.slot)) for match in matches]

        possible = results.possible
        answers = [Answer(outer(results, at), outer(possible, at)) for at in range(len(results))]
        return Results(answers, results.errors, results.threshold, results.strength, results.work)

    def duplicates(self, source: Shard, slots: range, options: Mapping[str, Any]) -> Duplicates:
        """The pairs between `source`'s templates in `slots` and this shard's."""
        gallery = self._map().gallery
        if source == self:
            found = gallery.duplicates(slots=slots, **options)
        else:
            found = gallery.duplicates_with(source._map().gallery, slots=slots, **options)
        ids = [id for pair in (*found, *found.possible) for id in (pair.first, pair.second)]
        own = gallery.counts(ids)

        def outer(pair: Pair) -> Pair:
            first, second = (
                (self if capture.id in own else source).outer_capture(capture)
                for capture in (pair.first_capture, pair.second_capture)
            )
            return pair._replace(first_capture=first, second_capture=second)

        return Duplicates(map(outer, found), found.threshold, map(outer, found.possible))

    # Tasks of upkeep

    def check(self) -> Report:
        with replace(self, salvage=True).open(salvage=True) as gallery:
            report = gallery.check()
        return replace(report, problems=[*damage_in(self.path / _RECORD), *report.problems])

    def upgrade(self) -> bool:
        self.catch_up()
        with self._open_to_write() as gallery:
            return gallery.upgrade()

    def back_up(self, copy: Shard, skip_damaged: bool) -> None:
        copy._clear()
        with replace(self, salvage=skip_damaged).open(salvage=skip_damaged) as gallery:
            gallery.backup(copy.path, skip_damaged=skip_damaged)
        copy.claim()

    def reencode(self, copy: Shard, encoder: str, executor: Executor | None = None) -> Reencoding:
        copy._clear()
        with self.open() as gallery:
            outcome = gallery.reencode(copy.path, encoder, executor=executor)
        copy.claim()
        failed = tuple((self.outer_capture(capture), why) for capture, why in outcome.failed)
        return replace(outcome, failed=failed)

    def _clear(self) -> None:
        """Remove what a worker that died has made of this copy."""
        for path in self.parent.glob(f"{self.path.name}*"):
            with reporting(path, "removed"):
                shutil.rmtree(path)


def _selection(mapped: _Mapped, shared: SharedSelection) -> Selection:
    """The same object for each search, since a gallery remembers a selection's slots by it."""
    with _mapping:
        selection = mapped.selections.pop(shared.token, shared.selection)
        if selection is None:
            raise UnknownSelectionError("the worker does not have this selection")
        mapped.selections[shared.token] = selection
        if len(mapped.selections) > _SELECTIONS_KEPT:
            del mapped.selections[next(iter(mapped.selections))]  # the longest unused
    return selection
