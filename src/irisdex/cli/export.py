"""irisdex export"""

from __future__ import annotations

import click

from irisdex.cli import console, places
from irisdex.cli.options import skip_damaged_option


@click.command()
@places.gallery_argument()
@click.option("-o", "--out", metavar="SET.npz", help="The template set to write.")
@click.option(
    "--index", metavar="FILE", help="Write an index for the C library instead, and FILE.ids."
)
@skip_damaged_option
def command(place: places.Place, out: str | None, index: str | None, skip_damaged: bool) -> None:
    """Write every template of GALLERY to a template set, which `enroll` takes back."""
    if out is not None and index is None:
        places.require_set_path(out)
    elif index is None or out is not None:
        raise click.UsageError("give either -o SET.npz or --index FILE")
    gallery = place.open(read_only=True, salvage=skip_damaged)
    write = gallery.export if index is None else gallery.export_index
    with console.progress("Writing") as progress:
        kept = write(out or index or "", skip_damaged=skip_damaged, progress=progress)
    out = out or f"{index}, and their ids to {index}.ids"
    console.say(f"Wrote {console.counted(kept, 'template')} to {out}.")
    places.exit_after_salvage(gallery, kept, skip_damaged)
