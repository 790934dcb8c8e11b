"""irisdex upgrade"""

from __future__ import annotations

import click

import irisdex
from irisdex.cli import console, places


@click.command()
@places.gallery_argument()
def command(place: places.Place) -> None:
    """Bring GALLERY to the newest format, which earlier releases cannot open.

    Searching needs no upgrade, and the first change would make it anyway. It is safe to interrupt.
    """
    with irisdex.Gallery.open(place.path) as gallery:
        upgraded = gallery.upgrade()
    console.say(f"{place.path} {'now has' if upgraded else 'already has'} the newest format.")
