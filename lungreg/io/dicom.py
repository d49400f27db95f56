"""DICOM folders. SimpleITK decodes single files; the stacking is done here, because its series reader guesses."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lungreg.errors import LungregError
from lungreg.geometry.grid import Grid
from lungreg.io.itk import from_itk, grid_of, quietly
from lungreg.io.limits import check_grid

_POSITION, _ORIENTATION, _SERIES, _SERIES_NUMBER, _TYPE = (
    "0020|0032",
    "0020|0037",
    "0020|000e",
    "0020|0011",
    "0008|0008",
)
_MODALITY, _DESCRIPTION = "0008|0060", "0008|103e"
_PHASES = "0020|0100", "0020|9241", "0018|1060", "0020|0012"  # temporal position, cycle share, trigger, acquisition
_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_SAME_PLACE_MM = 0.01


@dataclass(frozen=True)
class _File:
    path: Path
    tags: dict[str, str]
    size: tuple[int, ...]
    spacing: tuple[float, ...]
    position: np.ndarray
    axes: np.ndarray  # the directions of a row and of a column

    @property
    def height(self) -> float:
        return float(self.position @ np.cross(*self.axes))


def files_in(folder: Path) -> list[Path]:
    paths = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    return sorted(path for path in paths if path.is_file())


def looks_like_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or start[:2] == b"\x08\x00"


def read_dicom(source: Path, choice: int | None) -> tuple[np.ndarray, Grid]:
    """A folder or a multi-frame file. `choice` counts from 1 in the list that the error for several series gives."""
    with quietly:
        paths = filter(looks_like_dicom, files_in(source) if source.is_dir() else [source])
        stacks = _stacks([file for path in paths if (file := _header(path))])
        if not stacks:
            raise LungregError(f"{source} holds no DICOM volume. Give the folder with all slices of one series.")
        if (len(stacks) > 1 and choice is None) or (choice is not None and not 1 <= choice <= len(stacks)):
            listing = "".join(f"\n  {source}@{n}  {_describe(stack, source)}" for n, stack in enumerate(stacks, 1))
            raise LungregError(f"{source} holds {len(stacks)} series or phases. Choose one by its name here:{listing}")
        stack = stacks[(choice or 1) - 1]
        if len(stack) == 1:
            return _read_frames(stack[0].path)
        grid = _stack_grid(source, stack)
        return _read_slices(stack, grid)[..., None], _untilted(grid)


def _reader(path: Path) -> Any:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    reader.SetFileName(str(path))
    return reader


def _damaged(path: Path) -> LungregError:
    return LungregError(f"{path} is a truncated or damaged DICOM image. Copy or export the series again.")


def _header(path: Path) -> _File | None:
    """None for what is not a slice of a volume, such as a report, a directory or a scout view."""
    reader = _reader(path)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        with path.open("rb") as file:
            start = file.read(1 << 16)
        is_image = _PIXEL_DATA in start or b"1.2.840.10008.5.1.4.1.1.2\0" in start[:512]  # CT image storage
        if is_image and path.name.upper() != "DICOMDIR":
            raise _damaged(path) from error
        return None
    keys = (_POSITION, _ORIENTATION, _SERIES, _SERIES_NUMBER, _TYPE, _MODALITY, _DESCRIPTION, *_PHASES)
    tags = {key: reader.GetMetaData(key).strip(" \0") if reader.HasMetaDataKey(key) else "" for key in keys}
    if "LOCALIZER" in tags[_TYPE] or (reader.GetSize()[2] == 1 and not tags[_POSITION]):
        return None
    axes = np.reshape(reader.GetDirection(), (3, 3)).T[:2]
    return _File(path, tags, reader.GetSize(), reader.GetSpacing()[:2], np.array(reader.GetOrigin()), axes)


def _stacks(files: list[_File]) -> list[list[_File]]:
    series = defaultdict(list)
    for file in files:
        shape = file.size, tuple(np.round(file.spacing, 3)), tuple(file.axes.ravel().round(2))
        series[file.tags[_SERIES], shape, file.path if file.size[2] > 1 else None].append(file)
    stacks = [phase for group in series.values() for phase in _phases(sorted(group, key=lambda file: file.height))]
    volumes = [stack for stack in stacks if len(stack) > 1 or stack[0].size[2] > 1]
    return sorted(volumes, key=lambda stack: (stack[0].tags[_SERIES_NUMBER].zfill(12), stack[0].tags[_SERIES]))


def _phases(stack: list[_File]) -> list[list[_File]]:
    """Split a series that covers its places several times, if folders or a tag tell the passes apart."""
    if _doubled(stack):
        labellings = [[file.tags[key] for file in stack] for key in _PHASES]
        for labels in ([str(file.path.parent) for file in stack], *labellings):
            parts = [[file for file, label in zip(stack, labels) if label == one] for one in sorted({*labels})]
            if len({len(part) for part in parts}) == 1 and len(parts[0]) > 1 and not any(map(_doubled, parts)):
                return parts
    return [stack]


def _doubled(stack: list[_File]) -> list[int]:
    return np.flatnonzero(np.diff([file.height for file in stack]) < _SAME_PLACE_MM).tolist()


def _describe(stack: list[_File], source: Path) -> str:
    first = stack[0]
    size = f"{first.size[0]} x {first.size[1]} x {max(len(stack), first.size[2])}"
    where = f"in {first.path.parent.relative_to(source)}" if source in first.path.parent.parents else ""
    parts = first.tags[_MODALITY], f"series {first.tags[_SERIES_NUMBER] or '?'}", first.tags[_DESCRIPTION], size, where
    return ", ".join(filter(None, parts))


def _stack_grid(source: Path, stack: list[_File]) -> Grid:
    def between(index: int) -> str:
        return " and ".join(f"{file.path.name} (at {file.height:.2f} mm)" for file in stack[index : index + 2])

    if doubled := _doubled(stack):
        raise LungregError(f"{source} has doubled slices, such as {between(doubled[0])}. Keep one of each.")
    gaps = np.diff([file.height for file in stack])
    worst = int(np.abs(gaps - np.median(gaps)).argmax())
    step = (stack[-1].position - stack[0].position) / (len(stack) - 1)
    drift = max(np.linalg.norm(file.position - stack[0].position - n * step) for n, file in enumerate(stack))
    if max(abs(gaps[worst] - np.median(gaps)), drift) > 0.2 * np.median(gaps):
        problem = f"{between(worst)} are {gaps[worst]:.2f} mm apart, and most others {np.median(gaps):.2f} mm"
        raise LungregError(f"{source} has missing or uneven slices: {problem}. Export the whole series again.")
    first = stack[0]
    grid = Grid((len(stack), first.size[1], first.size[0]), np.c_[first.axes.T * first.spacing, step], first.position)
    check_grid(source, grid)
    return grid


def _untilted(grid: Grid) -> Grid:
    """Remove rounding noise from the slice direction; a real gantry tilt stays, as a sheared grid."""
    normal = np.cross(*grid.direction.T[:2])
    straight = normal * (normal @ grid.steps[:, 2])
    if np.linalg.norm(grid.steps[:, 2] - straight) * grid.shape[0] > 0.1:
        return grid
    return Grid(grid.shape, np.c_[grid.steps[:, :2], straight], grid.origin)


def _decode(path: Path) -> Any:
    try:
        return _reader(path).Execute()
    except RuntimeError as error:
        raise _damaged(path) from error


def _read_frames(path: Path) -> tuple[np.ndarray, Grid]:
    reader = _reader(path)
    reader.ReadImageInformation()
    grid_of(path, reader)
    return from_itk(path, _decode(path))


def _read_slices(stack: list[_File], grid: Grid) -> np.ndarray:
    import SimpleITK as sitk

    voxels = np.empty(grid.shape, np.int16)
    for index, file in enumerate(stack):
        pixels = sitk.GetArrayFromImage(_decode(file.path))[0]
        if pixels.ndim != 2:
            raise LungregError(f"{file.path} is a colour image. Give the CT series itself.")
        if voxels.dtype == np.int16 and not np.array_equal(pixels, pixels.astype(np.int16)):
            voxels = voxels.astype(np.float32)
        voxels[index] = pixels
    return voxels
