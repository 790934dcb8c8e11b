"""Check the strengths that searches give real impostors, or refit the second look's calibration.

    python bench/second_look.py check irisdex-phase-2 --part aside
    python bench/second_look.py fit irisdex-phase-2     # prints its row of CALIBRATIONS

The impostors are those of each set and of all pooled; the same at other shift ranges; and one image
of each eye as a poor sensor would give it. All strengths come from `Gallery.identify` and
`Gallery.candidates`.

`check` fails if, under any condition and at any rate that promises three false matches or more,
there are more than promised. `fit` uses the tuning people. It draws a line of agreement over z:

1. Its far end, at one in 10^10, lies MARGIN above the pooled impostors' furthest measured point,
   carried on as if they were normal with a deviation of 1. Their real tail falls faster.
2. From there it is the lowest line that lies MARGIN above every condition's measured points.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import click
import impostor_pairs
import numpy as np
import real_eyes
from common import table
from degradations import POOR_SENSORS, encode_degraded
from impostor_pairs import Eyes
from scipy.stats import norm

import irisdex
from irisdex import Gallery, Templates, flips
from irisdex.encoder import trace

SOURCE = Path(__file__).parents[1] / "csrc/src/evidence/second_look.c"
LEAST_PAIRS = 20  # beyond a measured point
MARGIN = 0.05
MATCH_Z = norm.isf(1e-10)
LOWEST_RATE = 0.003  # at which the searches return pairs
LEVELS = np.arange(3, 9)

cache_option = click.option(
    "--cache", type=click.Path(path_type=Path), help="A folder to keep the encodings in."
)
threads_option = click.option("--threads", type=int)


def poor_sensor_templates(encoder, part):
    first_images = {}
    for name in real_eyes.SETS:
        for image in real_eyes.images(name, part):
            first_images.setdefault((name, image.eye), image)
    for image in first_images.values():
        if (seen := trace(image.path, encoder)).template is None:
            continue
        for sensor, degrade in POOR_SENSORS.items():
            if (template := encode_degraded(seen, degrade, encoder)) is not None:
                yield template.replace(names=[f"{sensor}|{image.person}"], quality={})


def poor_sensors(encoder, part, cache):
    """The eyes of each poor sensor, also mirrored."""
    if cache and cache.exists():
        templates = irisdex.load(cache)
    else:
        templates = Templates.concatenate(poor_sensor_templates(encoder, part))
        if cache:
            irisdex.save(cache, templates)
    both = Templates.concatenate([templates, dict(flips.flipped(templates))["mirrored"]])
    sensors, names = np.array([name.split("|") for name in both.names]).T
    people, mirrored = (
        np.unique(names, return_inverse=True)[1],
        np.arange(len(both)) >= len(templates),
    )
    for sensor in POOR_SENSORS:
        chosen = np.flatnonzero(sensors == sensor)
        chosen = chosen[np.argsort(people[chosen], kind="stable")]
        yield Eyes(both[chosen], sensors[chosen], people[chosen], mirrored[chosen])


def gallery_of(templates):
    """Each template's id is its position."""
    gallery = Gallery()
    gallery.add([str(at) for at in range(len(templates))], templates)
    return gallery


def as_table(results, columns):
    """The strength of each probe with each template; 0 where the search did not return it."""
    strengths = np.zeros((len(results), columns), np.float32)
    for row, matches in zip(strengths, results, strict=True):
        row[[int(match.id) for match in matches]] = [match.strength for match in matches]
    return strengths


def strong_impostors(eyes, threads, max_shift=None, step=1):
    """For each condition, the number of its pairs and the strengths of the strongest."""
    totals, strong = defaultdict(int), defaultdict(list)
    for rows, columns, chosen in impostor_pairs.blocks(eyes, step):
        results = gallery_of(eyes.templates[columns]).identify(
            eyes.templates[rows],
            k=None,
            max_shift=max_shift,
            method="exact",
            threads=threads,
            false_match_rate=LOWEST_RATE,
            false_identification_rate=0.01,
            comparisons=0.01 / LOWEST_RATE,
        )
        strengths = as_table(results, len(columns))
        for name, pairs in chosen.items():
            totals[name] += int(pairs.sum())
            strong[name].append(strengths[pairs & (strengths > 0)])
    return {name: (total, np.concatenate(strong[name])) for name, total in totals.items()}


def real_and_generated(encoder, part, cache):
    return impostor_pairs.encoded(encoder, part, cache and cache / f"{encoder}-{part}.npz")


def conditions(eyes, encoder, part, cache, threads):
    found = strong_impostors(eyes, threads)
    for max_shift in (0, 3 * eyes.templates.max_shift):
        thinned = strong_impostors(eyes, threads, max_shift, step=8)
        found[f"pooled, max_shift {max_shift}"] = thinned["pooled"]
    for sensor in poor_sensors(encoder, part, cache and cache / f"{encoder}-{part}-poor.npz"):
        found[str(sensor.sets[0])] = strong_impostors(sensor, threads)["pooled"]
    return found


def common_strengths(eyes, threads):
    """Those of every pair of a few probes, since a search returns only the strong ones."""
    real = np.flatnonzero(eyes.sets != "generated")
    probes, stored = real[:: len(real) // 100], real[::7]
    gallery = gallery_of(eyes.templates[stored])
    results = gallery.candidates(
        eyes.templates[probes], len(stored), method="exact", threads=threads
    )
    return as_table(results, len(stored))[eyes.people[probes, None] != eyes.people[stored]]


def measured_points(total, strengths):
    """(z of a share of the pairs, z of the strength that they pass), from one in 1,000 on."""
    ranked = np.sort(strengths)[::-1]
    shares = 10 ** -np.arange(3, 9, 0.25)
    ranks = (shares * total).astype(int)
    ranks = ranks[(ranks >= LEAST_PAIRS) & (ranks < len(ranked))]
    return norm.isf(ranks / total), norm.isf(10.0 ** -ranked[ranks])


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("encoder")
@cache_option
@threads_option
def fit(encoder, cache, threads):
    name = f"IX_{encoder.removeprefix('irisdex-').upper().replace('-', '_')}"
    row = re.search(rf"CALIBRATIONS.*?{name}\] = {{(.*?), (.*?)}}", SOURCE.read_text(), re.DOTALL)
    centre, spread = map(float, row.groups())
    eyes = real_and_generated(encoder, "tuning", cache)
    points = {}
    for condition, found in conditions(eyes, encoder, "tuning", cache, threads).items():
        z, promised_z = measured_points(*found)
        points[condition] = z, centre + spread * promised_z + MARGIN
        print(f"{condition}: agreement less z", np.round(centre + spread * promised_z - z, 2))
    z, agreement = points["pooled"]
    far_end = agreement[-1] + MATCH_Z - z[-1]
    z, agreement = np.concatenate(list(points.values()), axis=1)
    spread = ((far_end - agreement) / (MATCH_Z - z)).min()
    print(f"    [{name}] = {{{far_end - spread * MATCH_Z:.3f}, {spread:.3f}}},")


@main.command()
@click.argument("encoder")
@click.option("--part", type=click.Choice(["tuning", "aside", "all"]), default="tuning")
@cache_option
@threads_option
def check(encoder, part, cache, threads):
    eyes = real_and_generated(encoder, part, cache)
    lines, kept = [], True
    for condition, (total, strengths) in conditions(eyes, encoder, part, cache, threads).items():
        measured, promised = (strengths[:, None] >= LEVELS).sum(axis=0), total * 10.0**-LEVELS
        holds = (measured <= promised)[promised >= 3].all()
        kept &= holds
        cells = [
            f"{count:,} / {most:,.0f}" if most >= 1 else count
            for count, most in zip(measured, promised, strict=True)
        ]
        lines.append([condition, f"{total:,}", *cells, "yes" if holds else "NO"])
    print("False matches at each rate: measured / promised, if one or more\n")
    table(["Impostors", "Pairs", *(f"1e-{level}" for level in LEVELS), "Holds"], lines)

    common = common_strengths(eyes, threads)
    levels = np.array([0.5, 1, 1.5, 2, 2.5])
    shares = (common[:, None] >= levels).mean(axis=0)
    kept &= (shares <= 10**-levels).all()
    table(
        ["Strength", *levels],
        [
            [f"Share of {len(common):,} pooled pairs", *(f"{share:.2%}" for share in shares)],
            ["Promised", *(f"{share:.2%}" for share in 10**-levels)],
        ],
    )
    sys.exit(0 if kept else 1)


if __name__ == "__main__":
    main()
