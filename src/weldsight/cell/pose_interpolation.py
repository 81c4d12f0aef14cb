"""Interpolation of the robot's pose at a frame's timestamp."""

import math

import cv2
import numpy as np

from weldsight.cell.ipc.messages import Point, Pose, RobotState
from weldsight.cell.ipc.ring_buffer import MessageRing

_MAX_EXTRAPOLATION_S = 0.03  # Covers two 12 ms cycles and a late one.
_MAX_CYCLE_GAP_S = 0.05  # Between the two states to interpolate; empirical.


def interpolate_robot_pose(states: MessageRing[RobotState], time_s: float) -> Pose | None:
    """Return `base_from_tool` at `time_s`, from the two robot states around that time.

    It extrapolates a short time beyond the last state. Returns None without two nearby states.
    """
    index = states.count - 1
    after, before = states.get(index), states.get(index - 1)
    while before and before.time_s > time_s:
        index -= 1
        after, before = before, states.get(index - 1)
    if not (before and after) or time_s > after.time_s + _MAX_EXTRAPOLATION_S:
        return None
    gap_s = after.time_s - before.time_s
    if not 0 < gap_s <= _MAX_CYCLE_GAP_S:
        return None
    fraction = (time_s - before.time_s) / gap_s
    return _interpolate_pose(
        convert_kuka_pose(before.actual), convert_kuka_pose(after.actual), fraction
    )


def convert_kuka_pose(xyzabc: Point) -> Pose:
    """Convert x, y, z in mm and KUKA's A, B, C in degrees to a transform.

    It equals `POSE_CONVENTIONS["kuka"]`, and is about 50 times faster for a single pose.
    """
    x, y, z, *angles_deg = xyzabc
    # Cosines and sines for the rotation Rz(A) @ Ry(B) @ Rx(C).
    (ca, sa), (cb, sb), (cc, sc) = (
        (math.cos(angle), math.sin(angle)) for angle in map(math.radians, angles_deg)
    )
    return (
        ca * cb, ca * sb * sc - sa * cc, ca * sb * cc + sa * sc, x,
        sa * cb, sa * sb * sc + ca * cc, sa * sb * cc - ca * sc, y,
        -sb, cb * sc, cb * cc, z,
        0.0, 0.0, 0.0, 1.0,
    )  # fmt: skip


def _interpolate_pose(start_pose: Pose, end_pose: Pose, fraction: float) -> Pose:
    """Interpolate the position linearly and the rotation about one axis; above 1, extrapolate.

    Euler angles cannot be interpolated: they wrap at 180 degrees and jump at B = 90 degrees.
    """
    start, end = np.array((start_pose, end_pose)).reshape(2, 4, 4)
    pose = start + fraction * (end - start)
    rotation_vector = cv2.Rodrigues(start[:3, :3].T @ end[:3, :3])[0]
    pose[:3, :3] = start[:3, :3] @ cv2.Rodrigues(fraction * rotation_vector)[0]
    return tuple(pose.ravel().tolist())
