"""The public face of both kinds of gallery."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from irisdex._checks import fraction, whole
from irisdex.errors import GalleryError, InputError, UnusableTemplateError
from irisdex.formats.files import FilePath, as_path
from irisdex.gallery import _batches, _disk, _search, _upkeep, enrolment
from irisdex.gallery._catalogue import Settings
from irisdex.gallery._changes import delete, insert
from irisdex.gallery._database import FORMAT
from irisdex.gallery._finders import Finders
from irisdex.gallery._ids import are_ids, check_id, check_ids
from irisdex.gallery._results import (
    Batch,
    Capture,
    Duplicates,
    Enrolment,
    Info,
    Report,
    Results,
    Verification,
)
from irisdex.gallery._search import Request, check_progress, check_slots, flag, stage
from irisdex.gallery._store import MemoryStore, Progress, Store
from irisdex.templates import Templates, require_templates

Ids = str | Iterable[str]


class Gallery:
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
        _amount("timeout", timeout)
        _disk.create(_folder(path))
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
            _folder(path),
            read_only=flag("read_only", read_only),
            salvage=flag("salvage", salvage),
            timeout=_amount("timeout", timeout),
        )
        return self

    @staticmethod
    def exists(path: FilePath) -> bool:
        """Whether a folder holds a gallery, sound or not."""
        return _disk.exists(_folder(path))

    def close(self) -> None:
        """Release files and memory. Later calls raise `GalleryError`."""
        self._store.close()
        self._finders = Finders()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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
        """The folder, or None in memory."""
        return self._store.path

    @property
    def shape(self) -> tuple[int, int] | None:
        """The templates' (rows, cols), or None before the first are added."""
        return self._settings.shape

    @property
    def encoder(self) -> str | None:
        """The name and version of the templates' encoder, if it has one."""
        return self._settings.encoder

    @property
    def max_shift(self) -> int | None:
        """The widest `max_shift` of the templates ever added, or None before the first."""
        settings = self._settings
        return None if settings.shape is None else settings.max_shift

    @property
    def slots(self) -> int:
        """How many places there are for templates, vacant ones included."""
        return self._settings.slots

    def __len__(self) -> int:
        """The number of people."""
        return self._settings.people

    def __contains__(self, id: object) -> bool:
        with self._store.session("read") as session:
            return isinstance(id, str) and are_ids([id]) and bool(session.catalogue.find([id]))

    def __iter__(self) -> Iterator[str]:
        """The ids, sorted."""
        with self._store.session("read") as session:
            return iter(sorted(session.catalogue.ids()))

    def captures(self, id: str) -> list[Capture]:
        """The slot, eye and name of each of a person's templates."""
        with self._store.session("read") as session:
            return session.people([check_id(id)])

    def templates(self, id: str) -> Templates:
        """A person's templates, in the order of `captures`."""
        with self._store.session("read") as session:
            return session.templates(session.people([check_id(id)]))

    def batches(
        self, size: int | None = None, *, slots: range | None = None, among: Ids | None = None
    ) -> Iterator[Batch]:
        """All templates, at most `size` at a time (by default about 20 MB).

        `slots` and `among` keep only those in a range of slots, or those of some ids, which need
        not be enrolled. Changes made between two batches may or may not be seen.
        """
        step = _batches.usual_size(self._settings) if size is None else whole("size", size, 1)
        if among is None:
            return _batches.in_slots(self._store, step, check_slots(slots))
        return _batches.of_people(self._store, step, check_slots(slots), check_ids(among))

    def sample(self) -> Templates | None:
        """The templates, 256 at most, whose statistics set the default threshold."""
        with self._store.session("read") as session:
            return session.sample()

    def info(self) -> Info:
        """The gallery's figures, all of one moment."""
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

    def add(self, ids: Ids, templates: Templates, *, progress: Progress | None = None) -> int:
        """Store templates, and return how many were new.

        Parameters
        ----------
        ids : one string a template, or one for all. A person may have many templates, and the
            same bits under the same id are stored once.

        Raises
        ------
        UnusableTemplateError : naming every degenerate template. Nothing is stored.
        """
        check_progress(progress)
        people = enrolment.check_batch(ids, templates)
        with self._store.session("write") as session:
            session.require_kind(templates)
            stored = self.batches(among=people)
            repeated, _ = enrolment.find_repeats(people, templates, stored)
            new = enrolment.select(people, templates, ~repeated)
            try:
                return insert(session, self._finders, *new, progress)
            except UnusableTemplateError:  # the store stops at the first
                enrolment.require_usable(people, templates)
                raise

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
        """Like `add`, but leave out and report what is doubtful, and store the rest.

        Degenerate templates are always left out. No other writer comes between check and store.

        Parameters
        ----------
        check_duplicates : leave out people who match another id, enrolled or earlier in the batch.
        allow_mismatch : store a template that does not match the same eye of a person who was
            enrolled before this call.
        threshold, max_shift, threads : for those checks, as in `identify`
        """
        Request(threshold, max_shift, threads=threads, progress=progress).check()
        people = enrolment.check_batch(ids, templates)
        count = len(people)
        searching = count * 9 // 10 if flag("check_duplicates", check_duplicates) else 0
        with self._store.session("write") as session:
            session.require_kind(templates)
            keep, repeated, refused = enrolment.screen(
                self,
                people,
                templates,
                check_duplicates=check_duplicates,
                allow_mismatch=flag("allow_mismatch", allow_mismatch),
                threshold=threshold,
                max_shift=max_shift,
                threads=threads,
                progress=stage(progress, 0, searching, count),
            )
            storing = stage(progress, searching, count - searching, count)
            kept = enrolment.select(people, templates, keep)
            stored = insert(session, self._finders, *kept, storing, vetted=True)
        return Enrolment(stored, repeated, refused)

    def remove(self, ids: Ids, *, missing_ok: bool = False) -> int:
        """Erase all templates of these people, and return how many there were.

        Unless `missing_ok`, an id that is not enrolled raises `InputError`, and nobody is removed.
        """
        people = check_ids(ids)
        with self._store.session("write") as session:
            captures = session.people(people, missing_ok=flag("missing_ok", missing_ok))
            delete(session, self._finders, captures, len({capture.id for capture in captures}))
            return len(captures)

    def remove_capture(self, capture: Capture) -> None:
        """Erase one template, as `captures` or `Match.capture` names it."""
        if not isinstance(capture, Capture):
            raise InputError(f"expected a Capture from captures(id), got {capture!r:.80}")
        with self._store.session("write") as session:
            captures = session.people([check_id(capture.id)])
            if capture not in captures:
                raise InputError(f"not in the gallery: {capture!r:.200}")
            delete(session, self._finders, [capture], len(captures) == 1)

    # Thresholds

    @property
    def threshold(self) -> float:
        """The pinned threshold, or else the default at the gallery's present size."""
        with self._store.session("read") as session:
            return Request().limit(session)

    @property
    def pinned_threshold(self) -> float | None:
        """What `pin_threshold` has set."""
        return self._settings.pinned

    def pin_threshold(self, threshold: float | None) -> None:
        """Store a threshold that replaces the default for everyone. None unpins it."""
        pinned = None if threshold is None else fraction("threshold", threshold)
        with self._store.session("write") as session:
            session.catalogue.update(pinned=pinned)
            session.commit()

    def threshold_for(
        self,
        *,
        false_identification_rate: float | None = None,
        false_match_rate: float | None = None,
        comparisons: float | None = None,
        max_shift: int | None = None,
    ) -> float:
        """The highest threshold that meets both rates, whatever is pinned.

        Parameters
        ----------
        false_identification_rate : for each search; 1e-4 by default
        false_match_rate : for each comparison; 1e-6 by default
        comparisons : in one search; by default the number of templates
        """
        request = Request(
            max_shift=max_shift,
            false_identification_rate=false_identification_rate,
            false_match_rate=false_match_rate,
        )
        if comparisons is not None:
            comparisons = max(_amount("comparisons", comparisons), 1)
        with self._store.session("read") as session:
            return request.check().default_limit(session, comparisons=comparisons)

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
        """Find who each probe is. Eye labels are ignored, so swapped ones hide nothing.

        Parameters
        ----------
        k : the most people to return for a probe; None for all
        threshold : a match has ``score <= threshold``; 1 ranks everyone. By default the pinned one,
            or one that allows for the number of comparisons that a search makes.
        max_shift : columns each way; by default the wider of the probes' and the gallery's
        method : "auto", "exact", "cascade", "incremental" or "bloom-tree". Scores are always exact.
        threads : at most; by default one on each core
        normalise : False scores by plain distance, and needs a `threshold`.
        among : search only these people, who must be enrolled.
        fuse : the probes are all of one person: give one answer, with each match's best score.
        false_identification_rate, false_match_rate : instead of a threshold; see `threshold_for`
        """
        require_templates("probes", probes)
        rates = false_identification_rate, false_match_rate
        request = Request(
            threshold, max_shift, method, threads, normalise, *rates, progress
        ).check()
        count = None if k is None else whole("k", k, 1, 2**63 - 1)
        people = None if among is None else check_ids(among)
        with self._store.session("read") as session:
            return _search.identify(
                session, self._finders, probes, request, count, people, flag("fuse", fuse)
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
        """Check the claim that `probes`, one or several captures of one person, are of `id`.

        `false_match_rate`, 1e-6 by default, is for the whole claim. The rest are as in `identify`.
        An id that is not enrolled, or an unusable probe, raises.
        """
        require_templates("probes", probes)
        request = Request(
            threshold, max_shift, normalise=normalise, false_match_rate=false_match_rate
        )
        with self._store.session("read") as session:
            return _search.verify(session, check_id(id), probes, request.check())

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
        """Find each pair of ids that share an eye.

        The default threshold counts all pairs as one search. People who come or go meanwhile may
        or may not be included. Other parameters are as in `identify`.

        Parameters
        ----------
        method : "auto", "exact" or "cascade"
        slots : only pairs whose earlier template is in this range, at the whole gallery's
            threshold. `Duplicates.merge` joins the answers for ranges that cover `Gallery.slots`.
        """
        rates = false_identification_rate, false_match_rate
        request = Request(threshold, max_shift, method, threads, normalise, *rates, progress)
        return _search.duplicates(self._store, check_slots(slots), request.check(_search.SCANS))

    def train(self, templates: Templates, labels: Iterable[str]) -> None:
        """Give ``method="incremental"`` several captures of some eyes, with one label for each eye.

        It works without. The data is not stored, and serves until the gallery is closed.
        """
        classes = enrolment.check_batch(labels, templates)
        if not 2 <= len(set(classes)) < len(classes):
            raise InputError("training needs at least two labels, and one of them more than once")
        with self._store.session("read") as session:
            session.require_kind(templates)
        self._finders = Finders((list(classes), templates[np.arange(len(templates))]))

    # Upkeep

    def check(self, progress: Progress | None = None) -> Report:
        """Verify every checksum, and name the people whom any damage touches."""
        check_progress(progress)
        with self._store.session("steady") as session:
            return _upkeep.check(session, progress)

    def export(
        self, path: FilePath, *, skip_damaged: bool = False, progress: Progress | None = None
    ) -> int:
        """Write all templates to a template set, with ids, and return how many.

        A file at `path` is replaced. Damage raises, unless `skip_damaged` leaves it out.
        """
        check_progress(progress)
        flag("skip_damaged", skip_damaged)
        if self.path is not None and _folder(path).parent == self.path:
            raise InputError(f"{path}: export to a place outside the gallery's own folder")
        with self._store.session("steady") as session:
            size = _batches.usual_size(session.settings)
            return _upkeep.export(path, _upkeep.everything(session, size, skip_damaged, progress))

    def backup(
        self, path: FilePath, *, skip_damaged: bool = False, progress: Progress | None = None
    ) -> None:
        """Copy the gallery as of one moment to a new folder. Searches go on; writers wait.

        Damage raises, unless `skip_damaged` leaves it out and rebuilds the rest.
        """
        check_progress(progress)
        flag("skip_damaged", skip_damaged)
        target = _folder(path)
        if self.path is not None and target.is_relative_to(self.path):
            raise InputError(f"{path}: back up to a place outside the gallery's own folder")
        with (
            _disk.drafting(target) as draft,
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
    def _settings(self) -> Settings:
        with self._store.session("read") as session:
            return session.settings


def _folder(path: FilePath) -> Path:
    return Path(os.path.realpath(as_path(path)))


def _amount(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise InputError(f"{name} must be a number, 0 or more, got {value!r:.80}")
    return float(value)


def _reopen(path: Path, read_only: bool, salvage: bool, timeout: float) -> Gallery:
    return Gallery.open(path, read_only=read_only, salvage=salvage, timeout=timeout)
