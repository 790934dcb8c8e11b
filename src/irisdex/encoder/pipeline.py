"""The stages, joined."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from irisdex.encoder.capture_record import capture_record
from irisdex.encoder.colour import overexposed, red_channel
from irisdex.encoder.eye import EyeFinder
from irisdex.encoder.eyelids import Level, LidFit
from irisdex.encoder.geometry import Array, Boundary, Lid, Pyramid
from irisdex.encoder.printed_lens import measure_rings
from irisdex.encoder.quality import NO_IRIS, Gate, measure
from irisdex.encoder.regions import Regions
from irisdex.encoder.sensor import Destripe, inside_padding
from irisdex.encoder.texture import Texture, Unwrap
from irisdex.formats.images import to_grey
from irisdex.templates import Templates

Features = Callable[[Texture], tuple[Array, Array]]


@dataclass
class Trace:
    """What each stage made of one image. Stages that were not reached leave None."""

    #: The pixels that were given; of a frame with two eyes, this eye's part.
    source: Array
    #: The grey image less any plain frame. The curves' coordinates refer to it.
    image: Array
    #: "L" or "R", if the file or the frame says which eye this is.
    eye: str | None = None
    #: Where `source` seems to show an iris. The first is the one that was traced.
    irises: list[Boundary] = field(default_factory=list)
    pupil: Boundary | None = None
    iris: Boundary | None = None
    #: The upper and the lower lid, if the encoder fits curves to them.
    lids: tuple[Lid, Lid] | None = None
    #: Maps of the lids, lashes and reflections, if the encoder makes them.
    regions: Regions | None = None
    texture: Texture | None = None
    quality: dict[str, float] = field(default_factory=dict)
    #: The least value that the encoder accepts, for each quality figure that has one.
    limits: dict[str, float] = field(default_factory=dict)
    #: Set if the image was accepted.
    template: Templates | None = None
    #: Set if it was not: why, and what to do.
    refusal: str | None = None

    @property
    def failed(self) -> list[str]:
        """The quality figures that are under their limits."""
        return [name for name, least in self.limits.items() if not self.quality[name] >= least]


@dataclass(frozen=True)
class Encoder:
    """A named choice of stages and their parameters."""

    name: str
    eye: EyeFinder
    destripe: Destripe
    #: None if `eye` finds the lids too.
    lids: LidFit | None
    unwrap: Unwrap
    gate: Gate
    features: Features
    #: None leaves the code as the image has it.
    level: Level | None = None
    #: Whether to read a colour image's red channel, in which a dark iris shows its pattern best.
    red: bool = False
    #: Whether to look for a printed lens, and to add the capture's record to the template.
    record: bool = False

    def __call__(self, pixels: Array, left: int = 0) -> Trace:
        """Run every stage on a uint8 image of one eye, grey or with three channels last.

        If it was cut from a wider frame, `left` is the column at which it began.
        """
        if pixels.ndim == 2:
            return self._trace(pixels, pixels, left)
        if self.red and (red := red_channel(pixels)) is not None:
            trace = self._trace(pixels, red, left)
            if trace.template is not None and trace.texture and not overexposed(trace.texture):
                return trace
        return self._trace(pixels, to_grey(pixels), left)

    def _trace(self, source: Array, image: Array, left: int) -> Trace:
        if refusal := self.gate.frame(image):
            return Trace(source, image, refusal=refusal)
        rows, columns = inside_padding(image)
        trace = Trace(source, np.ascontiguousarray(image[rows, columns]))
        pyramid = Pyramid(trace.image)
        eyes = self.eye(pyramid)
        if not eyes:
            trace.refusal = NO_IRIS
            return trace
        trace.irises = [
            replace(each.iris, x=each.iris.x + columns.start, y=each.iris.y + rows.start)
            for each in eyes
        ]
        eye = eyes[0]
        trace.pupil, trace.iris = eye.pupil, self.unwrap.outer(eye.pupil, eye.iris)
        if (even := self.destripe(trace.image, trace.iris)) is not trace.image:
            pyramid = Pyramid(even)
            eye = self.eye.with_likeness(pyramid, eye)
        trace.lids = self.lids(pyramid, eye.pupil, eye.iris) if self.lids else None
        trace.regions = eye.regions
        cover = trace.lids or trace.regions
        assert cover is not None
        trace.texture = self.unwrap(pyramid, eye.pupil, eye.iris, cover)
        trace.quality = measure(pyramid, eye, cover, trace.texture)
        trace.limits = self.gate.limits
        trace.refusal = self.gate(trace.quality)
        rings = measure_rings(trace.texture, trace.pupil, trace.iris) if self.record else None
        if trace.refusal is None and rings:
            trace.refusal = rings.refusal
        if trace.refusal is None:
            bits = np.stack(self.features(trace.texture))
            turn = round(self.level(cover) * bits.shape[-1] / 360) if self.level else 0
            code, mask = np.roll(bits, -turn, axis=-1)
            if rings:
                corner = left + columns.start, rows.start
                record = capture_record(pyramid, corner, trace.pupil, trace.iris, turn, rings)
                extra = record.reshape(-1, code.shape[1])
                code, mask = np.vstack([code, extra]), np.vstack([mask, np.zeros_like(extra)])
            trace.template = Templates(code, mask, encoder=self.name, quality=trace.quality)
        return trace
