"""How many of the exact search's genuine matches the default search returns.

    python bench/recall.py [SOURCE...]

A SOURCE is a labelled folder or template set; by default all in IRISDEX_DATA. Every template is
enrolled under its own id, and probes. The exit status is 1 if a target is missed.
"""

import os
import sys
from pathlib import Path

import numpy as np
from search_setup import labelled

from irisdex import Gallery, compare

THRESHOLDS = (0.20, 0.25, 0.30, 0.33, 0.35, 0.37, 0.39)
LEAST, LEAST_NEAR, NEAR = 99.9, 98, 0.02


def genuine_scores(eyes, templates):
    """The exact score of each ordered pair of different captures of one eye."""
    scores = {}
    for eye in np.unique(eyes):
        at = np.flatnonzero(eyes == eye)
        table = compare(templates[at], templates[at]).scores
        scores |= {(at[i], at[j]): table[i, j] for i, j in np.ndindex(table.shape) if i != j}
    return scores


def measure(source):
    _, eyes, templates = labelled(source)
    gallery, scores = Gallery(), genuine_scores(eyes, templates)
    gallery.add([str(i) for i in range(len(eyes))], templates)
    rows = []
    for threshold in THRESHOLDS:
        # "cascade" is what "auto" does in a large gallery; here it might scan exactly.
        results = gallery.identify(templates, k=None, threshold=threshold, method="cascade")
        found = {(i, int(m.id)): m.score for i, matches in enumerate(results) for m in matches}
        due = {pair: score for pair, score in scores.items() if score <= threshold}
        hit = np.array([found.get(pair) == score for pair, score in due.items()])
        near = np.array(list(due.values())) > threshold - NEAR
        rows.append((len(hit), np.sum(~hit), np.sum(near), np.sum(~hit & near)))
    return np.array(rows)


def main():
    data = Path(os.environ.get("IRISDEX_DATA", "."))
    shared = [data / name for name in ("iitd", "casia-interval", "casia-lamp")]
    met = True
    print(f"{'':24}{'matches':>9}{'recall':>9}{'lowest':>9}{'near':>8}{'recall':>9}{'lowest':>9}")
    for source in sys.argv[1:] or [*shared, *sorted(data.glob("codes/*.npz"))]:
        rows = measure(source)
        line = f"{Path(source).stem:24}"
        for (due, missed), least, width in ((rows.T[:2], LEAST, 9), (rows.T[2:], LEAST_NEAR, 8)):
            lowest = np.min(100 - 100 * missed / np.maximum(due, 1))
            line += f"{due.sum():{width}}{100 - 100 * missed.sum() / due.sum():8.3f}%{lowest:8.3f}%"
            met &= lowest >= least
        print(line, flush=True)
    print(f"Totals and the lowest of thresholds {THRESHOLDS}; near: within {NEAR} of it.")
    return not met


if __name__ == "__main__":
    sys.exit(main())
