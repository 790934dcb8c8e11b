"""NumPy's array format, read a block of rows at a time and never unpickled."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from irisdex.errors import InputError
from irisdex.formats.files import file_size, parsing

MAGIC = b"\x93NUMPY"
_BLOCK_BYTES = 1 << 20
_MAX_PICTURE_VALUES = 80_000_000


class ArrayReader:
    """One array in a stream of `size` bytes, refused unless it holds all that it claims."""

    def __init__(self, stream: IO[bytes], size: int, name: str) -> None:
        self._stream, self.name = stream, name
        if npy_format.read_magic(stream) == (1, 0):
            self.shape, self._fortran, self.dtype = npy_format.read_array_header_1_0(stream)
        else:
            self.shape, self._fortran, self.dtype = npy_format.read_array_header_2_0(stream)
        if self.dtype.hasobject:
            raise InputError(
                f"{name} holds pickled Python objects, which irisdex never loads; "
                "save it as a plain array of numbers or strings"
            )
        if self.dtype.kind not in "biufSU" or not self.dtype.itemsize:
            raise InputError(f"{name} must hold numbers or strings, got dtype {self.dtype}")
        claimed, held = math.prod(self.shape) * self.dtype.itemsize, size - stream.tell()
        if claimed != held or min(self.shape, default=0) < 0:
            raise InputError(
                f"{name} is cut off or damaged: shape {self.shape} takes {claimed:,} bytes, "
                f"and it holds {held:,}"
            )
        self._rest: NDArray[Any] | None = None

    def all(self) -> NDArray[Any]:
        return self._read(self.shape[::-1]).T if self._fortran else self._read(self.shape)

    def rows(self, count: int) -> NDArray[Any]:
        """The next `count` rows."""
        if not self._fortran:
            return self._read((count, *self.shape[1:]))
        rest = self.all() if self._rest is None else self._rest
        self._rest = rest[count:]
        return rest[:count]

    def _read(self, shape: tuple[int, ...]) -> NDArray[Any]:
        array = np.empty(shape, self.dtype)
        flat = array.reshape(-1).view(np.uint8)
        for start in range(0, len(flat), _BLOCK_BYTES):
            wanted = min(_BLOCK_BYTES, len(flat) - start)
            block = self._stream.read(wanted)
            if len(block) < wanted:
                raise InputError(f"{self.name} is cut off")
            flat[start : start + wanted] = np.frombuffer(block, np.uint8)  # without the GIL
        return array


def read_array(stream: BinaryIO) -> NDArray[Any]:
    """The array in a `.npy` file."""
    with parsing("NumPy file"):
        return _reader(stream).all()


def is_picture(stream: BinaryIO) -> bool:
    """Whether a `.npy` file has an image's proportions and shades, and not bits, packed or not."""
    with parsing("NumPy file"):
        array = _reader(stream)
        sides = [side for side in array.shape if side > 4]  # the rest are channels
        if array.dtype.kind not in "iuf" or len(sides) != 2 or max(sides) > 3 * min(sides):
            return False
        if math.prod(array.shape) > _MAX_PICTURE_VALUES:
            return False
        rows = np.moveaxis(array.all(), array.shape.index(sides[0]), 0)
        upper, lower = (rows[start : len(rows) - 1 + start : 8].astype("f4") for start in (0, 1))
        return len(np.unique(upper)) > 2 and bool(np.abs(upper - lower).mean() < upper.std() / 2)


def _reader(stream: BinaryIO) -> ArrayReader:
    stream.seek(0)
    return ArrayReader(stream, file_size(stream), "the array")


def write_rows(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any], blocks: Iterable[NDArray[Any]]
) -> None:
    """Write an array from consecutive blocks of its rows."""
    header = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy_format.write_array_header_1_0(stream, header)
    for block in blocks:
        stream.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)
