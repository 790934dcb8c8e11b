"""Deciding whether some captures are of one given person."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from irisdex import _core
from irisdex.errors import InputError, UnusableTemplateError
from irisdex.gallery.request import Request, Wanted
from irisdex.gallery.results import Capture, Verification
from irisdex.gallery.searching.answers import results_of
from irisdex.impostors import ImpostorModel, flaws
from irisdex.templates import Templates, require_templates


def verify(
    probes: Templates,
    references: Templates,
    *,
    threshold: float | None = None,
    max_shift: int | None = None,
    normalise: bool = True,
    false_match_rate: float | None = None,
    model: ImpostorModel | None = None,
) -> Verification:
    """Check the claim that `probes` and `references` are captures of one person.

    It is `Gallery.verify` without a gallery, and gives the same verdict either way round. The
    match's `id` is empty, and its `slot` is the reference's position.
    """
    require_usable("probe", require_templates("probes", probes))
    require_usable("reference", require_templates("references", references))
    if probes.encoder is None or references.encoder is None:
        probes, references = probes.replace(encoder=None), references.replace(encoder=None)
    both = Templates.concatenate([references, probes])
    request = Request(
        threshold,
        both.max_shift if max_shift is None else max_shift,
        normalise=normalise,
        false_match_rate=false_match_rate,
        model=ImpostorModel.fit(both, [0] * len(both)) if model is None else model,
    )
    index = _core.Index(references.shape, references.encoder)
    slots = index.add(np.zeros(len(references), np.uint64), references).tolist()
    names = references.names or [None] * len(references)
    captures = map(Capture, [""] * len(slots), slots, references.eyes, names)
    return decide(index, dict(zip(slots, captures, strict=True)), probes, request.check(), None)


def require_usable(name: str, templates: Templates) -> None:
    if not len(templates):
        raise InputError(f"expected at least one {name}, got none")
    if errors := flaws(templates):
        causes = (f"{name} {at} is unusable: {why}" for at, why in errors.items())
        raise UnusableTemplateError("; ".join(causes))


def decide(
    index: _core.Index,
    captures: Mapping[int, Capture],
    probes: Templates,
    request: Request,
    pinned: float | None,
) -> Verification:
    """The claim that `probes` are of the one person who has `captures`, by slot, in `index`.

    The probes have passed `require_usable`.
    """
    by_score = request.fixed(pinned) is not None
    if not by_score:
        request = request.for_claim()
    wanted = Wanted(1, np.zeros(len(probes), np.uint64), ranked=True)
    slots = np.array(sorted(captures), np.uint64)
    options = request.options(pinned, method="exact", slots=slots, k=1, groups=wanted.groups)
    results = results_of(index.search(probes, options, ranked=True), captures, wanted)
    [best] = results[0]
    accepted = best.score <= results.threshold if by_score else best.strength >= results.strength
    return Verification(accepted, best, results.threshold)
