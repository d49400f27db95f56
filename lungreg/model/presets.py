"""The matcher's two settings."""

from dataclasses import dataclass
from math import inf

from lungreg.geometry.motion import Smoothing


@dataclass(frozen=True)
class Pass:
    """One round of candidates, belief propagation and smoothing. Costs are negative log probabilities.

    The pair cost of an edge is half the squared difference of its two steps, over
    `tolerance_mm`^2 + (`stretch` x edge length)^2, and at most `cap`.
    """

    candidates: int  # the nearest moving points
    rounds: int
    tolerance_mm: float
    stretch: float
    cap: float
    reach_mm: float  # deviation of the Gaussian prior on a step
    feature_weight: float
    smoothing: Smoothing
    shortlist: int = 0  # with a network, this many of the most similar points anywhere replace the nearest
    trusts_start: bool = False  # to tell which fixed points the moving cloud covers


@dataclass(frozen=True)
class Preset:
    name: str
    passes: tuple[Pass, ...]
    fixed_neighbours: int
    moving_neighbours: int
    unit_mm: float  # the network sees coordinates divided by this
    sees_position: bool  # otherwise the features do not change when a cloud is shifted
    robust: bool  # tries several starts, and trains on hardened pairs


PAPER_UNIT_MM = 160.0

# The paper's softmax(-50 x belief) and pair cost of 10 per squared unit, restated at temperature 1 in mm.
PAPER = Preset(
    name="paper",
    passes=(Pass(256, 4, PAPER_UNIT_MM / (2 * 50 * 10) ** 0.5, 0.0, inf, inf, 50.0, Smoothing(1.5, 22.0, 600)),),
    fixed_neighbours=10,
    moving_neighbours=40,
    unit_mm=PAPER_UNIT_MM,
    sees_position=True,
    robust=False,
)

CASCADE = Preset(
    name="cascade",
    passes=(
        Pass(256, 8, 1.5, 0.2, 5.0, 30.0, 4.0, Smoothing(2.5, 5.0, 80, 2.0), shortlist=128),
        Pass(96, 6, 1.5, 0.13, 5.0, 20.0, 2.0, Smoothing(2.0, 12.0, 200, 1.5), trusts_start=True),
        Pass(32, 5, 1.2, 0.1, 4.5, 20.0, 0.5, Smoothing(1.5, 20.0, 900, 0.3, 5.5), trusts_start=True),
    ),
    fixed_neighbours=20,
    moving_neighbours=40,
    unit_mm=10.0,
    sees_position=False,
    robust=True,
)

PRESETS = {preset.name: preset for preset in (CASCADE, PAPER)}
