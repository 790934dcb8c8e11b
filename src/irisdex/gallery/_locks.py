"""Locks between the threads of one process, and what makes them safe to fork."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class SharedLock:
    """Many readers or one writer. A waiting writer keeps new readers out."""

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._readers = 0
        self._taken = False

    def __enter__(self) -> None:
        """Hold the lock as a reader."""
        with self._changed:
            while self._taken:
                self._changed.wait()
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._readers -= 1
            if self._taken and not self._readers:
                self._changed.notify_all()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._taken)
            self._taken = True
        try:
            with self._changed:
                self._changed.wait_for(lambda: not self._readers)
            yield
        finally:
            with self._changed:
                self._taken = False
                self._changed.notify_all()


class _Calls(threading.local):
    """Held for every call on any gallery, so that a fork waits for other threads' calls to end.

    A child would otherwise inherit locks that no thread of its own will release, and SQLite's
    belief that it holds file locks which stayed with the parent.
    """

    gate = SharedLock()
    depth = 0

    def __enter__(self) -> None:
        if not self.depth:
            self.gate.__enter__()
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.gate.__exit__()

    def before_fork(self) -> None:
        # A fork from a progress callback cannot wait: the others may be waiting for its call.
        self.closed = None if self.depth else self.gate.exclusive()
        if self.closed:
            self.closed.__enter__()

    def in_parent(self) -> None:
        if self.closed:
            self.closed.__exit__(None, None, None)

    def in_child(self) -> None:
        _Calls.gate = SharedLock()
        if self.depth:
            self.gate.__enter__()


calls = _Calls()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=calls.before_fork, after_in_parent=calls.in_parent, after_in_child=calls.in_child
    )
