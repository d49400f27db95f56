"""Seeded damage to real keypoint clouds on which the default model has not trained."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from datasets import cloud_cases
from scipy.spatial.transform import Rotation

KINDS = ("rotation", "cut", "drop", "lobe", "jitter", "mixed")
BEYOND = "all at once"  # harder than the hard set, and reported apart


@dataclass(frozen=True)
class HardClouds:
    name: str
    kind: str
    fixed: np.ndarray
    moving: np.ndarray
    reference: np.ndarray  # only the pairs whose anatomy is left in both clouds


def random_turn(rng: np.random.Generator) -> np.ndarray:
    axis = rng.normal(size=3)
    return Rotation.from_rotvec(axis / np.linalg.norm(axis) * rng.uniform(10, 20), degrees=True).as_matrix()


def damage(kind: str, clouds: list[np.ndarray], reference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change `clouds` in place, and return the reference that goes with them."""
    victim = int(rng.integers(2))
    cloud, marks = clouds[victim], reference[:, 3 * victim : 3 * victim + 3]
    if kind == "rotation":
        turn, centre, reference = random_turn(rng), cloud.mean(0), reference.copy()
        clouds[victim] = (cloud - centre) @ turn + centre
        reference[:, 3 * victim : 3 * victim + 3] = (marks - centre) @ turn + centre
    elif kind == "cut":  # a third of the height, from the top or the bottom
        sense = rng.choice([-1, 1])
        low, high = np.percentile(sense * cloud[:, 2], [0.5, 99.5])
        clouds[victim] = cloud[sense * cloud[:, 2] > low + (high - low) / 3]
        reference = reference[sense * marks[:, 2] > low + (high - low) / 3]
    elif kind == "lobe":  # the fifth of the points nearest to the outer top or bottom of one lung
        corner = cloud.mean(0) + 1.5 * cloud.std(0) * [rng.choice([-1, 1]), 0, rng.choice([-1, 1])]
        radius = np.quantile(np.linalg.norm(cloud - corner, axis=1), 0.2)
        clouds[victim] = cloud[np.linalg.norm(cloud - corner, axis=1) > radius]
        reference = reference[np.linalg.norm(marks - corner, axis=1) > radius]
    elif kind == "drop":
        clouds[:] = [each[rng.random(len(each)) > 0.3] for each in clouds]
    elif kind == "jitter":
        clouds[:] = [each + rng.normal(0, 0.7, each.shape) for each in clouds]
    else:
        for part in (
            rng.choice(KINDS[:4], 2, replace=False) if kind == "mixed" else ("cut", "drop", "jitter", "rotation")
        ):
            reference = damage(part, clouds, reference, rng)
    return reference


def hard_clouds(seed: int) -> Iterator[HardClouds]:
    for number, case in enumerate(cloud_cases("copd") + cloud_cases("l2r-test")):
        for index, kind in enumerate((*KINDS, BEYOND)):
            clouds = [case.fixed, case.moving]
            reference = damage(kind, clouds, case.reference, np.random.default_rng([seed, number, index]))
            yield HardClouds(f"{case.folder.parent.name}/{case.folder.name}", kind, *clouds, reference)
