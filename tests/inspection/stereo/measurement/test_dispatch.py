"""Stereo measurements against the ground truth of simulated welds."""

import numpy as np
import pytest

from weldsight.inspection.stereo.measurement import measure_defect
from weldsight.inspection.stereo.measurement.blob_detection import (
    detect_dark_blobs,
    verify_candidate,
)
from weldsight.simulation.stereo.scenes import Flaw, make_weld, stereo_rig, view
from weldsight.stereo.rectification import StereoCamera
from weldsight.stereo.stereo_pair import StereoPair

RIG = stereo_rig((800, 400))
CAMERA = StereoCamera(RIG)
FLAWS = (
    Flaw("pore", diameter_mm=2, depth_mm=0.8, along_mm=-11),
    Flaw("pore", diameter_mm=0.9, depth_mm=0.3, along_mm=-7),
    Flaw("crack", length_mm=9, along_mm=3, angle_deg=10),
    Flaw("lack_of_fusion", length_mm=7, along_mm=-4),
    Flaw("spatter", diameter_mm=1.5, along_mm=10, side=1.8),
)
PORE_INDEX, CRACK_INDEX, SPATTER_INDEX = 0, 2, 4
LABELS = ("pore", "crack", "lack_of_fusion", "spatter", "dent")


def render_sample(seed, flaws=FLAWS, **weld_options):
    """Return a simulated scene and its stereo pair. Even seeds have glare."""
    rng = np.random.default_rng(seed)
    weld = make_weld(rng, 28, flaws=flaws, bead_width_mm=8, **weld_options)
    scene = view(rng, weld, RIG, glare=seed % 2 == 0)
    return scene, StereoPair(CAMERA, scene.left, scene.right, scene.left_hidden)


@pytest.fixture(scope="module")
def samples():
    return [render_sample(seed, pipe_radius_mm=35 if seed < 4 else None) for seed in range(8)]


def measure_visible_flaws(samples, *labels):
    """Return each unoccluded flaw with its sizes, measured from a slightly shifted box."""
    return [
        (flaw, measure_defect(pair, flaw.label, flaw.box_px + np.array([-3, 1, 0, 4])))
        for scene, pair in samples
        for flaw in scene.flaws
        if flaw.label in labels and not flaw.occluded_fraction
    ]


def assert_accurate(measurements, expected_mm, *, tolerance_mm, min_fraction):
    """Assert that `min_fraction` are within tolerance, and that the sigmas are calibrated."""
    actual_mm, sigmas_mm = np.array(measurements).T
    errors_mm = abs(actual_mm - expected_mm)
    assert np.mean(errors_mm <= tolerance_mm) >= min_fraction
    assert np.mean(errors_mm <= 2 * sigmas_mm) >= 0.8
    assert np.median(errors_mm / sigmas_mm) > 0.15


def test_pore_diameters_are_accurate(samples):
    pores = measure_visible_flaws(samples, "pore")
    diameters = [sizes.diameter for _, sizes in pores]
    expected_mm = [flaw.diameter_mm for flaw, _ in pores]
    assert_accurate(diameters, expected_mm, tolerance_mm=0.1, min_fraction=0.9)


def test_pore_depth_is_accurate_or_below_resolution(samples):
    pores = measure_visible_flaws(samples, "pore")
    assert all(sizes.below_resolution == (sizes.depth is None) for _, sizes in pores)
    depths = [sizes.depth for _, sizes in pores if sizes.depth]
    expected_mm = [flaw.depth_mm for flaw, sizes in pores if sizes.depth]
    assert len(depths) >= 3
    assert_accurate(depths, expected_mm, tolerance_mm=0.1, min_fraction=0.75)


def test_line_lengths_are_accurate(samples):
    lines = measure_visible_flaws(samples, "crack", "lack_of_fusion")
    lengths = [sizes.length for _, sizes in lines]
    expected_mm = np.array([flaw.length_mm for flaw, _ in lines])
    assert_accurate(lengths, expected_mm, tolerance_mm=0.05 * expected_mm, min_fraction=0.75)


def test_positions_are_accurate(samples):
    errors = [
        (np.linalg.norm(sizes.point_mm - flaw.point_mm), sizes.point_sigma_mm)
        for flaw, sizes in measure_visible_flaws(samples, *LABELS)
    ]
    assert_accurate(errors, 0, tolerance_mm=0.3, min_fraction=0.85)


def test_transverse_crack_is_measured_along_surface():
    scene, pair = render_sample(1, [Flaw("crack", length_mm=10, angle_deg=90)], fillet=True)
    crack = scene.flaws[0]
    assert np.linalg.norm(crack.path_mm[0] - crack.path_mm[-1]) < 9.5
    assert measure_defect(pair, "crack", crack.box_px).length.mm == pytest.approx(10, rel=0.04)


def test_spatter_and_custom_classes_have_length(samples):
    scene, pair = samples[1]
    for label in ("spatter", "dent"):
        length = measure_defect(pair, label, scene.flaws[SPATTER_INDEX].box_px).length
        assert abs(length.mm - 1.5) < 2 * length.sigma_mm < 1.2


def test_pore_with_textureless_bottom_has_no_depth(samples):
    scene, _ = samples[1]
    frames = [np.maximum(frame, 110) for frame in (scene.left, scene.right)]
    sizes = measure_defect(StereoPair(CAMERA, *frames), "pore", scene.flaws[PORE_INDEX].box_px)
    assert sizes.diameter is not None
    assert sizes.depth is None
    assert sizes.below_resolution


def test_half_occluded_crack_is_partial(samples):
    scene, pair = samples[1]
    box_px = scene.flaws[CRACK_INDEX].box_px
    occluded = np.zeros(scene.left_hidden.shape, bool)
    occluded[:, int(box_px[[0, 2]].mean()) :] = True
    left = np.where(occluded[..., None], 60, scene.left)
    sizes = measure_defect(StereoPair(CAMERA, left, scene.right, occluded), "crack", box_px)
    assert sizes.partial
    assert 3 < sizes.length.mm < 5.5
    assert not measure_defect(pair, "crack", box_px).partial


def test_scale_uncertainty_is_added_to_sigmas(samples):
    scene, pair = samples[1]
    camera = StereoCamera(RIG)
    camera.relative_scale_sigma = 0.03
    box_px = scene.flaws[PORE_INDEX].box_px
    expected_sigma_mm = np.hypot(measure_defect(pair, "pore", box_px).diameter.sigma_mm, 0.06)
    actual = measure_defect(StereoPair(camera, scene.left, scene.right), "pore", box_px)
    assert actual.diameter.sigma_mm == pytest.approx(expected_sigma_mm, rel=0.05)
    assert actual.point_sigma_mm > 0.03 * 130


@pytest.mark.parametrize("label", LABELS)
def test_blank_right_frame_gives_no_measurement(samples, label):
    scene, _ = samples[1]
    pair = StereoPair(CAMERA, scene.left, np.full_like(scene.right, 255))
    sizes = measure_defect(pair, label, scene.flaws[PORE_INDEX].box_px)
    assert (sizes.point_mm, sizes.length, sizes.diameter, sizes.depth) == (None,) * 4
    assert detect_dark_blobs(pair) == []


def test_random_boxes_give_finite_sizes_or_none(samples):
    rng = np.random.default_rng(0)
    for index in range(150):
        (_, pair), label = samples[index % len(samples)], LABELS[index % len(LABELS)]
        corner_px, size_px = rng.uniform(-40, (820, 420)), np.exp(rng.uniform(-1, 6, 2))
        sizes = measure_defect(pair, label, np.concatenate([corner_px, corner_px + size_px]))
        for size in filter(None, (sizes.length, sizes.diameter, sizes.depth)):
            assert 0 < min(size) <= max(size) < np.inf
        assert sizes.point_mm is None or np.isfinite([*sizes.point_mm, sizes.point_sigma_mm]).all()
        verify_candidate(pair, label, sizes)  # Must not raise.


def test_sound_metal_fails_verification():
    pore_box_px, crack_box_px = np.array([[380.0, 190, 410, 215], [320.0, 190, 470, 215]])
    for seed in range(3):
        _, pair = render_sample(seed, flaws=())
        assert measure_defect(pair, "pore", pore_box_px).diameter is None
        assert not verify_candidate(pair, "crack", measure_defect(pair, "crack", crack_box_px))


def test_blob_detector_finds_pores_but_not_spatter(samples):
    is_detected = {"pore": [], "spatter": []}
    for scene, pair in samples:
        candidates = [measure_defect(pair, "pore", box_px) for box_px in detect_dark_blobs(pair)]
        points_mm = [
            sizes.point_mm for sizes in candidates if verify_candidate(pair, "pore", sizes)
        ]
        for flaw in scene.flaws:
            if flaw.label in is_detected and not flaw.occluded_fraction:
                distances_mm = [np.linalg.norm(point - flaw.point_mm) for point in points_mm]
                is_detected[flaw.label].append(min(distances_mm, default=np.inf) < 1)
    assert np.mean(is_detected["pore"]) > 0.8
    assert np.mean(is_detected["spatter"]) < 0.2
