"""Connected sets: things that are linked, directly or through others, form one group."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Member = TypeVar("Member", bound=Hashable)


def group_positions(count: int, first: ArrayLike, second: ArrayLike) -> NDArray[np.intp]:
    """For each of `count` positions, the lowest one in its group.

    ``first[i]`` is linked with ``second[i]``.
    """
    group = np.arange(count)
    one, other = np.asarray(first, np.intp), np.asarray(second, np.intp)
    while (apart := group[one] != group[other]).any():
        one, other = group[one[apart]], group[other[apart]]
        # Each group joins the lowest one that it is linked with, which may itself have moved on.
        np.minimum.at(group, np.maximum(one, other), np.minimum(one, other))
        while (group != group[group]).any():
            group = group[group]
    return group


def group_members(
    members: Iterable[Member], links: Iterable[tuple[Member, Member]]
) -> dict[Member, Member]:
    """For each of `members`, the earliest one in its group. Each link joins two of them."""
    distinct = list(dict.fromkeys(members))
    position = {member: at for at, member in enumerate(distinct)}
    ends = np.array([(position[a], position[b]) for a, b in links], np.intp).reshape(-1, 2)
    group = group_positions(len(distinct), ends[:, 0], ends[:, 1])
    return {member: distinct[at] for member, at in zip(distinct, group.tolist(), strict=True)}
