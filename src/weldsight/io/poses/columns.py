"""Detection of the table columns that contain the pose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import Literal

import numpy as np

from weldsight.errors import WeldsightError
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.io.poses.key_columns import TIME_NAME
from weldsight.io.poses.matrices import (
    SAMPLED_ROW_COUNT,
    find_named_matrix_columns,
    find_unnamed_matrix_columns,
)
from weldsight.io.poses.number_parser import parse_number
from weldsight.io.poses.table_parser import NumberTable

_POSITION_NAMES = ("x", "y", "z")
_QUATERNION_NAMES = (("qw", "qx", "qy", "qz"), ("q0", "q1", "q2", "q3"))
_RPY_NAMES = ("roll", "pitch", "yaw")
_RPY_NAME = re.compile(r".*?(roll|pitch|yaw)(?![a-z]).*")
_AXIS_BY_ALIAS = {prefix + axis: axis for prefix in ("t", "p", "pos_") for axis in _POSITION_NAMES}
_RTDE_FIELDS = ("actual_tcp_pose", "target_tcp_pose")  # In order of preference.
_ROBTARGET_VALUE_COUNT = 17  # ABB: position, quaternion, 4 configuration values, 6 external axes.


@dataclass(frozen=True)
class PoseColumns:
    """The location and units of the pose within a table's rows."""

    indices: list[int]  # Of x, y, z and the rotation values, or of a row-major matrix.
    units: list[str]  # One per index; "" where the header gives none.
    column_count: int  # A number past this many columns is an error.
    header_offset: int = 0  # The number of leading columns that the header omits.
    rotation: Literal["pose_format", "rpy", "matrix"] = "pose_format"


def find_pose_columns(
    path: Path, table: NumberTable, pose_format: str, caller_validates: bool
) -> PoseColumns:
    """Return the pose's columns: by name if the header names them, else by their count.

    `caller_validates` is as in `read_poses`. `path` is used in error messages.
    """
    names = list(map(_normalize_column_name, table.names))
    native_indices = _find_indices(names, POSE_CONVENTIONS[pose_format].rotation_fields)
    if indices := native_indices or _find_rtde_indices(path, names, pose_format):
        return _build_named_columns(table, indices)
    if indices := find_named_matrix_columns(names):
        return replace(_build_named_columns(table, indices), rotation="matrix")
    if (indices := _find_indices(names, _RPY_NAMES)) and pose_format != "abb":
        columns = _build_named_columns(table, indices)
        return _interpret_rpy(path, columns, pose_format, caller_validates)
    if indices := _find_other_format_indices(path, names, pose_format, caller_validates):
        return _build_named_columns(table, indices)

    numeric_columns = _find_numeric_columns(table)
    if indices := find_unnamed_matrix_columns(path, table.rows, numeric_columns):
        units = [table.units[index] if index < len(names) else "" for index in indices]
        return PoseColumns(indices, units, numeric_columns[-1] + 1, rotation="matrix")

    indices = _find_positional_indices(path, table, pose_format, numeric_columns)
    pose_names, units = _align_header(path, names, table.units, indices, pose_format)
    column_count = max(len(table.rows[0].cells), indices[-1] + 1)
    columns = PoseColumns(indices, units, column_count)
    if set(_RPY_NAMES).isdisjoint(names):
        return columns
    if sorted(pose_names[3:]) != sorted(_RPY_NAMES):
        raise WeldsightError(
            f"{path}: the header names roll, pitch or yaw, but not a complete pose. "
            "Name the columns x, y, z, roll, pitch, yaw."
        )
    columns = _reorder_columns(columns, [0, 1, 2, *map(pose_names.index, _RPY_NAMES)])
    return _interpret_rpy(path, columns, pose_format, caller_validates)


def _normalize_column_name(name: str) -> str:
    """Map aliases such as `pos_x` and `tcp_roll` to `x` and `roll`."""
    match = _RPY_NAME.fullmatch(name)
    return match[1] if match else _AXIS_BY_ALIAS.get(name, name)


def _format_rotation_fields(pose_format: str) -> str:
    return ", ".join(POSE_CONVENTIONS[pose_format].rotation_fields)


def _find_indices(names: list[str], rotation_fields: Sequence[str]) -> list[int] | None:
    """Return the indices of x, y, z and `rotation_fields`, or None unless each occurs once."""
    expected_names = (*_POSITION_NAMES, *rotation_fields)
    is_complete = all(names.count(name) == 1 for name in expected_names)
    return [names.index(name) for name in expected_names] if is_complete else None


def _build_named_columns(table: NumberTable, header_indices: list[int]) -> PoseColumns:
    """Convert indices in the header to indices in the rows, which R starts with an unnamed key."""
    has_extra_column = min(len(row.cells) for row in table.rows) == len(table.names) + 1
    has_row_key = has_extra_column and (
        parse_number(table.rows[0][0]) is None or _is_counter_column(table, 0)
    )
    offset = int(has_row_key)
    return PoseColumns(
        indices=[index + offset for index in header_indices],
        units=[table.units[index] for index in header_indices],
        column_count=len(table.names) + offset,
        header_offset=offset,
    )


def _reorder_columns(columns: PoseColumns, order: Sequence[int]) -> PoseColumns:
    return replace(
        columns,
        indices=[columns.indices[index] for index in order],
        units=[columns.units[index] for index in order],
    )


def _find_rtde_indices(path: Path, names: list[str], pose_format: str) -> list[int] | None:
    """Return the pose's indices in a log of UR's RTDE client: `field_0` to `field_5`."""
    names = [re.sub(r"[\s_]", "", name) for name in names]
    for field in _RTDE_FIELDS:
        expected_names = [f"{field.replace('_', '')}{index}" for index in range(6)]
        if set(expected_names) <= set(names):
            if pose_format != "ur":
                raise WeldsightError(
                    f"{path}: the columns are those of UR's RTDE, not of {pose_format}. "
                    "Use --pose-format ur."
                )
            return list(map(names.index, expected_names))
    return None


def _interpret_rpy(
    path: Path, columns: PoseColumns, pose_format: str, caller_validates: bool
) -> PoseColumns:
    """Interpret roll, pitch and yaw as rotations about x, y and z, unless that is ambiguous.

    Fanuc's W, P, R, about x, y and z, are also called yaw, pitch, roll. A header of roll, pitch,
    yaw over KUKA's A, B, C, about z, y and x, is the same conflict.
    """
    roll_index, pitch_index, yaw_index = columns.indices[3:]
    is_yaw_first = yaw_index < pitch_index < roll_index
    is_ambiguous = (pose_format == "kuka" and not is_yaw_first) or (
        pose_format == "fanuc" and is_yaw_first
    )
    if is_ambiguous and not caller_validates:
        raise WeldsightError(
            f"{path}: roll, pitch and yaw are not in the order of {pose_format}'s angles about "
            "x, y and z. Use --pose-format yaskawa if roll is about x, or name the angles "
            f"{_format_rotation_fields(pose_format)}."
        )
    if is_ambiguous and pose_format == "kuka":  # Read the angles as A, B, C, in file order.
        angle_order = sorted(range(3, 6), key=columns.indices.__getitem__)
        return _reorder_columns(columns, [0, 1, 2, *angle_order])
    return replace(columns, rotation="rpy")


def _find_other_format_indices(
    path: Path, names: list[str], pose_format: str, caller_validates: bool
) -> list[int] | None:
    """Return the pose's indices under other names than those of `pose_format`, or None.

    Raises WeldsightError if the names indicate an incompatible format.
    """
    indices_by_format = {
        format_name: indices
        for format_name, convention in POSE_CONVENTIONS.items()
        if (indices := _find_indices(names, convention.rotation_fields))
    }
    for fields in _QUATERNION_NAMES:
        if indices := _find_indices(names, fields):
            indices_by_format["abb"] = indices
    if not indices_by_format and (indices := _find_indices(names, _RPY_NAMES)):
        indices_by_format["yaskawa"] = indices
    if pose_format in indices_by_format or not indices_by_format:
        return indices_by_format.get(pose_format)

    header_format, indices = next(iter(indices_by_format.items()))
    if pose_format == "fanuc" and header_format == "yaskawa":  # They share one convention.
        return indices
    if "abb" in (pose_format, header_format):
        alternative = ""
    elif caller_validates:
        return indices[:3] + sorted(indices[3:])
    else:
        alternative = f", or name the angles {_format_rotation_fields(pose_format)}"
    formats = " or ".join(indices_by_format)
    raise WeldsightError(
        f"{path}: the columns are named as for {formats}, not {pose_format}. "
        f"Use --pose-format {formats}{alternative}."
    )


def _find_numeric_columns(table: NumberTable) -> list[int]:
    """Return the most common set of numeric columns among the first rows."""
    columns_by_row = (
        tuple(index for index, cell in enumerate(row.cells) if parse_number(cell) is not None)
        for row in table.rows[:SAMPLED_ROW_COUNT]
    )
    return list(mode(columns_by_row))


def _find_positional_indices(
    path: Path, table: NumberTable, pose_format: str, numeric_columns: list[int]
) -> list[int]:
    """Return `numeric_columns` without a leading counter or a robtarget's extra values."""
    indices = numeric_columns
    may_have_counter = len(indices) == 8 or (len(indices) == 7 and pose_format != "abb")
    if may_have_counter and _is_counter_column(table, indices[0]):
        indices = indices[1:]
    if pose_format == "abb" and len(indices) == _ROBTARGET_VALUE_COUNT:
        indices = indices[:7]
    location = f"{path}, line {table.rows[0].line_number}"
    if len(indices) in (12, 16):
        raise WeldsightError(
            f"{location}: {len(indices)} numbers, but not a rigid matrix. Write the rotation with "
            "at least 4 decimals, or name the pose's columns in a header."
        )
    matching_formats = [
        format_name
        for format_name, convention in POSE_CONVENTIONS.items()
        if 3 + len(convention.rotation_fields) == len(indices)
    ]
    if pose_format not in matching_formats:
        remedy = "Name"
        if matching_formats:
            remedy = f"That count fits --pose-format {', '.join(matching_formats)}; or name"
        raise WeldsightError(
            f"{location}: {len(indices)} numbers, but a pose for {pose_format} is x, y, z, "
            f"{_format_rotation_fields(pose_format)}. {remedy} the columns in a header."
        )
    return indices


def _align_header(
    path: Path, names: list[str], units: list[str], indices: list[int], pose_format: str
) -> tuple[list[str], list[str]]:
    """Return the header's names and units for the columns at `indices`, found by position."""
    count = len(indices)
    if len(names) <= indices[-1]:  # A title, or a header that omits the leading columns.
        return names[-count:], units[-count:] if len(names) >= count else [""] * count
    pose_names = [names[index] for index in indices]
    if set(_POSITION_NAMES) <= set(names) and tuple(pose_names[:3]) != _POSITION_NAMES:
        raise WeldsightError(
            f"{path}: the header does not put x, y, z first, and its angles have unknown names. "
            f"Name them {_format_rotation_fields(pose_format)}."
        )
    if TIME_NAME.fullmatch(pose_names[0]):
        raise WeldsightError(
            f"{path}: only {count - 1} numbers follow the column {pose_names[0]}, but a pose for "
            f"{pose_format} has {count}. Check for a missing column."
        )
    return pose_names, [units[index] for index in indices]


def _is_counter_column(table: NumberTable, column: int) -> bool:
    """Return whether the column contains strictly increasing non-negative integers."""
    cells = [row[column] for row in table.rows]
    return all(map(str.isdecimal, cells)) and bool((np.diff(np.array(cells, float)) > 0).all())
