"""Generated eyes for training the network, with the true region of every pixel.

`irisdex.synthetic` draws ordinary captures. These are drawn from far wider ranges than any one
camera gives, so that the network cannot lean on one look. Lengths are in iris radii from the iris
centre, along the eye's own axes; brightness is relative to the sclera's.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from irisdex.encoder.geometry import Array
from irisdex.encoder.regions import REACH, SIDE
from irisdex.synthetic.render import mix, ridge
from irisdex.synthetic.texture import COLS, ROWS, blotches, blur, iris_texture

Random = np.random.Generator

CANVAS = 192
SHAPE = CANVAS, CANVAS
SUBPIXEL_BITS = 4
TEXTURES = 16


class Pose:
    """Where the eye lies in the square, which a rough first fit has placed."""

    def __init__(self, rng: Random) -> None:
        error = 2.5 if rng.random() < 0.2 else 1.0
        self.radius = CANVAS / (2 * REACH) * float(np.exp(rng.normal(0, 0.06 * error)))
        self.centre = CANVAS / 2 * (1 + 1j) + self.radius * complex(*rng.normal(0, 0.05 * error, 2))
        self.turn = complex(np.exp(1j * rng.normal(0, 0.13)))
        ys, xs = np.indices(SHAPE, np.float32)
        points = (xs + 1j * ys - self.centre) / (self.radius * self.turn)
        self.across, self.down = points.real.copy(), points.imag.copy()

    def pixels(self, across: Array, down: Array) -> Array:
        """Fixed-point (x, y) pairs, as OpenCV draws them."""
        points = (across + 1j * down) * self.radius * self.turn + self.centre
        return np.rint(np.stack([points.real, points.imag], -1) * 2**SUBPIXEL_BITS).astype(np.int32)


@dataclass(frozen=True)
class Lid:
    """A lid's edge: an arc from its apex to the corners of the eye, with a slight wave."""

    apex: float
    corner: float
    middle: float
    half_width: float
    lean: float
    wave: tuple[float, float, float]

    def height(self, across: Array) -> Array:
        along = (across - self.middle) / self.half_width
        size, frequency, phase = self.wave
        arc = along * along * (1 + self.lean * along)
        return (
            self.apex + (self.corner - self.apex) * arc + size * np.sin(frequency * across + phase)
        )


def training_eye(seed: int) -> tuple[Array, Array]:
    """A uint8 picture, and its four uint8 maps: pupil, iris, opening of the lids, and clutter.

    The pupil and the iris are whole discs, also where a lid hides them.
    """
    rng = np.random.default_rng(seed)
    pose = Pose(rng)
    closed = rng.random() < 0.05
    upper, lower = lids(rng, closed)
    below_upper = pose.down - upper.height(pose.across)
    above_lower = lower.height(pose.across) - pose.down
    opening = np.minimum(below_upper, above_lower)

    picture, in_pupil, in_iris = eyeball(rng, pose)
    picture *= shadows(rng, below_upper, above_lower)
    folded = rng.random() < 0.45
    rim = 0.0 if folded else rng.uniform(0.0, 0.14)
    face = skin(rng, -below_upper, -above_lower, rim)
    iris_grey = float(np.median(picture[(in_iris > 0) & (in_pupil < 0)]))
    if rng.random() < 0.6:  # The lower lid's wet rim is often as dark as the iris.
        wet = rng.uniform(0.5, 1) * ridge(above_lower, spread(rng, 0.05, 0.35))
        face = mix(face, iris_grey * rng.uniform(0.95, 1.4), wet * (below_upper > 0))
    picture = mix(face, picture, 0.5 + opening / spread(rng, 0.015, 0.08))

    hairs = upper_lashes(rng, pose, upper, rim)
    if folded:  # A fold of skin hides the roots.
        hairs *= np.clip(0.5 + below_upper / 0.02, 0, 1)
    hairs = np.maximum(hairs, lower_lashes(rng, pose, lower))
    picture = mix(picture, rng.uniform(0.02, 0.5) * iris_grey, hairs)
    if closed:  # Whatever dark spot a search has found here is no pupil.
        in_pupil = in_iris = opening = np.full(SHAPE, -1, np.float32)
    elif rng.random() < 0.03:  # The masked kind of ISO/IEC 19794-6 image.
        picture = mix(mix(rng.uniform(0.8, 1.3), picture, in_iris * 50), 0.7, -opening * 50)
        hairs *= (opening > 0) & (in_iris > 0)

    picture *= lighting(rng, pose)
    glints = reflections(rng, pose, upper, lower)
    picture = camera(rng, picture + glints + haze(rng, pose))
    clutter = np.maximum(3.5 * hairs - 0.15, 5 * blur(glints, 1.0))
    soft = [
        1 / (1 + np.exp(np.clip(-each / 0.018, -20, 20))) for each in (in_pupil, in_iris, opening)
    ]
    maps = [
        cv2.resize(each, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for each in (*soft, clutter)
    ]
    return picture, np.rint(255 * np.clip(maps, 0, 1)).astype(np.uint8)


def lids(rng: Random, closed: bool) -> tuple[Lid, Lid]:
    top, bottom = -rng.triangular(0.05, 0.55, 1.3), rng.triangular(0.4, 0.82, 1.25)
    if closed:
        top = bottom = rng.uniform(-0.3, 0.4)
    corner, middle = rng.uniform(-0.1, 0.5) * bottom, rng.normal(0, 0.3)
    half_width = rng.uniform(1.45, 2.5)

    def lid(apex: float) -> Lid:
        wave = rng.uniform(0, 0.018), rng.uniform(2, 7), rng.uniform(0, 7)
        return Lid(
            apex, corner, middle + rng.normal(0, 0.15), half_width, rng.normal(0, 0.15), wave
        )

    return lid(top), lid(bottom)


def eyeball(rng: Random, pose: Pose) -> tuple[Array, Array, Array]:
    """The picture, and how far inside the pupil's and the iris's edge each pixel lies."""
    oval = rng.normal(0, 0.06 if rng.random() < 0.12 else 0.015, 2).tolist()
    across = pose.across * (1 + oval[0]) + oval[1] * pose.down
    down = pose.down * (1 - oval[0]) + oval[1] * pose.across
    in_iris = 1 - cv2.magnitude(across, down)
    reach, angle = cv2.cartToPolar(across - rng.normal(0, 0.04), down - rng.normal(0, 0.04))
    ripples = sum(
        rng.normal(0, 0.04 / k) * np.cos(k * angle + rng.uniform(0, 7)) for k in (2, 3, 5)
    )
    in_pupil = rng.triangular(0.15, 0.36, 0.8) * (1 + ripples) - reach
    depth = np.clip(-in_pupil / np.maximum(in_iris - in_pupil, 0.01), 0, 1)

    columns = (angle / (2 * np.pi) + rng.random()) % 1 * COLS
    texture = blur(iris_texture(int(rng.integers(TEXTURES)), 0), spread(rng, 0.7, 2.5))
    pattern = cv2.remap(
        texture, columns, depth * (ROWS - 1), cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
    )
    iris = 1 + spread(rng, 0.15, 1.7) * (pattern - 1)
    iris += spread(rng, 0.005, 0.07) * noise(rng, int(rng.integers(12, 70)))
    iris *= np.interp(depth, np.linspace(0, 1, 6), 1 + np.cumsum(rng.normal(0, 0.07, 6)))
    iris *= 1 - rng.uniform(-0.08, 0.25) * ridge(in_iris - 0.04, rng.uniform(0.04, 0.15))
    level = rng.triangular(0.15, 0.75, 0.95)

    sclera = 1 - rng.uniform(0, 0.16) * np.minimum(np.square(across - rng.normal(0, 0.4)), 3)
    sclera += 0.02 * noise(rng, 9) + rng.uniform(0, 0.015) * noise(rng, 50)
    if rng.random() < 0.15:  # The edge of a clear contact lens.
        sclera += rng.normal(0, 0.08) * ridge(in_iris + rng.uniform(0.1, 0.3), 0.02)
    ball = mix(sclera, level * iris, 0.5 + in_iris / rng.uniform(0.05, 0.26))
    pupil = level * spread(rng, 0.04, 0.65) * (1 + 0.06 * noise(rng, 8))
    return mix(ball, pupil, 0.5 + in_pupil / rng.uniform(0.015, 0.05)), in_pupil, in_iris


def shadows(rng: Random, below_upper: Array, above_lower: Array) -> Array:
    """The lids' shade on the eyeball, and the line of tears along the lower one."""
    shade = 1 - rng.uniform(0, 0.75) * ridge(below_upper, spread(rng, 0.05, 0.5))
    shade *= 1 - rng.uniform(0, 0.25) * ridge(above_lower, spread(rng, 0.04, 0.2))
    return shade * (1 - rng.uniform(-0.1, 0.4) * ridge(above_lower - 0.01, 0.02))


def skin(rng: Random, above: Array, below: Array, rim: float) -> Array:
    """Both lids, from each pixel's distance above the upper edge and below the lower one."""
    top = 1 - rng.uniform(0, 0.45) * ridge(above, spread(rng, 0.03, 0.3))
    if rim:
        top *= 1 - rng.uniform(0, 0.5) * ridge(above - rim - 0.03, rng.uniform(0.03, 0.12))
    bottom = 1 - rng.uniform(-0.1, 0.4) * ridge(below, spread(rng, 0.03, 0.25))
    bottom *= 1 + rng.normal(0, 0.1) * ridge(below - rng.uniform(0.08, 0.2), 0.05)
    for _ in range(rng.integers(4)):  # Creases.
        top *= 1 - rng.uniform(0, 0.35) * ridge(
            above - rng.uniform(0.15, 0.8), spread(rng, 0.02, 0.08)
        )
    bottom *= 1 - rng.uniform(0, 0.15) * ridge(below - rng.uniform(0.3, 0.7), 0.04)
    face = mix(bottom * rng.uniform(0.8, 1.1), top, 0.5 + (above - below) * 5)
    pores = blotches(rng, (int(rng.integers(40, 110)), int(rng.integers(20, 90))), SHAPE)
    face *= 1 + 0.04 * noise(rng, 6) + spread(rng, 0.005, 0.05) * pores
    shine = spread(rng, 0.02, 0.5) * np.maximum(pores + noise(rng, 5) - 2, 0)
    return spread(rng, 0.7, 1.7) * face + shine


def upper_lashes(rng: Random, pose: Pose, lid: Lid, rim: float) -> Array:
    """How much of each pixel they cover. A lash leaves the lid downwards, and may curl back up."""
    count = int(spread(rng, 40, 320))
    root = rng.uniform(-1.9, 1.9, (count, 1))
    along = np.linspace(0, 1, 7)
    length = spread(rng, 0.18, 0.85) * rng.uniform(0.3, 1.2, (count, 1))
    length *= np.exp(rng.normal(0, 0.25) * root)
    clumps = rng.uniform(0, 0.35) * np.sin(root * rng.uniform(8, 25))
    lean = rng.uniform(0.1, 0.7) * root + rng.normal(0, 0.3) + clumps
    lean += rng.normal(0, rng.uniform(0.05, 0.35), (count, 1))
    curl = rng.uniform(0, 0.5) if not rim or rng.random() < 0.35 else rng.uniform(0.8, 2.2)
    curls = curl + rng.normal(0, 0.1 + 0.2 * curl, (count, 1))
    start = rng.uniform(0.3, 1.0) if curl > 0.5 else 1.0
    xs = root + length * lean * along * (0.5 + 0.5 * along)
    ys = lid.height(root) - rim - rng.uniform(0, 0.07, (count, 1))
    return strands(rng, pose, xs, ys + length * along * (start - curls * along))


def lower_lashes(rng: Random, pose: Pose, lid: Lid) -> Array:
    count = int(rng.integers(6, 55))
    root = rng.uniform(-1.8, 1.8, (count, 1))
    along = np.linspace(0, 1, 7)
    length = rng.uniform(0.1, 0.45) * rng.uniform(0.4, 1.2, (count, 1))
    xs = root + length * (0.5 * root + rng.normal(0, 0.5, (count, 1))) * along
    ys = lid.height(root) + rng.uniform(0.08, 0.25) + rng.uniform(0, 0.06, (count, 1))
    return strands(rng, pose, xs, ys + length * along * (along * 1.3 - rng.uniform(-0.2, 0.8)))


def strands(rng: Random, pose: Pose, xs: Array, ys: Array) -> Array:
    """Hairs along the rows of `xs` and `ys`: thinner at the tips, and often out of focus."""
    points = pose.pixels(xs, ys)
    clear = np.ones(SHAPE, np.float32)
    width = 2 if rng.random() < 0.2 else 1
    for hairs, thickness in ((points[::2], 1), (points[1::2], 1), (points[::2, :5], width)):
        canvas = np.zeros(SHAPE, np.uint8)
        cv2.polylines(canvas, list(hairs), False, (255,), thickness, cv2.LINE_AA, SUBPIXEL_BITS)
        clear *= 1 - canvas * np.float32(rng.uniform(0.25, 0.85) / 255)
    return blur(1 - clear, spread(rng, 0.3, 2.0))


def reflections(rng: Random, pose: Pose, upper: Lid, lower: Lid) -> Array:
    """Lamps mirrored in the cornea and in glasses, and sparkles in the tears."""
    middle = complex(*rng.normal(0, 0.18, 2))
    count = int(rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 8]))
    lamps = middle + rng.uniform(0.05, 0.3) * np.exp(
        2j * np.pi * (np.arange(count) / max(count, 1) + rng.random())
    )
    size = spread(rng, 0.018, 0.06)
    spots = [(lamp, size, 3.0) for lamp in lamps]
    for lid, most in ((lower, 7), (upper, 2)):
        tears = rng.normal(0, 0.4, rng.integers(most))
        places = tears + 1j * (lid.height(tears) + rng.normal(0, 0.015, len(tears)))
        spots += [(place, rng.uniform(0.005, 0.03), rng.uniform(0.3, 2)) for place in places]
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        spots.append(
            (complex(*rng.normal(0, 0.6, 2)), spread(rng, 0.02, 0.3), spread(rng, 0.25, 3))
        )
    canvas = np.zeros(SHAPE, np.uint8)
    for place, radius, brightness in spots:
        centre = pose.pixels(np.array(place.real), np.array(place.imag)).tolist()
        axes = [
            round(radius * pose.radius * 2**SUBPIXEL_BITS * rng.uniform(0.8, 1.3)) for _ in "xy"
        ]
        cv2.ellipse(
            canvas, centre, axes, 0, 0, 360, (80 * brightness,), -1, cv2.LINE_AA, SUBPIXEL_BITS
        )
    return blur(canvas / np.float32(80), spread(rng, 0.4, 1.3))


def haze(rng: Random, pose: Pose) -> Array | float:
    """A soft patch of light, as from glasses or the mirrored side of the nose."""
    if rng.random() > 0.3:
        return 0.0
    x, y = rng.normal(0, 0.8, 2).tolist()
    across = ridge(pose.across - x, spread(rng, 0.15, 1.0))
    return spread(rng, 0.05, 1.0) * across * ridge(pose.down - y, spread(rng, 0.15, 1.0))


def lighting(rng: Random, pose: Pose) -> Array:
    slopes = rng.normal(0, 0.4 if rng.random() < 0.2 else 0.1, 2).tolist()
    light = np.exp(slopes[0] * pose.across + 0.6 * slopes[1] * pose.down + 0.05 * noise(rng, 4))
    if rng.random() < 0.1:  # The frame of a pair of glasses, or hair.
        bar = (
            pose.down
            + rng.normal(0, 0.3) * pose.across
            - rng.choice([-1, 1]) * rng.uniform(1.1, 1.6)
        )
        light *= 1 - 0.8 * ridge(bar, rng.uniform(0.03, 0.2))
    return light


def camera(rng: Random, picture: Array) -> Array:
    """Exposure, focus and the image's own edge. Noise is added afresh at each use in training."""
    picture = blur(picture.astype(np.float32), spread(rng, 0.4, 2.0), spread(rng, 0.4, 2.0))
    picture = cv2.resize(picture, (SIDE, SIDE))
    grey = np.clip(rng.uniform(0, 25) + rng.uniform(80, 220) * picture, 0, 255).astype(np.uint8)
    for side in (grey, grey[::-1], grey.T, grey.T[::-1]):
        if rng.random() < 0.08:
            edge = int(rng.integers(2, SIDE // 5))
            side[:edge] = side[edge] if rng.random() < 0.8 else 0
    return grey


def spread(rng: Random, low: float, high: float) -> float:
    """A number between `low` and `high`, even on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noise(rng: Random, cells: int) -> Array:
    return blotches(rng, (cells, cells), SHAPE)
