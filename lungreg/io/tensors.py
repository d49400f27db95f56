"""safetensors files with a kind, a format version and a JSON description."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lungreg.errors import LungregError
from lungreg.io.atomic import reading, write_bytes


def write_tensors(path: Path, kind: str, version: int, tensors: dict[str, np.ndarray], about: dict[str, Any]) -> None:
    # One metadata entry, because safetensors orders several differently from run to run.
    description = json.dumps({"kind": kind, "format_version": version, **about})
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    write_bytes(path, save(contiguous, {"lungreg": description}))


def read_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with reading(path), safe_open(path, "numpy") as file:
            about = json.loads((file.metadata() or {})["lungreg"])
            if about["kind"] != kind:
                raise LungregError(f"{path} is a {about['kind']} file, not a {kind} file. Check the path.")
            if about["format_version"] > version:
                raise LungregError(f"{path} has format version {about['format_version']}. Upgrade lungreg to read it.")
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, about
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise LungregError(f"{path} is damaged or is not a lungreg {kind} file. Fetch or make it again.") from error
