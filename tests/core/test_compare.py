import numpy as np
import pytest

import irisdex
from irisdex import Templates, compare

SHAPES = [
    (1, 1),
    (1, 8),
    (3, 7),
    (5, 1),
    (2, 64),
    (7, 73),
    (1, 1031),
    (20, 480),
    (20, 512),
    (40, 900),
]


def random_templates(rng, count, shape, masked):
    size = (count, *shape)
    masks = rng.random(size) < rng.random((count, 1, 1)) * 1.2 if masked else None
    return Templates(rng.random(size) < 0.5, masks)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("masked", [(0, 0), (0, 1), (1, 0), (1, 1)], ids=str)
def test_every_kernel_gives_the_defined_score(shape, masked, each_kernel, numpy_compare):
    rng = np.random.default_rng([*shape, *masked])
    for counts, normalise in [((2, 11), True), ((9, 2), False)]:
        a, b = (random_templates(rng, n, shape, m) for n, m in zip(counts, masked, strict=True))
        max_shift = int(rng.integers(0, 10))
        scores, shifts = numpy_compare(a, b, max_shift, normalise)
        for _ in each_kernel():
            got = compare(a, b, max_shift, normalise)
            np.testing.assert_allclose(got.scores, scores, rtol=0, atol=1e-15)
            np.testing.assert_array_equal(got.shifts, shifts)


def test_counts_do_not_overflow_when_every_bit_differs(each_kernel):
    ones = np.ones((64, 4096), bool)
    for _ in each_kernel():
        got = compare(Templates(ones, ones), Templates(~ones, ones), 1)
        assert (got.differing.item(), got.overlaps.item(), got.scores.item()) == (2**18, 2**18, 1)


def test_shift_is_the_roll_that_aligns_the_probe():
    code = np.random.default_rng(0).random((20, 512)) < 0.5
    rolled = Templates([np.roll(code, s, axis=-1) for s in (-16, 5, 17)])
    got = compare(Templates(code), rolled)
    assert got.shifts[0, :2].tolist() == [-16, 5]
    assert got.scores[0, :2].tolist() == [0, 0]
    assert got.scores[0, 2] > 0.45
    assert compare(Templates(code, max_shift=17), rolled).scores[0, 2] == 0


def test_templates_with_no_common_bit_score_one_half():
    left = np.tile(np.arange(64) < 20, (4, 1))
    for normalise in (True, False):
        got = compare(Templates(left, left), Templates(left, np.roll(left, 32, 1)), 2, normalise)
        assert (got.scores.item(), got.distances.item(), got.overlaps.item()) == (0.5, 0.5, 0)


def test_unaligned_buffers_and_padding_bits_change_nothing():
    rng = np.random.default_rng(1)
    clean = random_templates(rng, 9, (3, 7), masked=False)
    dirty = np.zeros(9 * 3 + 1, np.uint8)[1:].reshape(9, 3)
    dirty[:] = clean.packed_codes | np.uint8([0, 0, 7])
    got = compare(Templates.from_packed(dirty, shape=(3, 7)), clean)
    np.testing.assert_array_equal(got.scores, compare(clean, clean).scores)


def test_threads_change_nothing():
    many = random_templates(np.random.default_rng(2), 5000, (4, 128), masked=True)
    one, three = (compare(many[:40], many, threads=n) for n in (1, 3))
    np.testing.assert_array_equal(one.scores, three.scores)
    np.testing.assert_array_equal(compare(many, many[:40]).scores, one.scores.T)


def test_empty_batches_give_empty_tables():
    some = Templates(np.ones((3, 2, 8)))
    assert compare(some[:0], some).scores.shape == (0, 3)
    assert compare(some, some[:0]).scores.shape == (3, 0)


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (Templates(np.ones((2, 9)), encoder="a"), {}, r"shape \(2, 9\), got \(2, 8\)"),
        (Templates(np.ones((2, 8)), encoder="b"), {}, "encoder 'b', got encoder 'a'"),
        (np.ones((2, 8)), {}, "must be irisdex.Templates, got ndarray"),
        (Templates(np.ones((2, 8))), {"max_shift": -1}, "max_shift must be a whole number"),
        (Templates(np.ones((2, 8))), {"max_shift": 1.5}, "got 1.5"),
        (Templates(np.ones((2, 8))), {"threads": 0}, "threads must be"),
    ],
)
def test_wrong_arguments_say_what_was_expected(other, options, message):
    with pytest.raises(irisdex.IrisdexError, match=message):
        compare(Templates(np.ones((2, 8)), encoder="a"), other, **options)
