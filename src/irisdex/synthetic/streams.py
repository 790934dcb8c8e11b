"""Independent random streams from one seed."""

from __future__ import annotations

import numpy as np

from irisdex.checks import whole


def stream(purpose: str, seed: int, *keys: int) -> np.random.Generator:
    """A generator that shares nothing with that of another purpose, seed or key."""
    entropy = whole("seed", seed, 0, 2**64 - 1)
    return np.random.default_rng(
        np.random.SeedSequence(entropy, spawn_key=(*purpose.encode(), *keys))
    )
