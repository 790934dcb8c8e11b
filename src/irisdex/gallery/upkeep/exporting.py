"""Writing a gallery's templates for other programs: as a template set, or as an index for C."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from irisdex import _core
from irisdex.errors import GalleryError, InputError
from irisdex.formats.files import FilePath, as_path, writing
from irisdex.formats.sets import save_batches
from irisdex.gallery.ids import MAX_LENGTH
from irisdex.gallery.request import Progress
from irisdex.gallery.results import Batch
from irisdex.gallery.storage import folders, reading
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import Tables
from irisdex.gallery.upkeep import copying
from irisdex.templates import Templates

#: Writes all of a gallery's batches to a file, whole or not at all, and returns their templates.
Writer = Callable[[Iterable[Batch]], int]

_INDEX_MAGIC = b"IRISDEX\x1a"
_NOTHING = "there is nothing to export: the gallery has no readable templates"
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


class _OvertakenError(Exception):
    """A template was erased before the export reached it."""


def export(
    store: Store, write: Writer, near: Path, skip_damaged: bool, progress: Progress | None
) -> int:
    """Write one state of `store`. If need be, that is first copied to a folder `near` the file."""
    if not skip_damaged:
        with suppress(_OvertakenError):
            return write(_one_state(store, progress))
    with folders.scratch(near) as scratch, closing(Store.create(scratch)) as copy:
        copying.copy(store, copy, skip_damaged=skip_damaged, progress=progress)
        return write(_one_state(copy, None))


def _one_state(store: Store, progress: Progress | None) -> Iterator[Batch]:
    start, count = store.settings, 0

    def read(state: Tables) -> list[Batch]:
        if state.settings.format != start.format or (start.format == 1 and state.settings != start):
            raise _OvertakenError  # format 1 does not tell new rows from old
        rows = state.in_slots(np.array(slots, np.uint64))
        return reading.batches_of(store, state, [r for r in rows if r.number <= start.last_capture])

    for slots in reading.pieces(range(start.slots), reading.step_for(start)):
        for batch in store.read(read):
            count += len(batch.ids)
            yield batch
        if progress:
            progress(slots[-1] + 1, start.slots)
    if count != start.templates:
        raise _OvertakenError


def write_index(path: FilePath, found: Iterable[Batch]) -> int:
    """Write `found` as an index file, and beside it the id of each of the index's numbers."""
    target = folders.resolve(path)
    with folders.reporting(target, "written"):
        if target.is_file() and folders.size(target):
            with target.open("rb") as stream:
                if stream.read(len(_INDEX_MAGIC)) != _INDEX_MAGIC:
                    raise InputError(f"{path} exists and is not an index: choose another name")
    index: _core.Index | None = None
    numbers: dict[str, int] = {}
    for ids, templates, _ in found:
        if index is None:
            index = _core.Index(templates.shape, templates.encoder)
        own = [numbers.setdefault(id, len(numbers)) for id in ids]
        index.add(np.array(own, np.uint64), templates)
    if index is None:
        raise GalleryError(_NOTHING)
    table = Path(f"{as_path(path)}.ids")
    with writing(table) as stream:
        for id, number in numbers.items():
            stream.write(f"{number}\t{id.translate(_ESCAPES)}\n".encode())
        table.unlink(missing_ok=True)  # an earlier table would give the new index wrong names
        index.save(target)
    return len(index)


def write_set(path: FilePath, found: Iterable[Batch]) -> int:
    """Write `found`, from a gallery of either kind or from several, as one template set."""

    def named() -> Iterator[tuple[list[str], Templates]]:
        count = 0
        for ids, templates, _ in found:
            given = templates.names or [""] * len(ids)
            labels = enumerate(zip(ids, templates.eyes, given, strict=True), count)
            yield ids, templates.replace(names=[_set_name(at, *label) for at, label in labels])
            count += len(ids)
        if not count:
            raise GalleryError(_NOTHING)

    return save_batches(path, named())


def _set_name(number: int, id: str, eye: str | None, name: str) -> str:
    """A name that starts with the id, for readers of a set that do not know its `ids`."""
    folder = id[: MAX_LENGTH - 32]
    if name.startswith(f"{folder}/"):
        return name
    last = name.replace("\\", "/").rpartition("/")[2] or str(number)
    return "/".join(filter(None, (folder, eye, last)))[:MAX_LENGTH]
