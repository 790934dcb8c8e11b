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
from irisdex.templates import MAX_BITS, Templates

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

    def require_one_each(self, count: int, kinds: str) -> None:
        """Raise unless this holds one value of these dtype kinds for each template."""
        if self.shape != (count,) and not (count == 1 and self.shape == ()):
            raise InputError(
                f"expected {count} {self.name}, one for each template, got shape {self.shape}"
            )
        if self.dtype.kind not in kinds:
            raise InputError(f"{self.name} cannot have dtype {self.dtype}")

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


def read_bits(stream: BinaryIO, name: str) -> Templates:
    """The codes in a `.npy` file, packed block by block, so that other data is refused at once."""
    with parsing("NumPy file"):
        array = _reader(stream)
        bits = math.prod(array.shape[-2:])
        if len(array.shape) not in (2, 3) or bits > MAX_BITS or array.dtype.kind in "SU":
            raise InputError(
                f"{name} must be 0 and 1 in the shape (n, rows, cols) or (rows, cols), with "
                f"at most {MAX_BITS} bits a template; got {array.dtype} of shape {array.shape}"
            )
        if len(array.shape) == 2 or not math.prod(array.shape):
            return Templates(array.all())
        count, step = array.shape[0], MAX_BITS // bits
        return Templates.concatenate(
            Templates(array.rows(min(step, count - start))) for start in range(0, count, step)
        )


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
