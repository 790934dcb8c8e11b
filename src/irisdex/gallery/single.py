"""One gallery, in memory or in a folder. `base` documents the calls that a sharded one has too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from irisdex.errors import GalleryError, InputError
from irisdex.formats.files import FilePath
from irisdex.gallery import ledger, lookups, records
from irisdex.gallery.attributes import Attributes
from irisdex.gallery.base import BaseGallery
from irisdex.gallery.enrolling import enrolment, repeats
from irisdex.gallery.ids import check_id
from irisdex.gallery.request import (
    Progress,
    Request,
    Wanted,
    amount,
    check_progress,
    check_slots,
    flag,
    require_enrolled,
)
from irisdex.gallery.results import (
    Batch,
    Capture,
    Duplicates,
    Info,
    Reencoding,
    Report,
    Restoration,
    Results,
    Verification,
)
from irisdex.gallery.searching import search
from irisdex.gallery.searching.duplicates import find_pairs
from irisdex.gallery.searching.finders import Finders
from irisdex.gallery.searching.selections import Bitmaps, Selection
from irisdex.gallery.storage import changes, folders, reading
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import CaptureRow, Erasure
from irisdex.gallery.storage.turns import interruptible
from irisdex.gallery.upkeep import checking, copying, exporting, restoring
from irisdex.impostors import ImpostorModel
from irisdex.methods import SCANS
from irisdex.templates import Templates

if TYPE_CHECKING:
    from concurrent.futures import Executor


class Gallery(BaseGallery):
    """People and their templates. ``Gallery()`` is in memory; see `create` and `open` for disk.

    The first templates added fix the shape and the encoder. Any number of threads may share a
    gallery, and any number of processes one on disk. Each change is all or nothing, is on disk
    when it returns, and is seen by everyone's next call.
    """

    _open: search.Searcher | None  # None once it is closed

    def __init__(self, *, keep_images: bool = False) -> None:
        self._start(Store(keep_images=flag("keep_images", keep_images)))

    # Opening and closing

    @classmethod
    def create(cls, path: FilePath, *, keep_images: bool = False, timeout: float = 60.0) -> Self:
        """Make an empty gallery in a folder that is new or empty. Nothing is overwritten.

        Only a gallery that was created with `keep_images` can move to a better encoder later,
        with `reencode`. Otherwise everyone would have to be captured again.
        """
        keep_images, timeout = flag("keep_images", keep_images), amount("timeout", timeout)
        store = Store.create(folders.resolve(path), keep_images, timeout)
        return cls.__new__(cls)._start(store)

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
        store = Store(
            folders.resolve(path),
            read_only=flag("read_only", read_only),
            salvage=flag("salvage", salvage),
            timeout=amount("timeout", timeout),
        )
        return cls.__new__(cls)._start(store)

    @staticmethod
    def exists(path: FilePath) -> bool:
        """Whether a folder holds a gallery, sound or not."""
        return folders.exists(folders.resolve(path))

    def close(self) -> None:
        if (searcher := self._open) is not None:  # calls under way keep what they use
            self._open = None
            searcher.store.close()

    def _start(self, store: Store) -> Self:
        self._path = store.path
        self._open = search.Searcher(store, Bitmaps(store), Finders(store))
        return self

    @property
    def _searcher(self) -> search.Searcher:
        if (searcher := self._open) is None:
            raise GalleryError("the gallery is closed")
        return searcher

    @property
    def _storage(self) -> Store:
        return self._searcher.store

    def __reduce__(self) -> tuple[Any, ...]:
        store = self._storage
        if store.path is None:
            raise GalleryError("a gallery in memory cannot be pickled or copied: use backup()")
        return _reopen, (store.path, store.read_only, store.salvage, store.timeout)

    def __repr__(self) -> str:
        place = "in memory" if self.path is None else f"at {self.path}"
        return f"<Gallery {place}{'' if self._open else ', closed'}>"

    # What it holds

    @property
    def path(self) -> Path | None:
        return self._path

    @property
    def shape(self) -> tuple[int, int] | None:
        return self._storage.settings.shape

    @property
    def encoder(self) -> str | None:
        return self._storage.settings.encoder

    @property
    def max_shift(self) -> int | None:
        settings = self._storage.settings
        return None if settings.shape is None else settings.max_shift

    @property
    def keeps_images(self) -> bool:
        return self._storage.settings.keeps_images

    @property
    def slots(self) -> int:
        return self._storage.settings.slots

    def __len__(self) -> int:
        return self._storage.settings.people

    def __iter__(self) -> Iterator[str]:
        return iter(lookups.all_ids(self._storage))

    def _has(self, id: str) -> bool:
        return bool(reading.captures_of(self._storage, [id]))

    def _page(self, after: str | None, size: int) -> list[str]:
        return lookups.page(self._storage, after, size)

    def _counts(self, ids: list[str]) -> dict[str, int]:
        return dict(Counter(row.id for row in reading.captures_of(self._storage, ids)))

    def _captures(self, id: str) -> list[Capture]:
        return lookups.captures(self._storage, id)

    def _templates(self, id: str) -> Templates:
        return lookups.templates(self._storage, id)

    def _image(self, capture: Capture) -> bytes | None:
        return lookups.image(self._storage, capture)

    def _attributes(self, ids: list[str]) -> dict[str, Attributes]:
        found = records.attributes_of(self._storage, ids)
        return {id: found.get(id, {}) for id in self._counts(ids)}

    def _batches(
        self, size: int | None, slots: range, among: list[str] | None, images: bool
    ) -> Iterator[Batch]:
        yield from lookups.batches(self._storage, size, slots, among, images)

    def sample(self) -> Templates | None:
        return self._searcher.sample()

    def info(self) -> Info:
        threshold: float | None
        try:
            settings, threshold = self._searcher.threshold(Request())
        except InputError:  # the codes are too short to have one
            settings, threshold = self._searcher.threshold(Request(threshold=0))[0], None
        return Info(
            path=self.path,
            people=settings.people,
            templates=settings.templates,
            slots=settings.slots,
            shape=settings.shape,
            encoder=settings.encoder,
            max_shift=None if settings.shape is None else settings.max_shift,
            threshold=threshold,
            pinned=settings.pinned is not None,
            bytes=0 if self.path is None else folders.size(self.path),
            format=settings.format,
            keeps_images=settings.keeps_images,
        )

    # Changing it

    def _writing(self) -> AbstractContextManager[None]:
        return self._storage.writing()

    @interruptible
    def _add(
        self,
        ids: list[str],
        templates: Templates,
        attributes: Mapping[str, Attributes],
        progress: Progress | None,
    ) -> int:
        with self._changing(templates) as store:
            enrolment.require_usable(ids, templates)
            known = reading.captures_of(store, [*ids, *attributes], confirm=False)
            repeated, _ = repeats.find_repeats(ids, templates, lookups.stored_in(store, known))
            if attributes:
                require_enrolled(attributes, {row.id for row in known}.union(ids))
            return self._insert(
                *repeats.select(ids, templates, ~repeated), attributes, progress, known
            )

    def _store(
        self,
        ids: list[str],
        templates: Templates,
        attributes: Mapping[str, Attributes] | None = None,
        progress: Progress | None = None,
        all_new: bool = False,
    ) -> int:
        return self._insert(ids, templates, attributes, progress, [] if all_new else None)

    def _insert(
        self,
        ids: list[str],
        templates: Templates,
        attributes: Mapping[str, Attributes] | None,
        progress: Progress | None,
        known: list[CaptureRow] | None,
    ) -> int:
        """Like `_store`. `known` is these people's captures, if they have been looked up."""
        with self._changing(templates) as store:
            texts = records.updated(store, attributes or {})
            change = changes.Change(templates, ids, attributes=texts, known=known)
            return len(changes.apply(store, change, progress))

    @interruptible
    def _remove(self, ids: list[str], missing_ok: bool) -> int:
        with self._changing() as store:
            rows = reading.captures_of(store, ids)
            if not missing_ok:
                require_enrolled(ids, {row.id for row in rows})
            records.erase(store, rows, rows)
            return len(rows)

    @interruptible
    def _remove_capture(self, capture: Capture) -> bool:
        with self._changing() as store:
            known = reading.captures_of(store, [capture.id])
            rows = [row for row in known if row.capture == capture]
            records.erase(store, rows, known)
            return bool(rows)

    @interruptible
    def _set_attributes(self, people: dict[str, Attributes], replace: bool) -> None:
        with self._changing() as store:
            known = reading.captures_of(store, list(people), confirm=False)
            require_enrolled(people, {row.id for row in known})
            texts = records.updated(store, people, replace)
            changes.apply(store, changes.Change(attributes=texts, known=known))

    @interruptible
    def _rename(self, id: str, new: str) -> None:
        with self._changing() as store:
            records.rename(store, id, new)

    @interruptible
    def _merge(self, id: str, into: str, keep: str | None) -> None:
        with self._changing() as store:
            records.merge(store, id, into, keep)

    @interruptible
    def move(
        self, id: str, to: Gallery, new: str | None = None, *, keep: str | None = None
    ) -> None:
        """Hand a person to another gallery, such as another shard, under the id `new` if given.

        If that id is enrolled there, they are merged as by `merge`. It takes a change in each
        gallery: after an interruption, call it again. `restore` does not count it as an erasure.
        """
        if not isinstance(to, Gallery) or to is self or (to.path and to.path == self.path):
            raise InputError(f"expected another open Gallery, got {to!r:.80}")
        with self._changing() as source, to._changing() as target:
            records.move(source, check_id(id), target, id if new is None else check_id(new), keep)
        with ledger.existing(self) as log:
            if log:
                log.erased([id], enrolled=True)

    @contextmanager
    def _changing(self, templates: Templates | None = None) -> Iterator[Store]:
        store = self._storage
        store.require_writable()
        with store.writing():
            if templates is not None:
                search.require_kind(store.settings, templates)
            yield store

    # Thresholds

    @property
    def threshold(self) -> float:
        return self._searcher.threshold(Request())[1]

    @property
    def pinned_threshold(self) -> float | None:
        return self._storage.settings.pinned

    @interruptible
    def _pin(self, threshold: float | None) -> None:
        with self._changing() as store:
            changes.apply(store, changes.Change(settings={"pinned": threshold}))

    def _threshold_for(self, request: Request, comparisons: float | None) -> float:
        request = request._replace(comparisons=comparisons)
        return self._searcher.threshold(request, ignore_pinned=True)[1]

    def model(self) -> ImpostorModel:
        return self._searcher.model()

    # Searching

    def _identify(
        self, probes: Templates, request: Request, wanted: Wanted, among: Selection | None
    ) -> Results:
        return self._searcher.identify(probes, request, wanted, among)

    def _size(self, among: Selection | None) -> int:
        if among is None:
            return self._storage.settings.templates
        return self._searcher.bitmaps.current(among)[1].size

    def _prepare(self, selection: Selection) -> Container[str]:
        return self._searcher.bitmaps.start(selection)

    def _verify(self, id: str, probes: Templates, request: Request) -> Verification:
        return self._searcher.verify(id, probes, request)

    def _duplicates(self, request: Request, slots: range) -> Duplicates:
        return find_pairs(self._searcher, None, slots, request)

    def duplicates_with(
        self, other: Gallery, *, slots: range | None = None, **options: Any
    ) -> Duplicates:
        """Find each pair of one id here and another in `other` that share an eye.

        `slots` are those of `other`: a person there counts if their first slot is in the range.
        The options are those of `duplicates`.
        """
        if not isinstance(other, Gallery) or other is self:
            raise InputError(f"other must be another Gallery, got {other!r:.80}")
        request = Request(**options).check(SCANS)
        return find_pairs(self._searcher, other._searcher, check_slots(slots), request)

    def _train(self, templates: Templates, classes: list[int]) -> None:
        self._searcher.finders = Finders(self._storage, (classes, templates))

    # Upkeep

    @interruptible
    def upgrade(self) -> bool:
        """Bring the gallery to the newest format, as any change does first. False if it has it."""
        before = self._storage.settings.format
        with self._changing() as store:
            return store.settings.format != before

    def _check(self, progress: Progress | None) -> Report:
        return checking.check(self._storage, progress)

    def _export(
        self, write: exporting.Writer, near: Path, skip_damaged: bool, progress: Progress | None
    ) -> int:
        return exporting.export(self._storage, write, near, skip_damaged, progress)

    def _backup(self, draft: Path, skip_damaged: bool, progress: Progress | None) -> None:
        with closing(Store.create(draft, self.keeps_images)) as copy:
            copying.duplicate(self._storage, copy, skip_damaged=skip_damaged, progress=progress)

    def _reencode(
        self, draft: Path, encoder: str, executor: Executor | None, progress: Progress | None
    ) -> Reencoding:
        from irisdex.gallery.upkeep.encoding import reencode  # it needs OpenCV

        with closing(Store.create(draft, keep_images=True)) as copy:
            return reencode(self._storage, copy, encoder, executor, progress)

    def erasures(self) -> list[Erasure]:
        """The records that `restore` goes by. They say nothing of who was erased."""
        return reading.erasures(self._storage)

    @staticmethod
    @interruptible
    def restore(
        backup: FilePath,
        path: FilePath,
        *,
        erasures: Iterable[Erasure] = (),
        timeout: float = 60.0,
        progress: Progress | None = None,
    ) -> Restoration:
        """Replace the gallery at `path`, which may be damaged or gone, by a copy of `backup`.

        Whoever has been erased since the backup stays erased, as far as the gallery at `path` or
        the `erasures` of other galleries can tell. All other changes since then are lost.
        Programs that have the gallery open must open it again.
        """
        check_progress(progress)
        source, target = folders.resolve(backup), folders.resolve(path)
        restored = restoring.restore(source, target, erasures, amount("timeout", timeout), progress)
        ledger.copy(source, target)
        with Gallery.open(path, read_only=True) as gallery, ledger.existing(gallery) as log:
            if log:
                log.sweep()
        return restored


def _reopen(path: Path, read_only: bool, salvage: bool, timeout: float) -> Gallery:
    return Gallery.open(path, read_only=read_only, salvage=salvage, timeout=timeout)
