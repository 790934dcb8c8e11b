"""The calls that a gallery has, single or sharded: what each means, and its argument checks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

import numpy as np

from irisdex._checks import fraction, whole
from irisdex.errors import InputError
from irisdex.formats.files import FilePath
from irisdex.gallery import _upkeep, enrolment, folders
from irisdex.gallery._ids import are_ids, check_id, check_ids
from irisdex.gallery._locks import interruptible
from irisdex.gallery.request import (
    Progress,
    Request,
    Wanted,
    amount,
    check_progress,
    check_slots,
    flag,
)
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
from irisdex.methods import SCANS
from irisdex.templates import Templates, require_templates

Ids = str | Iterable[str]


class BaseGallery(ABC):
    """People and their templates. Subclasses do the work, and get only checked arguments."""

    @abstractmethod
    def close(self) -> None:
        """Release files and memory. Later calls raise `GalleryError`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # What it holds

    @property
    @abstractmethod
    def path(self) -> Path | None:
        """The folder, or None in memory."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int] | None:
        """The templates' (rows, cols), or None before the first are added."""

    @property
    @abstractmethod
    def encoder(self) -> str | None:
        """The name and version of the templates' encoder, if it has one."""

    @property
    @abstractmethod
    def max_shift(self) -> int | None:
        """The widest `max_shift` of the templates ever added, or None before the first."""

    @property
    @abstractmethod
    def slots(self) -> int:
        """How many places there are for templates, vacant ones included."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of people."""

    @abstractmethod
    def __iter__(self) -> Iterator[str]:
        """The ids, sorted."""

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and are_ids([id]) and self._has(id)

    def counts(self, ids: Ids) -> dict[str, int]:
        """How many templates each of `ids` has. Those that are not enrolled are left out."""
        return self._counts(check_ids(ids))

    def captures(self, id: str) -> list[Capture]:
        """The slot, eye and name of each of a person's templates."""
        return self._captures(check_id(id))

    def templates(self, id: str) -> Templates:
        """A person's templates, in the order of `captures`."""
        return self._templates(check_id(id))

    def batches(
        self, size: int | None = None, *, slots: range | None = None, among: Ids | None = None
    ) -> Iterator[Batch]:
        """All templates, at most `size` at a time (by default about 20 MB).

        `slots` and `among` keep only those in a range of slots, or those of some ids, which need
        not be enrolled. Changes made between two batches may or may not be seen.
        """
        step = None if size is None else whole("size", size, 1)
        return self._batches(step, check_slots(slots), None if among is None else check_ids(among))

    @abstractmethod
    def sample(self) -> Templates | None:
        """The templates, 256 at most, whose statistics set the default threshold."""

    @abstractmethod
    def info(self) -> Info:
        """The gallery's figures, all of one moment."""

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
        return self._add(enrolment.check_batch(ids, templates), templates, progress)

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
        request = Request(threshold, max_shift, threads=threads, progress=progress).check()
        checks = flag("check_duplicates", check_duplicates), flag("allow_mismatch", allow_mismatch)
        return self._enroll(enrolment.check_batch(ids, templates), templates, request, *checks)

    def remove(self, ids: Ids, *, missing_ok: bool = False) -> int:
        """Erase all templates of these people, and return how many there were.

        Unless `missing_ok`, an id that is not enrolled raises `InputError`, and nobody is removed.
        """
        return self._remove(check_ids(ids), flag("missing_ok", missing_ok))

    def remove_capture(self, capture: Capture) -> None:
        """Erase one template, as `captures` or `Match.capture` names it."""
        if not isinstance(capture, Capture):
            raise InputError(f"expected a Capture from captures(id), got {capture!r:.80}")
        check_id(capture.id)
        if not self._remove_capture(capture):
            raise InputError(f"not in the gallery: {capture!r:.200}")

    # Thresholds

    @property
    @abstractmethod
    def threshold(self) -> float:
        """The pinned threshold, or else the default at the gallery's present size."""

    @property
    @abstractmethod
    def pinned_threshold(self) -> float | None:
        """What `pin_threshold` has set."""

    def pin_threshold(self, threshold: float | None) -> None:
        """Store a threshold that replaces the default for everyone. None unpins it."""
        self._pin(None if threshold is None else fraction("threshold", threshold))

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
            comparisons = max(amount("comparisons", comparisons), 1)
        return self._threshold_for(request.check(), comparisons)

    @abstractmethod
    def model(self) -> ImpostorModel:
        """How impostors score here, which gives each pair its strength."""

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
        groups: Iterable[Hashable] | None = None,
        false_identification_rate: float | None = None,
        false_match_rate: float | None = None,
        model: ImpostorModel | None = None,
        comparisons: float | None = None,
        progress: Progress | None = None,
    ) -> Results:
        """Find who each probe is. Eye labels are ignored, so swapped ones hide nothing.

        Parameters
        ----------
        k : the most people to return for a probe, possible matches included; None for all
        threshold : if one is given or pinned, a match has ``score <= threshold``. Otherwise a
            match is a pair that a stranger would equal more rarely than the error rates allow.
        max_shift : columns each way; by default the wider of the probes' and the gallery's
        method : "auto", "exact", "cascade", "incremental" or "bloom-tree". Scores are always exact.
        threads : at most; by default one on each core
        normalise : False scores by plain distance, and needs a `threshold`.
        among : search only these people, who must be enrolled.
        fuse : the probes are all of one person: give one answer, which adds up their two eyes.
        groups : the same for several people: a label for each probe, and an answer for each
            label, in the order in which they first appear.
        false_identification_rate, false_match_rate : instead of a threshold; see `threshold_for`
        model, comparisons : if this gallery is part of a larger register, that register's `model`
            and its number of templates
        """
        wanted = Wanted.of(len(require_templates("probes", probes)), k, fuse, groups)
        rates = false_identification_rate, false_match_rate
        request = Request(
            threshold, max_shift, method, threads, normalise, *rates, progress, model, comparisons
        )
        people = None if among is None else check_ids(among)
        return self._identify(probes, request.check(), wanted, people)

    def candidates(
        self,
        probes: Templates,
        k: int = 50,
        *,
        max_shift: int | None = None,
        method: str = "auto",
        threads: int | None = None,
        among: Ids | None = None,
        fuse: bool = False,
        groups: Iterable[Hashable] | None = None,
        model: ImpostorModel | None = None,
        comparisons: float | None = None,
        progress: Progress | None = None,
    ) -> Results:
        """Find each probe's `k` likeliest people, strongest first, whether or not they match.

        `method` is "auto", "exact" or "cascade". The other parameters are as in `identify`.
        """
        count = len(require_templates("probes", probes))
        wanted = Wanted.of(count, whole("k", k, 1), fuse, groups, ranked=True)
        request = Request(
            None,
            max_shift,
            method,
            threads,
            progress=progress,
            model=model,
            comparisons=comparisons,
        )
        people = None if among is None else check_ids(among)
        return self._identify(probes, request.check(SCANS), wanted, people)

    def verify(
        self,
        id: str,
        probes: Templates,
        *,
        threshold: float | None = None,
        max_shift: int | None = None,
        normalise: bool = True,
        false_match_rate: float | None = None,
        model: ImpostorModel | None = None,
    ) -> Verification:
        """Check the claim that `probes`, one or several captures of one person, are of `id`.

        `false_match_rate`, 1e-6 by default, is for the whole claim. The rest are as in `identify`.
        An id that is not enrolled, or an unusable probe, raises.
        """
        if not len(require_templates("probes", probes)):
            raise InputError("expected at least one probe, got none")
        request = Request(
            threshold,
            max_shift,
            normalise=normalise,
            false_match_rate=false_match_rate,
            model=model,
        )
        return self._verify(check_id(id), probes, request.check())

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
        model: ImpostorModel | None = None,
        comparisons: float | None = None,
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
        comparisons : in a part of a larger register, that register's number of pairs
        """
        rates = false_identification_rate, false_match_rate
        request = Request(
            threshold, max_shift, method, threads, normalise, *rates, progress, model, comparisons
        )
        return self._duplicates(request.check(SCANS), check_slots(slots))

    def train(self, templates: Templates, labels: Iterable[Hashable]) -> None:
        """Give ``method="incremental"`` several captures of some eyes, with one label for each eye.

        It works without. The data is not stored, and serves until the gallery is closed.
        """
        from irisdex.papers.arguments import class_numbers  # most programs never need the papers

        classes = class_numbers(labels, len(require_templates("templates", templates))).tolist()
        if not 2 <= len(set(classes)) < len(classes):
            raise InputError("training needs at least two labels, and one of them more than once")
        if (shape := self.shape) is not None:
            templates.require_kind(shape, self.encoder)
        self._train(templates[np.arange(len(templates))], classes)  # a copy, as it is used later

    # Upkeep

    def check(self, progress: Progress | None = None) -> Report:
        """Verify every checksum, and name the people whom any damage touches."""
        check_progress(progress)
        return self._check(progress)

    @interruptible
    def export(
        self, path: FilePath, *, skip_damaged: bool = False, progress: Progress | None = None
    ) -> int:
        """Write all templates to a template set, with ids, and return how many.

        A file at `path` is replaced. Damage raises, unless `skip_damaged` leaves it out.
        """
        self._check_copy(path, skip_damaged, progress)
        with self._everything(skip_damaged, progress) as batches:
            return _upkeep.export(path, batches)

    def backup(
        self, path: FilePath, *, skip_damaged: bool = False, progress: Progress | None = None
    ) -> None:
        """Copy the gallery as of one moment to a new folder. Searches go on; writers wait.

        Damage raises, unless `skip_damaged` leaves it out and rebuilds the rest.
        """
        self._check_copy(path, skip_damaged, progress)
        with folders.drafting(folders.resolve(path)) as draft:
            self._backup(draft, skip_damaged, progress)

    def _check_copy(self, path: FilePath, skip_damaged: bool, progress: Progress | None) -> None:
        check_progress(progress)
        flag("skip_damaged", skip_damaged)
        folders.require_outside(path, self.path)

    # The work

    @abstractmethod
    def _has(self, id: str) -> bool: ...

    @abstractmethod
    def _counts(self, ids: list[str]) -> dict[str, int]: ...

    @abstractmethod
    def _captures(self, id: str) -> list[Capture]: ...

    @abstractmethod
    def _templates(self, id: str) -> Templates: ...

    @abstractmethod
    def _batches(
        self, size: int | None, slots: range, among: list[str] | None
    ) -> Iterator[Batch]: ...

    @abstractmethod
    def _add(self, ids: list[str], templates: Templates, progress: Progress | None) -> int: ...

    @abstractmethod
    def _enroll(
        self,
        ids: list[str],
        templates: Templates,
        request: Request,
        duplicates: bool,
        mismatch: bool,
    ) -> Enrolment:
        """The last two are `check_duplicates` and `allow_mismatch`."""

    @abstractmethod
    def _remove(self, ids: list[str], missing_ok: bool) -> int: ...

    @abstractmethod
    def _remove_capture(self, capture: Capture) -> bool:
        """False if it is not there."""

    @abstractmethod
    def _pin(self, threshold: float | None) -> None: ...

    @abstractmethod
    def _threshold_for(self, request: Request, comparisons: float | None) -> float: ...

    @abstractmethod
    def _identify(
        self, probes: Templates, request: Request, wanted: Wanted, among: list[str] | None
    ) -> Results: ...

    @abstractmethod
    def _verify(self, id: str, probes: Templates, request: Request) -> Verification: ...

    @abstractmethod
    def _duplicates(self, request: Request, slots: range) -> Duplicates: ...

    @abstractmethod
    def _train(self, templates: Templates, classes: list[int]) -> None: ...

    @abstractmethod
    def _check(self, progress: Progress | None) -> Report: ...

    @abstractmethod
    def _everything(
        self, skip_damaged: bool, progress: Progress | None
    ) -> AbstractContextManager[Iterator[Batch]]:
        """All templates, as of one moment."""

    @abstractmethod
    def _backup(self, draft: Path, skip_damaged: bool, progress: Progress | None) -> None:
        """Make the empty folder `draft` a copy of the gallery."""
