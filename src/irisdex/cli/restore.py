"""irisdex restore"""

from __future__ import annotations

import click

from irisdex.cli import console, places
from irisdex.cli.console import counted


@click.command()
@click.argument("backup", metavar="BACKUP")
@places.gallery_argument()
def command(backup: str, place: places.Place) -> None:
    """Replace GALLERY, which may be damaged or gone, by a copy of BACKUP.

    People who were erased after the backup stay erased, if GALLERY can still tell. All other
    changes since the backup are lost. Programs that have GALLERY open must open it again.
    """
    with console.progress("Restoring") as progress:
        done = place.restore(places.Place(backup), progress)
    people, templates = (
        counted(done.people, "person", "people"),
        counted(done.templates, "template"),
    )
    console.say(f"Restored {people} ({templates}) to {place.path}.")
    if done.erased:
        console.say(f"Left out {counted(done.erased, 'person', 'people')} erased since the backup.")
    if not done.erasures_known:
        console.complain(
            f"note: {place.path} had no record of erasures for this backup: remove anyone again "
            "who was erased after it was made"
        )
