"""CBEFF XML (ISO/IEC 19785-3), as MOSIP writes it: a tree of biometric records, each a `BIR`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from irisdex.errors import InputError
from irisdex.formats import blocks
from irisdex.formats.stored import StoredImage, UnreadableImageError
from irisdex.formats.xml_tree import base64_bytes, text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

ROOT = "bir"

_EYES = {"left": "L", "right": "R"}
_TRUE = ("true", "1")


class NotCbeffError(InputError):
    """A file is not CBEFF XML, or has no biometric record in it."""


def stored_images(root: Element) -> Iterator[StoredImage]:
    if root.tag != ROOT:
        raise NotCbeffError(f"not an iris record: the XML's root is {root.tag!r:.80}, not 'BIR'")
    if root.find(ROOT) is None and root.find("bdb") is None:
        raise NotCbeffError("the CBEFF XML holds no biometric record (BIR)")
    return _images(root, dict.fromkeys(("type", "subtype", "encryption"), ""))


def _images(record: Element, inherited: dict[str, str]) -> Iterator[StoredImage]:
    """A record's header fields hold for those below it, unless they state their own."""
    header = {key: text(record, f"bdbinfo/{key}").lower() or old for key, old in inherited.items()}
    for child in record.iterfind(ROOT):
        yield from _images(child, header)
    modalities, encoded = header["type"].split(), text(record, "bdb")
    if not encoded or (modalities and "iris" not in modalities) or _is_exception(record):
        return
    if header["encryption"] in _TRUE:
        raise UnreadableImageError("an iris image is encrypted")
    block = base64_bytes(encoded)
    if modalities == ["iris"] or blocks.is_iris_record(block):
        sides = {_EYES[word] for word in header["subtype"].split() if word in _EYES}
        yield from blocks.iris_images(block, sides.pop() if len(sides) == 1 else None)


def _is_exception(record: Element) -> bool:
    """Whether MOSIP marks the eye as missing. Its releases write the mark in three ways."""
    return any(
        (entry.get("key") or text(entry, "key")).upper() == "EXCEPTION"
        and (text(entry, "value") or text(entry, ".")).lower() in _TRUE
        for entry in (*record.iterfind("others"), *record.iterfind("others/entry"))
    )
