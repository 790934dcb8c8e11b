"""The options of a gallery's calls, and their checks."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from irisdex._checks import fraction, whole
from irisdex.errors import InputError
from irisdex.gallery._ids import listing
from irisdex.methods import METHODS

Progress = Callable[[int, int], Any]

CLAIM_RATE = 1e-6  # of false matches, for one claim however many comparisons it takes


class Request(NamedTuple):
    """The options that searches share. `None` stands for the default."""

    threshold: float | None = None
    max_shift: int | None = None
    method: str = "auto"
    threads: int | None = None
    normalise: bool = True
    false_identification_rate: float | None = None
    false_match_rate: float | None = None
    progress: Progress | None = None

    def check(self, methods: Sequence[str] = METHODS) -> Request:
        if not isinstance(self.method, str) or self.method not in methods:
            raise InputError(f"method must be one of {', '.join(methods)}, got {self.method!r:.80}")
        if not flag("normalise", self.normalise) and self.threshold is None:
            raise InputError("normalise=False needs a threshold of your own")
        if self.threshold is not None:
            fraction("threshold", self.threshold)
            if self.has_rate:
                raise InputError("give either a threshold or an error rate, not both")
        if self.has_rate:
            for name in ("false_identification_rate", "false_match_rate"):
                if (rate := getattr(self, name)) is not None and not fraction(name, rate):
                    raise InputError(f"{name} must be above 0, got {rate!r}")
        if self.max_shift is not None:
            whole("max_shift", self.max_shift, 0)
        if self.threads is not None:
            whole("threads", self.threads, 1)
        check_progress(self.progress)
        return self

    @property
    def has_rate(self) -> bool:
        return self.false_identification_rate is not None or self.false_match_rate is not None

    def fixed(self, pinned: float | None) -> float | None:
        """The threshold that applies, unless it is to follow from an error rate."""
        if self.threshold is not None:
            return float(self.threshold)
        return None if self.has_rate else pinned

    def for_claim(self) -> Request:
        """The same, with rates under which a whole claim has the `false_match_rate`."""
        rate = CLAIM_RATE if self.false_match_rate is None else self.false_match_rate
        return self._replace(false_identification_rate=rate, false_match_rate=rate)

    def at(self, threshold: float) -> Request:
        return self._replace(
            threshold=threshold, false_identification_rate=None, false_match_rate=None
        )


def flag(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise InputError(f"{name} must be True or False, got {value!r:.80}")
    return bool(value)


def check_progress(progress: object) -> None:
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function of (done, total), got {progress!r:.80}")


def check_slots(slots: object) -> range:
    if slots is None:
        return range(2**32)
    if not isinstance(slots, range) or slots.step != 1 or slots.start < 0:
        raise InputError(f"slots must be range(start, stop), from 0 up, got {slots!r:.80}")
    return slots


def amount(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise InputError(f"{name} must be a number, 0 or more, got {value!r:.80}")
    return float(value)


def require_enrolled(ids: Iterable[str], enrolled: Container[str]) -> None:
    if unknown := [id for id in dict.fromkeys(ids) if id not in enrolled]:
        raise InputError(f"not in the gallery: {listing(unknown)}")


def stage(progress: Progress | None, before: int, size: int, total: int) -> Progress | None:
    """A callback for a part of some work, which reports to `progress` on the whole."""
    if progress is None:
        return None
    return lambda done, of: progress(before + size * done // max(of, 1), total)
