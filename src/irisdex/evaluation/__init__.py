"""Error rates and search speed on labelled data."""

from irisdex.evaluation._evaluate import MAX_DISTRACTORS, evaluate
from irisdex.evaluation._study import MAX_TEMPLATES
from irisdex.evaluation.metrics import (
    ErrorCurve,
    Point,
    equal_error_rate,
    fnmr_at_fmr,
    mate_ranks,
    rank_rate,
    split_pairs,
)
from irisdex.evaluation.report import save_report, to_html, to_json
from irisdex.evaluation.results import Evaluation
from irisdex.gallery import METHODS

__all__ = [
    "MAX_DISTRACTORS",
    "MAX_TEMPLATES",
    "METHODS",
    "ErrorCurve",
    "Evaluation",
    "Point",
    "equal_error_rate",
    "evaluate",
    "fnmr_at_fmr",
    "mate_ranks",
    "rank_rate",
    "save_report",
    "split_pairs",
    "to_html",
    "to_json",
]
