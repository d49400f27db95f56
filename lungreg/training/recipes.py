"""The terms that make the loop supervised training, the paper's Mean Teacher, or adaptation without a source."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from lungreg.training.examples import CloudPair, Example
from lungreg.training.loop import Term
from lungreg.training.losses import consistency_loss, denoised_consistency_loss, supervised_loss
from lungreg.training.synthesis import synthesise_breath

Item = TypeVar("Item")


def supervised(source: Sequence[Example]) -> Term:
    return Term("supervised", lambda student, _, rng: supervised_loss(student, _pick(source, rng), rng))


def synthesised(target: Sequence[CloudPair]) -> Term:
    return Term(
        "supervised", lambda student, _, rng: supervised_loss(student, synthesise_breath(_pick(target, rng), rng), rng)
    )


def consistency(target: Sequence[CloudPair], denoised: bool) -> Term:
    loss = denoised_consistency_loss if denoised else consistency_loss
    return Term("consistency", lambda student, teacher, rng: loss(student, teacher, _pick(target, rng), rng), True)


def _pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]
