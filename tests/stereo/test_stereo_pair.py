import numpy as np
import pytest

from weldsight.errors import WeldsightError
from weldsight.geometry.transforms import build_transform
from weldsight.simulation.stereo.scenes import make_weld, sample_head_pose, stereo_rig, view
from weldsight.stereo.rectification import StereoCamera
from weldsight.stereo.stereo_pair import StereoPair


def render_scene(parallel=False, distance_offset_mm=0):
    rng, rig = np.random.default_rng(3), stereo_rig((800, 400), parallel=parallel)
    weld = make_weld(rng, 20)
    offset = build_transform(np.eye(3), np.array([0, 0, distance_offset_mm]))
    return view(rng, weld, rig, offset @ sample_head_pose(rng, weld.surface, rig))


@pytest.mark.parametrize(("parallel", "distance_offset_mm"), [(False, -25), (False, 70), (True, 0)])
def test_coarse_surface_is_accurate_at_any_working_distance(parallel, distance_offset_mm):
    scene = render_scene(parallel, distance_offset_mm)
    pair = StereoPair(StereoCamera(scene.rig), scene.left, scene.right)
    step = pair.cell_size_px
    expected_mm = scene.depth_mm[step // 2 :: step, step // 2 :: step]
    errors_mm = abs(pair.coarse_points_mm[..., 2] - expected_mm)
    depth_per_cell_mm = pair.camera.compute_depth_sigma_mm(float(np.median(expected_mm)), step)
    assert np.isfinite(errors_mm).mean() > 0.5
    assert np.nanquantile(errors_mm, 0.9) < depth_per_cell_mm / 2

    points_px = np.array([[400.0, 200], [500.3, 120.7]])
    reprojected_px = scene.rig.camera.project_points(pair.sample_points_mm(points_px))
    assert reprojected_px == pytest.approx(points_px, abs=0.01)


def test_pair_copies_its_frames():
    frames = np.full((2, 400, 800), 90, np.uint8)
    pair = StereoPair(StereoCamera(stereo_rig((800, 400))), *frames)
    frames[:] = 0
    assert all((gray == 90).all() for gray in pair.gray.values())


def test_occluded_and_outside_pixels_give_nan():
    scene = render_scene()
    occlusion_mask = np.zeros((400, 800), bool)
    occlusion_mask[100:300, 300:500] = True
    pair = StereoPair(StereoCamera(scene.rig), scene.left[..., 1], scene.right, occlusion_mask)
    occluded_px, visible_px, outside_px = (400, 200), (200, 200), (-300, 200)
    points_mm = pair.sample_points_mm(np.array([occluded_px, visible_px, outside_px]))
    assert np.isnan(points_mm[:, 2]).tolist() == [True, False, True]


def test_wrong_frame_size_is_rejected():
    left = np.zeros((400, 800, 3), np.uint8)
    with pytest.raises(WeldsightError, match="right frame is 800 x 300"):
        StereoPair(StereoCamera(stereo_rig((800, 400))), left, left[:300])
