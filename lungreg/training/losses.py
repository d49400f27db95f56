"""The supervised loss, the paper's consistency loss, and its denoised form."""

import numpy as np
import torch
from torch import Tensor

from lungreg.geometry.clouds import local_mean
from lungreg.geometry.motion import fit_motion
from lungreg.model.cascade import infer_passes, match
from lungreg.model.matcher import Inference
from lungreg.model.network import Model
from lungreg.training.augmentation import Similarity, augment, harden, limit_size
from lungreg.training.examples import CloudPair, Example
from lungreg.training.synthesis import synthesise

MOST_FIXED_POINTS = 3000
PARTNER_MM = 2.0  # a candidate this close to the label is about right
FEATURE_SHARPNESS = 4.0
BELIEF_TEMPERATURE = 8.0


def supervised_loss(student: Model, example: Example, rng: np.random.Generator) -> Tensor:
    """The paper's mean L1 in its units. The cascade adds cross-entropies, which teach far more per pair."""
    example = limit_size(example, MOST_FIXED_POINTS)
    example = augment(harden(example, rng) if student.preset.robust else example, rng)
    passes = infer_passes(student, example.fixed, example.moving)
    trust, target = student.ops.array(example.trust), student.ops.array(example.partners - example.fixed)
    errors = [((inference.displacements - target).abs().mean(1) * trust).mean() for inference in passes]
    loss = torch.stack(errors).mean() / 160
    if student.preset.robust:
        loss = loss + torch.stack([_cross_entropies(student, example, inference) for inference in passes]).mean()
    return loss


def _cross_entropies(student: Model, example: Example, inference: Inference) -> Tensor:
    moving, partners = example.moving.astype(np.float32), example.partners.astype(np.float32)
    misses = ((moving.take(inference.candidates, 0) - partners[:, None]) ** 2).sum(-1) / (2 * PARTNER_MM**2)
    rightness = student.ops.array(np.exp(-np.minimum(misses, 30)) * example.trust[:, None])
    assert inference.feature_cost is not None
    by_features = -(-FEATURE_SHARPNESS * inference.feature_cost).log_softmax(1)
    by_beliefs = -(-inference.beliefs / BELIEF_TEMPERATURE).log_softmax(1)
    return ((by_features + BELIEF_SHARE * by_beliefs) * rightness).sum() / (rightness.sum() + 10)


BELIEF_SHARE = 0.1


def consistency_loss(student: Model, teacher: Model, pair: CloudPair, rng: np.random.Generator) -> Tensor:
    """Mean L1 between two streams after belief propagation, each with its own augmentation undone."""
    streams = []
    for model in (student, teacher):
        move = Similarity.random(rng)
        displacements = infer_passes(model, move(pair.fixed), move(pair.moving))[-1].displacements
        streams.append(displacements @ model.ops.array(move.undo))
    return (streams[0] - streams[1]).abs().mean() / 160


def denoised_consistency_loss(student: Model, teacher: Model, pair: CloudPair, rng: np.random.Generator) -> Tensor:
    """The teacher's smooth warp as a label where it fits the clouds, or as the motion of an exactly labelled pair."""
    move = Similarity.random(rng)
    fixed, moving = move(pair.fixed), move(pair.moving)
    estimate = match(teacher, fixed, moving)[-1]
    partners = pair.fixed + (estimate.moved - fixed) @ move.undo
    if rng.random() < 0.7:
        # Chance explains about a fifth of the points, and a right warp about half.
        trust = np.clip((local_mean(fixed, estimate.explained, 30) - 0.25) / 0.15, 0, 1)
        return supervised_loss(student, Example(pair.fixed, pair.moving, partners, trust), rng)
    to_fixed = fit_motion(partners, pair.fixed - partners, np.ones(len(partners)), 2.0, 100)
    example = synthesise(pair.moving, to_fixed, min(1, len(pair.fixed) / len(pair.moving)), rng)
    return supervised_loss(student, example, rng)
