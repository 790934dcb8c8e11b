"""From folders, manifests and files to labelled templates, as the commands read a SOURCE."""

from irisdex.sources.finding import find
from irisdex.sources.labelled import Labelled, read_labelled
from irisdex.sources.layout import CrowdedError, check_depth, check_people, lookalikes, rounds
from irisdex.sources.options import Options
from irisdex.sources.reading import preview, read
from irisdex.sources.records import Batch, Entry, Failure, Outcome, Samples, batched

__all__ = [
    "Batch",
    "CrowdedError",
    "Entry",
    "Failure",
    "Labelled",
    "Options",
    "Outcome",
    "Samples",
    "batched",
    "check_depth",
    "check_people",
    "find",
    "lookalikes",
    "preview",
    "read",
    "read_labelled",
    "rounds",
]
