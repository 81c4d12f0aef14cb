"""`BeadGauge` on simulated laser scans."""

import numpy as np
import pytest
from support import read_csv_rows

from weldsight.errors import WeldsightError
from weldsight.geometry.transforms import rotvec_to_transform
from weldsight.inspection.laser.gauge import BeadGauge
from weldsight.inspection.laser.pipe_detection import is_circumferential
from weldsight.inspection.laser.scan_distance import compute_scan_distances_mm
from weldsight.io.frames import find_sources
from weldsight.io.pose_matching.posed_frames import read_posed_frames
from weldsight.io.poses.reader import read_poses
from weldsight.pipelines.inspect import gauge_frames, require_end_frames
from weldsight.sensor.rig import Rig
from weldsight.simulation.sensor import Sensor
from weldsight.simulation.stereo.bead_profiles import ParametricWeld, ProfileFlaw, SpatterDrop
from weldsight.simulation.stereo.scans import POSE_FORMAT, simulate_scan, write_scan_dataset

SENSOR = Sensor((720, 540), mm_per_px=0.06, standoff_mm=200, triangulation_deg=40)
UNDERCUT = ProfileFlaw("undercut_right", 3.5, 4.5, 0.6, 0.7)  # Visible in one frame only.
WELD = ParametricWeld("butt", 8, 7, misalignment_mm=0.5, flaws=(UNDERCUT,))
SCAN = simulate_scan(np.random.default_rng(3), WELD, step_mm=2, run_on_mm=2, sensor=SENSOR)


def build_gauge(scan, indices=None, with_poses=True):
    """Return a gauge that has received the scan's profiles at `indices`, by default all."""
    gauge, profiles = BeadGauge(scan.rig), list(scan.sample_profiles())
    for index in indices or range(len(profiles)):
        pose = scan.base_from_tool[index] if with_poses else None
        gauge.add_profile(profiles[index], str(index), pose)
    return gauge


def test_scan_files_are_measured_without_averaging_along_weld(tmp_path):
    frame_directory, rig_path, poses_path, truth_path = write_scan_dataset(tmp_path, SCAN)
    sources, poses = find_sources([frame_directory])[0], read_poses(poses_path, POSE_FORMAT)
    gauge = BeadGauge(Rig.load(rig_path))
    gauge_frames(gauge, read_posed_frames(sources, poses))
    scan, truth_rows = gauge.result(), read_csv_rows(truth_path)

    assert scan.states == ["bare", *["bead"] * 5, "bare"]
    assert scan.distances_mm == pytest.approx(np.arange(7) * 2, abs=0.01)
    for dimension, actual_mm in scan.sizes_mm.items():
        expected_mm = [float(row[f"{dimension}_mm"] or "nan") for row in truth_rows]
        tolerance_mm = 0.3 if dimension == "width" else 0.05
        assert actual_mm == pytest.approx(expected_mm, abs=tolerance_mm, nan_ok=True)
    crown_mm = np.c_[np.zeros(5), np.arange(5) * 2, scan.sizes_mm["height"][1:6]]
    assert scan.base_points_mm[1:6] == pytest.approx(crown_mm, abs=0.2)
    assert np.nanmax(scan.heights_mm[1:6], axis=1) == pytest.approx(crown_mm[:, 2], abs=0.1)

    assert len(list(require_end_frames(read_posed_frames(sources[1::2], poses), poses))) == 3
    with pytest.raises(WeldsightError, match="1 poses before the first frame and 0 after"):
        list(require_end_frames(read_posed_frames(sources[1:], poses), poses))
    with pytest.raises(WeldsightError, match="already exists"):
        write_scan_dataset(tmp_path, SCAN)


def test_vertical_stripe_in_roi_is_measured_and_dark_frame_is_unseen():
    rig, frame = SCAN.rig, list(SCAN.render_frames())[3]
    (focal_px, _, center_x_px), (_, _, center_y_px), last_row = rig.camera.matrix
    matrix = ((focal_px, 0, center_y_px), (0, focal_px, center_x_px), last_row)
    camera = rig.camera.model_copy(update={"width_px": 540, "height_px": 720, "matrix": matrix})
    x, y, z = rig.laser_plane.normal
    laser_plane = rig.laser_plane.model_copy(update={"normal": (y, x, z)})
    gauge = BeadGauge(Rig(camera=camera, laser_plane=laser_plane), roi=(40, 20, 520, 700))
    gauge.add(frame.T, "lit")
    gauge.add(np.zeros_like(frame.T), "dark")
    scan = gauge.result(step_mm=1)
    assert scan.states == ["bead", "unseen"]
    assert scan.sizes_mm["undercut_right"] == pytest.approx([0.6, np.nan], abs=0.05, nan_ok=True)
    with pytest.raises(WeldsightError, match=r"720 ?x ?540"):
        gauge.add(frame, "not transposed")


def test_reversing_or_stopping_adds_no_length():
    scan = build_gauge(SCAN, [1, 2, 3, 3, 3, 2, 1, 2, 3, 4]).result()
    assert scan.distances_mm == pytest.approx([2 * int(name) - 2 for name in scan.frame_names])
    assert scan.frame_names == sorted(scan.frame_names)
    assert scan.frame_gaps == []
    assert build_gauge(SCAN, [5, 4, 3]).result().distances_mm == pytest.approx([0, 2, 4])


def test_distance_around_pipe_is_arc_length():
    rotations = np.array(
        [
            rotvec_to_transform(np.array([angle_rad, 0, 0]), np.zeros(3))
            for angle_rad in np.linspace(0, 6, 200)
        ]
    )
    radial_offset = rotvec_to_transform(np.zeros(3), np.array([0, 0, 50.0]))
    poses = rotations @ radial_offset @ SCAN.rig.tool_from_camera
    points_mm = np.tile(SENSOR.camera_from_laser[:3, 3], (200, 1))
    distances_mm = compute_scan_distances_mm(poses, points_mm, SCAN.rig.laser_plane, 0)
    assert distances_mm[-1] == pytest.approx(6 * 50, abs=0.2)


@pytest.mark.parametrize(
    ("arc_deg", "camera_offset", "expected"),
    [(360, "radial", True), (100, "radial", True), (40, "radial", False), (360, "axial", False)],
)
def test_only_long_radially_viewed_arc_is_circumferential(arc_deg, camera_offset, expected):
    angles_rad = np.radians(np.linspace(0, arc_deg, 50))
    radials = np.column_stack([np.cos(angles_rad), 0 * angles_rad, np.sin(angles_rad)])
    points_mm = 60 * radials + np.random.default_rng(0).normal((500, 0, 80), 0.2, (50, 3))
    cameras_mm = points_mm + 200 * (radials if camera_offset == "radial" else np.eye(3)[1])
    assert is_circumferential(points_mm, cameras_mm) == expected
    assert not is_circumferential(np.outer(angles_rad, (0, 50, 0)), cameras_mm)


@pytest.mark.parametrize(
    ("numbers", "expected_mm"), [((1, 7, 13, 19), [0, 1, 2, 3]), ((1, 7, 25, 31), [0, 1, 4, 5])]
)
def test_missing_frame_numbers_count_as_steps(numbers, expected_mm):
    gauge = BeadGauge(SCAN.rig)
    for number, profile in zip(numbers, SCAN.sample_profiles(), strict=False):
        gauge.add_profile(profile, f"seam_{number}.png")
    scan = gauge.result(1)
    assert scan.distances_mm.tolist() == expected_mm
    assert ("2 before seam_25.png" in " ".join(scan.frame_gaps)) == (25 in numbers)


@pytest.mark.parametrize("noise_mm", [0, 0.003])
def test_repeated_frame_is_reported_and_not_measured(noise_mm):
    gauge, profiles = BeadGauge(SCAN.rig), list(SCAN.sample_profiles())[1:5]
    profiles[2] = profiles[1] + np.random.default_rng(0).normal(0, noise_mm, profiles[1].shape)
    for index, profile in enumerate(profiles):
        gauge.add_profile(profile, f"{index}.png", SCAN.base_from_tool[index])
    scan = gauge.result()
    assert scan.states == ["bead", "bead", "unseen", "bead"]
    assert "Repeated laser frames, which show no new weld: 1 (2.png)" in scan.frame_gaps[0]


def test_large_spatter_drop_on_bare_plate_is_not_bead():
    weld = ParametricWeld(length_mm=0, crown_mm=0, ripple_mm=0, spatter=(SpatterDrop(0, -4, 1.8),))
    simulated = simulate_scan(np.random.default_rng(0), weld, step_mm=1, run_on_mm=8, sensor=SENSOR)
    scan = build_gauge(simulated).result()
    assert scan.joint is None
    assert set(scan.states) == {"bare", "unseen"}


def test_scan_without_poses_requires_step_and_rejects_later_pose():
    gauge = build_gauge(SCAN, with_poses=False)
    for step_mm in (None, 0, -1, np.nan):
        with pytest.raises(WeldsightError, match="step_mm must be finite and > 0"):
            gauge.result(step_mm)
    assert gauge.result(0.5).distances_mm[-1] == 3
    with pytest.raises(WeldsightError, match="base_from_tool is given for frame 'posed'"):
        gauge.add_profile(np.empty((0, 2)), "posed", np.eye(4))


def test_empty_scan_is_rejected():
    with pytest.raises(WeldsightError, match="no frames"):
        BeadGauge(SCAN.rig).result(1)
