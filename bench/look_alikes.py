"""Strangers named and members found, on real eyes behind one dirty camera or one printed lens.

    python bench/look_alikes.py [--part tuning|aside|all] [--features NAME] [--only WORD] [SET...]

Each eye's first image is moved to the middle of the frame, altered and enrolled. Its second image
is treated alike and searches. The rate is that of `verify`, the loosest that any default uses, and
every pair of different people counts.
"""

import argparse
import dataclasses
import itertools

import cv2
import numpy as np
import real_eyes

import irisdex
from irisdex.encoder import ENCODERS, resolve, trace
from irisdex.synthetic import Circle
from irisdex.synthetic.look_alikes import Dust, PrintedLens, Smudges, moved

RATE = 1e-6
JITTER = 2  # Pixels by which an eye may miss the middle.


def fresh(smudges):
    """Ordinary noise: as strong as these smudges, but new in every image."""
    seeds = itertools.count(1)
    return lambda image, iris: dataclasses.replace(smudges, seed=next(seeds))(image, iris)


CASES = {
    "clean": lambda image, iris: image,
    "noise 8, grain 0": fresh(Smudges(8, 0)),
    "noise 4, grain 1.2": fresh(Smudges(4, 1.2)),
    **{
        f"dirt {strength}, grain {grain}": Smudges(strength, grain)
        for grain, strengths in {0: (4, 8, 14), 1.2: (2, 4, 8), 2.5: (2, 4, 8), 5: (4, 8)}.items()
        for strength in strengths
    },
    "dirt 6%, grain 1.2": Smudges(6, 1.2, multiplied=True),
    "dirt: specks": Dust(specks=40),
    "dirt: scratches": Dust(specks=0, scratches=20),
    **{
        f"lens {darkness}, clear to {zone}": PrintedLens(darkness, zone)
        for zone, darknesses in {0.62: (0.1, 0.2, 0.35, 0.6, -0.3), 0.5: (0.12, 0.2, 0.35)}.items()
        for darkness in darknesses
    },
    "lens 0.35, clear to 0.75": PrintedLens(clear_zone=0.75),
    "lens 0.35, fine": PrintedLens(grain=0.01),
    "lens 0.35, coarse": PrintedLens(grain=0.04),
}


def centred_pairs(name, part, most):
    """(person, [(image, iris), (image, iris)]) for up to `most` eyes of a set."""
    rng, pairs = np.random.default_rng(0), []
    for _, captures in itertools.groupby(real_eyes.images(name, part), lambda each: each.eye):
        both = []
        for capture in itertools.islice(captures, 2):
            found = trace(capture.path)
            if found.template is not None:
                place = np.array(found.image.shape[::-1]) // 2 + rng.integers(
                    -JITTER, JITTER + 1, 2
                )
                iris = Circle(found.iris.x, found.iris.y, found.iris.radius)
                both.append(moved(found.image, iris, *place))
        if len(both) == 2:
            pairs.append((capture.person, both))
        if len(pairs) == most:
            break
    return pairs


def trial(pairs, alter, encoder):
    """Pairs of strangers named and compared, members found, and images refused."""
    gallery, probes, refused = irisdex.Gallery(), {}, 0
    for eye, (_, both) in enumerate(pairs):
        first, second = (encoder(alter(*each)).template for each in both)
        refused += (first is None) + (second is None)
        if first is not None:
            gallery.add(str(eye), first)
        if second is not None:
            probes[eye] = second
    named = compared = found = 0
    for eye, probe in probes.items():
        strangers = {id_ for id_ in gallery if pairs[int(id_)][0] != pairs[eye][0]}
        matched = {match.id for match in gallery.identify(probe, k=None, false_match_rate=RATE)[0]}
        named += len(matched & strangers)
        compared += len(strangers)
        found += str(eye) in matched
    return named, compared, found, refused


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=["mmu2", "casia-lamp-hard"], metavar="SET")
    parser.add_argument("--part", choices=["tuning", "aside", "all"], default="tuning")
    parser.add_argument("--features", help="the encoder; by default the newest")
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--eyes", type=int, default=60, help="the most eyes from each set")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    encoder = ENCODERS[resolve(arguments.features)]
    for name in arguments.sets:
        pairs = centred_pairs(name, arguments.part, arguments.eyes)
        print(f"\n| {name}, {len(pairs)} eyes | Strangers named | Members found | Images refused |")
        print("| --- | --- | --- | --- |")
        for case, alter in CASES.items():
            if arguments.only in case:
                named, compared, found, refused = trial(pairs, alter, encoder)
                print(f"| {case} | {named} of {compared} | {found} | {refused} |", flush=True)


if __name__ == "__main__":
    main()
