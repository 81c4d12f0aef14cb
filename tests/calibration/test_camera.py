from dataclasses import replace

import cv2
import numpy as np
import pytest
from boards import (
    CAMERA,
    CHARUCO,
    CHESSBOARD,
    build_frames,
    compute_lateral_error_mm,
    render_views,
    sample_board_poses,
)

from weldsight import WeldsightError
from weldsight.calibration.camera import CameraCalibration, calibrate_camera
from weldsight.calibration.camera_solver import fit_camera
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.calibration.residuals import compute_rms
from weldsight.geometry.transforms import transform_points

TRUE_FOCAL_PX = CAMERA.matrix[0][0]


@pytest.mark.parametrize("board", [CHESSBOARD, CHARUCO], ids=["chessboard", "charuco"])
def test_intrinsics_are_within_reported_uncertainty(board):
    images, _ = render_views(board=board)
    result = calibrate_camera(build_frames(images), board)
    camera = result.fit.camera
    assert [view.drop_reason for view in result.views] == [None] * 8
    assert camera.relative_focal_sigma < 1e-3
    assert camera.matrix[0][0] == pytest.approx(TRUE_FOCAL_PX, rel=3 * camera.relative_focal_sigma)
    assert compute_lateral_error_mm(result) < 2 * result.accuracy_mm < 0.05


def test_reported_sigmas_match_monte_carlo_error_with_few_views_of_misprinted_board():
    rng, noise_sigma_px, ratios = np.random.default_rng(1), 0.05, []
    for _ in range(25):
        printed_mm = CHESSBOARD.compute_corners_mm() * (rng.normal(1, 0.002), 1, 1)
        printed_mm += rng.normal(0, 0.03, printed_mm.shape)
        detections = []
        for camera_from_board in sample_board_poses(rng, 6):
            exact_px = CAMERA.project_points(transform_points(camera_from_board, printed_mm))
            noisy_px = rng.normal(exact_px, noise_sigma_px)
            detections.append(BoardCorners(CHESSBOARD, np.arange(42), noisy_px))
        fit = fit_camera(detections, CAMERA.size_px)
        points_px = np.concatenate([corners.points_px for corners in detections])
        result = CameraCalibration(fit, [], points_px)
        ratios.append(
            (
                fit.camera.rms_px / (noise_sigma_px * 2**0.5),
                (fit.camera.matrix[0][0] / TRUE_FOCAL_PX - 1) / fit.camera.relative_focal_sigma,
                compute_lateral_error_mm(result) / result.accuracy_mm,
            )
        )
    noise_ratio, focal_ratio, lateral_ratio = map(compute_rms, np.transpose(ratios))
    # 25 trials estimate the noise to 1% and one value's sigma to 14%; allow three times each.
    assert noise_ratio == pytest.approx(1, abs=0.03)
    assert (focal_ratio, lateral_ratio) == pytest.approx((1, 1), abs=0.42)


def test_dropped_views_report_their_reasons():
    images, _ = render_views()
    y, x = np.indices(images[0].shape, np.float32)
    warped = cv2.remap(images[7], x + np.sin(y / 30), y, cv2.INTER_LINEAR)
    duplicate, blank = images[1], np.zeros_like(images[0])
    result = calibrate_camera(build_frames([*images[:7], warped, duplicate, blank]), CHESSBOARD)
    reasons = [view.drop_reason for view in result.views]
    assert reasons[:7] == [None] * 7
    assert reasons[7].startswith("fits far worse than ")
    assert reasons[8:] == ["too similar to 2.png", "no board found"]


@pytest.mark.parametrize("board", [CHESSBOARD, CHARUCO], ids=["chessboard", "charuco"])
def test_columns_and_rows_may_be_swapped(board):
    images, _ = render_views(board=board)
    transposed = replace(board, columns=board.rows, rows=board.columns)
    result = calibrate_camera(build_frames(images[:5]), transposed)
    assert result.fit.camera.matrix[0][0] == pytest.approx(TRUE_FOCAL_PX, rel=0.003)


def test_translated_copies_of_one_view_are_rejected():
    images, _ = render_views()
    copies = [np.roll(images[0], (3 * step, step * step), (0, 1)) for step in range(6)]
    with pytest.raises(WeldsightError, match="too similar"):
        calibrate_camera(build_frames(copies), CHESSBOARD)


def test_stretched_board_is_rejected():
    images, _ = render_views(6, stretch=1.06)
    with pytest.raises(WeldsightError, match="not square"):
        calibrate_camera(build_frames(images), CHESSBOARD)


def test_charuco_board_of_wrong_size_is_rejected():
    images, _ = render_views(board=CHARUCO)
    with pytest.raises(WeldsightError, match="no ChArUco board of 8x6"):
        calibrate_camera(build_frames(images), replace(CHARUCO, columns=8, rows=6))


def test_mirrored_charuco_images_are_diagnosed():
    images, _ = render_views(board=CHARUCO)
    mirrored = [image[:, ::-1].copy() for image in images[:3]]
    with pytest.raises(WeldsightError, match="3 of 3 images are mirrored"):
        calibrate_camera(build_frames(mirrored), CHARUCO)


def test_large_reprojection_error_is_rejected():
    images, _ = render_views()
    y, x = np.indices((480, 640), np.float32)
    warped = [
        cv2.remap(image, x + 2.5 * np.sin(y / 25 + phase), y, cv2.INTER_LINEAR)
        for phase, image in enumerate(images)
    ]
    with pytest.raises(WeldsightError, match="the corners fit no camera"):
        calibrate_camera(build_frames(warped), CHESSBOARD)


def test_oversized_image_is_rejected_before_detection():
    oversized = np.broadcast_to(np.uint8(0), (8001, 8000))
    with pytest.raises(WeldsightError, match=r"1\.png: over 64 million pixels"):
        calibrate_camera(build_frames([oversized]), CHESSBOARD)
