"""Templates of open-iris: its JSON, its dictionaries and its `IrisTemplate` objects."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irisdex.errors import InputError
from irisdex.templates import Templates

ENCODER = "open-iris"
MAX_SHIFT = 15

_DEFAULT_VERSION = "v0.1"
_SERIALISED_SHAPE = (16, 256, 2, 2)  # rows, columns, filters, real and imaginary part
_EYES = {"left": "L", "right": "R"}


def is_template(value: object) -> bool:
    """Whether `value` is meant as an open-iris template in memory, or a list of them."""
    first = value[0] if isinstance(value, (list, tuple)) and value else value
    return isinstance(first, Mapping) or hasattr(first, "iris_codes")


def is_json(head: bytes) -> bool:
    """Whether a file that starts with `head` is JSON, in any Unicode encoding."""
    return head.decode(json.detect_encoding(head), "ignore").lstrip().startswith(("{", "["))


def read(data: bytes) -> Templates:
    """The templates in a JSON file's bytes."""
    try:
        document = json.loads(data, object_pairs_hook=_without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON, or cut off ({error})") from error
    return convert(document)


def convert(value: object) -> Templates:
    """A template, a pipeline's output or a list of either, with one row for each filter part."""
    items = value if isinstance(value, (list, tuple)) else [value]
    return Templates.concatenate([_one(item) for item in items])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    for key, value in pairs:
        if fields[key] is not value and fields[key] != value:
            raise InputError(f"the key {key!r:.80} stands twice, with different values")
    return fields


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _one(item: object) -> Templates:
    template = item
    if isinstance(item, Mapping) and "iris_template" in item:
        template = item["iris_template"]
        if template is None:
            cause = _field(item.get("error"), "message") or "no cause is recorded"
            raise InputError(f"open-iris made no template from this image: {cause!s:.200}")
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
        parts = [np.asarray(part) for part in value]
        # In the serialised layout the first axis is the row, and the long axis comes next.
        if parts and parts[0].ndim == 3 and parts[0].shape[0] > parts[0].shape[1]:
            return list(np.moveaxis(np.stack(parts), 2, 0))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be base64 text or a list of arrays ({error})") from error
    return parts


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
