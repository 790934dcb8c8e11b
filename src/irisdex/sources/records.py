"""What passes between the stages: files to read, what they held, and what went wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from irisdex.formats.files import File, NamedBytes
from irisdex.sources.naming import each_from_folders, eye_of_folder
from irisdex.templates import Templates

_IMAGE_BYTES_A_BATCH = 128 << 20


class Entry(NamedTuple):
    """A file, and whose eye its place or its manifest row says that it shows."""

    path: str
    name: str  # the path below its source folder
    id: str  # empty if the pattern does not fit, which only a set's own names can mend
    eye: str | None
    stated: bool = False  # the user gave the id, so it also stands for all that a set holds
    listed: bool = False  # it was found in a folder
    attributes: Mapping[str, str] | None = None  # its manifest row's further cells, if asked for
    data: bytes | None = None  # of a file that was given as bytes or open; `path` only names it

    @property
    def file(self) -> File:
        """What to read."""
        return self.path if self.data is None else NamedBytes(self.data, self.path)

    @property
    def folder(self) -> str:
        """What comes before the name in the path."""
        return self.path[: -len(self.name)]

    def failure(self, error: Exception) -> Failure:
        cause = str(error).removeprefix(f"{self.path}: ").removeprefix(f"{Path(self.path)}: ")
        return Failure(self.path, cause, self.id or None, self.eye)


class Failure(NamedTuple):
    """An input that gave no template."""

    origin: str  # the file's path; in a set, the name
    cause: str
    id: str | None = None
    eye: str | None = None
    no_iris: bool = False  # the file was read, and the encoder refused the image

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


@dataclass(frozen=True)
class Samples:
    """Templates of one encoder, with `names` and `eyes`, and for each its person and origin."""

    templates: Templates
    ids: Sequence[str]
    origins: Sequence[str]  # the file's path; in a set, the name
    encoded: bool = False  # some were made from images just now
    in_set: bool = False  # some come from a template set
    stated: bool = False  # all ids were given outright, not taken from names
    # With `Options.keep_images`, each template's `formats.image_record`, if it had an image.
    images: Sequence[bytes | None] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def names(self) -> Sequence[str]:
        return self.templates.names or ()

    @property
    def image_bytes(self) -> int:
        return sum(len(image) for image in self.images or () if image)

    def take(self, positions: ArrayLike) -> Samples:
        """The samples at these positions."""
        rows = np.asarray(positions, np.intp)
        ids, origins = ([texts[at] for at in rows.tolist()] for texts in (self.ids, self.origins))
        images = None if self.images is None else [self.images[at] for at in rows.tolist()]
        templates = self.templates[rows]
        return replace(self, templates=templates, ids=ids, origins=origins, images=images)

    def failure(self, at: int, cause: str) -> Failure:
        """One of these samples, turned away."""
        return Failure(self.origins[at], cause, self.ids[at], self.templates.eyes[at])

    def unusual_ids(self) -> list[str]:
        """The ids as a template set states them: empty wherever the name gives the same."""
        pairs = zip(self.ids, each_from_folders(self.names)[0], strict=True)
        return ["" if person == usual else person for person, usual in pairs]

    @classmethod
    def concatenate(cls, parts: Sequence[Samples]) -> Samples:
        if len(parts) == 1:
            return parts[0]
        images = None
        if any(part.images is not None for part in parts):
            images = [image for part in parts for image in part.images or [None] * len(part)]
        return cls(
            Templates.concatenate(part.templates for part in parts),
            [person for part in parts for person in part.ids],
            [origin for part in parts for origin in part.origins],
            any(part.encoded for part in parts),
            any(part.in_set for part in parts),
            all(part.stated for part in parts),
            images,
        )


Outcome = Samples | Failure


class Outcomes(NamedTuple):
    """Consecutive outcomes; and among them the failures, and all samples joined."""

    outcomes: list[Outcome]
    failures: list[Failure]
    samples: Samples | None

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> Outcomes:
        items = list(outcomes)
        parts = [item for item in items if isinstance(item, Samples)]
        failures = [item for item in items if isinstance(item, Failure)]
        return cls(items, failures, Samples.concatenate(parts) if parts else None)


def rounds(found: Sequence[Entry | Failure]) -> list[list[Entry | Failure]]:
    """Order files for enrolment, one round after another.

    Within a round each person's files are consecutive. An id that a second folder gives again
    waits for a later round, as does each template set, so that it is checked against the first.
    """
    roots: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
    sets: list[list[Entry | Failure]] = []
    failures: list[Entry | Failure] = []
    for entry in found:
        if isinstance(entry, Failure):
            failures.append(entry)
        elif not (entry.listed or entry.stated) and entry.name.lower().endswith(".npz"):
            sets.append([entry])
        else:
            root = "" if entry.stated or not entry.id else _without_eye(entry.folder)
            roots[entry.id].setdefault(root, []).append(entry)
    ordered = defaultdict(list, {0: failures})
    for places in roots.values():
        for number, entries in enumerate(places.values()):
            ordered[number] += entries
    return [part for part in (*ordered.values(), *sets) if part]


@lru_cache(64)
def _without_eye(folder: str) -> str:
    """The folders ``left`` and ``right`` beside one another hold the same people."""
    return f"{Path(folder).parent}/*/" if eye_of_folder(folder) else folder


def batched(
    outcomes: Iterable[Outcome], size: int, *, whole_people: bool = False
) -> Iterator[Outcomes]:
    """Gather outcomes into batches of at least `size` templates and failures, but for the last.

    A batch is also full once its kept images take 128 MiB. With `whole_people`, consecutive
    files of one person stay together, until the batch is twice full.
    """
    held: list[Outcome] = []
    count, image_bytes, person = 0, 0, None

    def fullness() -> float:
        return max(count / size, image_bytes / _IMAGE_BYTES_A_BATCH)

    for outcome in outcomes:
        samples = outcome if isinstance(outcome, Samples) else None
        if fullness() >= 1 and samples and samples.ids[0] != person:
            yield Outcomes.of(held)
            held, count, image_bytes = [], 0, 0
        held.append(outcome)
        count += len(samples) if samples else 1
        if samples:
            person = samples.ids[-1]
            image_bytes += samples.image_bytes
        waits_for_person = whole_people and not (samples and samples.in_set)
        if fullness() >= (2 if waits_for_person else 1):
            yield Outcomes.of(held)
            held, count, image_bytes = [], 0, 0
    if held:
        yield Outcomes.of(held)
