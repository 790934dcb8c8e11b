"""Guards against a wrong gallery, as from a source one folder too high or too low."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import irisdex
from irisdex.errors import InputError
from irisdex.sources.naming import EYE_FOLDERS, from_folders
from irisdex.sources.options import Options
from irisdex.sources.records import Entry, Failure, Samples

_PEOPLE_CHECKED = 16
_CAPTURES_CHECKED = 24
_FILES_CHECKED = 256
# Lenient, so that a poor capture still joins its eye; among 24, strangers seldom do.
_SAME_EYE_RATE = 1e-3
_BLATANT = 10


class CrowdedError(InputError):
    """The ids of a source each stand for several people."""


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
            root = "" if entry.stated or not entry.id else entry.path[: -len(entry.name)]
            roots[entry.id].setdefault(root, []).append(entry)
    ordered = defaultdict(list, {0: failures})
    for places in roots.values():
        for number, entries in enumerate(places.values()):
            ordered[number] += entries
    return [part for part in (*ordered.values(), *sets) if part]


def check_depth(found: Sequence[Entry | Failure], options: Options | None = None) -> None:
    """Refuse a source that is one person's folder, or one eye's, by the folders' names."""
    if options is not None and options.pattern is not None:
        return
    entries = [entry for entry in found if isinstance(entry, Entry) and not entry.stated]
    _refuse_eye_names((entry.id, entry.name) for entry in entries)
    for entry in entries:
        folder = os.path.dirname(entry.path)  # noqa: PTH120 - runs for each of a million files
        if entry.listed and "/" not in entry.name and _is_eye_folder(folder):
            raise InputError(
                f"{folder} is one eye's folder, so each image would become a person: give the "
                "folder that holds the people's folders, or state the id"
            )


def check_people(samples: Samples, *, first: bool = True) -> dict[str, str]:
    """Ids, taken from folder names, that plainly stand for many people; each with the cause.

    Raises `CrowdedError` if these samples are the `first` of a source and most look that way.
    One person with a few poor captures does neither.
    """
    if samples.stated:
        return {}
    names = samples.templates.names or ()
    counts = Counter(samples.ids)
    if not EYE_FOLDERS.keys().isdisjoint(map(str.lower, counts)):
        _refuse_eye_names(zip(samples.ids, names, strict=True))
    largest = {person for person, count in counts.most_common(_PEOPLE_CHECKED) if count > 1}
    places: dict[str, list[int]] = defaultdict(list)
    for at, person in enumerate(samples.ids if largest else ()):
        if person in largest and from_folders(names[at])[0] == person:
            places[person].append(at)
    alone = first and len(counts) == 1
    checked, suspects, blatant = 0, {}, []
    for person, rows in places.items():
        own = samples.take(rows[:: -(-len(rows) // _CAPTURES_CHECKED)])
        strangers = _strangers(own, alone)
        checked += len(own)
        if 3 * strangers >= len(own) and strangers >= (1 if alone else 2):
            suspects[person] = len(own)
            blatant += [person] * (strangers >= _BLATANT)
    causes = {
        person: f"the captures under the id {person!r} show several people. An id is the first "
        "folder below the source: give the folder that holds the people's folders"
        for person in suspects
    }
    if first and 2 * sum(suspects.values()) > checked:
        raise CrowdedError(next(iter(causes.values())))
    return {person: causes[person] for person in blatant}


def lookalikes(samples: Samples) -> tuple[str, str] | None:
    """Two ids of one eye, if most files that are a person each show an eye seen in another."""
    names = samples.templates.names or ()
    rows = [at for at, name in enumerate(names[:_FILES_CHECKED]) if "/" not in name]
    if samples.stated or len({samples.ids[at] for at in rows}) < 3:
        return None
    flat = samples.take(rows)
    _, pairs = _links(flat, None)
    twins = [(flat.ids[a], flat.ids[b]) for a, b in pairs if flat.ids[a] != flat.ids[b]]
    paired = {person for pair in twins for person in pair}
    return twins[0] if 2 * len(paired) > len(set(flat.ids)) else None


def _is_eye_folder(folder: str) -> bool:
    return os.path.basename(os.path.abspath(folder)).lower() in EYE_FOLDERS  # noqa: PTH100, PTH119


def _refuse_eye_names(labels: Iterable[tuple[str, str]]) -> None:
    for person, name in labels:
        # ID/EYE/IMAGE shows that the first level is a person, whatever their name.
        if person.lower() in EYE_FOLDERS and "/" in name and from_folders(name) == (person, None):
            raise InputError(
                f"{name} would be a person named {person!r}. An id is the first folder below the "
                "source: give the folder that holds the people's folders, or state the id"
            )


def _strangers(own: Samples, alone: bool) -> int:
    """How many of one id's captures show neither of the two eyes that a person has."""
    usable, pairs = _links(own, _SAME_EYE_RATE)
    group = {at: at for at in usable}
    for a, b in pairs:
        old, new = group[a], group[b]
        group = {at: new if root == old else root for at, root in group.items()}
    folders = [name.lower().split("/")[1:-1] for name in own.templates.names or ()]
    sides: dict[str | None, Counter[int]] = defaultdict(Counter)
    for at in usable:
        named = (EYE_FOLDERS[folder] for folder in folders[at] if folder in EYE_FOLDERS)
        sides[own.templates.eyes[at] or next(named, None)][group[at]] += 1
    # Under a lone id, two unrelated sub-folders are likelier two people than two eyes.
    nested = alone and len({tuple(parts[:1]) for parts in folders}) > 1
    return sum(
        sum(sorted(sizes.values(), reverse=True)[1 if side or nested else 2 :])
        for side, sizes in sides.items()
    )


def _links(samples: Samples, rate: float | None) -> tuple[list[int], list[tuple[int, int]]]:
    """The usable samples, and the pairs of them that show one eye."""
    with irisdex.Gallery() as gallery:
        gallery.enroll([str(at) for at in range(len(samples))], samples.templates)
        usable = sorted(map(int, gallery))
        pairs = gallery.duplicates(method="exact", false_match_rate=rate) if usable else []
    return usable, [(int(pair.first), int(pair.second)) for pair in pairs]
