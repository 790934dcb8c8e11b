"""irisdex info"""

from __future__ import annotations

import dataclasses

import click

from irisdex.cli import console, places
from irisdex.cli.output import Output, output_options


@click.command()
@places.gallery_argument()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--people", is_flag=True, help="List every id.")
@output_options()
def command(place: places.Place, ids: tuple[str, ...], people: bool, output: Output) -> None:
    """Describe GALLERY, or list the captures of each ID."""
    if people and ids:
        raise click.UsageError("give --people or ids, not both")
    gallery = place.open(read_only=True)
    tally = console.Tally()
    if people:
        output.begin(["id"])
        for person in gallery:
            output.result({"id": person}, person)
    elif ids:
        for person in ids:
            if person not in gallery:
                tally.fail([f"{person}: not enrolled"])
                continue
            tally.done += 1
            for capture in gallery.captures(person):
                words = filter(None, [f"slot {capture.slot}", capture.eye, capture.name])
                output.result(capture._asdict(), f"{person}: {', '.join(words)}")
    else:
        info = gallery.info()
        shown = {
            "Gallery": place.path,
            "People": f"{info.people:,}",
            "Templates": f"{info.templates:,}",
            "Shape": "{} x {} bits".format(*info.shape) if info.shape else "not yet set",
            "Encoder": info.encoder or ("unnamed" if info.shape else "not yet set"),
            "Max shift": info.max_shift,
            "Threshold": f"{info.threshold:.4f}" + " (pinned)" * bool(info.pinned),
            "Size": f"{info.bytes / 1e6:,.1f} MB",
            "Format": info.format,
        }
        lines = (f"{key:<10} {value}" for key, value in shown.items() if value is not None)
        output.result(dataclasses.asdict(info) | {"path": place.path}, *lines)
    tally.exit()
