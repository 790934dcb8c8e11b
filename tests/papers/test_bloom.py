import numpy as np
import pytest

from irisdex import InputError, Templates
from irisdex.papers import BloomTransform, dissimilarity, impostor_threshold


def plain_filters(templates, width, height, shift=0):
    """Sets of indices: one list a template."""
    rows, cols = templates.shape
    bands = -(-rows // height)
    tops = [band * (rows - height) // max(bands - 1, 1) for band in range(bands)]
    codes, masks = (np.roll(bits, shift, -1) for bits in (templates.codes, templates.masks))
    return [
        [
            {
                sum(int(code[top + a, col]) << a for a in range(height))
                for col in range(start, min(start + width, cols))
                if mask[top : top + height, col].mean() >= 1 / 3
            }
            for top in tops
            for start in range(0, cols, width)
        ]
        for code, mask in zip(codes, masks, strict=True)
    ]


def plain_score(first, second):
    both = [(a, b) for a, b in zip(first, second, strict=True) if a and b]
    return np.mean([len(a ^ b) / (len(a) + len(b)) for a, b in both]) if both else 1


def as_sets(filters):
    bits = np.unpackbits(filters.view(np.uint8), axis=-1, bitorder="little")
    return [[set(np.flatnonzero(one)) for one in template] for template in bits]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("shape", "width", "height", "shift"),
    [
        ((20, 512), 32, 10, 0),
        ((20, 64), 16, 12, -3),
        ((20, 40), 64, 16, 45),
        ((7, 33), 5, 3, 1),
        ((9, 21), 4, 7, 0),
        ((1, 1), 1, 1, 0),
    ],
)
def test_transform_and_score_equal_plain_sets(
    each_kernel, noise, shape, width, height, shift, masked
):
    templates = noise(3, shape, masked)
    expected = plain_filters(templates, width, height, shift)
    scores = [[plain_score(a, b) for b in expected] for a in expected]
    for _ in each_kernel():
        filters = BloomTransform(width, height)(templates, shift)
        assert as_sets(filters) == expected
        np.testing.assert_allclose(dissimilarity(filters, filters), scores, rtol=1e-12)


def test_halves_overlap_above_ten_rows():
    code = np.zeros((20, 4), bool)
    code[9] = True
    for height, expected in (10, [{512}, {0}]), (11, [{512}, {1}]), (12, [{512}, {2}]):
        assert as_sets(BloomTransform(4, height)(Templates(code))) == [expected]


def test_the_largest_full_filters_do_not_overflow(each_kernel):
    full = np.full((1, 1, 2**14), 2**64 - 1, np.uint64)
    for _ in each_kernel():
        assert dissimilarity(full, full >> np.uint64(32)) == pytest.approx(1 / 3)


def test_a_fully_masked_code_is_like_nothing():
    filters = BloomTransform()(Templates(np.ones((20, 512), bool), np.zeros((20, 512), bool)))
    assert dissimilarity(filters, filters) == 1


def test_threshold_is_the_best_impostor_score(noise):
    templates = noise(6, (8, 64))[[0, 0, 1, 2, 3, 3]]
    sets, labels = plain_filters(templates, 8, 4), "aabbcc"
    best = min(
        plain_score(sets[i], sets[j]) for i in range(6) for j in range(6) if labels[i] != labels[j]
    )
    assert impostor_threshold(list(labels), BloomTransform(8, 4)(templates)) == pytest.approx(best)


def test_uniform_columns_fill_as_expected(noise):
    transform = BloomTransform(64, 8)
    union = np.bitwise_or.reduce(transform(noise(4, (16, 4096))))
    assert np.bitwise_count(union).mean() / 64 == pytest.approx(
        transform.expected_fill(4), abs=0.01
    )


def test_bad_input_is_named(noise):
    filters = BloomTransform(8, 4)(noise(2, (8, 64)))
    for call, message in [
        (lambda: BloomTransform(0, 10), "width"),
        (lambda: BloomTransform(8, 21), "height"),
        (lambda: BloomTransform(8, 10)(noise(1, (8, 64))), "the codes have 8"),
        (lambda: BloomTransform(1, 20)(noise(200, (20, 512))), "limit is 8 GiB"),
        (lambda: dissimilarity(filters, filters[:, :3]), "3 filters"),
        (lambda: dissimilarity(filters, filters.astype(int)), "references must be filters"),
        (lambda: impostor_threshold(["a", "a"], filters), "2 classes"),
        (lambda: impostor_threshold(["a"], filters), "expected 2 labels"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
