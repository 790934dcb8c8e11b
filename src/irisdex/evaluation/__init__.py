"""Error rates and search speed on labelled data."""

from irisdex.evaluation.metrics import (
    ErrorCurve,
    Point,
    equal_error_rate,
    fnmr_at_fmr,
    mate_ranks,
    rank_rate,
    split_pairs,
)

__all__ = [
    "ErrorCurve",
    "Point",
    "equal_error_rate",
    "fnmr_at_fmr",
    "mate_ranks",
    "rank_rate",
    "split_pairs",
]
