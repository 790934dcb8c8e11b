"""USIT's codes of real eyes, from the people who are not set aside."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import irisdex
from irisdex import Templates, synthetic

from .kinds import enrolled

NAMES = ["iitd-lg", "iitd-dw", "casia-interval-lg", "casia-interval-dw"]
REAL_EYES = runpy.run_path(str(Path(__file__).parents[2] / "bench" / "real_eyes.py"))


def usit(data, name):
    """Codes, and each one's person and eye."""
    codes, source = irisdex.load(data / "codes" / f"{name}.npz"), name.rpartition("-")[0]
    folders, sides, _ = np.transpose([each.split("/") for each in codes.names])
    people = np.array([REAL_EYES["person_of"](source, folder) for folder in folders])
    kept = ~np.isin(people, list(REAL_EYES["people_aside"](source)))
    kept[list(irisdex.flaws(codes.without_masks()))] = False
    return codes[kept], people[kept], np.char.add(people, sides)[kept]


@pytest.mark.parametrize("unmasked", [0, 0.1, 0.5, 1])
@pytest.mark.parametrize("name", NAMES)
def test_strangers_are_turned_away_and_members_found(data, name, unmasked):
    codes, people, eyes = usit(data, name)
    rng, everyone = np.random.default_rng(0), np.unique(people)
    stripped = np.isin(people, rng.permutation(everyone)[: round(unmasked * len(everyone))])
    codes = Templates(codes.codes, codes.masks | stripped[:, None, None])
    firsts = np.unique(eyes, return_index=True)[1][::2]
    others = np.setdiff1d(np.arange(len(codes)), firsts)
    gallery = enrolled(codes[firsts], eyes[firsts])

    for options in ({"threshold": gallery.threshold}, {}):
        for probes in (codes[others].without_masks(), codes[others]):
            results = gallery.identify(probes, k=None, **options)
            named = zip(eyes[others], results, strict=True)
            assert all(match.id == eye for eye, matches in named for match in matches)
    members = np.isin(eyes[others], eyes[firsts]).sum()
    assert sum(map(bool, results)) >= (0.9 if unmasked else 0.97) * members


@pytest.mark.parametrize("name", NAMES)
def test_300_poor_captures_under_one_id_do_not_move_the_threshold(data, name):
    codes, _, eyes = usit(data, name)
    firsts = np.unique(eyes, return_index=True)[1]
    gallery = enrolled(codes[firsts[1:161]])
    before = gallery.threshold_for(comparisons=1)
    gallery.add(["poor"] * 300, synthetic.recapture(codes[[firsts[0]] * 300], distance=0.3))
    assert gallery.threshold_for(comparisons=1) == pytest.approx(before, abs=0.008)


@pytest.mark.parametrize("name", ["iitd-lg", "iitd-dw"])
def test_the_duplicates_in_iitd_are_the_people_enrolled_twice(data, name):
    codes, people, _ = usit(data, name)
    folders = [each.split("/")[0] for each in codes.names]
    twice = {(person[-3:], folder) for person, folder in zip(people, folders, strict=True)}
    pairs = enrolled(codes, folders).duplicates()
    assert {(pair.first, pair.second) for pair in pairs} == {(a, b) for a, b in twice if a != b}
