"""One change to a gallery: captures that come, captures that go, and attributes."""

from __future__ import annotations

import base64
import math
import os
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery.ids import keys_of, tags_of
from irisdex.gallery.request import Progress
from irisdex.gallery.storage import reading, tables
from irisdex.gallery.storage.arrays import CODES, item_sizes
from irisdex.gallery.storage.settings import MAX_SLOTS, Settings
from irisdex.gallery.storage.slots import Slots, slots_of
from irisdex.gallery.storage.store import ROWS_A_READ, Store
from irisdex.gallery.storage.tables import NO_IMAGE, CaptureRow, Erasure, Statement
from irisdex.templates import Templates

_SMALL_BYTES = 512  # one 4 kB sector would hold more than 8 such codes, so rows repeat their bits
_FEW_BLANK_ROWS = 256


@dataclass
class Change:
    #: Templates to store, which are usable and repeat none, and the id of each.
    templates: Templates | None = None
    ids: Sequence[str] = ()
    #: For captures that are moved or copied: each one's token, and its own `max_shift`.
    tokens: Sequence[int] | None = None
    shifts: Sequence[int] | None = None
    removed: Sequence[CaptureRow] = ()
    erasures: Sequence[Erasure] = ()
    #: People's new attributes as JSON. Those of anyone who is left without a capture are erased.
    attributes: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: All the captures of the people named above, if the caller has read them in this turn.
    known: Sequence[CaptureRow] | None = None

    def take(self, rows: Sequence[CaptureRow], templates: Templates) -> None:
        """Store `templates` as the captures that `rows` describe."""
        self.templates, self.ids = templates, [row.id for row in rows]
        self.tokens, self.shifts = [row.token for row in rows], [row.max_shift for row in rows]


def apply(store: Store, change: Change, progress: Progress | None = None) -> Slots:
    """Make `change` durably and all or nothing, in the writer's turn. Returns the new slots."""
    store.require_writable()
    before, vacant = store.read(lambda state: (state.settings, store.snapshot(state).vacant))
    gone = np.sort(slots_of(change.removed))
    # New captures fill the vacant slots first, and then fresh ones at the end.
    refilled = vacant[: len(change.ids)]
    if store.read(lambda state: state.in_slots(refilled[:ROWS_A_READ])):
        raise DamagedGalleryError(f"{store.path}: a slot in use is listed as vacant")
    fresh = np.arange(len(change.ids) - len(refilled), dtype=np.uint64) + np.uint64(before.slots)
    slots = np.concatenate([refilled, fresh])

    after = _counted(before, change, slots, refilled, gone)
    after, statements = _people(store, after, change)
    if after == before:
        return slots
    after = after._replace(generation=before.generation + 1)
    statements += tables.blank("captures", change.removed)
    statements += [("DELETE FROM vacant WHERE slot = ?", [(slot,) for slot in refilled.tolist()])]
    statements += tables.vacate(gone, after.generation)
    records = enumerate(change.erasures, before.last_erasure + 1)
    statements += tables.append("erasures", ((number, *each) for number, each in records))
    if len(after.shifts) > 1:
        statements += tables.once([tables.SHIFT_INDEX])
    if after.blank_rows > after.templates + _FEW_BLANK_ROWS:
        statements += tables.drop_blank_rows()
        after = after._replace(blank_rows=0)

    with store.changing(large=len(slots) > ROWS_A_READ):
        if len(slots):
            statements += _put(store, change, slots, after, progress)
        store.catalogue.commit(after, statements)
        if len(gone):
            _wipe(store, gone, after)
    return slots


def _counted(
    before: Settings, change: Change, slots: Slots, refilled: Slots, gone: Slots
) -> Settings:
    """The settings, as far as captures change them."""
    after = before._replace(
        templates=before.templates + len(slots) - len(gone),
        slots=before.slots + len(slots) - len(refilled),
        vacant_sum=before.vacant_sum + int(gone.sum()) - int(refilled.sum()),
        last_capture=before.last_capture + len(slots),
        last_erasure=before.last_erasure + len(change.erasures),
        blank_rows=before.blank_rows + len(gone),
        **change.settings,
    )
    if after.slots > MAX_SLOTS:
        raise GalleryError(f"a gallery holds at most {MAX_SLOTS:,} templates: use shards")
    shifts = Counter(dict(before.shifts))
    shifts.subtract(row.max_shift for row in change.removed)
    if (templates := change.templates) is not None and len(slots):
        shifts.update(change.shifts or {templates.max_shift: len(slots)})
        after = after._replace(
            shape=templates.shape,
            encoder=templates.encoder,
            masks=max(before.masks, 0 if templates.packed_masks is None else int(slots[-1]) + 1),
            figures=tuple(dict.fromkeys([*before.figures, *templates.quality])),
        )
    in_use = sorted((shift, count) for shift, count in shifts.items() if count > 0)
    return after._replace(shifts=tuple(in_use))


def _people(store: Store, settings: Settings, change: Change) -> tuple[Settings, list[Statement]]:
    """Count who comes and goes, and replace or erase their attributes."""
    known = change.known
    if known is None:
        named = {*change.ids, *change.attributes, *(row.id for row in change.removed)}
        known = reading.captures_of(store, list(named))
    removed = {row.slot for row in change.removed}
    people_before = {row.id for row in known}
    people_after = {row.id for row in known if row.slot not in removed}.union(change.ids)

    new = {id: text for id, text in change.attributes.items() if id in people_after}
    leaving, replaced = people_before - people_after, people_before & new.keys()
    old = reading.attributes_of(store, [*leaving, *replaced])
    for id in list(new):
        unchanged = new[id] == (old[id].json if id in old else "{}")
        if unchanged:
            del new[id]
            old.pop(id, None)

    ids = list(map(str.__str__, new))  # plain text, whatever subclass it came as
    first = settings.last_attributes + 1
    tags = tags_of(keys_of(ids, settings.salt))
    rows = zip(range(first, first + len(ids)), tags, ids, new.values(), strict=True)
    statements = tables.blank("attributes", list(old.values())) + tables.append("attributes", rows)
    after = settings._replace(
        people=settings.people + len(people_after) - len(people_before),
        last_attributes=settings.last_attributes + len(new),
        blank_rows=settings.blank_rows + len(old),
    )
    return after, statements


def _put(
    store: Store, change: Change, slots: Slots, after: Settings, progress: Progress | None
) -> list[Statement]:
    """Write the new captures' bits and images, and give the statement that makes them count."""
    templates, count = change.templates, len(slots)
    assert templates is not None
    keys = keys_of(change.ids, after.salt)
    checksums = store.arrays.put(slots, keys, templates, after, progress)
    images = templates.images if after.keeps_images else None
    if images:
        kept = zip(slots.tolist(), images, strict=True)
        store.images.write({slot: image for slot, image in kept if image})
    columns: dict[str, Iterable[Any]] = {
        "number": range(after.last_capture - count + 1, after.last_capture + 1),
        "slot": slots.tolist(),
        "tag": tags_of(keys),
        "id": map(str.__str__, change.ids),  # plain text, whatever subclass it came as
        "eye": [eye or "" for eye in templates.eyes],
        "name": _names(templates),
        "time": _times(templates),
        "max_shift": change.shifts or repeat(templates.max_shift),
        "quality": _quality(templates, after.figures),
        "checksum": checksums,
        "image": (zlib.crc32(i) if i else NO_IMAGE for i in images) if images else repeat(NO_IMAGE),
        "token": change.tokens or _new_tokens(count),
        "bits": _bits(templates) if item_sizes(after)[CODES] < _SMALL_BYTES else repeat(""),
    }
    rows = zip(*(columns[name] for name in CaptureRow._fields), strict=False)  # some are endless
    return tables.append("captures", rows)


def _wipe(store: Store, slots: Slots, settings: Settings) -> None:
    try:
        store.wipe(slots, settings)
    except GalleryError as error:
        raise GalleryError(
            f"{error}; the templates were removed, and will be wiped from the files when the "
            "gallery is next opened or changed"
        ) from error


def _new_tokens(count: int) -> Sequence[int]:
    """Random, and odd so that none is 0, which stands for no token."""
    tokens: list[int] = (np.frombuffer(os.urandom(8 * count), np.int64) | 1).tolist()
    return tokens


def _names(templates: Templates) -> Sequence[str | bytes]:
    """A file's name need not be valid Unicode, and SQLite takes such a name only as bytes."""
    names = templates.names or [""] * len(templates)
    try:
        "".join(names).encode()
    except UnicodeEncodeError:
        return [name if name.isascii() else name.encode(errors="surrogatepass") for name in names]
    return names


def _times(templates: Templates) -> Sequence[float | None]:
    if templates.times is None:
        return [round(time.time(), 6)] * len(templates)
    # SQLite has no NaN, and no negative zero.
    return [None if math.isnan(seconds) else seconds + 0.0 for seconds in templates.times]


def _quality(templates: Templates, figures: Sequence[str]) -> Sequence[str | bytes]:
    if not templates.quality:
        return [""] * len(templates)
    unknown = np.full(len(templates), np.nan, np.float32)
    table = np.stack([templates.quality.get(name, unknown) for name in figures], axis=1)
    return list(map(bytes, table.astype("<f4", order="C")))


def _bits(templates: Templates) -> Sequence[str]:
    """The code, and then the mask if there is one."""
    parts = [bits for bits in (templates.packed_codes, templates.packed_masks) if bits is not None]
    return [base64.b64encode(row).decode() for row in np.hstack(parts)]
