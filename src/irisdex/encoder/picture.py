"""One picture of what the encoder saw."""

from __future__ import annotations

import cv2
import numpy as np

from irisdex.encoder.geometry import Array
from irisdex.encoder.pipeline import Trace


def render(trace: Trace) -> Array:
    """The image with its boundaries, as BGR."""
    picture = cv2.cvtColor(trace.image, cv2.COLOR_GRAY2BGR)
    for boundary in (trace.pupil, trace.iris):
        if boundary is not None:
            points = np.rint(np.stack(boundary.points(128), axis=1)).astype(np.int32)
            cv2.polylines(picture, [points], True, (0, 255, 0))
    return picture
