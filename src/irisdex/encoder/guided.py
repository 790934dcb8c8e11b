"""Stage 1, guided by a network: boundaries fitted only where they show."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from irisdex.encoder.boundaries import PupilFit
from irisdex.encoder.edge_maps import RAYS, boundary_at, curve_of, fit_to_edges, outward_slope
from irisdex.encoder.eye import POINTS, Eye, EyeFinder, sample_radii, score_of
from irisdex.encoder.geometry import Array, Boundary, Pyramid, quantile, rays
from irisdex.encoder.locate import PupilSearch
from irisdex.encoder.regions import RegionNetwork, Regions


@dataclass(frozen=True)
class GuidedEyeFinder(EyeFinder):
    """Has a network outline each rough fit, then moves the outlines onto the edges that show.

    The network knows lids and lashes from the iris, either way up, and is seldom far wrong. The
    image's own edges are more exact.
    """

    search: PupilSearch = field(default_factory=lambda: PupilSearch(24_000, per_octave=4))
    certain: float = 0.3
    doubtful: float = 0.2
    #: Makes the first choice among the spots. It may be hasty, since the network checks it.
    rough: EyeFinder = field(default_factory=lambda: EyeFinder(pupil=PupilFit(()), certain=0.24))
    network: RegionNetwork = field(default_factory=RegionNetwork)
    #: How many of the likeliest spots the network is asked about, while in doubt.
    second_opinions: int = 3
    #: The network looks again if its iris is off the middle of its view by this many iris radii.
    off_centre: float = 0.15
    #: How oval a pupil is, as a share of its radius, and how much of that is taken for a slant.
    #: Pupils are slightly oval by nature, and change their shape as they widen.
    slants: tuple[tuple[float, float], ...] = ((0.025, 0.0), (0.1, 0.04), (0.3, 0.27))

    def fit(self, pyramid: Pyramid, spot: Boundary) -> Eye:
        """The eye whose pupil is near `spot`."""
        pupil = self.pupil.circle(pyramid, spot)
        return self._refit(pyramid, Eye(pupil, self.iris(pyramid, pupil)))

    def best_fit(self, pyramid: Pyramid, spots: list[Boundary]) -> Eye | None:
        """Asks the network about further spots only if it doubts the choice made without it."""
        best = None
        if rough := self.rough.best_fit(pyramid, spots):
            best = self.with_likeness(pyramid, self._refit(pyramid, rough))
            if score_of(best) < self.certain:  # The "iris" may be only a ring within the true one.
                wider = replace(best, iris=replace(best.pupil, radius=1.5 * best.iris.radius))
                other = self.with_likeness(pyramid, self._refit(pyramid, wider))
                best = max(best, other, key=score_of)
        for spot in spots[: self.second_opinions]:
            if score_of(best) < self.certain:
                best = max(best, self.with_likeness(pyramid, self.fit(pyramid, spot)), key=score_of)
        return best

    def _refit(self, pyramid: Pyramid, eye: Eye) -> Eye:
        """The network's outlines around a rough eye, each moved onto the image's edges."""
        iris = eye.iris
        for _ in range(2):
            regions = self.network(pyramid, iris)
            rough = iris
            iris = _outline(regions, regions.iris) or rough
            moved = np.hypot(iris.x - rough.x, iris.y - rough.y) + abs(iris.radius - rough.radius)
            if moved < self.off_centre * iris.radius:
                break
        pupil = _outline(regions, regions.pupil)
        if pupil is None or pupil.radius > 0.9 * iris.radius:
            return Eye(replace(eye.pupil, support=0), replace(iris, support=0), regions)
        showing = _showing(pyramid, regions, pupil)
        pupil = _supported_where_showing(self.pupil.rippled(pyramid, pupil, showing), showing)
        slant = self._slant(pupil)
        iris = self._iris(pyramid, regions, iris, slant)
        return Eye(replace(pupil, slant=slant), replace(iris, slant=slant), regions)

    def _slant(self, pupil: Boundary) -> tuple[float, float]:
        """The pupil tells it best, since lids hide too much of the iris's edge."""
        a, b = pupil.ripples[:2]
        oval = float(np.hypot(a, b))
        share = float(np.interp(oval, *np.transpose(self.slants))) / max(oval, 1e-6)
        return share * a, share * b

    def eye_likeness(self, pyramid: Pyramid, eye: Eye) -> float:
        """From 0 to 1: how sure the pupil is, how clear both edges are, and how even the iris."""
        assert eye.regions is not None
        edges = eye.pupil.support * eye.iris.support
        evenness = _evenness(pyramid, eye.regions, eye.pupil, eye.iris)
        return float(_overlap(eye.regions, eye.pupil) * (edges * evenness) ** 0.5)

    def _iris(
        self, pyramid: Pyramid, regions: Regions, rough: Boundary, slant: tuple[float, float]
    ) -> Boundary:
        step = 0.015
        radii = np.arange(0.7, 1.3, step) * rough.radius
        grey = pyramid.sample(*rays(rough.x, rough.y, radii, 2 * RAYS), rough.radius / 50)
        grey = cv2.medianBlur(grey, 5)
        slope = outward_slope((grey[::2] + grey[1::2]) / 2, 1.6)
        showing = _showing(pyramid, regions, rough)
        usual = float(np.average(np.abs(slope).mean(axis=1), weights=showing + 1e-3))
        edges = np.maximum(slope, 0) / (np.abs(slope) + 2 * usual + 1e-3) * showing[:, None]
        iris = fit_to_edges(
            edges,
            curve_of(rough, radii),
            rough,
            radii,
            widths=(2.0, 1.5),
            stiffness=(self.iris.stiffness,),
            vertical_stiffness=0.5,
            oval=(slant[0] / step, slant[1] / step),
        )
        return _supported_where_showing(iris, showing)


def _outline(regions: Regions, disc: Array) -> Boundary | None:
    """The ellipse around one of the network's discs; None if it sees no such disc."""
    moments = cv2.moments((disc > 0.5).view(np.uint8))
    area = moments["m00"]
    if area < 6:
        return None
    xs, ys = regions.places()
    pitch = float(xs[1] - xs[0])
    x = float(xs[0]) + pitch * moments["m10"] / area
    y = float(ys[0]) + pitch * moments["m01"] / area
    radius = pitch * (area / np.pi) ** 0.5
    # The probabilities along a ray add up to the distance at which it leaves the disc.
    step = 1.6 * radius / 48
    in_disc = regions.sample(disc, *rays(x, y, (np.arange(48) + 0.5) * step, RAYS))
    distances = np.maximum(in_disc.sum(axis=1), 1) * step
    return boundary_at(Boundary(x, y, radius), distances, ripples=1, support=0)


def _showing(pyramid: Pyramid, regions: Regions, curve: Boundary) -> Array:
    """From 0 to 1 on each ray: whether the curve is clear of lids, lashes and reflections."""
    xs, ys = curve.points(RAYS)
    across = np.array([[0.93], [1], [1.07]], np.float32)
    xs, ys = curve.x + across * (xs - curve.x), curve.y + across * (ys - curve.y)
    showing: Array = (regions.showing(xs, ys) * pyramid.contains(xs, ys)).min(axis=0)
    return showing


def _supported_where_showing(curve: Boundary, showing: Array) -> Boundary:
    return replace(curve, support=min(curve.support / max(float(showing.mean()), 0.15), 1))


def _overlap(regions: Regions, curve: Boundary) -> float:
    """From 0 to 1: how far the network's pupil is the curve's disc, where the lids are open."""
    xs, ys = regions.places()
    inside = np.hypot(xs - curve.x, ys[:, None] - curve.y) < curve.radius
    shared = (np.minimum(regions.pupil, inside) * regions.opening).sum()
    return float(shared / ((np.maximum(regions.pupil, inside) * regions.opening).sum() + 1))


def _evenness(pyramid: Pyramid, regions: Regions, pupil: Boundary, iris: Boundary) -> float:
    """From 0 to 1: how level the iris's grey is above the pupil's. A dark blot's goes on rising.

    Each ray is judged alone, so that light from one side does not count against an eye.
    """
    xs, ys = rays(pupil.x, pupil.y, sample_radii(pupil, iris), 32)
    grey = pyramid.sample(xs, ys, pupil.radius / 20)
    clear = (regions.showing(xs, ys) > 0.5) & pyramid.contains(xs, ys)
    in_pupil, in_iris = np.s_[:, :POINTS], np.s_[:, POINTS:]

    # Rays with 7 clear points in the iris count. If there are not three, 4 points may do.
    clear_points = clear[in_iris].sum(axis=1)
    counted = clear_points >= np.clip(np.sort(clear_points)[-3], 4, 7)
    pupil_greys = grey[in_pupil][clear[in_pupil]]
    iris_greys = np.sort(grey[in_iris][counted], axis=1)
    if pupil_greys.size < 20 or len(iris_greys) < 2:
        return 0.0
    dark = quantile(pupil_greys, 0.25)
    low, high = iris_greys[:, 1], iris_greys[:, -2]  # Of each ray, without its extremes.
    level = quantile(np.maximum(low - dark, 0) / np.maximum(high - dark, 4), 0.5)

    # The dark rim around a pupil that glows is no pupil, though glints may cover some of one.
    between_lids = regions.sample(regions.opening, xs, ys)[in_pupil] > 0.5
    glowing = float((grey[in_pupil][between_lids] > quantile(iris_greys, 0.9)).mean())
    return level * float(np.interp(glowing, (0.35, 0.7), (1, 0.3)))
