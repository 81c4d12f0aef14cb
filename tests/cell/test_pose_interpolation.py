"""Interpolation of the robot's pose between the cycles of its link."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from weldsight.cell.ipc.messages import RobotState
from weldsight.cell.ipc.ring_buffer import MessageRing
from weldsight.cell.pose_interpolation import convert_kuka_pose, interpolate_robot_pose
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS


def make_state_ring(poses_by_time_s):
    """Return a ring with one robot state for each (x, y, z, A, B, C) pose."""
    states = MessageRing(slot_count=8, slot_bytes=320)
    for time_s, pose in poses_by_time_s.items():
        states.put(RobotState(time_s, pose, (0, 0, 0), (0, 0, 0), None))
    return states


def convert_rotation_to_pose(rotation):
    return (0, 0, 0, *rotation.as_euler("ZYX", degrees=True, suppress_warnings=True).tolist())


@given(st.lists(st.floats(-180, 180), min_size=6, max_size=6))
def test_fast_kuka_conversion_matches_pose_convention(xyzabc):
    expected = POSE_CONVENTIONS["kuka"].to_transforms(np.array([xyzabc]))
    assert convert_kuka_pose(xyzabc) == pytest.approx(expected.ravel(), abs=1e-12)


@given(
    st.lists(st.floats(-180, 180), min_size=3, max_size=3),
    st.lists(st.floats(-0.02, 0.02), min_size=3, max_size=3),
    st.floats(0, 2),
)
@example([179.9, 90, -180], [0, 0, 0.02], 0.5)
def test_orientation_is_interpolated_between_cycles(angles_deg, rotation_vector, fraction):
    start = Rotation.from_euler("ZYX", angles_deg, degrees=True)
    end = start * Rotation.from_rotvec(rotation_vector)
    states = make_state_ring(
        {0.0: convert_rotation_to_pose(start), 0.012: convert_rotation_to_pose(end)}
    )
    actual = np.reshape(interpolate_robot_pose(states, 0.012 * fraction), (4, 4))
    expected = start * Rotation.from_rotvec(fraction * np.array(rotation_vector))
    # OpenCV rounds a rotation below 1e-5 rad to zero, and `fraction` at most doubles that error.
    assert actual[:3, :3] == pytest.approx(expected.as_matrix(), abs=2.1e-5)


@pytest.mark.parametrize(
    ("time_s", "expected_x_mm"),
    [(0.002, 0.2), (0.0, 0.0), (1.002, 100.2), (1.02, 102), (-0.1, None), (0.5, None), (1.1, None)],
)
def test_pose_is_available_only_near_robot_cycles(time_s, expected_x_mm):
    cycle_times_s = (0.0, 0.004, 0.008, 1.0, 1.004)
    states = make_state_ring({t: (100 * t, 0, 0, 90, 0, 180) for t in cycle_times_s})
    pose = interpolate_robot_pose(states, time_s)
    assert (pose and pose[3]) == pytest.approx(expected_x_mm)
