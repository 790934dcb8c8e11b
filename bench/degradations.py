"""Copies of eye images as other sensors and worse conditions would give them."""

from collections.abc import Callable

import cv2
import numpy as np

from irisdex.encoder import Trace, trace
from irisdex.encoder.geometry import Array, Boundary
from irisdex.templates import Templates

random = np.random.default_rng(0)


def scaled(image: Array, factor: float) -> Array:
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=method)


def noisy(image: Array, spread: float) -> Array:
    return random.normal(image, spread)


def grey_pupil(image: Array, iris: Boundary) -> Array:
    """A poor sensor: half size, low contrast, and a pupil nearly as light as the iris."""
    x, y, radius = iris.x, iris.y, iris.radius
    beside = image[int(y) : int(y + 0.3 * radius), int(x + 0.6 * radius) : int(x + 0.85 * radius)]
    floor = 0.75 * np.median(beside)
    return noisy(20 + 0.6 * scaled(np.maximum(image, floor + 0.15 * (image - floor)), 0.5), 1)


def glasses(image: Array, iris: Boundary) -> Array:
    """Three saturated reflections on or next to the iris."""
    glare = np.zeros_like(image)
    for _ in range(3):
        x, y, long, short = iris.radius * random.uniform((-1, -1, 0.08, 0.06), (1, 1, 0.3, 0.18))
        centre, axes = (int(iris.x + x), int(iris.y + y)), (int(long), int(short))
        cv2.ellipse(glare, centre, axes, random.uniform(0, 180), 0, 360, (300,), -1)
    return np.add(image, cv2.GaussianBlur(glare, (0, 0), 2.5))


def recompressed(image: Array, quality: int) -> Array:
    file = cv2.imencode(".jpg", image.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_GRAYSCALE))


def striped(image: Array, iris: Boundary) -> Array:
    """Every eye at the same place on one sensor, whose columns have offsets of their own."""
    zoom = 90 / iris.radius
    centred = np.array([[zoom, 0, 160 - zoom * iris.x], [0, zoom, 140 - zoom * iris.y]])
    image = cv2.warpAffine(image, centred, (320, 280), borderMode=cv2.BORDER_REPLICATE)
    return 20 + image / 2 + np.random.default_rng(1).normal(0, 3, 320)


def shadowed(image: Array, iris: Boundary) -> Array:
    across = (np.arange(image.shape[1]) - iris.x) / iris.radius - random.uniform(-0.6, 0.6)
    return np.multiply(image, 0.72 + 0.28 * np.tanh(6 * across))


def shaken(image: Array, iris: Boundary) -> Array:
    streak = (int(0.11 * iris.radius), 1)[:: random.choice((-1, 1))]
    return noisy(cv2.blur(image, streak), 1.5)


def out_of_focus(image: Array, iris: Boundary) -> Array:
    return noisy(20 + cv2.GaussianBlur(image, (0, 0), 0.033 * iris.radius) / 2, 1)


def small_and_noisy(image: Array, iris: Boundary) -> Array:
    return noisy(20 + 0.4 * scaled(image, 38 / iris.radius), 3)


def nearly_shut(image: Array, iris: Boundary) -> Array:
    """The same lids on every eye, which leave a slit and shade the iris near them."""
    ys, xs = np.indices(image.shape, np.float32)
    down, across = (ys - iris.y) / iris.radius, (xs - iris.x) / iris.radius
    inside = 0.45 - 0.15 * across**2 - np.abs(down - 0.1)  # distance from the nearer lid
    shaded = image * (1 - 0.35 * np.exp(-np.abs(inside) / 0.1))
    skin = np.quantile(image, 0.8)
    return noisy(skin + (shaded - skin) * np.clip(0.5 + inside / 0.05, 0, 1), 1)


Degradation = Callable[[Array, Boundary], Array]

#: Sensors near the limit of what the encoder accepts.
POOR_SENSORS: dict[str, Degradation] = {
    "out of focus": out_of_focus,
    "small and noisy": small_and_noisy,
    "nearly shut": nearly_shut,
}

DEGRADATIONS: dict[str, Degradation] = {
    "unchanged": lambda image, _: image,
    "half size": lambda image, _: scaled(image, 0.5),
    "double size": lambda image, _: scaled(image, 2),
    "a quarter as bright": lambda image, _: noisy(image / 4, 1),
    "blur of 2 pixels": lambda image, _: cv2.GaussianBlur(image, (0, 0), 2),
    "noise of 8 levels": lambda image, _: noisy(image, 8),
    "padded": lambda image, _: np.pad(image, ((200, 300), (400, 200)), mode="edge"),
    "JPEG quality 30": lambda image, _: recompressed(image, 30),
    "white frame, JPEG": lambda image, _: recompressed(np.pad(image, 99, constant_values=255), 80),
    "striped": striped,
    "shadowed": shadowed,
    "shaken": shaken,
    "small, grey pupil": grey_pupil,
    "glasses": glasses,
}


def encode_degraded(seen: Trace, degrade: Degradation, encoder: str | None) -> Templates | None:
    """The template of a degraded copy of an accepted image, or None if the copy is refused."""
    assert seen.iris is not None
    copy = degrade(seen.image.astype(np.float32), seen.iris)
    return trace(np.clip(np.rint(copy), 0, 255).astype(np.uint8), encoder).template
