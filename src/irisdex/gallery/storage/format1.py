"""Reading the catalogue of release 0.1.0, which kept numbered pages of bytes in one table.

Its arrays are those of format 2, so a migration replaces only the catalogue.
"""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections.abc import Sequence

import numpy as np

from irisdex.errors import DamagedGalleryError
from irisdex.gallery.ids import keys_of, tags_of
from irisdex.gallery.storage.arrays import ENTRY, Arrays
from irisdex.gallery.storage.settings import Settings
from irisdex.gallery.storage.slots import NO_SLOTS, Slots, distinct
from irisdex.gallery.storage.tables import NO_IMAGE, CaptureRow, Tables

_LABELS, _BUCKETS, _RECENT, _VACANT = (kind << 32 for kind in range(1, 5))
_LABELS_A_PAGE, _VACANT_A_PAGE = 128, 500
_KEPT = ("salt", "generation", "shape", "encoder", "pinned", "people", "templates", "slots")


class Format1Tables(Tables):
    _salvaging = False

    def __init__(self, sqlite: sqlite3.Connection, arrays: Arrays) -> None:
        super().__init__(sqlite)
        self._arrays = arrays

    def in_slots(self, slots: Slots) -> list[CaptureRow]:
        rows = []
        wanted = set(slots.tolist())
        for page in distinct(slots[slots < self.settings.slots] // _LABELS_A_PAGE).tolist():
            rows += self._labelled(page, wanted)
        return rows

    def salvage(self, slots: Slots) -> list[CaptureRow]:
        self._salvaging = True
        return super().salvage(slots)

    def with_tags(self, tags: Sequence[int]) -> list[CaptureRow]:
        """Each template is in one of two tables of buckets, as its tag above its slot."""
        filed, wanted = [NO_SLOTS], np.array(tags if self.settings.slots else [], np.uint64)
        for table, bits in ((_BUCKETS, self._bits), (_RECENT, max(self._bits - 3, 0))):
            buckets = distinct(wanted >> np.uint64(32 - bits)).tolist()
            filed += [self._numbers(table + bucket) for bucket in buckets]
        entries = np.concatenate(filed)
        return self.in_slots(entries[np.isin(entries >> np.uint64(32), wanted)] % 2**32)

    def are_indexed(self, rows: Sequence[CaptureRow]) -> bool:
        return set(rows) <= set(self.with_tags(sorted({row.tag for row in rows})))

    def tags_from(self, first: int, count: int) -> list[int]:
        entries = self._arrays.entries(self.settings)
        tags = distinct(np.delete(entries["key"], self.vacant().astype(np.intp)) >> np.uint64(32))
        return list(tags[tags >= first][:count].tolist())

    def vacant(self, since: Settings | None = None) -> Slots:
        count = self.settings.slots - self.settings.templates
        pages = range(_VACANT, _VACANT + -(-count // _VACANT_A_PAGE))
        return np.sort(np.concatenate([NO_SLOTS, *map(self._numbers, pages)])[:count])

    def _read_settings(self) -> Settings:
        try:
            old = json.loads(self._page(0))
            self._bits = int(old["bucket_bits"])
            shifts = [(old["max_shift"], old["templates"])] if old["templates"] else []
            new = {name: old[name] for name in (*_KEPT, "masks")}
        except (ValueError, LookupError, TypeError) as error:
            raise DamagedGalleryError(f"the catalogue's settings are not valid: {error}") from error
        new |= {"format": 1, "sketch": 1, "shifts": shifts, "last_capture": old["slots"]}
        return Settings.from_json(json.dumps(new))

    def _labelled(self, page: int, wanted: set[int]) -> list[CaptureRow]:
        first = page * _LABELS_A_PAGE
        entries = np.zeros(_LABELS_A_PAGE, ENTRY)  # only they hold the templates' checksums
        stored = self._arrays.entries(self.settings)[first : first + _LABELS_A_PAGE]
        entries[: len(stored)] = stored
        try:
            fields = self._page(_LABELS + page).split(b"\0")
        except DamagedGalleryError:
            if not self._salvaging:
                raise
            # A template's key proves its id. Nothing proves its eye and name, so they are dropped.
            texts = self._stored(_LABELS + page)[0].decode(errors="replace").split("\0")
            ids = dict(zip(keys_of(texts, self.settings.salt).tolist(), texts, strict=True))
            fields = [ids.get(key, "").encode() for key in entries["key"].tolist()]
        fields += [b""] * (3 * _LABELS_A_PAGE - len(fields))
        used = [at for at in range(_LABELS_A_PAGE) if fields[at] and first + at in wanted]
        keys = keys_of([fields[at].decode() for at in used], self.settings.salt)
        checksums = np.where(entries["key"][used] == keys, entries["checksum"][used], 0).tolist()
        rows = []
        for at, tag, checksum in zip(used, tags_of(keys), checksums, strict=True):
            id, eye, name = fields[at::_LABELS_A_PAGE]
            text = name.decode() if name.isascii() else name
            labels = first + at + 1, first + at, tag, id.decode(), eye.decode(), text
            shift = self.settings.max_shift
            rows.append(CaptureRow(*labels, None, shift, "", checksum, NO_IMAGE, 0, ""))
        return rows

    def _numbers(self, page: int) -> Slots:
        data = self._page(page)
        return np.frombuffer(data, "<u8", len(data) // 8)

    def _page(self, number: int) -> bytes:
        data, crc = self._stored(number)
        if crc != zlib.crc32(number.to_bytes(8, "little") + data).to_bytes(4, "little"):
            raise DamagedGalleryError(f"the catalogue's page {number:#x} fails its checksum")
        return data

    def _stored(self, number: int) -> tuple[bytes, object]:
        query = "SELECT CAST(data AS BLOB), crc FROM pages WHERE number = ?"
        data, crc = self.sqlite.execute(query, (number,)).fetchone() or (None, None)
        return data or b"", crc
