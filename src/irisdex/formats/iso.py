"""ISO/IEC 19794-6 iris image records, in the layouts of 2005 and 2011."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from irisdex.errors import InputError

MAGIC = b"IIR\0"
MAX_IMAGES = 1000

_EYES = {0: None, 1: "R", 2: "L"}
_RAW_CHANNELS = {2: 1, 4: 3}
_JPEG_LS_2005 = (10, 12)
_FLIPPED = 2


class Representation(NamedTuple):
    """One image of a record, not yet decoded."""

    eye: str | None
    data: memoryview
    flipped_axes: tuple[int, ...]
    raw_shape: tuple[int, int, int] | None  # None: `data` is a whole image file
    raw_dtype: str


def representations(record: bytes) -> list[Representation]:
    """The images of a record, after checking every length against the bytes at hand."""
    fields = _Fields(record)
    _, version, length = fields.take("4s4sI", "header")
    if length > len(record):
        raise InputError(
            f"the ISO record is cut off: it claims {length:,} bytes and holds {len(record):,}"
        )
    if version == b"020\0":
        parts = _edition_2011(fields)
    elif version in (b"010\0", b"013\0"):
        parts = _edition_2005(fields)
    else:
        shown = version.rstrip(b"\0").decode("latin-1")
        raise InputError(f"expected an ISO record of version 010, 013 or 020, got {shown!r}")
    found = []
    for part in parts:
        found.append(part)
        if len(found) > MAX_IMAGES:
            raise InputError(f"an ISO record may hold at most {MAX_IMAGES} images")
    if not found:
        raise InputError("the ISO record holds no image")
    return found


class _Fields:
    """Reads big-endian fields in order."""

    def __init__(self, record: bytes) -> None:
        self.record, self.position = memoryview(record), 0

    def take(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack(">" + layout, self.block(struct.calcsize(">" + layout), what))

    def block(self, size: int, what: str) -> memoryview:
        block = self.record[self.position : self.position + size]
        if len(block) < size:
            raise InputError(
                f"the ISO record is cut off or damaged: its {what} at byte {self.position:,} "
                f"claims {size:,} bytes, and {len(block):,} are left"
            )
        self.position += size
        return block


def _edition_2011(fields: _Fields) -> Iterator[Representation]:
    (count,) = fields.take("H2x", "header")
    for _ in range(count):
        # The representation's own length is skipped: NIST's sample understates it.
        (qualities,) = fields.take("18xB", "representation header")
        fields.block(5 * qualities, "quality block")
        eye, code, properties, width, height, depth, length = fields.take(
            "2xBxBBHHB18xI", "representation header"
        )
        yield _image(fields.block(length, "image"), eye, code, properties, width, height, depth)


def _edition_2005(fields: _Fields) -> Iterator[Representation]:
    eyes, properties, code, width, height, depth, polar = fields.take("2xB2xH2xHHHBB16x", "header")
    if polar:
        raise InputError("the ISO record holds unwrapped (polar) images, expected whole eyes")
    if code in _JPEG_LS_2005:
        raise InputError("the ISO record holds JPEG-LS images, which irisdex cannot decode")
    for _ in range(eyes):
        eye, count = fields.take("BH", "eye header")
        for _ in range(count):
            (length,) = fields.take("7xI", "image header")
            yield _image(fields.block(length, "image"), eye, code, properties, width, height, depth)


def _image(
    data: memoryview, eye: int, code: int, properties: int, width: int, height: int, depth: int
) -> Representation:
    if eye not in _EYES:
        raise InputError(f"expected eye label 0, 1 or 2 in the ISO record, got {eye}")
    orientations = {1: properties & 3, 0: properties >> 2 & 3}
    flipped = tuple(axis for axis, value in orientations.items() if value == _FLIPPED)
    if code not in _RAW_CHANNELS:
        return Representation(_EYES[eye], data, flipped, None, "")
    channels = _RAW_CHANNELS[code]
    # Writers of colour records state the depth of either a pixel or a channel.
    sample_bytes = 2 if 8 < (depth // channels if depth > 16 else depth) <= 16 else 1
    if not data or len(data) != width * height * channels * sample_bytes:
        raise InputError(
            f"the ISO record claims a raw image of {width} x {height} pixels and {depth} bits, "
            f"and holds {len(data):,} bytes for it"
        )
    return Representation(_EYES[eye], data, flipped, (height, width, channels), f">u{sample_bytes}")
