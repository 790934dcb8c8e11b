"""irisdex rename"""

from __future__ import annotations

import click

from irisdex.cli import console, places


@click.command()
@places.gallery_argument()
@click.argument("old", metavar="ID")
@click.argument("new", metavar="NEW")
def command(place: places.Place, old: str, new: str) -> None:
    """Give the person ID the id NEW, which must not be in use."""
    place.open().rename(old, new)
    console.say(f"Renamed {old} to {new}.")
