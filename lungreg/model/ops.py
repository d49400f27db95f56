"""The few array operations that the model is written in, and their numpy form.

Registration on a CPU runs on these, because importing torch would add about a second.
"""

from typing import Any, Protocol, TypeAlias

import numpy as np

from lungreg.compiled import kernel
from lungreg.model import activation
from lungreg.model.propagation import MarkovField, propagate
from lungreg.threads import in_chunks

Array: TypeAlias = Any  # a numpy array or a torch tensor, float32


class Ops(Protocol):
    def array(self, values: np.ndarray) -> Array: ...

    def numpy(self, values: Array) -> np.ndarray: ...

    def gather(self, rows: Array, indices: np.ndarray) -> Array:
        """(N, C) rows at (P, K) indices, as (P, K, C)."""

    def activate(self, values: Array, pool: bool) -> Array:
        """Instance norm and leaky ReLU on (P, K, C); with `pool`, then the maximum over K, as (P, 1, C)."""

    def feature_distances(self, fixed: Array, moving: Array, candidates: np.ndarray) -> Array:
        """Mean squared difference between each fixed feature and those of its (N, K) candidates."""

    def propagate(self, field: MarkovField, data_cost: Array) -> Array: ...

    def softmin(self, costs: Array) -> Array: ...


class NumpyOps:
    def array(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values, np.float32)

    def numpy(self, values: np.ndarray) -> np.ndarray:
        return values

    def gather(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return rows.take(indices, 0)

    def activate(self, values: np.ndarray, pool: bool) -> np.ndarray:
        return activation.activate(values, *activation.moments(values), pool)

    def feature_distances(self, fixed: np.ndarray, moving: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        distances = np.empty(candidates.shape, np.float32)
        in_chunks(_feature_distances, len(fixed), fixed, moving, candidates, distances)
        return distances

    def propagate(self, field: MarkovField, data_cost: np.ndarray) -> np.ndarray:
        return propagate(field, data_cost)

    def softmin(self, costs: np.ndarray) -> np.ndarray:
        odds = np.exp(np.maximum(costs.min(1, keepdims=True) - costs, -60))  # denormal numbers are slow
        return odds / odds.sum(1, keepdims=True)


@kernel
def _feature_distances(
    start: int, stop: int, fixed: np.ndarray, moving: np.ndarray, candidates: np.ndarray, distances: np.ndarray
) -> None:
    for point in range(start, stop):
        for slot in range(candidates.shape[1]):
            own, other = fixed[point], moving[candidates[point, slot]]
            total = np.float32(0)
            for channel in range(len(own)):
                difference = own[channel] - other[channel]
                total += difference * difference
            distances[point, slot] = total / len(own)
