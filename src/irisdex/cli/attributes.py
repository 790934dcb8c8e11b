"""irisdex attributes"""

from __future__ import annotations

import json
from typing import Any

import click

from irisdex.cli import places
from irisdex.cli.output import Output, output_options
from irisdex.errors import InputError


@click.command()
@places.gallery_argument()
@click.argument("person", metavar="ID")
@click.argument("settings", metavar="[NAME=TEXT | NAME:=JSON]...", nargs=-1)
@click.option("--unset", multiple=True, metavar="NAME", help="Erase it. May be repeated.")
@output_options()
def command(
    place: places.Place,
    person: str,
    settings: tuple[str, ...],
    unset: tuple[str, ...],
    output: Output,
) -> None:
    """Show the attributes of ID, after setting any that are given.

    site=north stores text, and born:=1990 a number or any other JSON value.
    """
    given = dict(map(_setting, settings))
    if len(given) < len(settings) or given.keys() & unset:
        raise click.UsageError("give each NAME once")
    gallery = place.open(read_only=not (given or unset))
    if given or unset:
        with gallery.writing():
            kept = gallery.attributes(person)
            for name in set(unset):
                if name not in kept:
                    raise InputError(f"{person!r} has no attribute {name!r}")
                del kept[name]
            gallery.set_attributes({person: kept | given}, replace=True)
    attributes = gallery.attributes(person)
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in attributes.items()}
    output.begin(["id", "name", "value"])
    output.result(
        {"id": person, "attributes": attributes},
        *(f"{name}: {text}" for name, text in texts.items()),
        rows=[
            {"id": person, "name": name, "value": value if isinstance(value, str) else texts[name]}
            for name, value in attributes.items()
        ],
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (name.removesuffix(":") and equals):
        raise click.UsageError(f"expected NAME=TEXT or NAME:=JSON, got {text!r}")
    if not name.endswith(":"):
        return name, value
    try:
        return name.removesuffix(":"), json.loads(value)
    except (ValueError, RecursionError):
        raise click.UsageError(f"expected JSON after {name}=, got {value!r:.80}") from None
