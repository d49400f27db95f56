"""The weights file."""

from pathlib import Path

import numpy as np

from lungreg.errors import LungregError
from lungreg.io.tensors import read_tensors, write_tensors
from lungreg.model.network import Model, parameter_shapes
from lungreg.model.ops import NumpyOps
from lungreg.model.presets import PRESETS

FORMAT_VERSION = 1


def write_model(path: Path, model: Model) -> None:
    write_tensors(path, "weights", FORMAT_VERSION, model.on(NumpyOps()).parameters, {"preset": model.preset.name})


def read_model(path: Path) -> Model:
    parameters, about = read_tensors(path, "weights", FORMAT_VERSION)
    shapes = {name: value.shape for name, value in parameters.items() if np.isfinite(value).all()}
    if shapes != parameter_shapes() or str(about.get("preset")) not in PRESETS:
        raise LungregError(f"{path} is damaged: its numbers do not make up a model. Fetch or train it again.")
    return Model(PRESETS[about["preset"]], parameters).on(NumpyOps())
