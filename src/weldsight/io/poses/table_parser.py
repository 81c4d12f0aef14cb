"""Parser for numeric tables from robot controllers, spreadsheets and scripts."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from weldsight.errors import WeldsightError
from weldsight.io.poses.header_parser import has_axis_names, parse_header, parse_unit_row
from weldsight.io.poses.number_parser import (
    DECIMAL_PATTERN,
    TableRow,
    check_decimal_separators,
    parse_number,
)
from weldsight.io.text import read_text

MAX_LINE_COUNT = 1_000_000
_MAX_LINE_LENGTH = 16_384  # A row of UR's default RTDE recipe has up to 3,000 characters.

_POSE_LITERAL_SYNTAX = re.compile(r"^.*:?=\s*(?=p?\[)|p\[|[\[\]{}]")  # RAPID and URScript.
_TUPLE = re.compile(r"^\s*\(([^()]*)\),?\s*$")  # A whole line: in a cell, (1.5) means -1.5.
_LABEL_PATTERN = r"[A-Za-z]\w?|(?i:roll|pitch|yaw)"
# KRL's {X 1.0, Y 2.0, ...}, or X = 1.0.
_LABELED_VALUE = re.compile(rf"\b({_LABEL_PATTERN})(?:\s*[=:]\s*|\s+)({DECIMAL_PATTERN})")
_MATLAB_MATRIX = re.compile(r"\[(?:[^;\[\]]+;){2,3}[^;\[\]]+;?\]")  # [1 0 0 5; 0 1 0 6; ...]
_SPACE_BEFORE_UNIT = re.compile(r"(?<! ) ++(?=[\[(])")
_COMMENT_PREFIX = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|!|%)+ *")  # Not a spreadsheet's #REF!
_SUMMARY_ROW_NAMES = ("total", "totals", "sum", "mean", "average")


@dataclass(frozen=True)
class NumberTable:
    """A table's header and its unparsed data rows."""

    names: list[str]  # Lowercase column names; empty without a header.
    units: list[str]  # One per name; "" for none.
    rows: list[TableRow]


def read_number_table(path: Path, min_value_count: int, max_size_mib: int) -> NumberTable:
    """Read a table whose rows have at least `min_value_count` numbers.

    Titles, comments and summary rows are skipped. A row with too few numbers is kept, for the
    caller to report, if it lacks only one or, after the first row, up to half of them.
    """
    header: list[str] = []
    unit_row: list[str] = []
    rows: list[TableRow] = []
    for line_number, line in read_lines(path, max_size_mib):
        comment = _COMMENT_PREFIX.match(line)
        if not comment and len(pairs := _LABELED_VALUE.findall(line)) >= min_value_count:
            if not rows:
                header = [label for label, _ in pairs]
            value_by_label = dict(pairs)
            rows.append(TableRow(line_number, [value_by_label.get(label, "") for label in header]))
            continue

        cells = split_cells(_strip_literal_syntax(line))
        numeric_cells = (cell for cell in cells if parse_number(cell) is not None)
        value_count = len(list(islice(numeric_cells, min_value_count)))  # A log may have 100 more.
        required_count = min_value_count / 2 if rows else min_value_count - 1
        if not comment and value_count >= required_count:
            is_summary = cells[0].lower().rstrip(":") in _SUMMARY_ROW_NAMES
            if not is_summary and (rows or not _is_default_pandas_header(cells)):
                rows.append(TableRow(line_number, cells))
        elif not value_count and sum(bool(cell.strip("-")) for cell in cells) >= min_value_count:
            text = line[comment.end() if comment else 0 :].lower()
            words = split_cells(_SPACE_BEFORE_UNIT.sub("", text))  # Keeps a unit with its name.
            if rows:
                _check_repeated_header(path, line_number, words, header)
            elif units := parse_unit_row(split_cells(text)):
                unit_row = units
            elif has_axis_names(words) or not has_axis_names(header):  # Else it is a comment.
                header = words
    check_decimal_separators(path, rows)
    names, units = parse_header(header, unit_row)
    return NumberTable(names, units, rows)


def read_lines(path: Path, max_size_mib: int) -> Iterator[tuple[int, str]]:
    """Yield (line number from 1, text) for each non-empty line."""
    text = read_text(path, max_size_mib).replace("\N{MINUS SIGN}", "-")
    if text.count("\n") > MAX_LINE_COUNT:
        raise WeldsightError(f"{path}: over the limit of {MAX_LINE_COUNT:,} lines. Split the job.")
    for line_number, line in enumerate(text.split("\n"), start=1):
        if len(line) > _MAX_LINE_LENGTH:
            raise WeldsightError(
                f"{path}, line {line_number}: {len(line):,} characters, over the limit of "
                f"{_MAX_LINE_LENGTH:,}. Write one row on each line."
            )
        if line:
            yield line_number, line


def split_cells(line: str, min_count: int = 4) -> list[str]:
    """Split `line` at the first delimiter that gives at least `min_count` cells.

    The comma is tried last, as it may be the decimal separator. Trailing empty cells are dropped.
    """
    line = line.strip(" ").rstrip(";")
    single_spaced = " ".join(line.split())
    candidates = ((";", line), ("\t", line), ("|", line), (" ", single_spaced), (",", line))
    for delimiter, text in candidates:
        if delimiter not in text and delimiter != ",":
            continue
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        if len(cells) >= min_count and (delimiter != " " or _has_only_numeric_commas(cells)):
            break
    cells = [cell.strip().rstrip(",") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _strip_literal_syntax(line: str) -> str:
    """Remove the syntax of a MATLAB matrix, tuple, list or robot pose literal around numbers."""
    line = _MATLAB_MATRIX.sub(lambda matrix: re.sub("[;,]", " ", matrix[0]), line)
    return _POSE_LITERAL_SYNTAX.sub("", _TUPLE.sub(r"\1", line))


def _is_default_pandas_header(cells: list[str]) -> bool:
    """Return whether `cells` count from 0, after an optional empty cell for the index column."""
    names = cells if cells[0] else cells[1:]
    return names == list(map(str, range(len(names))))


def _check_repeated_header(
    path: Path, line_number: int, words: list[str], header: list[str]
) -> None:
    if words != header and sorted(words) == sorted(header):
        raise WeldsightError(
            f"{path}, line {line_number}: a second header lists the columns in a different order. "
            "Use one column order for all rows."
        )


def _has_only_numeric_commas(cells: list[str]) -> bool:
    """Return whether every comma is part of a number, and so is not a delimiter."""
    return all("," not in cell or parse_number(cell) is not None for cell in cells)
