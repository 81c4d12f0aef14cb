"""Saving and restoring a tracker's state through `SeamTracker.memory`."""

from pathlib import Path

import numpy as np
import pytest
from support import render_joint

from weldsight import WeldsightError
from weldsight.geometry.transforms import build_transform
from weldsight.simulation.joints import Joint
from weldsight.simulation.workpiece import DEFAULT_JOINTS

V_GROOVE = DEFAULT_JOINTS["v-groove"]
GLARE_FRAME = np.full((1080, 1440), 255, np.uint8)
VERSION_1_PATH = Path(__file__).with_name("memory-version-1.bin")
VERSION_2_PATH = Path(__file__).with_name("memory-version-2.bin")


def build_pose(y_mm):
    return build_transform(np.eye(3), np.array([0, y_mm, 0]))


@pytest.mark.parametrize("posed_indices", [(), (0, 1, 2, 3, 4), (0, 1, 4), (1, 3, 4)], ids=str)
def test_restored_tracker_reproduces_results(get_tracker, posed_indices):
    tracker = get_tracker("v-groove", live=True)
    frames = [render_joint(V_GROOVE, seed, shift_mm=(0.1 * seed, 0)).frame for seed in range(3)]
    frames[2:2] = [GLARE_FRAME, render_joint(V_GROOVE, shift_mm=(0.9, 0)).frame]
    poses = [build_pose(index / 4) if index in posed_indices else None for index in range(5)]
    states, expected_seams = [], []
    for frame, pose in zip(frames, poses, strict=True):
        states.append(tracker.memory)
        expected_seams.append(tracker(frame, pose))
    assert {seam.status for seam in expected_seams} == {"tracking", "coasting"}

    for index in (4, 3, 2, 1):
        tracker.memory = states[index]
        actual, expected = tracker(frames[index], poses[index]), expected_seams[index]
        assert (actual.status, actual.sigma_mm) == (expected.status, expected.sigma_mm)
        assert np.array_equal(actual.point_mm, expected.point_mm)


@pytest.mark.parametrize(
    ("pose", "expected"), [(build_pose(0.75), ("tracking", None)), (None, ("lost", "end"))]
)
def test_version_1_state_continues_only_with_pose(get_tracker, pose, expected):
    """Version 1 lacks the last point in pixels, which a frame without a pose needs."""
    tracker = get_tracker("v-groove", live=True)
    tracker.memory = VERSION_1_PATH.read_bytes()
    seam = tracker(render_joint(V_GROOVE).frame, pose)
    assert (seam.status, seam.event) == expected


def test_version_2_state_continues_and_expects_its_last_gap(get_tracker):
    tracker = get_tracker("butt", live=True)
    frame = render_joint(Joint("butt", 3, gap_mm=1)).frame
    widened = render_joint(Joint("butt", 3, gap_mm=3), shift_mm=(1, 0)).frame
    tracker.memory = VERSION_2_PATH.read_bytes()
    seams = list(map(tracker, (widened, widened, widened, frame)))
    assert [seam.status for seam in seams] == ["coasting", "coasting", "coasting", "tracking"]
    assert seams[-1].event is None


def test_invalid_state_is_rejected(get_tracker):
    tracker = get_tracker("v-groove", live=True)
    tracker(render_joint(V_GROOVE).frame)
    valid = tracker.memory
    too_short, newer_version, corrupt = b"1", b"\4" + valid[1:], b"\3" + b"\xff" * (len(valid) - 1)
    for memory in (too_short, newer_version, corrupt):
        with pytest.raises(WeldsightError, match="must be a serialized tracker state"):
            tracker.memory = memory
