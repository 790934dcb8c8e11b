"""The spread of each quality figure, and how the misses follow it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from irisdex.evaluation.labelled_set import LabelledSet
from irisdex.evaluation.results import QualitySpread


def quality_spread(data: LabelledSet, missed: NDArray[np.int64]) -> list[QualitySpread]:
    """`missed` holds each template's missed genuine pairs, and all of its genuine pairs."""
    if not data.templates.quality:
        return []
    from irisdex.encoder import ENCODERS  # loads OpenCV, which other tools' codes do not need

    encoder = ENCODERS.get(data.templates.encoder or "")
    limits = encoder.gate.limits if encoder else {}

    def missed_share(chosen: NDArray[np.bool_]) -> float | None:
        misses, pairs = missed[chosen].sum(0).tolist()
        return float(misses / pairs) if pairs else None

    spreads = []
    for name, values in data.templates.quality.items():
        if (known := np.isfinite(values)).any():
            percentiles = np.percentile(values[known].astype(float), [0, 25, 50, 75, 100])
            low = missed_share(known & (values <= percentiles[1]))
            high = missed_share(known & (values >= percentiles[3]))
            spreads.append(QualitySpread(name, percentiles.tolist(), limits.get(name), low, high))
    return spreads
