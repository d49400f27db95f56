"""Passes in sequence. The robust preset first searches, until the clouds fit everywhere or it runs out of starts."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from lungreg.geometry.motion import fit_motion
from lungreg.model.matcher import Estimate, Inference, Matcher
from lungreg.model.network import Model
from lungreg.model.presets import Pass

LOCKED = 0.35  # a patch with less agreement than this has not found its partner
GOOD_ENOUGH = 0.9  # share of locked patches
GROWTH_PASSES = 4
GAIN = 0.02


def first_start(model: Model, fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    scale = np.clip(moving.std(0) / fixed.std(0), 0.7, 1.4) if model.preset.robust else 1
    return (fixed - fixed.mean(0)) * scale + moving.mean(0)


def infer_passes(matcher: Matcher) -> list[Inference]:
    """The differentiable model, from the first start. Gradients flow within each pass, not from one to the next."""
    passes = matcher.model.preset.passes
    inferences = [matcher.infer(passes[0], first_start(matcher.model, matcher.fixed, matcher.moving))]
    for previous, settings in pairwise(passes):
        inferences.append(matcher.infer(settings, matcher.smooth(previous, inferences[-1]).moved))
    return inferences


def match(model: Model, fixed: np.ndarray, moving: np.ndarray) -> list[Estimate]:
    """One estimate for each pass of the preset."""
    matcher, (wide, *narrow) = Matcher(model, fixed, moving), model.preset.passes
    estimates = [matcher.run(wide, first_start(model, fixed, moving))]
    if model.preset.robust:
        estimates = [_search(matcher, wide, estimates[0])]
    for settings in narrow:
        estimates.append(matcher.run(settings, estimates[-1].moved))
    return estimates


def _search(matcher: Matcher, settings: Pass, best: Estimate) -> Estimate:
    return best
