"""What a reviewer looks at: eyes with their boundaries, and where two codes agree."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

import irisdex
from irisdex import flips, formats
from irisdex.encoder import ENCODERS, trace_eyes
from irisdex.encoder.picture import draw_eye
from irisdex.errors import InputError
from irisdex.formats.files import NamedBytes
from irisdex.registrar import Upload
from irisdex.registrar.reading import require_few
from irisdex.templates import Templates

_EYE_SIZE = 560, 420
# Okabe and Ito's blue and orange, as BGR. style.css has them too.
_AGREE, _DIFFER, _HIDDEN = (178, 114, 0), (0, 159, 230), (228, 228, 228)


class Comparison(NamedTuple):
    """One capture of each person, by position, with a PNG of where their codes agree."""

    first: int
    second: int
    agreement_map: bytes
    #: The bits that are usable in both, and the share of them that agree.
    overlap: int
    agreement: float


def outlined_eyes(upload: Upload, encoder: str | None) -> list[bytes]:
    """A PNG of each eye in a file. A file of templates, or a damaged one, has none."""
    file = NamedBytes(upload.data, upload.name)
    try:
        if formats.content_of(file) is not formats.Content.IMAGE:
            return []
        images = formats.read_captures(file, colour=True)
    except InputError:
        return []
    require_few(len(images))
    features = encoder if encoder in ENCODERS else None
    traces = (trace for image in images for trace in trace_eyes(image, features))
    return [_png(draw_eye(trace, _EYE_SIZE)) for trace in traces]


def closest_pairs(first: Templates, second: Templates, flip: str | None) -> list[Comparison]:
    """The two most alike captures; then, as people have two eyes, the most alike of the rest."""
    ways = [variant(first) for variant in flips.variants(second) if variant.flip == flip] or [first]
    probes = Templates.concatenate(ways)
    table = irisdex.compare(probes, second)
    found: list[Comparison] = []
    for flat in np.argsort(table.scores, axis=None, kind="stable").tolist():
        probe, reference = divmod(flat, len(second))
        own = probe % len(first)
        if any(own == each.first or reference == each.second for each in found):
            continue
        at = probe, reference
        picture = agreement_map(probes[probe], second[reference], int(table.shifts[at]))
        figures = int(table.overlaps[at]), 1 - float(table.distances[at])
        found.append(Comparison(own, reference, picture, *figures))
        if len(found) == 2:
            break
    return found


def agreement_map(probe: Templates, reference: Templates, shift: int) -> bytes:
    """A pixel for each bit, without the last rows if neither code uses them."""
    code, mask = (np.roll(bits[0], shift, axis=-1) for bits in (probe.codes, probe.masks))
    picture = np.where((code == reference.codes[0])[..., None], _AGREE, _DIFFER).astype(np.uint8)
    picture[~(mask & reference.masks[0])] = _HIDDEN
    used = np.flatnonzero((mask | reference.masks[0]).any(axis=1))
    return _png(picture[: used.max(initial=0) + 1])


def _png(picture: np.ndarray) -> bytes:
    return cv2.imencode(".png", picture)[1].tobytes()
