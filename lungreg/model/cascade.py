"""Passes in sequence, from one start or from the best of several."""

from itertools import pairwise

import numpy as np

from lungreg.model.matcher import Estimate, Inference, Matcher
from lungreg.model.network import Model


def first_start(model: Model, fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    scale = moving.std(0) / fixed.std(0) if model.preset.robust else 1
    return (fixed - fixed.mean(0)) * scale + moving.mean(0)


def infer_passes(model: Model, fixed: np.ndarray, moving: np.ndarray) -> list[Inference]:
    """The differentiable model, from the first start. Gradients flow within each pass, not from one to the next."""
    matcher, passes = Matcher(model, fixed, moving), model.preset.passes
    inferences = [matcher.infer(passes[0], first_start(model, fixed, moving))]
    for previous, settings in pairwise(passes):
        inferences.append(matcher.infer(settings, matcher.smooth(previous, inferences[-1]).moved))
    return inferences


def match(model: Model, fixed: np.ndarray, moving: np.ndarray) -> list[Estimate]:
    matcher, start, estimates = Matcher(model, fixed, moving), first_start(model, fixed, moving), []
    for settings in model.preset.passes:
        estimates.append(matcher.run(settings, start))
        start = estimates[-1].moved
    return estimates
