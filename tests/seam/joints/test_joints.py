"""The joint templates, on rendered joints with known dimensions."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support import RIG, compute_error_mm, render_joint

from weldsight import Rig, SeamTracker, StripeFinder
from weldsight.cell.simulator.closed_loop import UNWELDED_JOINTS
from weldsight.simulation.joints import Joint
from weldsight.simulation.sightings import TRACKING_SENSOR, sample_prepared_joint, sight

ALL_JOINTS = UNWELDED_JOINTS | {"bead": Joint("v-groove", 6, weld="cap", crown_mm=2)}


@pytest.fixture(scope="module")
def samples():
    """One rendered frame of each joint type, off center and rolled."""
    return {
        name: render_joint(joint, shift_mm=(5, 3), roll_deg=2) for name, joint in ALL_JOINTS.items()
    }


@pytest.mark.parametrize("name", ALL_JOINTS)
def test_template_matches_only_its_own_joint(first_seam, samples, name):
    seams = {rendered: first_seam(sample.frame, name) for rendered, sample in samples.items()}
    assert [rendered for rendered, seam in seams.items() if seam.point_mm is not None] == [name]
    assert compute_error_mm(seams[name], samples[name]) < 0.05


@pytest.mark.parametrize("name", ALL_JOINTS)
def test_auto_identifies_joint_type(first_seam, samples, name):
    seam = first_seam(samples[name].frame, "auto")
    assert seam.joint == name
    assert compute_error_mm(seam, samples[name]) < 0.05


@pytest.mark.parametrize("name", ALL_JOINTS)
def test_point_is_in_pixels_without_rig(first_seam, samples, name):
    seam = first_seam(samples[name].frame, name, rig=None)
    expected_px = RIG.camera.project_points(samples[name].point_mm[None])[0]
    assert seam.point_mm is seam.gap_mm is None
    # Perspective skews a deep groove's axis, which only a rig can correct.
    assert seam.point_px[0] == pytest.approx(expected_px[0], abs=3)


@pytest.mark.parametrize("arc", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_flat_plate_matches_no_template(first_seam, seed, arc):
    frame = render_joint(Joint("butt", gap_mm=0), seed, arc=arc).frame
    matches = [name for name in [*ALL_JOINTS, "auto"] if first_seam(frame, name).status != "lost"]
    assert matches == []


def test_groove_dimensions_are_measured(first_seam):
    joint = Joint("v-groove", 13, gap_mm=2, mismatch_mm=0.5, bevel_deg=35, root_face_mm=1)
    seam = first_seam(render_joint(joint, roll_deg=-2).frame, "v-groove")
    width_mm = 2 + 2 * 12 * math.tan(math.radians(35))
    assert (seam.gap_mm, seam.mismatch_mm) == pytest.approx((2, 0.5), abs=0.1)
    assert (seam.width_mm, seam.depth_mm) == pytest.approx((width_mm, 12), abs=0.1)
    assert (seam.left_deg, seam.right_deg, seam.angle_deg) == pytest.approx((35, 35, 70), abs=0.3)
    assert seam.area_mm2 == pytest.approx(12 * (width_mm + 2) / 2, rel=0.01)


@pytest.mark.parametrize("name", ["v-groove", "u-groove", "bevel"])
def test_partly_filled_groove_reports_remaining_area(first_seam, name):
    joint = replace(UNWELDED_JOINTS[name], thickness_mm=20, weld="fill", crown_mm=0.5)
    sample = render_joint(joint)
    seam = first_seam(sample.frame, name)
    assert seam.filled
    assert compute_error_mm(seam, sample) < 0.05
    x_mm = np.linspace(-30, 30, 6001)
    expected_mm2 = -np.trapezoid(joint.compute_height_mm(x_mm), x_mm)
    assert seam.area_mm2 == pytest.approx(expected_mm2, rel=0.02)


@pytest.mark.parametrize("gap_mm", [0.1, 0.3, 2.5])
def test_butt_gap_is_measured(first_seam, gap_mm):
    sample = render_joint(Joint("butt", 3, gap_mm), shift_mm=(-4.02, 1))
    seam = first_seam(sample.frame, "butt")
    assert compute_error_mm(seam, sample) < 0.05
    assert seam.gap_mm == pytest.approx(gap_mm, abs=0.1)


def test_closed_butt_is_found_from_line_across_stripe(first_seam):
    frame = render_joint(Joint("butt", gap_mm=0)).frame // 2 + 60
    frame[:, 900:902] -= 8
    seam = first_seam(frame, "butt", rig=None)
    assert seam.point_px[0] == pytest.approx(900.5, abs=1)
    assert seam.gap_px is None


def test_lap_step_is_measured(first_seam):
    seam = first_seam(render_joint(UNWELDED_JOINTS["lap"]).frame, "lap")
    assert seam.depth_mm == pytest.approx(3, abs=0.05)


def test_fillet_angle_and_gap_are_measured(first_seam):
    seam = first_seam(render_joint(Joint("fillet", gap_mm=1)).frame, "fillet")
    assert (seam.angle_deg, seam.gap_mm) == pytest.approx((90, 1), abs=0.1)


@pytest.mark.parametrize("name", ["v-groove", "fillet", "lap"])
def test_holes_and_streak_do_not_move_point(first_seam, samples, name):
    frame = samples[name].frame.copy()
    frame[:, 200:300] = frame[:, 730:750] = frame[:, 1100:1130] = np.median(frame)
    cv2.line(frame, (950, 200), (1080, 800), 255, 5)
    assert compute_error_mm(first_seam(frame, name), samples[name]) < 0.05


@pytest.mark.parametrize(
    ("arc", "max_error_mm", "min_tracked_fraction"), [(False, 0.05, 0.95), (True, 0.1, 0.6)]
)
def test_errors_are_small_and_consistent_with_sigma(
    first_seam, arc, max_error_mm, min_tracked_fraction
):
    rng, names, results = np.random.default_rng(5), list(ALL_JOINTS) * 10, []
    for name in names:
        joint = sample_prepared_joint(rng, name)
        sample = sight(rng, joint, shift_mm=rng.uniform(-8, 8, 2), arc=arc)
        seam = first_seam(sample.frame, name)
        if seam.status == "tracking":
            results.append((compute_error_mm(seam, sample), seam.sigma_mm))
    errors_mm, sigmas_mm = np.transpose(results)
    assert len(results) >= min_tracked_fraction * len(names)
    assert (errors_mm > max_error_mm).sum() <= 1  # The benchmark finds a few per thousand.
    assert (errors_mm < np.maximum(2 * max_error_mm, 4 * sigmas_mm)).all()
    assert np.mean(errors_mm < 2 * sigmas_mm) >= 0.9
    assert np.median(sigmas_mm) < 0.02  # An inflated sigma would also pass the check above.


def test_roi_and_lens_distortion_do_not_move_point(samples):
    camera = RIG.camera.model_copy(update={"distortion": (-0.9, 0.5, 0.002, -0.001, 0)})
    rig = Rig.model_validate(RIG.model_dump() | {"camera": camera.model_dump()})
    grid_px = np.mgrid[:1440, :1080].T.reshape(-1, 2).astype(float)
    source_px = rig.camera.undistort_points(grid_px).reshape(1080, 1440, 2).astype(np.float32)
    for name in ("v-groove", "butt", "lap"):
        distorted_frame = cv2.remap(samples[name].frame, source_px, None, cv2.INTER_LINEAR)
        seam = SeamTracker(name, rig, roi=(150, 200, 1400, 900))(distorted_frame)
        assert compute_error_mm(seam, samples[name]) < 0.05, name


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_camera_roll_does_not_move_point(first_seam, samples, quarter_turns):
    size_px = TRACKING_SENSOR.size_px[:: -1 if quarter_turns % 2 else 1]
    rig = replace(TRACKING_SENSOR, size_px=size_px, roll_deg=-90 * quarter_turns).rig()
    for name in ("v-groove", "fillet", "lap", "butt"):
        seam = first_seam(np.rot90(samples[name].frame, quarter_turns), name, rig)
        actual_mm = rig.require_tool_from_camera() @ np.r_[seam.point_mm, 1]
        expected_mm = RIG.require_tool_from_camera() @ np.r_[samples[name].point_mm, 1]
        assert np.linalg.norm(actual_mm - expected_mm) < 0.05, name


def track_with_edited_stripe(sample, name, edit_points):
    """Return the first seam after `edit_points` has changed the center line, but not the pixels."""
    tracker = SeamTracker(name, RIG)
    stripe, gray = StripeFinder("horizontal").detect(sample.frame)
    point_px = RIG.camera.project_points(sample.point_mm[None])[0]
    points_px = edit_points(stripe.points_px.copy(), stripe.points_px[:, 0] - point_px[0])
    is_kept = np.isfinite(points_px[:, 1])
    stripe = replace(
        stripe,
        points_px=points_px[is_kept],
        uncertainty=stripe.uncertainty[is_kept],
        width_px=stripe.width_px[is_kept],
    )
    return tracker.track_stripe(stripe, gray)


@pytest.mark.parametrize("name", ["bevel", "v-groove"])
def test_root_is_found_where_center_line_stops_short_of_it(name):
    def remove_lower_wall(points_px, offsets_px):
        points_px[(offsets_px > 0) & (offsets_px < 50), 1] = np.nan
        return points_px

    sample = render_joint(Joint(name, 14, gap_mm=2, bevel_deg=40))
    seam = track_with_edited_stripe(sample, name, remove_lower_wall)
    assert compute_error_mm(seam, sample) < 0.05
    assert seam.gap_mm == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("name", ["fillet", "outside-corner"])
@pytest.mark.parametrize("slope", [-0.3, 0.3])
def test_corner_is_found_where_center_line_leaves_a_face(name, slope):
    def deflect_next_to_corner(points_px, offsets_px):
        is_deflected = (offsets_px > 0) & (offsets_px < 80)
        points_px[is_deflected, 1] += slope * (offsets_px[is_deflected] - 20)
        return points_px

    sample = render_joint(Joint(name, 12))
    seam = track_with_edited_stripe(sample, name, deflect_next_to_corner)
    assert compute_error_mm(seam, sample) < 0.05


@pytest.mark.parametrize("gap_mm", [0, 2])
def test_round_floor_has_no_bias(first_seam, gap_mm):
    joint = replace(UNWELDED_JOINTS["u-groove"], gap_mm=gap_mm)
    errors_mm = []
    for seed in range(5):
        sample = render_joint(joint, seed)
        errors_mm.append(first_seam(sample.frame, "u-groove").point_mm - sample.point_mm)
    assert np.linalg.norm(np.mean(errors_mm, axis=0)) < 0.01


@pytest.mark.parametrize("joint", [Joint("fillet"), Joint("lap", 5)])
def test_edge_of_corner_or_step_is_no_closed_butt(first_seam, joint):
    sample = render_joint(joint)
    column = round(RIG.camera.project_points(sample.point_mm[None])[0, 0])
    frame = sample.frame // 2 + 60
    frame[:, column : column + 2] -= 8
    assert first_seam(frame, "butt").status == "lost"
