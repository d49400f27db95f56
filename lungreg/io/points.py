"""Point files: what they hold, and what they declare about their coordinates."""

import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lungreg.errors import LungregError
from lungreg.geometry.grid import Grid
from lungreg.io import dirlab
from lungreg.io.atomic import write_bytes
from lungreg.io.limits import FARTHEST_MM, MOST_POINTS, check_extent, check_keypoints
from lungreg.io.tables import Row, column_key, read_text, split_rows, write_table

SUFFIXES = (".csv", ".tsv", ".txt", ".pts", ".fcsv", ".json")
READINGS = {"lps": "LPS mm", "ras": "RAS mm", "voxel": "0-based voxels", "voxel1": "1-based voxels"}
PAIR_COLUMNS = tuple(f"{role}_{axis}" for role in ("fixed", "moving") for axis in "xyz")

_RAS_TO_LPS = np.array([-1, -1, 1])
_LEARN2REG_NAME = re.compile(r"(case_\d{3}(_(exp|insp))?|[a-z0-9]+_\d{4}_000\d)\.(csv|txt)", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class PointFile:
    """`values` is (N, 3), or (N, 6) with the fixed points first. `coords` is one of READINGS, if declared."""

    path: Path
    values: np.ndarray
    coords: str | None = None
    declared_by: str = ""
    labels: tuple[str, ...] | None = None


def to_world(values: np.ndarray, coords: str, grid: Grid | None) -> np.ndarray:
    if coords in ("lps", "ras"):
        return values * _RAS_TO_LPS if coords == "ras" else values
    if grid is None:
        raise LungregError(f"Points in {READINGS[coords]} need a scan's grid, and there is none here. Give them in mm.")
    return grid.index_to_world(values - (coords == "voxel1"))


def is_point_file(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.is_dir()


def read_points(path: Path, columns: int, remedy: str) -> PointFile:
    """`remedy` is for a file that has another number of coordinates in a row than `columns`."""
    text = read_text(path)
    points = _markups(path, text) if text.lstrip().startswith("{") else _table(path, text)
    if not len(points.values):
        raise LungregError(f"{path} holds no points. Give rows of x, y and z.")
    if points.values.shape[1] != columns:
        raise LungregError(f"{path} has {points.values.shape[1]} coordinates a row, not {columns}. {remedy}")
    if len(points.values) > MOST_POINTS:
        raise _too_many(path)
    if not np.abs(points.values).max() < FARTHEST_MM:
        raise LungregError(f"{path} has coordinates beyond {FARTHEST_MM:g}. Check its units and decimal separator.")
    if points.coords:
        return points
    if dirlab.LANDMARK_NAME.fullmatch(path.name):
        return replace(points, coords="voxel1", declared_by="its DIR-Lab name")
    if _LEARN2REG_NAME.fullmatch(path.name):
        return replace(points, coords="voxel", declared_by="its Learn2Reg name")
    if path.suffix.lower() == ".pts":
        return replace(points, coords="lps", declared_by="its POPI format")
    return points


def read_cloud(path: Path) -> np.ndarray:
    """Keypoints in LPS mm, each once. Plain x, y, z rows are taken as that, since a cloud has no grid."""
    file = read_points(path, 3, "A keypoint file has the columns x,y,z.")
    points = to_world(file.values, file.coords or "lps", None)
    points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    check_extent(path, np.ptp(points, axis=0))
    check_keypoints(path, points)
    return points


def _too_many(path: Path) -> LungregError:
    return LungregError(f"{path} has more than {MOST_POINTS:,} points, which is the limit. Thin them out.")


def _markups(path: Path, text: str) -> PointFile:
    values, labels = [], []
    try:
        for markup in json.loads(text)["markups"]:
            signs = {"LPS": 1, "RAS": _RAS_TO_LPS}[markup.get("coordinateSystem", "LPS").upper()]
            for point in markup.get("controlPoints", []):
                if point.get("positionStatus", "defined") == "defined":
                    values.append(np.array(point["position"], float).reshape(3) * signs)
                    labels.append(str(point.get("label", "")))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise LungregError(f"{path} is damaged or is not a Slicer markups file. Save it again from Slicer.") from error
    return PointFile(path, np.reshape(values, (-1, 3)), "lps", "its Slicer format", tuple(labels))


def _table(path: Path, text: str) -> PointFile:
    if len(re.findall(r"\d.*", text)) > MOST_POINTS + 100:
        raise _too_many(path)
    rows = split_rows(path, text)
    body = [row for row in rows if not row.is_comment]
    if path.suffix.lower() == ".fcsv" or re.match(r"#\s*Markups fiducial", text):
        system = re.search(r"(?im)^#\s*CoordinateSystem\s*=\s*(\w+)", text)
        coords = {"RAS": "ras", "0": "ras", "LPS": "lps", "1": "lps"}.get(system[1].upper()) if system else None
        labels = tuple((*row.cells[11:12], "")[0] for row in body)
        return PointFile(path, _numbers(path, body, [1, 2, 3]), coords, "its Slicer header", labels)
    if body and (kind := " ".join(body[0].cells).strip().lower()) in ("point", "index"):
        values = _numbers(path, body[2:], [0, 1, 2])
        if len(body) < 2 or body[1].cells[0] != str(len(values)):
            raise LungregError(f"{path} has {len(values)} points, but its second line says otherwise. Correct it.")
        return PointFile(path, values, "lps" if kind == "point" else "voxel", "its elastix header")
    for row in rows[:100]:
        row = Row(row.line, row.cells[row.cells[0] == "#" :])  # numpy puts this before a header
        if columns := _named_columns(path, row):
            return _under_header(path, row, columns, [later for later in body if later.line > row.line])
    return _without_header(path, body)


def _named_columns(path: Path, row: Row) -> list[int] | None:
    keys = [column_key(cell) for cell in row.cells]
    pair = [(f"{role}{axis}", f"{axis}{role}") for role in ("fixed", "moving") for axis in "xyz"]
    for names in (pair, [("x",), ("y",), ("z",)], pair[:3], pair[3:]):
        places = [[index for index, key in enumerate(keys) if key in spellings] for spellings in names]
        if all(len(found) == 1 for found in places):
            return [found[0] for found in places]
        if sum(map(bool, places)) > len(names) / 2:
            wanted = ",".join(PAIR_COLUMNS) + " or x,y,z"
            raise LungregError(f"{path}, line {row.line}: a column is missing or doubled. Name them {wanted}.")
    return None


def _under_header(path: Path, header: Row, columns: list[int], rows: list[Row]) -> PointFile:
    rows = [row for row in rows if row.cells != header.cells]
    if wide := next((row for row in rows if any(row.cells[len(header.cells) :])), None):
        problem = "has more cells than the header"
        raise LungregError(f"{path}, line {wide.line} {problem}. With decimal commas, separate cells by semicolons.")
    named = [index for index, cell in enumerate(header.cells) if column_key(cell) in ("label", "name", "id")]
    labels = tuple((*row.cells[named[0] :], "")[0] for row in rows) if named else None
    return PointFile(path, _numbers(path, rows, columns), "lps", "its header", labels)


def _without_header(path: Path, rows: list[Row]) -> PointFile:
    rows = [Row(row.line, [cell for cell in row.cells if cell]) for row in rows]
    # A title or a foreign header holds at most one number; a damaged first row holds more, and is reported.
    first = next((n for n, row in enumerate(rows) if sum(not math.isnan(_number(c)) for c in row.cells) > 1), len(rows))
    titles, rows = rows[:first], rows[first:]
    if not rows:
        return PointFile(path, np.empty((0, 3)))
    width = int(np.median([len(row.cells) for row in rows]))
    if odd := next((row for row in rows if len(row.cells) != width), None):
        raise LungregError(f"{path}, line {odd.line} has {len(odd.cells)} cells, and the others {width}. Correct it.")
    firsts = np.array([_number(row.cells[0]) for row in rows])
    has_ids = width in (4, 7) and bool(
        np.isnan(firsts).all() or ((firsts == np.rint(firsts)).all() and (firsts[1:] > firsts[:-1]).all())
    )
    if width - has_ids not in (3, 6):
        raise LungregError(f"{path} has {width} unnamed columns. Give 3 or 6, or name them {','.join(PAIR_COLUMNS)}.")
    if titles and len(names := titles[-1].cells) == width:
        keys = [re.sub("fixed|index|voxel", "", column_key(name)) for name in names[has_ids:]]
        axes = "".join(letter for key in keys for letter in key if letter in "xyz")
        if keys[0].startswith("mov") or (len(axes) == len(keys) and axes != "xyz" * (len(keys) // 3)):
            remedy = f"Order and name them {','.join(PAIR_COLUMNS)} or x,y,z."
            raise LungregError(f"{path}, line {titles[-1].line} names its columns in an unknown way. {remedy}")
    labels = tuple(row.cells[0] for row in rows) if has_ids else None
    return PointFile(path, _numbers(path, rows, list(range(has_ids, width))), labels=labels)


def _number(cell: str) -> float:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan


def _numbers(path: Path, rows: list[Row], columns: list[int]) -> np.ndarray:
    cells = [[row.cells[column] if column < len(row.cells) else "" for column in columns] for row in rows]
    values = np.array([[_number(cell) for cell in row] for row in cells]).reshape(-1, len(columns))
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        cell = f"'{cells[row][column][:40]}'" if cells[row][column] else "an empty cell"
        raise LungregError(f"{path}, line {rows[row].line}: {cell} is not a number. Correct or delete that row.")
    return values


def check_points_name(path: Path) -> None:
    if not path.name.lower().endswith((".csv", ".mrk.json")):
        raise LungregError(f"{path} does not name a point format. End it in .csv or .mrk.json.")


def write_points(path: Path, points: np.ndarray, labels: tuple[str, ...] | None = None) -> None:
    """(N, 3) points in LPS mm, as CSV or Slicer markups."""
    check_points_name(path)
    rows = points.round(3).tolist()
    if path.suffix.lower() == ".csv":
        labelled = [[*row, label] for row, label in zip(rows, labels)] if labels else rows
        return write_table(path, ["x", "y", "z", "label"][: 4 if labels else 3], labelled)
    names = labels or map(str, range(1, len(rows) + 1))
    controls = [{"label": name, "position": row, "positionStatus": "defined"} for name, row in zip(names, rows)]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": controls}
    write_bytes(path, json.dumps({"@schema": _MARKUPS_SCHEMA, "markups": [markup]}, indent=1).encode())


_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
