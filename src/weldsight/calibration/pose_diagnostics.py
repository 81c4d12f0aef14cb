"""Diagnosis of robot poses that do not fit their images, by testing common input errors."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.io.poses.reader import PoseTable

type _Hypothesis = tuple[str, Floats]  # A message, and the (N, 4, 4) poses if it is true.


def diagnose_poses(
    poses: PoseTable, names: Sequence[str], is_consistent: Callable[[Floats], bool]
) -> str | None:
    """Return the message of the first input error that explains the misfit, or None.

    `names` are the images' names. `is_consistent` tests (N, 4, 4) poses, one for each image.
    """
    hypotheses = (*_generate_reinterpretations(poses), *_generate_reorderings(poses, names))
    for message, base_from_tool in hypotheses:
        if is_consistent(base_from_tool):
            return message
    return None


def _generate_reinterpretations(poses: PoseTable) -> Iterator[_Hypothesis]:
    """Yield the poses under other conventions and units, and inverted."""
    rows, convention = poses.rows, POSE_CONVENTIONS[poses.format]
    for name, other in POSE_CONVENTIONS.items():
        if name != poses.format and len(other.rotation_fields) == len(convention.rotation_fields):
            equivalent = " (or yaskawa)" if name == "fanuc" else ""
            yield f"They fit --pose-format {name}{equivalent}.", other.to_transforms(rows)
    if poses.format == "abb":
        message = "They fit with the quaternion's scalar last. Name the columns x,y,z,qx,qy,qz,qw."
        yield message, convention.to_transforms(rows[:, [0, 1, 2, 6, 3, 4, 5]])
    else:
        rows_deg = np.column_stack([rows[:, :3], np.degrees(rows[:, 3:])])
        for name in ("kuka", "fanuc"):
            message = f"They fit --pose-format {name} if the angles are radians. Write degrees."
            yield message, POSE_CONVENTIONS[name].to_transforms(rows_deg)
    for unit, mm_per_unit in (("meters", 1000), ("inches", 25.4)):
        message = f"They fit if the positions are {unit}. Write millimeters."
        rows_mm = np.column_stack([rows[:, :3] * mm_per_unit, rows[:, 3:]])
        yield message, convention.to_transforms(rows_mm)
    message = (
        "They fit when inverted. Either the camera is fixed and the board is on the tool "
        "(eye-to-hand), which is not supported: mount the camera on the tool. Or the rows give the "
        "base's pose in the tool frame: give the tool's pose in the base frame."
    )
    yield message, np.linalg.inv(poses.base_from_tool)


def _generate_reorderings(poses: PoseTable, names: Sequence[str]) -> Iterator[_Hypothesis]:
    """Yield the poses reversed, in alphabetical order of `names`, and shifted by one row."""
    base_from_tool = poses.base_from_tool
    yield "They fit in reverse order. Reverse the rows.", base_from_tool[::-1]
    alphabetical_ranks = np.argsort(np.argsort(names))
    message = "They fit in alphabetical order, with 10 before 2. Put each image's name in its row."
    yield message, base_from_tool[alphabetical_ranks]
    message = "They fit when their order is shifted by one row."
    for shift in (1, -1):
        yield message, np.roll(base_from_tool, shift, axis=0)
