"""95% confidence intervals for error rates, where only different people are independent.

One poor capture spoils all of its pairs, so counting pairs as independent trials gives intervals
that are far too narrow. These resample people instead, by the Bayesian bootstrap:

1. Give each person a weight drawn from the exponential distribution.
2. The rate of one draw is ``sum(weight * errors) / sum(weight * trials)``.
3. A bootstrap cannot draw a worse person than the data holds, so add one: for the upper limit a
   person of average size whose trials all fail, and for the lower limit one with no error.
4. The limits are the 2.5th and the 97.5th percentile of the draws.

With one trial a person, this is the Clopper-Pearson interval.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

_DRAWS = 20_000
_TAIL = 0.025


def rate_interval(errors: ArrayLike, trials: ArrayLike) -> tuple[float, float]:
    """For the share of all trials that failed, from each person's counts."""
    return _limits(errors, trials, 0, float(np.asarray(trials).mean()))


def difference_interval(extra_errors: ArrayLike, trials: ArrayLike) -> tuple[float, float]:
    """For one rate less another, from each person's difference in errors on the same trials.

    The added person differs as much as any that was seen, each way. With one trial a person, the
    interval then leaves out 0 just where McNemar's exact test finds a difference.
    """
    largest = float(np.abs(extra_errors).max(initial=1))
    return _limits(extra_errors, trials, -largest, largest)


def _limits(
    errors: ArrayLike, trials: ArrayLike, fewest: float, most: float
) -> tuple[float, float]:
    """`fewest` and `most` are the added person's errors, for the lower and the upper limit."""
    rng = np.random.default_rng(0)
    added = rng.standard_exponential(_DRAWS)
    all_errors, all_trials = np.zeros(_DRAWS), added * np.asarray(trials).mean()
    # The weights of people with equal counts add up to one draw from the gamma distribution.
    counts, people = np.unique(np.column_stack([errors, trials]), axis=0, return_counts=True)
    for (own_errors, own_trials), alike in zip(counts, people, strict=True):
        weight = rng.standard_gamma(alike, _DRAWS)
        all_errors += weight * own_errors
        all_trials += weight * own_trials
    low = np.quantile((all_errors + added * fewest) / all_trials, _TAIL)
    high = np.quantile((all_errors + added * most) / all_trials, 1 - _TAIL)
    return max(float(low), -1.0), min(float(high), 1.0)
