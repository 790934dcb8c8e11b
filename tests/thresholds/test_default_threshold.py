import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d
from scipy.stats import norm

import irisdex
from irisdex import Gallery, Templates, synthetic

CAP = 0.42
TWICE_ENROLLED = {
    "042": "008",
    "176": "012",
    "183": "053",
    "134": "074",
    "150": "094",
    "144": "140",
}


def enrolled(templates, ids=None):
    gallery = Gallery()
    gallery.add(ids or [str(i) for i in range(len(templates))], templates)
    return gallery


def foreign(kind, count, shared=0):
    """Codes unlike ours, each kind with something that defeats a fixed threshold."""
    rng = np.random.default_rng(0)
    shape = (2, 64) if kind == "short" else (8, 256)
    noise = rng.standard_normal((count, *shape))
    masks = rng.random(noise.shape) < 0.98
    if kind == "smooth":
        noise = uniform_filter1d(noise, 16, mode="wrap")
    elif kind == "some smooth":
        noise[::4] = uniform_filter1d(noise[::4], 12, mode="wrap")
    elif kind == "doubled rows":
        noise = uniform_filter1d(noise[:, :4], 6, mode="wrap").repeat(2, axis=1)
    elif kind == "biased":
        noise += 0.45
    noise = np.where(rng.random(shape) < shared, noise[0], noise)
    return Templates(noise > 0, masks)


def impostor_scores(templates):
    half = len(templates) // 2
    return irisdex.compare(templates[:half], templates[half:]).scores


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(
    "kind", ["independent", "short", "smooth", "some smooth", "doubled rows", "biased"]
)
def test_foreign_codes_keep_the_rate(kind, size):
    codes = foreign(kind, 1600)
    threshold = enrolled(codes[:size]).threshold_for(false_match_rate=1e-4, comparisons=1)
    assert np.mean(impostor_scores(codes) <= threshold) <= 1e-4


@pytest.mark.parametrize("shape", [(3, 77), (4, 128)], ids=str)
def test_a_gallery_of_one_short_smooth_code_admits_no_stranger(shape):
    rng = np.random.default_rng(0)
    runs = (rng.random((300, shape[0], -(-shape[1] // 8))) < 0.5).repeat(8, axis=2)
    codes = Templates(runs[..., : shape[1]])
    scores = irisdex.compare(codes[:40], codes[40:]).scores
    for one, strangers in zip(codes[:40], scores, strict=True):
        gallery = Gallery()
        if gallery.enroll("one", one).stored:
            assert strangers.min() > gallery.threshold


@pytest.mark.parametrize(("shared", "size"), [(0.2, 12), (0.2, 300), (0.28, 30), (0.45, 30)])
@pytest.mark.parametrize("kind", ["independent", "doubled rows"])
def test_structure_that_all_codes_share_is_allowed_for(kind, shared, size):
    codes = foreign(kind, 1000, shared)
    scores = impostor_scores(codes)
    assert np.median(scores) < 0.41
    assert scores.min() - 0.12 < enrolled(codes[:size]).threshold < scores.min()


@pytest.mark.parametrize("kind", ["smooth", "doubled rows", "short"])
def test_it_is_close_to_the_normal_curve_of_the_measured_impostors(kind):
    codes = foreign(kind, 600)
    scores = irisdex.compare(codes[:300], codes[300:], max_shift=0).scores
    threshold = enrolled(codes).threshold_for(false_match_rate=1e-4, comparisons=1, max_shift=0)
    depth = (scores.mean() - threshold) / scores.std()
    assert norm.isf(1e-4) < depth < 1.2 * norm.isf(1e-4)


@pytest.mark.parametrize("kind", ["generated", "independent"])
def test_it_falls_with_size_shift_range_and_rate(kind):
    gallery = enrolled(synthetic.codes(300) if kind == "generated" else foreign(kind, 300))
    for option, values in {
        "comparisons": [100, 1e3, 1e6, 1e9, 1e18],
        "max_shift": [0, 1, 8, 64],
        "false_match_rate": [1e-7, 1e-8, 1e-12],
    }.items():
        thresholds = [gallery.threshold_for(**{option: value}) for value in values]
        assert np.all(np.diff(thresholds) < 0), option


def test_the_cap_and_the_floor_hold_at_any_rate():
    gallery = enrolled(Templates(np.random.default_rng(0).random((50, 64, 512)) < 0.5))
    assert gallery.threshold < CAP
    assert gallery.threshold_for(false_match_rate=1, false_identification_rate=1) == CAP
    assert gallery.threshold_for(false_match_rate=1e-300) == 0


def test_it_ignores_the_order_of_enrolment_and_the_ids():
    codes = synthetic.codes(700)
    gallery = Gallery()
    for part in np.array_split(np.random.default_rng(0).permutation(700), 5):
        gallery.add([f"person {i % 90}" for i in part], codes[part])
    assert gallery.threshold == enrolled(codes).threshold


def test_every_kernel_gives_the_same(each_kernel):
    codes = synthetic.codes(300, shape=(9, 301))
    assert len({enrolled(codes).threshold for _ in each_kernel()}) == 1


@pytest.mark.parametrize(
    ("eyes", "captures"), [(1, 20), (1, 60), (2, 2), (3, 30), (10, 9), (45, 2)]
)
def test_unlabelled_duplicates_do_not_drag_it_down(eyes, captures):
    codes = synthetic.codes(eyes * captures)
    repeats = synthetic.recapture(codes[np.arange(len(codes)) % eyes], distance=0.15)
    assert enrolled(repeats).threshold > enrolled(codes[:eyes]).threshold - 0.015


def test_one_two_or_three_people_get_a_sensible_threshold():
    codes = synthetic.codes(200)
    settled = enrolled(codes[:100]).threshold
    for size, tolerance in [(1, 0.03), (2, 0.015), (3, 0.01)]:
        thresholds = [enrolled(codes[i : i + size]).threshold for i in range(0, 180, 3)]
        assert abs(np.median(thresholds) - settled) < tolerance
        assert max(thresholds) < settled + 0.03


@pytest.mark.parametrize("shape", [(1, 1), (1, 8), (3, 7), (300, 1), (5, 77), (256, 4096)])
def test_any_shape_gets_one_that_independent_bits_allow(shape):
    codes = Templates(np.random.default_rng(0).random((33, *shape)) < 0.5)
    limit = 0.5 - norm.isf(1e-6) * 0.5 / np.sqrt(shape[0] * shape[1])
    assert 0 <= enrolled(codes).threshold <= max(limit, 0)


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("name", ["iitd-lg", "iitd-dw", "casia-interval-lg", "casia-interval-dw"])
def test_real_strangers_are_turned_away_and_members_found(data, name, masked):
    codes = irisdex.load(data / "codes" / f"{name}.npz")
    aliases = TWICE_ENROLLED if "iitd" in name else {}
    parts = [name.split("/") for name in codes.names]
    eyes = np.array([f"{aliases.get(person, person)}/{eye}" for person, eye, _ in parts])
    firsts = np.unique(eyes, return_index=True)[1][::2]
    codes = codes if masked else codes.without_masks()
    gallery = Gallery()
    gallery.enroll(eyes[firsts], codes[firsts])
    others = np.setdiff1d(np.arange(len(codes)), firsts)
    results = gallery.identify(codes[others], k=None)
    found = [[] if i in results.errors else results[i] for i in range(len(others))]
    assert all(m.id == eye for eye, ms in zip(eyes[others], found, strict=True) for m in ms)
    members = np.isin(eyes[others], eyes[firsts]).sum()
    assert sum(map(bool, found)) >= (0.97 if masked else 0.85) * members


@pytest.mark.parametrize("name", ["iitd-lg", "iitd-dw"])
def test_duplicates_in_iitd_are_the_six_people_enrolled_twice(data, name):
    codes = irisdex.load(data / "codes" / f"{name}.npz")
    pairs = enrolled(codes, [name.split("/")[0] for name in codes.names]).duplicates()
    assert {(pair.second, pair.first) for pair in pairs} == set(TWICE_ENROLLED.items())
