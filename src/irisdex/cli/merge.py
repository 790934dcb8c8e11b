"""irisdex merge"""

from __future__ import annotations

import click

from irisdex.cli import console, places


@click.command()
@places.gallery_argument()
@click.argument("person", metavar="ID")
@click.option("--into", metavar="OTHER", required=True, help="The id that stays.")
@click.option("--keep", metavar="ID|OTHER", help="Whose attributes stand where the two differ.")
def command(place: places.Place, person: str, into: str, keep: str | None) -> None:
    """Join two enrolments of one person: OTHER gets the captures and attributes of ID."""
    gallery = place.open()
    gallery.merge(person, into, keep=keep)
    captures = console.counted(gallery.counts(into).get(into, 0), "capture")
    console.say(f"Merged {person} into {into}, who now has {captures}.")
