"""The folder of a sharded gallery, and the one small file that says what state it is in.

A change is first written to `work`, one file for each shard that it touches. Replacing the
register, with those shards' revisions raised, then commits all of it at once. Whoever next uses
a shard that is behind its revision applies the file.
"""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from irisdex.errors import DamagedGalleryError, GalleryError, InputError
from irisdex.formats.files import writing
from irisdex.gallery.folders import LOCK, create_private, make_folder, reporting

FORMAT = 1
MAX_SHARDS = 1024
REGISTER, WORK = "register.json", "work"


@dataclass(frozen=True)
class Register:
    """What is true of the whole gallery. `revisions` counts each shard's changes."""

    identity: str
    revisions: tuple[int, ...]
    shape: tuple[int, int] | None = None
    encoder: str | None = None
    max_shift: int | None = None
    pinned: float | None = None

    @classmethod
    def new(cls, shards: int) -> Register:
        return cls(os.urandom(16).hex(), (0,) * shards)

    @classmethod
    def read(cls, folder: Path) -> Register:
        if not (folder / REGISTER).is_file():
            cause = f"it has no {REGISTER}" if folder.is_dir() else "there is no such folder"
            raise GalleryError(f"{folder}: not a sharded gallery: {cause}")
        fields = read_record(folder / REGISTER)
        fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        return cls(**fields)

    def write(self, folder: Path) -> None:
        """Also gives a new folder its lock and its place for work."""
        with reporting(folder, "written"):
            make_folder(folder / WORK)
            if not (folder / LOCK).exists():
                make_lock(folder / LOCK)
        write_record(folder / REGISTER, asdict(self))

    def group(self, ids: Sequence[str]) -> dict[int, list[int]]:
        """The positions of `ids` by shard. An id alone decides its shard."""
        groups: dict[int, list[int]] = {}
        for at, id in enumerate(ids):
            digest = hashlib.blake2s(id.encode(), digest_size=8).digest()
            groups.setdefault(int.from_bytes(digest) % len(self.revisions), []).append(at)
        return groups


def read_record(path: Path) -> dict[str, Any]:
    """What `write_record` wrote, or an error."""
    with reporting(path, "read"):
        text = path.read_bytes()
    try:
        record = json.loads(text)
        if record["format"] > FORMAT:
            raise GalleryError(
                f"{path}: has the newer format {record['format']}, and this version of irisdex "
                f"reads format {FORMAT}: upgrade irisdex"
            )
        if record["format"] == FORMAT and record["crc"] == _crc(record["fields"]):
            return dict(record["fields"])
    except (ValueError, KeyError, TypeError):
        pass
    raise DamagedGalleryError(f"{path}: damaged: it fails its checksum")


def write_record(path: Path, fields: dict[str, Any]) -> None:
    """Replace a checksummed JSON file, durably."""
    with storing(), writing(path) as stream:
        record = {"format": FORMAT, "crc": _crc(fields), "fields": fields}
        stream.write(json.dumps(record).encode() + b"\n")


@contextmanager
def storing() -> Iterator[None]:
    """The gallery's own files are not the caller's input."""
    try:
        yield
    except InputError as error:
        raise GalleryError(str(error)) from error


def clear_work(folder: Path) -> None:
    """For a writer, once no shard is behind. What is left is stale, and may hold ids or codes."""
    with reporting(folder / WORK, "cleared"):
        for path in (folder / WORK).iterdir():
            path.unlink(missing_ok=True)


def make_lock(path: Path) -> None:
    os.close(create_private(path, os.O_WRONLY))


def _crc(fields: object) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
