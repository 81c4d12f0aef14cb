"""Inference of frame indices, from file names and from the rows of a pose file."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from statistics import median_low

import numpy as np

from weldsight.errors import WeldsightError
from weldsight.io.poses.key_columns import FRAME_INDEX_NAME, KeyColumn
from weldsight.io.poses.reader import PoseTable

# A column that counts rows numbers the frames only if both counts end within this ratio of each
# other. Common pairs of camera and controller rates, such as 100 and 125 Hz, differ by more.
_MIN_COUNTER_RATIO = 0.9


def parse_frame_indices(names: Sequence[str]) -> list[int] | None:
    """Return each frame's index: the one integer in the names that differs between all of them.

    A frame of a video or TIFF stack, `name:N`, has index N. Returns None if no integer qualifies.
    """
    stems = [name if re.search(r":\d+$", name) else PurePath(name).stem for name in names]
    fields = zip(*(re.findall(r"\d+(?:\.\d+)?", stem) for stem in stems), strict=False)
    integer_fields = [list(map(int, field)) for field in fields if all(map(str.isdecimal, field))]
    candidates = [field for field in integer_fields if len(set(field)) == len(names)]
    # A name may also contain a timestamp, which has larger steps than the index.
    return min(candidates, key=lambda indices: max(indices) - min(indices), default=None)


def parse_row_indices(poses: PoseTable) -> list[int] | None:
    """Return the index column's values, or None if it is absent or an unnamed row counter."""
    if (column := poses.index_column) is None:
        return None
    line_by_index: dict[int, int] = {}
    for cell, line_number in zip(column.cells, column.line_numbers, strict=True):
        if not re.fullmatch(r"\d{1,30}", cell):
            cause = f"the index {cell!r:.60} is not an integer"
        elif (earlier_line := line_by_index.setdefault(int(cell), line_number)) != line_number:
            cause = f"the index {cell} is also on line {earlier_line}"
        else:
            continue
        raise WeldsightError(
            f"{poses.path}, line {line_number}: {cause}. Give each row its own frame's index."
        )
    indices = list(line_by_index)
    # pandas counts rows from 0 and R from 1, regardless of the frame indices.
    return None if not column.name and _is_row_counter(indices) else indices


def infer_row_indices(poses: PoseTable, frame_indices: Sequence[int]) -> list[int] | None:
    """Return the frame index of each row, or None if the correspondence is ambiguous."""
    first_frame, last_frame, row_count = min(frame_indices), max(frame_indices), len(poses.rows)
    steps = np.diff(sorted(frame_indices)).tolist()
    median_step = median_low(steps) if steps else 1
    if (row_indices := parse_row_indices(poses)) is not None:
        common_count = len(set(frame_indices) & set(row_indices))
        if common_count < min(len(frame_indices), row_count) / 2:
            return None
        if is_frame_index_column(poses.index_column) or not _is_row_counter(row_indices):
            return row_indices
        shorter, longer = sorted((last_frame, row_indices[-1]))
        ends_together = longer - shorter < median_step or shorter >= _MIN_COUNTER_RATIO * longer
        return row_indices if ends_together else None

    # Without an index column, the rows count the frames from 0 or from 1.
    if first_frame == 0:
        start = 0
    elif last_frame == row_count or (first_frame == 1 and last_frame != row_count - 1):
        start = 1
    else:
        return None
    ends_together = 0 <= start + row_count - 1 - last_frame < median_step
    return list(range(start, start + row_count)) if ends_together else None


def is_frame_index_column(column: KeyColumn | None) -> bool:
    """Return whether `column` has a name such as `frame` or `image_id`."""
    return bool(column and FRAME_INDEX_NAME.fullmatch(column.name))


def _is_row_counter(indices: list[int]) -> bool:
    """Return whether `indices` are consecutive, starting at 0 or 1."""
    return indices[0] <= 1 and indices == list(range(indices[0], indices[0] + len(indices)))
