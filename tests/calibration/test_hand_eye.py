from dataclasses import replace

import numpy as np
import pytest
from boards import (
    CHARUCO,
    CHESSBOARD,
    RIG,
    TOOL_FROM_CAMERA,
    build_frames,
    build_pose,
    build_pose_table,
    compute_tool_poses,
    render_views,
    sample_board_poses,
)

from weldsight import Rig, WeldsightError
from weldsight.calibration.camera import calibrate_camera
from weldsight.calibration.hand_eye import calibrate_hand_eye
from weldsight.calibration.hand_eye_solver import fit_hand_eye
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.target import CalibrationTarget
from weldsight.geometry.transforms import transform_points


def calibrate_with_poses(poses, board=CHESSBOARD):
    images, _ = render_views(board=board)
    return calibrate_hand_eye(build_frames(images), poses, board, RIG)


def compute_mount_error_mm(fit):
    return np.linalg.norm((fit.tool_from_camera - TOOL_FROM_CAMERA)[:3, 3])


@pytest.fixture
def base_from_tool():
    """The exact robot poses of the default views."""
    return compute_tool_poses(render_views()[1])


@pytest.mark.parametrize(("board", "pose_format"), [(CHESSBOARD, "kuka"), (CHARUCO, "ur")])
def test_tool_from_camera_is_within_reported_uncertainty(base_from_tool, board, pose_format):
    fit = calibrate_with_poses(build_pose_table(base_from_tool, pose_format), board).fit
    assert fit.scatter_mm < fit.accuracy_mm < 0.05
    assert compute_mount_error_mm(fit) < 3 * fit.mount_sigma_mm < 0.3


def test_reported_sigmas_match_monte_carlo_error_with_noisy_poses():
    rng, errors_mm, sigmas_mm = np.random.default_rng(2), [], []
    for _ in range(60):
        camera_from_board = sample_board_poses(rng, 16)
        noise = [build_pose(rng.normal(0, 0.03, 3), rng.normal(0, 0.2, 3)) for _ in range(16)]
        noisy_poses = compute_tool_poses(camera_from_board) @ noise
        fit = fit_hand_eye(noisy_poses[:8], camera_from_board[:8], CHESSBOARD)
        base_from_board = noisy_poses @ fit.tool_from_camera @ camera_from_board
        corners_mm = transform_points(base_from_board, CHESSBOARD.compute_corners_mm())
        held_out_error_mm = compute_rms(corners_mm[8:] - corners_mm[:8].mean(axis=0))
        errors_mm.append((compute_mount_error_mm(fit), held_out_error_mm))
        sigmas_mm.append((fit.mount_sigma_mm, fit.accuracy_mm))
    ratios = np.linalg.norm(errors_mm, axis=0) / np.linalg.norm(sigmas_mm, axis=0)
    # 60 trials estimate an RMS to about 7%, and the jackknife overestimates with 8 views.
    assert ratios == pytest.approx((0.9, 0.95), abs=0.2)


@pytest.mark.parametrize(
    ("board", "symmetry_deg"),
    [(CalibrationTarget(8, 6, 15), 180), (CalibrationTarget(6, 6, 15), 90)],
)
def test_rotational_symmetry_of_board_is_resolved(board, symmetry_deg):
    rng = np.random.default_rng(3)
    camera_from_board = sample_board_poses(rng, 10, spin_deg=180)
    symmetries = [
        build_pose((0, 0, symmetry_deg * count), (0, 0, 0)) for count in rng.integers(4, size=10)
    ]
    fit = fit_hand_eye(compute_tool_poses(camera_from_board), camera_from_board @ symmetries, board)
    assert compute_mount_error_mm(fit) < 1e-6


def test_single_outlier_pose_is_dropped(base_from_tool):
    base_from_tool[3, 0, 3] += 10
    result = calibrate_with_poses(build_pose_table(base_from_tool))
    assert [view.name for view in result.views if view.is_dropped] == ["4.png"]
    assert compute_mount_error_mm(result.fit) < 0.2


def test_several_outlier_poses_are_dropped_with_their_row_numbers():
    images, camera_from_board = render_views(12)
    corrupted = compute_tool_poses(camera_from_board)
    corrupted[1, 2, 3] += 100
    corrupted[4] = corrupted[3]
    corrupted[9] = corrupted[9] @ build_pose((0, 2, 0), (0, 0, 0))
    names = [f"{number}.png" for number in range(12, 0, -1)]
    poses = replace(build_pose_table(corrupted[::-1]), frame_names=names)
    result = calibrate_hand_eye(build_frames(images), poses, CHESSBOARD, RIG)
    assert {view.name: view.drop_reason for view in result.views if view.is_dropped} == {
        f"{number}.png": f"its pose, row {13 - number} of poses.csv, disagrees with the others"
        for number in (2, 5, 10)
    }
    assert compute_mount_error_mm(result.fit) < 0.2


def test_too_many_outlier_poses_are_rejected_with_their_row_numbers(base_from_tool):
    base_from_tool[[1, 6], [0, 2], 3] += 30
    with pytest.raises(WeldsightError, match=r"fit without row 2 \(2\.png\), row 7 \(7\.png\)\."):
        calibrate_with_poses(build_pose_table(base_from_tool))


def test_mirrored_chessboard_is_diagnosed(base_from_tool):
    images, _ = render_views()
    mirrored = build_frames([image[:, ::-1].copy() for image in images])
    rig = Rig(camera=calibrate_camera(mirrored, CHESSBOARD).fit.camera)
    with pytest.raises(WeldsightError, match="fit if the images are mirrored"):
        calibrate_hand_eye(mirrored, build_pose_table(base_from_tool), CHESSBOARD, rig)


def build_scalar_last_table(poses):
    table = build_pose_table(poses)
    return replace(table, rows=table.rows[:, [0, 1, 2, 4, 5, 6, 3]])


def build_inch_table(poses):
    table = build_pose_table(poses)
    return replace(table, rows=table.rows / (25.4, 25.4, 25.4, 1, 1, 1, 1))


@pytest.mark.parametrize(
    ("build_wrong_table", "message"),
    [
        (lambda poses: build_pose_table(poses, "fanuc", read_as="kuka"), "fit --pose-format fanuc"),
        (lambda poses: build_pose_table(poses, "ur", read_as="yaskawa"), "fit --pose-format ur"),
        (build_scalar_last_table, "scalar last"),
        (build_inch_table, "inches"),
        (lambda poses: build_pose_table(np.linalg.inv(poses)), "inverted.*camera is fixed"),
        (lambda poses: build_pose_table(np.roll(poses, 1, axis=0)), "shifted by one row"),
        (
            lambda poses: build_pose_table(poses[[0, 1, 5, 3, 4, 2, 6, 7]]),
            "3.png and 6.png, rows 3 and 6",
        ),
        (lambda poses: build_pose_table(poses[[3, 0, 6, 1, 7, 2, 5, 4]]), "images' order"),
    ],
)
def test_pose_input_error_is_diagnosed(base_from_tool, build_wrong_table, message):
    with pytest.raises(WeldsightError, match=message):
        calibrate_with_poses(build_wrong_table(base_from_tool))


def test_wrong_square_size_is_diagnosed(base_from_tool):
    images, _ = render_views()
    wrong_board = replace(CHESSBOARD, square_mm=20)
    with pytest.raises(WeldsightError, match=r"squares of 15\.0 mm, not 20"):
        calibrate_hand_eye(build_frames(images), build_pose_table(base_from_tool), wrong_board, RIG)


def test_small_rotations_with_noisy_poses_are_rejected():
    images, camera_from_board = render_views(5, tilt_deg=7, spin_deg=5)
    noisy_poses = compute_tool_poses(camera_from_board)
    noisy_poses[:, :3, 3] += np.random.default_rng(0).normal(0, 0.8, (5, 3))
    with pytest.raises(WeldsightError, match="position on the tool only to"):
        calibrate_hand_eye(build_frames(images), build_pose_table(noisy_poses), CHESSBOARD, RIG)
