"""The displacement field, with ITK's meaning."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from lungreg.geometry.grid import Grid

FIELD_SPACING_MM = 2.0
CLOUD_MARGIN_MM = 30.0


@dataclass(frozen=True, eq=False)
class Field:
    """`vectors` is (z, y, x, 3) in LPS mm: the fixed point p matches the moving point p + field(p)."""

    vectors: np.ndarray
    grid: Grid

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Trilinear; the edge repeats outside. In plain numpy, so that scoring landmarks loads no compiler."""
        last = self.grid.counts - 1
        indices = np.clip(self.grid.world_to_index(points), 0, last)
        low = indices.astype(int)
        displacements = np.zeros(points.shape)
        for corner in product((0, 1), repeat=3):
            x, y, z = np.minimum(low + corner, last).T
            displacements += self.vectors[z, y, x] * np.abs(1 - np.array(corner) - indices + low).prod(1)[:, None]
        return displacements


def field_grid(scan: Grid) -> Grid:
    """The scan's grid, except along axes whose voxels are clearly smaller than 2 mm."""
    return scan.respaced(np.where(scan.spacing < 0.9 * FIELD_SPACING_MM, FIELD_SPACING_MM, scan.spacing))


def cloud_field_grid(cloud: np.ndarray) -> Grid:
    return Grid.around(cloud, CLOUD_MARGIN_MM, FIELD_SPACING_MM)
