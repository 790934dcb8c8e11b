"""irisdex compare"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

import irisdex
from irisdex import sources
from irisdex.cli import console, places
from irisdex.cli.options import search_options, source_options
from irisdex.cli.output import Output, output_options
from irisdex.errors import InputError

MAX_PAIRS = 10_000_000
_COLUMNS = ("probe", "reference", "score", "shift", "distance", "overlap", "threshold", "match")


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@source_options(without=["id", "eye", "pattern"])
@search_options("threshold", "max_shift", "normalise")
@output_options()
def command(
    first: str, second: str, options: sources.Options, search: dict[str, Any], output: Output
) -> None:
    """Score the eye in A against the eye in B; if they hold several, every pair.

    Lower is more alike: 0 is the same code, and unrelated eyes score near 0.47.
    """
    tally = console.Tally()
    probes, references = _read_both(first, second, options, tally)
    if (pairs := len(probes) * len(references)) > MAX_PAIRS:
        raise InputError(
            f"compare lists at most {MAX_PAIRS:,} pairs, got {pairs:,}: "
            "enroll B into a gallery, and identify A"
        )
    references.templates.require_kind(probes.templates.shape, probes.templates.encoder)
    result = irisdex.compare(
        probes.templates,
        references.templates,
        max_shift=search["max_shift"],
        normalise=search["normalise"],
    )
    threshold, matched = _matches(probes.templates, references.templates, search)
    tables = result.scores, result.shifts, result.distances, result.overlaps
    for row, probe in enumerate(probes.origins):
        cells = zip(references.origins, *(table[row].tolist() for table in tables), strict=True)
        for column, cell in enumerate(cells):
            values = (probe, *cell, threshold, matched(row, column))
            record = dict(zip(_COLUMNS, values, strict=True))
            output.result(record, _described(record, named=pairs > 1) if output.for_people else "")
    tally.done = pairs
    tally.exit()


def _read_both(
    first: str, second: str, options: sources.Options, tally: console.Tally
) -> tuple[sources.Samples, sources.Samples]:
    def read(path: str, like: irisdex.Templates | None = None) -> sources.Outcomes:
        return sources.Outcomes.of(places.read(sources.find(path, options), options, like))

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


def _matches(
    probes: irisdex.Templates, references: irisdex.Templates, search: dict[str, Any]
) -> tuple[float | None, Callable[[int, int], bool | None]]:
    """The threshold, and whether a pair matches: None where nothing can be said."""
    if search["threshold"] is None and not search["normalise"]:
        return None, lambda row, column: None
    with irisdex.Gallery() as gallery:
        enrolment = gallery.enroll([str(at) for at in range(len(references))], references)
        results = gallery.identify(probes, k=None, method="exact", **search)
    unusable = {refusal.position for refusal in enrolment.refused}
    usable = (at for at in range(len(probes)) if at not in results.errors)
    found = {(at, int(match.id)) for at in usable for match in results[at]}

    def matched(row: int, column: int) -> bool | None:
        return None if row in results.errors or column in unusable else (row, column) in found

    return results.threshold, matched


def _described(record: dict[str, Any], named: bool) -> str:
    line = "score {score:.4f} (shift {shift}, distance {distance:.4f} on {overlap} bits)"
    if record["match"] is not None:
        line += (": match" if record["match"] else ": no match") + " at threshold {threshold:.4f}"
    elif record["threshold"] is not None:
        line += ": one of the codes carries too little information to tell"
    return ("{probe} {reference}: " * named + line).format(**record)
