"""What may be a person's id, and the 64-bit key that stands for it in the C index."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from irisdex.errors import InputError

Keys = NDArray[np.uint64]

MAX_LENGTH = 16_384
_CHUNK = 65_536


def check_ids(ids: str | Iterable[str]) -> list[str]:
    """`ids` as a list, if each is a string that a gallery can store. A lone string is one id."""
    items: list[Any]
    if isinstance(ids, str):
        items = [ids]
    elif isinstance(ids, np.ndarray):
        items = np.atleast_1d(ids).tolist()
    elif isinstance(ids, Iterable) and not isinstance(ids, (bytes, bytearray)):
        items = ids if type(ids) is list else list(ids)
    else:
        raise InputError(f"ids must be strings, got {ids!r:.80}")
    for start in range(0, len(items), _CHUNK):
        chunk = items[start : start + _CHUNK]
        if not are_ids(chunk):
            at = next(at for at, item in enumerate(chunk) if not are_ids([item]))
            raise InputError(
                f"an id must be a string of 1 to {MAX_LENGTH} Unicode characters without NUL, "
                f"got {chunk[at]!r:.80} at position {start + at}"
            )
    return items


def check_id(id: str) -> str:
    return check_ids([id])[0]


def are_ids(items: Sequence[Any]) -> bool:
    try:
        joined = "".join(items).encode()
    except (TypeError, UnicodeEncodeError):
        return False
    return b"\0" not in joined and all(items) and max(map(len, items)) <= MAX_LENGTH


def check_names(names: Sequence[str]) -> None:
    if "\0" in "".join(names) or max(map(len, names), default=0) > MAX_LENGTH:
        raise InputError(f"a template's name may have at most {MAX_LENGTH} characters, and no NUL")


def keys_of(ids: Sequence[str], salt: str | None) -> Keys:
    """Each id's key.

    A stored gallery has a `salt`, so that nobody can choose two ids with one key. Without it the
    keys last only as long as this process, and Python's own randomised hash serves.
    """
    if salt is None:
        return np.fromiter(map(hash, ids), np.int64, len(ids)).view(np.uint64)
    fresh = hashlib.blake2s(bytes.fromhex(salt), digest_size=8).copy
    digests, last, digest = bytearray(), None, b""
    for id in ids:
        if id != last:  # a person's templates mostly come together
            state, last = fresh(), id
            state.update(id.encode(errors="surrogatepass"))
            digest = state.digest()
        digests += digest
    return np.frombuffer(digests, "<u8").astype(np.uint64, copy=False)


def tags_of(keys: Keys) -> list[int]:
    """The upper half of each key, by which the catalogue finds a person's rows."""
    tags: list[int] = (keys >> np.uint64(32)).tolist()
    return tags


def listing(texts: Sequence[str]) -> str:
    """The first few of `texts`, quoted, for a message."""
    shown = ", ".join(f"{text!r:.80}" for text in texts[:20])
    return shown if len(texts) <= 20 else f"{shown} and {len(texts) - 20:,} more"
