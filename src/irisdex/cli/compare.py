"""irisdex compare"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

import irisdex
from irisdex import sources
from irisdex.cli import console, places
from irisdex.cli.options import WHO, refuse_unused, search_options, source_options
from irisdex.cli.output import Output, output_options
from irisdex.errors import InputError

MAX_PAIRS = 10_000_000
_PAIRS_AT_ONCE = 100_000
_FIGURES = ("score", "shift", "distance", "overlap")
_NO_VERDICT = dict.fromkeys(["threshold", "match", "strength", "possible"])


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@source_options(without=WHO)
@search_options("threshold", "false_match_rate", "max_shift", "normalise")
@output_options()
def command(
    first: str, second: str, options: sources.Options, search: dict[str, Any], output: Output
) -> None:
    """Score the eye in A against the eye in B; if they hold several, every pair.

    Lower is more alike: 0 is the same code, and unrelated eyes score near 0.47. The verdict is
    the same either way round.
    """
    by_plain_distance = not search["normalise"] and search["threshold"] is None
    if by_plain_distance and search["false_match_rate"] is not None:
        raise click.UsageError("--false-match-rate needs normalised scores")
    tally = console.Tally()
    a, b = _read_both(first, second, options, tally)
    if (pairs := len(a) * len(b)) > MAX_PAIRS:
        raise InputError(
            f"compare lists at most {MAX_PAIRS:,} pairs, got {pairs:,}: "
            "enroll B into a gallery, and identify A"
        )
    b.templates.require_kind(a.templates.shape, a.templates.encoder)
    result = irisdex.compare(a.templates, b.templates, search["max_shift"], search["normalise"])
    tables = result.scores, result.shifts, result.distances, result.overlaps
    verdicts = None if by_plain_distance else _verdicts(a.templates, b.templates, search)
    for row, probe in enumerate(a.origins):
        cells = zip(b.origins, *(table[row].tolist() for table in tables), strict=True)
        for reference, *figures in cells:
            record = {"probe": probe, "reference": reference}
            record |= zip(_FIGURES, figures, strict=True)
            record |= _NO_VERDICT if verdicts is None else next(verdicts)
            output.result(record, _described(record, named=pairs > 1) if output.for_people else "")
    tally.done = pairs
    tally.exit()


def _read_both(
    first: str, second: str, options: sources.Options, tally: console.Tally
) -> tuple[sources.Samples, sources.Samples]:
    found = {path: sources.find(path, options) for path in (first, second)}
    refuse_unused([*found[first], *found[second]], options)

    def read(path: str, like: irisdex.Templates | None = None) -> sources.Outcomes:
        return sources.Outcomes.of(places.read(found[path], options, like))

    a, b = read(first), read(second)
    one, other = a.samples, b.samples
    if one and other and one.templates.encoder != other.templates.encoder:
        # An image is encoded as the template on the other side was.
        if one.encoded:
            a = read(first, other.templates)
        else:
            b = read(second, one.templates)
    tally.fail([*a.failures, *b.failures])
    if a.samples is None or b.samples is None:
        tally.exit()
    return a.samples, b.samples


def _verdicts(
    probes: irisdex.Templates, references: irisdex.Templates, search: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """What `irisdex.verify` says of each pair, row by row, at a search's speed.

    The error rates allow for as many comparisons as the larger side has templates.
    """
    both = irisdex.Templates.concatenate([references, probes])
    common: dict[str, Any] = {
        "k": None,
        "method": "exact",
        "model": irisdex.ImpostorModel.fit(both, [0] * len(both)),
        "comparisons": max(len(probes), len(references)),
    }
    if (rate := search["false_match_rate"]) is not None:  # it alone counts, as in `verify`
        common |= {"false_identification_rate": rate, "comparisons": 1}
    ids, step = [str(at) for at in range(len(references))], max(_PAIRS_AT_ONCE // len(both), 1)
    with irisdex.Gallery() as gallery:
        gallery.enroll(ids, references)  # which leaves out degenerate codes
        for start in range(0, len(probes), step):
            some = probes[start : start + step]
            results = gallery.identify(some, **common, **search)
            scored = gallery.identify(some, None, 1, search["max_shift"], model=common["model"])
            blank = _NO_VERDICT | {"threshold": results.threshold}
            for at in range(len(some)):
                if at in results.errors:
                    yield from [blank] * len(ids)
                    continue
                strengths = {match.id: match.strength for match in scored[at]}
                matches = {match.id for match in results[at]}
                possible = {match.id for match in results.possible[at]}
                for id in ids:
                    if id in strengths:
                        verdict = {"match": id in matches, "possible": id in possible}
                        yield blank | verdict | {"strength": strengths[id]}
                    else:
                        yield blank


def _described(record: dict[str, Any], named: bool) -> str:
    line = "score {score:.4f} (shift {shift}, distance {distance:.4f} on {overlap} bits)"
    if record["match"] is not None:
        verdict = "match" if record["match"] else "no match"
        line += f": {verdict}, but possible" if record["possible"] else f": {verdict}"
        line += ", strength {strength:.1f}"
    elif record["threshold"] is not None:
        line += ": one of the codes carries too little information to tell"
    return (f"{{probe}} {{reference}}: {line}" if named else line).format(**record)
