"""L-BFGS with a smoothing preconditioner. scipy's takes neither that nor a limit on the step."""

from collections import deque
from collections.abc import Callable

import numpy as np

from lungreg.geometry.separable import Banded, apply

MEMORY = 6

_History = deque[tuple[np.ndarray, np.ndarray, float]]  # step, change of the gradient, and their product
_Operator = Callable[[np.ndarray], np.ndarray]


def minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    longest_step: float,
    evaluations: int,
) -> np.ndarray:
    """`start` is (z, y, x, 3). No coefficient moves further than `longest_step` at once."""
    precondition = _smoother(start.shape[:3])
    point, (cost, gradient) = start, objective(start)
    history: _History = deque(maxlen=MEMORY)
    direction, scale = None, 1.0
    for _ in range(evaluations):
        if direction is None:
            direction = -_inverse_hessian(gradient, history, precondition, scale)
            length = float(np.abs(direction).max())
            if length == 0:
                break
            direction *= min(1, longest_step / length) if history else longest_step / length / 2
        trial_cost, trial_gradient = objective(point + direction)
        if not trial_cost < cost:
            direction *= 0.3
            continue
        change = trial_gradient - gradient
        if (curvature := float(np.vdot(direction, change))) > 0:
            history.append((direction, change, curvature))
            scale = curvature / float(np.vdot(change, precondition(change)))
        point, cost, gradient, direction = point + direction, trial_cost, trial_gradient, None
    return point


def _inverse_hessian(gradient: np.ndarray, history: _History, precondition: _Operator, scale: float) -> np.ndarray:
    vector, shares = gradient.copy(), []
    for step, change, curvature in reversed(history):
        shares.append(float(np.vdot(step, vector)) / curvature)
        vector -= shares[-1] * change
    vector = scale * precondition(vector)
    for (step, change, curvature), share in zip(history, reversed(shares)):
        vector += (share - float(np.vdot(change, vector)) / curvature) * step
    return vector


def _smoother(shape: tuple[int, ...]) -> _Operator:
    """The inverse of 1 + bending, which the cosine transform makes diagonal."""
    frequencies = [np.pi * np.arange(length) / length for length in shape]
    bases = [np.cos(np.outer(each, np.arange(len(each)) + 0.5)) for each in frequencies]
    bases = [basis / np.linalg.norm(basis, axis=1, keepdims=True) for basis in bases]
    forward, back = [Banded(basis) for basis in bases], [Banded(basis.T) for basis in bases]
    laplacian = sum(np.ix_(*(2 - 2 * np.cos(each) for each in frequencies)), np.zeros(shape))
    damping = np.repeat((1 / (1 + laplacian**2)).astype(np.float32)[..., None], 3, 3)
    return lambda vector: apply(apply(vector, forward) * damping, back)
