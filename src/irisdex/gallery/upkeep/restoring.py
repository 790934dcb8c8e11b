"""Putting a backup back, without the people who have been erased since it was made."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from irisdex.errors import GalleryError, InputError
from irisdex.gallery import records
from irisdex.gallery.request import Progress
from irisdex.gallery.results import Restoration
from irisdex.gallery.storage import changes, folders, reading
from irisdex.gallery.storage.settings import FORMAT
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import Erasure
from irisdex.gallery.storage.turns import Turns
from irisdex.gallery.upkeep import copying


def restore(
    backup: Path, folder: Path, known: Iterable[Erasure], timeout: float, progress: Progress | None
) -> Restoration:
    # The old gallery steps aside before the new takes its name. A kill can leave it there, and the
    # next restore deletes it, so the name must be one that nobody would give a copy of their own.
    aside = folder.with_name(f"{folder.name}.irisdex-restoring")
    if any(map(backup.is_relative_to, (folder, aside))) or folder.is_relative_to(backup):
        raise InputError(f"{backup}: a backup must lie outside the gallery that it replaces")
    if not folder.exists() and folders.exists(aside):
        folders.rename(aside, folder)
    if not folders.exists(folder):
        folders.require_unused(folder)
    with closing(Store(backup, read_only=True, timeout=timeout)) as source, ExitStack() as stack:
        draft = stack.enter_context(folders.scratch(folder))
        with closing(Store.create(draft, source.settings.keeps_images)) as new:
            copying.duplicate(source, new, progress=progress)
            with ExitStack() as turn:
                if folders.exists(folder):  # nobody is erased between here and the swap
                    turn.enter_context(Turns(folder).take(timeout))
                erasures, complete = _erasures(folder, new, timeout)
                left_out = _erase(new, [*known, *erasures])
                settings = new.settings
                new.close()
                _swap(draft, folder, aside, turn)
    return Restoration(settings.people, settings.templates, left_out, complete)


def _erasures(folder: Path, backup: Store, timeout: float) -> tuple[Sequence[Erasure], bool]:
    """What the gallery in `folder` has erased, and whether it can speak for `backup`'s people."""
    erasures: Sequence[Erasure] = ()
    with suppress(GalleryError), closing(Store(folder, salvage=True, timeout=timeout)) as old:
        if old.settings.format == FORMAT:
            erasures = reading.erasures(old)
            return erasures, _has_held(old, erasures, backup)
    return erasures, False


def _has_held(old: Store, erasures: Sequence[Erasure], backup: Store) -> bool:
    """Whether `old` has or had one of the backup's first captures: one made anew has not."""
    _, _, rows = next(reading.follow(backup, lambda state, slots: state.in_slots(slots)))
    tokens = {row.token for row in rows}
    if not tokens or any(each.token in tokens for each in erasures):
        return True
    theirs = reading.captures_of(old, [row.id for row in rows], confirm=False)
    return any(row.token in tokens for row in reading.with_tokens(old, old.settings, theirs))


def _erase(store: Store, erasures: Sequence[Erasure]) -> int:
    """Carry out `erasures` and keep them for the next restore. Returns how many people went."""
    before = store.settings
    whole_person = _erased_tokens(erasures)
    with store.writing():
        found = []
        if whole_person:
            for _, _, rows in reading.follow(store, lambda state, slots: state.in_slots(slots)):
                found += [row for row in rows if row.token in whole_person]
        people = {row.id for row in found if whole_person[row.token]}
        known = reading.captures_of(store, [row.id for row in found])
        going = [row for row in known if row.id in people or row.token in whole_person]
        records.erase(store, going, known)
        kept = set(reading.erasures(store))
        new = [each for each in dict.fromkeys(erasures) if each not in kept]
        changes.apply(store, changes.Change(erasures=new))
    return before.people - store.settings.people


def _erased_tokens(erasures: Sequence[Erasure]) -> dict[int, int]:
    """For the token of each erased capture, whether the whole person went with it.

    A capture that was merged into an equal one, its heir, is erased only if that one is.
    """
    erased = {each.token: each.whole for each in erasures if not each.heir}
    merged = [each for each in erasures if each.heir]
    while due := [each for each in merged if each.heir in erased]:
        erased |= {each.token: erased[each.heir] for each in due}
        merged = [each for each in merged if each.token not in erased]
    return erased


def _swap(draft: Path, folder: Path, aside: Path, turn: ExitStack) -> None:
    with folders.reporting(folder, "replaced"):
        if folder.exists():
            # What others keep beside a gallery, such as a service's tokens, stays.
            shutil.copytree(folder, draft, ignore=folders.own_files(folder), dirs_exist_ok=True)
            if aside.exists():
                shutil.rmtree(aside)
            if os.name != "posix":  # where a folder with an open file cannot be renamed
                turn.close()
            folders.rename(folder, aside)
        folders.rename(draft, folder)
        shutil.rmtree(aside, ignore_errors=not aside.exists())
