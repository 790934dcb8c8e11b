import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from irisdex import InputError, Templates


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 5), st.integers(1, 9), st.integers(1, 70))
def test_packed_and_plain_bits_give_the_same_templates(count, rows, cols):
    codes, masks = np.random.default_rng(cols).random((2, count, rows, cols)) < 0.5
    packed = (np.packbits(bits.reshape(count, rows * cols), axis=1) for bits in (codes, masks))
    for made in (Templates(codes, masks), Templates.from_packed(*packed, shape=(rows, cols))):
        assert (len(made), made.shape, made.max_shift) == (count, (rows, cols), -(-cols // 32))
        assert made.codes.dtype == made.masks.dtype == bool
        assert np.array_equal(made.codes, codes)
        assert np.array_equal(made.masks, masks)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("order", "CF")
def test_one_matrix_of_any_number_type_is_one_template(dtype, order):
    code = np.eye(3, 11, dtype=dtype, order=order)
    made = Templates(code)
    assert np.array_equal(made.codes, [code])
    assert made.masks.all()


def test_labels_follow_selection_joining_and_pickling():
    codes = np.random.default_rng(0).random((4, 2, 8)) < 0.5
    labels = {
        "eyes": ["left", "R", None, "l"],
        "names": list("abcd"),
        "quality": {"q": [1, 2, 3, 4]},
    }
    made = Templates(codes, ~codes, encoder="e", max_shift=3, **labels)
    joined = Templates.concatenate([made[-1], made[1:3].without_masks(), made[np.arange(4) == 0]])
    joined = pickle.loads(pickle.dumps(joined))
    assert np.array_equal(joined.codes, codes[[3, 1, 2, 0]])
    assert np.array_equal(joined.masks[[0, 3]], ~codes[[3, 0]])
    assert joined.masks[1:3].all()
    assert (joined.eyes, joined.names) == (("L", "R", None, "L"), tuple("dbca"))
    assert (joined.encoder, joined.max_shift, joined.quality["q"].tolist()) == (
        "e",
        3,
        [4, 2, 3, 1],
    )
    assert len(made[[]]) == 0


ONE = np.ones((2, 8))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Templates(ONE * 255), "only 0 and 1, got 255"),
        (lambda: Templates(ONE * np.nan), "only 0 and 1, got nan"),
        (lambda: Templates([["1"]]), "got dtype <U1"),
        (lambda: Templates(None), "got dtype object"),
        (lambda: Templates(ONE[0]), r"\(n, rows, cols\) or \(rows, cols\), got \(8,\)"),
        (lambda: Templates([[1, 0], [1]]), "rectangular"),
        (lambda: Templates(np.ones((2, 0))), "cols must be"),
        (lambda: Templates(np.ones((1025, 1024), bool)), "at most 1048576 bits"),
        (lambda: Templates(np.ma.array(ONE)), "plain array"),
        (lambda: Templates(ONE, ONE.T), "shape of the codes"),
        (lambda: Templates(ONE, eyes="up"), "got 'up'"),
        (lambda: Templates(ONE, eyes=["L", "R"]), "expected 1 eyes"),
        (lambda: Templates(ONE, encoder=3), "encoder must be a name"),
        (lambda: Templates(ONE, max_shift=True), "max_shift must be"),
        (lambda: Templates(ONE)[1], "cannot take 1 from 1"),
        (lambda: Templates.from_packed(ONE), "dtype uint8, got float64"),
        (lambda: Templates.from_packed(ONE.astype("u1")), r"shape \(n, 1280\), got \(2, 8\)"),
        (lambda: Templates.from_packed(b"ab", b"a", (2, 8)), r"masks .* \(n, 2\)"),
        (lambda: Templates.from_packed(b"ab", shape=16), r"must be \(rows, cols\)"),
        (lambda: Templates.concatenate([Templates(ONE), Templates(ONE.T)]), "of shape"),
    ],
)
def test_wrong_input_says_what_was_expected(make, message):
    with pytest.raises(InputError, match=message):
        make()
