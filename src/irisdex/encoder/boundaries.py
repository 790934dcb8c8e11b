"""The pupil's edge and the iris's outer edge. Each is a curve fitted to one of `edge_maps`."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from irisdex.encoder.edge_maps import RAYS, circle_scores, curve_of, fit_to_edges, outward_slope
from irisdex.encoder.geometry import Array, Boundary, Pyramid, directions, quantile, rays


@dataclass(frozen=True)
class PupilFit:
    """Traces the first rise out of the pupil's darkness, ignoring what lids and glints hide."""

    #: Resistance of each harmonic of the radius, from the second up. Empty for a quick, rough fit.
    stiffness: tuple[float, ...] = (0.5, 2.0, 4.0)
    #: Grey levels beyond this share of the way from pupil to iris count as iris.
    ceiling: float = 0.7

    def __call__(self, pyramid: Pyramid, rough: Boundary) -> Boundary:
        """The pupil near `rough`: first as a circle, then with its ripples."""
        circle = self.circle(pyramid, rough)
        return self.rippled(pyramid, circle) if self.stiffness else circle

    def circle(self, pyramid: Pyramid, rough: Boundary) -> Boundary:
        """The pupil near `rough`, as nearly a circle."""
        radii = np.linspace(0.4, 1.7, 44) * rough.radius
        edges = self._edges(pyramid, rough, radii)
        _, sin = directions(RAYS)
        trust = 1 + 0.4 * sin  # Lashes hang from above.
        scores, offsets = circle_scores(edges, trust, reach=10, spacing=2)
        margin = 8  # Circles nearer to the map's ends would run off it.
        scores = scores[:, margin:-margin]
        centre, radius = np.unravel_index(scores.argmax(), scores.shape)
        curve = offsets[centre] + radius + margin
        return fit_to_edges(edges, curve, rough, radii, widths=(2.5, 1.5), stiffness=(8.0,))

    def rippled(self, pyramid: Pyramid, rough: Boundary, showing: Array | None = None) -> Boundary:
        """The pupil close to `rough`, with its ripples. Each ray counts as far as it is showing."""
        radii = np.linspace(0.7, 1.3, 41) * rough.radius
        edges = self._edges(pyramid, rough, radii)
        if showing is not None:
            edges = edges * showing[:, None]
        curve = curve_of(rough, radii)
        return fit_to_edges(
            edges, curve, rough, radii, widths=(4.0, 3.0, 2.0), stiffness=self.stiffness
        )

    def _edges(self, pyramid: Pyramid, around: Boundary, radii: Array) -> Array:
        """The edge map: how steeply the pupil's grey rises to the iris's, from 0 to about 1."""
        xs, ys = rays(around.x, around.y, radii, RAYS)
        grey = pyramid.sample(xs, ys, around.radius / 30)
        dark = quantile(grey[:, radii < 0.85 * around.radius], 0.4)
        beyond = grey[:, radii > 1.15 * around.radius]
        # Heavy lashes can blacken all that lies above the pupil.
        light_below = quantile(beyond[: RAYS // 2], 0.4)
        light = max(quantile(beyond, 0.4), 0.3 * dark + 0.7 * light_below)
        contrast = max(light - dark, 1.0)

        # An opening along each ray removes the glints that are narrower than this many steps.
        width = _odd(int(0.3 * around.radius / (radii[1] - radii[0])))
        opened = cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones((1, width), np.uint8))
        is_glint = grey > min(light + 0.5 * contrast, max(light + 5, 250))
        glints = cv2.dilate(is_glint.view(np.uint8), np.ones((3, _odd(width // 2)), np.uint8))
        without_glints = np.where(glints, opened, grey)

        # The edge of a wide glint, or of a bright lid, is not the pupil's.
        is_glare = opened > light + 1.5 * contrast
        glare = cv2.dilate(is_glare.view(np.uint8), np.ones((1, width), np.uint8))

        like_iris = np.clip((without_glints - dark) / (self.ceiling * contrast), 0, 1)
        sigma = 1.5
        slope = outward_slope(like_iris, sigma) * (pyramid.contains(xs, ys) & (glare == 0))
        edges: Array = np.maximum(slope, 0) * (sigma * 2.5)  # A perfect step gives about 1.
        return edges


@dataclass(frozen=True)
class IrisFit:
    """Finds the soft rise from iris to sclera, trusting the sides, which lids seldom cover."""

    #: Iris radii, in pupil radii, and how readily each is believed.
    prior: tuple[tuple[float, float], ...] = ((1.2, 0.4), (1.6, 1.0), (3.5, 1.0), (6.5, 0.55))
    #: Resistance to an elliptical shape.
    stiffness: float = 4.0

    def __call__(self, pyramid: Pyramid, pupil: Boundary) -> Boundary:
        """The ellipse around `pupil`."""
        ratios, beliefs = np.transpose(self.prior)
        # On a logarithmic scale, one search suits every size of iris.
        radii = pupil.radius * np.exp(np.arange(0.08, np.log(ratios[-1]) + 0.15, 0.02))
        edges, visible = _sclera_edges(pyramid, pupil, radii)

        cos, sin = directions(RAYS)
        # The upper lid, where the sine is negative, hides more than the lower.
        trust = np.clip(np.where(sin < 0, 1.25 + 1.5 * sin, 1.4 - 1.1 * sin), 0.05, 1)
        left_trust = np.where(cos < -0.01, trust, 0).astype(np.float32)
        right_trust = np.where(cos > 0.01, trust, 0).astype(np.float32)
        left, offsets = circle_scores(edges, left_trust, reach=8, spacing=2)
        right, _ = circle_scores(edges, right_trust, reach=8, spacing=2)
        # A geometric mean, since both sides must agree.
        scores = np.sqrt(np.maximum(left, 0) + 0.05) * np.sqrt(np.maximum(right, 0) + 0.05) - 0.05
        # From 0 at the pupil's centre to 1 at the full reach.
        off_centre = np.square(offsets).mean(axis=1, keepdims=True) / 32
        scores *= 1 - 0.25 * off_centre
        scores *= np.interp(radii / pupil.radius, ratios, beliefs, left=0, right=0)
        centre, radius = np.unravel_index(scores.argmax(), scores.shape)

        iris = fit_to_edges(
            np.maximum(edges, 0) * trust[:, None] * visible,
            offsets[centre] + radius,
            pupil,
            radii,
            widths=(2.5, 2.0, 1.5),
            stiffness=(self.stiffness,),
            vertical_stiffness=0.5,
        )
        return replace(iris, support=max(float(scores[centre, radius]), 0.0))


def _sclera_edges(pyramid: Pyramid, pupil: Boundary, radii: Array) -> tuple[Array, Array]:
    """An edge map from -1 for a fall to 1 for a rise, and which of its cells are visible."""
    xs, ys = rays(pupil.x, pupil.y, radii, 2 * RAYS)
    grey = pyramid.sample(xs, ys, pupil.radius / 20)
    # Keep the pupil's own edge, where it bulges, out of the first steps.
    first = 4
    grey[:, :first] = np.maximum(grey[:, :first], grey[:, first, None])
    # Twice as many rays were sampled, so that each can be averaged with its neighbours.
    grey = cv2.medianBlur(grey, 5)
    grey = (grey[::2] + 0.5 * (grey[1::2] + np.roll(grey[1::2], 1, axis=0))) / 2

    is_glare = grey > max(240, 1.4 * quantile(grey[::2, ::2], 0.8))
    visible = pyramid.contains(xs[::2], ys[::2])
    visible &= cv2.dilate(is_glare.view(np.uint8), np.ones((1, 11), np.uint8)) == 0
    slope = outward_slope(grey, 1.6) * visible

    # Light from one side adds to the slope there what it takes from the other.
    inner_median = np.sort(slope[:, :48], axis=1)[:, 24]
    cos, _ = directions(RAYS)
    lighting = 2 * float((inner_median * cos).mean()) * cos
    slope -= lighting[:, None] * visible

    # A slope of this size counts half, so that no one strong edge outweighs many faint ones.
    unit = 2.0 * float(np.abs(slope[:, :60]).mean()) + 1e-3
    # What lies beyond the frame or under a reflection may well be an edge.
    edges = np.where(visible, slope / (np.abs(slope) + unit), np.float32(0.1))
    edges[:, :first] = 0
    return edges, visible


def _odd(number: int) -> int:
    """The number or the next, whichever is odd: a kernel needs a middle."""
    return number if number % 2 else number + 1
