"""Parsing of numbers with the decimal and thousands separators of any locale."""

import re
from dataclasses import dataclass
from pathlib import Path

from weldsight.errors import WeldsightError

DECIMAL_PATTERN = r"[-+]?(?:\d+(?:[.,]\d+|\.)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_DECIMAL = re.compile(DECIMAL_PATTERN)
# A point or comma is certainly a thousands separator only in a number that has the other one too.
_GROUPED_DECIMAL = re.compile(r"[-+]?\d{1,3}([.,'\s])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_GROUPED_INTEGER = re.compile(r"[-+]?\d{1,3}(['\s])\d{3}(?:\1\d{3})*")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d?[.,]\d{3}")


@dataclass(frozen=True, slots=True)
class TableRow:
    """The unparsed cells of one row. Indexing past the last cell returns ""."""

    line_number: int  # From 1.
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def parse_number(cell: str) -> float | None:
    """Return the value of `cell`, or None if it is not a number."""
    if _DECIMAL.fullmatch(cell):
        return float(cell.replace(",", "."))
    match = _GROUPED_DECIMAL.fullmatch(cell) or _GROUPED_INTEGER.fullmatch(cell)
    return float(cell.replace(match[1], "").replace(",", ".")) if match else None


def check_thousands_separators(
    path: Path, rows: list[TableRow], position_columns: list[int], rotation_columns: list[int]
) -> None:
    """Raise WeldsightError if a position such as `1,200` may mean either 1200 or 1.2.

    That is the case if the largest integer position has two or three digits, and no other cell
    shows the separator to be decimal. Any separator in a rotation, which is below 1000, does.
    """
    first_ambiguous, max_integer = None, 0.0
    for row in rows:
        for column in (*position_columns, *rotation_columns):
            cell, is_position = row[column], column in position_columns
            if "." not in cell and "," not in cell:
                if is_position:
                    max_integer = max(max_integer, abs(parse_number(cell) or 0))
            elif is_position and _AMBIGUOUS_NUMBER.fullmatch(cell):
                first_ambiguous = first_ambiguous or (row.line_number, cell)
            else:
                return
    if first_ambiguous and 10 <= max_integer < 1000:
        line_number, cell = first_ambiguous
        raise WeldsightError(
            f"{path}, line {line_number}: the separator in {cell} may mean thousands or decimals. "
            f"Write thousands without a separator, or {cell}0 for decimals."
        )


def check_decimal_separators(path: Path, rows: list[TableRow]) -> None:
    """Raise WeldsightError if `rows` mix decimal points and decimal commas.

    In a table that contains 0.5, the comma in 1,234 is more likely a thousands separator.
    """
    first_use_by_separator: dict[str, tuple[str, int]] = {}
    for row in rows:
        for cell in row.cells:
            if cell.rfind(",") > cell.rfind("."):
                separator = ","
            elif "." in cell:
                separator = "."
            else:
                continue
            if separator not in first_use_by_separator and parse_number(cell) is not None:
                first_use_by_separator[separator] = cell, row.line_number
    if len(first_use_by_separator) > 1:
        (first_cell, _), (second_cell, line_number) = first_use_by_separator.values()
        raise WeldsightError(
            f"{path}, line {line_number}: {second_cell} has a different decimal separator than "
            f"{first_cell}. Use one decimal separator throughout, and none for thousands."
        )
