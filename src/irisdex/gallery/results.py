"""What a gallery's calls return."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from irisdex.errors import PositionError, UnusableTemplateError
from irisdex.templates import Templates


class Capture(NamedTuple):
    """One stored template. It keeps its `slot` until it is removed."""

    id: str
    slot: int
    eye: str | None
    name: str | None


class Match(NamedTuple):
    """A person's best template for a probe.

    Attributes
    ----------
    score, shift : the lowest score, and the shift of the probe that gives it
    distance, overlap : at that shift, the share of differing bits among `overlap` usable ones
    eye, name, slot : of the stored template
    probe : the probe's position in its batch
    """

    id: str
    score: float
    shift: int
    distance: float
    overlap: int
    eye: str | None
    name: str | None
    slot: int
    probe: int

    @property
    def capture(self) -> Capture:
        """The stored template."""
        return Capture(self.id, self.slot, self.eye, self.name)


def best_first(matches: Iterable[Match], k: int | None) -> list[Match]:
    """The best match of each of the `k` best people."""
    best: dict[str, Match] = {}
    for match in sorted(matches, key=lambda match: (match.score, abs(match.shift), match.id)):
        best.setdefault(match.id, match)
    return list(best.values())[:k]


class Results(Sequence[list[Match]]):
    """The matches of each probe, best first.

    Reading an unusable probe's matches raises `UnusableTemplateError`.

    Attributes
    ----------
    errors : dict of an unusable probe's position to the reason
    threshold : the highest score that counted as a match
    work : bits compared, as a share of an exact search's
    """

    def __init__(
        self,
        matches: Sequence[list[Match]],
        errors: Mapping[int, str],
        threshold: float,
        work: float,
    ) -> None:
        self._matches = matches
        self.errors = dict(errors)
        self.threshold = threshold
        self.work = work

    def __len__(self) -> int:
        return len(self._matches)

    @overload
    def __getitem__(self, key: int) -> list[Match]: ...
    @overload
    def __getitem__(self, key: slice) -> list[list[Match]]: ...
    def __getitem__(self, key: int | slice) -> list[Match] | list[list[Match]]:
        try:
            at = range(len(self._matches))[key]
        except (IndexError, TypeError):
            raise PositionError(
                f"cannot take {key!r} from results for {len(self)} probes"
            ) from None
        if isinstance(at, range):
            return [self[i] for i in at]
        if at in self.errors:
            raise UnusableTemplateError(f"probe {at} is unusable: {self.errors[at]}")
        return self._matches[at]

    def __iter__(self) -> Iterator[list[Match]]:
        return (self[at] for at in range(len(self)))

    def __eq__(self, other: object) -> bool:
        """Whether the matches, errors and threshold are the same, however much work they took."""
        if not isinstance(other, Results):
            return NotImplemented
        return (self.threshold, self.errors, len(self)) == (
            other.threshold,
            other.errors,
            len(other),
        ) and all(self[at] == other[at] for at in range(len(self)) if at not in self.errors)

    def __repr__(self) -> str:
        unusable = f", {len(self.errors)} unusable" if self.errors else ""
        return f"<Results: {len(self)} probes{unusable}, threshold {self.threshold:.4f}>"


@dataclass(frozen=True)
class Verification:
    """The answer to a claim, true if `accepted`. `match` is the closest template either way."""

    accepted: bool
    match: Match
    threshold: float

    def __bool__(self) -> bool:
        return self.accepted


class Pair(NamedTuple):
    """Two ids with one eye, `first` < `second`. `shift` is of the first as the probe."""

    first: str
    second: str
    score: float
    shift: int
    first_capture: Capture
    second_capture: Capture

    @classmethod
    def of(cls, probe: Capture, other: Capture, score: float, shift: int) -> Pair:
        """The pair for two captures that match, whichever has the smaller id."""
        if probe.id < other.id:
            return cls(probe.id, other.id, score, shift, probe, other)
        return cls(other.id, probe.id, score, -shift, other, probe)


class Duplicates(list[Pair]):
    """Each pair of ids once, best first, and the `threshold` that was applied."""

    def __init__(self, pairs: Iterable[Pair], threshold: float) -> None:
        best: dict[tuple[str, str], Pair] = {}
        for pair in sorted(pairs, key=_pair_order):
            best.setdefault((pair.first, pair.second), pair)
        super().__init__(best.values())
        self.threshold = threshold

    @classmethod
    def merge(cls, parts: Iterable[Duplicates]) -> Duplicates:
        """The answer for the whole of several ranges."""
        found = list(parts)
        threshold = max((part.threshold for part in found), default=0.0)
        return cls((pair for part in found for pair in part), threshold)


def _pair_order(pair: Pair) -> tuple[float, int, str, str, int, int]:
    slots = pair.first_capture.slot, pair.second_capture.slot
    return pair.score, abs(pair.shift), pair.first, pair.second, *slots


@dataclass(frozen=True)
class Refusal:
    """A template that `enroll` left out. For a duplicate, `other` is the id that it matches."""

    position: int
    id: str
    kind: Literal["unusable", "mismatch", "duplicate"]
    reason: str
    other: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class Enrolment:
    """How many templates were stored, how many were there already, and which were left out."""

    stored: int
    repeated: int
    refused: tuple[Refusal, ...]


class Batch(NamedTuple):
    """Stored templates, with the id and the slot of each."""

    ids: list[str]
    templates: Templates
    slots: NDArray[np.uint64]


@dataclass(frozen=True)
class Info:
    """A gallery's figures. `slots` counts vacant ones too; `bytes` is the size of its files."""

    path: Path | None
    people: int
    templates: int
    slots: int
    shape: tuple[int, int] | None
    encoder: str | None
    max_shift: int | None
    threshold: float
    pinned: bool
    bytes: int
    format: int


@dataclass(frozen=True)
class Report:
    """What `check` found, true if all is well.

    Attributes
    ----------
    templates : how many can still be read and exported
    problems : one sentence for each kind of damage
    lost : ids of people who have lost a template
    affected : ids of people whom any damage touches, the lost included
    """

    templates: int
    problems: list[str]
    lost: list[str]
    affected: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok
