"""Data group 4 of an electronic passport: ISO/IEC 7816-11 templates around iris records."""

from __future__ import annotations

import re
from collections.abc import Iterator

from irisdex.errors import InputError
from irisdex.formats import ber, blocks, iso39794
from irisdex.formats.ber import APPLICATION, CONTEXT, Element
from irisdex.formats.stored import StoredImage

# Data groups 2 and 3 (75 and 63) are recognised so that the error can say they hold no iris.
START = re.compile(rb"[\x76\x75\x63]" + ber.LENGTH + rb"\x7f\x61|\x7f[\x60\x61]", re.DOTALL)

_NAME = "passport data group"
_GROUP, _TEMPLATE, _BLOCK = (APPLICATION, 0x61), (APPLICATION, 0x60), (APPLICATION, 0x2E)
_HEADER, _MODALITY, _SUBTYPE = (CONTEXT, 1), (CONTEXT, 1), (CONTEXT, 2)
_UNSTATED_OR_SEVERAL, _IRIS = (0x00, 0x01), 0x10
_EYES = {1: "R", 2: "L"}  # the subtype's two low bits
_FACE_AND_FINGER_GROUPS = (b"\x75", b"\x63")


def stored_images(data: bytes) -> Iterator[StoredImage]:
    if data.startswith(_FACE_AND_FINGER_GROUPS):
        return
    root = ber.parse(data, _NAME)
    group = root.child(_GROUP) or root
    templates = [root] if root.tag == _TEMPLATE else group.children
    for template in templates:
        if template.tag == _TEMPLATE:
            yield from _images(template)


def _images(template: Element) -> list[StoredImage]:
    header, block = template.child(_HEADER), template.child(_BLOCK)
    if block is None:
        raise InputError(f"the {_NAME} is damaged or encrypted: a template has no data block")
    modality, subtype = (header.number(_MODALITY), header.number(_SUBTYPE)) if header else (0, 0)
    if modality not in _UNSTATED_OR_SEVERAL and not modality & _IRIS:
        return []
    eye = _EYES.get(subtype & 3)
    if not block.children:
        return blocks.iris_images(block.data, eye)
    record = (block.child((CONTEXT, 1)) or block).child(iso39794.TAG)
    if record is None:
        raise InputError(f"the {_NAME} holds an encrypted or unknown data block")
    return blocks.with_eye(iso39794.images_in(record), eye)
