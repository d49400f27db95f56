"""The hard set: failures, the ablation, and how well the verdict, the confidence and the score track the error.

usage: python benchmarks/robustness.py [SEED]
"""

import pickle
import sys
import tempfile
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from datasets import cloud_cases, inputs, real_pairs, renderings
from hard_clouds import hard_clouds
from hard_scans import hard_scans
from scipy.spatial import KDTree

import lungreg
from lungreg.io.itk import to_itk
from lungreg.io.points import write_points

FAILURE_MM = 5.0


def measure(sources: list[Any], reference: np.ndarray, **options: Any) -> dict[str, Any]:
    result = lungreg.register(*sources, **options)
    errors = np.linalg.norm(reference[:, :3] + result.field(reference[:, :3]) - reference[:, 3:], axis=1)
    confidence = result.matches[KDTree(result.keypoints("fixed")).query(reference[:, :3])[1], 6]
    facts = {"error": errors.mean(), "verdict": result.verdict, "evidence": result.report["evidence"]}
    return facts | {"points": np.c_[confidence, errors]}


def main(seed: int) -> None:
    runs: dict[str, list[dict[str, Any]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, "fixed.csv"), Path(scratch, "moving.csv")]
        for case in hard_clouds(seed):
            write_points(paths[0], case.fixed)
            write_points(paths[1], case.moving)
            for name, weights in (("clouds, no features", "none"), ("clouds, features", "default")):
                runs.setdefault(name, []).append(measure(paths, case.reference, weights=weights) | {"kind": case.kind})
    for kind, scans, reference in hard_scans(seed):
        images = [to_itk(scan.voxels, scan.grid) for scan in scans]
        for name, options in (
            ("scans, no features", {"weights": "none", "refine": False}),
            ("scans, features", {"refine": False}),
            ("scans, features and refinement", {}),
        ):
            runs.setdefault(name, []).append(measure(images, reference, **options) | {"kind": kind})
    for name, found in runs.items():
        errors = np.array([run["error"] for run in found])
        failures = [run["kind"] for run in found if run["error"] > FAILURE_MM]
        print(
            f"{name:31} mean {errors.mean():.2f}, median {np.median(errors):.2f}, {len(failures)}/{len(found)} fail",
            *failures,
        )

    everything = [run for found in runs.values() for run in found]
    for title, low, high in (
        ("under 2.5 mm", 0, 2.5),
        ("2.5 to 5 mm", 2.5, FAILURE_MM),
        ("above 5 mm", FAILURE_MM, np.inf),
    ):
        verdicts = [run["verdict"] for run in everything if low <= run["error"] < high]
        print(title, {verdict: verdicts.count(verdict) for verdict in ("good", "check", "failed")})
    confidence, errors = np.vstack([run["points"] for run in everything]).T
    for low, high in ((0, 0.2), (0.2, 0.4), (0.4, 0.6), (0.6, 1.01)):
        chosen = errors[(confidence >= low) & (confidence < high)]
        print(
            f"confidence from {low}: median error {np.median(chosen):.2f} mm, {(chosen > FAILURE_MM).mean():.1%} above 5 mm"
        )

    groups = (
        real_pairs(),
        renderings()[:14:5],
        [case.folder for case in cloud_cases("copd")[:4] + cloud_cases("l2r-test")[:2]],
    )
    strangers = [lungreg.register(inputs(a)[0], inputs(b)[1]) for group in groups for a, b in permutations(group, 2)]
    print(f"different patients: {sum(result.verdict == 'failed' for result in strangers)}/{len(strangers)} failed")
    pickle.dump((runs, [r.report["evidence"] for r in strangers]), open("/tmp/w/rob.pk", "wb"))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
