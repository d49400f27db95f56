"""NIfTI-1 and NIfTI-2. nibabel parses the header, since SimpleITK misreads too much; isal does the gzip."""

import math
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from isal import igzip, isal_zlib
from isal.igzip_lib import IsalError
from nibabel import Nifti1Header, Nifti2Header
from nibabel.spatialimages import HeaderDataError

from lungreg.errors import LungregError
from lungreg.geometry.grid import Grid
from lungreg.io.limits import check_grid
from lungreg.threads import in_parallel, thread_count

SUFFIXES = (".nii.gz", ".nii")
RAS_TO_LPS = np.array([-1, -1, 1])

_VECTOR, _RAS_DISPLACEMENT = 1007, 1006
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns
_BLOCK_BYTES = 1 << 22
_BEST_DEFLATE_RATIO = 1032
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    ValueError,
    KeyError,
    OverflowError,
    igzip.BadGzipFile,
    IsalError,
    zlib.error,
    HeaderDataError,
)


def read_nifti(path: Path) -> tuple[np.ndarray, Grid]:
    """(z, y, x, components) with slope and intercept applied, and its grid."""
    with path.open("rb") as raw:
        compressed = raw.peek(2)[:2] == b"\x1f\x8b"
        most_bytes = path.stat().st_size * (_BEST_DEFLATE_RATIO if compressed else 1)
        try:
            with np.errstate(all="ignore"):  # a damaged header may hold any float
                return _read(path, igzip.open(raw) if compressed else raw, most_bytes)
        except _DAMAGE as error:
            raise LungregError(f"{path} is truncated, damaged or not NIfTI. Copy or export it again.") from error


def _read(path: Path, file: Any, most_bytes: int) -> tuple[np.ndarray, Grid]:
    block = file.read(Nifti1Header.sizeof_hdr)
    if block[4:7] == b"n+2":
        block += file.read(Nifti2Header.sizeof_hdr - len(block))
    if not (block[344:347] == b"n+1" or len(block) == Nifti2Header.sizeof_hdr):
        raise ValueError("no NIfTI magic")
    header = (Nifti2Header if len(block) == Nifti2Header.sizeof_hdr else Nifti1Header)(block.ljust(348), check=False)

    x, y, z, phases, *components = (*map(int, header.get_data_shape()), 1, 1, 1, 1)
    if phases > 1:
        raise LungregError(f"{path} is a 4D image with {phases} volumes. Save each phase as its own 3D file.")
    affine = _affine(header) * RAS_TO_LPS[:, None] * _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    grid = Grid((z, y, x), affine[:, :3], affine[:, 3])
    check_grid(path, grid)
    dtype, shape = header.get_data_dtype(), (math.prod(components), z, y, x)
    if dtype.kind not in "iuf" or dtype.itemsize > 8 or shape[0] not in (1, 3):
        raise LungregError(f"{path} holds colours, complex numbers or tensors. Give an image of plain numbers.")
    offset = max(int(header["vox_offset"]), len(block) + 4)
    if offset + math.prod(shape) * dtype.itemsize > most_bytes:
        raise EOFError

    file.read(offset - len(block))
    voxels = np.empty(shape, dtype)
    _fill(file, voxels.reshape(-1).view(np.uint8))
    file.read(1)  # reaching the end verifies the gzip checksum
    voxels = np.moveaxis(_scaled(voxels.astype(dtype.newbyteorder("="), copy=False), *header.get_slope_inter()), 0, -1)
    if header["intent_code"] == _RAS_DISPLACEMENT and shape[0] == 3:
        voxels = voxels * RAS_TO_LPS.astype(np.float32)
    return voxels, grid


def _fill(file: Any, buffer: np.ndarray) -> None:
    for start in range(0, len(buffer), _BLOCK_BYTES):
        block = buffer[start : start + _BLOCK_BYTES]
        if file.readinto(block.data) != len(block):
            raise EOFError


def _affine(header: Any) -> np.ndarray:
    """The frame that ITK gives the file, so that our fields fit it there. A really sheared sform is kept."""
    sform, qform = header.get_sform()[:3], None
    if header["qform_code"] > 0:
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
        qform = header.get_qform()[:3]
    if header["sform_code"] <= 0:
        return qform if qform is not None else np.diag([*header["pixdim"][1:4] * RAS_TO_LPS, 0])[:3]
    spacing = np.linalg.norm(sform[:, :3], axis=0)
    direction = sform[:, :3] / spacing
    shear = np.abs(direction.T @ direction - np.eye(3)).max()
    if not shear < 0.005:
        return sform
    if qform is not None and (shear > 1e-4 or (header["sform_code"] != 1 and np.abs(sform - qform).max() > 1e-3)):
        return qform
    left, _, right = np.linalg.svd(direction)
    return np.c_[left @ right * spacing, sform[:, 3]]


def _scaled(voxels: np.ndarray, slope: float | None, intercept: float | None) -> np.ndarray:
    slope, intercept = slope or 1.0, intercept or 0.0
    if (slope, intercept) == (1, 0):
        return voxels
    if voxels.dtype.kind != "f" and slope == 1 and intercept.is_integer():
        lowest, highest = int(voxels.min()) + intercept, int(voxels.max()) + intercept
        if max(-lowest, highest, abs(intercept)) < 2**15:
            return voxels.astype(np.int16) + np.int16(intercept)
    scaled = voxels.astype(np.float32)
    scaled *= slope
    scaled += intercept
    return scaled


def write_nifti(path: Path, voxels: np.ndarray, grid: Grid, vector_axis: int = 4) -> None:
    """(z, y, x) or (z, y, x, 3), under a fresh header. Vectors go on the fifth axis, as ITK wants them."""
    affine = np.eye(4)
    affine[:3] = np.c_[grid.steps, grid.origin] * RAS_TO_LPS[:, None]
    header = Nifti1Header()
    header.set_data_dtype(voxels.dtype)
    header.set_data_shape((*grid.counts, *([1] * (vector_axis - 3) + [3] if voxels.ndim == 4 else [])))
    header.set_sform(affine, 1)
    header.set_qform(affine, 1)
    header.set_xyzt_units("mm")
    header["vox_offset"] = 352
    if voxels.ndim == 4 and vector_axis == 4:
        header["intent_code"] = _VECTOR

    step = max(1, _BLOCK_BYTES // (voxels.itemsize * grid.shape[1] * grid.shape[2]))
    volumes = np.moveaxis(voxels, -1, 0) if voxels.ndim == 4 else [voxels]
    blocks = [np.frombuffer(header.binaryblock + bytes(4), np.uint8)]
    blocks += [volume[start : start + step] for volume in volumes for start in range(0, len(volume), step)]
    with path.open("wb") as file:
        if path.name.lower().endswith(".gz"):
            _write_gzip(file, blocks)
        else:
            file.writelines(np.ascontiguousarray(block).data for block in blocks)


def _write_gzip(file: IO[bytes], blocks: list[np.ndarray]) -> None:
    """One gzip member whose blocks are deflated side by side; isal's threaded writer stamps the time and copies."""
    file.write(b"\x1f\x8b\x08\0\0\0\0\0\0\xff")
    checksum = 0
    for batch in _batches(blocks, 4 * thread_count()):
        for deflated, block_checksum, length in in_parallel(_deflate, batch):
            file.write(deflated)
            checksum = isal_zlib.crc32_combine(checksum, block_checksum, length)
    final_block = b"\x03\0"
    file.write(final_block + struct.pack("<II", checksum, sum(block.nbytes for block in blocks) % 2**32))


def _batches(blocks: list[np.ndarray], size: int) -> Iterable[list[np.ndarray]]:
    return (blocks[start : start + size] for start in range(0, len(blocks), size))


def _deflate(block: np.ndarray) -> tuple[bytes, int, int]:
    content, compressor = np.ascontiguousarray(block).data, isal_zlib.compressobj(1, wbits=-15)
    deflated = compressor.compress(content) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)
    return deflated, isal_zlib.crc32(content), block.nbytes
