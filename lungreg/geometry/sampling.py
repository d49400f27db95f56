"""Trilinear interpolation, for use inside kernels."""

from typing import Any

import numpy as np

from lungreg.compiled import kernel


@kernel
def trilinear(
    voxels: np.ndarray, depth: int, height: int, width: int, stride: int, channel: int, x: Any, y: Any, z: Any
) -> tuple[Any, ...]:
    """The value and its three derivatives at a float32 index. The edge repeats outside.

    `voxels` is a flat (depth, height, width, stride) array, with at least two voxels along each axis.
    """
    zero = np.float32(0)
    near_x = min(max(x, zero), np.float32(width - 1))
    near_y = min(max(y, zero), np.float32(height - 1))
    near_z = min(max(z, zero), np.float32(depth - 1))
    i, j, k = min(int(near_x), width - 2), min(int(near_y), height - 2), min(int(near_z), depth - 2)
    u, v, w = near_x - np.float32(i), near_y - np.float32(j), near_z - np.float32(k)
    # Unsigned indices spare the check for negative ones.
    at = np.uint64(((k * height + j) * width + i) * stride + channel)
    right, down, back = np.uint64(stride), np.uint64(width * stride), np.uint64(height * width * stride)
    a, b = np.float32(voxels[at]), np.float32(voxels[at + down])
    c, d = np.float32(voxels[at + back]), np.float32(voxels[at + back + down])
    at += right
    da, db = np.float32(voxels[at]) - a, np.float32(voxels[at + down]) - b
    dc, dd = np.float32(voxels[at + back]) - c, np.float32(voxels[at + back + down]) - d
    a, b, c, d = a + u * da, b + u * db, c + u * dc, d + u * dd
    front, rear = a + v * (b - a), c + v * (d - c)
    front_x, rear_x = da + v * (db - da), dc + v * (dd - dc)
    along_x = front_x + w * (rear_x - front_x) if near_x == x else zero
    along_y = (b - a) + w * (d - c - (b - a)) if near_y == y else zero
    along_z = rear - front if near_z == z else zero
    return front + w * (rear - front), along_x, along_y, along_z
