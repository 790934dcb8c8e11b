"""Letting one writer in at a time, and each in its turn."""

from __future__ import annotations

import functools
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import FileIO
from pathlib import Path
from threading import RLock
from typing import ParamSpec, TypeVar
from weakref import WeakSet

from irisdex.gallery.storage import folders

_P = ParamSpec("_P")
_T = TypeVar("_T")

_POLL_SECONDS = 0.001


class Turns:
    """Two locks make it fair. Whoever is next holds the first while waiting for the second, so a
    writer that has just finished cannot overtake. Both end with their process.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._locks: dict[int, tuple[RLock, RLock]] = {}  # by process: a fork starts afresh

    def take(self, timeout: float) -> AbstractContextManager[None]:
        return self._in_memory() if self._folder is None else _on_disk(self._folder, timeout)

    @contextmanager
    def _in_memory(self) -> Iterator[None]:
        queue, turn = self._locks.setdefault(os.getpid(), (RLock(), RLock()))
        try:
            with queue:
                turn.acquire()
            yield
        finally:
            try:  # noqa: SIM105 - Ctrl-C could strike in `suppress`
                turn.release()
            except RuntimeError:
                pass


@contextmanager
def _on_disk(folder: Path, timeout: float) -> Iterator[None]:
    # Not FileLock: Ctrl-C can leave its own bookkeeping locked, while a file always closes.
    # `lock_descriptor` has no timeout, hence the loop, and does not see a fork, hence the hook.
    from filelock import lock_descriptor

    deadline = time.monotonic() + timeout
    with _opened(folder / folders.LOCKS[1]) as turn:
        with _opened(folder / folders.LOCKS[0]) as queue, folders.reporting(folder, "locked"):
            for file in (queue, turn):
                while not lock_descriptor(file.fileno(), blocking=False):
                    if time.monotonic() >= deadline:
                        raise folders.busy(folder, timeout)
                    time.sleep(_POLL_SECONDS)
        yield


@contextmanager
def _opened(path: Path) -> Iterator[FileIO]:
    from filelock import unlock_descriptor

    folders.touch(path)
    with folders.reporting(path, "written"):
        file = FileIO(path, "r+")
    with file:
        _files.add(file)
        try:
            yield file
        finally:
            with suppress(OSError, ValueError):  # it was never locked, or a fork has closed it
                unlock_descriptor(file.fileno())


def _close_inherited() -> None:
    """Or a child would keep its parent's lock after the parent was killed."""
    for file in _files:
        file.close()


_files = WeakSet[FileIO]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


def interruptible(call: Callable[_P, _T]) -> Callable[_P, _T]:
    """For a function that takes a turn: Ctrl-C ends it, even while it is being taken or given up.

    Only the traceback refers to such a turn, but a notebook or a prompt keeps the last traceback.
    """

    @functools.wraps(call)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return call(*args, **kwargs)
        except KeyboardInterrupt as error:
            traceback.clear_frames(error.__traceback__)
            raise

    return guarded
