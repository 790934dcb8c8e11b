"""The folder of a sharded gallery, and the one small file that says what state it is in.

A change is first written to `work`, in a part for each shard that it touches. Replacing the
register, with those shards' revisions raised, then commits all of it at once. Whoever next uses
a shard that is behind its revision applies its part.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from irisdex.errors import DamagedGalleryError, GalleryError, InputError
from irisdex.formats.files import writing
from irisdex.gallery.storage.folders import LOCK, create_private, make_folder, reporting

FORMAT = 2
MAX_SHARDS = 1024
REGISTER, REGISTER_COPY, WORK = "register.json", "register-copy.json", "work"

_SHARD_FOLDERS = re.compile("shards(-[0-9a-f]{32})?")


@dataclass(frozen=True)
class Register:
    """What is true of the whole gallery."""

    identity: str
    #: How many changes each shard has had.
    revisions: tuple[int, ...]
    shape: tuple[int, int] | None = None
    encoder: str | None = None
    pinned: float | None = None
    keeps_images: bool = False
    #: How often a person has gone from one shard to another.
    moves: int = 0
    #: The name of the folder that holds the shards.
    shards: str = "shards"
    #: Shared by a gallery and its backups, which know each other's erasures. None in format 1.
    lineage: str | None = None
    format: int = FORMAT

    @classmethod
    def new(cls, shards: int, keeps_images: bool = False) -> Register:
        return cls(_token(), (0,) * shards, keeps_images=keeps_images, lineage=_token())

    def for_copy(self) -> Register:
        return replace(self, identity=_token(), shards="shards")

    @classmethod
    def read(cls, folder: Path, salvage: bool = False) -> Register:
        """Only `salvage` turns to the copy, which a crash can leave one change behind."""
        if not (folder / REGISTER).is_file():
            cause = f"it has no {REGISTER}" if folder.is_dir() else "there is no such folder"
            raise GalleryError(f"{folder}: not a sharded gallery: {cause}")
        try:
            fields = read_record(folder / REGISTER)
        except DamagedGalleryError:
            if not (salvage and (folder / REGISTER_COPY).exists()):
                raise
            fields = read_record(folder / REGISTER_COPY)
        fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        fields.pop("max_shift", None)  # in format 1, where it could be too wide; the shards know
        fields.setdefault("format", 1)
        return cls(**fields)

    def write(self, folder: Path) -> None:
        """Also gives a new folder its lock and its place for work."""
        with reporting(folder, "written"):
            make_folder(folder / WORK)
            if not (folder / LOCK).exists():
                make_lock(folder / LOCK)
        for name in (REGISTER, REGISTER_COPY):
            write_record(folder / name, asdict(self) | {"format": FORMAT})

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
                f"reads up to format {FORMAT}: upgrade irisdex"
            )
        if record["format"] >= 1 and record["crc"] == _crc(record["fields"]):
            return dict(record["fields"])
    except (ValueError, KeyError, TypeError):
        pass
    raise DamagedGalleryError(f"{path}: damaged: it fails its checksum")


def damage_in(*paths: Path) -> list[str]:
    """What is wrong with those of these records that exist."""
    problems = []
    for path in filter(Path.exists, paths):
        try:
            read_record(path)
        except DamagedGalleryError:
            problems.append(f"{path.name} fails its checksum")
    return problems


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


def shard_folders(folder: Path) -> list[Path]:
    """The register names one. An interrupted `restore` may have left another."""
    with reporting(folder, "read"):
        return [path for path in folder.iterdir() if _SHARD_FOLDERS.fullmatch(path.name)]


def clear_other_shards(folder: Path, register: Register) -> None:
    for path in shard_folders(folder):
        if path.name != register.shards:
            with reporting(path, "removed"):
                shutil.rmtree(path)


def make_lock(path: Path) -> None:
    os.close(create_private(path, os.O_WRONLY))


def _token() -> str:
    return os.urandom(16).hex()


def _crc(fields: object) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
