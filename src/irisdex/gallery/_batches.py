"""Reading many templates in bounded memory, without holding the gallery between batches."""

from __future__ import annotations

from collections.abc import Iterator

from irisdex.gallery._catalogue import Settings
from irisdex.gallery._store import Store
from irisdex.gallery.results import Batch

_BITS = 8192 * 20 * 512
_MOST = 65_536


def usual_size(settings: Settings) -> int:
    """How many templates take about 20 MB."""
    rows, cols = settings.shape or (1, 1)
    return min(_BITS // (rows * cols), _MOST)


def in_slots(store: Store, size: int, slots: range) -> Iterator[Batch]:
    for start in slots[::size]:
        with store.session("read") as session:
            if start >= session.settings.slots:
                return
            part = range(start, min(start + size, slots.stop))
            found = [session.batch(captures) for captures in session.walk(part, size)]
        yield from found


def of_people(store: Store, size: int, slots: range, ids: list[str]) -> Iterator[Batch]:
    with store.session("read") as session:
        wanted = [each for each in session.people(ids, missing_ok=True) if each.slot in slots]
    for start in range(0, len(wanted), size):
        with store.session("read") as session:
            captures = session.still_there(wanted[start : start + size])
            found = [session.batch(captures)] if captures else []
        yield from found
