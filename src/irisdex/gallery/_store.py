"""What a gallery needs from the place where it is kept, and the kind that is kept in memory."""

from __future__ import annotations

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from irisdex import _core
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery._catalogue import Catalogue, Settings
from irisdex.gallery._ids import Keys
from irisdex.gallery._locks import SharedLock, calls, let_go
from irisdex.gallery._slots import Slots, slots_of
from irisdex.gallery.request import Progress, require_enrolled
from irisdex.gallery.results import Batch, Capture
from irisdex.templates import Templates

# A writer's commit waits for readers, and new readers wait behind it. Long work therefore asks
# for "steady", which keeps writers from starting and never holds up a reader.
Access = Literal["read", "steady", "write"]


class Session(ABC):
    """One unchanging state of a gallery, or a writer's turn to change it."""

    catalogue: Catalogue

    @property
    @abstractmethod
    def index(self) -> _core.Index:
        """The bits. Only for a gallery that has a shape."""

    @abstractmethod
    def inserting(
        self, keys: Keys, templates: Templates, progress: Progress | None, vetted: bool
    ) -> AbstractContextManager[Slots]:
        """Store bits and give their slots. Commits once the caller has catalogued them.

        Raises `UnusableTemplateError` for a degenerate template; need not look if `vetted`.
        """

    @abstractmethod
    def erase(self, slots: Slots) -> None:
        """Commit, and wipe `slots`, which the caller has deleted from the catalogue."""

    @abstractmethod
    def commit(self) -> None:
        """Make the catalogue's changes those of the gallery."""

    def expect_scan(self) -> None:  # noqa: B027
        """Hint that this session will read most templates, and not only a few here and there."""

    def salvage(self) -> _core.Index:
        """As much of the index as there is."""
        return self.index

    def lists_as_vacant(self, slots: Slots) -> bool:
        """Whether these, ascending, are just the slots that the store would use again."""
        return True

    def audit(self) -> list[str]:
        """What is wrong with the store's own records."""
        return []

    @property
    def settings(self) -> Settings:
        return self.catalogue.settings

    def require_kind(self, templates: Templates) -> None:
        if self.settings.shape is not None:
            templates.require_kind(self.settings.shape, self.settings.encoder)

    def people(self, ids: Sequence[str], *, missing_ok: bool = False) -> list[Capture]:
        """All captures of `ids`."""
        found = self.catalogue.find(ids)
        if not missing_ok:
            require_enrolled(ids, found)
        return [capture for captures in found.values() for capture in captures]

    def still_there(self, captures: Sequence[Capture]) -> list[Capture]:
        """Those of an earlier session's `captures` that have not been removed."""
        present = self.catalogue.captures(slots_of(captures))
        return [now for now, then in zip(present, captures, strict=True) if now == then]

    def walk(self, slots: range, size: int) -> Iterator[list[Capture]]:
        """The captures in `slots`, at most `size` at a time."""
        self.expect_scan()
        stop = min(slots.stop, self.settings.slots)
        for start in range(slots.start, stop, size):
            found = self.catalogue.captures(np.arange(start, min(start + size, stop), dtype="u8"))
            if used := [capture for capture in found if capture.id]:
                yield used

    def require_owners(self, captures: Sequence[Capture], keys: Keys) -> None:
        """Raise unless the index, whose `keys` these are, agrees on whose `captures` are."""
        if self.catalogue.keys([capture.id for capture in captures]).tobytes() != keys.tobytes():
            raise DamagedGalleryError("the catalogue and the templates do not belong together")

    def fetch(self, slots: Slots, index: _core.Index | None = None) -> tuple[Keys, Templates]:
        """The keys and bits in `slots`, without masks if they hide nothing."""
        settings, index = self.settings, self.index if index is None else index
        keys, codes, masks = index.fetch(slots)
        ones = np.packbits(np.ones(index.shape, bool))
        masked = (masks[:1] != ones).any() or (masks != ones).any()
        return keys, Templates.from_packed(
            codes,
            masks if masked else None,
            index.shape,
            encoder=settings.encoder,
            max_shift=settings.max_shift,
        )

    def templates(self, captures: Sequence[Capture], index: _core.Index | None = None) -> Templates:
        """The templates of `captures`, with their eyes and names."""
        keys, templates = self.fetch(slots_of(captures), index)
        self.require_owners(captures, keys)
        names = [capture.name or "" for capture in captures]
        eyes = [capture.eye for capture in captures]
        return templates.replace(eyes=eyes, names=names if any(names) else None)

    def batch(self, captures: Sequence[Capture], index: _core.Index | None = None) -> Batch:
        ids = [capture.id for capture in captures]
        return Batch(ids, self.templates(captures, index), slots_of(captures))

    def sample(self) -> Templates | None:
        return self.fetch(self.index.sample())[1] if self.settings.templates else None


class _Current(threading.local):
    session: Session | None = None


class Store(ABC):
    path: Path | None = None

    def __init__(self) -> None:
        self.closed = False
        self._current = _Current()

    @contextmanager
    def session(self, access: Access) -> Iterator[Session]:
        current = self._current
        if self.closed:
            raise GalleryError("the gallery is closed")
        if current.session is not None:
            if access == "write":
                raise GalleryError("a progress callback cannot change the gallery that called it")
            yield current.session
            return
        with calls(), self._begin(access) as session:
            try:
                current.session = session
                yield session
            except BaseException as error:
                let_go(error)  # while whatever cleans up still has its session
                raise
            finally:
                current.session = None

    def close(self) -> None:
        """Let go of everything. Calls under way in other threads keep what they use."""
        self.closed = True

    def file_bytes(self) -> int:
        return 0

    @abstractmethod
    def _begin(self, access: Access) -> AbstractContextManager[Session]: ...


class MemoryStore(Store):
    def __init__(self) -> None:
        super().__init__()
        self._contents = _Contents()
        self._writer = SharedLock()

    def close(self) -> None:
        super().close()
        self._contents = _Contents()

    @contextmanager
    def _begin(self, access: Access) -> Iterator[Session]:
        contents = self._contents
        if self.closed:
            raise GalleryError("the gallery is closed")
        with contents.lock.shared(object()) if access == "read" else self._writer.exclusive():
            before = contents.settings.templates
            yield (session := _MemorySession(contents))
            if abs(contents.settings.templates - before) > 100_000:
                del session.catalogue
                _release_scratch()


def _release_scratch() -> None:
    """A large batch's temporary arrays outweigh the catalogue, and glibc would keep them."""
    if sys.platform == "linux":
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)


class _Contents:
    index: _core.Index

    def __init__(self) -> None:
        self.lock = SharedLock()
        self.settings = Settings()
        self.pages: dict[int, bytes] = {}


class _MemorySession(Session):
    def __init__(self, contents: _Contents) -> None:
        self._contents = contents
        self.catalogue = Catalogue(contents.settings, contents.pages.__getitem__)

    @property
    def index(self) -> _core.Index:
        return self._contents.index

    @contextmanager
    def inserting(
        self, keys: Keys, templates: Templates, progress: Progress | None, vetted: bool
    ) -> Iterator[Slots]:
        contents = self._contents
        with contents.lock.exclusive():
            if self.settings.shape is None:
                contents.index = _core.Index(templates.shape, templates.encoder)
            try:
                yield self.index.add(keys, templates)
                self._publish()
            except BaseException:
                self._drop_uncatalogued()
                raise
        if progress:
            progress(len(keys), len(keys))

    def erase(self, slots: Slots) -> None:
        with self._contents.lock.exclusive():
            try:
                self._publish()
                self.index.remove_slots(slots)
            except BaseException:
                self._drop_uncatalogued()
                raise

    def commit(self) -> None:
        with self._contents.lock.exclusive():
            self._publish()

    def _publish(self) -> None:
        contents, catalogue = self._contents, self.catalogue
        try:
            contents.pages.update(catalogue.changes)
        finally:
            contents.settings = catalogue.settings

    def _drop_uncatalogued(self) -> None:
        """Ctrl-C can come between the index's change and the catalogue's, and lose the slots."""
        contents, index = self._contents, self.index
        if len(index) != contents.settings.templates:
            used = np.flatnonzero(index.check(0, index.slots) != _core.VACANT).astype(np.uint64)
            known = Catalogue(contents.settings, contents.pages.__getitem__).captures(used)
            index.remove_slots(slots_of([capture for capture in known if not capture.id]))
