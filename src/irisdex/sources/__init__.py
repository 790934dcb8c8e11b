"""From folders, manifests and files to labelled templates, as the commands read a SOURCE."""

from irisdex.sources.finding import find
from irisdex.sources.labelled import Labelled, read_labelled
from irisdex.sources.layout import LayoutError, check_depth, check_people, lookalikes
from irisdex.sources.options import Options
from irisdex.sources.reading import read
from irisdex.sources.records import Batch, Entry, Failure, Outcome, Samples, batched

__all__ = [
    "Batch",
    "Entry",
    "Failure",
    "Labelled",
    "LayoutError",
    "Options",
    "Outcome",
    "Samples",
    "batched",
    "check_depth",
    "check_people",
    "find",
    "lookalikes",
    "read",
    "read_labelled",
]
