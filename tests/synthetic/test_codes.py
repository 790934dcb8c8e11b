import subprocess
import sys

import numpy as np
import pytest

from irisdex import InputError, Templates
from irisdex.synthetic import codes, recapture, splice

SHAPES = [(20, 512), (1, 1), (3, 7), (5, 100), (1, 5000), (64, 256)]


def scores(a, b):
    """The score of every pair, in plain NumPy."""
    signed_a, signed_b = (((2 * t.codes - 1) * t.masks).astype(np.float32) for t in (a, b))
    best = np.ones((len(a), len(b)))
    for shift in range(-a.max_shift, a.max_shift + 1):
        rolled = np.roll(signed_a, shift, -1)
        agree = np.tensordot(rolled, signed_b, ((1, 2), (1, 2)))
        overlap = np.tensordot(abs(rolled), abs(signed_b), ((1, 2), (1, 2)))
        best = np.minimum(best, 0.5 - agree / 2 / np.sqrt(overlap * rolled[0].size))
    return best


def statistics(templates):
    bits = templates.codes
    return {
        "run": 1 / (bits != np.roll(bits, 1, -1)).mean(),
        "next band": 1 - 2 * (bits[:, 2:] != bits[:, :-2]).mean(),
        "ones": bits.mean(),
    }


def test_codes_have_the_statistics_of_real_ones():
    eyes = codes(120)
    assert statistics(eyes) == pytest.approx({"run": 14.6, "next band": 0.35, "ones": 0.5}, rel=0.1)
    impostors = scores(eyes[:60], eyes[60:])
    assert impostors.mean() == pytest.approx(0.472, abs=0.003)
    assert impostors.std() == pytest.approx(0.0135, abs=0.0015)
    usable = eyes.masks.mean((0, 2))
    assert usable[0] > 0.99 and usable[-1] < 0.7 and 0.8 < usable.mean() < 0.9


def test_codes_resemble_real_log_gabor_codes(data):
    with np.load(data / "codes" / "casia-interval-lg.npz") as file:
        real = Templates.from_packed(file["codes"], file["masks"])
    assert statistics(codes(200)) == pytest.approx(statistics(real), rel=0.15)


@pytest.mark.parametrize("shape", SHAPES)
def test_codes_depend_on_the_seed_alone(shape):
    many = codes(130, shape=shape, seed=3)
    few = codes(61, shape=shape, seed=3)
    assert many.shape == shape
    assert np.array_equal(few.codes, many.codes[:61])
    assert np.array_equal(few.masks, many.masks[:61])
    bare = codes(61, shape=shape, seed=3, masks=False)
    assert bare.packed_masks is None and np.array_equal(bare.codes, few.codes)
    assert not np.array_equal(codes(61, shape=shape, seed=4).codes, few.codes)


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_recapture_has_the_distance_and_shift_asked_for(shape, masks):
    old = codes(6, shape=shape, masks=masks)
    distances, shifts = np.linspace(0, 0.5, 6), [0, 1, -1, 7, -16, 600]
    new = recapture(old, distance=distances, shift=shifts)
    for i, (distance, shift) in enumerate(zip(distances, shifts, strict=True)):
        shared = old.masks[i] & np.roll(new.masks[i], -shift, -1)
        differing = shared & (old.codes[i] != np.roll(new.codes[i], -shift, -1))
        assert differing.sum() == round(distance * shared.sum())
    assert (new.packed_masks is not None) == masks


def test_recapture_changes_bits_in_runs_near_transitions():
    old = codes(20, masks=False)
    new = recapture(old, shift=0)
    flipped = old.codes != new.codes
    edge = old.codes != np.roll(old.codes, 1, -1)
    assert flipped[edge].mean() > 1.5 * flipped.mean()
    assert flipped[np.roll(flipped, 1, -1)].mean() > 0.6
    assert statistics(new) == pytest.approx(statistics(old), rel=0.2)


def test_recapture_matches_its_own_eye_alone_and_keeps_labels():
    old = codes(12).replace(eyes="L", encoder="mine/1", max_shift=8)
    new = recapture(old)
    assert np.array_equal(scores(new, old) < 0.3, np.eye(12))
    assert (new.eyes, new.encoder, new.max_shift) == (old.eyes, "mine/1", 8)
    assert not np.array_equal(new.masks, old.masks)


def test_each_sector_of_a_splice_is_a_turned_donor():
    donors = codes(3, shape=(3, 100))
    turned = np.concatenate([np.roll(donors.codes, shift, -1) for shift in range(100)])
    turned = np.concatenate([turned, ~turned])
    spliced = splice(donors, 25)
    used = set()
    for code, mask in zip(spliced.codes, spliced.masks, strict=True):
        assert (donors.masks == mask).all((1, 2)).any()
        for start in range(0, 100, 25):
            same = (turned == code)[:, :, start : start + 25].all((1, 2))
            assert same.any()
            used.add(same.argmax())
    assert len(used) > 60 and min(used) < 300 <= max(used)


def test_none_is_a_valid_count():
    assert len(codes(0)) == len(recapture(codes(0))) == len(splice(codes(1), 0)) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: codes(-1), "count"),
        (lambda: codes(1, shape=(0, 8)), "rows"),
        (lambda: codes(1, shape=512), "shape"),
        (lambda: codes(1, seed=-1), "seed"),
        (lambda: recapture(codes(2), distance=0.6), "distance"),
        (lambda: recapture(codes(2), distance=float("nan")), "distance"),
        (lambda: recapture(codes(2), distance=[0.1] * 3), "distance"),
        (lambda: recapture(codes(2), shift=1.5), "shift"),
        (lambda: recapture(np.zeros((20, 512))), "Templates"),
        (lambda: splice(codes(0), 5), "donor"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_codes_need_no_opencv():
    program = "import sys, irisdex.synthetic as s; s.splice(s.recapture(s.codes(2)), 2)\n"
    subprocess.run([sys.executable, "-c", program + "assert 'cv2' not in sys.modules"], check=True)


def test_recapture_keeps_rows_without_iris_masked():
    eyes = codes(3)
    masks = eyes.masks
    masks[:, -2:] = False
    again = recapture(Templates(eyes.codes, masks))
    assert again.masks.any(2).tolist() == [[True] * 18 + [False] * 2] * 3
