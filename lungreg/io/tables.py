"""Text tables as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from lungreg.errors import LungregError
from lungreg.io.atomic import reading, write_bytes
from lungreg.io.limits import LARGEST_TEXT_BYTES


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        """A spreadsheet's #DIV/0! or an id such as #7 starts a row of data, which must not vanish."""
        is_data = len(self.cells) > 2 and re.fullmatch(r"#[A-Z0-9/#]+[!?]?", self.cells[0])
        return self.cells[0].startswith("#") and not is_data


def read_text(path: Path) -> str:
    with reading(path):
        if path.stat().st_size > LARGEST_TEXT_BYTES:
            raise LungregError(f"{path} is larger than {LARGEST_TEXT_BYTES >> 20} MB, the limit for a table of points.")
        text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise LungregError(f"{path} is not UTF-8 text. Save it as CSV (UTF-8).")
    return text


def split_rows(path: Path, text: str) -> list[Row]:
    """The rows that are neither blank nor comments, split at the separator that most lines use."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"\xa0')]
    sample = [line for _, line in lines if not line.lstrip().startswith("#")][:200]
    separator = next((mark for mark in ";\t|," if 2 * sum(mark in line.strip() for line in sample) >= len(sample)), " ")
    if separator == "," and all(re.fullmatch(r"\s*(-?\d+,\d+ +){2,}-?\d+,\d+\s*", line) for line in sample[-2:]):
        separator = " "
    rows = []
    for number, line in lines:
        try:
            cells = (
                line.split()
                if separator == " "
                else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            )
        except csv.Error as error:
            raise LungregError(f"{path}, line {number} is not a table row. Save the file as CSV.") from error
        rows.append(Row(number, [cell.strip() for cell in cells]))
    return rows


def column_key(cell: str) -> str:
    """A header cell without case, punctuation or a unit of mm."""
    return re.sub(r"[^a-z0-9]|(?<![a-z])mm(?![a-z])", "", cell.lower())


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_cell(value) for value in row] for row in rows)
    write_bytes(path, text.getvalue().encode(errors="replace"))


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):  # a spreadsheet would run these as formulas
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r") else value
    if value is None or value != value:
        return ""
    return str(value) if isinstance(value, int) else f"{value:.3f}"
