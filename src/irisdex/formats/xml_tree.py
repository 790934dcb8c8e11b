"""XML as a tree of bounded size, without entities or outside references."""

from __future__ import annotations

import base64
import re
from typing import TYPE_CHECKING, BinaryIO

from irisdex.errors import InputError
from irisdex.formats.stored import UnreadableImageError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_MAX_ELEMENTS = 200_000
_MAX_DEPTH = 64
_BLOCK_BYTES = 1 << 20
_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n")


def root_name(stream: BinaryIO) -> str | None:
    """The name that `parse` would give the root, from a look at the start of the file."""
    stream.seek(0)
    head = stream.read(1 << 16).replace(b"\0", b"")  # in UTF-16 too, names are ASCII
    tag = re.search(rb"<([\w.:-]+)", re.sub(rb"(?s)<!--.*?(-->|\Z)", b"", head))
    return _local(tag[1].decode()) if tag else None


def parse(stream: BinaryIO) -> Element:
    """The root element. Names are in lower case, and without their namespace."""
    from xml.etree.ElementTree import TreeBuilder
    from xml.parsers import expat

    builder, elements, depth = TreeBuilder(), 0, 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal elements, depth
        elements, depth = elements + 1 + len(attributes), depth + 1
        if elements > _MAX_ELEMENTS or depth > _MAX_DEPTH:
            raise InputError("holds far more XML elements than an iris record does")
        builder.start(_local(name), {_local(key): value for key, value in attributes.items()})

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(_local(name))

    def refuse_doctype(*declaration: object) -> None:
        raise InputError("the XML has a DOCTYPE, which could pull in entities and other files")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    stream.seek(0)
    try:
        # Editors and web pages leave blank lines before the declaration.
        block, fed = stream.read(_BLOCK_BYTES).lstrip(b" \t\r\n"), 0
        while block:
            parser.Parse(block, False)
            fed += len(block)
            if fed - parser.CurrentByteIndex > 4 * _BLOCK_BYTES:
                raise InputError("holds a far longer XML tag than an iris record does")
            block = stream.read(_BLOCK_BYTES)
        parser.Parse(b"", True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: bad encodings
        raise InputError(f"the XML is cut off or damaged ({error})") from error
    return builder.close()


def text(element: Element, path: str) -> str:
    """The text at `path`, without white space around it; empty if there is none."""
    return (element.findtext(path) or "").strip()


def base64_bytes(encoded: str) -> bytes:
    """Decode base64 in the standard or the URL-safe alphabet, padded or not."""
    digits = encoded.translate(_URL_SAFE).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError as error:
        raise UnreadableImageError(f"an iris image is not valid base64 ({error})") from error


def _local(name: str) -> str:
    return name.rpartition(":")[2].lower()
