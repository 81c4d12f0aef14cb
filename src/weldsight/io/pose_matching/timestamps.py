"""Parsing of timestamps from a table's column, from file names, or from a timestamp file."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path, PurePath

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.io.poses.key_columns import (
    TIME_NAME,
    KeyColumn,
    find_frame_names,
    find_time_column,
    get_column,
    normalize_frame_name,
)
from weldsight.io.poses.number_parser import TableRow, parse_number
from weldsight.io.poses.table_parser import NumberTable, read_lines, split_cells

_SECONDS_PER_UNIT = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_MIN_UNIX_TIME_S = 1e9  # September 2001.
_MAX_UNIX_TIME_S = 3e9  # January 2065.
# No area camera runs this fast, so the digits after the seconds in such names are a counter.
_MIN_FRAME_INTERVAL_S = 1.5e-3
_MAX_FILE_SIZE_MIB = 64
_DATE_TIME_IN_NAME = re.compile(
    r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)[T_ -]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)"
    r"(?:(?:\.|[-_](?=\d{3}(?:\d{3})?(?!\d)))?(\d+))?"
)
_NUMBER_IN_NAME = re.compile(r"(\d+(?:\.\d+)?)(?:_?([mun]?s)(?![A-Za-z]))?")


def get_seconds_per_unit(column: KeyColumn) -> float | None:
    """Return the seconds per unit that the column's name states, or None if it has no unit."""
    match = TIME_NAME.fullmatch(column.name)
    return _SECONDS_PER_UNIT.get(match[1], 1.0) if match and match[1] else None


def parse_time_column(path: Path, column: KeyColumn) -> Floats:
    """Return the column's timestamps in seconds.

    Cells are ISO 8601 or numbers. Without a unit in the column's name, numbers are seconds, or
    Unix time in s, ms, us or ns.
    """
    first_value = parse_number(column.cells[0]) or 0
    seconds_per_unit = get_seconds_per_unit(column) or _infer_unix_scale(first_value) or 1.0
    times_s = []
    for cell, line_number in zip(column.cells, column.line_numbers, strict=True):
        value = parse_number(cell)
        time_s = _parse_date_time(cell) if value is None else value * seconds_per_unit
        if time_s is None or not np.isfinite(time_s):
            raise WeldsightError(
                f"{path}, line {line_number}: {cell!r:.60} is not a timestamp. "
                "Write a number or an ISO 8601 date and time."
            )
        times_s.append(time_s)
    return np.array(times_s)


def parse_name_times(names: Sequence[str], integer_scale: float | None = None) -> Floats | None:
    """Return the timestamp in each file name, in seconds, or None unless each has exactly one.

    A plain integer may be an index, so it counts only with `integer_scale`, its seconds per unit.
    """
    stems = [PurePath(name).stem for name in names]
    if all(date_times := [_parse_date_time_in_name(stem) for stem in stems]):
        times_s = np.array(date_times, float)
        intervals_s = np.diff(np.sort(times_s))
        is_counter = len(intervals_s) and np.median(intervals_s) <= _MIN_FRAME_INTERVAL_S
        return None if is_counter else times_s

    timestamp_fields, integer_fields = [], []
    for field in zip(*map(_NUMBER_IN_NAME.findall, stems), strict=False):
        values = np.array([float(digits) for digits, _ in field])
        if len(np.unique(values)) < len(names):
            continue
        _, unit = field[0]
        scale = _SECONDS_PER_UNIT.get(unit, 1.0) if unit else _infer_unix_scale(values[0])
        if scale:
            timestamp_fields.append(values * scale)
        elif any("." in digits for digits, _ in field):
            timestamp_fields.append(values * (integer_scale or 1.0))
        elif integer_scale:
            integer_fields.append(values * integer_scale)
    candidates = timestamp_fields or integer_fields
    return candidates[0] if len(candidates) == 1 else None


def read_frame_times(path: Path, frame_names: Sequence[str]) -> Floats:
    """Return each frame's timestamp in seconds, by file name if the rows have one, else by row."""
    table = _read_timestamp_table(path)
    time_column = find_time_column(table) or _find_unnamed_time_column(path, table)
    times_s = parse_time_column(path, time_column)
    row_keys = map(normalize_frame_name, find_frame_names(table) or ())
    row_by_key = {key: row for row, key in enumerate(row_keys)}
    rows = [row_by_key.get(normalize_frame_name(name), -1) for name in frame_names]
    if min(rows) >= 0 and len(set(rows)) == len(rows):
        return times_s[rows]
    if len(set(rows)) > 1:
        raise WeldsightError(
            f"{path}: no unique row for {frame_names[int(np.argmin(rows))]}. "
            "Give the timestamps that were recorded with these frames."
        )
    if len(times_s) != len(frame_names):
        raise WeldsightError(
            f"{path}: contains {len(times_s)} timestamps, but there are {len(frame_names)} frames. "
            "Give one for each frame, or add a column of file names."
        )
    return times_s


def _read_timestamp_table(path: Path) -> NumberTable:
    """Return the lines that contain a timestamp, with the header above them, if any."""
    header: list[str] = []
    rows: list[TableRow] = []
    for line_number, line in read_lines(path, _MAX_FILE_SIZE_MIB):
        line = line.strip()
        cells = [line] if _parse_date_time(line) else split_cells(line, min_count=2)
        if any(map(_is_timestamp, cells)) and not line.startswith("#"):
            rows.append(TableRow(line_number, cells))
        elif not rows and any(TIME_NAME.fullmatch(cell.lower()) for cell in cells):
            header = [cell.lower() for cell in cells if cell != "#"]
    if not rows:
        raise WeldsightError(f"{path}: no timestamps. Write one frame's timestamp on each line.")
    return NumberTable(names=header, units=[], rows=rows)


def _find_unnamed_time_column(path: Path, table: NumberTable) -> KeyColumn:
    """Return the only column whose first cell is a number or a date and time."""
    first_row = table.rows[0]
    indices = [index for index, cell in enumerate(first_row.cells) if _is_timestamp(cell)]
    if len(indices) > 1:
        raise WeldsightError(
            f"{path}, line {first_row.line_number}: {len(indices)} numbers could be the timestamp. "
            "Add a header that names one column timestamp."
        )
    return get_column(table, indices[0])


def _is_timestamp(cell: str) -> bool:
    return parse_number(cell) is not None or _parse_date_time(cell) is not None


def _infer_unix_scale(value: float) -> float | None:
    """Return the seconds per unit that make `value` a plausible Unix time, or None."""
    for scale in (1.0, 1e-3, 1e-6, 1e-9):
        if _MIN_UNIX_TIME_S < value * scale < _MAX_UNIX_TIME_S:
            return scale
    return None


def _parse_date_time(text: str) -> float | None:
    """Return the Unix time of an ISO 8601 date and time, or None. The default zone is UTC."""
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() if ":" in text else None


def _parse_date_time_in_name(stem: str) -> float | None:
    match = _DATE_TIME_IN_NAME.search(stem)
    return _parse_date_time("{}-{}-{}T{}:{}:{}.{}".format(*match.groups("0"))) if match else None
