"""USIT's iris codes and masks: images of 1280 x 1 pixels, eight bits to a pixel."""

from __future__ import annotations

from typing import TYPE_CHECKING, BinaryIO

import numpy as np
from numpy.typing import NDArray

from irisdex.errors import InputError
from irisdex.formats.decoding import image_size, open_image
from irisdex.formats.files import parsing

if TYPE_CHECKING:
    from PIL.Image import Image

ENCODER = "usit"

_SHAPE = (20, 512)
_SIZE = (1280, 1)


def is_code(stream: BinaryIO) -> bool:
    """Whether an image file is a single line of pixels, as no picture of an eye is."""
    width, height = image_size(stream)
    return height == 1 and width > 1


def read_bits(stream: BinaryIO) -> NDArray[np.uint8]:
    """The bit matrix in a code or mask image."""
    with open_image(stream) as image, parsing("image"):
        if image.size != _SIZE:
            raise InputError(
                f"a USIT code or mask has 1280 x 1 pixels, got {image.width} x {image.height}"
            )
        if _may_be_lossy(image, stream) or image.mode not in ("L", "P", "RGB"):
            raise InputError("a USIT code or mask must be an 8-bit image in a lossless format")
        return np.unpackbits(np.asarray(image.convert("L"))).reshape(_SHAPE)


def _may_be_lossy(image: Image, stream: BinaryIO) -> bool:
    if image.format == "WEBP":
        stream.seek(0)
        return b"VP8L" not in stream.read(256)  # the name of its lossless chunk
    return image.format in ("JPEG", "MPO", "JPEG2000") or "jpeg" in str(
        image.info.get("compression")
    )
