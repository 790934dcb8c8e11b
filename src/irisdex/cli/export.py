"""irisdex export"""

from __future__ import annotations

import click

from irisdex.cli import console, places
from irisdex.cli.options import set_option, skip_damaged_option


@click.command()
@places.gallery_argument()
@set_option
@skip_damaged_option
def command(place: places.Place, out: str, skip_damaged: bool) -> None:
    """Write every template of GALLERY to a template set, which `enroll` takes back."""
    places.require_set_path(out)
    gallery = place.open(read_only=True, salvage=skip_damaged)
    kept = gallery.export(out, skip_damaged=skip_damaged)
    console.say(f"Wrote {console.counted(kept, 'template')} to {out}.")
    places.exit_after_salvage(gallery, kept, skip_damaged)
