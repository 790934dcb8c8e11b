from typing import Final

import numpy as np
from numpy.typing import NDArray

from irisdex._core import SearchOptions
from irisdex.templates import Templates

_Words = NDArray[np.uint64]
_Floats = NDArray[np.float64]

MAX_HEIGHT: Final[int]
NO_SLOT: Final[int]
CANDIDATE: Final[np.dtype[np.void]]  # score, slot, shift
STEP: Final[np.dtype[np.void]]  # bits, leader, templates

def bloom_layout(shape: tuple[int, int], width: int, height: int) -> tuple[int, int]: ...
def bloom_transform(templates: Templates, width: int, height: int, shift: int) -> _Words: ...
def bloom_scores(
    probes: _Words, nodes: _Words, pairs: _Words, options: SearchOptions
) -> _Floats: ...

class Sorted:
    def __init__(
        self, shape: tuple[int, int], order: NDArray[np.uint32], ends: NDArray[np.uint32]
    ) -> None: ...
    def __len__(self) -> int: ...
    def put(self, slots: _Words, templates: Templates) -> None: ...
    def erase(self, slots: _Words) -> None: ...
    def search(
        self,
        probes: Templates,
        tolerances: _Floats | None,
        ceilings: _Floats | None,
        eager: bool,
        keep: int,
        options: SearchOptions,
    ) -> tuple[NDArray[np.void], NDArray[np.void]]: ...  # (probes, keep), (probes, windows)
