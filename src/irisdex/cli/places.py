"""Where the commands' galleries and workers are, and where they may write."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import irisdex
from irisdex import formats, sources
from irisdex.cli import cluster, console
from irisdex.cli.options import Decorator, gathered
from irisdex.errors import GalleryError, InputError

if TYPE_CHECKING:
    from irisdex.cluster import ShardedGallery
    from irisdex.gallery import Gallery, Restoration

    AnyGallery = Gallery | ShardedGallery


@dataclass(frozen=True)
class Place:
    """A command's GALLERY. Every command opens its gallery through this."""

    path: str

    def exists(self) -> bool:
        return irisdex.Gallery.exists(self.path) or _sharded().exists(self.path)

    def is_sharded(self) -> bool:
        return not irisdex.Gallery.exists(self.path) and _sharded().exists(self.path)

    def open(self, **options: Any) -> AnyGallery:
        """The gallery, closed when the command ends. `options` are those of `Gallery.open`."""
        if self.is_sharded():
            sharded = _sharded().open(self.path, client=self._client(), **options)
            _closing(sharded)
            if cluster.new_shards() not in (None, sharded.shards):
                raise InputError(
                    f"{self.path}: has {sharded.shards} shards: `irisdex split` makes a copy "
                    "with another number"
                )
            return sharded
        if cluster.new_shards():
            raise InputError(f"{self.path}: is not sharded: `irisdex split` makes a copy that is")
        gallery = _closing(irisdex.Gallery.open(self.path, **options))
        if cluster.only_for_shards():
            console.complain(f"note: --scheduler is not used: {self.path} is not sharded")
        return gallery

    def open_as_source(self) -> AnyGallery:
        """For reading only, whatever the command's options say of its own GALLERY."""
        if self.is_sharded():
            return _closing(_sharded().open(self.path, client=self._client(), read_only=True))
        return _closing(irisdex.Gallery.open(self.path, read_only=True))

    def create(self, keep_images: bool) -> AnyGallery:
        try:
            if shards := cluster.new_shards():
                options = {"shards": shards, "client": self._client(), "keep_images": keep_images}
                return _closing(_sharded().create(self.path, **options))
            if cluster.only_for_shards():
                raise InputError("a new gallery uses --scheduler only if it has --shards")
            return _closing(irisdex.Gallery.create(self.path, keep_images=keep_images))
        except GalleryError:
            if not self.exists():
                raise
            return self.open()  # another command has just created it

    def restore(self, backup: Place, progress: Callable[[int, int], None]) -> Restoration:
        if self.exists() and backup.exists() and self.is_sharded() != backup.is_sharded():
            raise InputError(
                f"only one of {backup.path} and {self.path} is sharded: restore to a new folder"
            )
        if cluster.only_for_shards():
            console.complain("note: --scheduler is not used: restoring needs no cluster")
        kind = _sharded() if backup.is_sharded() else irisdex.Gallery
        return kind.restore(backup.path, self.path, progress=progress)

    def _client(self) -> Any:
        return cluster.client(f"{self.path}: a sharded gallery")


def gallery_argument() -> Decorator:
    """Adds GALLERY, and gives the command `place`, a `Place`."""
    place = gathered("place", Place, {"path": click.argument("path", metavar="GALLERY")})
    return lambda function: cluster.scheduler_option(place(function))


def read(
    found: Sequence[sources.Entry | sources.Failure],
    options: sources.Options,
    like: AnyGallery | irisdex.Templates | None = None,
) -> Generator[sources.Outcome, None, None]:
    """Read sources with progress, as templates that go with those of `like`."""
    kind = None if like is None or like.shape is None else (like.shape, like.encoder)
    found, executor = cluster.for_reading(found, options)

    def outcomes() -> Generator[sources.Outcome, None, None]:
        with console.progress("Reading") as progress:
            yield from sources.read(found, options, kind=kind, executor=executor, progress=progress)

    stream = outcomes()
    click.get_current_context().call_on_close(stream.close)  # stops the workers after an error
    return stream


def require_set_path(path: str) -> None:
    """Refuse to write a template set over anything but an earlier one."""
    if os.path.isfile(path) and os.path.getsize(path):  # noqa: PTH113, PTH202 - these never raise
        try:
            formats.count_templates(path)
        except InputError as error:
            raise InputError(
                f"{path} exists and is not a template set: choose another name"
            ) from error


def note_service_folder(place: Place, new: str) -> None:
    """Say so if the copy `new` lacks a served gallery's tokens, audit log and cases."""
    from irisdex.gallery import ledger

    if (folder := Path(place.path, ledger.FOLDER)).is_dir():
        console.complain(
            f"note: before you serve {new}, stop the service and move {folder} into it: "
            "that has the tokens, the audit log and the cases"
        )


def exit_after_salvage(gallery: AnyGallery, kept: int, salvaged: bool) -> None:
    """End with a failing status if a copy of a damaged gallery lacks anything, and say what."""
    if salvaged:
        report, tally = gallery.check(), console.Tally()
        tally.done = kept
        tally.fail(f"{person}: a damaged template was left out" for person in report.lost)
        tally.fail(f"{person}: a damaged image was left out" for person in report.lost_images)
        if report.unnamed:
            tally.fail(
                [f"left out, with ids that are lost: {console.counted(report.unnamed, 'template')}"]
            )
        tally.exit()


def _sharded() -> type[ShardedGallery]:
    from irisdex.cluster import ShardedGallery  # only now, to keep other commands quick to start

    return ShardedGallery


def _closing(gallery: AnyGallery) -> AnyGallery:
    click.get_current_context().call_on_close(gallery.close)
    return gallery
