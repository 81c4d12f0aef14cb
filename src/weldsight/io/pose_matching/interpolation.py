"""Interpolation of logged poses at the timestamps of frames."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.geometry.transforms import build_transform
from weldsight.io.pose_matching.timestamps import parse_time_column
from weldsight.io.poses.reader import PoseTable

# Timestamps that were rounded to milliseconds are equal within this.
_TIME_TOLERANCE_S = 5e-4


def parse_pose_times(poses: PoseTable) -> Floats:
    """Return each row's timestamp in seconds. Only a repeated row may repeat a timestamp."""
    if (column := poses.time_column) is None:
        raise WeldsightError(
            f"{poses.path}: no timestamp column. Add a header that names one timestamp or time."
        )
    times_s = parse_time_column(poses.path, column)
    steps_s, has_moved = np.diff(times_s), np.diff(poses.rows, axis=0).any(axis=1)
    if (is_invalid := (steps_s < 0) | ((steps_s == 0) & has_moved)).any():
        index = int(is_invalid.argmax()) + 1
        raise WeldsightError(
            f"{poses.path}, line {column.line_numbers[index]}: the timestamp {column.cells[index]} "
            f"is not after {column.cells[index - 1]}. Give one recording, in order, with enough "
            "decimals."
        )
    return times_s


def interpolate_poses(
    pose_times_s: Floats, base_from_tool: Floats, frame_times_s: Floats, max_gap_s: float
) -> Floats:
    """Interpolate (N, 4, 4) poses at the (F,) `frame_times_s`, and return (F, 4, 4) poses.

    Positions are interpolated linearly, and rotations by slerp. The result is NaN outside the range
    of the (N,) `pose_times_s`, and between two poses that are over `max_gap_s` apart.
    """
    times_s, rows = np.unique(pose_times_s, return_index=True)
    result = np.full((len(frame_times_s), 4, 4), np.nan)
    if len(rows) < 2:
        return result
    next_indices = times_s.searchsorted(frame_times_s).clip(1, len(rows) - 1)
    elapsed_s = frame_times_s - times_s[next_indices - 1]
    remaining_s = times_s[next_indices] - frame_times_s
    is_between = (elapsed_s >= 0) & (remaining_s >= 0) & (elapsed_s + remaining_s <= max_gap_s)
    is_valid = is_between | (np.minimum(abs(elapsed_s), abs(remaining_s)) <= _TIME_TOLERANCE_S)
    if is_valid.any():
        valid_times_s = frame_times_s[is_valid].clip(times_s[0], times_s[-1])
        slerp = Slerp(times_s, Rotation.from_matrix(base_from_tool[rows, :3, :3]))
        positions_mm = np.column_stack(
            [np.interp(valid_times_s, times_s, axis) for axis in base_from_tool[rows, :3, 3].T]
        )
        result[is_valid] = build_transform(slerp(valid_times_s).as_matrix(), positions_mm)
    return result
