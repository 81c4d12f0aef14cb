"""Parsing of poses given as homogeneous matrices: one per row, in blocks of lines, or as arrays."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.geometry.transforms import is_rigid
from weldsight.io.poses.key_columns import is_file_name
from weldsight.io.poses.number_parser import TableRow, check_decimal_separators, parse_number
from weldsight.io.poses.table_parser import MAX_LINE_COUNT, NumberTable, read_lines, split_cells
from weldsight.io.text import read_bytes, read_text

ARRAY_SUFFIXES = (".json", ".npy")
SAMPLED_ROW_COUNT = 9  # The first rows, which decide a table's layout by majority.
_ENTRY_NAME = re.compile(r"([a-z]+)[_\[(]?(\d)(?:_|,|\]\[)?(\d)[\])]?")  # r11, m_0_0, T[0][0]
_BLOCK_SYNTAX = re.compile(r"^[^\[]*[=:]\s*(?=.*\[)|(?:np\.)?array\(|[\[\]{}]|\),?\s*$")
_WRAPPED_ROW = re.compile(r"\[(?:[^\[\],]+,){3}\s*$")
_PANDAS_HEADER = ["0", "1", "2", "3"]
_HOMOGENEOUS_ROW = [0, 0, 0, 1]


def read_array_table(path: Path, max_size_mib: int) -> NumberTable:
    """Return a row for each pose of a NumPy or JSON array. A JSON object's keys name the frames."""
    frame_names: list[str] = []
    try:
        if path.suffix.lower() == ".npy":
            content = np.load(io.BytesIO(read_bytes(path, max_size_mib)), allow_pickle=False)
        elif isinstance(content := json.loads(read_text(path, max_size_mib)), dict):
            frame_names, content = list(content), list(content.values())
        array = np.asarray(content, float)
    except (ValueError, TypeError, EOFError, OverflowError, MemoryError, RecursionError) as error:
        raise WeldsightError(
            f"{path}: not an array of numbers ({error!s:.80}). Save the poses as (N, 4, 4)."
        ) from None
    if array.ndim == 4 and len(array) == 1:  # One key, such as "poses", maps to all poses.
        frame_names, array = [], array[0]
    if array.ndim not in (2, 3) or not array.size or len(array) > MAX_LINE_COUNT:
        raise WeldsightError(
            f"{path}: unsupported array shape {array.shape}. Save the poses as (N, 4, 4), with N "
            f"from 1 to {MAX_LINE_COUNT:,}."
        )
    rows = [
        TableRow(index + 1, [*frame_names[index : index + 1], *map(repr, values)])
        for index, values in enumerate(array.reshape(len(array), -1).tolist())
    ]
    return NumberTable(names=[], units=[], rows=rows)


def read_block_table(path: Path, max_size_mib: int) -> NumberTable:
    """Return a row for each block of 3 or 4 lines of 4 numbers.

    A row has the file name above the block ("" for none), followed by the 16 matrix entries.
    """
    matrix_rows, frame_names = _read_matrix_rows(path, max_size_mib)
    rows, start = [], 0
    while start < len(matrix_rows):
        block = matrix_rows[start : start + 4]
        values = [list(map(parse_number, row.cells)) for row in block]
        last_row, last_column = values[-1], [row[3] for row in values]
        if _HOMOGENEOUS_ROW not in (last_row, last_column):
            block = block[:3]
        if len(block) < 3:
            raise WeldsightError(
                f"{path}, line {block[0].line_number}: a matrix of {len(block)} rows. "
                "Write each pose as 3 or 4 lines of 4 numbers."
            )
        entries = [cell for row in block for cell in row.cells]
        if len(block) == 3:
            entries += map(str, _HOMOGENEOUS_ROW)
        rows.append(TableRow(block[0].line_number, [frame_names[start], *entries]))
        start += len(block)
    return NumberTable(names=[], units=[], rows=rows)


def find_named_matrix_columns(names: list[str]) -> list[int] | None:
    """Return the columns of a 3 x 4 matrix in row-major order, or None if `names` lacks one.

    The entries are named like r11 or m00. The position is a fourth column of those, or x, y, z.
    """
    column_by_entry = {
        (match[1], int(match[2]), int(match[3])): index
        for index, name in enumerate(names)
        if (match := _ENTRY_NAME.fullmatch(name))
    }
    first_entries = sorted(entry for entry in column_by_entry if entry[1] == entry[2] <= 1)
    for prefix, base, _ in first_entries:  # `base` is 0 for m00, and 1 for r11.
        subscripts = range(base, base + 3)
        columns = []
        for row, axis in zip(subscripts, "xyz", strict=True):
            columns += [column_by_entry.get((prefix, row, column)) for column in subscripts]
            axis_column = names.index(axis) if axis in names else None
            columns.append(column_by_entry.get((prefix, row, base + 3), axis_column))
        # With a fourth row, only the values show whether the matrix is transposed.
        if None not in columns and (prefix, base + 3, base) not in column_by_entry:
            return [column for column in columns if column is not None]
    return None


def find_unnamed_matrix_columns(
    path: Path, rows: list[TableRow], numeric_columns: list[int]
) -> list[int] | None:
    """Return the 12 or 16 columns that form rigid matrices, in row-major order, or None.

    Up to two of `numeric_columns`, an index and a timestamp, may be outside the matrix.
    """
    sampled_rows = rows[:SAMPLED_ROW_COUNT]

    def is_rigid_layout(columns: list[int]) -> bool:
        values = [[parse_number(row[column]) for column in columns] for row in sampled_rows]
        rigid_count = sum(map(is_rigid, build_transforms(np.array(values, float))))
        return 2 * rigid_count >= len(sampled_rows)

    for entry_count in (16, 12):
        extra_count = len(numeric_columns) - entry_count
        if not 0 <= extra_count <= 2:
            continue
        for start in range(extra_count + 1):
            columns = numeric_columns[start : start + entry_count]
            if is_rigid_layout(columns):
                return columns
            if entry_count == 16:
                if is_rigid_layout(transposed := _convert_to_row_major(columns)):
                    return transposed
                continue
            layouts = (columns, columns[3:] + columns[:3])  # The position comes last or first.
            if any(is_rigid_layout(_convert_to_row_major(layout)) for layout in layouts):
                raise WeldsightError(
                    f"{path}, line {rows[0].line_number}: nine consecutive numbers are a rotation "
                    "matrix, but may be listed by row or by column. Add a header that names them "
                    "r11, r12, ..., r33 (row, then column), and the position x, y, z."
                )
    return None


def build_transforms(entries: Floats) -> Floats:
    """Return (N, 4, 4) matrices from (N, 12) or (N, 16) row-major entries."""
    homogeneous_rows = np.tile(_HOMOGENEOUS_ROW, (len(entries), 1))
    return np.hstack([entries, homogeneous_rows])[:, :16].reshape(-1, 4, 4)


def _read_matrix_rows(path: Path, max_size_mib: int) -> tuple[list[TableRow], list[str]]:
    """Return the lines of 4 numbers, and for each the file name on or above it ("" for none)."""
    rows: list[TableRow] = []
    frame_names: list[str] = []
    malformed_lines: list[str] = []
    frame_name = ""
    for line_number, line in _join_wrapped_lines(read_lines(path, max_size_mib)):
        cells = split_cells(_BLOCK_SYNTAX.sub("", line))
        values = [cell for cell in cells if parse_number(cell) is not None]
        is_comment = line.lstrip().startswith(("#", "%", "//"))
        if len(values) == 5 and values[0].isdecimal():  # An index column.
            del values[0]
        if len(values) == 4 and not is_comment and values != _PANDAS_HEADER:
            rows.append(TableRow(line_number, values))
            frame_names.append(_find_file_name(cells) or frame_name)
            frame_name = ""
        elif not is_comment and _is_malformed_row(cells, len(values)):
            malformed_lines.append(f"line {line_number}: {line.strip()!r:.80}")
        else:
            frame_name = _find_file_name(re.split(r"[\s,;\"']+", line)) or frame_name
    if rows and malformed_lines:
        raise WeldsightError(
            f"{path}, {malformed_lines[0]} is not a matrix row. Write 4 plain numbers."
        )
    check_decimal_separators(path, rows)
    return rows, frame_names


def _is_malformed_row(cells: list[str], number_count: int) -> bool:
    """Return whether a line resembles a matrix row with invalid cells, and not a title."""
    digit_cell_count = sum(any(map(str.isdigit, cell)) for cell in cells)
    return number_count == 3 or (number_count < 4 == len(cells) and digit_cell_count == 4)


def _join_wrapped_lines(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Rejoin the matrix rows that NumPy wraps before their last number."""
    for line_number, line in lines:
        if _WRAPPED_ROW.search(line):
            _, continuation = next(lines, (0, ""))
            line += continuation
        yield line_number, line


def _convert_to_row_major(entries: list[int]) -> list[int]:
    """Reorder the column-major `entries` of a matrix with four columns."""
    row_count = len(entries) // 4
    return [entry for row in range(row_count) for entry in entries[row::row_count]]


def _find_file_name(words: list[str]) -> str:
    return next(filter(is_file_name, (word.strip("#:") for word in words)), "")
