from dataclasses import replace

import numpy as np
import pytest
from boards import CAMERA, CHESSBOARD, RIG, build_frames, render_views, sample_board_poses

from weldsight import Rig, WeldsightError
from weldsight.calibration.camera_check import check_rig_camera
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.calibration.laser_plane import calibrate_laser
from weldsight.calibration.observations import BoardView, validate_board_size
from weldsight.geometry.transforms import transform_points


def project_views(rng, count, camera=CAMERA, stretch=1.0, is_mirrored=False):
    """Return views with noisy projected corners, without rendering images."""
    board_mm = CHESSBOARD.compute_corners_mm() * (stretch, 1, 1)
    views = []
    for camera_from_board in sample_board_poses(rng, count):
        points_px = camera.project_points(transform_points(camera_from_board, board_mm))
        if is_mirrored:
            points_px[:, 0] = camera.width_px - 1 - points_px[:, 0]
        corners = BoardCorners(CHESSBOARD, np.arange(42), rng.normal(points_px, 0.05))
        views.append(BoardView("view", camera.size_px, corners))
    return views


def build_camera(focal_scale=1.0, cx_px=326):
    matrix = ((800 * focal_scale, 0, cx_px), (0, 802 * focal_scale, 235), (0, 0, 1))
    return CAMERA.model_copy(update={"matrix": matrix})


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        (build_camera(focal_scale=0.8), "focal length of .* px, not 640"),
        (build_camera(focal_scale=1.03), "focal length of .* px, not 824"),
        (build_camera(cx_px=426), "principal point"),
    ],
)
def test_wrong_intrinsics_are_rejected(camera, message):
    with pytest.raises(WeldsightError, match=f"boards do not fit the camera.*{message}"):
        check_rig_camera(project_views(np.random.default_rng(0), 8), Rig(camera=camera))


def test_mirroring_after_camera_calibration_is_diagnosed():
    camera = build_camera(cx_px=370)
    views = project_views(np.random.default_rng(0), 8, camera, is_mirrored=True)
    with pytest.raises(WeldsightError, match="mirrored left to right"):
        check_rig_camera(views, Rig(camera=camera))


def test_misprinted_board_passes_camera_check():
    rng = np.random.default_rng(0)
    for count in range(3, 9):
        assert check_rig_camera(project_views(rng, count, stretch=1.005), RIG) is None


def test_laser_calibration_checks_camera():
    images, _ = render_views(6, laser=150)
    rig = Rig(camera=build_camera(focal_scale=0.95))
    with pytest.raises(WeldsightError, match="boards do not fit the camera"):
        calibrate_laser(build_frames(images), None, CHESSBOARD, rig)


def test_inconsistent_partial_boards_are_diagnosed_as_occlusion():
    views = project_views(np.random.default_rng(0), 2)
    for view, rows in zip(views, (3, 4), strict=True):
        view.corners = replace(view.corners, board=replace(CHESSBOARD, rows=rows))
    with pytest.raises(WeldsightError, match=r"only parts of the 7x6 board.*saturated laser line"):
        validate_board_size(views, CHESSBOARD, allow_partial=True)
