import numpy as np
import pytest
from boards import (
    CHARUCO,
    CHESSBOARD,
    PLANE,
    RIG,
    build_frames,
    build_pose,
    compute_depth_error_mm,
    render_board,
    render_views,
)

from weldsight import WeldsightError
from weldsight.calibration.laser_plane import calibrate_laser
from weldsight.geometry.plane import LaserPlane


def calibrate_images(on_images, off_images=None, board=CHESSBOARD):
    off_frames = build_frames(off_images) if off_images else None
    return calibrate_laser(build_frames(on_images), off_frames, board, RIG)


def render_displaced_line(rng, camera_from_board, distance_mm):
    """Render a line from a plane at `distance_mm` instead of the true 168 mm."""
    plane = PLANE.model_copy(update={"distance_mm": distance_mm})
    return render_board(rng, camera_from_board, laser=150, plane=plane)


@pytest.fixture
def on_images():
    """The first six default poses, with a faint laser line."""
    return list(render_views(6, laser=150)[0])


@pytest.mark.parametrize("board", [CHESSBOARD, CHARUCO], ids=["chessboard", "charuco"])
@pytest.mark.parametrize("intensity", [150, 1500], ids=["faint", "saturated"])
def test_plane_is_within_reported_accuracy(board, intensity):
    images, _ = render_views(6, board, laser=intensity)
    result = calibrate_images(images, board=board)
    # One pixel corresponds to 0.6 mm of depth.
    assert compute_depth_error_mm(result) < 2 * result.depth_accuracy_mm < 0.1


def test_off_images_locate_board_that_is_too_dark():
    off_images, poses = render_views()
    rng = np.random.default_rng(0)
    dark_images = [render_board(rng, pose, laser=200, ambient=0) for pose in poses[:5]]
    result = calibrate_images(dark_images, off_images[:5])
    assert compute_depth_error_mm(result) < 2 * result.depth_accuracy_mm < 0.1


def test_off_images_of_other_poses_are_ignored(on_images):
    off_images, _ = render_views()
    result = calibrate_images(on_images[:4], off_images[1:5])
    assert compute_depth_error_mm(result) < 0.03


def test_broken_image_keeps_pairs_aligned(on_images):
    off_images = list(render_views()[0][:6])
    on_images[0] = off_images[2] = np.zeros((4, 1), np.uint8)
    result = calibrate_images(on_images, off_images)
    assert [view.name for view in result.views if view.is_dropped] == ["1.png"]
    assert [view.name for view in result.ignored_off_views] == ["3.png"]
    assert compute_depth_error_mm(result) < 0.03


def test_outlier_line_and_missing_line_are_dropped(on_images):
    off_images, poses = render_views()
    outlier = render_displaced_line(np.random.default_rng(0), poses[6], distance_mm=171)
    result = calibrate_images([*on_images, outlier, off_images[7]])
    assert "off the others' plane" in result.views[6].drop_reason
    assert result.views[7].drop_reason == "no laser line on the board"
    assert compute_depth_error_mm(result) < 0.03


def test_several_outlier_lines_are_dropped(on_images):
    rng, (_, poses) = np.random.default_rng(0), render_views()
    outliers = [
        render_displaced_line(rng, poses[6], distance_mm=174),
        render_displaced_line(rng, poses[7], distance_mm=168.8),
    ]
    result = calibrate_images([*on_images, *outliers])
    assert [view.is_dropped for view in result.views] == [False] * 6 + [True] * 2


def test_laser_moved_during_capture_is_rejected(on_images):
    rng, (_, poses) = np.random.default_rng(0), render_views(6, seed=1)
    after_move = [render_displaced_line(rng, pose, distance_mm=172) for pose in poses[:4]]
    with pytest.raises(WeldsightError, match="lie on no plane"):
        calibrate_images([*on_images[:4], *after_move])


def test_coplanar_boards_are_rejected():
    rng = np.random.default_rng(0)
    poses = [build_pose((0, 0, 10 * step), (4 * step, 0, 280)) for step in (1, 2, 3)]
    with pytest.raises(WeldsightError, match="too similar"):
        calibrate_images([render_board(rng, pose, laser=150) for pose in poses])


def test_small_triangulation_angle_is_rejected():
    rng, plane = np.random.default_rng(0), LaserPlane(normal=(0, 1, 0), distance_mm=5)
    poses = [build_pose((10, 0, 15), (0, 0, distance_mm)) for distance_mm in (210, 320, 450)]
    with pytest.raises(WeldsightError, match="looks along the laser plane"):
        calibrate_images([render_board(rng, pose, laser=300, plane=plane) for pose in poses])
