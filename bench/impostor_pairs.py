"""Real impostor pairs of one of irisdex's encoders, for calibrating and checking its strengths."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import real_eyes
from numpy.typing import NDArray

import irisdex
from irisdex import Templates, synthetic
from irisdex.errors import NoIrisError
from irisdex.formats.images import read_image

GENERATED_EYES = 700
_LEAST_PEOPLE = 5  # a set with fewer is only pooled
_ROWS_AT_ONCE = 128


class Eyes(NamedTuple):
    """Templates in order of person, with each one's set, person's number, and whether mirrored."""

    templates: Templates
    sets: NDArray[np.str_]
    people: NDArray[np.intp]
    mirrored: NDArray[np.bool_]


def encoded(encoder: str, part: real_eyes.Part, cache: Path | None = None) -> Eyes:
    """Every image of these people, also mirrored, and generated eyes. `cache` keeps them."""
    if cache and cache.exists():
        templates = irisdex.load(cache)
    else:
        templates = Templates.concatenate(_encode(encoder, part))
        if cache:
            irisdex.save(cache, templates)
    sets, names, _, mirrored = np.array([name.split("|") for name in templates.names or ()]).T
    people = np.unique(names, return_inverse=True)[1]
    order = np.argsort(people, kind="stable")
    return Eyes(templates[order], sets[order], people[order], mirrored[order] == "1")


def blocks(
    eyes: Eyes, step: int = 1
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], dict[str, NDArray[np.bool_]]]]:
    """Rows, columns, and which of their pairs are impostors: within each set, and "pooled".

    A mirrored image makes a new eye. But two mirrored images score as the originals do, so the
    rows are never mirrored. `step` thins the rows.
    """
    plain = np.flatnonzero(~eyes.mirrored)[::step]
    for start in range(0, len(plain), _ROWS_AT_ONCE):
        rows = plain[start : start + _ROWS_AT_ONCE]
        columns = np.arange(rows[0], len(eyes.people))
        impostors = eyes.people[rows, None] < eyes.people[columns]
        real = eyes.sets != "generated"
        chosen = {"pooled": impostors & real[rows, None] & real[columns]}
        for name in np.unique(eyes.sets[rows]):
            within = eyes.sets == name
            if len(np.unique(eyes.people[within])) >= _LEAST_PEOPLE:
                chosen[str(name)] = impostors & within[rows, None] & within[columns]
        yield rows, columns, chosen


def _encode(encoder: str, part: real_eyes.Part) -> Iterator[Templates]:
    for name, pixels in _images(part):
        for mirrored in (0, 1):
            try:
                template = irisdex.encode(pixels[:, ::-1] if mirrored else pixels, encoder)
            except NoIrisError:
                continue
            yield template.replace(names=[f"{name}|{mirrored}"], quality={})


def _images(part: real_eyes.Part) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    for name in real_eyes.SETS:
        for image in real_eyes.images(name, part):
            yield f"{name}|{image.person}|{image.eye}", read_image(image.path)
    for identity in range(GENERATED_EYES):
        pixels = synthetic.eye_image(identity, seed=int(part == "aside"))
        yield f"generated|generated/{identity}|generated/{identity}", pixels
