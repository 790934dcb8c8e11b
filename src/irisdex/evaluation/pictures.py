"""Small pictures of captures, with what the encoder found in them."""

from __future__ import annotations

import base64
import dataclasses

import cv2
import numpy as np

from irisdex.encoder import ENCODERS, Trace, trace_eyes
from irisdex.encoder.picture import draw_eye
from irisdex.errors import InputError
from irisdex.formats import read_captures
from irisdex.formats.files import FilePath
from irisdex.formats.images import to_grey

_SIZE = 380, 380  # twice that on the page, which keeps the mask's cells apart
_BLANK = 110  # a grey on which every line shows


def thumbnail(path: FilePath, name: str, encoder: str | None, outlines_only: bool) -> str | None:
    """A JPEG in base64, or None if there is nothing to show.

    `name` is the template's, which ends in ``#2`` for a file's second eye, or a refused file's.
    """
    try:
        captures = read_captures(path, colour=True)
    except InputError:
        return None
    if encoder in ENCODERS:
        traces = [trace for capture in captures for trace in trace_eyes(capture, encoder)]
    else:  # another tool's boundaries are not known
        traces = [Trace(capture.pixels, to_grey(capture.pixels)) for capture in captures]
    numbered = (trace for at, trace in enumerate(traces, 1) if name.endswith(f"#{at}"))
    trace = next(numbered, None) or next((each for each in traces if each.refusal), traces[0])
    if outlines_only:
        if trace.texture is None:
            return None
        trace = dataclasses.replace(trace, image=np.full_like(trace.image, _BLANK))
    jpeg = cv2.imencode(".jpg", draw_eye(trace, _SIZE), [cv2.IMWRITE_JPEG_QUALITY, 70])[1]
    return base64.b64encode(jpeg.tobytes()).decode()
