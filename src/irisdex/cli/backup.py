"""irisdex backup"""

from __future__ import annotations

import click

from irisdex.cli import console, places
from irisdex.cli.options import skip_damaged_option


@click.command()
@places.gallery_argument()
@click.argument("copy", metavar="COPY")
@skip_damaged_option
def command(place: places.Place, copy: str, skip_damaged: bool) -> None:
    """Copy GALLERY to the new gallery COPY. Others may search and enrol meanwhile."""
    gallery = place.open(read_only=True, salvage=skip_damaged)
    with console.progress("Copying") as progress:
        gallery.backup(copy, skip_damaged=skip_damaged, progress=progress)
    kept = places.Place(copy).open(read_only=True).info().templates
    console.say(f"Copied {console.counted(kept, 'template')} to {copy}.")
    places.exit_after_salvage(gallery, kept, skip_damaged)
