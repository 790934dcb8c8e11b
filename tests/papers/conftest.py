import numpy as np
import pytest

from irisdex import Templates, synthetic


@pytest.fixture(scope="session")
def noise():
    """Random templates, whose masks hide about a third of the bits."""

    def make(count, shape, masked=False, seed=0):
        rng = np.random.default_rng([seed, count])
        size = (count, *shape)
        return Templates(rng.random(size) < 0.5, rng.random(size) < 0.7 if masked else None)

    return make


@pytest.fixture(scope="session")
def labelled():
    """Labels and templates: several captures of each generated eye, eye after eye."""

    def make(eyes, captures, distance=0.15, masks=True, shape=(20, 512)):
        labels = np.arange(eyes).repeat(captures)
        originals = synthetic.codes(eyes, shape=shape, masks=masks, seed=3)[labels]
        shifts = np.random.default_rng(0).integers(-1, 2, len(labels))
        return labels, synthetic.recapture(originals, distance=distance, shift=shifts)

    return make
