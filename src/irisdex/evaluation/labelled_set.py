"""Labelled templates, sorted into classes, and the one way that they are scored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from irisdex import Gallery, ImpostorModel, InputError, Templates, compare, flaws, verify
from irisdex.evaluation.results import Omission
from irisdex.gallery import Results
from irisdex.sources import Options

Positions = NDArray[np.intp]
Advance = Callable[[int], None]
ClassKey = tuple[str, str | None]  # id and eye

MAX_TEMPLATES = 250_000
_TILE_ROWS, _TILE_COLUMNS = 256, 4096


class Tile(NamedTuple):
    """Scores of `rows` against `cols`. Pairs that are not `counted` belong to another tile."""

    rows: Positions
    cols: Positions
    scores: NDArray[np.float64]
    counted: NDArray[np.bool_]

    def transposed(self) -> Tile:
        """A pair's score is the same either way round."""
        return Tile(self.cols, self.rows, self.scores.T, self.counted.T)

    def part(self, rows: NDArray[np.bool_], cols: NDArray[np.bool_]) -> Tile:
        """Only the templates that these two selections from the whole set hold."""
        down, across = np.flatnonzero(rows[self.rows]), np.flatnonzero(cols[self.cols])
        cells = np.ix_(down, across)
        return Tile(self.rows[down], self.cols[across], self.scores[cells], self.counted[cells])


class LabelledSet:
    """Templates in order of class and, within a class, in the order given.

    Attributes
    ----------
    classes : list of (id, eye), sorted
    labels : each template's place in `classes`
    people : each template's person, numbered in order of id
    usable : bool, one a template; false where a gallery refuses it
    """

    def __init__(
        self,
        ids: Iterable[str],
        templates: Templates,
        max_shift: int | None,
        normalise: bool,
        threads: int | None,
    ) -> None:
        keys = _class_keys(ids, templates)
        self.classes = sorted(set(keys), key=lambda key: (key[0], key[1] or ""))
        number = {key: at for at, key in enumerate(self.classes)}
        labels = np.array([number[key] for key in keys], np.intp)
        order = labels.argsort(kind="stable")
        names = templates.names or [f"{person}/{at}" for at, (person, _) in enumerate(keys)]
        self.labels, self.names = labels[order], [names[at] for at in order]
        self.templates = templates[order]
        ids_in_order = dict.fromkeys(person for person, _ in self.classes)
        person_number = {person: at for at, person in enumerate(ids_in_order)}
        self.people = np.array([person_number[keys[at][0]] for at in order], np.intp)
        self.max_shift = templates.max_shift if max_shift is None else max_shift
        self.normalise, self.threads = normalise, threads

        reasons = flaws(self.templates)
        self.unusable = [Omission(self.names[at], reason) for at, reason in reasons.items()]
        self.usable = np.ones(len(self), bool)
        self.usable[list(reasons)] = False

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def model(self) -> ImpostorModel:
        """That of a gallery of these people. The trials' own galleries hold too few of them."""
        return ImpostorModel.fit(self.templates, self.people)

    def search(self, gallery: Gallery, probes: Positions, **options: Any) -> Results:
        """`Gallery.identify`, returning every match."""
        return gallery.identify(
            self.templates[probes],
            k=None,
            max_shift=self.max_shift,
            threads=self.threads,
            model=self.model,
            **options,
        )

    def strength(self, first: int, second: int) -> float | None:
        """Of one pair; None if either template is unusable."""
        if not (self.usable[first] and self.usable[second]):
            return None
        pair = self.templates[first], self.templates[second]
        return verify(*pair, max_shift=self.max_shift, model=self.model).match.strength

    def scores(self, probes: Positions, references: Positions) -> NDArray[np.float64]:
        """(len(probes), len(references))."""
        found = compare(
            self._bits(probes),
            self._bits(references),
            max_shift=self.max_shift,
            normalise=self.normalise,
            threads=self.threads,
        )
        return np.ascontiguousarray(found.scores)

    def tiles(self) -> Iterator[Tile]:
        """The score of every pair, once."""
        everyone = np.arange(len(self))
        for rows in blocks(everyone):
            for cols in blocks(everyone[rows[0] + 1 :], _TILE_COLUMNS):
                yield Tile(rows, cols, self.scores(rows, cols), rows[:, None] < cols)

    def _bits(self, positions: Positions) -> Templates:
        """The templates at `positions`, without the cost of selecting their labels."""
        codes, masks = self.templates.packed_codes, self.templates.packed_masks
        return Templates.from_packed(
            codes[positions], None if masks is None else masks[positions], self.templates.shape
        )


def blocks(positions: Positions, size: int | None = None) -> Iterator[Positions]:
    step = size or _TILE_ROWS
    return (positions[start : start + step] for start in range(0, len(positions), step))


def _class_keys(ids: Iterable[str], templates: Templates) -> list[ClassKey]:
    if not isinstance(templates, Templates):
        raise InputError(f"templates must be irisdex.Templates, got {type(templates).__name__}")
    if len(templates) > MAX_TEMPLATES:
        raise InputError(
            f"all pairs are compared, so at most {MAX_TEMPLATES:,} templates can be evaluated, "
            f"got {len(templates):,}: evaluate a sample of the people"
        )
    people = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    if len(people) != len(templates):
        raise InputError(f"expected {len(templates)} ids, one for each template, got {len(people)}")
    for person in people:
        if not isinstance(person, str) or not person:
            raise InputError(f"an id must be a non-empty string, got {person!r}")
    named = Options().labels(templates.names)[1] if templates.names else templates.eyes
    eyes = [own or other for own, other in zip(templates.eyes, named, strict=True)]
    return list(zip(map(str, people), eyes, strict=True))
