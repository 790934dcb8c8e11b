"""The encoder's error rates, refusals and speed on real eyes, and on degraded copies of them.

    IRISDEX_DATA=... python bench/encoder.py accuracy [--features NAME]
    IRISDEX_DATA=... python bench/encoder.py degraded [--eyes N]
    IRISDEX_DATA=... python bench/encoder.py speed

Exits with status 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import irisdex
from irisdex.encoder import FEATURES, trace
from irisdex.encoder.geometry import Array, Boundary
from irisdex.evaluation import equal_error_rate, fnmr_at_fmr, split_pairs
from irisdex.formats.images import read_image


class Target(NamedTuple):
    eer: float
    refused: float
    milliseconds: float


TARGETS = {
    "iitd": Target(0.003, 0.01, 12),
    "casia-interval": Target(0.0007, 0.01, 12),
    "casia-lamp": Target(0.01, 0.02, 25),
}
# People whom IITD enrolled twice.
SAME_PERSON = {"042": "008", "176": "012", "183": "053", "134": "074", "150": "094", "144": "140"}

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


DEGRADATIONS: dict[str, Callable[[Array, Boundary], Array]] = {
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


def images_of(folder: str) -> list[Path]:
    root = Path(os.environ.get("IRISDEX_DATA") or sys.exit("set IRISDEX_DATA to the data folder"))
    return sorted((root / folder).glob("*/*/*")) or sys.exit(f"no images in {root / folder}")


def eye_of(path: Path) -> str:
    folder, subject, side = path.parts[-4:-1]
    return (SAME_PERSON.get(subject, subject) if folder == "iitd" else subject) + side


def pair_scores(
    paths: list[Path], images: Iterable[Array], features: str | None
) -> tuple[Array, Array, int]:
    """Genuine and impostor scores over all pairs of accepted images, and the number refused."""
    templates = [trace(image, features).template for image in images]
    labels = [eye_of(path) for path, t in zip(paths, templates, strict=True) if t is not None]
    batch = irisdex.Templates.concatenate(t for t in templates if t is not None)
    genuine, impostor = split_pairs(irisdex.compare(batch, batch).scores, labels)
    return genuine, impostor, len(paths) - len(batch)


def accuracy(options: argparse.Namespace) -> bool:
    print("| Set | Images | Refused | EER | Target | FNMR at FMR 1e-5 | Lowest impostor |")
    met = True
    for folder, target in TARGETS.items():
        paths = images_of(folder)
        genuine, impostor, refused = pair_scores(paths, map(read_image, paths), options.features)
        eer = equal_error_rate(genuine, impostor)
        print(
            f"| {folder} | {len(paths):,} | {refused} | {eer:.3%} | {target.eer:.2%} "
            f"| {fnmr_at_fmr(genuine, impostor, 1e-5):.3%} | {impostor.min():.3f} |"
        )
        met &= eer <= target.eer and refused <= target.refused * len(paths)
    return met


def degraded(options: argparse.Namespace) -> bool:
    """Both images of every pair are degraded: five captures each of evenly spread eyes."""
    rows: dict[str, list[str]] = {name: [] for name in DEGRADATIONS}
    for folder in TARGETS:
        eyes = sorted({path.parent for path in images_of(folder)})
        paths = []
        for eye in eyes[:: max(len(eyes) // options.eyes, 1)][: options.eyes]:
            captures = sorted(eye.iterdir())
            paths += captures[:: max(len(captures) // 5, 1)][:5]
        found = {path: seen for path in paths if (seen := trace(path)).template is not None}
        for name, degrade in DEGRADATIONS.items():
            copies = (
                np.clip(np.rint(degrade(seen.image.astype(np.float32), seen.iris)), 0, 255)
                for seen in found.values()
                if seen.iris is not None
            )
            genuine, impostor, refused = pair_scores(
                list(found), (copy.astype(np.uint8) for copy in copies), options.features
            )
            rows[name].append(f"{equal_error_rate(genuine, impostor):.2%} ({refused})")
        print(f"{folder}: {len(found)} images", file=sys.stderr)
    print("| EER (refused) |", " | ".join(TARGETS), "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells), "|")
    return True


def milliseconds(source: Array | Path, features: str | None) -> float:
    start = time.perf_counter()
    trace(source, features)
    return 1000 * (time.perf_counter() - start)


def speed(options: argparse.Namespace) -> bool:
    cv2.setNumThreads(1)
    print("| Set | Size | From an array, mean | 99th percentile | From a file, mean | Target |")
    met = True
    for folder, target in TARGETS.items():
        paths = images_of(folder)
        paths = paths[:: len(paths) // 200][:200]
        images = [read_image(path) for path in paths]
        trace(images[0], options.features)
        arrays, files = (
            np.array([milliseconds(source, options.features) for source in sources])
            for sources in (images, paths)
        )
        height, width = images[0].shape
        print(
            f"| {folder} | {width} x {height} | {arrays.mean():.1f} ms "
            f"| {np.quantile(arrays, 0.99):.1f} ms | {files.mean():.1f} ms "
            f"| {target.milliseconds} ms |"
        )
        met &= bool(files.mean() <= target.milliseconds)
    return met


def main() -> None:
    parts = {"accuracy": accuracy, "degraded": degraded, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--features", choices=FEATURES)
    parser.add_argument("--eyes", type=int, default=40, help="of each set, for 'degraded'")
    options = parser.parse_args()
    sys.exit(0 if parts[options.part](options) else 1)


if __name__ == "__main__":
    main()
