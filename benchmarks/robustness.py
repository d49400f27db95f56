"""The hard set: failures, the ablation, and how well the verdict, the confidence and the score track the error.

usage: python benchmarks/robustness.py [SEED]
"""

import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise, permutations
from pathlib import Path
from typing import Any

import numpy as np
from datasets import cloud_cases, inputs, real_pairs, renderings, table
from hard_clouds import BEYOND, hard_clouds
from hard_scans import hard_scans
from scipy.spatial import KDTree

import lungreg
from lungreg.io.itk import to_itk
from lungreg.io.points import write_points

FAILURE_MM = 5.0


@dataclass(frozen=True)
class Run:
    kind: str
    verdict: str
    errors: np.ndarray  # at each reference point
    confidence: np.ndarray  # of the match nearest to each


def measure(kind: str, sources: list[Any], reference: np.ndarray, **options: Any) -> Run:
    result = lungreg.register(*sources, **options)
    errors = np.linalg.norm(reference[:, :3] + result.field(reference[:, :3]) - reference[:, 3:], axis=1)
    confidence = result.matches[KDTree(result.keypoints("fixed")).query(reference[:, :3])[1], 6]
    return Run(kind, result.verdict, errors, confidence)


def run_hard_set(seed: int) -> dict[str, list[Run]]:
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, "fixed.csv"), Path(scratch, "moving.csv")]
        for case in hard_clouds(seed):
            write_points(paths[0], case.fixed)
            write_points(paths[1], case.moving)
            group = BEYOND if case.kind == BEYOND else "clouds"
            for name, weights in (("no features", "none"), ("features", "default")):
                runs[f"{group}, {name}"].append(measure(case.kind, paths, case.reference, weights=weights))
    for kind, scans, reference in hard_scans(seed):
        images = [to_itk(scan.voxels, scan.grid) for scan in scans]
        runs["scans, no features"].append(measure(kind, images, reference, weights="none", refine=False))
        runs["scans, features"].append(measure(kind, images, reference, refine=False))
        runs["scans, features and refinement"].append(measure(kind, images, reference))
    return runs


def main(seed: int) -> None:
    for options in ({"weights": "none", "refine": False}, {"refine": False}, {}, {"similarity": "mind"}):
        found = [measure("", inputs(case), table(case / "landmarks.csv"), **options) for case in real_pairs()]
        print(f"undamaged real pairs, {options}: mean {np.mean([run.errors.mean() for run in found]):.2f}")
    runs = run_hard_set(seed)
    for name, found in runs.items():
        means = np.array([run.errors.mean() for run in found])
        failures = f"{(means > FAILURE_MM).sum()}/{len(found)} fail"
        print(f"{name:31} mean {means.mean():.2f}, median {np.median(means):.2f}, {failures}")

    everything = [run for found in runs.values() for run in found]
    for low, high in pairwise((0, 2.5, FAILURE_MM, np.inf)):
        verdicts = Counter(run.verdict for run in everything if low <= run.errors.mean() < high)
        print(f"{low} to {high} mm: {dict(verdicts)}")
    errors, confidence = (
        np.concatenate([getattr(run, part) for run in everything]) for part in ("errors", "confidence")
    )
    for low, high in pairwise((0, 0.2, 0.4, 0.6, 1.01)):
        chosen = errors[(confidence >= low) & (confidence < high)]
        print(f"confidence from {low}: median {np.median(chosen):.2f} mm, {(chosen > FAILURE_MM).mean():.1%} fail")

    groups = (
        real_pairs(),
        renderings()[:14:5],
        [case.folder for case in cloud_cases("copd")[:4] + cloud_cases("l2r-test")[:2]],
    )
    strangers = [lungreg.register(inputs(a)[0], inputs(b)[1]) for group in groups for a, b in permutations(group, 2)]
    print(f"different patients: {sum(result.verdict == 'failed' for result in strangers)}/{len(strangers)} failed")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
