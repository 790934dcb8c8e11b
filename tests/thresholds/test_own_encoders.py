"""irisdex's own encoders have calibrated models. bench/calibrate.py checks them on real eyes."""

import pickle

import numpy as np
import pytest

import irisdex
from irisdex import ImpostorModel, InputError, Templates, synthetic
from irisdex.encoder import ENCODERS

from .kinds import enrolled

EYES = 48


@pytest.fixture(scope="module")
def images():
    return [synthetic.eye_image(identity) for identity in range(EYES)]


@pytest.fixture(scope="module", params=ENCODERS)
def codes(request, images):
    return Templates.concatenate(irisdex.encode(image, request.param) for image in images)


def impostors(table):
    return table[np.triu_indices(len(table), 1)]


def test_a_gallery_of_one_behaves_as_a_large_one(codes):
    whole = ImpostorModel.fit(codes)
    for one in codes[:10]:
        alone = ImpostorModel.fit(one)
        assert alone.threshold(1e-10) == whole.threshold(1e-10)
        assert np.array_equal(alone.strengths(codes, one), whole.strengths(codes, one))


def test_poor_captures_do_not_move_the_threshold(codes):
    gallery = enrolled(codes)
    before = gallery.threshold_for(false_match_rate=1e-10)
    gallery.add(["poor"] * 100, synthetic.recapture(codes[[0] * 100], distance=0.3))
    assert gallery.threshold_for(false_match_rate=1e-10) == before


@pytest.mark.parametrize("max_shift", [0, None, 40])
def test_strengths_and_quantiles_are_about_right_in_the_bulk(codes, max_shift):
    model = ImpostorModel.fit(codes)
    strengths = impostors(model.strengths(codes, codes, max_shift=max_shift))
    scores = impostors(irisdex.compare(codes, codes, max_shift).scores)
    least = 0.005 if max_shift == 0 else 0.02  # one shift counts as several tries
    assert least < np.mean(strengths >= 1) <= 0.1
    assert 0.03 < np.mean(scores <= model.quantile(0.1, max_shift=max_shift)) < 0.3


def test_a_pair_has_one_strength_in_either_order(codes):
    strengths = ImpostorModel.fit(codes).strengths(codes, codes)
    assert np.array_equal(strengths, strengths.T)


def test_a_pair_at_the_threshold_is_ordinarily_strong_enough(codes):
    model = ImpostorModel.fit(codes)
    many = codes[np.arange(10 * EYES) % EYES]
    again = synthetic.recapture(many, distance=np.linspace(0.25, 0.42, len(many)))
    mates = np.arange(len(many)), np.arange(len(many)) % EYES
    scores = irisdex.compare(again, codes).scores[mates]
    strengths = model.strengths(again, codes)[mates]
    below = scores <= model.threshold(1e-10)
    assert 0 < below.mean() < 1
    assert np.mean(strengths[below] >= 10) > 0.95


@pytest.mark.parametrize(
    ("encoder", "usual", "strict"),
    [
        ("irisdex-phase-1", 0.403, 0.374),
        ("irisdex-log-gabor-1", 0.355, 0.311),
        ("irisdex-wavelet-1", 0.403, 0.374),
    ],
)
def test_the_first_encoders_keep_the_margin_of_release_0_1(images, encoder, usual, strict):
    one = irisdex.encode(images[0], encoder)
    gallery = enrolled(one)
    thresholds = gallery.threshold, gallery.threshold_for(false_match_rate=1e-10)
    assert thresholds == pytest.approx((usual, strict), abs=0.0015)

    probes = synthetic.recapture(one[[0] * 100], distance=np.linspace(0.3, 0.44, 100))
    results, scores = gallery.identify(probes), irisdex.compare(probes, one).scores[:, 0]
    above = np.flatnonzero(scores > gallery.threshold + 1e-4)
    assert any(results)
    assert not any(results[at] for at in above)
    assert any(results.possible[at] for at in above)


@pytest.mark.parametrize("stripped", [1, 4, EYES // 2])
def test_codes_stripped_of_their_masks_match_no_stranger(codes, stripped):
    members, strangers = codes[: EYES // 2], codes[EYES // 2 :].without_masks()
    gallery = enrolled(
        Templates.concatenate([members[:stripped].without_masks(), members[stripped:]])
    )
    assert not any(gallery.identify(strangers))
    assert not any(gallery.identify(strangers, threshold=gallery.threshold))


def test_codes_that_no_eye_gave_are_not_trusted_for_their_name(codes):
    rows, cols = codes.shape
    runs = np.random.default_rng(0).random((300, rows // 2, cols // 16)) < 0.5
    bits = runs.repeat(2, axis=1).repeat(16, axis=2)
    smooth = Templates(bits, np.broadcast_to(codes.masks[0], bits.shape), encoder=codes.encoder)
    smooth = smooth[np.setdiff1d(np.arange(300), list(irisdex.flaws(smooth)))]
    gallery = enrolled(smooth[:100])
    assert not any(gallery.identify(smooth[100:]))
    assert not any(gallery.identify(smooth[100:], threshold=gallery.threshold))


def test_a_model_is_the_gallerys_and_can_be_pickled(codes):
    gallery = enrolled(codes.replace(max_shift=40))
    model = pickle.loads(pickle.dumps(gallery.model()))
    assert model.threshold(1e-12) == gallery.threshold_for(false_match_rate=1e-12)


def test_a_model_refuses_other_codes_and_bad_rates(codes):
    model = ImpostorModel.fit(codes)
    unnamed = codes.replace(encoder=None)
    with pytest.raises(InputError, match="another encoder"):
        model.strengths(unnamed, unnamed)
    with pytest.raises(InputError, match="must be above 0"):
        model.threshold(0)
    with pytest.raises(InputError, match="one a template"):
        ImpostorModel.fit(codes, ["ada"])
