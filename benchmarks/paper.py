"""The paper's table with --preset paper, from random weights. Run it again to resume.

usage: python benchmarks/paper.py [--steps N] [--threads N] [--publish]
"""

import argparse

import numpy as np
from datasets import DATA, ROOT, WORK, CloudCase, cloud_cases, table

from lungreg.model.cascade import match
from lungreg.model.network import Model, random_model
from lungreg.model.presets import PAPER
from lungreg.model.weights import write_model
from lungreg.threads import limit_threads
from lungreg.training.loop import Plan, fit
from lungreg.training.recipes import consistency, supervised


def train(name: str, steps: int, source: list[CloudCase], target: list[CloudCase] | None = None) -> Model:
    terms = [supervised([case.labelled for case in source])]
    if target:
        terms.append(consistency([case.unlabeled for case in target], denoised=False))
    return fit(random_model(PAPER, 0), terms, Plan(steps, 0.01), WORK / f"paper-{steps}" / f"{name}.checkpoint")


def report(title: str, models: list[Model], cases: list[CloudCase], scales: np.ndarray | None = None) -> None:
    errors = []
    for model, case in zip(models, cases):
        points, partners = case.reference[:, :3], case.reference[:, 3:]
        errors.append(points + match(model, case.fixed, case.moving)[-1].motion(points) - partners)
    units = {"true mm": np.ones(len(cases))} | ({} if scales is None else {"paper's units": scales})
    for unit, factors in units.items():
        means = [np.linalg.norm(error * factor, axis=1).mean() for error, factor in zip(errors, factors)]
        print(f"{title:30} {np.mean(means):5.2f} {unit:14}", *(f"{mean:.2f}" for mean in means), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--publish", action="store_true", help="write the four named models to weights/")
    options = parser.parse_args()
    limit_threads(options.threads)
    steps = options.steps
    dct, copd, l2r_train, l2r_test = map(cloud_cases, ("4dct", "copd", "l2r-train", "l2r-test"))
    scales = table(DATA / "keypoints" / "copd" / "paper_scale.csv")[:, 1:]

    def keep(name: str, model: Model) -> Model:
        if options.publish:
            write_model(ROOT / "weights" / f"{name}.safetensors", model)
        return model

    report("4DCT to COPD, source only", [keep("4dct-source", train("4dct-source", steps, dct))] * 10, copd, scales)
    report("COPD to L2R, source only", [keep("copd-source", train("copd-source", steps, copd))] * 10, l2r_test)
    adapted = keep("l2r-adapted", train("l2r-adapted", steps, copd, l2r_train))
    report("COPD to L2R, Mean Teacher", [adapted] * 10, l2r_test)

    others = [copd[: 2 * fold] + copd[2 * fold + 2 :] for fold in range(5)]
    folds = [train(f"copd-adapted-{fold}", steps, dct, cases) for fold, cases in enumerate(others)]
    keep("copd-adapted", folds[0])
    report("4DCT to COPD, Mean Teacher", [folds[case // 2] for case in range(10)], copd, scales)
    report("COPD to L2R, target only", [train("l2r-target", steps, l2r_train)] * 10, l2r_test)
    folds = [train(f"copd-target-{fold}", steps, cases) for fold, cases in enumerate(others)]
    report("4DCT to COPD, target only", [folds[case // 2] for case in range(10)], copd, scales)


if __name__ == "__main__":
    main()
