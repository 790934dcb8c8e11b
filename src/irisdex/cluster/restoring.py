"""Putting a sharded gallery's backup back, without the people who have been erased since.

The backup's shards are copied into a new folder beside the present ones. Replacing the register
then makes them the gallery, so an interruption leaves either the old one or the new.
"""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from irisdex.cluster.register import (
    REGISTER,
    Register,
    clear_other_shards,
    clear_work,
    make_lock,
    shard_folders,
)
from irisdex.cluster.shard import Shard
from irisdex.errors import GalleryError, InputError
from irisdex.gallery import Gallery, Restoration
from irisdex.gallery.request import Progress, stage
from irisdex.gallery.storage.folders import LOCK, drafting, locked, reporting
from irisdex.gallery.storage.tables import Erasure


def restore(backup: Path, folder: Path, timeout: float, progress: Progress | None) -> Restoration:
    if backup.is_relative_to(folder) or folder.is_relative_to(backup):
        raise InputError(f"{backup}: a backup must lie outside the gallery that it replaces")
    with ExitStack() as stack:
        Register.read(backup)
        stack.enter_context(locked(backup / LOCK, timeout, shared=True))
        old = Register.read(backup)
        register = old.for_copy()
        if folder.is_dir() and ((folder / REGISTER).exists() or shard_folders(folder)):
            with reporting(folder, "written"):
                make_lock(folder / LOCK)
            stack.enter_context(locked(folder / LOCK, timeout))
            erasures, known = _erasures(folder, old, timeout)
            register = replace(register, shards=f"shards-{register.identity}")
        else:
            folder, erasures, known = stack.enter_context(drafting(folder)), [], False
        sources, copies = (
            Shard.all_of(backup, old, timeout),
            Shard.all_of(folder, register, timeout),
        )
        outcomes = []
        for source, copy in zip(sources, copies, strict=True):
            source.catch_up()
            step = stage(progress, source.number * 100, 100, len(sources) * 100)
            outcomes.append(
                Gallery.restore(source.path, copy.path, erasures=erasures, progress=step)
            )
            copy.claim()
        register.write(folder)
        clear_work(folder)
        clear_other_shards(folder, register)
    return Restoration(
        people=sum(outcome.people for outcome in outcomes),
        templates=sum(outcome.templates for outcome in outcomes),
        erased=sum(outcome.erased for outcome in outcomes),
        erasures_known=known,
    )


def _erasures(folder: Path, backup: Register, timeout: float) -> tuple[list[Erasure], bool]:
    """What the shards that can still be read have erased, and whether that is all there is."""
    complete = False
    with suppress(GalleryError):
        register = Register.read(folder)
        shards = Shard.all_of(folder, register, timeout)
        behind = sum(not _caught_up(shard) for shard in shards)
        complete = not behind and register.format > 1 and backup.lineage in (None, register.lineage)
    erasures: list[Erasure] = []
    for path in (path for parent in shard_folders(folder) for path in parent.glob("[0-9]" * 4)):
        try:
            with Gallery.open(path, salvage=True, timeout=timeout) as gallery:
                erasures += gallery.erasures()
        except GalleryError:
            complete = False
    return list(dict.fromkeys(erasures)), complete


def _caught_up(shard: Shard) -> bool:
    """A removal that is committed counts, though no worker has carried it out yet."""
    try:
        shard.catch_up()
    except GalleryError:
        return False
    return True
