"""Guards against a wrong gallery, as from a source one folder too high or too low.

Ids come from the names of folders and files, so a wrong source gives wrong ids without any error:

- Too high: an id stands for a whole site or session, and its captures show several people.
- Too low: each id stands for one capture or one eye, and several ids show the same eyes.

`check_names` finds what the names alone give away. `LayoutGuard` compares the eyes themselves.
Ids that were stated, by an option or a manifest, are never doubted.
"""

from __future__ import annotations

import math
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


class _Headcount(Enum):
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
            _absolute(entry.path): folder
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
        if not first and not self._folders:
            return rows
        for at, origin in enumerate(samples.origins):
            folder = self._folders.get(_absolute(origin)) if self._folders else None
            if folder not in self._cleared and (first or folder is not None):
                rows[folder].append(at)
        return rows


def _absolute(path: str) -> str:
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
    """Too low: ids such as "L" and "right_2". `names` has, for each id, one of its files."""
    for person in _named_as_eyes(names):
        if from_folders(names[person]) == (person, None):  # ID/EYE/IMAGE vouches for any id
            raise LayoutError(f"{names[person]} would be a person named {person!r}. {_RULE}")


def _named_as_eyes(names: Mapping[str, str]) -> list[str]:
    matches = [_EYE_AND_NUMBER.fullmatch(person) for person in islice(names, _FILES_CHECKED)]
    initials = {match[1][0].lower() for match in matches if match}
    if all(matches) and initials == {"l", "r"}:
        return list(names)
    short = [person for person in names if len(person) <= len("right")]
    eye_folders = [id for id in short if id.lower() in EYE_FOLDERS and "/" in names[id]]
    if any(len(id) == 1 and id.isalpha() and id not in eye_folders for id in short):
        return []  # the people are A, B, C and so on
    return eye_folders


def _find_crowds(samples: Samples, first: bool, findings: LayoutFindings) -> None:
    """Too high: ids that stand for several people. A few poor captures do not make one.

    An id of many people is left out. A first batch is refused if most captures that were looked at
    are under ids of several people.
    """
    counts = Counter(samples.ids)
    if len(counts) == len(samples):
        return
    largest = {person for person, count in counts.most_common(_IDS_CHECKED) if count > 1}
    rows_of: dict[str, list[int]] = defaultdict(list)
    for at, person in enumerate(samples.ids):
        if person in largest and _gives_id(samples.names[at], person):
            rows_of[person].append(at)
    only_id = first and len(counts) == 1
    crowded: dict[str, int] = {}  # for each cause, the number of captures
    sound = sum(count == 1 for count in counts.values())
    for person, rows in rows_of.items():
        stride = math.ceil(len(rows) / _CAPTURES_CHECKED)
        own = samples.take(rows[::stride])
        headcount = _headcount(own, only_id)
        is_folder = "/" in own.names[0]
        rule = _RULE if is_folder else _FILE_RULE
        cause = f"the captures under the id {person!r} show several people. {rule}"
        if headcount is _Headcount.MANY:
            findings.left_out[person] = cause
        if headcount in (_Headcount.MANY, _Headcount.SEVERAL):
            crowded[cause] = len(own)
            continue
        sound += len(own)
        # A file of two eyes is as it should be; a lone folder may be the one above the people's.
        if headcount is _Headcount.UNCLEAR and only_id and is_folder and len(set(own.origins)) > 1:
            raise LayoutError(
                f"not all captures under the only id, {person!r}, match one another, so they may "
                f"show several people. {_RULE}"
            )
    if first and sum(crowded.values()) > sound:
        raise LayoutError(next(iter(crowded)))


def _gives_id(name: str, person: str) -> bool:
    """Whether an id comes from this name, and was not stated. ``#2`` counts a file's templates."""
    return person in (from_folders(name)[0], stem(name.rpartition("#")[0]))


def _headcount(own: Samples, only_id: bool) -> _Headcount:
    """How many people one id's captures show. It is the `only_id` if the source has no other.

    Captures that match, directly or through others, are of one eye. A person has one eye on each
    side, or two if the sides are not known. Any further eye is *surplus*: a poor capture, or
    someone else's.
    """
    usable, links = _links(own, _SAME_EYE_RATE)
    eyes_by_side: dict[str | None, Counter[int]] = defaultdict(Counter)  # with their captures
    labels_by_eye: dict[int, set[str]] = defaultdict(set)
    for at, eye in group_members(usable, links).items():
        side, label = _hints(own.names[at])
        eyes_by_side[own.templates.eyes[at] or side][eye] += 1
        labels_by_eye[eye].add(label)

    # Under a lone id, folders or names that share no eye are people.
    all_labels = set().union(*labels_by_eye.values())
    one_label_an_eye = all(len(labels) == 1 for labels in labels_by_eye.values())
    labels_are_people = only_id and len(all_labels) > 1 and one_label_an_eye

    surplus: list[int] = []  # the number of captures of each such eye
    for side, eyes in eyes_by_side.items():
        expected = 1 if side or labels_are_people else 2
        surplus += sorted(eyes.values(), reverse=True)[expected:]
    if sum(surplus) >= _MANY_STRANGERS:
        return _Headcount.MANY
    if all(from_folders(name)[1] for name in own.names):
        return _Headcount.ONE  # ID/EYE/IMAGE vouches for the id, however poor the captures

    a_third = len(own) / 3
    if surplus:
        # One capture apart from all others is as likely a poor one as a second person.
        one_stray = len(labels_by_eye) == 2 and surplus == [1]
        often = sum(surplus) >= a_third and not one_stray
        if labels_are_people or often or max(surplus) >= _FIRM:
            return _Headcount.SEVERAL
        return _Headcount.UNCLEAR
    # Two eyes of unknown side may as well be two people's.
    sideless = sorted(eyes_by_side[None].values(), reverse=True)
    if len(sideless) > 1 and sideless[1] >= a_third:
        return _Headcount.UNCLEAR
    return _Headcount.ONE


def _hints(name: str) -> tuple[str | None, str]:
    """The side that the path below an id suggests, and a label that could name a person.

    ``site/ada/left/1.png`` gives ("L", "ada"), and ``site/Ada_Byron_R2.png`` ("R", "ada byron").
    """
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
    everyone = {ids[at] for at in usable}
    shared = [(a, b) for a, b in links if ids[a] != ids[b]]  # one eye under two ids
    example = f"such as {ids[shared[0][0]]!r} and {ids[shared[0][1]]!r}" if shared else ""
    has_eye_folders = any(from_folders(name)[1] for name in samples.names)
    if everyone and not samples.in_set and not has_eye_folders:
        # A copy of a file is a duplicate to be found later, and says nothing about the layout.
        retaken = [(ids[a], ids[b]) for a, b in shared if (codes[a] != codes[b]).any()]
        ids_per_person = list(Counter(group_members(everyone, retaken).values()).values())
        if cause := _why_too_low(samples.names, folder, ids_per_person, example):
            return cause
    sharing = {ids[at] for pair in shared for at in pair}
    if len(sharing) > len(everyone) / 2:
        findings.doubts.append(
            f"most ids share an eye with another, {example}: `irisdex dedupe` lists them"
        )
    return None


def _why_too_low(
    names: Sequence[str], folder: str | None, ids_per_person: Sequence[int], example: str
) -> str | None:
    """`ids_per_person` has, for each set of ids that share eyes, how many ids it has."""
    people, ids = len(ids_per_person), sum(ids_per_person)
    ids_are_files = not any("/" in name for name in names)
    flat_folder = folder is not None and ids_are_files
    place = f"in {Path(folder)}" if folder else "of these files"
    if flat_folder and eye_of_folder(folder or "") and people <= math.ceil(ids / 2):
        return f"each file {place}, which is one eye's folder, would be a person. {_RULE}"

    sharing = sum(count for count in ids_per_person if count > 1)
    # Two ids of one eye are a duplicate for `dedupe` to find, unless they are all the files
    # and look like one person's captures, as ada_1 and ada_2 do.
    numbered = len({_NOT_LETTER.sub("", stem(name)) for name in names}) == 1
    like_captures = sharing == ids and ids_are_files and (flat_folder or numbered)
    if sharing > ids / 2 and (sharing > 2 or like_captures):
        return f"the ids {place}, {example}, show the same eyes. {_RULE}"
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
