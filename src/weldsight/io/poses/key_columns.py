"""Detection of the columns that identify a table's rows: frame name, index and timestamp."""

import re
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from weldsight.io.poses.number_parser import parse_number
from weldsight.io.poses.table_parser import NumberTable

_COUNTER = r"index|idx|id|number|num|no|nr"
FRAME_INDEX_NAME = re.compile(rf"(?:frame|image|img|picture|photo)[ _-]?(?:{_COUNTER})?[.#]?")
_INDEX_NAME = re.compile(rf"(?:{_COUNTER}|n|i)\.?")
# Group 1 is the unit. ROS's `rostopic echo -p` writes `%time`.
TIME_NAME = re.compile(
    r"[#%]?\s*(?:t|ts|stamp|(?:[a-z]+[ _]?)?time(?:[ _]?stamp)?)"
    r"(?:[\s_/\[(]+(s|secs?|seconds?|[muµμn]s)[\])]?)?"
)


@dataclass(frozen=True)
class KeyColumn:
    """An index or timestamp column. It stays unparsed, so an unused one cannot cause an error."""

    name: str  # "" without a header.
    cells: list[str]
    line_numbers: list[int]  # One per cell, from 1.


def find_index_column(table: NumberTable, first_pose_column: int) -> KeyColumn | None:
    """Return the integer column named like `frame`, else like `index`, else an unnamed one.

    An unnamed column must precede `first_pose_column`. Returns None if there is no such column.
    """
    for pattern in (FRAME_INDEX_NAME, _INDEX_NAME):
        column = _find_named_column(table, pattern)
        if column and (cells := list(map(_format_integer, column.cells)))[0].isdecimal():
            return replace(column, cells=cells)
    for index in range(first_pose_column):
        column = get_column(table, index)
        if not column.name and all(map(str.isdecimal, column.cells)):
            return column
    return None


def find_time_column(table: NumberTable) -> KeyColumn | None:
    """Return the first column named like `time` or `timestamp`, or None."""
    return _find_named_column(table, TIME_NAME)


def find_frame_names(table: NumberTable) -> list[str] | None:
    """Return the cells of the column of file names, else of the first text column, else None."""
    first_row = table.rows[0].cells
    text_columns = [
        index for index, cell in enumerate(first_row) if cell and parse_number(cell) is None
    ]
    if not text_columns:
        return None
    file_columns = [index for index in text_columns if is_file_name(first_row[index])]
    column = (file_columns or text_columns)[0]
    return [row[column] for row in table.rows]


def get_column(table: NumberTable, index: int) -> KeyColumn:
    """Return column `index` of `table`."""
    return KeyColumn(
        name=table.names[index] if index < len(table.names) else "",
        cells=[row[index] for row in table.rows],
        line_numbers=[row.line_number for row in table.rows],
    )


def is_file_name(text: str) -> bool:
    """Return whether `text` ends in an alphabetic suffix, such as `.png`."""
    return PureWindowsPath(text).suffix[1:].isalpha()


def normalize_frame_name(name: str) -> str:
    """Return `name` in lowercase, without its directory and suffix."""
    return PureWindowsPath(name).stem.casefold()


def _format_integer(cell: str) -> str:
    """Return 12 for 12.0 or 1.2e+01, as NumPy saves an index, and any other cell unchanged."""
    value = None if cell.isdecimal() else parse_number(cell)
    return str(int(value)) if value is not None and value.is_integer() else cell


def _find_named_column(table: NumberTable, pattern: re.Pattern[str]) -> KeyColumn | None:
    indices = [index for index, name in enumerate(table.names) if pattern.fullmatch(name)]
    return get_column(table, indices[0]) if indices else None
