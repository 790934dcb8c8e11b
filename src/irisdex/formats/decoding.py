"""Decoding image files with Pillow and OpenCV, into arrays of whatever depth they have."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import IO, TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from irisdex.errors import InputError
from irisdex.formats.files import parsing

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

MAX_PIXELS = 80_000_000
MAX_IMAGES = 1000

# Pillow has the first five loaded already; naming them first spares loading all the others.
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "JPEG2000", "WEBP")
_CODESTREAM = b"\xff\x4f\xff\x51"
_BIG_ENDIAN_TIFF = b"MM\0*"
_SIGNATURES = (
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"II*\0",
    _BIG_ENDIAN_TIFF,
    b"\0\0\0\x0cjP",
    _CODESTREAM,
)

# TIFF tags, and the values that matter here
_SUBFILE_TYPE, _THUMBNAIL_OR_MASK = 254, 0b101
_WIDTH, _HEIGHT, _BITS = 256, 257, 258
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_ORIENTATION = 274
_SAMPLE_FORMAT, _SIGNED = 339, (2,)

# For each EXIF orientation: whether to transpose, and then which axes to flip.
_UPRIGHT: dict[object, tuple[bool, tuple[int, ...]]] = {
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}


class NotAnImageError(InputError):
    """A file is in no image format that irisdex reads."""


class Allowance:
    """What one file may still decode to. Each image is charged before it is decoded."""

    def __init__(self) -> None:
        self._pixels = self._images = 0

    def charge(self, width: int, height: int) -> None:
        self._pixels += width * height
        self._images += 1
        if self._images > MAX_IMAGES:
            raise InputError(f"a file may hold at most {MAX_IMAGES} images")
        if self._pixels > MAX_PIXELS:
            whole = "an image" if self._images == 1 else "the images of a file"
            raise InputError(
                f"{whole} may have at most {MAX_PIXELS:,} pixels, got {width} x {height}"
            )


def image_size(stream: BinaryIO) -> tuple[int, int]:
    """The width and height in an image file's header."""
    if tags := _negative_tiff(stream):
        return tags[_WIDTH], tags[_HEIGHT]
    with open_image(stream) as image:
        return image.size


def decode(stream: BinaryIO, allowance: Allowance) -> Iterator[NDArray[Any]]:
    """Each page or frame of an image file: upright, black as zero, and any colour as RGB."""
    if _negative_tiff(stream):
        allowance.charge(*image_size(stream))
        with parsing("image"):
            yield _inverted(_decode_deep(stream, 0))
        return
    with open_image(stream) as image:
        for _ in _pages(image):
            allowance.charge(*image.size)
            yield pillow_pixels(image)


def pillow_pixels(image: Image) -> NDArray[Any]:
    """The pixels of a Pillow image: upright, black as zero, and any colour as RGB."""
    from PIL.ImageFile import ImageFile

    # Once an image is loaded it has no tiles left, and its file may be closed.
    if isinstance(image, ImageFile) and image.tile and image.fp and _is_deep(image, image.fp):
        return _decode_deep(image.fp, image.tell())
    direct = image.mode in ("L", "LA", "RGB", "RGBA", "F") or image.mode.startswith("I")
    pixels = np.asarray(image if direct else image.convert("RGB"))
    tags = getattr(image, "tag_v2", {})
    if image.mode == "L" and tags.get(_SAMPLE_FORMAT) == _SIGNED:
        pixels = pixels.view(np.int8)
    if pixels.itemsize > 1 and tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        pixels = _inverted(pixels)  # Pillow does this itself up to 8 bits
    orientation = image.getexif().get(_ORIENTATION)  # loading turns a TIFF and drops its tag
    transposed, flipped_axes = _UPRIGHT.get(orientation, (False, ()))
    return np.flip(pixels.swapaxes(0, 1) if transposed else pixels, flipped_axes)


@contextmanager
def open_image(stream: BinaryIO) -> Iterator[ImageFile]:
    """An image of which only the header has been read."""
    from PIL import Image, UnidentifiedImageError

    stream.seek(0)
    with parsing("image"):
        try:
            image = Image.open(stream, formats=_FORMATS)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise InputError(f"an image may have at most {MAX_PIXELS:,} pixels") from error
        except UnidentifiedImageError as error:
            stream.seek(0)
            if stream.read(8).startswith(_SIGNATURES):
                raise InputError("the image is cut off, damaged or of an unusual kind") from error
            raise NotAnImageError(
                "not an image: expected PNG, JPEG, JPEG 2000, BMP, TIFF, PGM, GIF, WebP "
                "or an iris record"
            ) from error
        Allowance().charge(*image.size)
        yield image


def _pages(image: ImageFile) -> Iterator[None]:
    """Move `image` to each of its pages or frames in turn, but for thumbnails and masks."""
    if image.format == "MPO":  # a JPEG, whose further pictures are previews and depth maps
        yield
        return
    shown = False
    for page in count():
        try:
            image.seek(page)
        except EOFError:
            break
        if page == MAX_IMAGES:
            raise InputError(f"a file may hold at most {MAX_IMAGES} images")
        if not getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK:
            shown = True
            yield
    if not shown:
        image.seek(0)
        yield


def _is_deep(image: ImageFile, stream: IO[bytes]) -> bool:
    """Whether this is one of the images with more than 8 bits a channel that need OpenCV.

    Of colour ones Pillow keeps the high byte, which leaves 10 bits nearly black; and it reads
    PGM files with an unusual maximum a pixel at a time.
    """
    if image.format == "PPM" and image.tile[0].codec_name != "raw":
        return True
    if image.mode not in ("LA", "RGB", "RGBA"):
        return False
    if image.format == "JPEG2000":
        stream.seek(0)
        _, _, header = stream.read(1 << 20).partition(_CODESTREAM)
        return header[38:39] > b"\x07"  # the first channel's depth, less one
    return image.format in ("PNG", "TIFF") and ";16" in str(image.tile[0].args)


def _decode_deep(stream: IO[bytes], page: int) -> NDArray[Any]:
    import cv2

    stream.seek(0)
    data = np.frombuffer(stream.read(), np.uint8)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR  # these also follow the EXIF orientation
    decoded, pages = cv2.imdecodemulti(data, flags, range=(page, page + 1))
    if not decoded:
        raise ValueError("its pixels cannot be decoded")
    return pages[0][..., ::-1] if pages[0].ndim == 3 else pages[0]  # OpenCV's order is BGR


def _negative_tiff(stream: BinaryIO) -> ImageFileDirectory_v2 | None:
    """The tags of a big-endian 16-bit WhiteIsZero TIFF, which ImageJ writes and Pillow refuses."""
    stream.seek(0)
    header = stream.read(8)
    if not header.startswith(_BIG_ENDIAN_TIFF):
        return None
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with parsing("image"):
        tags = ImageFileDirectory_v2(header)
        stream.seek(tags.next)
        tags.load(stream)
        sized = all(isinstance(tags.get(side), int) for side in (_WIDTH, _HEIGHT))
        negative = tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO and tags.get(_BITS) == (16,)
    return tags if sized and negative and not tags.next else None


def _inverted(pixels: NDArray[Any]) -> NDArray[Any]:
    """The negative, within the bits in use: a 16-bit file often holds only 10 or 12."""
    highest = float(pixels.max())
    if not np.isfinite(highest):
        return pixels  # refused later
    black = (1 << max(int(highest).bit_length(), 1)) - 1
    return np.subtract(black, pixels)  # type: ignore[no-any-return]
