"""Takes the broad shading of lids and lamp out of a texture."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from irisdex.encoder.features import mix_rows
from irisdex.encoder.geometry import Array
from irisdex.encoder.texture import COLUMNS, ROWS, Texture

_GRID = 8, 64  # Rows and columns that are enough to fit a shading to.


@dataclass(frozen=True)
class Unshade:
    """Subtracts the slow waves that best fit the usable cells.

    A local mean leaves a dark fringe where the iris darkens towards a lid, and strangers with
    narrow eyes would agree on it. A fit by least squares follows the slope up to the edge.
    """

    #: The most cycles around the iris. Each wave may also rise or fall across it.
    cycles: int = 5
    #: Keeps waves small where little is visible, as if this share of the iris asked for none.
    damping: float = 0.005

    def __call__(self, texture: Texture) -> Array:
        """The texture's detail, less the shading where it is usable."""
        weights = _shrunk(texture.usable.astype(np.float32))
        weighted_detail = _shrunk(texture.detail * texture.usable)
        waves = _grid_waves(self.cycles)
        products = np.einsum("ik,jk->ij", waves * weights, waves)
        products += self.damping * weights.size * np.eye(len(waves))
        sizes = np.linalg.solve(products, (waves * weighted_detail).sum(axis=1))
        around = mix_rows(sizes.reshape(2, -1).astype(np.float32), _around(self.cycles, COLUMNS))
        shading = mix_rows(_across(ROWS).T, around)
        unshaded: Array = texture.detail - shading * texture.usable
        return unshaded


def _shrunk(cells: Array) -> Array:
    return cv2.resize(cells, _GRID[::-1], interpolation=cv2.INTER_AREA).ravel()


@cache
def _across(rows: int) -> Array:
    """A constant and half a cosine."""
    waves: Array = np.cos(np.outer((0, np.pi), (np.arange(rows) + 0.5) / rows))
    return waves.astype(np.float32)


@cache
def _around(cycles: int, columns: int) -> Array:
    """A constant, and a cosine and a sine for each number of cycles."""
    angles = np.outer(np.arange(cycles + 1), (np.arange(columns) + 0.5) * (2 * np.pi / columns))
    return np.vstack([np.cos(angles), np.sin(angles[1:])]).astype(np.float32)


@cache
def _grid_waves(cycles: int) -> Array:
    return np.kron(_across(_GRID[0]), _around(cycles, _GRID[1]))
