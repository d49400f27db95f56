"""The result folder on disk: which files are ours, and how they are replaced together."""

import glob
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lungreg.errors import LungregError
from lungreg.geometry.grid import Grid
from lungreg.io.atomic import STAGING_PREFIX, check_output, reading, writing

FORMAT_VERSION = 1
ROLES = ("fixed", "moving")
FIELD, WARPED, MATCHES, OVERVIEW = "field.nii.gz", "warped.nii.gz", "matches.csv", "overview.png"
REPORT, PAGE = "report.json", "report.html"
MASKS = {role: f"{role}_mask.nii.gz" for role in ROLES}
OWN_FILES = (FIELD, WARPED, *MASKS.values(), MATCHES, OVERVIEW, REPORT)

_COMMITTED = ".lungreg-committed"

Report = dict[str, Any]


def read_report(folder: Path) -> Report:
    _finish_commit(folder)
    path = folder / REPORT
    if not path.is_file():
        raise LungregError(f"{folder} holds no result. Run lungreg register first, or name its folder with --result.")
    try:
        with reading(path):
            report = json.loads(path.read_bytes())
        if report["format_version"] > FORMAT_VERSION:
            raise LungregError(f"{path} has format version {report['format_version']}. Upgrade lungreg to read it.")
        _validate(report)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LungregError(f"{path} is damaged or is not a lungreg report. Register again with --force.") from error
    return report


def _validate(report: Report) -> None:
    identity(report)
    if not isinstance(report["evidence"], dict) or report["verdict"] not in ("good", "check", "failed"):
        raise ValueError
    "".join(report["reasons"])
    for record in (report["inputs"][role] for role in ROLES):
        Path(record["path"] or "")
        if report["kind"] == "scans":
            Grid.from_json(record["grid"])
            float(record["intensities"]["water"] + record["intensities"]["slope"] + record["lung_ml"])


def identity(report: Report) -> tuple[dict[str, str], dict[str, Any]]:
    """What makes two registrations the same one: content and settings, not names."""
    hashes = {name: record["sha256"] for name, record in report["inputs"].items()}
    return hashes, {name: value for name, value in report["settings"].items() if name != "weights"}


def holds(folder: Path, report: Report) -> bool:
    try:
        return identity(read_report(folder)) == identity(report)
    except LungregError:
        return False


def check_destination(folder: Path, report: Report, inputs: Iterable[Path], force: bool) -> None:
    inputs = list(inputs)
    check_output(folder, inputs, folder=True)
    present = [name for name in OWN_FILES if (folder / name).exists()]
    for name in present:
        check_output(folder / name, inputs)
    if present and not force and not holds(folder, report):
        what = "a result for another pair, other settings or other weights" if REPORT in present else ", ".join(present)
        raise LungregError(f"{folder} already holds {what}. Choose another folder with -o, or replace it with --force.")


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder. One rename commits it; if moving its files in is cut short, the next reader finishes."""
    with writing(folder):
        is_new = not folder.exists()
        folder.parent.mkdir(parents=True, exist_ok=True)
        beside = f"{STAGING_PREFIX}{folder.name}."
        scratch = Path(tempfile.mkdtemp(prefix=beside, dir=folder.parent if is_new else folder))
        try:
            staging = scratch / (folder.name if is_new else STAGING_PREFIX)
            staging.mkdir()  # unlike its parent, with the user's usual permissions
            yield staging
            _finish_commit(folder)
            staging.rename(folder if is_new else folder / _COMMITTED)
            _finish_commit(folder)
        finally:
            # Also what a killed run left: tempfile adds eight characters to a prefix.
            for leftover in (*folder.parent.glob(glob.escape(beside) + "?" * 8), *folder.glob(f"{STAGING_PREFIX}*")):
                shutil.rmtree(leftover, ignore_errors=True)


def _finish_commit(folder: Path) -> None:
    committed = folder / _COMMITTED
    if not committed.is_dir():
        return
    with writing(folder):
        if (committed / REPORT).exists():
            for name in _stale_files(folder, json.loads((committed / REPORT).read_bytes())):
                (folder / name).unlink(missing_ok=True)
        for path in sorted(committed.iterdir(), key=lambda path: path.name == REPORT):
            path.replace(folder / path.name)
        committed.rmdir()


def _stale_files(folder: Path, new: Report) -> set[str]:
    try:
        old = json.loads((folder / REPORT).read_bytes())
        derived = set() if identity(old) == identity(new) else {PAGE}
        return derived | (set(OWN_FILES) & set(old["files"]) - set(new["files"]))
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return set()
