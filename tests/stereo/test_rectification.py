import cv2
import numpy as np
import pytest
from boards import CAMERA, build_pose
from hypothesis import given, settings
from hypothesis import strategies as st

from weldsight import Rig, WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import transform_points
from weldsight.stereo.rectification import StereoCamera

RIGHT_CAMERA = Camera(
    width_px=640,
    height_px=480,
    matrix=((820, 0, 311), (0, 818, 247), (0, 0, 1)),
    distortion=(-0.2, 0.05, 0, 0.001),
)
PINHOLE = Camera(
    width_px=640, height_px=480, matrix=((1000, 0, 320), (0, 1000, 240), (0, 0, 1)), distortion=()
)
POINTS_MM = np.random.default_rng(0).uniform((-25, -25, 130), (25, 25, 180), (20, 3))


def build_stereo_camera(
    rotation_deg=(0.5, 15, -1), position_mm=(40, 0.5, 5), left=CAMERA, right=RIGHT_CAMERA
):
    """Return a pair whose right camera is at `position_mm` in the left camera's frame."""
    translation = build_pose((0, 0, 0), np.negative(position_mm))
    right_from_left = build_pose(rotation_deg, (0, 0, 0)) @ translation
    return StereoCamera(
        Rig(camera=left, right_camera=right, right_from_left=right_from_left.tolist())
    )


def project_to_raw_frames(camera, points_mm):
    right, right_from_left = camera.rig.require_right_camera()
    right_px = right.project_points(transform_points(right_from_left, points_mm))
    return camera.rig.camera.project_points(points_mm), right_px


TOED_IN = build_stereo_camera()


@settings(max_examples=25, deadline=None)
@given(st.floats(-3, 3), st.floats(0, 20), st.floats(-5, 5), st.floats(-8, 8), st.floats(-8, 8))
def test_rectified_points_share_row_and_round_trip(pitch_deg, yaw_deg, roll_deg, y_mm, z_mm):
    camera = build_stereo_camera((pitch_deg, yaw_deg, roll_deg), (40, y_mm, z_mm))
    raw_px = project_to_raw_frames(camera, POINTS_MM)
    left_px, right_px = map(camera.rectify_points, ("left", "right"), raw_px, strict=True)
    disparity_px, row_offsets_px = (left_px - right_px).T
    assert row_offsets_px == pytest.approx(0, abs=0.01)
    assert camera.compute_points_mm(left_px, disparity_px) == pytest.approx(POINTS_MM, abs=0.01)
    assert camera.triangulate_points(*raw_px) == pytest.approx(POINTS_MM, abs=0.01)
    projected_px = np.column_stack(camera.project_points(POINTS_MM))
    assert projected_px == pytest.approx(np.column_stack([left_px, disparity_px]), abs=0.01)


def test_parallel_pinhole_pair_has_closed_form_depth_and_identity_rectification():
    camera = build_stereo_camera((0, 0, 0), (60, 0, 0), PINHOLE, PINHOLE)
    points_mm = camera.compute_points_mm(np.array([[320.0, 240]] * 2), np.array([200, 0]))
    assert points_mm[0] == pytest.approx((0, 0, 300))
    assert np.isnan(points_mm[1]).all()
    assert camera.compute_depth_sigma_mm(300, 0.2) == pytest.approx(0.3)
    image = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    assert np.array_equal(camera.remappers["right"].rectify_image(image), image)


def test_triangulation_matches_closed_form_solution():
    """The reference is the stereo paper's Eq. 17, corrected as docs/methods.md describes."""
    camera = build_stereo_camera(left=PINHOLE, right=PINHOLE)
    left_px, right_px = project_to_raw_frames(camera, POINTS_MM)
    _, right_from_left = camera.rig.require_right_camera()
    (x_axis, _, z_axis), (tx_mm, _, tz_mm) = right_from_left[:3, :3], right_from_left[:3, 3]
    focal_px, right_x_px = 1000, right_px[:, 0] - 320
    rays = np.column_stack([left_px - (320, 240), np.full(len(left_px), focal_px)])
    scales = (focal_px * tx_mm - right_x_px * tz_mm) / (
        right_x_px * (rays @ z_axis) - focal_px * (rays @ x_axis)
    )
    assert camera.triangulate_points(left_px, right_px) == pytest.approx(rays * scales[:, None])


def test_toed_in_pair_keeps_common_field_of_view_and_small_disparities():
    rng = np.random.default_rng(0)
    rays = CAMERA.unproject_points(rng.uniform(0, (639, 479), (3000, 2)))
    left_px, right_px = project_to_raw_frames(TOED_IN, rays * rng.uniform(90, 300, (3000, 1)))
    is_covisible = ((right_px >= 0) & (right_px <= (639, 479))).all(axis=1)
    for side, raw_px in (("left", left_px), ("right", right_px)):
        rectified_px = TOED_IN.rectify_points(side, raw_px[is_covisible])
        assert ((rectified_px > -0.5) & (rectified_px < np.subtract(TOED_IN.size_px, 0.5))).all()
    _, disparity_px = TOED_IN.project_points(np.array([0, 0, 155.0]))
    assert abs(disparity_px) < 30 < TOED_IN.disparity_offset_px


@pytest.mark.parametrize("downscale", [1, 3, 4])
@pytest.mark.parametrize("window_px", [(101, 50, 341, 290), (-61, 391, 299, 631)])
def test_rectified_window_agrees_with_rectified_points(window_px, downscale):
    coordinates = np.indices((640, 480), np.float32).T  # Each pixel holds its own x and y.
    remapper = TOED_IN.remappers["right"]
    raw_px = remapper.rectify_image(coordinates, window_px, downscale)
    is_valid = remapper.compute_valid_mask(window_px, downscale)
    assert is_valid.shape == (240 // downscale, (window_px[2] - window_px[0]) // downscale)
    assert is_valid.all() == (window_px[0] > 0)
    assert not raw_px[~is_valid].any()

    is_interior = cv2.erode(is_valid.astype(np.uint8), np.ones((3, 3))) > 0
    cells = np.argwhere(is_interior)[::50, ::-1]
    expected_px = cells * downscale + (downscale - 1) / 2 + window_px[:2]
    actual_px = TOED_IN.rectify_points("right", raw_px[is_interior][::50])
    assert actual_px == pytest.approx(expected_px, abs=0.1)

    mask = remapper.rectify_image(coordinates[..., 0] > 119.5, window_px, downscale)
    assert mask.dtype == bool
    assert np.mean(mask == (raw_px[..., 0] > 119.5)) > 0.995


def test_downscaled_view_does_not_alias():
    stripes = np.tile(np.uint8([0, 200]), (480, 320))
    view = TOED_IN.remappers["left"].rectify_image(stripes, (200, 200, 400, 400), downscale=4)
    assert view == pytest.approx(100, abs=1)


@pytest.mark.parametrize(
    ("rotation_deg", "position_mm", "message"),
    [
        ((0, 0, 0), (-40, 0, 0), "swapped"),
        ((0, 0, 0), (2, 40, 0), "above one another"),
        ((0, 0, 0), (0, 0, 0), "coincide"),
        ((0, 0, 180), (40, 0, 0), "upside down"),
        ((40, 0, 0), (40, 0, 0), "diverge too much"),
    ],
)
def test_invalid_mounting_is_rejected(rotation_deg, position_mm, message):
    with pytest.raises(WeldsightError, match=message):
        build_stereo_camera(rotation_deg, position_mm)


def test_rig_without_right_camera_is_rejected():
    with pytest.raises(WeldsightError, match=r"no second camera.*weldsight calibrate stereo"):
        StereoCamera(Rig(camera=CAMERA))


def test_wrong_frame_size_is_rejected():
    with pytest.raises(WeldsightError, match=r"right frame is 320 x 480 px.*640 x 480"):
        TOED_IN.check_frame_sizes(np.zeros((480, 640)), np.zeros((480, 320)))
