import numpy as np
import pytest
from scipy.stats import binomtest

from irisdex.evaluation import intervals
from irisdex.evaluation.intervals import difference_interval, rate_interval


@pytest.mark.parametrize(("failed", "people"), [(0, 30), (1, 10), (7, 200), (5, 5)])
@pytest.mark.parametrize("pairs", [1, 45])
def test_people_who_fail_all_or_nothing_give_clopper_pearson(failed, people, pairs):
    errors = pairs * (np.arange(people) < failed)
    expected = binomtest(failed, people).proportion_ci(method="exact")
    assert rate_interval(errors, [pairs] * people) == pytest.approx(expected, rel=0.08)


def test_intervals_hold_the_true_rate_where_those_of_independent_pairs_do_not(monkeypatch):
    monkeypatch.setattr(intervals, "_DRAWS", 1000)
    rng = np.random.default_rng(0)
    ours = naive = 0
    for _ in range(200):
        trials = rng.choice([10, 20, 90], 40)
        errors = rng.binomial(trials, rng.beta(0.1, 1.9, 40))  # 5%, mostly of a few people
        low, high = rate_interval(errors, trials)
        ours += low <= 0.05 <= high
        low, high = binomtest(errors.sum(), trials.sum()).proportion_ci(method="wilson")
        naive += low <= 0.05 <= high
    assert ours >= 190 and naive < 120


@pytest.mark.parametrize(("worse", "better"), [(0, 0), (1, 0), (5, 0), (6, 0), (9, 3), (14, 3)])
def test_a_difference_is_shown_where_mcnemar_finds_one(worse, better):
    extra = np.r_[[1] * worse, [-1] * better, [0] * 50]
    low, high = difference_interval(extra, np.ones(len(extra)))
    significant = worse > 0 and binomtest(worse, worse + better).pvalue < 0.05
    assert (low > 0) == significant and low < extra.mean() < high
