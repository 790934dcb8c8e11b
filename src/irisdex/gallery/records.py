"""The rules for changing who is who: attributes, erasure, renaming and merging.

Each function makes one change, and is called in the writer's turn.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

import numpy as np

from irisdex.errors import InputError
from irisdex.gallery import attributes
from irisdex.gallery.attributes import Attributes
from irisdex.gallery.request import require_enrolled
from irisdex.gallery.storage import reading
from irisdex.gallery.storage.changes import Change, apply
from irisdex.gallery.storage.store import Store
from irisdex.gallery.storage.tables import CaptureRow, Erasure
from irisdex.templates import Templates


def attributes_of(store: Store, ids: Sequence[str]) -> dict[str, Attributes]:
    """Of those of `ids` that have any."""
    return {id: json.loads(row.json) for id, row in reading.attributes_of(store, ids).items()}


def updated(
    store: Store, people: Mapping[str, Attributes], replace: bool = False
) -> dict[str, str]:
    """The JSON to store for people who are given these attributes."""
    old = {} if replace else attributes_of(store, list(people))
    return {id: attributes.to_json(id, old.get(id, {}) | new) for id, new in people.items()}


def erase(store: Store, rows: Sequence[CaptureRow], known: Sequence[CaptureRow]) -> None:
    """Erase `rows`, given all the captures of their people, and record that for `restore`."""
    gone = {row.slot for row in rows}
    staying = {row.id for row in known if row.slot not in gone}
    marked = reading.with_tokens(store, store.settings, rows)
    erasures = [Erasure(row.token, int(row.id not in staying)) for row in marked]
    apply(store, Change(removed=rows, erasures=erasures, known=known))


def rename(store: Store, id: str, new: str) -> None:
    enrolled = {row.id for row in reading.captures_of(store, [id, new])}
    require_enrolled([id], enrolled)
    if new != id:
        if new in enrolled:
            raise InputError(f"{new!r:.80} is enrolled already: if they are one person, merge them")
        move(store, id, store, new, None)


def merge(store: Store, id: str, into: str, keep: str | None) -> None:
    require_enrolled([id, into], {row.id for row in reading.captures_of(store, [id, into])})
    move(store, id, store, into, keep)


def move(source: Store, id: str, target: Store, new: str, keep: str | None) -> None:
    """Give all that `id` has to `new`. Between two galleries it takes a change in each.

    The captures go to new slots, because the index knows a slot's owner by a hash of the id.
    """
    own, templates = _captures(source, id)
    require_enrolled([id], {row.id for row in own})
    theirs, present = _captures(target, new)
    if (settings := target.settings).shape is not None:
        templates.require_kind(settings.shape, settings.encoder)
    own_attributes = attributes_of(source, [id]).get(id, {})
    their_attributes = attributes_of(target, [new]).get(new, {})
    joined = attributes.merged(id, own_attributes, new, their_attributes, keep)
    change = Change(attributes={new: attributes.to_json(new, joined)})

    # The same bits are stored once. The capture that stays is the heir of the one that goes:
    # once it is erased, `restore` must not bring the other back. 0 stands for no heir.
    tokens = {_bits(each): row.token for row, each in zip(theirs, present, strict=False)}
    heirs = [tokens.get(_bits(each), 0) for each in templates]
    pairs = zip(own, heirs, strict=True)
    change.erasures = [
        Erasure(row.token, 0, heir) for row, heir in pairs if heir not in (0, row.token)
    ]
    if moving := [at for at, heir in enumerate(heirs) if not heir]:
        change.take([own[at]._replace(id=new) for at in moving], templates[np.array(moving)])
    if target is source:
        change.removed = own
    apply(target, change)
    if target is not source:
        apply(source, Change(removed=own))


def _captures(store: Store, id: str) -> tuple[list[CaptureRow], Templates]:
    settings, rows = store.settings, reading.captures_of(store, [id])
    if not rows:
        return [], Templates(np.zeros((0, 1, 1), bool))
    templates = reading.templates_of(store, settings, rows, images=True)
    return reading.with_tokens(store, settings, rows), templates


def _bits(template: Templates) -> bytes:
    return template.codes.tobytes() + template.masks.tobytes()
