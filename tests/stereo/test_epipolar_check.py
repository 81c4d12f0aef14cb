import re
from functools import cache

import cv2
import numpy as np
import pytest

from weldsight import WeldsightError
from weldsight.simulation.stereo.scenes import simulate_pair, stereo_rig
from weldsight.stereo.epipolar_check import check_epipolar_alignment
from weldsight.stereo.rectification import StereoCamera

SIZE_PX = (480, 320)


@cache
def render_pair(parallel, seed=0):
    """Return the camera, the left frame and the right frame of a simulated weld."""
    rig = stereo_rig(SIZE_PX, parallel=parallel, mm_per_px=0.12)
    scene = simulate_pair(np.random.default_rng(seed), rig, glare=True)
    return StereoCamera(rig), scene.left, scene.right


def misalign_image(image, shift_y_px=0, roll_deg=0):
    matrix = cv2.getRotationMatrix2D((SIZE_PX[0] / 2, SIZE_PX[1] / 2), roll_deg, 1)
    matrix[1, 2] += shift_y_px
    return cv2.warpAffine(image, matrix, SIZE_PX, borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize("parallel", [False, True])
def test_aligned_pair_passes_in_any_pixel_format(parallel):
    camera, left, right = render_pair(parallel)
    assert check_epipolar_alignment(camera, left, right) < 0.3
    assert check_epipolar_alignment(camera, left[..., 1].astype(np.uint16) * 16, right / 255) < 0.3


@pytest.mark.parametrize("parallel", [False, True])
def test_swapped_pair_is_diagnosed(parallel):
    camera, left, right = render_pair(parallel)
    with pytest.raises(WeldsightError, match="swapped"):
        check_epipolar_alignment(camera, right, left)


@pytest.mark.parametrize("shift_y_px", [1.3, -12])
def test_vertical_shift_is_reported_with_its_size(shift_y_px):
    camera, left, right = render_pair(False)
    with pytest.raises(WeldsightError, match="no longer fits") as error:
        check_epipolar_alignment(camera, left, misalign_image(right, shift_y_px))
    reported_px = float(re.search(r"by (\S+) px", str(error.value))[1])
    assert reported_px == pytest.approx(abs(shift_y_px), abs=0.3)


def test_roll_duplicate_other_scene_and_wrong_size_are_distinguished():
    camera, left, right = render_pair(False)
    recompressed_left = cv2.imdecode(cv2.imencode(".jpg", left)[1], cv2.IMREAD_COLOR)
    _, _, other_scene = render_pair(True, seed=1)
    for wrong_right, message in (
        (misalign_image(right, roll_deg=1), "no longer fits"),
        (recompressed_left, "same image"),
        (other_scene, "different scenes"),
        (right[:300], "480 x 300 px"),
    ):
        with pytest.raises(WeldsightError, match=message):
            check_epipolar_alignment(camera, left, wrong_right)


def test_pair_without_visible_texture_returns_none():
    camera, left, right = render_pair(False)
    noise = np.random.default_rng(0).normal(120, 4, (2, *SIZE_PX[::-1])).astype(np.uint8)
    stripes = np.uint8(40 + 40 * np.sin(np.arange(SIZE_PX[0]) / 3))
    black, all_occluded = np.zeros_like(left), np.ones(SIZE_PX[::-1], bool)
    assert check_epipolar_alignment(camera, *noise) is None
    assert check_epipolar_alignment(camera, *(noise + stripes)) is None
    assert check_epipolar_alignment(camera, black, black) is None
    assert check_epipolar_alignment(camera, left, black) is None
    assert check_epipolar_alignment(camera, left, misalign_image(right, 5), all_occluded) is None
