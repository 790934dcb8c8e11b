"""ASN.1 in its basic or distinguished encoding (BER, DER), as a small tree."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import NamedTuple

from irisdex.errors import InputError
from irisdex.formats.files import parsing

_UNIVERSAL, APPLICATION, CONTEXT = 0x00, 0x40, 0x80
#: A regular expression for the length that follows a tag.
LENGTH = rb"(?:[\x00-\x80]|\x81.|\x82..|\x83...|\x84....)"

_MAX_DEPTH = 24
_MAX_NUMBER_BYTES = 128
_MAX_READS = 100_000  # the decoder takes three or four for an element


class Element(NamedTuple):
    """A tag, as (class, number), and either bytes or further elements."""

    tag: tuple[int, int]
    data: bytes
    children: list[Element]

    def child(self, tag: tuple[int, int]) -> Element | None:
        """The first child with this tag."""
        return next((child for child in self.children if child.tag == tag), None)

    def number(self, tag: tuple[int, int]) -> int:
        """The small whole number in the child with this tag; 0 if there is none."""
        child = self.child(tag)
        return 0 if child is None else int.from_bytes(child.data[-4:])


class _Input(io.BytesIO):
    """Stops the decoder where it would miss a cut, or work far longer than the input deserves."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data + b"\xff")  # the decoder looks one byte past a whole element
        self._reads = 0
        self.wants_number = False

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > _MAX_READS:
            raise InputError("holds far more ASN.1 elements than an iris record does")
        if self.wants_number and (size or 0) > _MAX_NUMBER_BYTES:
            raise ValueError("a number is far too long")
        data = super().read(size)
        if len(data) != size:
            raise ValueError("an element claims more bytes than are left")
        return data


def parse(data: bytes, what: str) -> Element:
    """The first element of `data`. What follows it, such as a chip's padding, is passed over."""
    import asn1

    source = _Input(data)
    decoder = asn1.Decoder(source)
    numbers = (asn1.Numbers.Integer, asn1.Numbers.Enumerated, asn1.Numbers.ObjectIdentifier)

    def elements(depth: int) -> Iterator[Element]:
        while (tag := decoder.peek()) is not None:
            name = int(tag.cls), int(tag.nr)
            if depth > _MAX_DEPTH or name == (_UNIVERSAL, asn1.Numbers.Real):
                raise ValueError(f"no iris record has the tag {name[1]} at depth {depth}")
            if tag.typ == asn1.Types.Primitive:
                source.wants_number = tag.cls == _UNIVERSAL and tag.nr in numbers
                _, value = decoder.read()
                yield Element(name, value if isinstance(value, bytes) else b"", [])
            else:
                decoder.enter()
                children = list(elements(depth + 1))
                decoder.leave()
                yield Element(name, b"", children)

    with parsing(what):
        return next(elements(0))
