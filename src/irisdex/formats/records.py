"""Iris records: files that hold images with their eye labels, often beside other biometrics."""

from __future__ import annotations

from typing import BinaryIO

from irisdex.formats import iso
from irisdex.formats.files import MAX_FILE_BYTES, read_all
from irisdex.formats.stored import StoredImage


def is_record(stream: BinaryIO) -> bool:
    stream.seek(0)
    return stream.read(4) == iso.MAGIC


def stored_images(stream: BinaryIO) -> list[StoredImage]:
    return iso.stored_images(read_all(stream, MAX_FILE_BYTES, "an image record"))
