"""Finds labels that disagree with the scores.

The captures of a class that match one another, directly or through others, form a group. A sound
class is one group, and matches no group of another class.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b

import numpy as np

from irisdex.evaluation._study import Positions, Study, Tile
from irisdex.evaluation.results import Suspect, SuspectKind
from irisdex.grouping import group_positions

_SAMPLE = 32


class Links:
    """Each usable template's group, and its best match in another class (-1 for none)."""

    def __init__(self, study: Study, threshold: float) -> None:
        self._study, self._threshold = study, threshold
        self.group: Positions = np.arange(len(study))
        self.rival = np.full(len(study), -1)
        self._rival_score = np.full(len(study), np.inf)

    def add(self, tile: Tile) -> None:
        study = self._study
        down, across = np.nonzero(tile.counted & (tile.scores <= self._threshold))
        first, second, scores = tile.rows[down], tile.cols[across], tile.scores[down, across]
        usable = study.usable[first] & study.usable[second]
        mated = study.labels[first] == study.labels[second]
        if (joined := usable & mated).any():
            self._join(first[joined], second[joined])
        crossed = usable & ~mated
        first, second, scores = first[crossed], second[crossed], scores[crossed]
        for own, other in ((first, second), (second, first)):
            np.minimum.at(self._rival_score, own, scores)
            best = scores == self._rival_score[own]
            self.rival[own[best]] = other[best]

    def _join(self, first: Positions, second: Positions) -> None:
        merged = group_positions(len(self.group), self.group[first], self.group[second])
        self.group = merged[self.group]


def find_suspects(study: Study, links: Links, threshold: float) -> list[Suspect]:
    """The likeliest errors first: one eye in two classes, misfiled captures, copies, splits."""
    groups: dict[int, list[int]] = defaultdict(list)
    for at in np.flatnonzero(study.usable).tolist():
        groups[int(links.group[at])].append(at)
    by_class: dict[int, list[int]] = defaultdict(list)
    for group in sorted(groups, key=lambda group: -len(groups[group])):
        by_class[int(study.labels[groups[group][0]])].append(group)
    leading = {
        group
        for ranked in by_class.values()
        for group in ranked
        if len(groups[group]) == len(groups[ranked[0]])
    }
    # A class's own eye is its largest group, but one of several lone captures proves nothing.
    divided = {group for ranked in by_class.values() if len(ranked) > 1 for group in ranked}
    own = leading - {group for group in divided if len(groups[group]) == 1}

    same_eye, misfiled, explained = [], [], set()
    for pair, score in _matching_groups(study, links, groups, threshold):
        first, second = sorted(pair, key=lambda group: (group in own, group in leading))
        leaders = groups[first][0], groups[second][0]
        if first in own:
            same_eye.append(_suspect(study, "same_eye", leaders, leaders, score))
        elif second in leading:
            misfiled.append(_suspect(study, "misfiled", leaders, groups[first], score))
            explained.add(first)

    splits = []
    for _, ranked in sorted(by_class.items()):
        apart = [group for group in ranked if group not in explained]
        if strays := sorted(at for group in apart[1:] for at in groups[group]):
            splits.append(_suspect(study, "split", strays[:1], strays))
    return [*same_eye, *misfiled, *_copies(study), *splits]


def _matching_groups(
    study: Study, links: Links, groups: dict[int, list[int]], threshold: float
) -> Iterator[tuple[tuple[int, int], float]]:
    """Groups of different classes whose median score matches, which no chance pair can cause."""
    linked = np.flatnonzero(links.rival >= 0)
    ends = links.group[linked].tolist(), links.group[links.rival[linked]].tolist()
    candidates = {tuple(sorted(pair, key=groups.__getitem__)) for pair in zip(*ends, strict=True)}
    for first, second in sorted(candidates, key=lambda pair: [groups[group][0] for group in pair]):
        scores = study.scores(*(np.array(groups[group][:_SAMPLE]) for group in (first, second)))
        if (score := float(np.median(scores))) <= threshold:
            yield (first, second), score


def _copies(study: Study) -> Iterator[Suspect]:
    holders: dict[bytes, list[int]] = defaultdict(list)
    for at in np.flatnonzero(study.usable).tolist():
        holders[blake2b(study.templates.packed_codes[at].data, digest_size=16).digest()].append(at)
    return (_suspect(study, "copy", same, same) for same in holders.values() if len(same) > 1)


def _suspect(
    study: Study,
    kind: SuspectKind,
    classes_of: Iterable[int],
    captures: Iterable[int],
    score: float | None = None,
) -> Suspect:
    classes = dict.fromkeys(study.classes[study.labels[at]] for at in classes_of)
    return Suspect(kind, list(classes), [study.names[at] for at in captures], score)
