"""Stage 1: the eye. Fits boundaries around likely spots and keeps the pair most like an eye.

A *spot* is a rough circle that may be the pupil, from `PupilSearch`.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from irisdex.encoder.boundaries import IrisFit, PupilFit
from irisdex.encoder.geometry import Array, Boundary, Pyramid, quantile, rays
from irisdex.encoder.locate import PupilSearch
from irisdex.encoder.regions import Regions

#: `sample_radii` gives each ray this many points in the pupil, and as many in the iris.
POINTS = 8

_MOST_SPOTS = 8
_RIVAL = 0.25  # A spot with this share of the best one's support may be another eye's pupil.
_SECOND_EYE = 0.12  # The `eye_likeness` at which it is worth a closer look.


@dataclass(frozen=True)
class Eye:
    """The two boundaries of an iris."""

    pupil: Boundary
    iris: Boundary
    #: What covers them, if the finder can tell.
    regions: Regions | None = None
    #: From 0 to 1: how much they look like an eye. Zero until `with_likeness` sets it.
    eye_likeness: float = 0.0


@dataclass(frozen=True)
class EyeFinder:
    """Tries the likeliest spots first, and looks further only while in doubt."""

    search: PupilSearch = field(default_factory=PupilSearch)
    pupil: PupilFit = field(default_factory=PupilFit)
    iris: IrisFit = field(default_factory=IrisFit)
    #: An `eye_likeness` that ends the search.
    certain: float = 0.3
    #: An `eye_likeness` below which the search goes on to unlikely spots and a finer copy.
    doubtful: float = 0.2
    #: How many times likelier a later fit must be; the best of many equal ones is only lucky.
    margin: float = 1.03

    def __call__(self, pyramid: Pyramid) -> list[Eye]:
        """The pupil and iris most like an eye, then any others of its size; empty if none is."""
        spots = self.search(pyramid.image)
        best = self.best_fit(pyramid, spots)
        if score_of(best) < self.doubtful and pyramid.image.size > 2 * self.search.pixels:
            finer = replace(self.search, pixels=6 * self.search.pixels, per_octave=12)
            finer_spots = finer(pyramid.image)
            other = self.best_fit(pyramid, finer_spots)
            if score_of(other) > score_of(best):
                best, spots = other, finer_spots
        return [] if best is None else self._with_others(pyramid, best, spots)

    def fit(self, pyramid: Pyramid, spot: Boundary) -> Eye:
        """The eye whose pupil is near `spot`."""
        pupil = self.pupil(pyramid, spot)
        return Eye(pupil, self.iris(pyramid, pupil))

    def eye_likeness(self, pyramid: Pyramid, eye: Eye) -> float:
        """From 0 to 1: how much a fit looks like an eye."""
        return eye_likeness(pyramid, eye.pupil, eye.iris)

    def best_fit(self, pyramid: Pyramid, spots: list[Boundary]) -> Eye | None:
        """The best eye around any of the spots; None if none is at all like one."""
        best = None
        for rank, spot in enumerate(spots[:_MOST_SPOTS]):
            # The less likely a spot, the poorer the eye in hand must be for it to be tried.
            enough = self.certain if rank < 3 else self.doubtful
            if score_of(best) >= enough:
                break
            first = self.with_likeness(pyramid, self.fit(pyramid, spot))
            guesses = _second_guesses(first) if score_of(first) < self.certain and rank < 2 else []
            others = [self.with_likeness(pyramid, self.fit(pyramid, guess)) for guess in guesses]
            for each in (first, *others):
                if score_of(each) > self.margin * score_of(best):
                    best = each
        return best

    def with_likeness(self, pyramid: Pyramid, eye: Eye) -> Eye:
        """The eye with its `eye_likeness` set."""
        return replace(eye, eye_likeness=self.eye_likeness(pyramid, eye))

    def _with_others(self, pyramid: Pyramid, eye: Eye, spots: list[Boundary]) -> list[Eye]:
        """Few images of one eye have a second spot that passes the cheap tests here."""
        eyes, pupil, iris = [eye], eye.pupil, eye.iris
        for spot in spots[:_MOST_SPOTS]:
            if spot.support < _RIVAL * spots[0].support:
                break
            apart = min(np.hypot(spot.x - each.iris.x, spot.y - each.iris.y) for each in eyes)
            if apart > 2 * iris.radius and 0.5 * pupil.radius < spot.radius < 1.3 * iris.radius:
                other = self.best_fit(pyramid, [spot])
                if other is None or score_of(other) <= _SECOND_EYE:
                    continue
                if 0.7 < other.iris.radius / iris.radius < 1.4:
                    eyes.append(other)
        return eyes


def score_of(eye: Eye | None) -> float:
    """Its `eye_likeness`, lowered if it is tiny or lopsided; zero for no eye."""
    if eye is None:
        return 0.0
    # Specks among lashes and glints often look like a tiny eye.
    size = min(eye.iris.radius / 30, 1)
    centred = float(np.interp(eccentricity(eye.pupil, eye.iris), (0.14, 0.3), (1, 0.6)))
    return eye.eye_likeness * size * centred


def _second_guesses(eye: Eye) -> list[Boundary]:
    """Where the pupil is, if a doubtful eye is a ring too far in or out, or is lopsided."""
    pupil, iris, guesses = eye.pupil, eye.iris, []
    if iris.support > pupil.support:
        guesses.append(iris)  # The "pupil" may be the middle of a ring of glints.
    if pupil.radius > 25:  # It may be a dark iris, whose own pupil is too faint for the search.
        guesses += [Boundary(pupil.x, pupil.y, share * pupil.radius) for share in (0.45, 0.28)]
    offset = eccentricity(pupil, iris) * iris.radius
    if offset > 0.08 * iris.radius:  # Lashes may have added to one side, or glints taken from it.
        radii = pupil.radius + offset, max(pupil.radius - offset, 0.6 * pupil.radius)
        guesses += [Boundary(iris.x, iris.y, radius) for radius in radii]
    else:
        guesses.append(pupil)
    return guesses


def eccentricity(pupil: Boundary, iris: Boundary) -> float:
    """The distance between the centres, in iris radii."""
    return abs(complex(pupil.x - iris.x, pupil.y - iris.y)) / iris.radius


def sample_radii(pupil: Boundary, iris: Boundary) -> Array:
    """Distances from the pupil's centre: `POINTS` well within it, then as many within the iris."""
    in_pupil = np.linspace(0.1, 0.85, POINTS) * pupil.radius
    in_iris = pupil.radius + np.linspace(0.15, 0.8, POINTS) * (iris.radius - pupil.radius)
    return np.concatenate([in_pupil, in_iris])


def eye_likeness(pyramid: Pyramid, pupil: Boundary, iris: Boundary) -> float:
    """From 0 to 1: how much two curves and the grey within them look like an eye."""
    radii = np.append(sample_radii(pupil, iris), 1.2 * iris.radius)
    grey = pyramid.sample(*rays(pupil.x, pupil.y, radii, 32), pupil.radius / 20)
    in_pupil, in_sclera = grey[:, :POINTS], grey[:, -1]
    in_iris = grey[:17, POINTS:-1]  # The lower half, which the upper lid leaves alone.
    pupil_low, pupil_grey, pupil_high = _levels(in_pupil, 0.04, 0.25, 0.4)
    iris_low, iris_grey, iris_high = _levels(in_iris, 0.2, 0.5, 0.8)
    if iris_low <= pupil_grey:
        return 0.0
    contrast = iris_grey - pupil_grey
    even_pupil = contrast / (contrast + 1.5 * (pupil_high - pupil_low))
    even_iris = (iris_low - pupil_grey) / (iris_high - pupil_grey)
    # A faint patch within a plain pupil is not a pupil within an iris.
    distinct = min(contrast / max(0.1 * (quantile(in_sclera, 0.5) - pupil_grey), 4), 1)
    whole = (pupil.support * even_iris) ** 0.5 * even_pupil * (iris.support + 0.05)
    # Two clear boundaries are just enough, however unevenly the eye is lit.
    outline = min(0.32 * pupil.support, 0.4 * iris.support, 0.15)
    return float(distinct * max(whole, outline))


def _levels(grey: Array, *shares: float) -> list[float]:
    """The grey levels that these shares of the points lie below."""
    # Not `quantile`: it may pick the point before, which would change the released encoders.
    ordered = np.sort(grey, axis=None)
    return [float(ordered[int(share * len(ordered))]) for share in shares]
