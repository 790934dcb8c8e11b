"""irisdex dedupe"""

from __future__ import annotations

from typing import Any

import click

from irisdex.cli import console, places
from irisdex.cli.console import counted
from irisdex.cli.options import search_options
from irisdex.cli.output import Output, output_options


@click.command()
@places.gallery_argument()
@click.option("--details", is_flag=True, help="Add the shift, and the captures that match.")
@search_options()
@output_options()
def command(place: places.Place, details: bool, search: dict[str, Any], output: Output) -> None:
    """List each pair of ids in GALLERY that share an eye, the most alike first."""
    gallery = place.open(read_only=True)
    with console.progress("Comparing") as progress:
        pairs = gallery.duplicates(progress=progress, **search)
    extra = ("shift", "first_eye", "first_name", "second_eye", "second_name")
    columns = ("first", "second", "score", *extra * details)
    output.begin(columns)
    for pair in pairs:
        one, other = pair.first_capture, pair.second_capture
        values = (*pair[:4], one.eye, one.name, other.eye, other.name)
        more = f", shift {pair.shift}, {one.name or one.slot} and {other.name or other.slot}"
        output.result(
            dict(zip(columns, values, strict=False)),
            f"{pair.first} = {pair.second} (score {pair.score:.4f}{more * details})",
        )
    console.complain(
        f"{counted(len(pairs), 'pair')} among {counted(len(gallery), 'person', 'people')}, "
        f"at threshold {pairs.threshold:.4f}."
    )
