"""Stage 1: the eye. Fits boundaries around likely spots and keeps the pair most like an eye."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from irisdex.encoder.boundaries import IrisFit, PupilFit
from irisdex.encoder.geometry import Boundary, Pyramid, quantile, rays
from irisdex.encoder.locate import PupilSearch
from irisdex.encoder.regions import Regions

_RIVAL = 0.25  # A spot with this share of the best one's support may be another eye's pupil.
_SECOND_EYE = 0.12  # The `eye_likeness` at which it is worth a closer look.


@dataclass(frozen=True)
class Eye:
    """The two boundaries of an iris."""

    pupil: Boundary
    iris: Boundary
    #: What covers them, if the finder can tell.
    regions: Regions | None = None
    #: From 0 to 1: how much they look like an eye. Zero until it has been judged.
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
        score, eye = self.among(pyramid, spots)
        if score < self.doubtful and pyramid.image.size > 2 * self.search.pixels:
            finer = replace(self.search, pixels=6 * self.search.pixels, per_octave=12)
            finer_spots = finer(pyramid.image)
            other_score, other = self.among(pyramid, finer_spots)
            if other_score > score:
                eye, spots = other, finer_spots
        return [] if eye is None else self._with_others(pyramid, eye, spots)

    def fit(self, pyramid: Pyramid, spot: Boundary) -> Eye:
        """The eye whose pupil is near `spot`."""
        pupil = self.pupil(pyramid, spot)
        return Eye(pupil, self.iris(pyramid, pupil))

    def eye_likeness(self, pyramid: Pyramid, eye: Eye) -> float:
        """From 0 to 1: how much a fit looks like an eye."""
        return eye_likeness(pyramid, eye.pupil, eye.iris)

    def _with_others(self, pyramid: Pyramid, eye: Eye, spots: list[Boundary]) -> list[Eye]:
        """Few images of one eye have a second spot that passes the cheap tests here."""
        eyes, pupil, iris = [eye], eye.pupil, eye.iris
        for spot in spots[:8]:
            if spot.support < _RIVAL * spots[0].support:
                break
            apart = min(np.hypot(spot.x - each.iris.x, spot.y - each.iris.y) for each in eyes)
            if apart > 2 * iris.radius and 0.5 * pupil.radius < spot.radius < 1.3 * iris.radius:
                score, other = self.among(pyramid, [spot])
                if other and score > _SECOND_EYE and 0.7 < other.iris.radius / iris.radius < 1.4:
                    eyes.append(other)
        return eyes

    def among(self, pyramid: Pyramid, spots: list[Boundary]) -> tuple[float, Eye | None]:
        """The best fit around any of the spots, and its score."""
        best: tuple[float, Eye | None] = 0.0, None
        for rank, spot in enumerate(spots[:8]):
            if best[0] >= (self.certain if rank < 3 else self.doubtful):
                break
            score, eye = self._around(pyramid, spot)
            tried = [(score, eye)]
            if score < self.certain and rank < 2:
                tried += [self._around(pyramid, other) for other in _second_guesses(eye)]
            for each in tried:
                if each[0] > self.margin * best[0]:
                    best = each
        return best

    def _around(self, pyramid: Pyramid, spot: Boundary) -> tuple[float, Eye]:
        return self.judged(pyramid, self.fit(pyramid, spot))

    def judged(self, pyramid: Pyramid, eye: Eye) -> tuple[float, Eye]:
        """A score, lower for a tiny or lopsided eye, and the eye with `eye_likeness` set."""
        eye = replace(eye, eye_likeness=self.eye_likeness(pyramid, eye))
        # Specks among lashes and glints often look like a tiny eye.
        size = min(eye.iris.radius / 30, 1)
        centred = float(np.interp(eccentricity(eye.pupil, eye.iris), (0.14, 0.3), (1, 0.6)))
        return eye.eye_likeness * size * centred, eye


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


def eye_likeness(pyramid: Pyramid, pupil: Boundary, iris: Boundary) -> float:
    """From 0 to 1: how much two curves and the grey within them look like an eye."""
    inner = np.linspace(0.1, 0.85, 8) * pupil.radius
    outer = pupil.radius + np.linspace(0.15, 0.8, 8) * (iris.radius - pupil.radius)
    radii = np.r_[inner, outer, 1.2 * iris.radius]
    grey = pyramid.sample(*rays(pupil.x, pupil.y, radii, 32), pupil.radius / 20)
    hole, ring = np.sort(grey[:, :8], axis=None), np.sort(grey[:17, 8:-1], axis=None)
    black, dark, brighter = (float(hole[int(share * len(hole))]) for share in (0.04, 0.25, 0.4))
    dim, light, bright = (float(ring[int(share * len(ring))]) for share in (0.2, 0.5, 0.8))
    if dim <= dark:
        return 0.0
    even_pupil = (light - dark) / (light - dark + 1.5 * (brighter - black))
    even_iris = (dim - dark) / (bright - dark)
    # A faint patch within a plain pupil is not a pupil within an iris.
    distinct = min((light - dark) / max(0.1 * (quantile(grey[:, -1], 0.5) - dark), 4), 1)
    whole = (pupil.support * even_iris) ** 0.5 * even_pupil * (iris.support + 0.05)
    # Two clear boundaries are just enough, however unevenly the eye is lit.
    outline = min(0.32 * pupil.support, 0.4 * iris.support, 0.15)
    return float(distinct * max(whole, outline))
