"""One gallery, in memory or in a folder. `base` documents its calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from irisdex.errors import GalleryError, UnusableTemplateError
from irisdex.formats.files import FilePath
from irisdex.gallery import _batches, _disk, _search, _upkeep, enrolment, folders
from irisdex.gallery._catalogue import Settings
from irisdex.gallery._changes import delete, insert
from irisdex.gallery._database import FORMAT
from irisdex.gallery._finders import Finders
from irisdex.gallery._locks import interruptible
from irisdex.gallery._store import MemoryStore, Store
from irisdex.gallery.base import BaseGallery
from irisdex.gallery.request import Progress, Request, Wanted, amount, check_slots, flag, stage
from irisdex.gallery.results import (
    Batch,
    Capture,
    Duplicates,
    Enrolment,
    Info,
    Report,
    Results,
    Verification,
)
from irisdex.impostors import ImpostorModel
from irisdex.templates import Templates


class Gallery(BaseGallery):
    """People and their templates. ``Gallery()`` is in memory; see `create` and `open` for disk.

    The first templates added fix the shape and the encoder. Any number of threads may share a
    gallery, and any number of processes one on disk. Each change is all or nothing, is on disk
    when it returns, and is seen by everyone's next call.
    """

    def __init__(self) -> None:
        self._store: Store = MemoryStore()
        self._finders = Finders()

    # Opening and closing

    @classmethod
    def create(cls, path: FilePath, *, timeout: float = 60.0) -> Self:
        """Make an empty gallery in a folder that is new or empty. Nothing is overwritten."""
        amount("timeout", timeout)
        _disk.create(folders.resolve(path))
        return cls.open(path, timeout=timeout)

    @classmethod
    def open(
        cls,
        path: FilePath,
        *,
        read_only: bool = False,
        salvage: bool = False,
        timeout: float = 60.0,
    ) -> Self:
        """Open the gallery in a folder, without reading its templates.

        Parameters
        ----------
        read_only : refuse changes. A folder that may not be written opens either way.
        salvage : open read-only even if files are missing or cut off, for `check`, and for
            `export` or `backup` with `skip_damaged`.
        timeout : seconds to wait for other threads and processes before raising `GalleryError`
        """
        self = cls()
        self._store = _disk.DiskStore(
            folders.resolve(path),
            read_only=flag("read_only", read_only),
            salvage=flag("salvage", salvage),
            timeout=amount("timeout", timeout),
        )
        return self

    @staticmethod
    def exists(path: FilePath) -> bool:
        """Whether a folder holds a gallery, sound or not."""
        return folders.exists(folders.resolve(path))

    def close(self) -> None:
        self._store.close()
        self._finders = Finders()

    def __reduce__(self) -> tuple[Any, ...]:
        store = self._store
        if not isinstance(store, _disk.DiskStore):
            raise GalleryError("a gallery in memory cannot be pickled or copied: use backup()")
        return _reopen, (store.path, store.read_only, store.salvage, store.timeout)

    def __repr__(self) -> str:
        place = "in memory" if self.path is None else f"at {self.path}"
        return f"<Gallery {place}{', closed' if self._store.closed else ''}>"

    # What it holds

    @property
    def path(self) -> Path | None:
        return self._store.path

    @property
    def shape(self) -> tuple[int, int] | None:
        return self._settings.shape

    @property
    def encoder(self) -> str | None:
        return self._settings.encoder

    @property
    def max_shift(self) -> int | None:
        settings = self._settings
        return None if settings.shape is None else settings.max_shift

    @property
    def slots(self) -> int:
        return self._settings.slots

    def __len__(self) -> int:
        return self._settings.people

    @interruptible
    def _has(self, id: str) -> bool:
        with self._store.session("read") as session:
            return bool(session.catalogue.enrolled([id]))

    @interruptible
    def __iter__(self) -> Iterator[str]:
        with self._store.session("read") as session:
            return iter(sorted(session.catalogue.ids()))

    @interruptible
    def _counts(self, ids: list[str]) -> dict[str, int]:
        with self._store.session("read") as session:
            return {id: len(captures) for id, captures in session.catalogue.find(ids).items()}

    @interruptible
    def _captures(self, id: str) -> list[Capture]:
        with self._store.session("read") as session:
            return session.people([id])

    @interruptible
    def _templates(self, id: str) -> Templates:
        with self._store.session("read") as session:
            return session.templates(session.people([id]))

    def _batches(self, size: int | None, slots: range, among: list[str] | None) -> Iterator[Batch]:
        step = size or _batches.usual_size(self._settings)
        if among is None:
            return _batches.in_slots(self._store, step, slots)
        return _batches.of_people(self._store, step, slots, among)

    @interruptible
    def sample(self) -> Templates | None:
        with self._store.session("read") as session:
            return session.sample()

    @interruptible
    def info(self) -> Info:
        with self._store.session("read") as session:
            settings = session.settings
            return Info(
                path=self.path,
                people=settings.people,
                templates=settings.templates,
                slots=settings.slots,
                shape=settings.shape,
                encoder=settings.encoder,
                max_shift=self.max_shift,
                threshold=self.threshold,
                pinned=settings.pinned is not None,
                bytes=self._store.file_bytes(),
                format=FORMAT,
            )

    # Changing it

    @interruptible
    def _add(self, ids: list[str], templates: Templates, progress: Progress | None) -> int:
        with self._store.session("write") as session:
            session.require_kind(templates)
            stored = self._batches(None, check_slots(None), ids)
            repeated, _ = enrolment.find_repeats(ids, templates, stored)
            new = enrolment.select(ids, templates, ~repeated)
            try:
                return insert(session, self._finders, *new, progress)
            except UnusableTemplateError:  # the store stops at the first
                enrolment.require_usable(ids, templates)
                raise

    @interruptible
    def _enroll(
        self,
        ids: list[str],
        templates: Templates,
        request: Request,
        duplicates: bool,
        mismatch: bool,
    ) -> Enrolment:
        count, progress = len(ids), request.progress
        searching = count * 9 // 10 if duplicates else 0
        request = request._replace(progress=stage(progress, 0, searching, count))
        with self._store.session("write") as session:
            session.require_kind(templates)
            keep, repeated, refused = enrolment.screen(
                self, ids, templates, request, duplicates, mismatch
            )
            storing = stage(progress, searching, count - searching, count)
            kept = enrolment.select(ids, templates, keep)
            stored = insert(session, self._finders, *kept, storing, vetted=True)
        return Enrolment(stored, repeated, refused)

    @interruptible
    def _remove(self, ids: list[str], missing_ok: bool) -> int:
        with self._store.session("write") as session:
            captures = session.people(ids, missing_ok=missing_ok)
            delete(session, self._finders, captures, len({capture.id for capture in captures}))
            return len(captures)

    @interruptible
    def _remove_capture(self, capture: Capture) -> bool:
        with self._store.session("write") as session:
            captures = session.people([capture.id])
            if found := capture in captures:
                delete(session, self._finders, [capture], len(captures) == 1)
            return found

    # Thresholds

    @property
    @interruptible
    def threshold(self) -> float:
        with self._store.session("read") as session:
            return _search.limit(session, Request())

    @property
    def pinned_threshold(self) -> float | None:
        return self._settings.pinned

    @interruptible
    def _pin(self, threshold: float | None) -> None:
        with self._store.session("write") as session:
            session.catalogue.update(pinned=threshold)
            session.commit()

    @interruptible
    def _threshold_for(self, request: Request, comparisons: float | None) -> float:
        with self._store.session("read") as session:
            return _search.default_limit(session, request, comparisons=comparisons)

    @interruptible
    def model(self) -> ImpostorModel:
        with self._store.session("read") as session:
            return _search.model(session)

    # Searching

    def _identify(
        self, probes: Templates, request: Request, wanted: Wanted, among: list[str] | None
    ) -> Results:
        return _search.identify(self._store, self._finders, probes, request, wanted, among)

    @interruptible
    def _verify(self, id: str, probes: Templates, request: Request) -> Verification:
        with self._store.session("read") as session:
            return _search.verify(session, id, probes, request)

    def _duplicates(self, request: Request, slots: range) -> Duplicates:
        return _search.duplicates(self._store, slots, request)

    def _train(self, templates: Templates, classes: list[int]) -> None:
        self._finders = Finders((classes, templates))

    # Upkeep

    @interruptible
    def _check(self, progress: Progress | None) -> Report:
        with self._store.session("steady") as session:
            return _upkeep.check(session, progress)

    @contextmanager
    def _everything(
        self, skip_damaged: bool, progress: Progress | None
    ) -> Iterator[Iterator[Batch]]:
        with self._store.session("steady") as session:
            size = _batches.usual_size(session.settings)
            yield _upkeep.everything(session, size, skip_damaged, progress)

    @interruptible
    def _backup(self, draft: Path, skip_damaged: bool, progress: Progress | None) -> None:
        with (
            Gallery.create(draft) as copy,
            copy._store.session("write") as session,
            self._store.session("steady") as source,
        ):
            size = 8 * _batches.usual_size(source.settings)  # each takes a commit
            for batch in _upkeep.everything(source, size, skip_damaged, progress):
                insert(session, copy._finders, batch.ids, batch.templates, vetted=True)
            kept = ("shape", "encoder", "max_shift", "pinned")
            session.catalogue.update(**{name: getattr(source.settings, name) for name in kept})
            session.commit()

    @property
    @interruptible
    def _settings(self) -> Settings:
        with self._store.session("read") as session:
            return session.settings


def _reopen(path: Path, read_only: bool, salvage: bool, timeout: float) -> Gallery:
    return Gallery.open(path, read_only=read_only, salvage=salvage, timeout=timeout)
