"""Locks between the threads of one process, and what makes them safe from fork and Ctrl-C.

Python can raise `KeyboardInterrupt` at the start of any function, even one that would release a
lock. So a hold is a token, whose release can be repeated, and is always tried twice.
"""

from __future__ import annotations

import functools
import os
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


class SharedLock:
    """Many readers or one writer. A waiting writer keeps new readers out."""

    def __init__(self) -> None:
        self.reset(set())

    def reset(self, readers: set[object]) -> None:
        self._mutex = threading.RLock()  # taken directly: a Condition's own wrapper is Python
        self._changed = threading.Condition(self._mutex)
        self.readers = readers
        self._writer: object = None

    @contextmanager
    def shared(self, token: object) -> Iterator[None]:
        """Hold the lock as a reader, under a `token` that no other holder has."""
        try:
            try:
                with self._mutex:
                    while self._writer is not None:
                        self._changed.wait()
                    self.readers.add(token)
                yield
            finally:
                self._release(token)
        except BaseException:
            self._recover(token)
            raise

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        token = object()
        try:
            try:
                with self._mutex:
                    self._changed.wait_for(lambda: self._writer is None)
                    self._writer = token
                    self._changed.wait_for(lambda: not self.readers)
                yield
            finally:
                self._release(token)
        except BaseException:
            self._recover(token)
            raise

    def _recover(self, token: object) -> None:
        # Newer Pythons can be interrupted between taking a mutex and entering its `with` block.
        # An RLock lets only its holder release it, so trying cannot free another thread's.
        with suppress(RuntimeError):
            self._mutex.release()
        self._release(token)

    def _release(self, token: object) -> None:
        with self._mutex:
            self.readers.discard(token)
            if self._writer is not None and (self._writer is token or not self.readers):
                self._changed.notify_all()
                if self._writer is token:
                    self._writer = None


def interruptible(call: Callable[_P, _T]) -> Callable[_P, _T]:
    """For a function that opens a session: Ctrl-C leaves none of its locks held."""

    @functools.wraps(call)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return call(*args, **kwargs)
        except BaseException as error:
            let_go(error)
            raise

    return guarded


def let_go(error: BaseException) -> None:
    """End the `with` blocks that an interrupt caught while they were being entered or left.

    Only the traceback refers to those, but a notebook or a prompt keeps the last traceback.
    """
    if not isinstance(error, Exception):
        traceback.clear_frames(error.__traceback__)


class _Calls(threading.local):
    """Held for every call on any gallery, so that a fork waits for other threads' calls to end.

    A child would otherwise inherit locks that no thread of its own will release, and SQLite's
    belief that it holds file locks which stayed with the parent.
    """

    gate = SharedLock()

    def __init__(self) -> None:
        self.token, self.closed = object(), ExitStack()

    def __call__(self) -> AbstractContextManager[None]:
        return nullcontext() if self.token in self.gate.readers else self.gate.shared(self.token)

    def before_fork(self) -> None:
        # A fork from a progress callback cannot wait: the others may be waiting for its call.
        if self.token not in self.gate.readers:
            self.closed.enter_context(self.gate.exclusive())

    def in_parent(self) -> None:
        self.closed.close()

    def in_child(self) -> None:
        self.gate.reset(self.gate.readers & {self.token})
        self.closed.close()


calls = _Calls()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=calls.before_fork, after_in_parent=calls.in_parent, after_in_child=calls.in_child
    )
