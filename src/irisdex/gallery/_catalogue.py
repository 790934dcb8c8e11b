"""Which slot is whose. Both kinds of gallery keep this in numbered pages of bytes.

Pages hold many people each, so that a batch costs no Python work for each template and a
checksum covers absence as well as presence. docs/gallery-format.md gives their layout.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from irisdex._checks import fraction, whole
from irisdex.errors import DamagedGalleryError, GalleryError
from irisdex.gallery._ids import Keys, keys_of
from irisdex.gallery._lookup import BUCKET_LOAD, SLOT_BITS, Table, bits_for, entries
from irisdex.gallery._slots import NO_SLOTS, Slots, distinct, runs, slots_of
from irisdex.gallery.results import Capture
from irisdex.templates import MAX_BITS, Templates

Reader = Callable[[int], bytes]

SETTINGS, LABELS, BUCKETS, RECENT, FREE = (kind << 32 for kind in range(5))
LABELS_PER_PAGE = 128

_FREE_PER_PAGE = 500
_MAX_SLOTS = int(SLOT_BITS)


class Settings(NamedTuple):
    """The page that every call reads first."""

    salt: str | None = None
    generation: int = 0  # rises whenever a template comes or goes
    shape: tuple[int, int] | None = None
    encoder: str | None = None
    max_shift: int = 0
    pinned: float | None = None
    people: int = 0
    templates: int = 0
    slots: int = 0
    masks: int = 0  # slots up to the last that has had a mask
    free: int = 0  # height of the stack of vacant slots
    hidden: int = 0  # of those, the topmost whose bytes may not be wiped yet
    bucket_bits: int = 0
    recent: int = 0  # entries in the small table

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode()

    @classmethod
    def decode(cls, page: bytes) -> Settings:
        try:
            return cls(**json.loads(page))._checked()
        except (TypeError, ValueError, RecursionError) as error:
            raise DamagedGalleryError(f"the catalogue's settings are not valid: {error}") from error

    def _checked(self) -> Settings:
        bytes.fromhex(self.salt)  # type: ignore[arg-type]
        whole("generation", self.generation, 0, 2**63)
        whole("max_shift", self.max_shift, 0)
        whole("slots", self.slots, 0, _MAX_SLOTS if self.shape else 0)
        whole("masks", self.masks, 0, self.slots)
        whole("templates", self.templates, 0, self.slots)
        whole("people", self.people, 0, self.templates)
        whole("free", self.free, self.slots - self.templates, self.slots - self.templates)
        whole("hidden", self.hidden, 0, self.free)
        whole("bucket_bits", self.bucket_bits, 0, bits_for(self.slots))
        whole("recent", self.recent, 0, self.templates)
        if self.pinned is not None:
            fraction("pinned", self.pinned)
        if self.shape is None:
            return self
        rows, cols = (whole("shape", side, 1, MAX_BITS) for side in self.shape)
        whole("bits", rows * cols, 1, MAX_BITS)
        return self._replace(shape=(rows, cols))


class Catalogue:
    """One state of the pages. Changes gather in `changes` until the store commits them."""

    def __init__(self, settings: Settings, read: Reader) -> None:
        self.settings = settings
        self.changes: dict[int, bytes] = {}
        self._stored = read
        self._numbers: dict[int, Slots] = {}
        self._hashed: tuple[Sequence[str], Keys] = (), NO_SLOTS

    def update(self, **settings: Any) -> None:
        self.settings = self.settings._replace(**settings)

    def keys(self, ids: Sequence[str]) -> Keys:
        # A batch is looked up and then stored, and hashing it is much of the work.
        if ids is not self._hashed[0]:
            self._hashed = ids, keys_of(ids, self.settings.salt)
        return self._hashed[1]

    def insert(
        self, slots: Slots, ids: Sequence[str], keys: Keys, templates: Templates, newcomers: int
    ) -> None:
        """Note that `slots` now hold `templates`, and that `newcomers` of the ids are new."""
        before = self.settings
        eyes = templates.eyes
        self._write_labels(slots, ids, eyes if any(eyes) else None, templates.names)
        self._file(entries(keys, slots))
        self.update(
            generation=before.generation + 1,
            shape=templates.shape,
            encoder=templates.encoder,
            max_shift=max(before.max_shift, templates.max_shift),
            people=before.people + newcomers,
            templates=before.templates + len(slots),
            slots=max(before.slots, int(slots.max()) + 1),
        )

    def delete(self, captures: Sequence[Capture], leavers: int) -> Slots:
        """Forget `captures`, which are the last of `leavers` people. Returns their slots."""
        before = self.settings
        slots = slots_of(captures)
        gone = entries(self.keys([capture.id for capture in captures]), slots)
        _, recent = (table.delete(gone) for table in self.tables())
        slots.sort()
        self._write_labels(slots, None, None, None)
        self.update(
            generation=before.generation + 1,
            people=before.people - leavers,
            recent=before.recent - recent,
            templates=before.templates - len(slots),
        )
        return slots

    # Labels: the id, eye and name in each slot.

    def captures(self, slots: Slots) -> list[Capture]:
        """What is in each of `slots`. A vacant one has an empty id."""
        found = []
        pages: dict[int, list[str]] = {}
        for slot in slots.tolist():
            number, at = divmod(slot, LABELS_PER_PAGE)
            if number not in pages:
                pages[number] = self.labels(number)
            id, eye, name = pages[number][at::LABELS_PER_PAGE]
            found.append(Capture(id, slot, eye or None, name or None))
        return found

    def ids(self) -> set[str]:
        found: set[str] = set()
        for number in range(-(-self.settings.slots // LABELS_PER_PAGE)):
            found.update(self.labels(number)[:LABELS_PER_PAGE])
        return found - {""}

    def labels(self, number: int) -> list[str]:
        """A page's ids, then its eyes, then its names."""
        if number * LABELS_PER_PAGE >= self.settings.slots and LABELS + number not in self.changes:
            return [""] * (3 * LABELS_PER_PAGE)
        try:
            fields = self._read(LABELS + number).decode(errors="surrogatepass").split("\0")
        except UnicodeDecodeError:
            fields = []
        if len(fields) != 3 * LABELS_PER_PAGE:
            raise DamagedGalleryError(f"the catalogue's page of labels {number} is not valid")
        return fields

    def _write_labels(self, slots: Slots, *columns: Sequence[str | None] | None) -> None:
        ids, eyes, names = columns
        for start, stop in runs(slots, LABELS_PER_PAGE):
            number, at = divmod(int(slots[start]), LABELS_PER_PAGE)
            fields, blank = self.labels(number), [""] * (stop - start)
            parts: tuple[Any, ...] = (
                ids[start:stop] if ids else blank,
                [eye or "" for eye in eyes[start:stop]] if eyes else blank,
                names[start:stop] if names else blank,
            )
            for part in parts:
                fields[at : at + len(part)] = part
                at += LABELS_PER_PAGE
            self.changes[LABELS + number] = "\0".join(fields).encode(errors="surrogatepass")

    # From an id to its slots.

    def find(self, ids: Sequence[str]) -> dict[str, list[Capture]]:
        """The captures of those of `ids` that are enrolled, by ascending slot."""
        found: dict[str, list[Capture]] = {}
        captures = self.captures(self._filed(ids))
        wanted = {capture.id for capture in captures}.intersection(ids) if captures else ()
        for capture in captures:
            if capture.id in wanted:
                found.setdefault(capture.id, []).append(capture)
        return found

    def enrolled(self, ids: Sequence[str]) -> set[str]:
        """Those of `ids` that are enrolled. Unlike `find`, it makes nothing for each template."""
        slots, found = self._filed(ids), set[str]()
        if not len(slots):
            return found
        wanted = set(ids)
        for number in distinct(slots // np.uint64(LABELS_PER_PAGE)).tolist():
            found.update(self.labels(number)[:LABELS_PER_PAGE])
            if found >= wanted:
                break
        return found & wanted

    def _filed(self, ids: Sequence[str]) -> Slots:
        """The slots of `ids`, ascending, with those of any others whose keys start alike."""
        if not self.settings.templates or not ids:
            return NO_SLOTS
        tags = distinct(self.keys(ids) & ~SLOT_BITS)
        return np.sort(np.concatenate([table.find(tags) for table in self.tables()]))

    def tables(self) -> tuple[Table, Table]:
        """The large table, and the one of recent entries, which is an eighth of its size."""
        bits, access = self.settings.bucket_bits, (self.numbers, self._write_numbers)
        return Table(BUCKETS, bits, *access), Table(RECENT, max(bits - 3, 0), *access)

    def _file(self, new: Slots) -> None:
        before, tables = self.settings, self.tables()
        if before.templates + len(new) > _MAX_SLOTS:
            raise GalleryError(f"a gallery holds at most {_MAX_SLOTS:,} templates: use shards")
        if before.slots and before.recent + len(new) <= BUCKET_LOAD * len(tables[1].pages):
            tables[1].insert(new)
            self.update(recent=before.recent + len(new))
            return
        merged = np.concatenate([new, *(table.all() for table in tables if before.slots)])
        self.update(bucket_bits=max(before.bucket_bits, bits_for(len(merged))), recent=0)
        for table, content in zip(self.tables(), (merged, NO_SLOTS), strict=True):
            table.fill(content)

    # The stack of vacant slots, which only a gallery on disk needs.

    def top_free(self, count: int) -> Slots:
        """The `count` slots on top of the stack, ascending."""
        height = self.settings.free
        slots = np.sort(self._free_from(height - count)[(height - count) % _FREE_PER_PAGE :])
        if len(slots) != count or (slots >= self.settings.slots).any():
            raise DamagedGalleryError("the catalogue's list of vacant slots is not valid")
        return slots

    def push_free(self, slots: Slots) -> None:
        height = self.settings.free
        # Descending, so that the lowest are used again first.
        stack = np.concatenate([self._free_from(height), slots[::-1]])
        for start in range(0, len(stack), _FREE_PER_PAGE):
            number = (height + start) // _FREE_PER_PAGE
            self._write_numbers(FREE + number, stack[start : start + _FREE_PER_PAGE])
        self.update(free=height + len(slots))

    def _free_from(self, position: int) -> Slots:
        """The stack from the start of the page that has `position`."""
        first, height = position // _FREE_PER_PAGE, self.settings.free
        numbers = range(first, -(-height // _FREE_PER_PAGE))
        stack = np.concatenate([NO_SLOTS, *(self.numbers(FREE + n) for n in numbers)])
        return stack[: height - first * _FREE_PER_PAGE]

    def _read(self, page: int) -> bytes:
        return self.changes[page] if page in self.changes else self._stored(page)

    def numbers(self, page: int) -> Slots:
        if page not in self._numbers:
            data = self._read(page)
            self._numbers[page] = np.frombuffer(data, "<u8", len(data) // 8)
        return self._numbers[page]

    def _write_numbers(self, page: int, numbers: Slots) -> None:
        self.changes[page] = numbers.astype("<u8", copy=False).tobytes()
        self._numbers.pop(page, None)
