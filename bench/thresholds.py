"""Check the default threshold against every real impostor pair, and time the fit and the screen.

    python bench/thresholds.py evidence [SOURCE...]   # by default, all of IRISDEX_DATA
    python bench/thresholds.py speed

A SOURCE is a labelled folder or template set. The exit status is 1 if a target is missed.
"""

import os
import sys
import time
from pathlib import Path

import click
import numpy as np

import irisdex
from irisdex import Gallery, _core, sources, synthetic

TWICE_ENROLLED = {
    "042": "008",
    "176": "012",
    "183": "053",
    "134": "074",
    "150": "094",
    "144": "140",
}
RATES = (1e-4, 1e-5, 1e-6)
SMALL_GALLERIES = 300
HALVES = 10


def enrolled(templates, ids=None):
    gallery = Gallery()
    gallery.add(list(map(str, range(len(templates)) if ids is None else ids)), templates)
    return gallery


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |")


def table(columns, rows):
    row(*columns)
    row(*["---"] * len(columns))
    for cells in rows:
        row(*cells)
    print()


def labelled_sets(paths):
    """(title, templates, eyes) of each source, and of other tools' codes without masks."""
    for path in paths:
        found = sources.read_labelled(path)
        aliases = TWICE_ENROLLED if "iitd" in path.name else {}
        people = np.array([aliases.get(person, person) for person in found.ids])
        eyes = np.char.add(people, [f"/{eye}" for eye in found.templates.eyes])
        kinds = {path.stem: found.templates}
        if found.templates.encoder is None:
            kinds[f"{path.stem}, no masks"] = found.templates.without_masks()
        for title, templates in kinds.items():
            usable = _core.find_flaws(templates) == 0
            yield title, templates[usable], eyes[usable]


def impostor_rates(templates, impostors, rng):
    """Pairs admitted at each rate, and the mean false match rate of galleries of one and three."""
    gallery = enrolled(templates)
    cells = []
    for rate in RATES:
        threshold = gallery.threshold_for(false_match_rate=rate, comparisons=1)
        cells.append(f"{threshold:.3f}: {np.searchsorted(impostors, threshold, 'right')}")
    kept = np.searchsorted(impostors, threshold, "right") <= max(RATES[-1] * len(impostors), 1)
    for size in (1, 3):
        picks = (rng.choice(len(templates), size, replace=False) for _ in range(SMALL_GALLERIES))
        thresholds = [enrolled(templates[pick]).threshold for pick in picks]
        cells.append(
            f"{np.searchsorted(impostors, thresholds, 'right').mean() / len(impostors):.0e}"
        )
    return cells, kept


def half_enrolled(templates, eyes, scores, rng):
    """Over several random halves of the eyes: thresholds, shares found, and false matches."""
    firsts = np.unique(eyes, return_index=True)[1]
    thresholds, found, false = [], [], 0
    for _ in range(HALVES):
        members = rng.permutation(firsts)[: len(firsts) // 2]
        probes = np.setdiff1d(np.arange(len(eyes)), members)
        thresholds.append(enrolled(templates[members]).threshold)
        matches = scores[np.ix_(probes, members)] <= thresholds[-1]
        mates = eyes[probes, None] == eyes[members]
        found.append(matches[mates].mean())
        false += matches[~mates].sum()
    return np.mean(thresholds), np.mean(found), min(found), false


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
def evidence(paths):
    if not paths:
        if not (data := os.environ.get("IRISDEX_DATA")):
            raise click.UsageError("give a SOURCE, or set IRISDEX_DATA")
        paths = [Path(data, name) for name in ("iitd", "casia-interval", "casia-lamp")]
        paths += sorted(Path(data, "codes").glob("*.npz"))
    rates, halves, met = [], [], True
    for title, templates, eyes in labelled_sets(paths):
        rng = np.random.default_rng(0)
        scores = irisdex.compare(templates, templates).scores
        impostors = np.sort(scores[np.triu(eyes[:, None] != eyes)])
        cells, kept = impostor_rates(templates, impostors, rng)
        rates.append([title, f"{len(impostors):,}", f"{impostors[0]:.3f}", *cells])
        threshold, found, worst, false = half_enrolled(templates, eyes, scores, rng)
        halves.append([title, f"{threshold:.3f}", f"{found:.1%}", f"{worst:.1%}", false])
        target = 0 if "no masks" in title else 0.95 if "lamp" in title else 0.97
        met &= kept and found >= target and not false
    aims = [f"At {rate:.0e}" for rate in RATES]
    table(["Codes", "Impostor pairs", "Lowest", *aims, "Gallery of 1", "Gallery of 3"], rates)
    table(["Codes", "Threshold", "Members found", "Worst half", "False matches"], halves)
    sys.exit(0 if met else 1)


def best_time(action, repeats=20):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


@main.command()
def speed():
    codes, options = synthetic.codes(256), _core.Options()
    ids = np.arange(len(codes), dtype=np.uint64)

    def fit_time(size):
        indexes = [_core.Index(codes.shape) for _ in range(20)]
        for index in indexes:
            index.add(ids[:size], codes[:size])
        return best_time(lambda: indexes.pop().threshold(options))

    index = _core.Index(codes.shape)
    index.add(ids, codes)
    asking = best_time(lambda: [index.threshold(options) for _ in range(1000)]) / 1000
    screening = best_time(lambda: _core.find_flaws(codes)) / len(codes)
    table(
        ["Kernel", "Fit, 3 codes", "Fit, 256 codes", "Threshold once fitted", "Screen, each code"],
        [
            [
                _core.kernel(),
                *(f"{fit_time(size) * 1e3:.2f} ms" for size in (3, 256)),
                *(f"{seconds * 1e6:.2f} µs" for seconds in (asking, screening)),
            ]
        ],
    )


if __name__ == "__main__":
    main()
