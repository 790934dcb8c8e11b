"""Guards against a wrong gallery, as from a source one folder too high or too low."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import irisdex
from irisdex.errors import InputError
from irisdex.grouping import group_members
from irisdex.sources.naming import EYE_FOLDERS, eye_of_folder, from_folders, stem
from irisdex.sources.records import Entry, Failure, Samples

_IDS_CHECKED = _FOLDERS_CHECKED = 16
_CAPTURES_CHECKED = 24
_FILES_CHECKED = 256
# Lenient, so that a poor capture still joins its eye; among 24, strangers seldom do.
_SAME_EYE_RATE = 1e-3
_MANY_STRANGERS = 10
_FIRM = 3  # so many captures that match one another are an eye, not an accident
_WORD = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")
_NOT_LETTER = re.compile(r"[\W\d_]")
_EYE_WORDS = EYE_FOLDERS | {"os": "L", "od": "R"}
_EYE_AND_NUMBER = re.compile(r"(left|right|l|r)[\W\d_]*", re.IGNORECASE)
_RULE = (
    "An id is the first folder below the source, else the file's name: give the folder that "
    "holds the people's folders, or state the ids (--id, --pattern or a manifest)"
)
_FILE_RULE = "All templates of a file are one person's, unless it is a template set with names"


class LayoutError(InputError):
    """The ids that a source's folders give are not people."""


class LayoutFindings(NamedTuple):
    """The ids to leave out, each with the cause; and notices of duplicates that were enrolled."""

    left_out: dict[str, str]
    doubts: list[str]


class _Look(Enum):
    """How many people the captures of one id seem to show."""

    ONE = auto()
    UNCLEAR = auto()
    SEVERAL = auto()
    MANY = auto()


def check_names(found: Sequence[Entry | Failure]) -> None:
    """Refuse a folder whose people would be named as eyes are. No file is opened."""
    for entries in _by_folder(found).values():
        _refuse_eye_names({entry.id: entry.name for entry in entries})


class LayoutGuard:
    """Looks at the eyes in one run's batches: is each id one person, and each person one id?"""

    def __init__(self, found: Sequence[Entry | Failure], *, duplicates_expected: bool = False):
        self._folders = {
            _whole(entry.path): folder
            for folder, entries in _by_folder(found).items()
            for entry in entries
        }
        self._duplicates_expected = duplicates_expected
        self._cleared: set[str] = set()
        self._first = True

    def screen(self, samples: Samples) -> LayoutFindings:
        """Judge the next batch. Raises `LayoutError` if the first shows a wrong folder."""
        first, self._first = self._first, False
        findings = LayoutFindings({}, [])
        if samples.stated:
            return findings
        if first and samples.in_set:
            _refuse_eye_names(dict(zip(samples.ids, samples.names, strict=True)))
        _find_crowds(samples, first, findings)
        if self._duplicates_expected:
            return findings
        for folder, rows in islice(self._uncleared(samples, first).items(), _FOLDERS_CHECKED):
            if cause := _split_people(samples.take(rows[:_FILES_CHECKED]), folder, findings):
                if first:
                    raise LayoutError(cause)
                findings.left_out.update((samples.ids[at], cause) for at in rows)
            elif folder is not None:
                self._cleared.add(folder)
        return findings

    def _uncleared(self, samples: Samples, first: bool) -> dict[str | None, list[int]]:
        """The samples of each source folder; under None, a first batch's sets and single files."""
        rows: dict[str | None, list[int]] = defaultdict(list)
        for at, origin in enumerate(samples.origins if first or self._folders else ()):
            folder = self._folders.get(_whole(origin)) if self._folders else None
            if folder not in self._cleared and (first or folder is not None):
                rows[folder].append(at)
        return rows


def _whole(path: str) -> str:
    """A cluster's workers are given absolute paths, and report those."""
    return os.path.abspath(path)  # noqa: PTH100 - a Path for each of a million files is slow


def _by_folder(found: Sequence[Entry | Failure]) -> dict[str, list[Entry]]:
    """The files of each source folder, unless their id was stated."""
    folders = defaultdict(list)
    for entry in found:
        if isinstance(entry, Entry) and entry.listed and not entry.stated:
            folders[entry.folder].append(entry)
    return folders


def _refuse_eye_names(names: Mapping[str, str]) -> None:
    """`names` has, for each id, the name of one of its files."""
    sides = [_EYE_AND_NUMBER.fullmatch(person) for person in islice(names, _FILES_CHECKED)]
    if all(sides) and len({side[1][0].lower() for side in sides if side}) == 2:
        suspects = list(names)
    else:
        short = [person for person in names if len(person) <= len("right")]
        suspects = [p for p in short if p.lower() in EYE_FOLDERS and "/" in names[p]]
        if any(len(p) == 1 and p.isalpha() and p not in suspects for p in short):
            return  # the people are A, B, C and so on
    for person in suspects:
        if from_folders(names[person]) == (person, None):  # ID/EYE/IMAGE vouches for any id
            raise LayoutError(f"{names[person]} would be a person named {person!r}. {_RULE}")


def _find_crowds(samples: Samples, first: bool, findings: LayoutFindings) -> None:
    """Too high: ids that stand for several people. A few poor captures do not make one."""
    counts = Counter(samples.ids)
    if len(counts) == len(samples):
        return
    largest = {person for person, count in counts.most_common(_IDS_CHECKED) if count > 1}
    places: dict[str, list[int]] = defaultdict(list)
    for at, person in enumerate(samples.ids):
        if person in largest and _gives_id(samples.names[at], person):
            places[person].append(at)
    alone = first and len(counts) == 1
    crowded, sound = {}, sum(count == 1 for count in counts.values())
    for person, rows in places.items():
        own = samples.take(rows[:: -(-len(rows) // _CAPTURES_CHECKED)])
        look = _look(own, alone)
        rule = _RULE if "/" in own.names[0] else _FILE_RULE
        cause = f"the captures under the id {person!r} show several people. {rule}"
        if look is _Look.MANY:
            findings.left_out[person] = cause
        if look in (_Look.MANY, _Look.SEVERAL):
            crowded[cause] = len(own)
            continue
        sound += len(own)
        # A file of two eyes is as it should be; a lone folder may be the one above the people's.
        if look is _Look.UNCLEAR and alone and "/" in own.names[0] and len(set(own.origins)) > 1:
            raise LayoutError(
                f"not all captures under the only id, {person!r}, match one another, so they may "
                f"show several people. {_RULE}"
            )
    if first and sum(crowded.values()) > sound:
        raise LayoutError(next(iter(crowded)))


def _gives_id(name: str, person: str) -> bool:
    """Whether an id comes from this name, and was not stated. ``#2`` counts a file's templates."""
    return person in (from_folders(name)[0], stem(name.rpartition("#")[0]))


def _look(own: Samples, alone: bool) -> _Look:
    """How many people one id's captures show. It is `alone` if the source has no other id."""
    eye_of = group_members(*_links(own, _SAME_EYE_RATE))
    sides: dict[str | None, Counter[int]] = defaultdict(Counter)
    tags: dict[int, set[str]] = defaultdict(set)
    for at, eye in eye_of.items():
        side, tag = _hints(own.names[at])
        sides[own.templates.eyes[at] or side][eye] += 1
        tags[eye].add(tag)
    # Under a lone id, folders or names that share no eye are people.
    labels = set().union(*tags.values())
    named = alone and len(labels) > 1 and all(len(tag) == 1 for tag in tags.values())
    spare = [  # the number of captures of each eye beyond those that a person has
        size
        for side, sizes in sides.items()
        for size in sorted(sizes.values(), reverse=True)[1 if side or named else 2 :]
    ]
    if sum(spare) >= _MANY_STRANGERS:
        return _Look.MANY
    if all(from_folders(name)[1] for name in own.names):
        return _Look.ONE  # ID/EYE/IMAGE vouches for the id, however poor the captures
    one_stray = len(tags) == 2 and spare == [1]  # as likely a poor capture as a second person
    often = 3 * sum(spare) >= len(own) and not one_stray
    if spare and (named or often or max(spare) >= _FIRM):
        return _Look.SEVERAL
    second = sorted(sides[None].values(), reverse=True)[1:2]
    return _Look.UNCLEAR if spare or 3 * sum(second) >= len(own) else _Look.ONE


def _hints(name: str) -> tuple[str | None, str]:
    """The eye that the path below an id suggests, and the part that could name a person."""
    parts = stem(name).split("/")[1:] or [""]
    words = [[word.lower() for word in _WORD.findall(part)] for part in parts]
    sides = (_EYE_WORDS[word] for part in words for word in part if word in _EYE_WORDS)
    plain = [word for word in words[0] if len(word) > 1 and word not in _EYE_WORDS]
    is_folder = len(parts) > 1 and _EYE_WORDS.keys().isdisjoint(words[0])
    return next(sides, None), parts[0] if is_folder else " ".join(plain)


def _split_people(samples: Samples, folder: str | None, findings: LayoutFindings) -> str | None:
    """Too low: the cause, if a folder's ids are captures of one person, or of a few."""
    usable, links = _links(samples, None)
    ids, codes = samples.ids, samples.templates.packed_codes
    twins = [(a, b) for a, b in links if ids[a] != ids[b]]
    everyone = {ids[at] for at in usable}
    # A copy of a file is a duplicate to be found later, and says nothing about the layout.
    retaken = [(ids[a], ids[b]) for a, b in twins if (codes[a] != codes[b]).any()]
    people = Counter(group_members(everyone, retaken).values()).values()
    example = "such as {!r} and {!r}".format(*(ids[at] for at in twins[0])) if twins else ""
    if everyone and not samples.in_set and not any(from_folders(n)[1] for n in samples.names):
        flat = folder is not None and not any("/" in name for name in samples.names)
        place = f"in {Path(folder)}" if folder else "of these files"
        if flat and eye_of_folder(folder or "") and 2 * len(people) <= len(everyone) + 1:
            return f"each file {place}, which is one eye's folder, would be a person. {_RULE}"
        sharing = sum(size for size in people if size > 1)
        # Two ids of one eye are a duplicate for `dedupe` to find, unless they are all the files
        # and look like one person's captures, as ada_1 and ada_2 do.
        numbered = len({_NOT_LETTER.sub("", stem(name)) for name in samples.names}) == 1
        all_files = sharing == len(everyone) and not any("/" in name for name in samples.names)
        if 2 * sharing > len(everyone) and (sharing > 2 or (all_files and (flat or numbered))):
            return f"the ids {place}, {example}, show the same eyes. {_RULE}"
    if 2 * len({ids[at] for pair in twins for at in pair}) > len(everyone):
        findings.doubts.append(
            f"most ids share an eye with another, {example}: `irisdex dedupe` lists them"
        )
    return None


def _links(samples: Samples, rate: float | None) -> tuple[list[int], list[tuple[int, int]]]:
    """The usable samples, and the pairs of them that show one eye."""
    with irisdex.Gallery() as gallery:
        gallery.enroll([str(at) for at in range(len(samples))], samples.templates)
        usable = sorted(map(int, gallery))
        pairs = (
            gallery.duplicates(method="exact", flips=False, false_match_rate=rate) if usable else []
        )
    return usable, [(int(pair.first), int(pair.second)) for pair in pairs]
