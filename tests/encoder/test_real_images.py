"""A slice of the accuracy benchmark, and other makers' sample images."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import irisdex
from irisdex import NoIrisError, encode

REAL_EYES = str(Path(__file__).parents[2] / "bench/real_eyes.py")


@pytest.mark.parametrize("folder", ["iitd", "casia-interval", "casia-lamp"])
def test_genuine_and_impostor_scores_are_apart(data, folder):
    tuning = runpy.run_path(REAL_EYES)["images"](folder, "tuning")
    eyes = sorted({image.path.parent for image in tuning if image.path.parent.name == "L"})[-20:]
    paths = [path for eye in eyes for path in sorted(eye.iterdir())[::2][:4]]
    templates = irisdex.Templates.concatenate(map(encode, paths))
    scores = irisdex.compare(templates, templates).scores
    same = np.array([[a.parent == b.parent for b in paths] for a in paths])
    assert scores[same].max() < 0.41 < scores[~same].min()


@pytest.mark.parametrize("name", ["enrollment8", "search3"])
def test_nist_images_without_an_eye_are_refused(data, name):
    with pytest.raises(NoIrisError, match="no iris found"):
        encode(data / f"formats/irex/{name}.png")


def test_nist_eyes_are_encoded_and_the_one_at_the_edge_is_found(data):
    names = [f"enrollment{n}" for n in range(8)] + ["search1", "search4"]
    eyes = irisdex.Templates.concatenate(encode(data / f"formats/irex/{n}.png") for n in names)
    scores = irisdex.compare(encode(data / "formats/irex/search0.png"), eyes).scores[0]
    assert scores[7] < 0.25
    assert np.delete(scores, 7).min() > 0.41


def test_a_record_of_two_eyes_gives_two_labelled_templates(data):
    both = encode(data / "formats/iso/derived_2011_two_eyes.iso")
    assert sorted(both.eyes) == ["L", "R"]
    for side in ("left", "right"):
        alone = encode(data / f"formats/iso/mosip_2011_{side}.iso")
        assert np.array_equal(both[both.eyes.index(alone.eyes[0])].codes, alone.codes)


def test_a_dark_corner_of_an_eye_is_not_taken_for_the_other_eye(data):
    assert len(encode(data / "mmu2/027/R/270202.png")) == 1
