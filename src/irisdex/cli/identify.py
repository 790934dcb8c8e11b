"""irisdex identify"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from irisdex import sources
from irisdex.cli import cluster, console, places
from irisdex.cli.options import search_options, source_options, sources_argument
from irisdex.cli.output import Output, output_options
from irisdex.sources import Failure, Outcome

if TYPE_CHECKING:
    from irisdex.gallery import Match, Results

_PROBES_A_SEARCH = 256
_FIELDS = ("id", "score", "shift")
_DETAILS = ("distance", "overlap", "eye", "name")


class _Answer(NamedTuple):
    probe: str
    matches: Sequence[Match]


@click.command()
@places.gallery_argument()
@sources_argument
@click.option(
    "-k",
    "--top",
    type=click.IntRange(0),
    default=10,
    metavar="K",
    help="The most people to list for a probe; 0 lists all that match. [default: 10]",
)
@click.option("--fuse", is_flag=True, help="One answer for all probes that have the same id.")
@click.option("--among", multiple=True, metavar="ID", help="Search only this id. May be repeated.")
@click.option("--details", is_flag=True, help="Add each match's distance, overlap, eye and name.")
@cluster.shared_sources_option
@source_options(without=["features"])
@search_options()
@output_options()
def command(
    place: places.Place,
    paths: tuple[str, ...],
    top: int,
    fuse: bool,
    among: tuple[str, ...],
    details: bool,
    options: sources.Options,
    search: dict[str, Any],
    output: Output,
) -> None:
    """Say who in GALLERY each probe in SOURCE is, or that nobody matches.

    Lower scores are more alike. A probe that cannot be used is an error, never "no match".
    """
    gallery = place.open(read_only=True)
    identify = partial(gallery.identify, k=top or None, among=among or None, **search)
    outcomes = places.read(sources.find(paths, options, skip=[place.path]), options, gallery)
    fields = _FIELDS + _DETAILS * details
    output.begin(["probe", "rank", *fields, "error"])
    tally = console.Tally()
    for answer in (_by_person if fuse else _by_probe)(identify, outcomes):
        if isinstance(answer, Failure):
            tally.fail([answer])
            output.result({"probe": answer.origin, "matches": [], "error": answer.cause})
        else:
            tally.done += 1
            _report(output, answer, fields)
    tally.exit()


def _by_probe(
    identify: Callable[..., Results], outcomes: Iterable[Outcome]
) -> Iterator[_Answer | Failure]:
    for batch in sources.batched(outcomes, _PROBES_A_SEARCH):
        if batch.samples is None:
            yield from batch.failures
            continue
        with console.progress("Searching") as progress:
            results = identify(batch.samples.templates, progress=progress)
        at = 0
        for outcome in batch.outcomes:
            if isinstance(outcome, Failure):
                yield outcome
                continue
            for probe in outcome.origins:
                error = results.errors.get(at)
                yield Failure(probe, error) if error else _Answer(probe, results[at])
                at += 1


def _by_person(
    identify: Callable[..., Results], outcomes: Iterable[Outcome]
) -> Iterator[_Answer | Failure]:
    _, failures, samples = sources.Outcomes.of(outcomes)
    yield from failures
    if samples is None:
        return
    people = defaultdict(list)
    for at, person in enumerate(samples.ids):
        people[person].append(at)
    with console.progress("Searching") as progress:
        for done, (person, rows) in enumerate(people.items(), 1):
            results = identify(samples.templates[rows], fuse=True)
            error = results.errors.get(0)
            yield Failure(person, error) if error else _Answer(person, results[0])
            progress(done, len(people))


def _report(output: Output, answer: _Answer, fields: Sequence[str]) -> None:
    matches = [{field: getattr(match, field) for field in fields} for match in answer.matches]
    rows = [{"probe": answer.probe, "rank": rank, **match} for rank, match in enumerate(matches, 1)]
    found = ", ".join(_described(match, len(fields) > len(_FIELDS)) for match in answer.matches)
    output.result(
        {"probe": answer.probe, "matches": matches, "error": None},
        f"{answer.probe}: {found or 'no match'}",
        rows=rows or None,
    )


def _described(match: Match, details: bool) -> str:
    more = f", distance {match.distance:.4f} on {match.overlap} bits"
    more += f", eye {match.eye}" * bool(match.eye) + f", from {match.name}" * bool(match.name)
    return f"{match.id} (score {match.score:.4f}, shift {match.shift}{more * details})"
