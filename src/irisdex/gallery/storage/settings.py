"""The figures that describe one state of a gallery. Every call reads them first."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import NamedTuple

from irisdex import _core
from irisdex.checks import fraction, whole
from irisdex.errors import DamagedGalleryError
from irisdex.gallery.request import flag
from irisdex.templates import checked_shape

FORMAT = 2
MAX_SLOTS = 2**32 - 1
_MOST_WIDE = 2048
_COUNTS = (
    "generation",
    "vacant_sum",
    "last_capture",
    "last_attributes",
    "last_erasure",
    "blank_rows",
)


class Settings(NamedTuple):
    """docs/gallery-format.md explains each."""

    salt: str
    format: int = FORMAT
    keeps_images: bool = False
    sketch: int = _core.SKETCH
    generation: int = 0
    shape: tuple[int, int] | None = None
    encoder: str | None = None
    pinned: float | None = None
    people: int = 0
    templates: int = 0
    slots: int = 0
    masks: int = 0
    vacant_sum: int = 0
    shifts: tuple[tuple[int, int], ...] = ()  # each max_shift, ascending, and how many have it
    figures: tuple[str, ...] = ()
    last_capture: int = 0
    last_attributes: int = 0
    last_erasure: int = 0
    blank_rows: int = 0

    @property
    def max_shift(self) -> int:
        """The widest range of the templates that are enrolled now."""
        if self.shifts:
            return self.shifts[-1][0]
        return 0 if self.shape is None else -(-self.shape[1] // 32)

    @property
    def usual_shift(self) -> int:
        """The range that serves all but a few templates, which can be searched apart."""
        wider = 0
        for shift, count in reversed(self.shifts):
            wider += count
            if wider > min(self.templates // 100, _MOST_WIDE):
                return shift
        return self.max_shift

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @staticmethod
    @lru_cache(64)
    def from_json(text: str) -> Settings:
        try:
            return Settings(**json.loads(text))._checked()
        except (TypeError, ValueError, RecursionError) as error:
            raise DamagedGalleryError(f"the catalogue's settings are not valid: {error}") from error

    def _checked(self) -> Settings:
        bytes.fromhex(self.salt)
        for name in _COUNTS:
            whole(name, getattr(self, name), 0, 2**63)
        whole("format", self.format, 1, FORMAT)
        whole("sketch", self.sketch, 1, 2**16)
        flag("keeps_images", self.keeps_images)
        names = [*self.figures, self.encoder or ""]
        if isinstance(self.figures, (str, dict)) or not all(isinstance(n, str) for n in names):
            raise ValueError("the names of the encoder and the figures must be text")
        whole("slots", self.slots, 0, MAX_SLOTS if self.shape else 0)
        whole("masks", self.masks, 0, self.slots)
        whole("templates", self.templates, 0, self.slots)
        whole("people", self.people, 0, self.templates)
        return self._replace(
            pinned=None if self.pinned is None else fraction("pinned", self.pinned),
            shape=None if self.shape is None else checked_shape(self.shape),
            shifts=tuple((whole("max_shift", shift, 0), int(n)) for shift, n in self.shifts),
            figures=tuple(self.figures),
        )
