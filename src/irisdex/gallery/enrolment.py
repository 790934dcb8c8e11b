"""What is checked before templates are stored. It asks a gallery only through its public calls."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from irisdex import _core
from irisdex.errors import InputError, UnusableTemplateError
from irisdex.gallery.answers import reasons
from irisdex.gallery.ids import check_ids, check_names, keys_of
from irisdex.gallery.request import CLAIM_RATE, Progress, Request, stage
from irisdex.gallery.results import Batch, Info, Refusal, Results
from irisdex.gallery.slots import occur
from irisdex.templates import Templates, require_templates

Flags = NDArray[np.bool_]

_CHUNK = 4096
_PEOPLE = 1024


class Screened(Protocol):
    """What `screen` asks of a gallery, single or sharded."""

    @property
    def max_shift(self) -> int | None: ...
    @property
    def pinned_threshold(self) -> float | None: ...
    @property
    def identify(self) -> Callable[..., Results]: ...
    @property
    def threshold_for(self) -> Callable[..., float]: ...
    def batches(self, *, among: list[str]) -> Iterator[Batch]: ...
    def sample(self) -> Templates | None: ...
    def info(self) -> Info: ...


class Screening(NamedTuple):
    """Which templates of a batch to store, how many are stored already, and the refusals."""

    keep: Flags
    repeated: int
    refused: tuple[Refusal, ...]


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
    if flawed := reasons(_core.find_flaws(templates)):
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


def select(ids: list[str], templates: Templates, keep: Flags) -> tuple[list[str], Templates]:
    """The part of a batch that `keep` marks. Nothing is copied if that is all of it."""
    if keep.all():
        return ids, templates
    return [ids[at] for at in np.flatnonzero(keep).tolist()], templates[keep]


def find_repeats(
    ids: Sequence[str], templates: Templates, stored: Iterable[Batch]
) -> tuple[Flags, set[str]]:
    """Which templates repeat a `stored` or an earlier one of their id, and the stored ids."""
    marks = _marks(ids, templates)
    ordered = np.sort(marks)
    common = [ordered[1:][ordered[1:] == ordered[:-1]]]
    seen: set[bytes] = set()
    known: set[str] = set()
    for owners, old, _ in stored:
        known.update(owners)
        theirs = _marks(owners, old)
        alike = occur(theirs, ordered)
        common.append(theirs[alike])
        seen.update(_digests(*select(owners, old, alike)))
    suspect = occur(marks, np.sort(np.concatenate(common)))
    repeated = np.zeros(len(ids), bool)
    positions = np.flatnonzero(suspect)
    for start in range(0, len(positions), _CHUNK):
        part = positions[start : start + _CHUNK].tolist()
        digests = _digests([ids[at] for at in part], templates[part])
        for at, digest in zip(part, digests, strict=True):
            repeated[at] = digest in seen
            seen.add(digest)
    return repeated, known


def screen(
    gallery: Screened,
    ids: list[str],
    templates: Templates,
    request: Request,
    check_duplicates: bool,
    allow_mismatch: bool,
) -> Screening:
    """Decide what `Gallery.enroll` stores, given ids from `check_batch`."""
    flaws = _core.find_flaws(templates)
    refused = [Refusal(at, ids[at], "unusable", why) for at, why in reasons(flaws).items()]
    repeated, known = find_repeats(ids, templates, gallery.batches(among=ids))
    keep = ~repeated & (flaws == 0)
    repeated &= flaws == 0
    threshold, max_shift = request.fixed(gallery.pinned_threshold), request.max_shift
    if max_shift is None:
        max_shift = max(templates.max_shift, gallery.max_shift or 0)

    def refuse(refusals: Iterable[Refusal]) -> None:
        for refusal in list(refusals):
            refused.append(refusal)
            keep[refusal.position] = False

    if known and not allow_mismatch:
        refuse(_mismatches(gallery, _group(ids, keep, known), templates, threshold, max_shift))
    if check_duplicates and keep.any():
        options = {"threshold": threshold, "max_shift": max_shift, "threads": request.threads}
        suspects = _suspects(gallery, *select(ids, templates, keep), options, request.progress)
        for id, positions in _group(ids, keep, suspects).items():
            score, other, where = suspects[id]
            why = f"matches {other!r}, who is {where} (score {score:.3f})"
            refuse(Refusal(at, id, "duplicate", why, other, score) for at in positions)
    refused.sort(key=lambda refusal: refusal.position)
    return Screening(keep, int(repeated.sum()), tuple(refused))


def _group(ids: Sequence[str], keep: Flags, people: Iterable[str]) -> dict[str, list[int]]:
    wanted = set(people)
    groups: dict[str, list[int]] = {}
    for at in np.flatnonzero(keep).tolist():
        if ids[at] in wanted:
            groups.setdefault(ids[at], []).append(at)
    return groups


def _mismatches(
    gallery: Screened,
    groups: dict[str, list[int]],
    templates: Templates,
    threshold: float | None,
    max_shift: int,
) -> Iterator[Refusal]:
    @cache
    def limit(comparisons: int) -> float:
        if threshold is not None:
            return threshold
        return gallery.threshold_for(
            false_identification_rate=CLAIM_RATE, comparisons=comparisons, max_shift=max_shift
        )

    options, people = _core.Options(max_shift=max_shift, threads=1), list(groups)
    for start in range(0, len(people), _PEOPLE):
        some = people[start : start + _PEOPLE]
        batches = list(gallery.batches(among=some))
        owners = [id for batch in batches for id in batch.ids]
        stored = Templates.concatenate(batch.templates for batch in batches)
        theirs = _group(owners, np.ones(len(owners), bool), some)
        given, end = templates[[at for id in some for at in groups[id]]], 0
        for id in some:
            old, new = stored[theirs[id]], given[end : (end := end + len(groups[id]))]
            for at, score in _strays(old, new, limit(len(old)), options):
                why = (
                    f"does not match what is enrolled for {id!r} (score {score:.3f}, "
                    f"threshold {limit(len(old)):.3f}), so it may be another person's"
                )
                yield Refusal(groups[id][at], id, "mismatch", why, None, score)


def _strays(
    old: Templates, new: Templates, threshold: float, options: _core.Options
) -> list[tuple[int, float]]:
    """The position and score of each of `new` that may not be of the person who has `old`."""
    enrolled = set(old.eyes)
    comparable = [None in enrolled or eye is None or eye in enrolled for eye in new.eyes]
    if not any(comparable):
        return []
    # Any of the person's eyes will do, as labels may be swapped. A match vouches for others.
    scores = _core.compare(new, old, options)["score"].min(axis=1)
    matched = latest = scores <= threshold
    while latest.any() and not matched.all():
        close = _core.compare(new, new[latest], options)["score"].min(axis=1) <= threshold
        latest, matched = close & ~matched, close | matched
    strays = np.flatnonzero(~matched).tolist()
    # If one eye is a stranger's, then an eye that the person has not enrolled is in doubt too.
    return (
        [(at, float(scores[at])) for at in strays] if any(comparable[at] for at in strays) else []
    )


def _suspects(
    gallery: Screened,
    ids: list[str],
    templates: Templates,
    options: dict[str, Any],
    progress: Progress | None,
) -> dict[str, tuple[float, str, str]]:
    """For each id that matches an enrolled or an earlier one: the score, that id, and which."""
    people = list(dict.fromkeys(ids))
    rank = {id: at for at, id in enumerate(people)}
    batch = _core.Index(templates.shape)
    batch.add(np.array([rank[id] for id in ids], np.uint64), templates)
    size = gallery.info().templates
    if options["threshold"] is None:
        options = options | {
            "threshold": _joint_threshold(gallery, templates, batch, size, options)
        }
    across, within = len(ids) * size, len(ids) ** 2 // 2
    found: list[tuple[str, float, str, str]] = []
    step = stage(progress, 0, across, across + within)
    results = gallery.identify(templates, 2, progress=step, **options)
    for id, matches in zip(ids, results, strict=True):
        found += [(id, m.score, m.id, "enrolled already") for m in matches if m.id != id]
    step = stage(progress, across, within, across + within)
    pairs = batch.duplicates(0, len(ids), _core.Options(progress=step, **options)).matches
    for slot, other, score in pairs[["probe", "id", "score"]].tolist():
        earlier, later = sorted((rank[ids[slot]], other))
        found.append((people[later], score, people[earlier], "earlier in this batch"))
    return {id: (score, other, where) for id, score, other, where in sorted(found, reverse=True)}


def _joint_threshold(
    gallery: Screened, templates: Templates, batch: _core.Index, size: int, options: dict[str, Any]
) -> float:
    """The default threshold of a gallery that held the batch too."""
    union = _core.Index(templates.shape)
    for sample in (gallery.sample(), templates[batch.sample().astype(np.intp)]):
        if sample is not None:
            union.add(np.arange(len(sample), dtype=np.uint64) + np.uint64(len(union)), sample)
    return union.threshold(_core.Options(comparisons=size + len(templates), **options))


def _marks(ids: Sequence[str], templates: Templates) -> NDArray[np.uint64]:
    """Each id with eight bytes from the middle of its code, which tell nearly all of them apart."""
    keys, whole_bytes = keys_of(ids, None), templates.shape[0] * templates.shape[1] // 8
    if whole_bytes < 8:
        return keys
    start = (whole_bytes - 8) // 2
    return keys ^ templates.packed_codes[:, start : start + 8].view(np.uint64)[:, 0]


def _digests(ids: Sequence[str], templates: Templates) -> Iterator[bytes]:
    ones = np.packbits(np.ones(templates.shape, bool))
    bits = np.empty((len(templates), 2, len(ones)), np.uint8)
    bits[:, 0] = templates.packed_codes
    bits[:, 1] = ones if templates.packed_masks is None else templates.packed_masks
    bits[:, :, -1] &= ones[-1]
    for id, row in zip(ids, bits, strict=True):
        yield hashlib.sha256(row.data).digest() + id.encode()
