"""A register of generated people, for the benchmarks that need no real eyes."""

import functools
import itertools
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
def eyes(first, count):
    """The templates of so many generated eyes, passing over any that the encoder refuses."""
    found = []
    for identity in itertools.count(first):
        with suppress(irisdex.NoIrisError):
            found.append(irisdex.encode(synthetic.eye_image(identity), ENCODER))
        if len(found) == count:
            return Templates.concatenate(found)


def spliced(count, seed):
    """Codes as smooth and as hidden as the encoder's own, which a search's speed depends on."""
    codes = synthetic.splice(eyes(1, DONORS), count + count // 50 + 10, seed=seed)
    return codes[np.setdiff1d(np.arange(len(codes)), list(irisdex.flaws(codes)))[:count]]


def strangers(count):
    """Probes of other eyes than the donors', which would each resemble many of the codes."""
    return eyes(1000, 30)[np.arange(count) % 30]
