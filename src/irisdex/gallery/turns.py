"""Letting one writer in at a time, and each in its turn."""

from __future__ import annotations

import functools
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from irisdex.gallery import folders

_P = ParamSpec("_P")
_T = TypeVar("_T")

_POLL_SECONDS = 0.001


class Turns:
    """Two locks make it fair. Whoever is next holds the first while waiting for the second, so a
    writer that has just finished cannot overtake. Both end with their process.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._in_memory: dict[int, tuple[Any, Any]] = {}  # by process: a fork starts afresh

    @contextmanager
    def take(self, timeout: float) -> Iterator[None]:
        deadline = time.monotonic() + timeout
        queue, lock = self._locks(timeout)
        try:
            with folders.reporting(self._folder, "written"):
                try:
                    with queue:
                        if self._folder:
                            lock.timeout = max(deadline - time.monotonic(), 0)
                        lock.acquire()
                except TimeoutError:
                    raise folders.busy(self._folder, timeout) from None
            yield
        finally:
            try:  # noqa: SIM105 - Ctrl-C could strike in `suppress`
                lock.release()
            except RuntimeError:
                pass

    def _locks(self, timeout: float) -> tuple[Any, ...]:
        if self._folder is None:
            return self._in_memory.setdefault(os.getpid(), (threading.RLock(), threading.RLock()))
        from filelock import FileLock  # only now, to keep searches quick to start

        paths = [self._folder / name for name in folders.LOCKS]
        for path in paths:
            folders.touch(path)
        return tuple(FileLock(path, timeout, poll_interval=_POLL_SECONDS) for path in paths)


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
