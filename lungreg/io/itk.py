"""SimpleITK images, MetaImage and NRRD. SimpleITK is imported only when one of them is met."""

import os
import re
import threading
from pathlib import Path
from typing import Any

import numpy as np

from lungreg.errors import LungregError
from lungreg.geometry.grid import Grid
from lungreg.io.limits import check_grid

_READERS = {".mha": "MetaImageIO", ".mhd": "MetaImageIO", ".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO"}
SUFFIXES = tuple(_READERS)


class _Quietly:
    """ITK's readers print their complaints straight to the process's stderr, besides raising. Threads may overlap."""

    def __init__(self) -> None:
        self.lock, self.users, self.original = threading.Lock(), 0, -1

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.original = os.dup(2)
                with Path(os.devnull).open("wb") as sink:
                    os.dup2(sink.fileno(), 2)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                os.dup2(self.original, 2)
                os.close(self.original)


quietly = _Quietly()


def grid_of(source: Path | str, image: Any) -> Grid:
    """Of an image, or of a reader that has read its header."""
    size = image.GetSize()
    if len(size) < 3:
        raise LungregError(f"{source} is a 2D image. Give a 3D volume, or the whole DICOM folder.")
    if np.prod(size[3:]) > 1:
        raise LungregError(f"{source} is a 4D image with {size[3]} volumes. Save each phase as its own 3D file.")
    direction = np.reshape(image.GetDirection(), (len(size), -1))[:3, :3]
    grid = Grid(size[2::-1], direction * image.GetSpacing()[:3], np.array(image.GetOrigin()[:3]))
    check_grid(source, grid)
    return grid


def from_itk(source: Path | str, image: Any) -> tuple[np.ndarray, Grid]:
    """(z, y, x, components) and its grid."""
    import SimpleITK as sitk

    grid = grid_of(source, image)
    return sitk.GetArrayFromImage(image).reshape(*grid.shape, -1), grid


def to_itk(voxels: np.ndarray, grid: Grid) -> Any:
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetOrigin(grid.origin.tolist())
    image.SetSpacing(grid.spacing.tolist())
    image.SetDirection(grid.direction.ravel().tolist())
    return image


def read_itk(path: Path) -> tuple[np.ndarray, Grid]:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetImageIO(_READERS[path.suffix.lower()])
    reader.SetFileName(str(path))
    try:
        with quietly:
            reader.ReadImageInformation()
            grid_of(path, reader)
            image = reader.Execute()
    except RuntimeError as error:
        problem = "is truncated or damaged, or its data file is missing"
        raise LungregError(f"{path} {problem}. Copy or export it again.") from error
    return from_itk(path, image)


def write_itk(path: Path, voxels: np.ndarray, grid: Grid, metadata: dict[str, str] | None = None) -> None:
    import SimpleITK as sitk

    image = to_itk(voxels, grid)
    for key, value in (metadata or {}).items():
        image.SetMetaData(key, value)
    lower_case = path.with_suffix(path.suffix.lower())  # ITK would write another suffix otherwise
    try:
        with quietly:
            sitk.WriteImage(image, str(lower_case), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError("the image writer failed") from error
    lower_case.replace(path)


def data_files(header: Path) -> list[Path]:
    """The file that holds the voxels of a detached .mhd or .nhdr header."""
    if header.suffix.lower() not in (".mhd", ".nhdr") or not header.is_file():
        return []
    with header.open("rb") as file:
        names = re.findall(rb"(?im)^(?:ElementDataFile *=|data ?file *:) *(.+?)\s*$", file.read(1 << 16))
    return [path for name in names if (path := header.parent / os.fsdecode(name)).is_file()]
