"""Which grey image to read from a colour one."""

from __future__ import annotations

import cv2
import numpy as np

from irisdex.encoder.geometry import Array, quantile
from irisdex.encoder.texture import COLUMNS, ROWS, Texture


def red_channel(pixels: Array) -> Array | None:
    """The red channel of an RGB or a BGR image; None if the image has little red.

    Skin is redder than it is blue, so red is the brighter of the outer channels. Red light passes
    the pigment of a brown iris best. A near-infrared image that is tinted green has little of it.
    """
    first, green, last = cv2.mean(pixels)[:3]
    if first == last or max(first, last) < 0.75 * green:
        return None
    return np.ascontiguousarray(pixels[..., 0 if first > last else 2])


def overexposed(texture: Texture) -> bool:
    """Whether much of the iris is at the top of the range, as in the red of a pink image."""
    # Of eight sectors, those around 3 and 9 o'clock, which the lids leave alone.
    sectors = np.roll(texture.grey, COLUMNS // 16, axis=1).reshape(ROWS, 8, -1)
    beside_the_pupil = sectors[8:48, ::4]
    return quantile(beside_the_pupil, 0.85) > 245
