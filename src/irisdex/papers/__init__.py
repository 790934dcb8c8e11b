"""Two published ways to speed up identification, as parts that work alone.

- Rathgeb, Baier, Busch and Breitinger, "Towards Bloom Filter-based Indexing of Iris Biometric
  Data".
- Rathgeb, Uhl and Wild, "Incremental Iris Recognition: A Single-algorithm Serial Fusion Strategy
  to Optimize Time Complexity", BTAS 2010.

Every part honours masks. The papers use none, so pass ``templates.without_masks()`` to follow them.
"""

from irisdex.papers.bloom import BloomTransform, dissimilarity, impostor_threshold
from irisdex.papers.forest import BloomForest, Branches, LevelThresholds, Lookup
from irisdex.papers.incremental import IncrementalMatcher, Ranking, Schedule, log_windows, permute
from irisdex.papers.training import (
    TrainingPairs,
    improved_schedule,
    paper_schedule,
    random_order,
    sorted_order,
    spread_order,
)

__all__ = [
    "BloomForest",
    "BloomTransform",
    "Branches",
    "IncrementalMatcher",
    "LevelThresholds",
    "Lookup",
    "Ranking",
    "Schedule",
    "TrainingPairs",
    "dissimilarity",
    "impostor_threshold",
    "improved_schedule",
    "log_windows",
    "paper_schedule",
    "permute",
    "random_order",
    "sorted_order",
    "spread_order",
]
