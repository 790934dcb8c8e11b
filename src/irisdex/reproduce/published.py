"""The figures that the two papers print, and a study's beside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from irisdex.reproduce.bloom_tree import GENUINE, TreeStudy
from irisdex.reproduce.incremental import IncrementalStudy
from irisdex.reproduce.protocol import Row

FEATURES = "log-gabor", "wavelet"

# Tables 3 and 2, on IITD. (w, h, leaves) gives IR, FMR, and the comparisons in each sub-tree for a
# genuine search and for an impostor's.
_TREE = {
    "log-gabor": {
        (8, 10, 64): (97.265, 0.125, 11.921, 9.347),
        (8, 10, 128): (97.656, 0.375, 13.917, 11.265),
        (8, 10, 256): (92.382, 0.5, 15.878, 13.22),
        (16, 10, 64): (98.046, 0.75, 11.953, 9.37),
        (16, 10, 128): (97.656, 0.625, 13.917, 11.09),
        (16, 10, 256): (91.796, 0.625, 15.89, 12.977),
        (16, 11, 64): (98.046, 1.125, 11.953, 9.337),
        (16, 11, 128): (97.851, 1.0, 13.945, 11.102),
        (16, 11, 256): (93.457, 0.875, 15.902, 13.082),
        (32, 10, 64): (98.046, 1.0, 11.929, 9.305),
        (32, 10, 128): (95.507, 1.0, 13.882, 11.205),
        (32, 10, 256): (87.792, 0.75, 15.769, 13.207),
        (32, 11, 64): (98.046, 1.5, 11.96, 9.462),
        (32, 11, 128): (97.46, 0.875, 13.941, 11.3),
        (32, 11, 256): (91.406, 1.0, 15.91, 13.35),
        (32, 12, 64): (98.046, 1.75, 11.937, 9.525),
        (32, 12, 128): (97.265, 1.375, 13.945, 11.322),
        (32, 12, 256): (92.675, 1.25, 15.902, 13.165),
        (64, 10, 64): (96.484, 1.0, 11.898, 9.552),
        (64, 10, 128): (91.406, 0.875, 13.8, 11.312),
        (64, 10, 256): (75.488, 0.375, 15.507, 13.335),
        (64, 11, 64): (95.703, 0.75, 11.906, 9.742),
        (64, 11, 128): (94.726, 0.625, 13.89, 11.422),
        (64, 11, 256): (86.914, 0.375, 15.773, 13.367),
        (64, 12, 64): (97.265, 1.25, 11.929, 9.795),
        (64, 12, 128): (96.093, 1.5, 13.925, 11.46),
        (64, 12, 256): (90.332, 1.125, 15.861, 13.395),
    },
    "wavelet": {
        (8, 10, 64): (97.656, 0.375, 11.937, 8.377),
        (8, 10, 128): (97.265, 0.375, 13.937, 10.352),
        (8, 10, 256): (92.48, 0.375, 15.908, 12.335),
        (16, 10, 64): (98.046, 0.25, 11.921, 8.21),
        (16, 10, 128): (97.46, 0.25, 13.906, 10.34),
        (16, 10, 256): (91.992, 0.25, 15.865, 12.232),
        (16, 11, 64): (98.046, 0.375, 11.945, 8.332),
        (16, 11, 128): (97.46, 0.375, 13.894, 10.352),
        (16, 11, 256): (92.675, 0.25, 15.91, 12.41),
        (32, 10, 64): (98.046, 0.125, 11.921, 8.35),
        (32, 10, 128): (94.14, 0.25, 13.812, 10.205),
        (32, 10, 256): (83.3, 0.25, 15.585, 12.282),
        (32, 11, 64): (98.046, 0.375, 11.929, 8.345),
        (32, 11, 128): (96.093, 0.5, 13.871, 10.3),
        (32, 11, 256): (90.136, 0.625, 15.824, 12.407),
        (32, 12, 64): (98.046, 0.875, 11.96, 8.625),
        (32, 12, 128): (97.656, 1.0, 13.953, 10.572),
        (32, 12, 256): (92.089, 1.25, 15.89, 12.52),
        (64, 10, 64): (93.359, 0.125, 11.812, 8.457),
        (64, 10, 128): (83.789, 0.25, 13.484, 10.447),
        (64, 10, 256): (59.765, 0.25, 14.787, 12.412),
        (64, 11, 64): (96.093, 0.375, 11.882, 8.812),
        (64, 11, 128): (90.039, 0.25, 13.722, 10.58),
        (64, 11, 256): (76.757, 0.375, 15.382, 12.535),
        (64, 12, 64): (97.265, 0.875, 11.921, 8.825),
        (64, 12, 128): (93.75, 0.375, 13.808, 10.587),
        (64, 12, 256): (87.792, 0.5, 15.757, 12.6),
    },
}

# Table I, on CASIA-Interval, in the order of `IncrementalStudy.table`. (matching, shifts) gives
# (bits, rank-1 rate) at each of the `_POINTS`.
_INCREMENTAL: dict[str, dict[tuple[str, int], list[tuple[float, float]]]] = {
    "log-gabor": {
        ("original", 0): [(1, 20.5), (10, 72.8), (70.7, 87.5), (100, 86.8)],
        ("original", 7): [(1, 18.4), (10, 81.8), (70.7, 97.4), (100, 95.7)],
        ("random", 0): [(1, 66.3), (10, 85.0), (59.5, 87.0)],
        ("random", 7): [(1, 65.6), (10, 95.2), (42.0, 95.9)],
        ("sorted", 0): [(1, 66.7), (10, 86.0), (50.0, 88.6)],
        ("sorted", 7): [(1, 67.5), (10, 94.9), (70.7, 97.3)],
        ("incremental", 0): [(1, 75.1), (3.8, 87.7), (3.9, 87.6)],
        ("incremental", 7): [(1, 67.5), (5.0, 97.2), (5.0, 97.2)],
    },
    "wavelet": {
        ("original", 0): [(1, 19.4), (10, 64.8), (100, 79.8), (100, 79.8)],
        ("original", 7): [(1, 19.2), (10, 87.0), (70.7, 98.8), (100, 98.6)],
        ("random", 0): [(1, 56.6), (10, 76.0), (100, 79.8)],
        ("random", 7): [(1, 61.6), (10, 96.5), (84.1, 98.6)],
        ("sorted", 0): [(1, 69.8), (10, 83.6), (14.9, 84.1)],
        ("sorted", 7): [(1, 77.9), (10, 97.7), (35.4, 99.2)],
        ("incremental", 0): [(1, 76.5), (3.2, 82.7), (5.1, 81.0)],
        ("incremental", 7): [(1, 79.7), (4.8, 99.2), (4.9, 99.1)],
    },
}
_POINTS = {
    "original": ["1%", "10%", "best", "all"],
    "random": ["1%", "10%", "best"],
    "sorted": ["1%", "10%", "best"],
    "incremental": ["1%", "best", "end"],
    "improved": ["end"],
}


def beside_the_paper(name: str, study: TreeStudy | IncrementalStudy) -> Iterator[str]:
    """A study's `table` as lines of text, with the paper's figure after each of ours.

    Features that the paper does not have get its figures for both of its own.
    """
    features = [each for each in FEATURES if name == each or name.startswith(f"irisdex-{each}-")]
    features = features or list(FEATURES)
    if isinstance(study, TreeStudy):
        data, rows = "IITD", list(_tree_rows(study.table, features))
    else:
        data, rows = "CASIA-Interval", list(_incremental_rows(study.table, features))
    papers = " / ".join(f"the paper's {each}" for each in features)
    yield f"{name}: ours / {papers}, which is on {data}"
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("   ".join(map(str.rjust, row, widths)) for row in rows)


def _tree_rows(table: list[Row], features: list[str]) -> Iterator[list[str]]:
    yield ["w", "h", "leaves", "IR, %", "FMR, %", "genuine, nodes", "impostor, nodes"]
    for row in table:
        w, h, leaves = (int(row[key]) for key in ("w", "h", "leaves"))
        trees = GENUINE // leaves
        figures = [[float(row[key]) for key in ("ir", "fmr", "pr_genuine", "pr_impostor")]]
        for ir, fmr, genuine, impostor in (_TREE[each][w, h, leaves] for each in features):
            figures.append([ir, fmr, trees * genuine, trees * impostor])
        yield [str(w), str(h), str(leaves), *map(_cell, zip(*figures, strict=True))]


def _incremental_rows(table: list[Row], features: list[str]) -> Iterator[list[str]]:
    yield ["matching", "shifts", "point", "bits, %", "rank 1, %"]
    groups: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in table:
        groups[str(row["matching"]), int(row["shifts"])].append(row)
    for (matching, shifts), rows in groups.items():
        published = [_INCREMENTAL[each].get((matching, shifts)) for each in features]
        for at, (point, row) in enumerate(zip(_POINTS[matching], rows, strict=True)):
            figures = [(float(row["bits"]), float(row["rr1"]))]
            figures += [points[at] for points in published if points]
            yield [matching, str(shifts), point, *map(_cell, zip(*figures, strict=True))]


def _cell(figures: tuple[float, ...]) -> str:
    return " / ".join(f"{figure:4.1f}" for figure in figures)
