"""Finding the pairs of scans or clouds in a folder, from a manifest or by their names."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from lungreg.errors import LungregError
from lungreg.io import dicom, dirlab
from lungreg.io.atomic import reading
from lungreg.io.images import image_stem
from lungreg.io.tables import column_key, read_text, split_rows

# Endings of the fixed and the moving name. Learn2Reg 2020 fixes the exhale scan, and DIR-Lab the inhale one.
_ROLES = (
    ("fixed", "moving"),
    ("0000", "0001"),
    ("exp", "insp"),
    ("exhale", "inhale"),
    ("expiration", "inspiration"),
    ("t00", "t50"),
    ("ibhct", "ebhct"),
    ("baseline", "followup"),
    ("1", "2"),
)
_MASK = re.compile(r"mask|(?<![a-z])(seg(s|mentations?)?|labels?|lobes?)(t[rs])?(?![a-z])", re.IGNORECASE)
_LABELS = re.compile(r"landmark|matches|^keypointst[rs]$", re.IGNORECASE)
_UNUSED_PHASE = re.compile(r"case\d+_t[1-46-9]0", re.IGNORECASE)
_REMEDY = "Name them fixed and moving in one folder per patient, or list them in pairs.csv (columns fixed,moving)."


@dataclass(frozen=True)
class Pair:
    """`name` is unique in its folder, and safe as a folder name."""

    name: str
    patient: str
    fixed: Path
    moving: Path


def find_pairs(folder: Path) -> list[Pair]:
    with reading(folder):
        entries = sorted(folder.iterdir())
        tables = [path for path in entries if path.name.lower() == "pairs.csv"]
        manifests = [path for path in entries if path.name.lower().endswith("_dataset.json")]
        found = _from_table(tables[0]) if tables else [pair for path in manifests for pair in _from_manifest(path)]
        found = found or _by_name(folder)
    if not found:
        raise LungregError(f"{folder} holds no pairs of scans or keypoint files. {_REMEDY}")

    patients, seen, pairs = _patients(found), Counter[str](), []
    for (label, fixed, moving, _), patient in zip(found, patients):
        name = re.sub(r"[^\w.+ -]+", "_", label).strip("._ ")[:100] or "pair"
        while seen.update([name.lower()]) or seen[name.lower()] > 1:
            name = f"{name}-{seen[name.lower()]}"
        pairs.append(Pair(name, patient, fixed, moving))
    return pairs


def describe_pairs(folder: Path, pairs: list[Pair]) -> list[str]:
    def short(path: Path) -> Path:
        return path.relative_to(folder) if path.is_relative_to(folder) else path

    lines = [f"  {pair.name}: fixed {short(pair.fixed)}, moving {short(pair.moving)}" for pair in pairs]
    return [f"{len(pairs)} pair(s) in {folder}:", *lines]


def landmarks_of(pair: Pair) -> list[Path]:
    """The landmark file of a pair, or its fixed and its moving one, if they lie where its layout keeps them."""
    home, stems = pair.fixed.parent, [image_stem(path) or path.stem for path in (pair.fixed, pair.moving)]
    files = {path.name.lower(): path for path in home.glob("*")}
    if stems[0].lower() == "fixed" and "landmarks.csv" in files:
        return [files["landmarks.csv"]]
    learn2reg = (
        [home.with_name(home.name.replace("images", "landmarks")) / f"{stem}.csv" for stem in stems]
        if home.name.startswith("images")
        else []
    )
    if learn2reg and all(path.is_file() for path in learn2reg):
        return learn2reg
    found = []
    for case, _, phase in (stem.lower().partition("_") for stem in stems):
        nearby = sorted([*files.values(), *home.parent.glob("ExtremePhases/*"), *home.parent.glob("extremePhases/*")])
        named = (path for path in nearby if dirlab.LANDMARK_NAME.fullmatch(path.name))
        found += [
            path for path in named if re.match(rf"{re.escape(case)}_.*300_{re.escape(phase[:3])}", path.name.lower())
        ][:1]
    return found if len(found) == 2 else []


_Found = tuple[str, Path, Path, str]  # label, fixed, moving, patient


def _patients(found: list[_Found]) -> list[str]:
    """Pairs that share a scan are one patient's."""
    patients = [patient for *_, patient in found]
    owners: dict[Path, int] = {}
    for index, (_, fixed, moving, _) in enumerate(found):
        for scan in (fixed, moving):
            if (other := patients[owners.setdefault(scan, index)]) != (own := patients[index]):
                patients = [other if patient == own else patient for patient in patients]
    return patients


def _listed(root: Path, fixed: str, moving: str, name: str = "", patient: str = "") -> _Found:
    first, second = (root / text.replace("\\", "/") for text in (fixed, moving))
    stem = image_stem(first) or first.stem
    label = name or (first.parent.name if stem.lower() == "fixed" else stem)
    alone = stem.lower() != "fixed" and first.parent in (root, root / "imagesTr", root / "imagesTs", root / "scans")
    return label, first, second, patient or (label if alone else str(first.parent))


def _from_table(path: Path) -> list[_Found]:
    rows = split_rows(path, read_text(path))
    header = next((row for row in rows if {"fixed", "moving"} <= {*map(column_key, row.cells)}), None)
    if header is None:
        raise LungregError(f"{path} has no header. Start it with the line fixed,moving.")
    found = []
    for row in rows:
        if row.line > header.line and not row.is_comment and row.cells != header.cells:
            cells = defaultdict(str, zip(map(column_key, header.cells), row.cells))
            if not (cells["fixed"] and cells["moving"]):
                raise LungregError(f"{path}, line {row.line} lacks a fixed or a moving file. Complete or delete it.")
            found.append(_listed(path.parent, cells["fixed"], cells["moving"], cells["name"], cells["patient"]))
    if not found:
        raise LungregError(f"{path} lists no pairs. Add one row for each, or delete it.")
    return found


def _from_manifest(path: Path) -> list[_Found]:
    try:
        manifest = json.loads(read_text(path))
        entries = [entry for key in ("training_paired_images", "registration_val") for entry in manifest.get(key, [])]
        return list(dict.fromkeys(_listed(path.parent, entry["fixed"], entry["moving"]) for entry in entries))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LungregError(f"{path} is not a Learn2Reg manifest. Repair it, or write a pairs.csv.") from error


def _inputs(folder: Path, top: bool = True) -> list[Path]:
    """Scans, DICOM folders and CSV files, without masks, labels and earlier results."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    if (folder / "report.json").exists() and (folder / "field.nii.gz").exists():
        return []
    # A patient's folder may be called anything; only what starts like a mask folder is one.
    folders = [p for p in entries if p.is_dir() and not _MASK.fullmatch(re.sub("(?i)^lung_?|s?(t[rs])?$", "", p.name))]
    files = [path for path in entries if path.is_file() and not _MASK.search(path.name)]
    found = [path for path in files if image_stem(path) is not None or path.suffix.lower() == ".csv"]
    if not top and not found and not folders and any(map(dicom.looks_like_dicom, files[:20])):
        return [folder]
    found += [path for inner in folders if not _LABELS.search(inner.name) for path in _inputs(inner, top=False)]
    return [path for path in found if not _LABELS.search(path.name) and not _UNUSED_PHASE.match(path.name)]


def _role(path: Path) -> tuple[str, int, int] | None:
    """What is left of the name, the convention that it follows, and 0 for fixed or 1 for moving."""
    stem = re.sub(r"(?i)(?<=t\d0)(_s|-ssm)$", "", path.name if path.is_dir() else image_stem(path) or path.stem)
    for convention, endings in enumerate(_ROLES):
        for role, ending in enumerate(endings):
            if match := re.fullmatch(rf"(?:(.*)[_. -])?{ending}", stem, re.IGNORECASE):
                return match[1] or "", convention, role
            if convention == 0 and (match := re.fullmatch(rf"{ending}[_. -](.*)", stem, re.IGNORECASE)):
                return match[1], convention, role
    return None


def _by_name(folder: Path) -> list[_Found]:
    inputs = _inputs(folder)
    with_scans = {path.parent for path in inputs if path.suffix.lower() != ".csv"}
    groups: dict[tuple[Path, str, int], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    unclear = []
    for path in inputs:
        is_table, role = path.suffix.lower() == ".csv", _role(path)
        if role and not (is_table and path.parent in with_scans):
            groups[path.parent, role[0].lower(), role[1]][role[2]].append(path)
        elif not is_table:
            unclear.append(path)

    found = []
    for (parent, stem, _), (fixed, moving) in groups.items():
        if len(fixed) == len(moving) == 1:
            label = (_role(fixed[0]) or [""])[0] or "_".join(parent.relative_to(folder).parts) or folder.resolve().name
            found.append((str(label), fixed[0], moving[0], f"{parent}/{stem}"))
        else:
            unclear += fixed + moving
    # Beside a pair named fixed and moving, other images (a dose, an earlier output) leave no doubt.
    settled = {parent for (parent, stem, convention), (fixed, moving) in groups.items() if not stem and not convention
               and len(fixed) == len(moving) == 1}  # fmt: skip
    if unclear := [path for path in unclear if path.parent not in settled]:
        names = ", ".join(str(path.relative_to(folder)) for path in unclear[:12]) + (", ..." if unclear[12:] else "")
        raise LungregError(f"In {folder}, it is unclear how to pair {names}. {_REMEDY}")
    return found
