import json
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
from boards import (
    CAMERA,
    CHESSBOARD,
    PLANE,
    RIG,
    build_pose,
    render_board,
    render_views,
    sample_board_poses,
)
from support import SHARED, requires_real_data
from typer.testing import CliRunner

from weldsight import Rig, WeldsightError
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.calibration.observations import BoardView
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.stereo import calibrate_stereo, calibrate_stereo_views
from weldsight.calibration.stereo_observations import StereoBoardView, align_corner_ids
from weldsight.calibration.target import CalibrationTarget
from weldsight.cli.main import app
from weldsight.geometry.transforms import transform_points
from weldsight.io.images import write_image
from weldsight.io.stereo_pairs import find_stereo_pairs
from weldsight.stereo.epipolar_check import check_epipolar_alignment
from weldsight.stereo.rectification import StereoCamera

BASELINE_MM = 50
RIGHT_FROM_LEFT = build_pose((0.5, 10, -1), (0, 0, 0)) @ build_pose((0, 0, 0), (-BASELINE_MM, 0, 0))
RIGHT_AFFINE = np.array([(0.98, 0, 9), (0, 0.98, 2)])  # Gives the right camera its own intrinsics.
POINTS_MM = np.random.default_rng(0).uniform((-50, -40, 260), (50, 40, 310), (40, 3))


def project_stereo(points_mm):
    """Return the true left and right pixels of points in the left camera's frame."""
    right_px = CAMERA.project_points(transform_points(RIGHT_FROM_LEFT, points_mm))
    return CAMERA.project_points(points_mm), right_px @ RIGHT_AFFINE[:, :2].T + RIGHT_AFFINE[:, 2]


def compute_scale_error(camera):
    """Return the RMS relative error of the triangulated distances between POINTS_MM."""
    actual_mm, expected_mm = (
        np.linalg.norm(np.diff(points_mm, axis=0), axis=1)
        for points_mm in (camera.triangulate_points(*project_stereo(POINTS_MM)), POINTS_MM)
    )
    return compute_rms(actual_mm / expected_mm - 1)


@cache
def render_pairs():
    left, poses = render_views()
    right = [render_board(np.random.default_rng(1), RIGHT_FROM_LEFT @ pose) for pose in poses]
    return list(left), [cv2.warpAffine(image, RIGHT_AFFINE, CAMERA.size_px) for image in right]


@pytest.fixture
def run_calibration(tmp_path, monkeypatch):
    """A function that runs the command on images and returns its JSON output."""

    def run_command(left_images, right_images=None):
        for side, images in (("left", left_images), ("right", right_images or [])):
            for number, image in enumerate(images, start=1):
                write_image(tmp_path / side / f"{number}.bmp", image)
        inputs = "--left left --right right" if right_images else "--side-by-side left"
        command = f"calibrate stereo {inputs} --board 7x6 --square 15 --rig rig.json --json"
        return json.loads(CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout)

    monkeypatch.chdir(tmp_path)
    return run_command


def test_unreadable_and_broken_images_drop_their_pairs(run_calibration, tmp_path):
    left, right = render_pairs()
    (tmp_path / "right").mkdir()
    (tmp_path / "right/9.bmp").write_text("no image")
    output = run_calibration([left[0][:4, :1], *left[1:], left[0]], right)
    assert list(output["dropped"]) == ["1.bmp", "9.bmp"]
    (error,) = output["errors"]
    assert "not a readable image" in error
    assert output["baseline_mm"] == pytest.approx(BASELINE_MM, abs=0.2)


def test_invalid_pairs_are_dropped_and_result_is_accurate(run_calibration, tmp_path):
    left, right = render_pairs()
    right = [right[0], np.roll(right[1], 12, axis=0), np.zeros_like(right[2]), *right[3:]]
    RIG.with_parts(cell="7").save("rig.json")
    output = run_calibration([np.hstack(pair) for pair in zip(left, right, strict=True)])
    assert list(output["dropped"]) == ["2.bmp", "3.bmp"]
    assert output["dropped"]["3.bmp"] == "no board found in the right view"
    camera = StereoCamera(Rig.load("rig.json"))
    assert camera.baseline_mm == pytest.approx(BASELINE_MM, abs=0.1)
    assert compute_scale_error(camera) < 0.001
    assert (camera.rig.cell, Rig.load("rig.old1.json").camera) == ("7", CAMERA)
    assert (tmp_path / "rig-stereo-residuals.png").exists()


def test_camera_is_kept_if_laser_plane_depends_on_it(run_calibration):
    rational_camera = CAMERA.model_copy(update={"distortion": (*CAMERA.distortion, 0, 0, 0)})
    Rig(camera=rational_camera, laser_plane=PLANE).save("rig.json")
    assert run_calibration(*render_pairs())["kept_camera"]
    rig = Rig.load("rig.json")
    assert (rig.camera, rig.laser_plane) == (rational_camera, PLANE)
    assert compute_scale_error(StereoCamera(rig)) < 0.001


@pytest.mark.parametrize(
    ("select_inputs", "message"),
    [
        (lambda left, right: (right, left), "swapped"),
        (lambda left, right: (left, left), "same image is on both sides"),
        (lambda left, right: (left, right[1:] + right[:1]), "do not correspond"),
        (lambda left, right: (left[:3], right[:3]), "too few views: 3 of 3"),
        (lambda left, right: (left, right[:7]), "unequal counts"),
        (lambda left, right: (left, right), "did not take the left images"),
    ],
)
def test_error_names_cause_and_leaves_rig_unchanged(
    run_calibration, tmp_path, select_inputs, message
):
    other_camera = CAMERA.model_copy(update={"matrix": ((830, 0, 326), (0, 832, 235), (0, 0, 1))})
    Rig(camera=other_camera, laser_plane=PLANE).save("rig.json")
    original = (tmp_path / "rig.json").read_bytes()
    assert message in run_calibration(*select_inputs(*render_pairs()))["errors"][0]
    assert (tmp_path / "rig.json").read_bytes() == original


@pytest.mark.parametrize(("rows", "quarter_turns"), [(4, 0), (4, 2), (6, 1), (6, 2), (6, 3)])
def test_symmetric_board_gets_same_ids_in_both_views(rows, quarter_turns):
    board, ids = CalibrationTarget(6, rows, 15), np.arange(6 * rows)
    pose = build_pose((20, 10, 80), (0, 0, 280))
    left_px, right_px = project_stereo(transform_points(pose, board.compute_corners_mm()))
    rotated_ids = np.rot90(ids.reshape(rows, 6), quarter_turns).ravel()
    left, right = (
        BoardCorners(board, ids, left_px),
        BoardCorners(board, rotated_ids[3:], right_px[3:]),
    )
    assert np.array_equal(align_corner_ids(right, left).ids, ids[3:])


def test_reported_sigmas_match_monte_carlo_error():
    rng, board, errors, sigmas = np.random.default_rng(3), replace(CHESSBOARD, rows=4), [], []
    for _ in range(6):
        pairs = []
        for pose in sample_board_poses(rng, 6):
            exact_px = project_stereo(transform_points(pose, board.compute_corners_mm()))
            left, right = (
                BoardCorners(board, np.arange(28), points_px)
                for points_px in rng.normal(exact_px, 0.05)
            )
            right_view = BoardView("", CAMERA.size_px, right)
            pairs.append(StereoBoardView("", CAMERA.size_px, left, right=right_view))
        camera = calibrate_stereo_views(pairs).camera
        errors.append((camera.baseline_mm - BASELINE_MM, compute_scale_error(camera)))
        sigmas.append((camera.rig.baseline_sigma_mm, camera.relative_scale_sigma))
    # Six trials estimate an RMS to 30%, and with six views the reported sigma is too large.
    ratios = np.linalg.norm(errors, axis=0) / np.linalg.norm(sigmas, axis=0)
    assert ((ratios > 0.35) & (ratios < 1.6)).all(), ratios


@requires_real_data
def test_real_pairs_calibrate_and_pass_epipolar_check():
    directory = SHARED / "data/stereo/boards"
    frames = list(find_stereo_pairs([directory / "left"], [directory / "right"]))
    result = calibrate_stereo(frames, CalibrationTarget(9, 6, 25))
    assert result.fit.rms_px < result.fit.plain_rms_px <= 0.22
    assert result.camera.baseline_mm == pytest.approx(83.2, abs=0.3)
    for left, right in frames:
        assert check_epipolar_alignment(result.camera, left.pixels, right.pixels) < 0.5
    left, right = frames[1]
    with pytest.raises(WeldsightError, match="no longer fits"):
        check_epipolar_alignment(result.camera, left.pixels, np.roll(right.pixels, 2, axis=0))
