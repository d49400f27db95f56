"""Refinement from coarse to fine."""

from dataclasses import dataclass, replace

import numpy as np

from lungreg.geometry.grid import Grid
from lungreg.geometry.scan import Scan
from lungreg.geometry.separable import blur, cubic_weights
from lungreg.geometry.spline import Spline
from lungreg.refine.correlation import LocalCorrelation
from lungreg.refine.mind import Mind
from lungreg.refine.penalty import bending, fold_barrier
from lungreg.refine.solver import minimise
from lungreg.refine.warping import LungWarp
from lungreg.threads import in_parallel

SIMILARITIES: dict[str, type[LocalCorrelation] | type[Mind]] = {"correlation": LocalCorrelation, "mind": Mind}
SLACK = 0.5  # bending outside the lungs, relative to inside: the two lungs hardly drag each other
BARRIER = 10.0
WALL = 0.0
FROM = 0.75
EDGE = 0.7
ANCHOR = 0.0
SMOOTH = 1.0


@dataclass(frozen=True)
class Level:
    voxel_mm: float  # or the working scan's, if that is larger
    lattice_mm: float
    stiffness: float
    evaluations: int


LEVELS = (Level(3.0, 14.0, 60.0, 15), Level(0.0, 7.0, 12.0, 16))


def refine(spline: Spline, fixed: Scan, fixed_lungs: Scan, moving: Scan, moving_lungs: Scan, similarity: str) -> Spline:
    """`fixed` and `moving` are working scans, and the lungs are shares on grids parallel to them."""
    for level in LEVELS:
        spline = spline.respaced(level.lattice_mm)
        window = spline.lattice.box_around(fixed_lungs.mask_corners(), 3 * level.lattice_mm)
        start, lattice = np.ascontiguousarray(spline.coefficients[window]), spline.lattice.cropped(window)
        voxel_mm = max(level.voxel_mm, fixed.grid.spacing[0])
        objective = Objective(level, start, lattice, voxel_mm, (fixed, fixed_lungs), (moving, moving_lungs), similarity)
        change = minimise(objective, start, SMOOTH, voxel_mm, level.evaluations) - start
        coefficients = spline.coefficients.copy()
        coefficients[window] += change * _fade(lattice, window, spline.lattice)
        spline = replace(spline, coefficients=coefficients)
    return spline


class Objective:
    """Dissimilarity plus penalties, in mm^3, as a function of the coefficients."""

    def __init__(
        self,
        level: Level,
        start: np.ndarray,
        lattice: Grid,
        voxel_mm: float,
        fixed: tuple[Scan, Scan],
        moving: tuple[Scan, Scan],
        similarity: str,
    ) -> None:
        measure = SIMILARITIES[similarity]

        def describe(job: tuple[Scan, Scan, float]) -> Scan:
            scan, lungs, margin_mm = job
            grid = scan.grid.respaced(voxel_mm)
            grid = grid.cropped(grid.box_around(lungs.mask_corners(), margin_mm))
            voxels = scan.regridded(grid, cubic_weights).voxels
            if WALL < 1:
                depth = Scan(blur(lungs.voxels, 0.8), lungs.grid).regridded(grid).voxels
                typical = np.median(voxels[depth > 0.9][::7])
                voxels = typical + (voxels - typical) * np.clip((depth - FROM) / 0.25, WALL, 1)
            return Scan(measure.channels(voxels), grid)

        fixed_channels, moving_channels = in_parallel(describe, [(*fixed, 4.0), (*moving, 12.0)])
        grid = fixed_channels.grid
        lungs = fixed[1].regridded(grid).voxels > EDGE
        lungs &= _has_partner(Spline(start, lattice, grid), moving[1], moving[0].grid)
        self.warp = LungWarp(Scan(lungs, grid), lattice, moving_channels.voxels, moving_channels.grid)
        self.measure, self.scale = measure(fixed_channels.voxels, lungs), float(voxel_mm) ** 3

        self.anchor = ANCHOR * start
        self.steps, self.barrier = lattice.steps.astype(np.float32), BARRIER * level.lattice_mm**3
        near = np.clip(2 * blur(fixed[1].regridded(lattice, cubic_weights).voxels, 0.5), SLACK, 1)
        near = np.pad(near[1:-1, 1:-1, 1:-1], 1) * np.float32(level.stiffness / level.lattice_mm)
        self.stiffness = np.repeat(near[..., None], 3, 3)

    def __call__(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        cost, value_gradient = self.measure(self.warp.forward(coefficients))
        gradient = self.warp.backward(value_gradient) * np.float32(self.scale)
        cost = cost * self.scale + bending(coefficients - self.anchor, self.stiffness, gradient)
        return cost + fold_barrier(coefficients, self.steps, self.barrier, gradient), gradient


def _has_partner(spline: Spline, moving_lungs: Scan, moving_grid: Grid) -> np.ndarray:
    """Fixed voxels that now land in or near the moving lungs, and inside the moving field of view."""
    coarse = spline.domain.respaced(5.0)
    moved = coarse.points() + spline.on(coarse).vectors.reshape(-1, 3)
    near = (Scan(blur(moving_lungs.voxels, 1.5), moving_lungs.grid).at(moved) > NEAR) & moving_grid.contains(moved)
    return Scan(near.reshape(coarse.shape), coarse).regridded(spline.domain).voxels > 0.5


NEAR = 0.1


def _fade(lattice: Grid, window: tuple[slice, ...], whole: Grid) -> np.ndarray:
    """1 inside the window, falling over its two outer nodes wherever more lattice lies beyond."""
    fade = np.ones(lattice.shape, np.float32)
    for axis, (part, length) in enumerate(zip(window, whole.shape)):
        along = np.moveaxis(fade, axis, 0)
        if part.start > 0:
            along[:2] *= np.array([1 / 3, 2 / 3], np.float32)[:, None, None]
        if part.stop < length:
            along[-2:] *= np.array([2 / 3, 1 / 3], np.float32)[:, None, None]
    return fade[..., None]
