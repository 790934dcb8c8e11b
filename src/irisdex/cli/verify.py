"""irisdex verify"""

from __future__ import annotations

from typing import Any

import click

from irisdex import sources
from irisdex.cli import console, places
from irisdex.cli.options import search_options, source_options, sources_argument
from irisdex.cli.output import Output, output_options
from irisdex.errors import UnusableTemplateError

_COLUMNS = ("probe", "id", "accepted", "score", "shift", "threshold", "error")


@click.command()
@places.gallery_argument()
@click.argument("person", metavar="ID")
@sources_argument
@source_options(without=["id", "eye", "pattern", "features"])
@search_options("threshold", "false_match_rate", "max_shift", "normalise")
@output_options()
def command(
    place: places.Place,
    person: str,
    paths: tuple[str, ...],
    options: sources.Options,
    search: dict[str, Any],
    output: Output,
) -> None:
    """Say whether each probe in SOURCE is the person ID of GALLERY.

    A rejection is a result, with exit status 0: in scripts, read "accepted" from --json.
    """
    gallery = place.open(read_only=True)
    gallery.captures(person)  # an unknown id is refused before any image is encoded
    blank = dict.fromkeys(_COLUMNS) | {"id": person, "accepted": False}
    tally = console.Tally()

    def fail(failure: sources.Failure) -> None:
        tally.fail([failure])
        output.result(blank | {"probe": failure.origin, "error": failure.cause})

    for outcome in places.read(sources.find(paths, options, skip=[place.path]), options, gallery):
        if isinstance(outcome, sources.Failure):
            fail(outcome)
            continue
        for at, probe in enumerate(outcome.origins):
            try:
                result = gallery.verify(person, outcome.templates[at], **search)
            except UnusableTemplateError as error:
                fail(outcome.failure(at, str(error)))
                continue
            tally.done += 1
            accepted, match, threshold = result.accepted, result.match, result.threshold
            figures = {"score": match.score, "shift": match.shift, "threshold": threshold}
            output.result(
                blank | figures | {"probe": probe, "accepted": accepted},
                f"{probe}: {'accepted' if accepted else 'rejected'} "
                f"(score {match.score:.4f}, threshold {threshold:.4f})",
            )
    tally.exit()
