"""Putting a backup back, without the people who have been erased since it was made."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from irisdex.errors import GalleryError, InputError
from irisdex.gallery import changes, copying, folders, reading, records
from irisdex.gallery.request import Progress
from irisdex.gallery.results import Restoration
from irisdex.gallery.settings import FORMAT
from irisdex.gallery.store import Store
from irisdex.gallery.tables import Erasure
from irisdex.gallery.turns import Turns


def restore(
    backup: Path, folder: Path, known: Iterable[Erasure], timeout: float, progress: Progress | None
) -> Restoration:
    if backup.is_relative_to(folder) or folder.is_relative_to(backup):
        raise InputError(f"{backup}: a backup must lie outside the gallery that it replaces")
    # The old gallery steps aside before the new takes its name. A kill can leave it there.
    aside = folder.with_name(f"{folder.name}.replaced")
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
                erasures = _erasures(folder, timeout)
                left_out = _erase(new, [*known, *(erasures or ())])
                settings = new.settings
                new.close()
                _swap(draft, folder, aside, turn)
    return Restoration(settings.people, settings.templates, left_out, erasures is not None)


def _erasures(folder: Path, timeout: float) -> Sequence[Erasure] | None:
    """None if there is no gallery that can tell."""
    with suppress(GalleryError), closing(Store(folder, salvage=True, timeout=timeout)) as old:
        if old.settings.format == FORMAT:
            return reading.erasures(old)
    return None


def _erase(store: Store, erasures: Sequence[Erasure]) -> int:
    """Carry out `erasures` and keep them for the next restore. Returns how many people went."""
    before = store.settings
    whole = {each.token: each.whole for each in erasures if not each.heir}
    waiting = [each for each in erasures if each.heir]
    while due := [each for each in waiting if each.heir in whole]:
        whole |= {each.token: whole[each.heir] for each in due}
        waiting = [each for each in waiting if each.token not in whole]
    with store.writing():
        found = []
        for _, _, rows in (
            reading.follow(store, lambda s, slots: s.in_slots(slots)) if whole else ()
        ):
            found += [row for row in rows if row.token in whole]
        people = {row.id for row in found if whole[row.token]}
        known = reading.captures_of(store, [row.id for row in found])
        records.erase(store, [r for r in known if r.id in people or r.token in whole], known)
        kept = set(reading.erasures(store))
        new = [each for each in dict.fromkeys(erasures) if each not in kept]
        changes.apply(store, changes.Change(erasures=new))
    return before.people - store.settings.people


def _swap(draft: Path, folder: Path, aside: Path, turn: ExitStack) -> None:
    with folders.reporting(folder, "replaced"):
        if folder.exists():
            # What others keep beside a gallery, such as a service's tokens, stays.
            shutil.copytree(folder, draft, ignore=folders.own_files(folder), dirs_exist_ok=True)
            if folders.exists(aside):
                shutil.rmtree(aside)
            if os.name != "posix":  # where a folder with an open file cannot be renamed
                turn.close()
            folders.rename(folder, aside)
        folders.rename(draft, folder)
        shutil.rmtree(aside, ignore_errors=not aside.exists())
