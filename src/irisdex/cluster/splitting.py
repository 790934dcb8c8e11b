"""Making a sharded gallery from an existing one."""

from __future__ import annotations

from contextlib import ExitStack

from irisdex._checks import whole
from irisdex.cluster.register import MAX_SHARDS, Register
from irisdex.cluster.shard import Shard
from irisdex.cluster.sharded import ShardedGallery
from irisdex.errors import InputError
from irisdex.formats.files import FilePath
from irisdex.gallery import Gallery
from irisdex.gallery.folders import LOCK, drafting, locked, require_outside, resolve
from irisdex.gallery.request import Progress, check_progress

_BATCH_BITS = 1 << 29
_TIMEOUT = 60.0


def split(
    gallery: Gallery | ShardedGallery,
    path: FilePath,
    *,
    shards: int,
    progress: Progress | None = None,
) -> int:
    """Copy `gallery` to a new sharded gallery, and return how many templates it holds.

    This needs no cluster. The copy appears whole or not at all, and writers wait meanwhile.
    """
    if not isinstance(gallery, (Gallery, ShardedGallery)):
        raise InputError(f"expected an open gallery, got {gallery!r:.80}")
    check_progress(progress)
    register, folder = Register.new(whole("shards", shards, 1, MAX_SHARDS)), resolve(path)
    require_outside(path, gallery.path)
    with drafting(folder) as draft, ExitStack() as stack:
        if isinstance(gallery, Gallery):
            stack.enter_context(gallery.writing())
        else:
            stack.enter_context(locked(gallery.path / LOCK, _TIMEOUT, shared=True))
        info, done = gallery.info(), 0
        parts = [Shard.of(draft, register, number, _TIMEOUT) for number in range(shards)]
        for shard in parts:
            shard.create()
        rows, cols = info.shape or (1, 1)
        for ids, templates, _ in gallery.batches(min(_BATCH_BITS // (rows * cols), 65_536)):
            for number, positions in register.group(ids).items():
                with Gallery.open(parts[number].path) as part:
                    part.add([ids[at] for at in positions], templates[positions])
            done += len(ids)
            if progress:
                progress(done, info.templates)
        kind = info.shape, info.encoder, info.max_shift, gallery.pinned_threshold
        Register(register.identity, register.revisions, *kind).write(draft)
    return done
