"""The names, ids and eyes of a template set: one text for each template.

They are normally a NumPy string array, in which every text takes the room of the longest. Where
that would waste much, they are a uint8 array instead: each text in UTF-8, and then the byte 255.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irisdex.errors import InputError
from irisdex.formats.npy import ArrayReader

MAX_TEXT = 16_384

_END = b"\xff"  # which UTF-8 never uses
_BLOCK_BYTES = 1 << 20
_PADDING_A_TEXT, _PADDING_A_SET = 64, 4096  # characters that a string array may waste


def strings(array: NDArray[Any]) -> list[str]:
    """The values of an array of strings, bytes or whole numbers, as text."""
    flat = array.reshape(-1)
    if flat.dtype.kind == "S":
        return [text.decode() for text in flat.tolist()]
    return flat.astype(str, copy=False).tolist()  # type: ignore[no-any-return]


class TextReader:
    """Reads `count` texts in order, a block at a time."""

    def __init__(self, array: ArrayReader, count: int) -> None:
        self._array, self._count = array, count
        self._is_utf8 = array.dtype == np.uint8 and len(array.shape) == 1 and array.shape[0] > count
        self._bytes_left, self._rest = array.shape[0] if self._is_utf8 else 0, b""
        if not self._is_utf8:
            array.require_one_each(count, "SUiu")
        if array.dtype.itemsize > 4 * MAX_TEXT:
            raise InputError(f"{array.name} may have at most {MAX_TEXT} characters each")

    def take(self, count: int) -> list[str]:
        if self._is_utf8:
            return self._take_utf8(count)
        if not self._array.shape:
            return strings(self._array.all())
        step = _BLOCK_BYTES // self._array.dtype.itemsize
        blocks = (self._array.rows(min(step, count - at)) for at in range(0, count, step))
        return [text for block in blocks for text in strings(block)]

    def _take_utf8(self, count: int) -> list[str]:
        texts: list[bytes] = []
        while True:
            *whole, self._rest = self._rest.split(_END, count - len(texts))
            texts += whole
            if len(texts) == count or not self._bytes_left or len(self._rest) > 4 * MAX_TEXT:
                break
            size = min(_BLOCK_BYTES, self._bytes_left)
            self._rest += self._array.rows(size).tobytes()
            self._bytes_left -= size
        self._count -= count
        if len(texts) < count or (not self._count and (self._rest or self._bytes_left)):
            raise InputError(f"{self._array.name} does not hold one text for each template")
        return [text.decode(errors="surrogatepass") for text in texts]


class TextWriter:
    """Gathers texts, and then chooses how to store them."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._batches: list[bytes] = []
        self._count = self._longest = self.characters = 0

    def add(self, texts: Sequence[str], count: int) -> None:
        if isinstance(texts, str) or len(texts) != count:
            raise InputError(f"expected a list of {count} {self._name}, one for each template")
        for text in texts:
            # NumPy would drop a trailing NUL, and so change the text.
            if not isinstance(text, str) or len(text) > MAX_TEXT or text.endswith("\0"):
                raise InputError(
                    f"{self._name} must be strings of at most {MAX_TEXT} characters that do not "
                    f"end in NUL, got {text!r:.80}"
                )
        self._batches.append(b"".join(text.encode(errors="surrogatepass") + _END for text in texts))
        self._count += count
        self._longest = max(self._longest, max(map(len, texts), default=0))
        self.characters += sum(map(len, texts))

    def array(self) -> tuple[tuple[int], np.dtype[Any], Iterator[NDArray[Any]]]:
        """The shape and dtype to store, and the array in blocks."""
        padding = self._longest * self._count - self.characters
        if padding > _PADDING_A_TEXT * self._count + _PADDING_A_SET:
            blocks = (np.frombuffer(batch, np.uint8) for batch in self._batches)
            return (sum(map(len, self._batches)),), np.dtype(np.uint8), blocks
        dtype = np.dtype(f"U{max(self._longest, 1)}")
        return (self._count,), dtype, (_padded(batch, dtype) for batch in self._batches)


def _padded(batch: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.array([text.decode(errors="surrogatepass") for text in batch.split(_END)[:-1]], dtype)
