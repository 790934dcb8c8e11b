"""The stages, joined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from irisdex.encoder.boundaries import IrisFit, PupilFit, likeness
from irisdex.encoder.geometry import Array, Boundary, Lid, Pyramid
from irisdex.encoder.locate import PupilSearch, without_padding
from irisdex.encoder.occlusion import LidFit
from irisdex.encoder.quality import NO_IRIS, Gate, measure
from irisdex.encoder.texture import Texture, Unwrap
from irisdex.templates import Templates


@dataclass
class Trace:
    """What each stage made of one image. Stages that were not reached leave None."""

    image: Array
    pupil: Boundary | None = None
    iris: Boundary | None = None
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
    search: PupilSearch
    pupil: PupilFit
    iris: IrisFit
    lids: LidFit
    unwrap: Unwrap
    gate: Gate
    features: Callable[[Texture], tuple[Array, Array]]

    def __call__(self, image: Array) -> Trace:
        """Run every stage on a 2-D uint8 image."""
        trace = Trace(without_padding(image))
        pyramid = Pyramid(trace.image)
        eye = self._best_eye(pyramid)
        if eye is None:
            trace.refusal = NO_IRIS
            return trace
        trace.pupil, trace.iris = eye
        trace.lids = self.lids(pyramid, *eye)
        trace.texture = self.unwrap(pyramid, *eye, trace.lids)
        trace.quality = measure(pyramid, *eye, trace.texture)
        trace.refusal = self.gate(trace.quality)
        if trace.refusal is None:
            code, mask = self.features(trace.texture)
            trace.template = Templates(code, mask, encoder=self.name, quality=trace.quality)
        return trace

    def _best_eye(self, pyramid: Pyramid) -> tuple[Boundary, Boundary] | None:
        spots = self.search(pyramid.image)
        best, eye = 0.0, None
        for rank, spot in enumerate(spots):
            # Look on while in doubt; and a dark iris can outrank the faint pupil inside it.
            promising = rank < 3 and spot.support > 0.4 * spots[0].support
            if not (promising or (rank < 8 and best < 0.17) or (eye and eye[0].surrounds(spot))):
                continue
            pupil = self.pupil(pyramid, spot)
            iris = self.iris(pyramid, pupil)
            score = likeness(pyramid, pupil, iris) * min(iris.radius / 30, 1)
            if score > best:
                best, eye = score, (pupil, iris)
        return eye
