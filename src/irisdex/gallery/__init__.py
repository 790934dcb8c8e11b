"""People and their templates, in memory or on disk, and the searches among them."""

from irisdex.gallery._gallery import Gallery
from irisdex.gallery._ids import check_ids
from irisdex.gallery.claims import verify
from irisdex.gallery.results import (
    Batch,
    Capture,
    Duplicates,
    Enrolment,
    Info,
    Match,
    Pair,
    Refusal,
    Report,
    Results,
    Verification,
)
from irisdex.methods import METHODS

__all__ = [
    "METHODS",
    "Batch",
    "Capture",
    "Duplicates",
    "Enrolment",
    "Gallery",
    "Info",
    "Match",
    "Pair",
    "Refusal",
    "Report",
    "Results",
    "Verification",
    "check_ids",
    "verify",
]
