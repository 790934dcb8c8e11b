"""One picture of what the encoder saw."""

from __future__ import annotations

import textwrap

import cv2
import numpy as np

from irisdex.encoder.geometry import Array
from irisdex.encoder.pipeline import Trace
from irisdex.encoder.texture import sheet

Colour = tuple[int, int, int]

_WIDTH, _MARGIN, _LINE = 1024, 16, 25
_VIEW = 600, 525
_PAPER, _INK = (250, 250, 250), (40, 40, 40)
# Okabe and Ito's colours, which readers with colour blindness can tell apart; blue first.
_BOUNDARY, _LID, _MASK = (66, 228, 240), (233, 180, 86), (0, 94, 213)
_ACCEPTED = (178, 114, 0)


def render(trace: Trace) -> Array:
    """The outcome and every stage that was reached, as a BGR image."""
    if trace.template is None:
        lines = textwrap.wrap(f"Refused: {trace.refusal}", 100)
        parts = [_line(line, _WIDTH, _MASK) for line in lines]
    else:
        parts = [_line(f"Accepted by {trace.template.encoder}", _WIDTH, _ACCEPTED)]
    eye, view = _blank(_VIEW[1], _VIEW[0]), draw_eye(trace, _VIEW)
    eye[: view.shape[0], : view.shape[1]] = view
    parts += [_blank(6, _WIDTH), np.hstack([eye, _figures(trace)]), _blank(6, _WIDTH)]
    if (texture := trace.texture) is not None:
        shown = texture.detail / (5 * np.abs(texture.detail).mean() + 0.2)
        parts += [
            _line("Unwrapped: pupil at the top, clockwise from 3 o'clock", _WIDTH),
            _strip(texture.grey, np.ones_like(texture.usable), 128),
            _line("Evenly lit, with the mask", _WIDTH),
            _strip(128 + 128 * shown, texture.usable, 128),
        ]
    if trace.template is not None:
        code, mask = trace.template.codes[0], trace.template.masks[0]
        parts += [
            _line(f"Code: {mask.sum():,} of {mask.size:,} bits usable", _WIDTH),
            _strip(255.0 * code, mask, 120),
        ]
    body = np.vstack(parts)
    page = _blank(len(body) + 2 * _MARGIN, _WIDTH + 2 * _MARGIN)
    page[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = body
    return page


def draw_eye(trace: Trace, size: tuple[int, int]) -> Array:
    """The image with its curves and mask, within (width, height); cut to an accepted eye."""
    image, left, top = trace.image, 0, 0
    if trace.template is not None and (iris := trace.iris) is not None:
        across, down = 2.4 * iris.radius, 1.8 * iris.radius
        left, top = max(int(iris.x - across), 0), max(int(iris.y - down), 0)
        image = image[top : int(iris.y + down), left : int(iris.x + across)]
    zoom = min(size[0] / image.shape[1], size[1] / image.shape[0])
    width, height = max(int(image.shape[1] * zoom), 1), max(int(image.shape[0] * zoom), 1)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    view = cv2.resize(image, (width, height), interpolation=method)

    def placed(xs: Array, ys: Array) -> Array:
        points: Array = np.rint((np.stack([xs - left, ys - top], axis=-1) + 0.5) * zoom - 0.5)
        return points.astype(np.int32)

    hidden = np.zeros_like(view)
    curves = []
    if trace.pupil and trace.iris and trace.texture:
        cells = placed(*sheet(trace.pupil, trace.iris))[~trace.texture.usable]
        xs, ys = cells[((cells >= 0) & (cells < (width, height))).all(axis=1)].T
        hidden[ys, xs] = 1
        hidden = cv2.dilate(hidden, np.ones((3, 3), np.uint8))
        span = trace.iris.x + np.linspace(-1.15, 1.15, 47) * trace.iris.radius
        curves += [(placed(span, lid.height(span)), False, _LID) for lid in trace.lids or ()]
        curves += [(placed(*b.points(128)), True, _BOUNDARY) for b in (trace.pupil, trace.iris)]
    picture = _tinted(view, hidden == 0)
    for points, closed, colour in curves:
        cv2.polylines(picture, [points], closed, colour, 1, cv2.LINE_AA)
    return picture


def _figures(trace: Trace) -> Array:
    """The quality figures and the key to the colours."""
    canvas = _blank(_VIEW[1], _WIDTH - _VIEW[0])
    if not trace.quality:
        return canvas
    edge = canvas.shape[1]
    _write(canvas, "least", edge, 0, right=True)
    for row, (name, value) in enumerate(trace.quality.items(), 1):
        failed = name in trace.failed
        colour = _MASK if failed else _INK
        _write(canvas, f"{name}  FAILS" if failed else name, 24, row, colour)
        _write(canvas, f"{value:.1f}", edge - 70, row, colour, right=True)
        if name in trace.limits:
            _write(canvas, f"{trace.limits[name]:g}", edge, row, colour, right=True)
    row = len(canvas) // _LINE - 1
    key = (_BOUNDARY, "pupil and iris", 24), (_LID, "eyelids", 320), (_MASK, "masked", 200)
    for colour, name, left in key if trace.lids else key[::2]:
        canvas[row * _LINE + 6 : row * _LINE + 20, left : left + 24] = colour
        _write(canvas, name, left + 32, row)
    return canvas


def _strip(values: Array, usable: Array, height: int) -> Array:
    picture = _tinted(np.clip(values, 0, 255).astype(np.uint8), usable)
    return cv2.resize(picture, (_WIDTH, height), interpolation=cv2.INTER_NEAREST)


def _tinted(grey: Array, usable: Array) -> Array:
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    picture[~usable] = 0.45 * picture[~usable] + 0.55 * np.array(_MASK)
    return picture


def _blank(height: int, width: int) -> Array:
    return np.full((height, width, 3), _PAPER, np.uint8)


def _line(text: str, width: int, colour: Colour = _INK) -> Array:
    canvas = _blank(_LINE, width)
    _write(canvas, text, 0, 0, colour)
    return canvas


def _write(
    canvas: Array, text: str, x: int, row: int, colour: Colour = _INK, *, right: bool = False
) -> None:
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.55
    if right:
        x -= cv2.getTextSize(text, font, size, 1)[0][0]
    cv2.putText(canvas, text, (x, row * _LINE + 18), font, size, colour, 1, cv2.LINE_AA)
