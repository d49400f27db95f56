"""The largest inputs that are accepted. Headers are checked before any voxel is read."""

import math
from pathlib import Path

import numpy as np

from lungreg.errors import LungregError
from lungreg.geometry.grid import Grid

MOST_VOXELS = 2**30
LONGEST_AXIS = 4096
WIDEST_MM = 2500.0
LARGEST_LITRES = 1200.0
FINEST_SPACING_MM, COARSEST_SPACING_MM = 0.05, 20.0
FEWEST_KEYPOINTS, MOST_POINTS = 50, 200_000
LARGEST_TEXT_BYTES = 64 * 2**20
FARTHEST_MM = 1e5


def check_grid(source: Path | str, grid: Grid) -> None:
    size = " x ".join(map(str, grid.counts))
    if min(grid.shape) < 2:
        raise LungregError(f"{source} is a 2D image ({size}). Give a 3D volume, or the whole DICOM folder.")
    if math.prod(grid.shape) > MOST_VOXELS or max(grid.shape) > LONGEST_AXIS:
        limit = f"{MOST_VOXELS:,} voxels, and {LONGEST_AXIS} along an axis"
        raise LungregError(f"{source} has {size} voxels; the limit is {limit}. Crop or downsample it.")
    spacing = " x ".join(f"{step:g}" for step in grid.spacing)
    if not ((grid.spacing >= FINEST_SPACING_MM) & (grid.spacing <= COARSEST_SPACING_MM)).all():
        limit = f"{FINEST_SPACING_MM:g} to {COARSEST_SPACING_MM:g} mm"
        raise LungregError(f"{source} has a spacing of {spacing} mm; the limit is {limit}. Correct its header.")
    if not (np.abs(grid.origin).max() < FARTHEST_MM and abs(np.linalg.det(grid.direction)) > 0.5):
        raise LungregError(f"{source} has an impossible origin or direction. Correct its header.")
    check_extent(source, (grid.counts - 1) * grid.spacing)


def check_extent(source: Path | str, extent_mm: np.ndarray) -> None:
    if extent_mm.max() > WIDEST_MM or extent_mm.prod() / 1e6 > LARGEST_LITRES:
        extent = " x ".join(f"{length:.0f}" for length in extent_mm)
        limit = f"{WIDEST_MM:g} mm a side and {LARGEST_LITRES:g} litres"
        raise LungregError(f"{source} spans {extent} mm; the limit is {limit}. Check its units, or crop it.")


def check_keypoints(source: Path | str, points: np.ndarray) -> None:
    if len(points) < FEWEST_KEYPOINTS:
        problem = f"{source} gives only {len(points)} distinct keypoints, and {FEWEST_KEYPOINTS} are needed"
        raise LungregError(f"{problem}. Check that it covers the lungs, and that any mask does.")
    if np.linalg.eigvalsh(np.cov(points.T))[0] < 2.0**2:
        raise LungregError(f"The keypoints of {source} are flat or span only millimetres. Give 3D points in mm.")
