"""Reading many templates in bounded memory, without holding the gallery between batches."""

from __future__ import annotations

from collections.abc import Iterator

from irisdex.gallery._catalogue import Settings
from irisdex.gallery._locks import interruptible
from irisdex.gallery._store import Store
from irisdex.gallery.results import Batch, Capture

_BITS = 8192 * 20 * 512
_MOST = 65_536


def usual_size(settings: Settings) -> int:
    """How many templates take about 20 MB."""
    rows, cols = settings.shape or (1, 1)
    return min(_BITS // (rows * cols), _MOST)


def in_slots(store: Store, size: int, slots: range) -> Iterator[Batch]:
    for start in slots[::size]:
        found = _read(store, range(start, min(start + size, slots.stop)))
        if found is None:
            return
        yield from found


def of_people(store: Store, size: int, slots: range, ids: list[str]) -> Iterator[Batch]:
    wanted = [capture for capture in _find(store, ids) if capture.slot in slots]
    for start in range(0, len(wanted), size):
        yield from _read_if_there(store, wanted[start : start + size])


@interruptible
def _read(store: Store, slots: range) -> list[Batch] | None:
    """None past the end."""
    with store.session("read") as session:
        if slots.start >= session.settings.slots:
            return None
        return [session.batch(captures) for captures in session.walk(slots, len(slots))]


@interruptible
def _find(store: Store, ids: list[str]) -> list[Capture]:
    with store.session("read") as session:
        return session.people(ids, missing_ok=True)


@interruptible
def _read_if_there(store: Store, wanted: list[Capture]) -> list[Batch]:
    with store.session("read") as session:
        captures = session.still_there(wanted)
        return [session.batch(captures)] if captures else []
