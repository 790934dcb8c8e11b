import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import irisdex
from irisdex import Templates, synthetic

COUNT = 50


def reasons(templates):
    found = irisdex.flaws(templates)
    return [found.get(at) for at in range(len(templates))]


def sector_masks(shape, hidden, count=COUNT):
    start = np.random.default_rng(1).integers(shape[1], size=(count, 1, 1))
    usable = (np.arange(shape[1]) - start) % shape[1] >= hidden * shape[1]
    return np.broadcast_to(usable, (count, *shape))


def degenerate(kind, shape):
    rng = np.random.default_rng(0)
    rows, cols = shape
    y, x = np.ogrid[:rows, :cols]

    def coins(chance, *size):
        return rng.random((COUNT, *size)) < chance

    makers = {
        "zeros": lambda: False,
        "ones": lambda: True,
        "nearly zeros": lambda: coins(0.1, rows, cols),
        "nearly ones": lambda: coins(0.85, rows, cols),
        "constant rows": lambda: coins(0.5, rows, 1),
        "noisy constant rows": lambda: (y % 2 == 0) ^ coins(0.05, rows, cols),
        "two halves": lambda: x < cols // 2,
        "chequers": lambda: (x + y) % 2 == 0,
        "stripes": lambda: x // rng.integers(1, cols // 8, (COUNT, 1, 1)) % 2 == 0,
        "slanted stripes": lambda: (x + 3 * y) // 9 % 2 == 0,
        "one row": lambda: coins(0.5, 1, cols),
        "one noisy row": lambda: coins(0.5, 1, cols) ^ coins(0.05, rows, cols),
        "two rows in turn": lambda: np.tile(coins(0.5, 2, cols), (rows // 2, 1)),
        "half the rows blank": lambda: coins(0.5, rows, cols) & (y >= rows // 2),
    }
    return np.broadcast_to(makers[kind](), (COUNT, *shape))


KINDS = [
    "zeros", "ones", "nearly zeros", "nearly ones", "constant rows", "noisy constant rows",
    "two halves", "chequers", "stripes", "slanted stripes", "one row", "one noisy row",
    "two rows in turn", "half the rows blank",
]  # fmt: skip


@pytest.mark.parametrize("shape", [(20, 512), (20, 240), (64, 256), (18, 333)])
@pytest.mark.parametrize("kind", KINDS)
def test_degenerate_codes_are_refused(kind, shape):
    codes = degenerate(kind, shape)
    assert all(reasons(Templates(codes)))
    assert all(reasons(Templates(codes, sector_masks(shape, 0.2))))


@pytest.mark.parametrize("shape", [(20, 512), (8, 256), (2, 64)])
@pytest.mark.parametrize("hidden", [0, 0.6, 0.85])
def test_patterned_codes_that_pass_do_not_match_one_another(shape, hidden):
    rng = np.random.default_rng(0)
    model = irisdex.ImpostorModel.fit(Templates(rng.random((100, *shape)) < 0.5))
    masks = np.broadcast_to(np.arange(shape[1]) >= hidden * shape[1], (COUNT, *shape))
    tried = 0
    for kind in KINDS:
        codes = Templates(degenerate(kind, shape) ^ (rng.random(masks.shape) < 0.15), masks)
        passed = codes[np.setdiff1d(np.arange(COUNT), list(irisdex.flaws(codes)))]
        assert np.triu(model.strengths(passed, passed), 1).max(initial=0) < 6.5, kind
        tried += len(passed)
    assert tried > COUNT


def test_a_flat_texture_under_a_real_filter_is_refused():
    """A lid's edge and some shading, the same at every radius, with a little sensor noise."""
    rng = np.random.default_rng(0)
    edges = np.cumsum(rng.standard_normal((COUNT, 1, 512)), axis=-1)
    signals = edges + 0.5 * rng.standard_normal((COUNT, 10, 512))
    gain = np.zeros(512)
    gain[1:256] = np.exp(-0.5 * (np.log(np.arange(1, 256) * 36 / 512) / np.log(0.5)) ** 2)
    response = np.fft.ifft(np.fft.fft(signals) * gain)
    codes = np.stack([response.real, response.imag], axis=2).reshape(COUNT, 20, 512) > 0
    assert all("rows are nearly identical" in reason for reason in reasons(Templates(codes)))


@pytest.mark.parametrize(("usable", "refused"), [(0, True), (1024, True), (1025, False)])
def test_more_than_a_tenth_must_be_usable(usable, refused):
    mask = np.random.default_rng(0).permutation(10240).reshape(20, 512) < usable
    [reason] = reasons(Templates(synthetic.codes(1).codes[0], mask))
    assert "masked" in reason if refused else reason is None


@pytest.mark.parametrize("shape", [(1, 8), (3, 7), (4, 8), (2, 33), (5, 77), (1, 2048), (999, 1)])
def test_random_codes_of_any_shape_are_accepted(shape):
    rng = np.random.default_rng(0)
    codes, masks = rng.random((2, 2000, *shape)) < np.reshape([0.5, 0.8], (2, 1, 1, 1))
    assert not any(reasons(Templates(codes)))
    assert not any(reasons(Templates(codes, masks)))


@pytest.mark.parametrize("shape", [(20, 512), (20, 240), (64, 256)])
def test_honest_codes_are_accepted_under_heavy_occlusion(shape):
    codes = synthetic.codes(1000, shape=shape).codes
    assert not any(reasons(Templates(codes, sector_masks(shape, 0.7, len(codes)))))


def test_smooth_and_somewhat_biased_codes_are_accepted():
    noise = np.random.default_rng(0).standard_normal((300, 20, 512))
    assert not any(reasons(Templates(gaussian_filter(noise, (0, 1, 10), mode="wrap") > 0)))
    assert not any(reasons(Templates(noise > 0.5)))


@pytest.mark.parametrize("shape", [(20, 512), (9, 75)])
def test_bits_under_the_mask_do_not_matter(shape):
    honest, masks = synthetic.codes(COUNT, shape=shape).codes, sector_masks(shape, 0.6)
    assert not any(reasons(Templates(honest & masks, masks)))
    assert all(reasons(Templates(honest & ~masks, masks)))


@pytest.mark.parametrize("shape", [(20, 512), (7, 131), (40, 1000)])
def test_kernels_agree_at_the_limits(each_kernel, shape):
    rng = np.random.default_rng(0)
    noise = rng.random((400, *shape)) < np.linspace(0, 0.5, 400)[:, None, None]
    plain = np.concatenate([degenerate(kind, shape) for kind in KINDS[:8]])
    templates = Templates(rng.permutation(plain) ^ noise, rng.random(noise.shape) < 0.8)
    [verdicts] = {tuple(reasons(templates)) for _ in each_kernel()}
    assert 50 < verdicts.count(None) < 350


@pytest.mark.parametrize("name", ["iitd-lg", "iitd-dw", "casia-interval-lg", "casia-interval-dw"])
def test_real_codes_are_accepted(data, name):
    assert not any(reasons(irisdex.load(data / "codes" / f"{name}.npz")))


def test_a_real_code_that_is_mostly_eyelid_is_refused_without_its_mask(data):
    codes = irisdex.load(data / "codes" / "iitd-dw.npz").without_masks()
    refused = [name for name, reason in zip(codes.names, reasons(codes), strict=True) if reason]
    assert refused == ["087/L/01_L"]
