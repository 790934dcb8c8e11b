"""What both protocols are made of."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from irisdex.papers.arguments import Integers, class_numbers
from irisdex.templates import Templates, require_templates

Progress = Callable[[int, int], object]
Row = dict[str, str | int | float]


def members(labels: Iterable[Hashable], templates: Templates) -> list[Integers]:
    """The positions of each class's templates, by the order in which the classes appear."""
    classes = class_numbers(labels, len(require_templates("templates", templates)))
    return np.split(np.argsort(classes, kind="stable"), np.bincount(classes).cumsum())[:-1]


def pooled(classes: Sequence[Integers]) -> tuple[Integers, Integers]:
    """The positions of all these classes' templates, and the number of each one's class."""
    return np.concatenate(classes), np.arange(len(classes)).repeat([len(c) for c in classes])


def percent(share: float | np.floating) -> float:
    return round(100 * float(share), 3)
