"""Reading of robot poses from a file, with conversion and validation of their units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.geometry.transforms import is_rigid
from weldsight.io.poses.columns import PoseColumns, find_pose_columns
from weldsight.io.poses.key_columns import (
    KeyColumn,
    find_frame_names,
    find_index_column,
    find_time_column,
    normalize_frame_name,
)
from weldsight.io.poses.matrices import (
    ARRAY_SUFFIXES,
    build_transforms,
    read_array_table,
    read_block_table,
)
from weldsight.io.poses.number_parser import TableRow, check_thousands_separators, parse_number
from weldsight.io.poses.table_parser import NumberTable, read_number_table

PoseUnit = Literal["mm", "m"]

_MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
_DEG_PER_UNIT = {"deg": 1.0, "rad": math.degrees(1)}
# Positions that are all below this are meters: no job keeps its tool within 5 mm of the base.
_MAX_POSITION_M = 5.0
_MAX_ABS_VALUE = 1e6  # Of any position or angle: 1 km in millimeters.
_MAX_ANGLE_RAD = 2 * math.pi + 0.01  # A full turn, with a margin for rounding.
_QUATERNION_NORM_TOLERANCE = 0.01  # Empirical.
_MIN_VALUES_PER_POSE = 6
_MAX_FILE_SIZE_MIB = 128


@dataclass(frozen=True, eq=False)
class PoseTable:
    """The poses of a file, with the columns that can match them to frames (None if absent)."""

    path: Path
    format: str  # A key of POSE_CONVENTIONS.
    rows: Floats  # (N, 6 or 7): the position in millimeters, then the rotation in `format`.
    frame_names: list[str] | None
    index_column: KeyColumn | None = None
    time_column: KeyColumn | None = None

    @property
    def base_from_tool(self) -> Floats:
        """The poses as (N, 4, 4) rigid transforms."""
        return POSE_CONVENTIONS[self.format].to_transforms(self.rows)

    def reorder_for_frames(self, names: Sequence[str]) -> PoseTable:
        """Return one pose per frame: by name if the table names them all, else in row order.

        Raises WeldsightError if the counts differ, or if the table names only some frames.
        """
        if len(names) != len(self.rows):
            raise WeldsightError(
                f"{self.path}: contains {len(self.rows)} poses, but there are {len(names)} images. "
                "Give one pose for each, in the same order."
            )
        row_by_key = {
            normalize_frame_name(name): row for row, name in enumerate(self.frame_names or ())
        }
        keys = list(map(normalize_frame_name, names))
        order = [row_by_key.get(key, -1) for key in keys]
        if sorted(order) == list(range(len(names))):
            return PoseTable(self.path, self.format, self.rows[order], list(names))
        if len(set(keys)) == len(keys) and max(order) >= 0:
            raise WeldsightError(
                f"{self.path}: names some frames, but not {names[order.index(-1)]}. "
                "Give the poses that were recorded with these frames."
            )
        return self


def read_poses(
    path: Path, pose_format: str, unit: PoseUnit | None = None, *, caller_validates: bool = False
) -> PoseTable:
    """Read a pose file in any of the forms that docs/poses.md lists.

    Args:
        path: A text table, a text file of matrices, or a `.npy` or `.json` array.
        pose_format: The robot manufacturer's rotation convention, a key of POSE_CONVENTIONS.
        unit: The unit of the positions. None takes it from the header; without one there,
            positions are millimeters, or meters for small values with "ur".
        caller_validates: Accept ambiguous angle names and units, because the caller checks
            the poses against other measurements, as hand-eye calibration does.
    """
    if pose_format not in POSE_CONVENTIONS:
        raise WeldsightError(
            f"pose_format must be one of {', '.join(POSE_CONVENTIONS)}, got {pose_format!r}."
        )
    table = _read_table(path)
    columns = find_pose_columns(path, table, pose_format, caller_validates)
    rows = np.array([_parse_row(path, row, columns) for row in table.rows])

    position_indices = [3, 7, 11] if columns.rotation == "matrix" else [0, 1, 2]
    position_columns = [columns.indices[index] for index in position_indices]
    rotation_columns = [column for column in columns.indices if column not in position_columns]
    check_thousands_separators(path, table.rows, position_columns, rotation_columns)
    position_units = [columns.units[index] for index in position_indices]
    header_unit = _get_common_unit(path, position_units, _MM_PER_UNIT)
    rows[:, position_indices] *= _infer_mm_per_unit(
        path, rows[:, position_indices], pose_format, unit, header_unit
    )

    convention = POSE_CONVENTIONS[pose_format]
    if columns.rotation == "matrix":
        rows = convention.to_rows(_build_rigid_transforms(path, table, rows))
    elif columns.rotation == "rpy":
        angle_unit = _infer_rpy_unit(path, rows, columns, pose_format, caller_validates)
        rows[:, 3:] *= _DEG_PER_UNIT[angle_unit]
        if pose_format not in ("fanuc", "yaskawa"):  # Their angles are roll, pitch and yaw.
            rows = convention.to_rows(POSE_CONVENTIONS["yaskawa"].to_transforms(rows))
    elif (native_unit := convention.unit_suffix.removeprefix("_")) and (
        angle_unit := _get_common_unit(path, columns.units[3:], _DEG_PER_UNIT)
    ):
        rows[:, 3:] *= _DEG_PER_UNIT[angle_unit] / _DEG_PER_UNIT[native_unit]
    _check_rotations(path, table, rows, pose_format)

    table = replace(table, names=[""] * columns.header_offset + table.names)
    return PoseTable(
        path,
        pose_format,
        rows,
        frame_names=find_frame_names(table),
        index_column=find_index_column(table, min(columns.indices)),
        time_column=find_time_column(table),
    )


def _read_table(path: Path) -> NumberTable:
    """Return a table with one pose in each row."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return read_array_table(path, _MAX_FILE_SIZE_MIB)
    table = read_number_table(path, _MIN_VALUES_PER_POSE, _MAX_FILE_SIZE_MIB)
    if all(len(row.cells) < _MIN_VALUES_PER_POSE for row in table.rows):
        block_table = read_block_table(path, _MAX_FILE_SIZE_MIB)
        if block_table.rows:
            return block_table
    if not table.rows:
        raise WeldsightError(f"{path}: no poses. Write x, y, z and the rotation on each line.")
    return table


def _parse_row(path: Path, row: TableRow, columns: PoseColumns) -> list[float]:
    """Return the row's pose values, in the order of `columns.indices` and in the file's units."""
    if any(parse_number(cell) is not None for cell in row.cells[columns.column_count :]):
        raise WeldsightError(
            f"{path}, line {row.line_number}: {len(row.cells)} values, but the lines above have "
            f"{columns.column_count}. Write exactly one pose on each line."
        )
    values = []
    for column in columns.indices:
        value = parse_number(row[column])
        if value is None or abs(value) > _MAX_ABS_VALUE:
            cell = repr(row[column]) if row[column] else "an empty cell"
            raise WeldsightError(
                f"{path}, line {row.line_number}: {cell} is not a position or an angle. "
                "Write a plain number in every column."
            )
        values.append(value)
    return values


def _build_rigid_transforms(path: Path, table: NumberTable, entries: Floats) -> Floats:
    """Return (N, 4, 4) transforms from row-major `entries`, which must all be rigid."""
    transforms = build_transforms(entries)
    for row, transform in zip(table.rows, transforms, strict=True):
        if not is_rigid(transform):
            raise WeldsightError(
                f"{path}, line {row.line_number}: not a rigid matrix. Check for a missing or "
                "mistyped number, and write the rotation with at least 4 decimals."
            )
    return transforms


def _get_common_unit(path: Path, units: list[str], scale_by_unit: dict[str, float]) -> str:
    """Return the one unit among the non-empty `units`, or "" if all are empty."""
    distinct_units = [unit for unit in dict.fromkeys(units) if unit]
    if len(distinct_units) > 1 or not scale_by_unit.keys() >= set(distinct_units):
        raise WeldsightError(
            f"{path}: the header has the units {', '.join(distinct_units):.60} for columns that "
            f"must share one of {', '.join(scale_by_unit)}. Convert them to one of those."
        )
    return distinct_units[0] if distinct_units else ""


def _infer_mm_per_unit(
    path: Path, positions: Floats, pose_format: str, requested_unit: str | None, header_unit: str
) -> float:
    """Return the factor that converts `positions` to millimeters."""
    if requested_unit and header_unit and requested_unit != header_unit:
        raise WeldsightError(
            f"{path}: --pose-unit is {requested_unit}, but the header says {header_unit}. "
            "Omit --pose-unit."
        )
    if (unit := requested_unit or header_unit) in _MM_PER_UNIT:
        return _MM_PER_UNIT[unit]
    if not 0 < np.abs(positions).max() < _MAX_POSITION_M:
        return 1.0
    if pose_format == "ur":
        return _MM_PER_UNIT["m"]
    raise WeldsightError(
        f"{path}: every position is under {_MAX_POSITION_M:g}, which suggests meters, as with "
        "--pose-format ur. If the format is correct, add --pose-unit m or --pose-unit mm."
    )


def _infer_rpy_unit(
    path: Path, rows: Floats, columns: PoseColumns, pose_format: str, caller_validates: bool
) -> str:
    """Return the unit of the roll, pitch and yaw in `rows`: "deg" or "rad"."""
    if header_unit := _get_common_unit(path, columns.units[3:], _DEG_PER_UNIT):
        return header_unit
    if not 0 < np.abs(rows[:, 3:]).max() <= _MAX_ANGLE_RAD:
        return "deg"
    if pose_format == "ur":
        return "rad"
    if caller_validates:
        return "deg"
    raise WeldsightError(
        f"{path}: every roll, pitch and yaw is under {_MAX_ANGLE_RAD:.1f}, so they may be radians "
        "or degrees. Give the unit in the header, as in roll_rad or roll_deg."
    )


def _check_rotations(path: Path, table: NumberTable, rows: Floats, pose_format: str) -> None:
    """Raise WeldsightError for a non-unit quaternion, or a rotation vector over a full turn."""
    norms = np.linalg.norm(rows[:, 3:], axis=1)
    if pose_format == "abb":
        is_invalid = np.abs(norms - 1) > _QUATERNION_NORM_TOLERANCE
        requirement = "q1 to q4 must have norm 1"
        remedy = "Check the values and --pose-format."
    elif pose_format == "ur":
        is_invalid = norms > _MAX_ANGLE_RAD
        requirement = "UR's rotation vector must have a norm of at most 2 pi radians"
        remedy = "Degrees fit --pose-format kuka, fanuc or yaskawa."
    else:
        return
    if is_invalid.any():
        index = is_invalid.argmax()
        raise WeldsightError(
            f"{path}, line {table.rows[index].line_number}: {requirement}, got "
            f"{norms[index]:.4g}. {remedy}"
        )
