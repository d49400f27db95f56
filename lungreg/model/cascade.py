"""Passes in sequence, from one start or from the best of several."""

import numpy as np

from lungreg.model.matcher import Estimate, Matcher
from lungreg.model.network import Model


def first_start(model: Model, fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    scale = moving.std(0) / fixed.std(0) if model.preset.robust else 1
    return (fixed - fixed.mean(0)) * scale + moving.mean(0)


def run_passes(model: Model, fixed: np.ndarray, moving: np.ndarray) -> list[Estimate]:
    matcher, start, estimates = Matcher(model, fixed, moving), first_start(model, fixed, moving), []
    for settings in model.preset.passes:
        estimates.append(matcher.run(settings, start))
        start = estimates[-1].moved
    return estimates


def match(model: Model, fixed: np.ndarray, moving: np.ndarray) -> list[Estimate]:
    return run_passes(model, fixed, moving)
