"""ISO/IEC 39794-6 iris image data, in its binary (DER) encoding."""

from __future__ import annotations

import re

from irisdex.errors import InputError
from irisdex.formats import ber
from irisdex.formats.ber import APPLICATION, CONTEXT, Element
from irisdex.formats.stored import StoredImage, eye_of_code, flipped_axes

START = re.compile(rb"\x66" + ber.LENGTH + rb"\xa0", re.DOTALL)
TAG = (APPLICATION, 6)

_NAME = "ISO/IEC 39794-6 record"
_REPRESENTATIONS = (CONTEXT, 1)
_EYE, _HORIZONTAL, _VERTICAL = (CONTEXT, 0), (CONTEXT, 4), (CONTEXT, 5)
_ROLL, _ANGLE = (CONTEXT, 12), (CONTEXT, 0)
# JMRTD's sample has the image in [8], and its later reader has the range there and the image in
# [9]. The image is the longer of the two either way.
_IMAGE_OR_RANGE = ((CONTEXT, 8), (CONTEXT, 9))


def stored_images(data: bytes) -> list[StoredImage]:
    return images_in(ber.parse(data, _NAME))


def images_in(record: Element) -> list[StoredImage]:
    """The images below an element with `TAG`."""
    representations = record.child(_REPRESENTATIONS)
    if representations is None:
        raise InputError(f"the {_NAME} is cut off or damaged: it has no list of images")
    if representations.child(_EYE):  # a lone image, written without the list around it
        return [_image(representations)]
    return [_image(representation) for representation in representations.children]


def _image(representation: Element) -> StoredImage:
    candidates = (field.data for field in representation.children if field.tag in _IMAGE_OR_RANGE)
    roll = representation.child(_ROLL)
    return StoredImage(
        eye_of_code(representation.number(_EYE), _NAME),
        max(candidates, key=len, default=b""),
        flipped_axes(representation.number(_HORIZONTAL), representation.number(_VERTICAL)),
        roll=roll.number(_ANGLE) if roll else 0,
    )
