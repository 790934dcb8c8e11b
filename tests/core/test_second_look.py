"""The second look, against its definition in plain NumPy and on pairs made to need it."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

import irisdex
from irisdex import Gallery, ImpostorModel, Templates, synthetic

# Depths, chance of a slip in depth, weights of the two bands, and strangers' correlation in them.
GEOMETRIES = {
    "irisdex-phase-2": (20, 0.05, [(1, 0.45), (0.45, 1)], 0.3),
    "irisdex-phase-1": (10, 0.03, [(1, 1)], 0.5),
    "irisdex-log-gabor-1": (10, 0.03, [(1, 1)], 0.88),
    "irisdex-wavelet-1": (10, 0.03, [(1, 0.45), (0.45, 1)], 0.45),
}
LAGS = {0: 1, 1: 2, 2: 2, 3: 2, 4: 3, 6: 4, 8: 5, 11: 7, 15: 9}
EYES = 8


@pytest.fixture(scope="module", params=GEOMETRIES)
def eyes(request):
    images = (synthetic.eye_image(identity) for identity in range(EYES))
    return Templates.concatenate(irisdex.encode(image, request.param) for image in images)


def signs(template, depths, shift=0):
    """(depth, band, column): +1 or -1 for a usable bit, and 0 for a hidden one."""
    values = np.roll((2 * template.codes[0] - 1) * template.masks[0], shift, axis=1)
    return values[: 2 * depths, :: template.shape[1] // 256].reshape(depths, 2, 256)


def products(fixed, moved, angle, depth):
    padded = np.pad(fixed, ((1, 1), (0, 0), (0, 0)))
    return padded[1 + depth : len(padded) - 1 + depth] * np.roll(moved, -angle, axis=-1)


def redundancy(fixed, moved):
    def both(angle, depth):
        one, other = (products(x, x, angle, depth).sum((0, 2)) for x in (fixed, moved))
        return one * other

    total = sum(weight * both(lag, depth) for lag, weight in LAGS.items() for depth in (-1, 0, 1))
    return np.maximum(total / both(0, 0), 1)


def numpy_agreement(probe, stored, shift):
    depths, step, weights, correlation = GEOMETRIES[probe.encoder]
    if probe.packed_codes.tobytes() < stored.packed_codes.tobytes():
        probe, stored, shift = stored, probe, -shift
    fixed, moved = signs(stored, depths), signs(probe, depths, shift)
    slips = [(depth, angle) for depth in (-1, 0, 1) for angle in range(-4, 5)]
    cells = np.array([products(fixed, moved, angle, depth) for depth, angle in slips])
    cells = cells.reshape(len(slips), depths, 2, 16, 16)
    leads, overlaps = (x.sum((1, 4)) for x in (cells, np.abs(cells)))  # (slip, band, sector)
    deviations = np.sqrt(redundancy(fixed, np.roll(moved, 4, axis=-1)) * overlaps.max(0).sum(1))

    turns = 0.6 * np.eye(9) + 0.2 * (np.eye(9, k=1) + np.eye(9, k=-1))
    dips = np.array([[0.82, step, 0], [0.18, 1 - 2 * step, 0.18], [0, step, 0.82]])
    start = np.repeat([step, 0.18, step], 9) / (0.18 + 2 * step)
    means = []
    for first, second in weights:
        size = np.sqrt(first**2 + second**2 + 2 * correlation * first * second)
        z = np.einsum("b,abs->sa", np.array([first, second]) / size / deviations, leads)
        paths = start
        for factors in np.exp(7 * np.roll(z, -12, axis=0)):
            paths = np.kron(dips, turns) @ paths * factors
        rigid = np.exp(7 * z[:, 9:18].sum(axis=0))
        means.append((0.7 * paths.sum() + 0.3 * rigid.sum()) / 17)
    return (logsumexp(np.log(means)) - np.log(len(means))) / 7


def mate(eyes, which, share, sway=0, dip=0, shift=0):
    """A stranger's code with a share of this eye's, whose sectors sway and dip out of place."""
    rows, cols = 2 * GEOMETRIES[eyes.encoder][0], eyes.shape[1]
    own, stranger = eyes[which], eyes[(which + 1) % EYES]
    wave = np.sin(np.arange(cols) * 2 * np.pi / cols)
    columns = (np.arange(cols) + np.rint(sway * wave * cols / 256).astype(int) + shift) % cols
    depths = np.arange(rows)[:, None] + 2 * np.rint(dip * wave).astype(int)
    taken = np.random.default_rng(which).random((rows // 2, 32)) < share
    taken = taken.repeat(2, axis=0).repeat(cols // 32, axis=1) & (depths >= 0) & (depths < rows)
    codes, masks = stranger.codes[0], stranger.masks[0]
    for ours, theirs in ((codes, own.codes[0]), (masks, own.masks[0])):
        ours[:rows] = np.where(taken, theirs[depths.clip(0, rows - 1), columns], ours[:rows])
    return Templates(codes, masks, encoder=eyes.encoder)


def match(probe, stored, **options):
    return irisdex.verify(probe, stored, **options).match


def score_strength(probe, stored):
    return ImpostorModel.fit(stored).strengths(probe, stored)[0, 0]


def test_strength_follows_the_agreement_as_defined(eyes):
    agreements, strengths = [], []
    for which in range(EYES):
        for share in (0.2, 0.25, 0.3, 0.35, 0.4, 0.5):
            probe = mate(eyes, which, share, sway=2, dip=which % 2, shift=which - 3)
            found = match(probe, eyes[which])
            if 4 < found.strength < 10:
                agreements.append(numpy_agreement(probe, eyes[which], found.shift))
                strengths.append(found.strength)
    assert len(strengths) >= 6
    z = norm.isf(10.0 ** -np.array(strengths))
    line = np.polynomial.Polynomial.fit(z, agreements, 1)
    assert line(z) == pytest.approx(agreements, abs=0.02)
    assert 6.3 < line(norm.isf(1e-10)) < 7.2


def test_neither_order_nor_kernel_changes_a_strength(eyes, each_kernel):
    pairs = [(mate(eyes, which, 0.6, 2, 1, which - 3), eyes[which]) for which in range(EYES)]
    expected = [match(*pair).strength for pair in pairs]
    assert min(expected) > 3
    for _ in each_kernel():
        assert [match(*pair).strength for pair in pairs] == expected
        assert [match(*pair[::-1]).strength for pair in pairs] == expected


def test_sectors_out_of_place_are_forgiven(eyes):
    pairs = [(mate(eyes, which, 0.8, sway=3.4), eyes[which]) for which in range(EYES)]
    gains = [match(*pair).strength / score_strength(*pair) for pair in pairs]
    assert np.median(gains) > 1.5


def test_equal_codes_are_as_strong_as_any(eyes):
    assert 100 < match(eyes[0], eyes[0]).strength <= 300


def test_a_wider_range_of_shifts_costs_strength(eyes):
    probe = mate(eyes, 0, 0.7, sway=3)
    usual, wide = (match(probe, eyes[0], max_shift=n * eyes.max_shift) for n in (1, 10))
    assert usual.strength - wide.strength == pytest.approx(1, abs=0.05)


def test_codes_without_masks_or_of_other_encoders_get_none(eyes):
    probe = mate(eyes, 0, 0.8, sway=3.4)
    for change in (Templates.without_masks, lambda each: each.replace(encoder="another")):
        pair = change(probe), change(eyes[0])
        model = ImpostorModel.fit(pair[1])
        by_score = model.strengths(*pair)[0, 0]
        assert match(*pair, model=model).strength <= by_score + 0.001


def test_a_pair_at_the_threshold_matches(eyes):
    gallery = Gallery()
    gallery.add(list(map(str, range(EYES))), eyes)
    probes = [mate(eyes, n, share) for n in range(EYES) for share in np.arange(0.15, 0.5, 0.02)]
    probes = Templates.concatenate(probes)
    by_score = gallery.identify(probes, threshold=gallery.threshold)
    for scored, decided in zip(by_score, gallery.identify(probes), strict=True):
        assert {each.id for each in scored} <= {each.id for each in decided}


def test_the_glance_keeps_what_the_second_look_would_match(eyes):
    gallery = Gallery()
    gallery.add(list(map(str, range(EYES))), eyes)
    probes = [mate(eyes, n, share, 2) for n in range(EYES) for share in np.arange(0.4, 0.8, 0.05)]
    exact, cascade = (
        gallery.identify(Templates.concatenate(probes), method=method, false_match_rate=1e-10)
        for method in ("exact", "cascade")
    )
    assert sum(map(len, cascade)) >= 0.97 * sum(map(len, exact)) > 0
