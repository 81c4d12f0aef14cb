"""Selection of a method to match frames to poses: by name, row order, index or timestamp."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.io.frames import SourceFile
from weldsight.io.images import MAX_IMAGE_SIZE_MIB
from weldsight.io.pose_matching.frame_indices import (
    infer_row_indices,
    is_frame_index_column,
    parse_frame_indices,
    parse_row_indices,
)
from weldsight.io.pose_matching.interpolation import interpolate_poses, parse_pose_times
from weldsight.io.pose_matching.timestamps import (
    get_seconds_per_unit,
    parse_name_times,
    read_frame_times,
)
from weldsight.io.poses.key_columns import normalize_frame_name
from weldsight.io.poses.reader import PoseTable
from weldsight.io.text import read_bytes
from weldsight.io.tiff import is_tiff, iter_tiff_pages
from weldsight.io.video import read_timed_video

# Admits a 10 Hz log with jitter. At 100 mm/s^2, the error of linear interpolation is 0.3 mm.
DEFAULT_MAX_POSE_GAP_S = 0.15
_MAX_LISTED_FRAMES = 3


@dataclass(frozen=True)
class PoseMatchOptions:
    """Options of `match_poses`. None means not given.

    `first_frame_index` implies matching by index; `frame_times` and `time_offset_s` by timestamp.
    """

    method: Literal["auto", "order", "index", "timestamp"] = "auto"
    first_frame_index: int | None = None  # The index of the first row's frame.
    frame_times: Path | None = None  # A file of the frames' timestamps.
    time_offset_s: float | None = None  # Added to the frames' timestamps.
    max_gap_s: float | None = None  # The longest interval between poses that is interpolated.

    def __post_init__(self) -> None:
        if self.max_gap_s is not None and not 0 < self.max_gap_s < math.inf:
            raise WeldsightError(f"--max-pose-gap must be > 0 and finite, got {self.max_gap_s}.")
        if not math.isfinite(self.time_offset_s or 0):
            raise WeldsightError(f"--time-offset must be finite, got {self.time_offset_s}.")
        if len(methods := self.get_requested_methods()) > 1:
            raise WeldsightError(
                f"the options request matching by {' and by '.join(methods)}. --first-frame-index "
                "implies --match-by index; --frame-times and --time-offset imply timestamp."
            )

    def get_requested_methods(self) -> list[str]:
        """Return the methods that the options name or imply; empty for automatic selection."""
        methods = {self.method} - {"auto"}
        if self.first_frame_index is not None:
            methods.add("index")
        if self.frame_times or self.time_offset_s is not None:
            methods.add("timestamp")
        return sorted(methods)


@dataclass(frozen=True, eq=False)
class PoseMatch:
    """The pose of each frame, and how it was matched."""

    method: Literal["name", "order", "index", "timestamp"]
    base_from_tool: Floats  # (F, 4, 4) in frame order; NaN for a frame without a pose.
    frame_names: Sequence[str] = ()  # Empty for row order.
    detail: str = ""  # What was assumed, or why a frame may lack a pose.
    frame_times_s: Floats | None = None  # (F,), if matched by timestamp.

    @property
    def has_pose(self) -> list[bool]:
        """For each frame, whether it has a pose."""
        return [math.isfinite(value) for value in self.base_from_tool[:, 0, 0].tolist()]

    @property
    def unmatched_names(self) -> list[str]:
        """The names of the frames without a pose."""
        pairs = zip(self.frame_names, self.has_pose, strict=False)
        return [name for name, has_pose in pairs if not has_pose]

    def describe_unmatched(self) -> str:
        """Return a message that counts the frames without a pose, and lists the first ones."""
        names = self.unmatched_names
        listed_names = ", ".join(names[:_MAX_LISTED_FRAMES])
        if len(names) > _MAX_LISTED_FRAMES:
            listed_names += ", ..."
        return (
            f"no pose by {self.method} for {len(names)} of {len(self.frame_names)} frames "
            f"({listed_names}): {self.detail}"
        )


def match_poses(
    sources: Sequence[SourceFile], poses: PoseTable, options: PoseMatchOptions
) -> PoseMatch:
    """Return a pose for each frame of `sources`. At least half of the frames must have one.

    For row order, the frame count is checked only as the frames are read.
    """
    method = next(iter(options.get_requested_methods()), "auto")
    has_video = any(source.is_video for source in sources)
    if method == "order" or (method == "auto" and has_video):
        return PoseMatch("order", poses.base_from_tool)

    if method == "auto" and len(sources) == len(poses.rows):
        names = [source.name for source in sources]
        match = _match_equal_counts(names, poses)
    else:
        names, video_times_s = _list_frames(sources)
        if method == "index":
            match = _match_by_requested_index(names, poses, options.first_frame_index)
        elif method == "timestamp":
            frame_times_s = _get_frame_times(names, video_times_s, poses, options)
            match = _match_by_time(names, frame_times_s, poses, options)
        elif len(names) > len(sources):  # TIFF stacks.
            return PoseMatch("order", poses.base_from_tool)
        else:
            match = _match_unequal_counts(names, poses, options)

    matched_count = sum(match.has_pose)
    if matched_count == 0 or 2 * matched_count < min(len(names), len(poses.rows)):
        alternative = ", or set --time-offset" if match.method == "timestamp" else ""
        raise WeldsightError(
            f"{poses.path}: {match.describe_unmatched()}. Give the poses that were recorded with "
            f"these frames{alternative}."
        )
    return match


def build_count_error(poses: PoseTable, frame_count: int) -> WeldsightError:
    """Return the error for unequal pose and frame counts, with a remedy for the file's columns."""
    if poses.time_column:
        remedy = "--match-by timestamp or --frame-times FILE"
    elif poses.index_column and poses.index_column.name:
        remedy = f"--match-by index, if the column {poses.index_column.name} numbers the frames"
    else:
        remedy = "--first-frame-index N, if the rows belong to the frames numbered N, N + 1, ..."
    return WeldsightError(
        f"{poses.path}: contains {len(poses.rows)} poses, but there are {frame_count} images, and "
        "their names do not determine the correspondence. Give one pose for each, add a column "
        f"frame with the file names, or use {remedy}."
    )


def _list_frames(sources: Sequence[SourceFile]) -> tuple[list[str], list[float]]:
    """Return the name of each frame and, for a single video, its timestamps in seconds."""
    names, times_s = [], []
    for source in sources:
        frame_count = 1
        if source.is_video:
            times_s = [time_s for time_s, _ in read_timed_video(source.path)]
            frame_count = len(times_s)
        elif source.may_be_multi_frame:
            content = read_bytes(source.path, MAX_IMAGE_SIZE_MIB)
            if is_tiff(content):
                frame_count = sum(1 for _ in iter_tiff_pages(content, source.path))
        if source.is_video or frame_count > 1:
            names += [f"{source.name}:{index}" for index in range(frame_count)]
        else:
            names.append(source.name)
    return names, times_s if len(sources) == 1 else []


def _match_equal_counts(names: list[str], poses: PoseTable) -> PoseMatch:
    """Match by row order, unless the names, indices or timestamps contradict it."""
    if match := _match_by_name(names, poses):
        return match
    frame_indices, row_indices, pose_times_s = parse_frame_indices(names), None, None
    with suppress(WeldsightError):  # A column that cannot be parsed contradicts nothing.
        row_indices = parse_row_indices(poses)
    with suppress(WeldsightError):
        pose_times_s = parse_pose_times(poses)

    if frame_indices and row_indices:
        if set(frame_indices) == set(row_indices):
            return _match_by_index(names, frame_indices, row_indices, poses)
        offsets = np.subtract(row_indices, frame_indices, dtype=float)
        has_gaps = np.ptp(np.array(row_indices, float)) >= len(row_indices)
        if is_frame_index_column(poses.index_column) and has_gaps and np.ptp(offsets):
            raise _build_conflict_error(poses, names[(offsets != offsets[0]).argmax()], "index")
    if pose_times_s is not None and (times_s := parse_name_times(names)) is not None:
        is_same_clock = times_s.min() < pose_times_s[-1] and pose_times_s[0] < times_s.max()
        rows = np.arange(len(names))
        is_displaced = abs(np.interp(times_s, pose_times_s, rows) - rows) >= 1
        if is_same_clock and is_displaced.any():
            raise _build_conflict_error(poses, names[is_displaced.argmax()], "timestamp")
    return PoseMatch("order", poses.base_from_tool)


def _build_conflict_error(poses: PoseTable, frame_name: str, method: str) -> WeldsightError:
    return WeldsightError(
        f"{poses.path}: contains as many poses as there are frames, but {frame_name} matches a "
        f"different row by {method} than by order. Choose --match-by {method} or --match-by order."
    )


def _match_unequal_counts(
    names: list[str], poses: PoseTable, options: PoseMatchOptions
) -> PoseMatch:
    """Match by the first method that applies: name, index, then timestamp."""
    if match := _match_by_name(names, poses):
        return match
    frame_indices = parse_frame_indices(names)
    times_s = parse_name_times(names) if poses.time_column else None
    if frame_indices and (times_s is None or is_frame_index_column(poses.index_column)):
        # A log with timestamps has its own rate, so its row numbers are not frame indices.
        is_indexed = not poses.time_column or parse_row_indices(poses)
        if is_indexed and (row_indices := infer_row_indices(poses, frame_indices)):
            return _match_by_index(names, frame_indices, row_indices, poses)
    if times_s is not None:
        return _match_by_time(names, times_s, poses, options)
    raise build_count_error(poses, len(names))


def _match_by_name(names: list[str], poses: PoseTable) -> PoseMatch | None:
    """Match by file name. Return None if `names` are not unique, or if no row names a frame."""
    frame_keys = list(map(normalize_frame_name, names))
    row_keys = list(map(normalize_frame_name, poses.frame_names or ()))
    row_by_key = {key: row for row, key in enumerate(row_keys)}
    if len(set(frame_keys)) < len(frame_keys) or row_by_key.keys().isdisjoint(frame_keys):
        return None
    if duplicates := [key for row, key in enumerate(row_keys) if key and row_by_key[key] != row]:
        raise WeldsightError(f"{poses.path}: names {duplicates[0]} twice. Give each frame one row.")
    base_from_tool = _select_rows(poses, [row_by_key.get(key, -1) for key in frame_keys])
    return PoseMatch("name", base_from_tool, names, "the rows name their frames")


def _match_by_requested_index(
    names: list[str], poses: PoseTable, first_frame_index: int | None
) -> PoseMatch:
    if (frame_indices := parse_frame_indices(names)) is None:
        raise WeldsightError(
            f"the frame names, such as {names[0]}, contain no integer that differs between all of "
            "them, so they cannot be matched by index. Number the frames, or give one recording."
        )
    if first_frame_index is not None:
        row_indices = list(range(first_frame_index, first_frame_index + len(poses.rows)))
    elif indices := parse_row_indices(poses) or infer_row_indices(poses, frame_indices):
        row_indices = indices
    else:
        raise WeldsightError(
            f"{poses.path}: no column named frame or index. Add one, or give the index of the "
            "first row's frame, such as --first-frame-index 0 or --first-frame-index 1."
        )
    return _match_by_index(names, frame_indices, row_indices, poses)


def _match_by_index(
    names: list[str], frame_indices: list[int], row_indices: list[int], poses: PoseTable
) -> PoseMatch:
    row_by_index = {index: row for row, index in enumerate(row_indices)}
    base_from_tool = _select_rows(poses, [row_by_index.get(index, -1) for index in frame_indices])
    detail = f"the rows belong to frames {min(row_indices)} to {max(row_indices)}"
    return PoseMatch("index", base_from_tool, names, detail)


def _select_rows(poses: PoseTable, rows: list[int]) -> Floats:
    """Return the (F, 4, 4) poses of `rows`, with NaN for row -1."""
    return np.concatenate([poses.base_from_tool, np.full((1, 4, 4), np.nan)])[rows]


def _get_frame_times(
    names: list[str], video_times_s: list[float], poses: PoseTable, options: PoseMatchOptions
) -> Floats:
    """Return the frames' timestamps in seconds: from a file, else the video, else their names."""
    if options.frame_times:
        return read_frame_times(options.frame_times, names)
    if video_times_s:
        return np.array(video_times_s)
    integer_scale = (poses.time_column and get_seconds_per_unit(poses.time_column)) or 1.0
    if (times_s := parse_name_times(names, integer_scale)) is None:
        raise WeldsightError(
            f"the frame names, such as {names[0]}, do not contain one timestamp each. "
            "Give the timestamps with --frame-times FILE."
        )
    return times_s


def _match_by_time(
    names: list[str], frame_times_s: Floats, poses: PoseTable, options: PoseMatchOptions
) -> PoseMatch:
    pose_times_s = parse_pose_times(poses)
    frame_times_s = frame_times_s + (options.time_offset_s or 0)
    max_gap_s = options.max_gap_s or DEFAULT_MAX_POSE_GAP_S
    detail = (
        f"the frames span {frame_times_s.min():.3f} to {frame_times_s.max():.3f} s, and the poses "
        f"{pose_times_s[0]:.3f} to {pose_times_s[-1]:.3f} s"
    )
    if (gap_s := np.diff(pose_times_s).max(initial=0)) > max_gap_s:
        detail += f", with gaps of up to {gap_s:.3f} s for --max-pose-gap {max_gap_s:g}"
    base_from_tool = interpolate_poses(pose_times_s, poses.base_from_tool, frame_times_s, max_gap_s)
    return PoseMatch("timestamp", base_from_tool, names, detail, frame_times_s)
