"""Where voxels lie in the world."""

from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Grid:
    """`shape` is (z, y, x). Index (x, y, z) lies at `origin + steps @ index`, in LPS mm."""

    shape: tuple[int, ...]
    steps: np.ndarray
    origin: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, margin_mm: float, spacing_mm: float) -> "Grid":
        low, high = points.min(0) - margin_mm, points.max(0) + margin_mm
        return cls(_shape(np.ceil((high - low) / spacing_mm) + 1), np.eye(3) * spacing_mm, low)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Grid":
        steps = np.reshape(record["direction"], (3, 3)) * np.reshape(record["spacing"], 3)
        return cls(_shape(np.reshape(record["size"], 3)), steps, np.reshape(record["origin"], 3).astype(float))

    def to_json(self) -> dict[str, Any]:
        """In the terms and axis order of ITK."""
        parts = {"size": self.counts, "spacing": self.spacing, "origin": self.origin, "direction": self.direction}
        return {name: part.ravel().tolist() for name, part in parts.items()}

    @property
    def counts(self) -> np.ndarray:
        """Voxels along the index axes x, y and z."""
        return np.array(self.shape[::-1])

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.steps, axis=0)

    @property
    def direction(self) -> np.ndarray:
        return self.steps / self.spacing

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.steps))) / 1000

    def index_to_world(self, indices: np.ndarray) -> np.ndarray:
        return indices @ self.steps.T + self.origin

    def world_to_index(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ np.linalg.inv(self.steps).T

    def contains(self, points: np.ndarray) -> np.ndarray:
        """As in ITK, a grid reaches half a voxel past its outer voxel centres."""
        indices = self.world_to_index(points)
        return ((indices >= -0.5) & (indices < self.counts - 0.5)).all(-1)

    def corners(self) -> np.ndarray:
        return self.index_to_world(np.array(list(product((0, 1), repeat=3))) * (self.counts - 1))

    def points(self) -> np.ndarray:
        """All voxel centres, (N, 3), in array order."""
        return self.index_to_world(np.indices(self.shape).reshape(3, -1)[::-1].T)

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and bool(np.abs(self.corners() - other.corners()).max() < 0.01)

    def respaced(self, spacing_mm: float | np.ndarray, extra: int = 0) -> "Grid":
        """The same axes and centre with other voxels, reaching at least as far, plus `extra` voxels a side."""
        ratio = spacing_mm / self.spacing
        counts = np.ceil((self.counts - 1) / ratio - 0.01) + 1 + 2 * extra
        return Grid(
            _shape(counts), self.steps * ratio, self.index_to_world((self.counts - 1 - (counts - 1) * ratio) / 2)
        )

    def cropped(self, box: tuple[slice, ...]) -> "Grid":
        starts = np.array([part.start for part in box[::-1]])
        return Grid(tuple(part.stop - part.start for part in box), self.steps, self.index_to_world(starts))

    def box_around(self, points: np.ndarray, margin_mm: float) -> tuple[slice, ...]:
        indices, margin = self.world_to_index(points), margin_mm / self.spacing
        low = np.clip(np.floor(indices.min(0) - margin + 0.01), 0, self.counts - 1)
        high = np.clip(np.ceil(indices.max(0) + margin - 0.01), 0, self.counts - 1)
        return tuple(slice(int(first), int(last) + 1) for first, last in zip(low[::-1], high[::-1]))

    def upright(self) -> "Grid":
        """The same voxels, with the index axes reordered and flipped to lie closest to L, P and S."""
        order = list(max(permutations(range(3)), key=lambda order: np.abs(self.direction[:, order].diagonal()).sum()))
        steps, counts = self.steps[:, order], self.counts[order]
        flipped = steps.diagonal() < 0
        return Grid(_shape(counts), steps * np.where(flipped, -1, 1), self.origin + steps @ (flipped * (counts - 1)))


def _shape(counts: np.ndarray) -> tuple[int, ...]:
    return tuple(int(count) for count in counts[::-1])
