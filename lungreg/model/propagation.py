"""Min-sum loopy belief propagation on the CPU, forward and backward. `torch_ops` holds its plain definition."""

from dataclasses import dataclass

import numpy as np

from lungreg.compiled import kernel
from lungreg.threads import in_chunks

# A message whose gradient is below this share of the largest one is not traced back.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class MarkovField:
    """Choose one of K steps at each of N points. An edge costs min(stiffness x |step - step|^2, cap)."""

    steps: np.ndarray  # (N, 3, K) float32 mm; coordinate by coordinate, so that loops over K vectorise
    edges: np.ndarray  # (E, 2) point indices, each pair once
    stiffness: np.ndarray  # (E,) float32
    cap: float
    rounds: int


def propagate(field: MarkovField, data_cost: np.ndarray, history: list[np.ndarray] | None = None) -> np.ndarray:
    """Beliefs, (N, K), as costs. `history` collects what each round sent from, for `propagate_backward`."""
    messages = np.zeros((len(field.edges), 2, data_cost.shape[1]), np.float32)
    beliefs = data_cost
    for _ in range(field.rounds):
        sent = np.empty_like(messages if history is not None else messages[:0])
        in_chunks(_send, len(messages), field.steps, field.edges, field.stiffness, field.cap, beliefs, messages, sent)
        beliefs = data_cost.copy()
        _collect(field.edges, messages, beliefs)
        if history is not None:
            history.append(sent)
    return beliefs


def propagate_backward(field: MarkovField, history: list[np.ndarray], belief_gradient: np.ndarray) -> np.ndarray:
    """The gradient of the data cost. Few messages carry any gradient, so their winners are found again here."""
    total = belief_gradient.copy()
    sent_gradient = np.zeros_like(history[0])
    floor = NEGLIGIBLE * float(np.abs(belief_gradient).max())
    for sent in reversed(history):
        arguments = field.steps, field.edges, field.stiffness, field.cap, sent, floor, belief_gradient, sent_gradient
        in_chunks(_trace_back, len(sent), *arguments)
        belief_gradient = np.zeros_like(total)
        _collect(field.edges, sent_gradient, belief_gradient)
        total += belief_gradient
    return total


@kernel
def _collect(edges: np.ndarray, per_edge_end: np.ndarray, per_point: np.ndarray) -> None:
    for edge in range(len(edges)):
        for end in range(2):
            total, part = per_point[edges[edge, end]], per_edge_end[edge, end]
            for candidate in range(len(total)):
                total[candidate] += part[candidate]


@kernel
def _send(
    start: int,
    stop: int,
    steps: np.ndarray,
    edges: np.ndarray,
    stiffness: np.ndarray,
    cap: float,
    beliefs: np.ndarray,
    messages: np.ndarray,
    sent: np.ndarray,
) -> None:
    """Replace messages[edge, end], which arrives at edges[edge, end], by the next round's."""
    count = steps.shape[2]
    ceiling = np.float32(cap)
    costs = np.empty((2, count), np.float32)
    live = np.empty(count + 4, np.int64)
    terms = np.empty((count + 4, 4), np.float32)
    for edge in range(start, stop):
        for end in range(2):
            belief, arrived, cost = beliefs[edges[edge, end]], messages[edge, end], costs[end]
            lowest = np.float32(1e30)
            for candidate in range(count):
                cost[candidate] = belief[candidate] - arrived[candidate]
                lowest = min(lowest, cost[candidate])
            for candidate in range(count):
                cost[candidate] -= lowest
            if len(sent):
                for candidate in range(count):
                    sent[edge, end, candidate] = cost[candidate]

        weight = stiffness[edge]
        for end in range(2):
            source, target, cost = steps[edges[edge, end]], steps[edges[edge, 1 - end]], costs[end]
            alive = 0
            for candidate in range(count):  # a source above the cap can never win
                live[alive] = candidate
                alive += cost[candidate] < ceiling
            # With the square expanded, each pair of candidates takes three multiply-adds and a minimum.
            for slot in range(alive + 3):
                candidate = live[slot] if slot < alive else live[0]
                x, y, z = source[0, candidate], source[1, candidate], source[2, candidate]
                slope = np.float32(-2) * weight
                terms[slot, 0], terms[slot, 1], terms[slot, 2] = slope * x, slope * y, slope * z
                terms[slot, 3] = cost[candidate] + weight * (x * x + y * y + z * z)

            message, xs, ys, zs = messages[edge, 1 - end], target[0], target[1], target[2]
            for candidate in range(count):
                message[candidate] = 1e30
            for slot in range(0, alive, 4):
                ax, ay, az, a = terms[slot, 0], terms[slot, 1], terms[slot, 2], terms[slot, 3]
                bx, by, bz, b = terms[slot + 1, 0], terms[slot + 1, 1], terms[slot + 1, 2], terms[slot + 1, 3]
                cx, cy, cz, c = terms[slot + 2, 0], terms[slot + 2, 1], terms[slot + 2, 2], terms[slot + 2, 3]
                dx, dy, dz, d = terms[slot + 3, 0], terms[slot + 3, 1], terms[slot + 3, 2], terms[slot + 3, 3]
                for candidate in range(count):
                    x, y, z = xs[candidate], ys[candidate], zs[candidate]
                    first = min(a + ax * x + ay * y + az * z, b + bx * x + by * y + bz * z)
                    second = min(c + cx * x + cy * y + cz * z, d + dx * x + dy * y + dz * z)
                    message[candidate] = min(message[candidate], min(first, second))
            for candidate in range(count):
                x, y, z = xs[candidate], ys[candidate], zs[candidate]
                message[candidate] = min(message[candidate] + weight * (x * x + y * y + z * z), ceiling)


@kernel
def _trace_back(
    start: int,
    stop: int,
    steps: np.ndarray,
    edges: np.ndarray,
    stiffness: np.ndarray,
    cap: float,
    sent: np.ndarray,
    floor: float,
    belief_gradient: np.ndarray,
    sent_gradient: np.ndarray,
) -> None:
    """Replace the gradient of what the next round sent from by that of what this round sent from."""
    count = steps.shape[2]
    ceiling = np.float32(cap)
    arriving = np.empty((2, count), np.float32)
    totals = np.empty(count, np.float32)
    ordered = totals.view(np.int32)  # floats that are not negative sort as their bits do
    for edge in range(start, stop):
        for end in range(2):
            for candidate in range(count):
                arriving[end, candidate] = belief_gradient[edges[edge, end], candidate]
                arriving[end, candidate] -= sent_gradient[edge, end, candidate]
                sent_gradient[edge, end, candidate] = 0
        weight = stiffness[edge]
        for end in range(2):
            source, target, cost = steps[edges[edge, end]], steps[edges[edge, 1 - end]], sent[edge, end]
            xs, ys, zs = source[0], source[1], source[2]
            for candidate in range(count):
                gradient = arriving[1 - end, candidate]
                if abs(gradient) <= floor:
                    continue
                x, y, z = target[0, candidate], target[1, candidate], target[2, candidate]
                for other in range(count):
                    dx, dy, dz = xs[other] - x, ys[other] - y, zs[other] - z
                    totals[other] = cost[other] + min(weight * (dx * dx + dy * dy + dz * dz), ceiling)
                winner = np.int64(1) << 62
                for other in range(count):
                    winner = min(winner, (np.int64(ordered[other]) << 16) | other)
                sent_gradient[edge, end, winner & 0xFFFF] += gradient
