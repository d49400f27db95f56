"""All that training needs to go on where it stopped."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lungreg.io.tensors import read_tensors, write_tensors

FORMAT_VERSION = 1
_PARTS = ("student", "teacher", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Checkpoint:
    step: int
    seconds: float
    student: dict[str, np.ndarray]
    teacher: dict[str, np.ndarray]
    exp_avg: dict[str, np.ndarray]
    exp_avg_sq: dict[str, np.ndarray]


def write_checkpoint(path: Path, state: Checkpoint) -> None:
    tensors = {f"{part}/{name}": value for part in _PARTS for name, value in getattr(state, part).items()}
    write_tensors(path, "checkpoint", FORMAT_VERSION, tensors, {"step": state.step, "seconds": state.seconds})


def read_checkpoint(path: Path) -> Checkpoint:
    tensors, about = read_tensors(path, "checkpoint", FORMAT_VERSION)
    parts: dict[str, dict[str, np.ndarray]] = {part: {} for part in _PARTS}
    for key, value in tensors.items():
        part, name = key.split("/")
        parts[part][name] = value
    return Checkpoint(about["step"], about["seconds"], **parts)
