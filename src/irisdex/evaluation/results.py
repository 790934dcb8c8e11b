"""What `evaluate` finds. The field names are the keys of ``report.json``; rates are fractions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

SuspectKind = Literal["same_eye", "misfiled", "copy", "split"]


@dataclass(frozen=True)
class Failure:
    """A capture that could not be used, and why."""

    name: str
    reason: str


@dataclass(frozen=True)
class Dataset:
    """What was evaluated. A class is one person's one eye.

    `refused` captures gave no template. `unusable` templates are those that a gallery refuses:
    they count in comparisons, but not in searches.
    """

    people: int
    classes: int
    templates: int
    shape: tuple[int, int]
    encoder: str | None
    failure_to_acquire: float
    refused: list[Failure]
    unusable: list[Failure]


@dataclass(frozen=True)
class Settings:
    """How it was evaluated. `threads` is None for every core."""

    version: str
    kernel: str
    threads: int | None
    max_shift: int
    normalise: bool


@dataclass(frozen=True)
class Distribution:
    """The scores of one kind. `histogram` counts them in equal bins from 0 to 1."""

    count: int
    mean: float
    deviation: float
    histogram: list[int]


@dataclass(frozen=True)
class OperatingPoint:
    """FMR and FNMR, or FPIR and FNIR, at one threshold, with the errors behind them.

    `target` is the false positive rate that was asked for, if any. `threshold` is None where no
    score is low enough to keep to it.
    """

    target: float | None
    threshold: float | None
    false_positive_rate: float
    false_negative_rate: float
    false_positives: int
    false_negatives: int


@dataclass(frozen=True)
class Pair:
    """Two captures' names and their score."""

    first: str
    second: str
    score: float


@dataclass(frozen=True)
class Verification:
    """Every pair of templates, compared once. `det` holds (threshold, FMR, FNMR).

    The false accept and reject rates are those `at_threshold`, with each failure to acquire
    counted as a rejection.
    """

    eer: float
    decidability: float | None
    genuine: Distribution
    impostor: Distribution
    at_threshold: OperatingPoint
    false_accept_rate: float
    false_reject_rate: float
    fnmr_at_fmr: list[OperatingPoint]
    det: list[tuple[float, float, float]]
    worst_genuine: list[Pair]
    worst_impostor: list[Pair]


@dataclass(frozen=True)
class ClosedSet:
    """Each class's first capture is enrolled, and the others are probes.

    ``cmc[k - 1]`` is the share of probes whose own class is among the best k.
    """

    enrolled: int
    probes: int
    cmc: list[float]


@dataclass(frozen=True)
class OpenSet:
    """Every second person is enrolled, and the others are strangers.

    `det` holds (threshold, FPIR, FNIR).
    """

    enrolled: int
    mated_searches: int
    non_mated_searches: int
    at_threshold: OperatingPoint
    fnir_at_fpir: list[OperatingPoint]
    det: list[tuple[float, float, float]]


@dataclass(frozen=True)
class MethodFigures:
    """One method of `Gallery.identify`.

    `recall` is the share of the exact search's genuine matches that it returned, None if there
    were none. `work` is the bits compared, as a share of the exact search's. `first_search_ms`
    includes whatever the method builds on first use.
    """

    method: str
    recall: float | None
    fnir: float
    fpir: float
    work: float
    first_search_ms: float
    median_search_ms: float
    batch_searches_per_second: float


@dataclass(frozen=True)
class Searches:
    """The open-set trial through each method. `skipped` methods cannot search these codes."""

    gallery_size: int
    distractors: int
    probes: int
    threshold: float
    methods: list[MethodFigures]
    skipped: list[Failure]


@dataclass(frozen=True)
class Suspect:
    """Labels that disagree with the scores.

    Attributes
    ----------
    kind : str
        "same_eye": the two `classes` are one eye. "misfiled": `names` are filed under the first
        of `classes`, but match the second. "copy": `names` have identical codes. "split": `names`
        do not match the largest group of captures in their class.
    classes : list of (id, eye)
    names : list of str
        For "same_eye", one capture of each class.
    score : float or None
        The median score between the two sides, for "same_eye" and "misfiled".
    """

    kind: SuspectKind
    classes: list[tuple[str, str | None]]
    names: list[str]
    score: float | None


@dataclass(frozen=True)
class Evaluation:
    """Everything that `evaluate` measured."""

    dataset: Dataset
    settings: Settings
    verification: Verification
    closed_set: ClosedSet
    open_set: OpenSet
    searches: Searches
    suspected_label_errors: list[Suspect]
