"""Iris records: files that hold images with their eye labels, often beside other biometrics."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import islice
from typing import BinaryIO

from irisdex.errors import InputError
from irisdex.formats import ansi_nist, cbeff, iso, iso39794, passport, xml_tree
from irisdex.formats.decoding import MAX_IMAGES
from irisdex.formats.files import MAX_FILE_BYTES, check_size, first_character, read_all
from irisdex.formats.stored import NoIrisInRecordError, StoredImage

MAX_XML_BYTES = 256 << 20

_HEAD_BYTES = 256
_BINARY_READERS = (
    (iso.START, iso.stored_images),
    (iso39794.START, iso39794.stored_images),
    (passport.START, passport.stored_images),
    (ansi_nist.START, ansi_nist.stored_images),
)
_XML_ROOTS = (cbeff.ROOT, ansi_nist.XML_ROOT)


def is_record(stream: BinaryIO) -> bool:
    """Whether a file starts as a record does."""
    if _binary_reader(stream):
        return True
    stream.seek(0)
    return first_character(stream.read(_HEAD_BYTES)) == b"<" and (
        xml_tree.root_name(stream) in _XML_ROOTS
    )


def stored_images(stream: BinaryIO) -> list[StoredImage]:
    """The iris images of a file that `is_record`."""
    if read := _binary_reader(stream):
        return _required(read(read_all(stream, MAX_FILE_BYTES, "an iris record")))
    check_size(stream, MAX_XML_BYTES, "an XML file")
    root = xml_tree.parse(stream)
    is_nist = root.tag == ansi_nist.XML_ROOT
    return _required(ansi_nist.xml_images(root) if is_nist else cbeff.stored_images(root))


def cbeff_images(stream: BinaryIO) -> list[StoredImage]:
    """Like `stored_images`, but any other kind of file raises `NotCbeffError`."""
    try:
        check_size(stream, MAX_XML_BYTES, "an XML file")
        root = xml_tree.parse(stream)
    except InputError as error:
        raise cbeff.NotCbeffError(str(error)) from error
    return _required(cbeff.stored_images(root))


def _binary_reader(stream: BinaryIO) -> Callable[[bytes], Iterable[StoredImage]] | None:
    stream.seek(0)
    head = stream.read(_HEAD_BYTES)
    return next((read for start, read in _BINARY_READERS if start.match(head)), None)


def _required(found: Iterable[StoredImage]) -> list[StoredImage]:
    images = list(islice(found, MAX_IMAGES + 1))
    if len(images) > MAX_IMAGES:
        raise InputError(f"a record may hold at most {MAX_IMAGES} images")
    if not images:
        raise NoIrisInRecordError("the record holds no image of an iris")
    return images
