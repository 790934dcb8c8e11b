import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import roc_curve, top_k_accuracy_score

from irisdex import InputError
from irisdex.evaluation import (
    ErrorCurve,
    equal_error_rate,
    fnmr_at_fmr,
    mate_ranks,
    rank_rate,
    split_pairs,
)


@pytest.mark.parametrize("digits", [2, 12], ids=["tied", "distinct"])
@pytest.mark.parametrize("seed", range(5))
def test_rates_agree_with_scikit_learn(seed, digits):
    rng = np.random.default_rng(seed)
    genuine = rng.normal(0.33, 0.06, 300).round(digits)
    impostor = rng.normal(0.46, 0.02, 4000).round(digits)
    truth = np.r_[np.ones(300), np.zeros(4000)]
    fpr, tpr, cuts = roc_curve(truth, -np.r_[genuine, impostor], drop_intermediate=False)

    curve = ErrorCurve.from_scores(genuine, impostor)
    assert np.array_equal(curve.thresholds, -cuts[1:])
    assert np.allclose(curve.false_positive, fpr[1:])
    assert np.allclose(curve.false_negative, 1 - tpr[1:])
    crossing = brentq(lambda x: 1 - x - np.interp(x, fpr, tpr), 0, 1)
    assert equal_error_rate(genuine, impostor) == pytest.approx(crossing, abs=1e-9)
    for fmr in (0, 1e-3, 0.01, 0.5, 1):
        assert fnmr_at_fmr(genuine, impostor, fmr) == pytest.approx(1 - tpr[fpr <= fmr].max())


def test_ranks_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probes, references = rng.integers(12, size=200), rng.permutation(36) % 12
    scores = rng.random((200, 36)) - 0.2 * (probes[:, None] == references)
    by_class = np.stack([scores[:, references == label].min(1) for label in range(12)], 1)
    ranks = mate_ranks(scores, probes.astype(str), references.astype(str))
    for k in (1, 2, 5):
        assert rank_rate(ranks, k) == pytest.approx(top_k_accuracy_score(probes, -by_class, k=k))


def test_a_tie_counts_against_the_mate():
    assert mate_ranks([[0.5, 0.5, 0.5]], ["a"], ["a", "b", "c"]).tolist() == [3]


@pytest.mark.parametrize(
    ("genuine", "impostor", "rate"),
    [([0.1, 0.2], [0.4, 0.5], 0), ([0.4, 0.5], [0.1, 0.2], 1), ([0.3], [0.3], 0.5)],
)
def test_extreme_equal_error_rates(genuine, impostor, rate):
    assert equal_error_rate(genuine, impostor) == rate


def test_a_score_on_the_threshold_matches():
    curve = ErrorCurve.from_scores([0.2, 0.3], [0.1, 0.3, 0.4, 0.5])
    assert curve.at_threshold(0.3) == (0.3, 0.5, 0)
    assert curve.at_threshold(0.05) == (0.05, 0, 1)
    assert curve.at_false_positive(0.25) == (0.2, 0.25, 0.5)
    assert curve.at_false_positive(0.1) == (-np.inf, 0, 1)


def test_each_pair_counts_once():
    genuine, impostor = split_pairs([[0, 1, 2], [1, 0, 3], [2, 3, 0]], ["a", "b", "a"])
    assert (genuine.tolist(), impostor.tolist()) == ([2], [1, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: equal_error_rate([], [0.4]), "one genuine"),
        (lambda: equal_error_rate([0.1], [np.nan]), "NaN"),
        (lambda: fnmr_at_fmr([0.1], [0.4], 5), "rate"),
        (lambda: mate_ranks([[0.1]], ["a"], ["b"]), "no reference"),
        (lambda: split_pairs([[0.1]], ["a", "b"]), "one label"),
        (lambda: rank_rate([]), "one rank"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
