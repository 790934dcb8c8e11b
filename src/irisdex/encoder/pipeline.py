"""The stages, joined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from irisdex.encoder.eye import EyeFinder
from irisdex.encoder.eyelids import Level, LidFit
from irisdex.encoder.geometry import Array, Boundary, Lid, Pyramid
from irisdex.encoder.quality import NO_IRIS, Gate, measure
from irisdex.encoder.sensor import Destripe, without_padding
from irisdex.encoder.texture import COLUMNS, Texture, Unwrap
from irisdex.templates import Templates

Features = Callable[[Texture], tuple[Array, Array]]


@dataclass
class Trace:
    """What each stage made of one image. Stages that were not reached leave None."""

    #: The image less any plain frame. The curves' coordinates refer to it.
    image: Array
    pupil: Boundary | None = None
    iris: Boundary | None = None
    #: The upper and the lower lid.
    lids: tuple[Lid, Lid] | None = None
    texture: Texture | None = None
    quality: dict[str, float] = field(default_factory=dict)
    #: Set if the image was accepted.
    template: Templates | None = None
    #: Set if it was not: why, and what to do.
    refusal: str | None = None


@dataclass(frozen=True)
class Encoder:
    """A named choice of stages and their parameters."""

    name: str
    eye: EyeFinder
    destripe: Destripe
    lids: LidFit
    unwrap: Unwrap
    gate: Gate
    features: Features
    #: None leaves the code as the image has it.
    level: Level | None = None

    def __call__(self, image: Array) -> Trace:
        """Run every stage on a 2-D uint8 image."""
        if refusal := self.gate.frame(image):
            return Trace(image, refusal=refusal)
        trace = Trace(without_padding(image))
        pyramid = Pyramid(trace.image)
        eye = self.eye(pyramid)
        if eye is None:
            trace.refusal = NO_IRIS
            return trace
        trace.pupil, trace.iris = eye
        if (even := self.destripe(trace.image, trace.iris)) is not trace.image:
            pyramid = Pyramid(even)
        trace.lids = self.lids(pyramid, *eye)
        trace.texture = self.unwrap(pyramid, *eye, trace.lids)
        trace.quality = measure(pyramid, *eye, trace.texture)
        trace.refusal = self.gate(trace.quality)
        if trace.refusal is None:
            turn = round(self.level(trace.lids) * COLUMNS / 360) if self.level else 0
            code, mask = np.roll(self.features(trace.texture), -turn, axis=-1)
            trace.template = Templates(code, mask, encoder=self.name, quality=trace.quality)
        return trace
