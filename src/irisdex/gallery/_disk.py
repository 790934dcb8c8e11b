"""A gallery in a folder, and the order of writes that keeps it whole.

Only the catalogue is transactional. So the arrays change only where no committed state looks: past
the last slot, or in slots that a commit has hidden. Whoever writes next wipes both.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

import numpy as np

from irisdex import _core
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery import _arrays, folders
from irisdex.gallery._catalogue import SETTINGS, Catalogue, Settings
from irisdex.gallery._database import CATALOGUE, LOCK, Connection, Database
from irisdex.gallery._ids import Keys
from irisdex.gallery._locks import SharedLock, calls
from irisdex.gallery._slots import NO_SLOTS, Slots
from irisdex.gallery._store import Access, Session, Store
from irisdex.gallery.request import Progress
from irisdex.templates import Templates


def create(folder: Path) -> None:
    """Claim `folder` with an empty catalogue. Opening the gallery does the rest."""
    folders.require_unused(folder)
    with folders.reporting(folder, "created"):
        folders.make_folder(folder)
        os.close(folders.create_private(folder / CATALOGUE, os.O_EXCL))


class DiskStore(Store):
    path: Path

    def __init__(self, folder: Path, *, read_only: bool, salvage: bool, timeout: float) -> None:
        super().__init__()
        self.path, self.read_only, self.salvage = folder, read_only or salvage, salvage
        self.timeout = timeout
        self._require_catalogue()
        self._database = Database(folder, timeout)
        self._parsed = b"", Settings()
        self._view: _View | None = None
        self._attaching = SharedLock()
        try:
            with calls():
                self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        super().close()
        with calls():
            self._database.close()
        self._view = None

    def file_bytes(self) -> int:
        with folders.reporting(self.path, "read"):
            return sum((self.path / name).stat().st_size for name in (CATALOGUE, *folders.FILES))

    def view(self, catalogue: Catalogue) -> _View:
        """The mapped files of `catalogue`'s state, which all sessions under way share."""
        state, view = (catalogue.settings.generation, catalogue.settings.hidden), self._view
        if view is None or view.state != state:
            with self._attaching.exclusive():
                view = self._view  # another thread may have got here first
                if view is None or view.state != state:
                    view = self._view = _View(self.path, catalogue, view)
        view.mapped.require_whole()
        return view

    def _require_catalogue(self) -> None:
        with folders.reporting(self.path, "opened"):
            if (self.path / CATALOGUE).is_file():
                return
            if folders.exists(self.path):
                raise DamagedGalleryError(f"{self.path / CATALOGUE}: is missing")
            cause = f"it has no {CATALOGUE}" if self.path.is_dir() else "there is no such folder"
        raise GalleryError(f"{self.path}: not a gallery: {cause}")

    def _open(self) -> None:
        with closing(self._database.connect()) as connection:
            if not self.read_only and connection.is_blank():
                self._initialise(connection)
            connection.require_format()
        with self.session("read") as session:
            if not self.salvage:
                self.view(session.catalogue)
            interrupted = session.settings.hidden
        if interrupted and not self.read_only:
            # A removal's wiping should not wait for the next write. If this process may not
            # write, or another is writing, the slots stay hidden.
            with suppress(GalleryError), self._writing(wait=False):
                pass

    def _initialise(self, connection: Connection) -> None:
        """Finish what `create` began, unless templates show that the catalogue was lost."""
        if not any(self._size(name) > _arrays.HEADER for name in folders.FILES):
            folders.sync_folder(self.path)  # arrays without a catalogue would look like damage
            with self._turn(wait=True):
                if connection.is_blank():
                    settings = Settings(salt=os.urandom(16).hex())
                    _arrays.create(self.path, settings)
                    folders.sync_folder(self.path)
                    connection.initialise({SETTINGS: settings.encode()})

    def _size(self, name: str) -> int:
        with folders.reporting(self.path / name, "read"):
            return (self.path / name).stat().st_size if (self.path / name).exists() else 0

    @contextmanager
    def _begin(self, access: Access) -> Iterator[Session]:
        if access == "read":
            with _DiskSession(self) as session:
                yield session
        elif access == "steady":
            with ExitStack() as stack:
                # The transaction alone keeps the state; the turn only spares other readers.
                if (self.path / LOCK).exists():
                    stack.enter_context(self._database.turn(write=False))
                yield stack.enter_context(_DiskSession(self))
        elif self.read_only:
            raise GalleryError(f"{self.path}: the gallery was opened read-only")
        else:
            with self._writing(wait=True) as session:
                yield session

    @contextmanager
    def _writing(self, *, wait: bool) -> Iterator[_DiskSession]:
        with self._turn(wait=wait), _DiskSession(self) as session, ExitStack() as stack:
            # A writer that died may have committed without syncing. Nothing may be wiped or
            # acknowledged on the strength of a commit that a power cut could still undo.
            folders.sync_folder(self.path)
            session.writer = _arrays.Writer(self.path, session.settings, stack)
            if session.settings.hidden or session.writer.overlong(session.settings):
                session.tidy()
            yield session

    @contextmanager
    def _turn(self, *, wait: bool) -> Iterator[None]:
        with folders.reporting(self.path, "written"), suppress(FileExistsError):
            os.close(folders.create_private(self.path / LOCK, os.O_EXCL))
        with self._database.turn(write=True, wait=wait):
            yield

    def _settings(self, connection: Connection, page: bytes) -> Settings:
        known, earlier = self._parsed
        if page == known:
            return earlier
        connection.require_format()
        settings = Settings.decode(page)
        if known and settings.salt != earlier.salt:
            raise GalleryError(f"{self.path}: was replaced by another gallery: open it again")
        self._parsed = page, settings
        return settings


class _View:
    mapped: _arrays.Mapped
    index: _core.Index | None

    def __init__(self, folder: Path, catalogue: Catalogue, earlier: _View | None) -> None:
        settings = catalogue.settings
        self.state = settings.generation, settings.hidden
        self.mapped = _arrays.Mapped(folder, settings, earlier.mapped if earlier else None)
        # A cascade confirms a few templates all over the files. Reading ahead from each would
        # load everything, and a gallery larger than memory would be read again for each search.
        self.mapped.read_ahead(False)
        self.scans: WeakSet[Session] = WeakSet()
        # An index that is attached again remembers what it has verified and fitted.
        self.index = earlier.index if earlier else None
        if settings.shape is not None and not self.mapped.problems:
            if self.index is None:
                self.index = _core.Index(settings.shape, settings.encoder, 1)
            hidden = catalogue.top_free(settings.hidden)
            self.index.attach(self.mapped.arrays(), settings.slots, settings.templates, hidden)


class _DiskSession(Session):
    writer: _arrays.Writer

    def __init__(self, store: DiskStore) -> None:
        self._store = store
        self._view: _View | None = None

    def __enter__(self) -> _DiskSession:
        self._connection, page = self._store._database.begin(SETTINGS)
        try:
            self._load(page)
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._leave_view()
        self._store._database.end(self._connection)
        # The index and the catalogue do not know where they are kept.
        if isinstance(error, DamagedGalleryError) and str(self._store.path) not in str(error):
            raise DamagedGalleryError(
                f"{self._store.path}: damaged: {error}; `irisdex check` names the people affected"
            ) from error

    @property
    def index(self) -> _core.Index:
        index = self._enter_view().index
        assert index is not None
        return index

    def expect_scan(self) -> None:
        view = self._enter_view()
        view.scans.add(self)
        view.mapped.read_ahead(True)

    def commit(self) -> None:
        self._leave_view()
        self._connection.commit(self.catalogue.changes | {SETTINGS: self.settings.encode()})
        self.catalogue.changes.clear()

    @contextmanager
    def inserting(
        self, keys: Keys, templates: Templates, progress: Progress | None, vetted: bool
    ) -> Iterator[Slots]:
        catalogue, before = self.catalogue, self.settings
        reused = catalogue.top_free(min(before.free, len(keys)))
        self._require_vacant(reused)
        fresh = np.arange(before.slots, before.slots + len(keys) - len(reused), dtype=np.uint64)
        slots = np.concatenate([reused, fresh])
        try:
            if len(reused):
                catalogue.update(hidden=len(reused))
                self.commit()
            with self.writer.putting(slots, keys, templates, progress, vetted):
                yield slots
            masks = 0 if templates.packed_masks is None else int(slots[-1]) + 1
            catalogue.update(
                free=before.free - len(reused), hidden=0, masks=max(before.masks, masks)
            )
            self.commit()
        except BaseException:
            # Give the space back now. If this fails too, the next writer does it.
            with suppress(GalleryError):
                self._reload()
                self.tidy()
            raise

    def erase(self, slots: Slots) -> None:
        self.catalogue.push_free(slots)
        self.catalogue.update(hidden=len(slots))
        self.commit()
        try:
            self.tidy()
        except GalleryError as error:
            raise GalleryError(
                f"{error}; the templates were removed, and will be wiped from the files when the "
                "gallery is next opened or changed"
            ) from error

    def tidy(self) -> None:
        """Wipe hidden slots and whatever lies past the end."""
        hidden = self.catalogue.top_free(self.settings.hidden)
        self._require_vacant(hidden)
        self.writer.wipe(hidden, self.settings)
        self.writer.sync()
        if len(hidden):
            self.catalogue.update(hidden=0)
            self.commit()

    def salvage(self) -> _core.Index:
        settings = self.settings
        assert settings.shape is not None
        mapped = _arrays.Mapped(self._store.path, settings)
        arrays, sizes = mapped.arrays(), _core.item_sizes(settings.shape)
        slots = min(len(arrays[at]) // sizes[at] for at in (_arrays.CODES, _arrays.ENTRIES))
        planes = arrays[_arrays.PLANES]  # templates can be read without them
        if missing := _arrays.lengths(settings)[_arrays.PLANES] - len(planes):
            arrays[_arrays.PLANES] = np.pad(planes, (0, missing))
        hidden = NO_SLOTS
        with suppress(DamagedGalleryError):
            hidden = self.catalogue.top_free(settings.hidden)
        hidden = hidden[hidden < slots]
        index = _core.Index(settings.shape, settings.encoder, 1)
        index.attach(arrays, slots, min(settings.templates, slots - len(hidden)), hidden)
        return index

    def lists_as_vacant(self, slots: Slots) -> bool:
        with suppress(DamagedGalleryError):
            return np.array_equal(self.catalogue.top_free(self.settings.free), slots)
        return False

    def audit(self) -> list[str]:
        problems = _arrays.Mapped(self._store.path, self.settings).problems
        try:
            return problems + self._connection.audit()
        except DamagedGalleryError as error:
            return [*problems, str(error)]

    def _enter_view(self) -> _View:
        if self._view is None:
            self._view = self._store.view(self.catalogue)
        return self._view

    def _leave_view(self) -> None:
        view, self._view = self._view, None
        if view is not None and self in view.scans:
            view.scans.remove(self)
            view.mapped.read_ahead(bool(view.scans))

    def _load(self, page: bytes) -> None:
        settings = self._store._settings(self._connection, page)
        self.catalogue = Catalogue(settings, self._connection.read)

    def _reload(self) -> None:
        """Learn what stands after a failure: a commit that raised may have taken effect."""
        self._connection.rollback()
        self._connection.run("BEGIN")
        self._load(self._connection.retry(lambda: self._connection.read(SETTINGS)))
        folders.sync_folder(self._store.path)

    def _require_vacant(self, slots: Slots) -> None:
        if any(capture.id for capture in self.catalogue.captures(slots)):
            raise DamagedGalleryError(f"{self._store.path}: a slot in use is listed as vacant")
