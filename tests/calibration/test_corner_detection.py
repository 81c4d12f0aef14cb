from dataclasses import replace

import cv2
import numpy as np
import pytest
from boards import CAMERA, CHARUCO, CHESSBOARD, build_pose, render_board, render_views

from weldsight.calibration.corner_detection import find_corners
from weldsight.calibration.lattice import find_grid_inliers
from weldsight.calibration.residuals import compute_rms
from weldsight.geometry.transforms import transform_points


def project_from_board(points_mm, camera_from_board):
    return CAMERA.project_points(transform_points(camera_from_board, points_mm))


def compute_error_px(corners, camera_from_board):
    return compute_rms(corners.points_px - project_from_board(corners.points_mm, camera_from_board))


@pytest.mark.parametrize(
    ("board", "is_legacy"), [(CHESSBOARD, False), (CHARUCO, False), (CHARUCO, True)]
)
@pytest.mark.parametrize("spin_deg", [10, 100, 200])
def test_corners_are_accurate_and_ids_are_rotation_invariant(board, is_legacy, spin_deg):
    pose = build_pose((20, -15, 0), (0, 0, 300)) @ build_pose((0, 0, spin_deg), (0, 0, 0))
    image = render_board(np.random.default_rng(0), pose, board, is_legacy=is_legacy)
    corners = find_corners(image, board)
    assert len(corners.ids) == board.columns * board.rows
    assert compute_error_px(corners, pose) < 0.05  # The noise alone causes about 0.025.


@pytest.mark.parametrize(
    "convert",
    [
        lambda gray: gray.astype(np.uint16) * 16,
        lambda gray: np.dstack([gray] * 3),
        lambda gray: gray // 4,
    ],
    ids=["12-bit", "color", "dark"],
)
def test_detection_is_invariant_to_bit_depth_color_and_exposure(convert):
    images, poses = render_views()
    assert compute_error_px(find_corners(convert(images[0]), CHESSBOARD), poses[0]) < 0.05


def test_upscaled_image_gives_same_corners():
    images, poses = render_views()
    corners = find_corners(cv2.resize(images[0], None, fx=5, fy=5), CHESSBOARD)
    downscaled = replace(corners, points_px=(corners.points_px - 2) / 5)
    assert compute_error_px(downscaled, poses[0]) < 0.1


def test_corner_near_highlight_is_omitted():
    images, poses = render_views()
    x, y = project_from_board(CHESSBOARD.compute_corners_mm(), poses[0])[17].round().astype(int)
    image = cv2.circle(images[0].copy(), (x + 7, y + 3), 3, 255, -1)
    assert set(range(42)) - set(find_corners(image, CHESSBOARD).ids) == {17}


@pytest.mark.parametrize("index", range(3))
def test_board_is_found_when_saturated_line_occludes_corner_row(index):
    images, poses = render_views()
    line_mm = np.array([(-90, -7, 0), (90, -6, 0)])
    line_px = project_from_board(line_mm, poses[index]).round().astype(int)
    image = cv2.line(images[index].copy(), *line_px.tolist(), 255, 15)
    corners = find_corners(image, CHESSBOARD)
    assert (corners.board, len(corners.ids)) == (CHESSBOARD, 35)
    assert compute_error_px(corners, poses[index]) < 0.05


def test_grid_inliers_tolerate_strong_distortion():
    camera = CAMERA.model_copy(update={"distortion": (-0.4, 0.15, 0, 0, 0)})
    pose = build_pose((20, 10, 5), (0, 0, 150))
    grid_px = camera.project_points(transform_points(pose, CHESSBOARD.compute_corners_mm()))
    assert find_grid_inliers(grid_px.reshape(6, 7, 2), np.ones(42, bool)).all()


def test_grid_inliers_exclude_displaced_row():
    pose = build_pose((20, 10, 5), (0, 0, 300))
    grid_px = project_from_board(CHESSBOARD.compute_corners_mm(), pose).reshape(6, 7, 2)
    grid_px[2] += (0, 2)
    is_inlier = find_grid_inliers(grid_px, np.ones(42, bool))
    assert np.flatnonzero(~is_inlier).tolist() == list(range(14, 21))


@pytest.mark.parametrize("noise_sigma", [0, 30])
def test_image_without_board_has_no_corners(noise_sigma):
    image = np.random.default_rng(0).normal(128, noise_sigma, (120, 160)).astype(np.uint8)
    assert find_corners(image, CHESSBOARD) is None


def test_overexposed_margin_adds_no_row():
    images, _ = render_views()
    detections = [find_corners(cv2.multiply(image, 3), CHESSBOARD) for image in images]
    assert {corners.board for corners in detections} == {CHESSBOARD}


def test_partly_visible_charuco_board_is_found():
    pose = build_pose((15, 10, 20), (100, 0, 280))
    corners = find_corners(render_board(np.random.default_rng(0), pose, CHARUCO), CHARUCO)
    assert 8 <= len(corners.ids) < 30
    assert compute_error_px(corners, pose) < 0.08
