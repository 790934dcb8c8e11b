"""How different eyes score, and so what a score is worth."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from irisdex import _core
from irisdex.templates import Templates


@dataclass(frozen=True)
class ImpostorModel:
    """What searches know of impostors' scores. Get one from `Gallery.model` or `fit`."""

    figures: bytes = field(repr=False)

    @classmethod
    def fit(cls, templates: Templates, people: ArrayLike) -> ImpostorModel:
        """The model of a gallery that held `templates`, each of the person with that number."""
        index = _core.Index(templates.shape, templates.encoder)
        index.add(np.asarray(people, np.uint64), templates)
        return cls(index.model())
