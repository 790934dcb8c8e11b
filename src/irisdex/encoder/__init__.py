"""From an eye image to a template."""

from __future__ import annotations

import os
from typing import NamedTuple

from numpy.typing import ArrayLike

from irisdex.encoder.geometry import Array
from irisdex.encoder.picture import render
from irisdex.encoder.pipeline import Trace
from irisdex.encoder.versions import ENCODERS, FEATURES, resolve
from irisdex.errors import NoIrisError
from irisdex.formats.images import read_captures, read_image, to_grey
from irisdex.templates import Templates

__all__ = ["ENCODERS", "FEATURES", "Inspection", "Trace", "draw", "encode", "resolve", "trace"]

Image = str | os.PathLike[str] | ArrayLike


class Inspection(NamedTuple):
    """A picture of what the encoder saw, and either the template or why there is none."""

    picture: Array
    template: Templates | None
    refusal: str | None


def encode(image: Image, features: str | None = None) -> Templates:
    """Turn an image of one eye into one template of 20 x 512 bits, with a mask.

    Parameters
    ----------
    image : path, or array of shape (height, width) or (height, width, channels)
        A near-infrared image of one eye, roughly upright, of any size and brightness. An
        ISO/IEC 19794-6 record gives one template for each image in it, labelled with its eye.
    features : str, optional
        "log-gabor" (Masek), "wavelet" (Ma) or, by default, our most accurate. A full name, as in
        `Templates.encoder`, also pins the version.

    Raises
    ------
    NoIrisError
        If the image holds no usable iris. The message gives the reason.
    """
    encoder = ENCODERS[resolve(features)]
    if not isinstance(image, (str, os.PathLike)):
        return _accepted(encoder(to_grey(image)), "")
    captures = read_captures(image)
    templates = []
    for number, capture in enumerate(captures, 1):
        which = f"image {number} of {len(captures)}: " if len(captures) > 1 else ""
        templates.append(_accepted(encoder(capture.pixels), which).replace(eyes=capture.eye))
    return Templates.concatenate(templates)


def trace(image: Image, features: str | None = None) -> Trace:
    """Like `encode`, but return every stage's output, and any refusal instead of raising it."""
    encoder = ENCODERS[resolve(features)]
    return encoder(read_image(image) if isinstance(image, (str, os.PathLike)) else to_grey(image))


def draw(image: Image, features: str | None = None) -> Inspection:
    """Draw boundaries, mask, texture, code and quality; for a refused image, what was found.

    The picture is a BGR uint8 array, as `cv2.imwrite` takes it.
    """
    result = trace(image, features)
    return Inspection(render(result), result.template, result.refusal)


def _accepted(result: Trace, which: str) -> Templates:
    if result.template is None:
        raise NoIrisError(f"{which}{result.refusal}")
    return result.template
