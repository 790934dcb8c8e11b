"""irisdex inspect"""

from __future__ import annotations

import math
from pathlib import Path

import click
import cv2

from irisdex import encoder, formats
from irisdex.cli.options import features_option
from irisdex.cli.output import Output, output_options
from irisdex.errors import InputError
from irisdex.formats.files import writing

_SUFFIXES = (".png", ".jpg", ".jpeg")


@click.command()
@click.argument("image")
@click.option(
    "-o",
    "--out",
    metavar="PICTURE",
    help="A PNG or JPEG to write. [default: IMAGE-inspect.png, here]",
)
@features_option
@output_options()
def command(image: str, out: str | None, features: str | None, output: Output) -> None:
    """Draw the boundaries, mask, texture, code and quality that the encoder finds in IMAGE.

    For an image that it refuses, the picture shows how far it got.
    """
    captures = formats.read_captures(image)
    target = Path(out or f"{Path(image).stem}-inspect.png")
    if target.suffix.lower() not in _SUFFIXES:
        raise InputError(f"the picture's name must end in .png or .jpg, got {target}")
    if target.exists() and target.samefile(image):
        raise InputError(f"the picture would replace {image}: choose another name")
    for number, (pixels, _) in enumerate(captures, 1):
        picture, template, refusal = encoder.draw(pixels, features)
        path = target.with_stem(f"{target.stem}-{number}") if len(captures) > 1 else target
        with writing(path) as stream:
            stream.write(cv2.imencode(target.suffix.lower(), picture)[1].tobytes())
        figures = {} if template is None else template.quality
        quality = {name: float(v[0]) for name, v in figures.items() if math.isfinite(v[0])}
        record = {"image": image, "picture": str(path), "refusal": refusal}
        output.result(
            record | {"quality": quality},
            f"{image}: {f'refused: {refusal}' if refusal else 'accepted'}",
            *(f"  {name}: {value:.4g}" for name, value in quality.items()),
            f"Wrote {path}.",
            rows=[record | {"quality": [f"{name}={value:.4g}" for name, value in quality.items()]}],
        )
