"""A register of generated people, for the benchmarks that need no real eyes."""

import functools
from contextlib import suppress

import numpy as np

import irisdex
from irisdex import Templates, synthetic

ENCODER, SHAPE = "irisdex-phase-2", (46, 256)
DONORS = 150


def people(start, stop):
    """Ids in no particular order, with two templates each."""
    return [f"{at // 2 * 2654435761 % 10**10:010}" for at in range(start, stop)]


@functools.cache
def donors():
    eyes = []
    for identity in range(1, DONORS + 1):
        with suppress(irisdex.NoIrisError):
            eyes.append(irisdex.encode(synthetic.eye_image(identity), ENCODER))
    return Templates.concatenate(eyes)


def spliced(count, seed):
    """Codes as smooth and as hidden as the encoder's own, which a search's speed depends on."""
    codes = synthetic.splice(donors(), count + count // 50 + 10, seed=seed)
    return codes[np.setdiff1d(np.arange(len(codes)), list(irisdex.flaws(codes)))[:count]]


def strangers(count):
    """Probes of other eyes than the donors', which would each resemble many of the codes."""
    images = (synthetic.eye_image(1000 + at) for at in range(min(count, 30)))
    eyes = Templates.concatenate(irisdex.encode(image, ENCODER) for image in images)
    return eyes[np.arange(count) % len(eyes)]
