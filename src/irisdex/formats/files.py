"""Opening files to read, and writing them whole or not at all."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from irisdex.errors import InputError

FilePath = str | os.PathLike[str]


def as_path(path: object) -> Path:
    """`path` as a `Path`, if it can name a file."""
    if not isinstance(path, (str, os.PathLike)) or not os.fspath(path) or "\0" in str(path):
        raise InputError(f"expected the path of a file, got {path!r:.80}")
    return Path(os.fsdecode(path))


@contextmanager
def reading(path: FilePath) -> Iterator[BinaryIO]:
    """Open a regular, non-empty file. Errors raised meanwhile get its name in front."""
    file = as_path(path)
    try:
        status = file.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError("is a folder, expected a file")
        if not stat.S_ISREG(status.st_mode):
            raise InputError("is not a regular file")
        if not status.st_size:
            raise InputError("the file is empty")
        with file.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except (InputError, UnicodeEncodeError) as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Report a library's failure as damage to `what`.

    Decoders raise nearly any exception type on bad bytes, so all are taken.
    """
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"the {what} does not fit in memory") from error
    except Exception as error:
        cause = str(error) or type(error).__name__
        raise InputError(f"the {what} is cut off or damaged ({cause:.200})") from error


def file_size(stream: BinaryIO) -> int:
    return os.fstat(stream.fileno()).st_size


def read_all(stream: BinaryIO, limit: int, what: str) -> bytes:
    """The whole file, unless it is longer than `limit` bytes."""
    if (size := file_size(stream)) > limit:
        raise InputError(f"{what} may have at most {limit:,} bytes, got {size:,}")
    stream.seek(0)
    return stream.read()


def make_folder(path: FilePath) -> Path:
    """Create a folder for results, with those above it, unless it is there."""
    folder = as_path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be made a folder: {error.strerror or error}") from error
    return folder


@contextmanager
def writing(path: FilePath) -> Iterator[BinaryIO]:
    """Write a file that only its owner can read. It appears complete and synced, or not at all."""
    target = Path(os.path.realpath(as_path(path)))
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: cannot be written: it is not a regular file")
        descriptor, draft = tempfile.mkstemp(".part", ".irisdex-", target.parent)
        try:
            with os.fdopen(descriptor, "wb") as stream:
                yield stream
                stream.flush()
                os.fsync(descriptor)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error
