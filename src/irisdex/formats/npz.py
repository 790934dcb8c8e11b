"""NumPy's `.npz` format: a zip file of arrays, none of which may claim more than it holds."""

from __future__ import annotations

import zipfile
from contextlib import ExitStack
from functools import partial
from typing import BinaryIO

from irisdex.errors import InputError
from irisdex.formats.files import file_size
from irisdex.formats.npy import ArrayReader

MAGIC = b"PK"

_MAX_DEFLATE_RATIO = 1032
_MAX_DIRECTORY_BYTES = 1 << 17  # about a thousand arrays
_END_OF_DIRECTORY, _END_WITHIN = b"PK\x05\x06", 22 + 0xFFFF


class Archive:
    """The arrays of a file, which stay open for as long as `stack`."""

    def __init__(self, stream: BinaryIO, stack: ExitStack) -> None:
        self._stack, self._size = stack, file_size(stream)
        self._refuse_long_directory(stream)
        self._zip = stack.enter_context(zipfile.ZipFile(stream))
        self.members = {info.filename.removesuffix(".npy"): info for info in self._zip.infolist()}

    def array(self, name: str) -> ArrayReader:
        info = self.members[name]
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{name} must be stored or deflated, as NumPy writes it")
        ratio = _MAX_DEFLATE_RATIO if info.compress_type == zipfile.ZIP_DEFLATED else 1
        if info.compress_size > self._size or info.file_size > info.compress_size * ratio:
            raise InputError(f"{name} claims {info.file_size:,} bytes, more than the file holds")
        return ArrayReader(self._stack.enter_context(self._zip.open(info)), info.file_size, name)

    def verify(self, name: str) -> None:
        """Read an array through, so that `zipfile` compares its checksum."""
        with self._zip.open(self.members[name]) as member:
            held = sum(map(len, iter(partial(member.read, 1 << 20), b"")))
        if held != self.members[name].file_size:
            raise InputError(f"{name} claims more bytes than the {held:,} that it holds")

    def _refuse_long_directory(self, stream: BinaryIO) -> None:
        """`zipfile` would first build an object for each of a million members."""
        stream.seek(max(self._size - _END_WITHIN, 0))
        _, found, end = stream.read().rpartition(_END_OF_DIRECTORY)
        directory_bytes = int.from_bytes(end[8:12], "little")
        if found and _MAX_DIRECTORY_BYTES < directory_bytes < 0xFFFFFFFF:
            raise InputError("not a template set: it is a zip file of very many members")
