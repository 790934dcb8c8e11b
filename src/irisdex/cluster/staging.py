"""One shard's part of a change, as files in the gallery's `work` folder.

The templates are a template set, their images a ZIP file, and all else a checksummed JSON file.
"""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from irisdex import formats
from irisdex.cluster.register import read_record, storing, write_record
from irisdex.errors import DamagedGalleryError
from irisdex.formats.files import writing
from irisdex.gallery import Capture, Gallery
from irisdex.gallery.storage.folders import reporting
from irisdex.templates import Templates

_SUFFIXES = _SET, _IMAGES, _RECORD = ".npz", ".zip", ".json"
_TEMPLATES_AT_ONCE, _IMAGES_AT_ONCE = 65_536, 256


class Move(NamedTuple):
    """A rename or a merge. The shard `source` makes it, in both shards if they differ."""

    id: str
    new: str
    keep: str | None
    source: int
    target: int


@dataclass(frozen=True)
class ShardChange:
    """What is to happen in one shard. Slots are the shard's own."""

    ids: Sequence[str] = ()
    templates: Templates | None = None
    attributes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    replace_attributes: bool = False
    removed_ids: Sequence[str] = ()
    removed_captures: Sequence[Capture] = ()
    move: Move | None = None

    def stage(self, stem: Path) -> None:
        record = {
            "ids": list(self.removed_ids),
            "captures": list(self.removed_captures),
            "attributes": dict(self.attributes),
            "replace": self.replace_attributes,
            "move": self.move,
        }
        if (templates := self.templates) is not None:
            with storing():
                formats.save(stem.with_suffix(_SET), templates, ids=self.ids)
                if templates.images:
                    _save_images(stem.with_suffix(_IMAGES), templates.images)
            record |= {"times": templates.times, "added": len(templates)}
            record |= {"images": bool(templates.images)}
        write_record(stem.with_suffix(_RECORD), record)


def is_staged(stem: Path) -> bool:
    # Format 1 staged templates without a record.
    return stem.with_suffix(_RECORD).exists() or stem.with_suffix(_SET).exists()


def apply(stem: Path, open_gallery: Callable[[], Gallery], move: Callable[[Move], None]) -> None:
    """Make the staged change. After an interruption, doing it again finishes it."""
    path = stem.with_suffix(_RECORD)
    record: dict[str, Any] = read_record(path) if path.exists() else {"added": True}
    if record.get("move"):
        move(Move(*record["move"]))
        return
    with storing(), open_gallery() as gallery:
        if record.get("added"):
            _add(stem, record, gallery)
        if record.get("attributes"):
            gallery.set_attributes(record["attributes"], replace=record["replace"])
        if record.get("ids"):
            gallery.remove(record["ids"], missing_ok=True)
        for capture in map(Capture._make, record.get("captures", ())):
            if capture.id in gallery and capture in gallery.captures(capture.id):
                gallery.remove_capture(capture)


def discard(stem: Path) -> None:
    for path in map(stem.with_suffix, _SUFFIXES):
        with reporting(path, "removed"):
            path.unlink(missing_ok=True)


def _save_images(path: Path, images: Sequence[bytes | None]) -> None:
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for at, image in enumerate(images):
            archive.writestr(str(at), image or b"")


def _add(stem: Path, record: Mapping[str, Any], gallery: Gallery) -> None:
    start, times, path = 0, record.get("times"), stem.with_suffix(_IMAGES)
    try:
        with reporting(path, "read"), ExitStack() as stack:
            images = stack.enter_context(zipfile.ZipFile(path)) if record.get("images") else None
            size = _TEMPLATES_AT_ONCE if images is None else _IMAGES_AT_ONCE
            for ids, templates in formats.read_batches(stem.with_suffix(_SET), size):
                places = range(start, start + len(templates))
                start = places.stop
                labelled = templates.replace(
                    times=times and times[places.start : places.stop],
                    images=images and [images.read(str(at)) or None for at in places],
                )
                gallery.add(ids or (), labelled)
    except zipfile.BadZipFile as error:
        raise DamagedGalleryError(f"{path}: damaged: {error}") from error
