"""Foreign codes of many kinds, each with something that defeats a fixed threshold."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from irisdex import Gallery, Templates

SHAPE = (8, 256)
KINDS = ["independent", "short", "smooth", "doubled rows", "biased"]
PATCHED = ["blank sector", "eyelids"]  # with a part that is the same in every code


def foreign(kind, count, *, shared=0, seed=0):
    """`shared` is the share of bits at which all the codes are equal."""
    rng = np.random.default_rng(seed)
    shape = (2, 64) if kind == "short" else SHAPE
    noise = rng.standard_normal((count, *shape))
    masks = rng.random(noise.shape) < 0.98
    if kind == "smooth":
        noise = uniform_filter1d(noise, 16, mode="wrap")
    elif kind == "doubled rows":
        noise = uniform_filter1d(noise[:, :4], 6, mode="wrap").repeat(2, axis=1)
    elif kind == "biased":
        noise += 0.45
    elif kind == "blank sector":
        noise[:, :, :64] = -1
    elif kind == "eyelids":
        noise[:, 4:, 160:224] = np.sin(np.arange(64) / 8)
        masks[:] = True
    pattern = np.random.default_rng(99)
    noise = np.where(pattern.random(shape) < shared, pattern.standard_normal(shape), noise)
    return Templates(noise > 0, masks)


def mixed(*parts):
    """In a random order."""
    codes = Templates.concatenate(parts)
    return codes[np.random.default_rng(0).permutation(len(codes))]


def enrolled(templates, ids=None):
    gallery = Gallery()
    gallery.add([str(id) for id in (range(len(templates)) if ids is None else ids)], templates)
    return gallery
