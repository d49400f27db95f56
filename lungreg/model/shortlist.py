"""Candidates picked by their features, so that a partner is found however far it has moved."""

import numpy as np
from scipy.spatial import KDTree

from lungreg.model.presets import Pass
from lungreg.threads import in_parallel

_BLOCK = 256
_POOL = 8000  # a usual cloud fits whole; in a larger one, time stays linear


def most_similar(
    fixed_features: np.ndarray, moving_features: np.ndarray, start: np.ndarray, moving: np.ndarray, settings: Pass
) -> np.ndarray:
    """For each fixed point, the indices of the moving points with the lowest data cost."""
    centre = moving.mean(0)

    def embed(features: np.ndarray, points: np.ndarray) -> np.ndarray:
        """So that the data cost is a squared distance."""
        scaled = features * (settings.feature_weight / features.shape[1]) ** 0.5
        return np.hstack([scaled, (points - centre) / (2**0.5 * settings.reach_mm)]).astype(np.float32)

    seekers, offers = embed(fixed_features, start), embed(moving_features, moving)
    half_squares, count = (offers**2).sum(1) / 2, min(settings.shortlist, len(moving))
    candidates = np.empty((len(start), count), np.int64)

    def pick(block: np.ndarray) -> None:
        pool = np.arange(len(moving))
        if len(pool) > _POOL:
            pool = np.argpartition(((moving - start[block].mean(0)) ** 2).sum(1), _POOL)[:_POOL]
        costs = half_squares[pool] - seekers[block] @ offers[pool].T
        candidates[block] = pool[np.argpartition(costs, count - 1, axis=1)[:, :count]]

    compact_order = KDTree(start).indices
    in_parallel(pick, np.array_split(compact_order, -(-len(start) // _BLOCK)))
    return candidates
