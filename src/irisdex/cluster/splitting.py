"""Making a sharded gallery from an existing one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from irisdex.checks import whole
from irisdex.cluster.register import MAX_SHARDS, Register
from irisdex.cluster.shard import Shard
from irisdex.cluster.sharded import ShardedGallery
from irisdex.errors import InputError
from irisdex.formats.files import FilePath
from irisdex.gallery import Gallery
from irisdex.gallery.request import Progress, check_progress
from irisdex.gallery.storage.folders import (
    LOCK,
    drafting,
    locked,
    require_outside,
    resolve,
    scratch,
)

_BATCH_BITS, _BATCH_IMAGES = 1 << 29, 1024
_TIMEOUT = 60.0


def split(
    gallery: Gallery | ShardedGallery,
    path: FilePath,
    *,
    shards: int,
    progress: Progress | None = None,
) -> int:
    """Copy `gallery`, as of one moment, to a new sharded gallery. Returns how many templates.

    The copy appears whole or not at all. A single gallery needs no cluster for this.
    """
    if not isinstance(gallery, (Gallery, ShardedGallery)):
        raise InputError(f"expected an open gallery, got {gallery!r:.80}")
    check_progress(progress)
    register = Register.new(whole("shards", shards, 1, MAX_SHARDS), gallery.keeps_images)
    require_outside(path, gallery.path)
    with drafting(resolve(path)) as draft, _unchanging(gallery, draft) as source:
        parts, images = Shard.all_of(draft, register, _TIMEOUT), source.keeps_images
        for shard in parts:
            shard.create(images)
        (rows, cols), done, total = source.shape or (1, 1), 0, source.size()
        size = _BATCH_IMAGES if images else min(_BATCH_BITS // (rows * cols), 65_536)
        for ids, templates, _ in source.batches(size, images=images):
            attributes = source.attributes_of(ids)
            for number, positions in register.group(ids).items():
                own = [ids[at] for at in positions]
                with Gallery.open(parts[number].path) as part:
                    theirs = {id: attributes[id] for id in own if attributes[id]}
                    part.add(own, templates[positions], attributes=theirs)
            done += len(ids)
            if progress:
                progress(done, total)
        pinned = source.pinned_threshold
        replace(register, shape=source.shape, encoder=source.encoder, pinned=pinned).write(draft)
    return done


@contextmanager
def _unchanging(
    gallery: Gallery | ShardedGallery, near: Path
) -> Iterator[Gallery | ShardedGallery]:
    """A sharded gallery while its writers wait, or a passing copy of a single one."""
    if isinstance(gallery, ShardedGallery):
        with locked(gallery.path / LOCK, _TIMEOUT, shared=True):
            yield gallery
        return
    with scratch(near) as folder:
        gallery.backup(folder / "copy")
        with Gallery.open(folder / "copy", read_only=True) as copy:
            yield copy
