"""Reading people, templates and images a few at a time, so that no writer waits for long."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery.ids import Keys
from irisdex.gallery.results import Batch
from irisdex.gallery.storage.arrays import CODES, MASKS
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import NO_SLOTS, Slots, distinct, slots_of
from irisdex.gallery.storage.store import ROWS_A_READ, Store
from irisdex.gallery.storage.tables import NO_IMAGE, AttributesRow, CaptureRow, Erasure, Tables
from irisdex.templates import Templates

_T = TypeVar("_T")
_Sliced = TypeVar("_Sliced", bound=Sequence[Any] | Slots)

IMAGES_A_READ = 64
VACANT = 0  # in place of a key
_ATTEMPTS = 8  # after so many, writers are kept out
_BITS_A_READ = ROWS_A_READ * 20 * 512


class Bits(NamedTuple):
    """The templates of some captures, without labels, and which are as they were stored."""

    templates: Templates
    intact: NDArray[np.bool_]
    in_arrays: NDArray[np.bool_]  # intact there too, and not only in their rows


class _Cursor(NamedTuple):
    """How far `follow` has come."""

    state: Settings | None  # that of its latest step
    last_attributes: int  # the latest row of attributes that it has seen
    waiting: Slots  # those still to be asked


def pieces(items: _Sliced, size: int = ROWS_A_READ) -> Iterator[_Sliced]:
    return (cast(_Sliced, items[start : start + size]) for start in range(0, len(items), size))


def step_for(settings: Settings, images: bool = False) -> int:
    """How many templates to read at a time."""
    most = IMAGES_A_READ if images and settings.keeps_images else ROWS_A_READ
    return min(_BITS_A_READ // math.prod(settings.shape or (1, 1)), most)


def retried(store: Store, attempt: Callable[[], _T | None]) -> _T:
    """Repeat a lock-free `attempt` while a writer spoils it: it gives None, or finds damage."""
    for _ in range(_ATTEMPTS):
        before = store.catalogue.newest
        try:
            if (outcome := attempt()) is not None:
                return outcome
        except DamagedGalleryError as error:
            if store.settings == before:
                raise store.located(error) from None
    with store.unchanging():
        while (outcome := attempt()) is None:
            pass
        return outcome


def keys_by_slot(store: Store) -> tuple[Settings, Keys]:
    """The key of each slot's owner, or VACANT. It holds for those unchanged since that state."""

    def attempt() -> tuple[Settings, Keys]:
        snapshot = store.read(store.snapshot)
        return snapshot.settings, NO_SLOTS if snapshot.index is None else snapshot.index.ids()

    return retried(store, attempt)


def captures_of(store: Store, ids: Sequence[str], *, confirm: bool = True) -> list[CaptureRow]:
    """Of those of `ids` that are enrolled. `confirm` asks both copies of the catalogue."""
    rows = []
    for some in pieces(list(dict.fromkeys(ids))):
        rows += store.read(lambda state: state.of_people(some), by_id=confirm)  # noqa: B023
    return rows


def attributes_of(store: Store, ids: Sequence[str]) -> dict[str, AttributesRow]:
    rows: dict[str, AttributesRow] = {}
    for some in pieces(ids):
        rows |= store.read(lambda state: state.attributes(some), by_id=True)  # noqa: B023
    return rows


def attributes_of_owners(state: Tables, rows: Sequence[CaptureRow]) -> list[dict[str, Any]]:
    found = state.attributes([row.id for row in rows])
    return [json.loads(found[row.id].json) if row.id in found else {} for row in rows]


def all_attributes(store: Store, last: int) -> Iterator[list[AttributesRow]]:
    """The rows up to number `last` that are not blank, a few at a time."""
    after = 0

    def read(state: Tables) -> list[AttributesRow]:
        return state.attribute_rows(after, last, ROWS_A_READ)

    while after < last and (rows := store.read(read)):
        yield rows
        after = rows[-1].number


def erasures(store: Store) -> list[Erasure]:
    records = []
    for numbers in pieces(range(store.settings.last_erasure)):
        records += store.read(lambda state: state.erasures(numbers[0], numbers[-1] + 1))  # noqa: B023
    return records


def follow(
    store: Store,
    query: Callable[[Tables, Slots], _T],
    since: Settings | None = None,
    slots: Slots = NO_SLOTS,
    size: int = ROWS_A_READ,
    fallback: Callable[[Tables, Slots], _T] | None = None,
) -> Iterator[tuple[Settings, Slots, _T]]:
    """Put `query` to every slot, `size` at a time, and again to any that changes meanwhile.

    Yields the state, the slots and the answer of each step. The latest answers for all slots are
    together those of the last step's state, though no writer was held up. With `since`, only
    `slots` are asked, and those whose capture or attributes have changed since that state.
    `fallback` is asked where `query` fails on both copies of the catalogue.
    """

    def step(ask: Callable[[Tables, Slots], _T], state: Tables) -> tuple[_Cursor, Slots, _T]:
        now = state.settings
        if cursor.state is None:
            waiting = np.arange(now.slots, dtype=np.uint64)
            last = now.last_attributes
        else:
            last = min(now.last_attributes, cursor.last_attributes + size)
            new_attributes = state.described(cursor.last_attributes, last)
            changed = np.concatenate([state.changed(cursor.state), new_attributes])
            waiting = np.concatenate([cursor.waiting, changed]) if len(changed) else cursor.waiting
        some = distinct(waiting[:size])
        return _Cursor(now, last, waiting[size:]), some, ask(state, some)

    cursor = _Cursor(since, since.last_attributes if since else 0, slots)
    while True:
        try:
            cursor, some, answer = store.read(partial(step, query))
        except GalleryError:
            if fallback is None:
                raise
            cursor, some, answer = store.read(partial(step, fallback))
        assert cursor.state is not None
        yield cursor.state, some, answer
        if not len(cursor.waiting) and cursor.last_attributes == cursor.state.last_attributes:
            return


# The functions below read slots. Call them in a query or in the writer's turn, or the slots may
# have been wiped.


def bits_of(store: Store, settings: Settings, rows: Sequence[CaptureRow]) -> Bits:
    assert settings.shape is not None
    slots, ones = slots_of(rows), np.packbits(np.ones(settings.shape, bool))
    codes, masks = (store.arrays.bits(array, slots, settings) for array in (CODES, MASKS))
    masks[masks.max(axis=1) == 0] = ones  # no mask is stored as zeros
    templates = Templates.from_packed(codes, masks, settings.shape, encoder=settings.encoder)
    in_arrays = _core.checksums(templates) == [row.checksum for row in rows]
    intact = in_arrays.copy()
    for at in np.flatnonzero(~in_arrays).tolist():
        if spare := base64.b64decode(rows[at].bits):
            # The row has a spare code, and a mask after it unless that is all ones.
            both = np.frombuffer(spare + ones.tobytes(), np.uint8).reshape(-1, len(ones))
            codes[at], masks[at], intact[at] = both[0], both[1], True
    masked = (masks[:1] != ones).any() or (masks != ones).any()  # the first mostly settles it
    return Bits(templates if masked else templates.without_masks(), intact, in_arrays)


def image_of(store: Store, row: CaptureRow) -> bytes | None:
    """None if the capture has no image, and empty if its image is damaged."""
    if row.image == NO_IMAGE:
        return None
    image = store.images.read(row.slot)
    return image if zlib.crc32(image) == row.image else b""


def templates_of(
    store: Store, settings: Settings, rows: Sequence[CaptureRow], images: bool = False
) -> Templates:
    """With all their labels, and the widest `max_shift` among them."""
    templates, intact, _ = bits_of(store, settings, rows)
    if not intact.all():
        slot = rows[int(np.flatnonzero(~intact)[0])].slot
        raise DamagedGalleryError(f"the template in slot {slot} fails its checksum")
    files = [image_of(store, row) for row in rows] if images and settings.keeps_images else None
    if files and b"" in files:
        slot = rows[files.index(b"")].slot
        raise DamagedGalleryError(f"the image in slot {slot} is missing or damaged")
    return labelled(templates, settings, rows).replace(images=files)


def labelled(templates: Templates, settings: Settings, rows: Sequence[CaptureRow]) -> Templates:
    names = [row.capture.name or "" for row in rows]
    quality = np.full((len(rows), len(settings.figures)), np.nan, np.float32)
    for figures, row in zip(quality, rows, strict=True):
        if isinstance(row.quality, bytes):
            figures[: len(row.quality) // 4] = np.frombuffer(row.quality, "<f4")
    columns = zip(settings.figures, quality.T, strict=True)
    return templates.replace(
        eyes=[row.eye or None for row in rows],
        names=names if any(names) else None,
        max_shift=max((row.max_shift for row in rows), default=settings.max_shift),
        quality={name: values for name, values in columns if not np.isnan(values).all()},
        times=[math.nan if row.time is None else row.time for row in rows],
    )


def batches_of(
    store: Store, state: Tables, rows: Sequence[CaptureRow], images: bool = False
) -> list[Batch]:
    """One batch for each shift range among `rows`, so that a copy widens no template's."""
    batches = []
    for shift in sorted({row.max_shift for row in rows}):
        some = [row for row in rows if row.max_shift == shift]
        templates = templates_of(store, state.settings, some, images)
        batches.append(Batch([row.id for row in some], templates, slots_of(some)))
    return batches


def joined(batches: Sequence[Batch]) -> Iterator[Batch]:
    """As few batches as their shift ranges allow."""
    for shift in sorted({batch.templates.max_shift for batch in batches}):
        some = [batch for batch in batches if batch.templates.max_shift == shift]
        ids, templates, slots = zip(*some, strict=True)
        whole = templates[0] if len(some) == 1 else Templates.concatenate(templates)
        yield Batch([id for part in ids for id in part], whole, np.concatenate(slots))


def with_tokens(store: Store, settings: Settings, rows: Sequence[CaptureRow]) -> list[CaptureRow]:
    """The rows, each with the token that marks its capture in every copy and under any id.

    Release 0.1.0 drew no tokens. Its captures get a hash that needs the bits to be guessed.
    """

    def derived(row: CaptureRow) -> int:
        code = store.arrays.bits(CODES, slots_of([row]), settings).tobytes()
        digest = hashlib.blake2s(code + row.id.encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True) | 1

    return [row if row.token else row._replace(token=derived(row)) for row in rows]
