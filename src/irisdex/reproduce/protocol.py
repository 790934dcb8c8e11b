"""What both protocols are made of."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from irisdex.papers.arguments import Integers, class_numbers
from irisdex.templates import Templates, require_templates

Progress = Callable[[int, int], object]
Row = dict[str, str | int | float]

_UNPACKED_AT_ONCE = 1024


def members(labels: Iterable[Hashable], templates: Templates) -> list[Integers]:
    """The positions of each class's templates, by the order in which the classes appear."""
    classes = class_numbers(labels, len(require_templates("templates", templates)))
    return np.split(np.argsort(classes, kind="stable"), np.bincount(classes).cumsum())[:-1]


def pooled(classes: Sequence[Integers]) -> tuple[Integers, Integers]:
    """The positions of all these classes' templates, and the number of each one's class."""
    return np.concatenate(classes), np.arange(len(classes)).repeat([len(c) for c in classes])


def unmasked(templates: Templates) -> Templates:
    """The codes as the papers use them. Rows that every mask hides hold no iris, and go."""
    if templates.packed_masks is None:
        return templates
    anywhere = np.bitwise_or.reduce(templates.packed_masks, keepdims=True)
    rows = Templates.from_packed(anywhere, shape=templates.shape).codes[0].any(1)
    if rows.all() or not rows.any():
        return templates.without_masks()
    starts = range(0, len(templates), _UNPACKED_AT_ONCE)
    parts = (templates[start : start + _UNPACKED_AT_ONCE] for start in starts)
    return Templates.concatenate(Templates(part.codes[:, rows]) for part in parts)


def percent(share: float | np.floating) -> float:
    return round(100 * float(share), 3)
