"""What is checked before templates are stored, for single and sharded galleries alike.

Each step takes what the one before has let through:

1. Degenerate templates are unusable.
2. A template that its id has already is repeated, and needs no storing.
3. Under `only_new`, an id that is enrolled is taken.
4. Otherwise a template for an enrolled id is a mismatch unless it can be that person's.
5. Under `check_duplicates`, a person who matches another id is a duplicate.
6. A template under `min_quality` is poor. This comes last, so that it hides no duplicate.

A gallery is asked through its public calls only.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from irisdex import _core
from irisdex.errors import InputError, UnusableTemplateError
from irisdex.gallery.attributes import Attributes
from irisdex.gallery.enrolling.duplicate_check import People, find_duplicates
from irisdex.gallery.enrolling.repeats import Flags, digests_of, find_repeats
from irisdex.gallery.ids import check_ids, check_names
from irisdex.gallery.request import Request, flag, require_encoder
from irisdex.gallery.results import DuplicateMatch, Refusal, Verification
from irisdex.gallery.searching import claims
from irisdex.impostors import flaws
from irisdex.templates import Templates, require_templates

if TYPE_CHECKING:
    from irisdex.gallery.base import BaseGallery

#: The quality figure that a lone number stands for.
MAIN_FIGURE = "usable_iris_area"

_PEOPLE_A_READ = 1024
_MATCHES_IN_A_REASON = 5


@dataclass(frozen=True)
class Policy:
    """The checks that `Gallery.enroll` was asked for."""

    check_duplicates: bool
    allow_mismatch: bool
    require_match: bool
    only_new: bool
    min_quality: dict[str, float]

    @classmethod
    def of(
        cls,
        check_duplicates: bool,
        allow_mismatch: bool,
        require_match: bool | None,
        only_new: bool,
        min_quality: float | Mapping[str, float] | None,
    ) -> Policy:
        """From the call's own arguments, which are checked."""
        policy = cls(
            flag("check_duplicates", check_duplicates),
            flag("allow_mismatch", allow_mismatch),
            flag("require_match", check_duplicates if require_match is None else require_match),
            flag("only_new", only_new),
            _least_figures(min_quality),
        )
        if allow_mismatch and (only_new or require_match):
            raise InputError(
                "allow_mismatch adds to enrolled people unchecked, "
                f"so it cannot go with {'only_new' if only_new else 'require_match'}"
            )
        return policy


class Screening(NamedTuple):
    """Which templates of a batch to store, which are stored already, and what was found."""

    keep: Flags
    repeated: Flags
    refused: tuple[Refusal, ...]
    possible: tuple[DuplicateMatch, ...]
    #: The batch's ids that were enrolled before.
    enrolled: set[str]


def screen(
    gallery: BaseGallery, ids: list[str], templates: Templates, policy: Policy, request: Request
) -> Screening:
    """Decide what `Gallery.enroll` stores, given ids from `check_batch`."""
    if (shape := gallery.shape) is not None:
        require_encoder(templates, shape, gallery.encoder)
    request = request._replace(threshold=request.fixed(gallery.pinned_threshold))
    refused: list[Refusal] = []
    standing = np.ones(len(ids), bool)  # not refused so far

    def refuse(refusals: Iterable[Refusal]) -> None:
        for refusal in list(refusals):
            refused.append(refusal)
            standing[refusal.position] = False

    flawed = flaws(templates)
    refuse(Refusal(at, ids[at], "unusable", why) for at, why in flawed.items())
    repeated, enrolled = find_repeats(ids, templates, gallery.batches(among=ids))
    if policy.only_new:
        refuse(_taken(_people(ids, standing & ~repeated, enrolled)))
    elif enrolled and not policy.allow_mismatch:
        returning = _people(ids, standing, enrolled)
        refuse(_mismatches(gallery, returning, templates, repeated, policy, request))
    possible: list[DuplicateMatch] = []
    if policy.check_duplicates and (people := _people(ids, standing & ~repeated)):
        findings = find_duplicates(gallery, people, templates, request)
        for id, matches in findings.matches.items():
            refuse(_duplicates(people[id], matches, templates))
        possible = [match for id in people for match in findings.possible.get(id, ())]
    refuse(_poor(ids, templates, standing & ~repeated, policy.min_quality))
    refuse(_copies_of_refused(ids, templates, standing & repeated, refused))
    refused.sort(key=lambda refusal: refusal.position)
    keep = standing & ~repeated
    return Screening(keep, standing & repeated, tuple(refused), tuple(possible), enrolled)


def welcome_attributes(
    attributes: Mapping[str, Attributes], ids: Sequence[str], found: Screening, policy: Policy
) -> dict[str, Attributes]:
    """Those of the people who were let in. Under `only_new`, an enrolled id's record stays."""
    if not attributes:
        return {}
    let_in = found.keep if policy.only_new else found.keep | found.repeated
    welcome = set(_people(ids, let_in))
    welcome -= {refusal.id for refusal in found.refused if refusal.kind == "duplicate"}
    return {id: own for id, own in attributes.items() if id in welcome}


def _people(ids: Sequence[str], chosen: Flags, wanted: Container[str] | None = None) -> People:
    """The `chosen` positions of each id that is `wanted`, or of all."""
    people: dict[str, list[int]] = {}
    if wanted is not None and not wanted:  # as is usual, and a batch may have millions
        return people
    for at in np.flatnonzero(chosen).tolist():
        if wanted is None or ids[at] in wanted:
            people.setdefault(ids[at], []).append(at)
    return people


def _taken(people: People) -> Iterator[Refusal]:
    for id, positions in people.items():
        yield from (Refusal(at, id, "taken", f"{id!r} is enrolled already") for at in positions)


def _mismatches(
    gallery: BaseGallery,
    people: People,
    templates: Templates,
    repeated: Flags,
    policy: Policy,
    request: Request,
) -> Iterator[Refusal]:
    """The templates for enrolled `people` that may be someone else's."""
    order = [id for id, positions in people.items() if not repeated[list(positions)].all()]
    if not order:
        return
    verify = partial(
        claims.verify,
        threshold=request.threshold,
        max_shift=request.max_shift,
        model=gallery.model(),
    )
    for start in range(0, len(order), _PEOPLE_A_READ):
        batches = list(gallery.batches(among=order[start : start + _PEOPLE_A_READ]))
        owners = [id for batch in batches for id in batch.ids]
        stored = Templates.concatenate(batch.templates for batch in batches)
        # What an earlier version stored may count as degenerate now.
        usable = _people(owners, _core.find_flaws(stored) == 0)
        for id in order[start : start + _PEOPLE_A_READ]:
            old, new = stored[usable.get(id, [])], templates[people[id]]
            for at, why, score in _unmatched(id, old, new, policy.require_match, verify):
                if not repeated[people[id][at]]:
                    yield Refusal(people[id][at], id, "mismatch", why, score=score)


def _unmatched(
    id: str,
    old: Templates,
    new: Templates,
    require_match: bool,
    verify: Callable[[Templates, Templates], Verification],
) -> Iterator[tuple[int, str, float | None]]:
    """The position, reason and score of each of `new` that may not be of the person with `old`."""
    enrolled_eyes = set(old.eyes)

    def may_be_enrolled(eye: str | None) -> bool:
        if eye is None:
            return bool(enrolled_eyes)
        return eye in enrolled_eyes or None in enrolled_eyes

    comparable = [may_be_enrolled(eye) for eye in new.eyes]
    if not (any(comparable) or require_match):
        return
    # Any of the person's eyes will do, as labels may be swapped.
    claims_made = [verify(one, old) for one in new] if len(old) else []
    latest = [at for at, claim in enumerate(claims_made) if claim]
    unmatched = sorted(set(range(len(new))) - set(latest))
    while latest and unmatched:  # a capture that matches vouches for those that match it
        vouching = new[latest]
        latest = [at for at in unmatched if verify(new[at], vouching)]
        unmatched = sorted(set(unmatched) - set(latest))
    # An eye that the person has not enrolled is judged by the captures beside it.
    if any(comparable[at] for at in unmatched):
        unproven = "it comes with a capture that does not match"
    elif require_match and len(unmatched) == len(new):
        unproven = "no capture beside it matches what is enrolled"
    else:
        return
    for at in unmatched:
        score = claims_made[at].match.score if comparable[at] else None
        why = (
            f"is of an eye that {id!r} has not enrolled, and {unproven}"
            if score is None
            else f"does not match what is enrolled for {id!r} (score {score:.3f})"
        )
        yield at, f"{why}, so it may be another person's", score


def _duplicates(
    positions: Sequence[int], matches: list[DuplicateMatch], templates: Templates
) -> Iterator[Refusal]:
    """All of one person's templates, each with its own matches. The strongest come first."""
    by_position: dict[int, list[DuplicateMatch]] = {}
    for match in matches:
        by_position.setdefault(match.position, []).append(match)
    best = matches[0]
    name = templates.names[best.position] if templates.names else ""
    for at in positions:
        if own := by_position.get(at):
            shown = ", ".join(map(str, own[:_MATCHES_IN_A_REASON]))
            if len(own) > _MATCHES_IN_A_REASON:
                shown += f" and {len(own) - _MATCHES_IN_A_REASON} more"
            why = f"matches {shown}"
            yield Refusal(at, best.id, "duplicate", why, own[0].other, own[0].score, tuple(own))
        else:
            culprit = name or f"template {best.position}"
            why = f"is left out with the same person's {culprit}, which matches another id"
            yield Refusal(at, best.id, "duplicate", why)


def _least_figures(min_quality: object) -> dict[str, float]:
    if min_quality is None:
        return {}
    least: Mapping[Any, Any] = (
        min_quality if isinstance(min_quality, Mapping) else {MAIN_FIGURE: min_quality}
    )
    for name, value in least.items():
        number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        if not (isinstance(name, str) and number):
            raise InputError(
                "min_quality must be a number, or a mapping of quality figures' names to numbers, "
                f"got {min_quality!r:.80}"
            )
    return {name: float(value) for name, value in least.items()}


def _poor(
    ids: Sequence[str], templates: Templates, chosen: Flags, least: Mapping[str, float]
) -> Iterator[Refusal]:
    causes: dict[int, list[str]] = {}
    for name, wanted in least.items():
        figures = templates.quality.get(name, np.full(len(ids), np.nan, np.float32))
        for at in np.flatnonzero(chosen & ~(figures >= wanted)).tolist():
            causes.setdefault(at, []).append(
                f"it has no quality figure {name!r} to hold against {wanted:g}"
                if np.isnan(figures[at])
                else f"its {name} is {figures[at]:.4g}, and at least {wanted:g} is wanted"
            )
    return (Refusal(at, ids[at], "poor", "; ".join(each)) for at, each in causes.items())


def _copies_of_refused(
    ids: Sequence[str], templates: Templates, repeated: Flags, refused: Sequence[Refusal]
) -> Iterator[Refusal]:
    """A template that repeats a refused one of its batch is not stored either."""
    positions = _people(ids, repeated, {refusal.id for refusal in refused})
    originals = [refusal for refusal in refused if refusal.id in positions]
    if not originals:
        return
    places = [refusal.position for refusal in originals]
    digests = digests_of([ids[at] for at in places], templates[places])
    by_digest = dict(zip(digests, originals, strict=True))
    for id, own in positions.items():
        for at, digest in zip(own, digests_of([id] * len(own), templates[own]), strict=True):
            if original := by_digest.get(digest):
                yield replace(original, position=at)


def check_batch(ids: str | Iterable[str], templates: Templates) -> list[str]:
    """One valid id for each of `templates`. A lone string stands for all."""
    count = len(require_templates("templates", templates))
    if isinstance(ids, (set, frozenset)):
        raise InputError("ids must be in the order of the templates, and a set has no order")
    checked = check_ids(ids) * count if isinstance(ids, str) else check_ids(ids)
    if len(checked) != count:
        raise InputError(f"expected {count} ids, one for each template, got {len(checked)}")
    check_names(templates.names or ())
    return checked


def require_usable(ids: Sequence[str], templates: Templates) -> None:
    """Raise if any template is degenerate. The error names them all, and has their `reasons`."""
    if flawed := flaws(templates):
        names = templates.names
        causes = (
            f"template {at} ({ids[at]!r:.80}{f', {names[at]}' if names else ''}): {why}"
            for at, why in flawed.items()
        )
        error = UnusableTemplateError(
            f"nothing was stored: {len(flawed)} of {len(ids)} templates are unusable: "
            + "; ".join(causes)
        )
        error.reasons = flawed
        raise error from None
