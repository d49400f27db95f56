"""The way back from moving to fixed, by Newton's method on the field as stored."""

import numpy as np

from lungreg.compiled import kernel
from lungreg.geometry.field import Field
from lungreg.geometry.grid import Grid
from lungreg.geometry.sampling import trilinear
from lungreg.geometry.separable import slabs
from lungreg.threads import in_parallel

TOLERANCE_VOXELS = 0.002
_MOST_STEPS = 40


def fixed_points_of(field: Field, moving_points: np.ndarray) -> np.ndarray:
    """The p with p + field(p) at each moving point; NaN where the field has none."""
    targets = field.grid.world_to_index(moving_points).astype(np.float32)[:, None]
    found = field.grid.index_to_world(_solve_all(_in_voxels(field), targets)[:, 0])
    found[np.linalg.norm(found + field(found) - moving_points, axis=1) > 0.05] = np.nan
    return found


def invert(field: Field, grid: Grid) -> Field:
    """The field from moving to fixed on `grid`. Past its edge the given field repeats."""
    shifts, vectors = _in_voxels(field), np.empty((*grid.shape, 3), np.float32)
    to_field, to_world = np.linalg.solve(field.grid.steps, grid.steps), field.grid.steps.T.astype(np.float32)
    along_row = np.outer(np.arange(grid.shape[2]), to_field[:, 0]).astype(np.float32)

    def invert_slab(box: tuple[slice, ...]) -> None:
        row_starts = field.grid.world_to_index(grid.cropped((*box[:2], slice(0, 1))).points())
        targets = row_starts.astype(np.float32)[:, None] + along_row
        vectors[box] = ((_solve_all(shifts, targets) - targets) @ to_world).reshape(vectors[box].shape)

    in_parallel(invert_slab, slabs(grid, 2**18))
    return Field(vectors, grid)


def _in_voxels(field: Field) -> np.ndarray:
    return np.ascontiguousarray(field.vectors @ np.linalg.inv(field.grid.steps).T.astype(np.float32))


def _solve_all(shifts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    found = np.empty(targets.shape, np.float32)
    _solve(shifts, np.ascontiguousarray(targets), found)
    return found


@kernel
def _solve(shifts: np.ndarray, targets: np.ndarray, found: np.ndarray) -> None:
    """`targets` is (rows, columns, 3) indices. Along a row, each solution starts from those before it."""
    depth, height, width, _ = shifts.shape
    flat, one = shifts.reshape(-1), np.float32(1)
    for row in range(targets.shape[0]):
        for column in range(targets.shape[1]):
            tx, ty, tz = targets[row, column, 0], targets[row, column, 1], targets[row, column, 2]
            x, y, z = tx, ty, tz
            if column > 1:
                last, earlier = found[row, column - 1], found[row, column - 2]
                x, y, z = last[0] + last[0] - earlier[0], last[1] + last[1] - earlier[1], last[2] + last[2] - earlier[2]
            best, sx, sy, sz = np.float32(1e30), one, one, one
            for _ in range(_MOST_STEPS):
                u, a, b, c = trilinear(flat, depth, height, width, 3, 0, x, y, z)
                v, d, e, f = trilinear(flat, depth, height, width, 3, 1, x, y, z)
                w, g, h, i = trilinear(flat, depth, height, width, 3, 2, x, y, z)
                rx, ry, rz = tx - x - u, ty - y - v, tz - z - w
                miss = rx * rx + ry * ry + rz * rz
                if miss >= best:  # overshot: go half of the way back
                    sx, sy, sz = sx / np.float32(2), sy / np.float32(2), sz / np.float32(2)
                    x, y, z = x - sx, y - sy, z - sz
                    continue
                best, found[row, column, 0], found[row, column, 1], found[row, column, 2] = miss, x, y, z
                if miss < TOLERANCE_VOXELS**2:
                    break
                a, e, i = a + one, e + one, i + one
                determinant = a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g)
                sx, sy, sz = rx, ry, rz
                if determinant > 0.02:
                    sx = (rx * (e * i - f * h) + ry * (c * h - b * i) + rz * (b * f - c * e)) / determinant
                    sy = (rx * (f * g - d * i) + ry * (a * i - c * g) + rz * (c * d - a * f)) / determinant
                    sz = (rx * (d * h - e * g) + ry * (b * g - a * h) + rz * (a * e - b * d)) / determinant
                x, y, z = x + sx, y + sy, z + sz
