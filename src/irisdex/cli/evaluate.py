"""`irisdex evaluate`: error rates, label errors and search speed on labelled data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from irisdex import evaluation
from irisdex.cli import console, options
from irisdex.evaluation.report import FILES, brief, layout_warning, percent
from irisdex.evaluation.results import Evaluation, OperatingPoint, Suspect
from irisdex.formats.files import make_folder

_LISTED = 20


@click.command()
@options.labelled_source()
@click.option(
    "--out",
    type=click.Path(file_okay=False, writable=True),
    metavar="DIR",
    required=True,
    help="Gets report.html and report.json.",
)
@options.search_options("threshold", "max_shift", "normalise", "threads")
@click.option(
    "--method",
    "methods",
    type=click.Choice(evaluation.METHODS),
    multiple=True,
    help="A search method to measure. May be repeated. [default: all]",
)
@click.option(
    "--distractors",
    type=click.IntRange(0, evaluation.MAX_DISTRACTORS),
    default=0,
    metavar="N",
    help="Measure the methods in a gallery enlarged by N spliced codes.",
)
@click.option(
    "--images",
    is_flag=True,
    help="Show the worst pairs as pictures. The page then holds biometric data.",
)
@click.option("--json", "as_json", is_flag=True, help="Print report.json instead of a summary.")
def command(
    source: options.LabelledSource,
    out: str,
    search: dict[str, Any],
    methods: tuple[str, ...],
    distractors: int,
    images: bool,
    as_json: bool,
) -> None:
    """Measure error rates and search speed on labelled data, and look for wrong labels.

    SOURCE is laid out as PERSON/EYE/CAPTURE, and a class is one person's one eye. Images without
    a usable iris count as failures to acquire. Only unreadable files make the exit status 1.
    """
    if not search["normalise"] and search["threshold"] is None:  # known before a long read
        raise click.UsageError("--no-normalise needs --threshold")
    folder = make_folder(out)
    data = source.read(skip=[folder / name for name in FILES], limit=evaluation.MAX_TEMPLATES)
    if images and not data.encoded:
        raise click.UsageError("--images needs a SOURCE of images")
    tally = console.Tally()
    tally.done = len(data.ids)
    tally.fail(failure for failure in data.failures if not failure.no_iris)
    for failure in data.failures:
        if failure.no_iris:
            console.complain(failure)

    with console.progress("Comparing", "pairs") as progress:
        result = evaluation.evaluate(
            data.ids,
            data.templates,
            refused=[(failure.origin, failure.cause) for failure in data.failures],
            methods=methods or evaluation.METHODS,
            distractors=distractors,
            progress=progress,
            **search,
        )
    files = {failure.origin: failure.origin for failure in data.failures}
    files |= dict(zip(data.templates.names or (), data.origins, strict=True))
    title = ", ".join(Path(path).absolute().name for path in source.paths[:3])
    page = evaluation.save_report(
        result,
        folder,
        title=title + ", ..." * (len(source.paths) > 3),
        images=files if images else None,
    )
    if as_json:
        console.say(evaluation.to_json(result))
    else:
        console.say(*_figures(result), "", *_methods(result), "", *_suspects(result))
        console.say("", f"Report: {page}")
    if warning := layout_warning(result):
        console.complain(f"warning: {warning}")
    tally.exit()


def _figures(result: Evaluation) -> Iterator[str]:
    data, pairs, searches = result.dataset, result.verification, result.open_set
    yield f"{data.templates:,} templates of {data.classes:,} eyes of {data.people:,} people"
    rows = [
        ("Failure to acquire", f"{percent(data.failure_to_acquire)} ({len(data.refused):,})"),
        ("Equal error rate", percent(pairs.eer)),
        *(_at_target("FNMR", "FMR", point) for point in pairs.fnmr_at_fmr[2:]),
        ("Rank-1 rate", percent(result.closed_set.cmc[0])),
        *(_at_target("FNIR", "FPIR", point) for point in searches.fnir_at_fpir[1:]),
        (
            f"At threshold {searches.at_threshold.threshold:.4f}",
            f"FNIR {percent(searches.at_threshold.false_negative_rate)}, "
            f"FPIR {percent(searches.at_threshold.false_positive_rate)}",
        ),
    ]
    if data.unusable:
        rows.insert(1, ("Unusable templates", f"{len(data.unusable):,}"))
    yield from (f"{label:<26}{value}" for label, value in rows)


def _at_target(negative: str, positive: str, point: OperatingPoint) -> tuple[str, str]:
    target = brief(100 * (point.target or 0))
    return f"{negative} at {positive} {target}%", percent(point.false_negative_rate)


def _methods(result: Evaluation) -> Iterator[str]:
    row = "{:<26}{:>9}{:>10}{:>13}{:>16}".format
    gallery = f"Searching {result.searches.gallery_size:,}"
    yield row(gallery, "Recall", "Workload", "Median, ms", "Batch, per s")
    for method in result.searches.methods:
        speed = brief(method.median_search_ms), brief(method.batch_searches_per_second)
        yield row(method.method, percent(method.recall), percent(method.work), *speed)
    for skipped in result.searches.skipped:
        yield f"{skipped.name:<26}not run: {skipped.reason}"


def _suspects(result: Evaluation) -> Iterator[str]:
    suspects = result.suspected_label_errors
    kinds = Counter(suspect.kind for suspect in suspects)
    likely = len(suspects) - kinds["split"]
    yield f"Suspected label errors: {likely or 'none'}"
    yield from (f"  {_describe(suspect)}" for suspect in suspects[: min(likely, _LISTED)])
    if likely > _LISTED:
        yield f"  and {likely - _LISTED:,} more"
    if kinds["split"]:
        yield f"Classes with captures unlike the rest: {kinds['split']:,}"


def _describe(suspect: Suspect) -> str:
    classes = [f"{person} ({eye})" if eye else person for person, eye in suspect.classes]
    if suspect.kind == "same_eye":
        return f"{' and '.join(classes)} are the same eye"
    names = ", ".join(suspect.names[:3]) + ", ..." * (len(suspect.names) > 3)
    return f"{names}: " + ("identical" if suspect.kind == "copy" else f"belongs to {classes[1]}")
