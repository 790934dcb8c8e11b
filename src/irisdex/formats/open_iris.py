"""Templates of open-iris: its JSON, its dictionaries and its `IrisTemplate` objects."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from contextlib import closing
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from irisdex.errors import InputError
from irisdex.formats import json_items
from irisdex.formats.files import first_character
from irisdex.templates import Templates

ENCODER = "open-iris"
MAX_SHIFT = 15
MAX_TEMPLATES = 100_000

_DEFAULT_VERSION = "v0.1"
_SERIALISED_SHAPE = (16, 256, 2, 2)  # rows, columns, filters, real and imaginary part
_EYES = {"left": "L", "right": "R"}


def is_template(value: object) -> bool:
    """Whether `value` is meant as an open-iris template in memory, or a list of them."""
    first = value[0] if isinstance(value, (list, tuple)) and value else value
    return isinstance(first, Mapping) or any(
        hasattr(first, name) for name in ("iris_codes", "iris_template")
    )


def is_json(head: bytes) -> bool:
    """Whether a file that starts with `head` is JSON, in any Unicode encoding."""
    return first_character(head) in (b"{", b"[")


def read(stream: BinaryIO) -> Templates:
    """The templates in a JSON file."""
    with closing(json_items.items(stream)) as items:
        templates = [_one(item) for item in islice(items, MAX_TEMPLATES + 1)]
    if len(templates) > MAX_TEMPLATES:
        raise InputError(f"a JSON file may hold at most {MAX_TEMPLATES:,} templates")
    return Templates.concatenate(templates)


def convert(value: object) -> Templates:
    """A template, a pipeline's output or a list of either, with one row for each filter part."""
    items = value if isinstance(value, (list, tuple)) else [value]
    return Templates.concatenate([_one(item) for item in items])


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _one(item: object) -> Templates:
    is_output = (
        "iris_template" in item if isinstance(item, Mapping) else hasattr(item, "iris_template")
    )
    template, error = _field(item, "iris_template") if is_output else item, _field(item, "error")
    cause = (
        _field(error, "message") or _field(error, "error_type") or error or "no cause is recorded"
    )
    if is_output and template is None:
        raise InputError(f"open-iris made no template from this image: {cause!s:.200}")
    if error:  # a check that fails after the encoding leaves the template in the output
        raise InputError(f"open-iris rejected this template with an error: {cause!s:.200}")
    codes, masks = (_rows(name, _field(template, name)) for name in ("iris_codes", "mask_codes"))
    version = _field(template, "iris_code_version") or _DEFAULT_VERSION
    if not isinstance(version, str):
        raise InputError(f"iris_code_version must be a string such as 'v0.1', got {version!r:.80}")
    eye = _EYES.get(str(_field(_field(item, "metadata"), "eye_side")).lower())
    encoder = f"{ENCODER}/{version.strip():.80}"
    return Templates(codes, masks, eyes=eye, encoder=encoder, max_shift=MAX_SHIFT)


def _rows(name: str, value: Any) -> NDArray[Any]:
    if value is None:
        raise InputError(f"not an open-iris template: it has no {name}")
    filters = _filters(
        name, _deserialised(name, value) if isinstance(value, (str, bytes)) else value
    )
    shapes = [part.shape for part in filters]
    if not shapes or any(len(s) != 3 or s[1:] != (*shapes[0][1:2], 2) or 0 in s for s in shapes):
        raise InputError(
            f"{name} must hold one (rows, cols, 2) array a filter, all of one width, "
            f"got shapes {shapes!s:.200}"
        )
    return np.concatenate([part.swapaxes(1, 2).reshape(-1, part.shape[1]) for part in filters])


def _filters(name: str, value: Any) -> list[NDArray[Any]]:
    try:
        parts = [_numbers(part) for part in value]
        # In the serialised layout the first axis is the row, and the long axis comes next.
        if parts and parts[0].ndim == 3 and parts[0].shape[0] > parts[0].shape[1]:
            return list(np.moveaxis(np.stack(parts), 2, 0))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be base64 text or a list of arrays ({error})") from error
    return parts


def _numbers(part: Any) -> NDArray[Any]:
    """Left to choose a dtype, NumPy would give every string in a list the room of the longest."""
    return np.asarray(part, np.float64 if isinstance(part, (list, tuple)) else None)


def _deserialised(name: str, text: str | bytes) -> NDArray[np.uint8]:
    try:
        packed = base64.b64decode(text[:0].join(text.split()), validate=True)  # type: ignore[arg-type]
    except ValueError as error:
        raise InputError(f"{name} is not valid base64 ({error})") from error
    bits = np.unpackbits(np.frombuffer(packed, np.uint8))
    if bits.size != np.prod(_SERIALISED_SHAPE):
        raise InputError(
            f"{name} must hold the default pipeline's 16,384 bits, got {bits.size:,}; the text "
            "does not record another shape, so load such templates from their arrays"
        )
    return bits.reshape(_SERIALISED_SHAPE)
