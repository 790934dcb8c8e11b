"""Encoding images for a gallery: new ones with its encoder, and its kept ones with another."""

from __future__ import annotations

from concurrent.futures import Executor
from functools import partial

from irisdex.encoder import ENCODERS, encode, trace_eyes
from irisdex.errors import InputError, IrisdexError
from irisdex.formats import ImageSource, image_record, read_captures
from irisdex.gallery.request import Progress
from irisdex.gallery.results import Capture, Reencoding
from irisdex.gallery.storage.store import Store
from irisdex.gallery.upkeep import copying
from irisdex.templates import Templates


def encode_for(image: ImageSource, empty: bool, encoder: str | None, keep: bool) -> Templates:
    """The templates of `image` for a gallery of `encoder`, with images if it will `keep` them."""
    if not empty and encoder not in ENCODERS:
        origin = f"encoder {encoder!r}" if encoder else "an unnamed encoder"
        raise InputError(
            f"the gallery's templates come from {origin}, which irisdex does not have: "
            "encode the image with that, and pass its template"
        )
    if not keep:
        return encode(image, encoder)
    parts = []
    for capture in read_captures(image, colour=True):
        record = image_record(capture.pixels, capture.eye)
        templates = encode(record, encoder)
        parts.append(templates.replace(images=[record] * len(templates)))
    return Templates.concatenate(parts)


def reencode(
    source: Store,
    target: Store,
    encoder: str,
    executor: Executor | None,
    progress: Progress | None,
) -> Reencoding:
    failures: dict[int, tuple[Capture, str]] = {}

    def convert(part: copying.Part) -> copying.Part:
        eyes, images = part.templates.eyes, part.templates.images or ()
        each = (executor.map if executor else map)(partial(_encoded, encoder), images, eyes)
        outcomes = list(each)
        for row, outcome in zip(part.rows, outcomes, strict=True):
            failures.pop(row.token, None)
            if isinstance(outcome, str):
                failures[row.token] = row.capture, outcome
        old = part.only([isinstance(outcome, Templates) for outcome in outcomes])
        if not old.rows:
            return old
        new = Templates.concatenate(each for each in outcomes if isinstance(each, Templates))
        labels = {
            name: getattr(old.templates, name) for name in ("eyes", "names", "times", "images")
        }
        rows = [row._replace(max_shift=new.max_shift) for row in old.rows]
        return copying.Part(rows, new.replace(**labels), old.attributes)

    copying.copy(source, target, convert=convert, progress=progress)
    settings = target.settings
    return Reencoding(encoder, settings.people, settings.templates, tuple(failures.values()))


def _encoded(encoder: str, image: bytes | None, eye: str | None) -> Templates | str:
    """The template, or why there is none."""
    if image is None:
        return "it was enrolled without an image"
    try:
        traces = [
            t for each in read_captures(image, colour=True) for t in trace_eyes(each, encoder)
        ]
    except IrisdexError as error:
        return str(error)
    if len(traces) > 1:  # a frame of both eyes is kept for each
        traces = [trace for trace in traces if trace.eye == eye]
    if len(traces) != 1:
        return "its image shows several eyes, and does not say which is meant"
    return str(traces[0].refusal) if traces[0].template is None else traces[0].template
