"""Eye images, from files or arrays, as upright 8-bit grey."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from irisdex.errors import InputError
from irisdex.formats import iso, npy
from irisdex.formats.files import FilePath, parsing, read_all, reading

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

Grey = NDArray[np.uint8]

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 1 << 30

# Pillow has the first five loaded already; naming them first spares loading all the others.
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "GIF", "TIFF", "JPEG2000", "WEBP")
_CODESTREAM = b"\xff\x4f\xff\x51"
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"\0\0\0\x0cjP", _CODESTREAM)

_EXIF_ORIENTATION = 0x0112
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


class Capture(NamedTuple):
    """One image of a file, and the eye that the file says it shows."""

    pixels: Grey
    eye: str | None


def read_image(path: FilePath) -> Grey:
    """The one image in a file, as a 2-D uint8 array. The content decides the format."""
    captures = read_captures(path)
    if len(captures) > 1:
        raise InputError(f"{path}: holds {len(captures)} images, expected one")
    return captures[0].pixels


def read_captures(path: FilePath) -> list[Capture]:
    """Every image in a file: one, or all those of an ISO/IEC 19794-6 record."""
    with reading(path) as stream:
        head = stream.read(len(npy.MAGIC))
        if head == npy.MAGIC and npy.is_picture(stream):
            return [Capture(to_grey(npy.read_array(stream)), None)]
        if not head.startswith(iso.MAGIC):
            with open_image(stream) as image:
                return [Capture(_decode(image, stream), None)]
        captures: list[Capture] = []
        budget = MAX_PIXELS
        for part in iso.representations(read_all(stream, MAX_FILE_BYTES, "an image record")):
            captures.append(Capture(_decode_representation(part, budget), part.eye))
            budget -= captures[-1].pixels.size
        return captures


def to_grey(image: ArrayLike) -> Grey:
    """An image array as contiguous 2-D uint8.

    Takes (height, width), or 1 to 4 channels last or first. Alpha is dropped, and red and blue
    weigh the same, so RGB and BGR give one result. Whole numbers above 255 are cut to their
    top eight bits in use, floats from 0 to 1 are scaled, and other ranges are stretched.
    """
    if hasattr(image, "getpalette"):
        image = _pixels(image)  # type: ignore[arg-type]
    try:
        array = np.asarray(image)
    except ValueError as error:
        raise InputError(f"an image must be a rectangular array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"an image must be an array of real numbers, got dtype {array.dtype}")
    if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]:
        array = np.moveaxis(array, 0, 2)
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise InputError(
            "an image must have shape (height, width) or (height, width, 1 to 4 channels), "
            f"got {array.shape}"
        )
    _check_size(array.shape[1], array.shape[0], MAX_PIXELS)
    if array.ndim == 3 and array.shape[2] >= 3:
        red, green, blue = np.moveaxis(_eight_bits(array[..., :3]), 2, 0)
        array = ((green * np.uint16(2) + red + blue + 2) >> 2).astype(np.uint8)
    return np.ascontiguousarray(_eight_bits(array if array.ndim == 2 else array[..., 0]))


@contextmanager
def open_image(stream: BinaryIO, max_pixels: int = MAX_PIXELS) -> Iterator[ImageFile]:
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
                "or an ISO/IEC 19794-6 record"
            ) from error
        _check_size(*image.size, max_pixels)
        yield image


def _check_size(width: int, height: int, limit: int) -> None:
    if width * height > limit:
        whole = "an image" if limit == MAX_PIXELS else "the images of a record"
        raise InputError(f"{whole} may have at most {MAX_PIXELS:,} pixels, got {width} x {height}")


def _decode(image: ImageFile, stream: BinaryIO) -> Grey:
    if _is_deep(image, stream):
        import cv2

        stream.seek(0)
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR  # these also follow the EXIF rotation
        deep = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), flags)
        if deep is None:
            raise ValueError("its pixels cannot be decoded")
        return to_grey(deep)
    grey = to_grey(_pixels(image))
    orientation = image.getexif().get(_EXIF_ORIENTATION)  # Pillow has already turned a TIFF
    transposed, flipped_axes = _UPRIGHT.get(orientation, (False, ()))
    return np.ascontiguousarray(np.flip(grey.T if transposed else grey, flipped_axes))


def _is_deep(image: ImageFile, stream: BinaryIO) -> bool:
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


def _pixels(image: Image) -> NDArray[Any]:
    direct = image.mode in ("L", "LA", "RGB", "RGBA", "F") or image.mode.startswith("I")
    return np.asarray(image if direct else image.convert("RGB"))


def _decode_representation(part: iso.Representation, max_pixels: int) -> Grey:
    if part.raw_shape is None:
        stream = io.BytesIO(part.data)
        with open_image(stream, max_pixels) as image:
            pixels = _decode(image, stream)
    else:
        _check_size(part.raw_shape[1], part.raw_shape[0], max_pixels)
        pixels = to_grey(np.frombuffer(part.data, part.raw_dtype).reshape(part.raw_shape))
    return np.ascontiguousarray(np.flip(pixels, part.flipped_axes))


def _eight_bits(array: NDArray[Any]) -> Grey:
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if not np.isfinite(high - low):
        raise InputError("an image must hold only finite numbers, got NaN or infinity")
    whole = array.dtype.kind in "iu" or (1 < high < 2**32 and np.array_equal(array, array.round()))
    if low >= 0 and whole:
        spare_bits = max(int(high).bit_length() - 8, 0)
        integers = array if array.dtype.kind in "iu" else array.astype(np.uint32)
        return (integers >> spare_bits).astype(np.uint8)
    if low >= 0:
        low, high = 0, max(high, 1)
    scaled = (array.astype(np.float64) - low) / ((high - low) or 1) * 255
    return scaled.round().astype(np.uint8)
