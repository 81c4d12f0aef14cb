"""Calibration on third-party recordings. The expected values are plain OpenCV's results on them."""

import numpy as np
import pytest
from support import SHARED, requires_real_data

from weldsight import Rig
from weldsight.calibration.camera import calibrate_camera
from weldsight.calibration.hand_eye import calibrate_hand_eye
from weldsight.calibration.image_loading import read_calibration_images
from weldsight.calibration.laser_plane import calibrate_laser
from weldsight.calibration.target import CalibrationTarget
from weldsight.io.poses.reader import read_poses

pytestmark = requires_real_data
ROBOT_RIG_DIRECTORY = SHARED / "data/robot-rig"


def read_robot_rig_images(name):
    return read_calibration_images([ROBOT_RIG_DIRECTORY / name])


@pytest.mark.parametrize(
    ("board", "use_off_images"),
    [(CalibrationTarget(6, 7, 30), True), (CalibrationTarget(4, 5, 30), False)],
    ids=["6x7", "4x5"],
)
def test_three_steps_match_opencv_on_robot_rig(board, use_off_images):
    intrinsics = calibrate_camera(read_robot_rig_images("boards"), board)
    assert intrinsics.fit.camera.rms_px < intrinsics.fit.plain_rms_px <= 0.06
    assert intrinsics.fit.camera.matrix[0][0] == pytest.approx(1432.2, abs=1)

    rig = Rig(camera=intrinsics.fit.camera)
    off_frames = read_robot_rig_images("laser-off") if use_off_images else None
    laser = calibrate_laser(read_robot_rig_images("laser-on"), off_frames, board, rig)
    assert laser.plane.rms_mm <= 0.18
    assert laser.plane.normal == pytest.approx((-0.9995, 0.0186, 0.0247), abs=0.002)
    assert laser.plane.distance_mm == pytest.approx(48.04, abs=0.3)

    poses = read_poses(ROBOT_RIG_DIRECTORY / "board-poses.csv", "abb")
    hand_eye = calibrate_hand_eye(read_robot_rig_images("boards"), poses, board, rig)
    assert hand_eye.fit.scatter_mm <= 1.4
    assert not any(view.is_dropped for view in (*intrinsics.views, *laser.views, *hand_eye.views))


def test_saturated_line_over_board_gives_plane():
    directory = SHARED / "cases/laser-over-board"
    rig, board = Rig.load(directory / "rig.json"), CalibrationTarget(11, 8, 20)
    result = calibrate_laser(read_calibration_images([directory]), None, board, rig)
    assert not any(view.is_dropped for view in result.views)
    assert result.plane.rms_mm < 0.3  # half a pixel at the boards' distance


@pytest.mark.parametrize("side", ["left", "right"])
def test_handheld_board_with_thin_margin_gives_intrinsics(side):
    frames = read_calibration_images([SHARED / "data/stereo/boards" / side])
    result = calibrate_camera(frames, CalibrationTarget(9, 6, 25))
    assert not any(view.is_dropped for view in result.views)
    assert result.fit.plain_rms_px < 0.2
    assert np.diag(result.fit.camera.matrix)[:2] == pytest.approx((535, 535), abs=4)
