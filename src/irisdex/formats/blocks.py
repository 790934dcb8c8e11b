"""A biometric data block: what CBEFF XML and passports wrap, beside a header that describes it."""

from __future__ import annotations

from irisdex.errors import InputError
from irisdex.formats import iso, iso39794
from irisdex.formats.stored import StoredImage, UnreadableImageError

# Finger images, minutiae and faces, in the series 19794 and then 39794.
_OTHER_MODALITIES = (b"FIR\0", b"FMR\0", b"FAC\0", b"\x62", b"\x64", b"\x65")


def is_iris_record(block: bytes) -> bool:
    return block.startswith(iso.MAGIC) or bool(iso39794.START.match(block))


def iris_images(block: bytes, eye: str | None) -> list[StoredImage]:
    """The images in a block whose header says that it shows an iris, and perhaps which."""
    if not block or block.startswith(_OTHER_MODALITIES):
        return []
    if not is_iris_record(block):
        return [StoredImage(eye, block)]  # some systems wrap a bare image file
    read = iso.stored_images if block.startswith(iso.MAGIC) else iso39794.stored_images
    try:
        return with_eye(read(block), eye)
    except InputError as error:
        raise UnreadableImageError(str(error)) from error


def with_eye(images: list[StoredImage], eye: str | None) -> list[StoredImage]:
    """With the header's eye. Where the header and a lone image disagree, neither is trusted."""
    if eye is None or len({image.eye for image in images} - {None}) == 2:
        return images
    return [image._replace(eye=eye if image.eye in (None, eye) else None) for image in images]
