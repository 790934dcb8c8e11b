"""`irisdex reproduce`: a paper's tables and figures, on the user's data."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import click

from irisdex import reproduce
from irisdex.cli import console
from irisdex.cli.options import LabelledSource, labelled_source
from irisdex.errors import MissingExtraError
from irisdex.reproduce import IncrementalStudy, TreeStudy
from irisdex.reproduce.published import FEATURES, beside_the_paper

_PAPERS: dict[str, Callable[..., TreeStudy | IncrementalStudy]] = {
    "bloom-tree": reproduce.study_bloom_tree,
    "incremental": reproduce.study_incremental,
}


@click.command("reproduce")
@click.argument("paper", type=click.Choice(list(_PAPERS)))
@labelled_source()
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for table.csv, further tables and the figures.",
)
def command(paper: str, source: LabelledSource, out: Path) -> None:
    """Run a paper's experiments on labelled images or templates.

    A class is one person's one eye. bloom-tree needs 289 classes of 5 samples, and incremental
    needs 12 classes. Images are encoded with both of the papers' features, unless --features
    names others. Each figure is printed beside the paper's. The plots need the plot extra.
    """
    studies: dict[str, TreeStudy | IncrementalStudy] = {}
    failures: dict[object, None] = {}
    tally = console.Tally()
    for features in source.features or FEATURES:
        data = source.read(features, skip=[out])
        tally.fail(failure for failure in data.failures if failure not in failures)
        failures |= dict.fromkeys(data.failures)
        name = data.templates.encoder or Path(source.paths[0]).stem
        if data.encoded and features in FEATURES:
            name = features
        with console.progress("Matching") as progress:
            study = _PAPERS[paper](data.classes, data.templates, progress=progress)
        studies[name or "templates"] = study
        tally.done += len(data.templates)
        if not data.encoded:
            break

    paths = reproduce.write_tables(studies, out)
    for name, study in studies.items():
        console.say(*beside_the_paper(name, study), "")
    try:
        paths += reproduce.write_figures(studies, out)
    except MissingExtraError as error:
        console.complain(f"No figures: {error}")
    console.complain(f"Wrote to {out}: {', '.join(path.name for path in paths)}")
    tally.exit()
