"""`SeamTracker` over sequences of frames: gating, coasting and poses."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RIG, compute_error_mm, render_joint

from weldsight import SeamTracker, Stripe, WeldsightError
from weldsight.cell.simulator.closed_loop import UNWELDED_JOINTS
from weldsight.geometry.transforms import build_transform
from weldsight.simulation.joints import Joint

V_GROOVE = UNWELDED_JOINTS["v-groove"]
GLARE_FRAME = np.full((1080, 1440), 255, np.uint8)


def get_statuses(seams):
    return [seam.status for seam in seams]


def build_pose(y_mm, x_mm=0.0):
    return build_transform(np.eye(3), np.array([x_mm, y_mm, 0.0]))


def test_track_coasts_until_limit_and_then_restarts():
    tracker = SeamTracker("v-groove", RIG, coast_frames=3)
    first, second = render_joint(V_GROOVE).frame, render_joint(V_GROOVE, seed=1).frame
    seams = [tracker(frame) for frame in [GLARE_FRAME, first, *[GLARE_FRAME] * 5, second]]
    assert [(seam.status, seam.event) for seam in seams] == [
        ("lost", None),
        ("tracking", "start"),
        *[("coasting", None)] * 3,
        ("lost", "end"),
        ("lost", None),
        ("tracking", "start"),
    ]
    assert seams[2].sigma_mm < seams[3].sigma_mm < seams[4].sigma_mm
    assert seams[2].gap_mm is None
    assert seams[5].point_px is seams[5].point_mm is seams[5].sigma_mm is None


def test_moving_seam_is_tracked_without_lag_and_coasts_at_its_velocity(get_tracker):
    tracker = get_tracker("v-groove")
    for index in range(16):
        sample = render_joint(V_GROOVE, index, shift_mm=(0.25 * index, -0.1 * index))
        is_visible = index < 12
        seam = tracker(sample.frame if is_visible else GLARE_FRAME)
        assert seam.status == ("tracking" if is_visible else "coasting")
        assert compute_error_mm(seam, sample) < (0.05 if is_visible else 0.15)


@pytest.mark.parametrize("gap_mm", [0.15, 4])
def test_gap_is_measured_within_prediction_window(get_tracker, gap_mm):
    tracker = get_tracker("butt")
    seams = [tracker(render_joint(Joint("butt", 3, gap_mm), seed).frame) for seed in range(3)]
    assert [seam.gap_mm for seam in seams] == pytest.approx([gap_mm] * 3, abs=0.1)


def test_max_sigma_accepts_uncertain_point(get_tracker):
    frame = render_joint(UNWELDED_JOINTS["lap"]).frame
    frame[400:700, 712:728] = 255  # A streak across the edge.
    assert get_tracker("lap")(frame).status == "lost"
    assert 0.1 < SeamTracker("lap", RIG, max_sigma_mm=1)(frame).sigma_mm < 1


def test_gate_rejects_single_frame_outlier(get_tracker):
    tracker = get_tracker("v-groove")
    nominal, outlier = render_joint(V_GROOVE), render_joint(V_GROOVE, shift_mm=(9, 0))
    seams = [tracker(sample.frame) for sample in (nominal, nominal, outlier, nominal)]
    assert get_statuses(seams) == ["tracking", "tracking", "coasting", "tracking"]
    assert max(compute_error_mm(seam, nominal) for seam in seams) < 0.05


def test_distant_seam_starts_only_after_lost_is_reported():
    tracker = SeamTracker("v-groove", RIG, coast_frames=2)
    nominal, distant = render_joint(V_GROOVE), render_joint(V_GROOVE, shift_mm=(9, 0))
    seams = [tracker(sample.frame) for sample in (nominal, *[distant] * 4)]
    assert get_statuses(seams) == ["tracking", "coasting", "coasting", "lost", "tracking"]
    assert compute_error_mm(seams[-1], distant) < 0.05


@pytest.mark.parametrize("joint", UNWELDED_JOINTS)
def test_tack_does_not_raise_point(get_tracker, joint):
    tracker = get_tracker(joint)
    bare = render_joint(UNWELDED_JOINTS[joint])
    tack = render_joint(replace(UNWELDED_JOINTS[joint], weld="tack"))
    seams = [tracker(sample.frame) for sample in (bare, bare, tack, tack, tack, bare)]
    if joint != "lap":  # Both plates are visible next to a lap's tack, so it may be measured.
        assert get_statuses(seams) == ["tracking", "tracking", *["coasting"] * 3, "tracking"]
    assert max(compute_error_mm(seam, bare) for seam in seams) < 0.05


def test_robot_motion_does_not_move_seam_in_base_frame():
    tracker = SeamTracker("v-groove", RIG, coast_mm=5)
    for y_mm, x_mm in enumerate([0, 4, -4, 3, -3]):
        frame = render_joint(V_GROOVE, seed=y_mm, shift_mm=(-x_mm, 0)).frame
        seam = tracker(frame, build_pose(y_mm, x_mm))
        assert seam.status == "tracking"
        assert seam.base_point_mm == pytest.approx([0, y_mm, -11], abs=0.05)
    seams = [tracker(GLARE_FRAME, build_pose(y_mm)) for y_mm in (6, 8, 10)]
    assert get_statuses(seams) == ["coasting", "coasting", "lost"]
    assert tracker.first_seen.base_point_mm[1] == pytest.approx(0, abs=0.01)
    assert tracker.last_seen.base_point_mm[1] == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda: SeamTracker("tee"), "joint must be one of .*, got 'tee'"),
        (lambda: SeamTracker(rig="rig.json"), "Rig.load"),
        (lambda: SeamTracker(rig=RIG.with_parts(laser_plane=None)), "calibrate laser"),
        (lambda: SeamTracker(coast_frames=-1), "coast_frames must be finite and >= 0, got -1"),
        (lambda: SeamTracker(max_sigma_mm=1), "max_sigma_mm=1 requires a rig"),
        (lambda: SeamTracker(rig=RIG, max_sigma_mm=0), "max_sigma_mm must be > 0, got 0"),
        (lambda: SeamTracker(rig=RIG)(GLARE_FRAME[:720, :960]), "960 ?x ?720"),
        (lambda: SeamTracker()(GLARE_FRAME, np.eye(4)), "base_from_tool requires a rig"),
        (lambda: SeamTracker(rig=RIG)(GLARE_FRAME, 2 * np.eye(4)), "rigid"),
    ],
)
def test_invalid_argument_raises_descriptive_error(call, expected_message):
    with pytest.raises(WeldsightError, match=expected_message):
        call()


@pytest.mark.parametrize("jump_mm", [1.2, 9])
@pytest.mark.parametrize("missing_index", [4, 5])
def test_missing_pose_does_not_bypass_jump_gate(get_tracker, jump_mm, missing_index):
    """The jump occurs in the frame without a pose, or in the one after it."""
    tracker, nominal = get_tracker("v-groove"), render_joint(V_GROOVE)
    frames = [nominal.frame] * 7
    frames[5] = render_joint(V_GROOVE, shift_mm=(jump_mm, 0)).frame
    poses = [None if index == missing_index else build_pose(0.2 * index) for index in range(7)]
    seams = list(map(tracker, frames, poses, strict=True))
    assert get_statuses(seams) == [*["tracking"] * 5, "coasting", "tracking"]
    assert [seam.event for seam in seams] == ["start", *[None] * 6]
    assert max(compute_error_mm(seam, nominal) for seam in seams) < 0.05
    assert seams[missing_index].base_point_mm is seams[missing_index].base_sigma_mm is None
    assert seams[6].base_point_mm == pytest.approx([0, 1.2, -11], abs=0.05)


def test_seam_direction_survives_missing_poses(get_tracker):
    tracker = get_tracker("v-groove")
    for y_mm in range(16):
        frame, expected_status = GLARE_FRAME, "coasting"
        if y_mm < 10:
            frame = render_joint(V_GROOVE, seed=y_mm, shift_mm=(0.2 * y_mm, 0)).frame
            expected_status = "tracking"
        seam = tracker(frame, None if y_mm in (8, 9, 12) else build_pose(y_mm))
        assert seam.status == expected_status
    assert seam.base_point_mm == pytest.approx([3, 15, -11], abs=0.15)


def test_first_pose_continues_track(get_tracker):
    tracker, frame = get_tracker("v-groove"), render_joint(V_GROOVE).frame
    seams = [tracker(frame, pose) for pose in (None, None, build_pose(5, x_mm=100))]
    assert [seam.event for seam in seams] == ["start", None, None]
    assert seams[2].base_point_mm == pytest.approx([100, 5, -11], abs=0.05)


def test_coasting_is_bounded_with_intermittent_poses():
    tracker = SeamTracker("v-groove", RIG, coast_frames=4, coast_mm=4)
    tracker(render_joint(V_GROOVE).frame, build_pose(0))
    seams = [tracker(GLARE_FRAME, build_pose(y_mm) if y_mm % 2 else None) for y_mm in range(1, 7)]
    # Each frame uses a quarter of either limit.
    assert get_statuses(seams) == ["coasting"] * 4 + ["lost"] * 2


def test_perpendicular_line_does_not_restart_track():
    tracker, square_frame = SeamTracker("v-groove"), render_joint(V_GROOVE).frame[:, 180:1260]
    seams = [tracker(frame) for frame in (square_frame, square_frame, square_frame.T, square_frame)]
    assert get_statuses(seams) == ["tracking", "tracking", "coasting", "tracking"]
    assert [seam.event for seam in seams] == ["start", None, None, None]


def test_base_sigma_includes_hand_eye_uncertainty():
    error_model = {"covariance": np.diag([0, 0, 0, 1, 4, 4]).tolist(), "pose_sigma_mm": 0}
    tracker = SeamTracker("v-groove", RIG.with_parts(hand_eye_error_model=error_model))
    seam = tracker(render_joint(V_GROOVE).frame, build_pose(0))
    assert seam.sigma_mm < 0.1
    assert seam.base_sigma_mm == pytest.approx(np.hypot(3, seam.sigma_mm))


@pytest.fixture(scope="module")
def trackers():
    return [SeamTracker(joint, rig) for joint in ("auto", "butt", "lap") for rig in (None, RIG)]


@given(seed=st.integers(0, 2**32))
def test_random_polyline_gives_finite_point_or_lost(trackers, seed):
    rng, columns = np.random.default_rng(seed), np.arange(1440.0)
    knots_px = np.sort(rng.uniform(0, 1440, rng.integers(2, 14)))
    rows_px = np.interp(columns, knots_px, rng.normal(540, rng.uniform(1, 200), len(knots_px)))
    rows_px = (rows_px + rng.normal(0, rng.uniform(0, 1), 1440)).clip(0, 1079)
    gray = np.zeros((1080, 1440), np.uint8)
    gray[rows_px.astype(int), columns.astype(int)] = 200
    has_point = np.repeat(rng.random(144) < rng.uniform(0.3, 1.5), 10)
    stripe = Stripe(
        points_px=np.c_[columns, rows_px][has_point],
        uncertainty=rng.random(has_point.sum()),
        width_px=np.full(has_point.sum(), 4.0),
        coverage=1,
        orientation="horizontal",
        frame_size_px=(1440, 1080),
    )
    for tracker in trackers:
        seam = tracker.track_stripe(stripe, gray)
        assert seam.status == "lost" or np.isfinite([*seam.point_px, seam.sigma_px]).all()
