"""Instance norm, leaky ReLU and the maximum over neighbours, fused for the CPU, forward and backward."""

import numpy as np

from lungreg.compiled import kernel

LEAK = 0.2
EPSILON = 1e-5


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and reciprocal deviation of each channel of (points, neighbours, channels), repeated per neighbour."""
    points, neighbours, channels = values.shape
    sums = np.zeros((2, neighbours * channels), np.float32)
    _sum_powers(values.reshape(points, -1), sums)
    mean, square = sums.reshape(2, neighbours, channels).sum(1, np.float64) / (points * neighbours)
    gain = (np.maximum(square - mean**2, 0) + EPSILON) ** -0.5
    return np.tile(mean, neighbours).astype(np.float32), np.tile(gain, neighbours).astype(np.float32)


def activate(values: np.ndarray, mean: np.ndarray, gain: np.ndarray, pool: bool) -> np.ndarray:
    """Normalise and rectify. With `pool`, keep the largest neighbour; the function rises, so that comes first."""
    if pool:
        largest = values[:, :1].copy()
        _keep_largest(values, largest[:, 0])
        values = largest
    outputs = np.empty_like(values)
    _rectify(values.reshape(len(values), -1), mean, gain, outputs.reshape(len(values), -1))
    return outputs


def activate_backward(values: np.ndarray, mean: np.ndarray, gain: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    points, neighbours, channels = values.shape
    if gradient.shape != values.shape:
        pooled, gradient = gradient[:, 0], np.zeros_like(values)
        _route_to_largest(values, np.ascontiguousarray(pooled), gradient)
    rows, row_gradient = values.reshape(points, -1), gradient.reshape(points, -1)
    sums = np.zeros((2, neighbours * channels), np.float32)
    _sum_gradients(rows, mean, gain, row_gradient, sums)
    means = np.tile(sums.reshape(2, neighbours, channels).sum(1) / np.float32(points * neighbours), neighbours)
    result = np.empty_like(rows)
    _normalise_backward(rows, mean, gain, row_gradient, means, result)
    return result.reshape(values.shape)


@kernel
def _sum_powers(rows: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            value = rows[row, column]
            sums[0, column] += value
            sums[1, column] += value * value


@kernel
def _keep_largest(values: np.ndarray, largest: np.ndarray) -> None:
    for point in range(len(values)):
        for neighbour in range(1, values.shape[1]):
            for channel in range(values.shape[2]):
                largest[point, channel] = max(largest[point, channel], values[point, neighbour, channel])


@kernel
def _rectify(rows: np.ndarray, mean: np.ndarray, gain: np.ndarray, outputs: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            normal = (rows[row, column] - mean[column]) * gain[column]
            outputs[row, column] = max(normal, np.float32(LEAK) * normal)


@kernel
def _route_to_largest(values: np.ndarray, pooled: np.ndarray, gradient: np.ndarray) -> None:
    channels = values.shape[2]
    largest, winner = np.empty(channels, np.float32), np.empty(channels, np.int32)
    for point in range(len(values)):
        largest[:] = -1e30
        for neighbour in range(values.shape[1]):
            for channel in range(channels):
                value = values[point, neighbour, channel]
                winner[channel] = np.int32(neighbour) if value > largest[channel] else winner[channel]
                largest[channel] = max(largest[channel], value)
        for channel in range(channels):
            gradient[point, winner[channel], channel] = pooled[point, channel]


@kernel
def _sum_gradients(
    rows: np.ndarray, mean: np.ndarray, gain: np.ndarray, gradient: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            normal = (rows[row, column] - mean[column]) * gain[column]
            passed = gradient[row, column] * (np.float32(1) if normal > 0 else np.float32(LEAK))
            sums[0, column] += passed
            sums[1, column] += passed * normal


@kernel
def _normalise_backward(
    rows: np.ndarray, mean: np.ndarray, gain: np.ndarray, gradient: np.ndarray, means: np.ndarray, result: np.ndarray
) -> None:
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            normal = (rows[row, column] - mean[column]) * gain[column]
            passed = gradient[row, column] * (np.float32(1) if normal > 0 else np.float32(LEAK))
            result[row, column] = gain[column] * (passed - means[0, column] - normal * means[1, column])
