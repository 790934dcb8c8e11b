"""One shard, and what a worker does with it. Doing any of it twice is harmless."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from irisdex import formats
from irisdex.cluster.register import (
    WORK,
    Register,
    make_lock,
    read_record,
    storing,
    write_record,
)
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery import Capture, Gallery, Info, Pair, Report, Results
from irisdex.gallery.folders import locked, reporting
from irisdex.gallery.results import Answer, Match
from irisdex.templates import Templates

_MARK, _LOCK = "shard.json", "changes.lock"


class Training(NamedTuple):
    """The arguments of `Gallery.train`, and a name for them."""

    token: str
    templates: Templates
    labels: list[int]


class Survey(NamedTuple):
    info: Info
    sample: Templates | None


# What this process keeps mapped: by a shard's folder, its identity, training token and gallery.
_mapped: dict[Path, tuple[str, str | None, Gallery]] = {}
_mapping = threading.Lock()


@dataclass(frozen=True)
class Shard:
    """Where a shard is, and the revision that it must have reached before it is used."""

    folder: Path
    identity: str
    number: int
    count: int
    revision: int
    timeout: float

    @classmethod
    def of(cls, folder: Path, register: Register, number: int, timeout: float) -> Shard:
        revisions = register.revisions
        return cls(folder, register.identity, number, len(revisions), revisions[number], timeout)

    @property
    def path(self) -> Path:
        return self.folder / "shards" / f"{self.number:04}"

    def outer(self, slot: Any) -> Any:
        """The whole gallery's number for a slot of this shard, or for an array of them."""
        return slot * self.count + self.number

    def inner(self, slots: range) -> range:
        """This shard's own numbers for a range of the whole gallery's slots."""
        return range(*(-((self.number - end) // self.count) for end in (slots.start, slots.stop)))

    def outer_capture(self, capture: Capture) -> Capture:
        return capture._replace(slot=self.outer(capture.slot))

    # Opening

    def create(self) -> None:
        Gallery.create(self.path).close()
        self._claim()

    def open(self, *, salvage: bool = False) -> Gallery:
        """The shard's gallery, up to date, for the caller to close."""
        self.catch_up()
        return Gallery.open(self.path, read_only=True, salvage=salvage, timeout=self.timeout)

    def mapped(self, training: Training | None = None) -> Gallery:
        """Like `open`, but kept open for this process's later calls."""
        self.catch_up()
        token = training.token if training else None
        with _mapping:
            identity, trained, gallery = _mapped.get(self.path, (None, None, None))
            if gallery is None or identity != self.identity or token != trained:
                for path in [path for path in _mapped if not path.exists()]:
                    del _mapped[path]
                gallery = self.open()
                if training:
                    gallery.train(training.templates, training.labels)
                _mapped[self.path] = self.identity, token, gallery
        return gallery

    # Changes

    def stage_addition(self, ids: Sequence[str], templates: Templates) -> None:
        with storing():
            formats.save(self._change(self.revision + 1, "npz"), templates, ids=ids)

    def stage_removal(self, ids: Sequence[str], captures: Sequence[Capture] = ()) -> None:
        change = {"ids": list(ids), "captures": list(captures)}
        write_record(self._change(self.revision + 1, "json"), change)

    def catch_up(self) -> None:
        """Apply the committed change, if nobody has."""
        if self._reached() >= self.revision:
            return
        with locked(self.path / _LOCK, self.timeout):
            reached = self._reached()
            if reached >= self.revision:
                return
            changes = (self._change(self.revision, kind) for kind in ("npz", "json"))
            change = next(filter(Path.exists, changes), None)
            if change is None or reached + 1 != self.revision:
                raise DamagedGalleryError(
                    f"{self.path}: is at revision {reached}, not {self.revision}: it may have "
                    "been restored from an older copy than the rest"
                )
            with storing(), Gallery.open(self.path, timeout=self.timeout) as gallery:
                _apply(change, gallery)
            self._mark(self.revision)
            with reporting(change, "removed"):
                change.unlink(missing_ok=True)

    def _change(self, revision: int, kind: str) -> Path:
        return self.folder / WORK / f"change-{self.number}-{revision}.{kind}"

    def _claim(self) -> None:
        with reporting(self.path, "written"):
            make_lock(self.path / _LOCK)
        self._mark(self.revision)

    def _mark(self, revision: int) -> None:
        mark = {"identity": self.identity, "number": self.number, "revision": revision}
        write_record(self.path / _MARK, mark)

    def _reached(self) -> int:
        if not (self.path / _MARK).exists():
            raise GalleryError(
                f"{self.path}: shard {self.number} cannot be reached: every worker must see the "
                "whole gallery at this path"
            )
        mark = read_record(self.path / _MARK)
        if (mark["identity"], mark["number"]) != (self.identity, self.number):
            raise DamagedGalleryError(f"{self.path}: is not shard {self.number} of this gallery")
        return int(mark["revision"])

    # Tasks

    def survey(self) -> Survey:
        gallery = self.mapped()
        return Survey(gallery.info(), gallery.sample())

    def check(self) -> Report:
        with self.open(salvage=True) as gallery:
            return gallery.check()

    def back_up(self, folder: Path, register: Register, skip_damaged: bool) -> None:
        copy = Shard.of(folder, register, self.number, self.timeout)
        if not Gallery.exists(copy.path):  # else a worker died just after making it
            with self.open(salvage=skip_damaged) as gallery:
                gallery.backup(copy.path, skip_damaged=skip_damaged)
        for draft in copy.path.parent.glob(f"{copy.path.name}.*"):  # of a worker that died
            shutil.rmtree(draft)
        copy._claim()

    def identify(
        self, probes: Templates, training: Training | None, options: dict[str, Any]
    ) -> Results:
        gallery = self.mapped(training)
        search = gallery.identify if "threshold" in options else gallery.candidates
        results = search(probes, **options)

        def outer(lists: Sequence[list[Match]], at: int) -> list[Match]:
            matches = [] if at in results.errors else lists[at]
            return [match._replace(slot=self.outer(match.slot)) for match in matches]

        possible = results.possible
        answers = [Answer(outer(results, at), outer(possible, at)) for at in range(len(results))]
        return Results(answers, results.errors, results.threshold, results.strength, results.work)

    def pairs(self, source: Shard, slots: range, options: dict[str, Any]) -> list[Pair]:
        """The duplicates between `source`'s templates in `slots` and this shard's."""
        gallery = self.mapped()
        if source == self:
            found = gallery.duplicates(slots=slots, **options)
            return [
                pair._replace(
                    first_capture=self.outer_capture(pair.first_capture),
                    second_capture=self.outer_capture(pair.second_capture),
                )
                for pair in found
            ]
        pairs = []
        for ids, probes, places in source.mapped().batches(slots=slots):
            eyes, names = probes.eyes, probes.names
            for at, matches in enumerate(gallery.identify(probes, None, **options)):
                for match in matches:
                    name = (names[at] or None) if names else None
                    a = source.outer_capture(Capture(ids[at], int(places[at]), eyes[at], name))
                    pairs.append(
                        Pair.of(
                            a,
                            self.outer_capture(match.capture),
                            match.score,
                            match.shift,
                            match.strength,
                        )
                    )
        return pairs


def _apply(change: Path, gallery: Gallery) -> None:
    if change.suffix == ".npz":
        for ids, templates in formats.read_batches(change, 65_536):
            gallery.add(ids or (), templates)
        return
    removal = read_record(change)
    gallery.remove(removal["ids"], missing_ok=True)
    for capture in map(Capture._make, removal["captures"]):
        if capture.id in gallery and capture in gallery.captures(capture.id):
            gallery.remove_capture(capture)
