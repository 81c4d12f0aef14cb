import json
import tracemalloc

import cv2
import numpy as np
import pytest
from support import SHARED, requires_real_data

from weldsight.errors import WeldsightError
from weldsight.io.images import read_image
from weldsight.simulation.stereo.planar_scenes import simulate_planes, simulate_slanted_plane
from weldsight.stereo.matching import matcher
from weldsight.stereo.matching.matcher import match_stereo
from weldsight.stereo.matching.weights import DEFAULT_WEIGHTS_PATH, load_matcher_weights


def render_plane(offset_px=10, slope=0.03, size=(160, 96), seed=0):
    return simulate_slanted_plane(np.random.default_rng(seed), size, offset_px, slope)


def assert_accurate(disparity_px, pair, min_density=0.95, max_rms_px=0.08):
    """Check the covisible pixels. The shipped matcher has about half the default `max_rms_px`."""
    errors_px = (disparity_px - pair.disparity_px)[pair.covisible]
    assert np.isfinite(errors_px).mean() > min_density
    assert np.sqrt(np.nanmean(errors_px**2)) < max_rms_px


@pytest.mark.parametrize("slope", [0.01, 0.1])
def test_slanted_plane_has_subpixel_accuracy_without_pixel_locking(slope):
    pair = render_plane(slope=slope)
    disparity_px = match_stereo(pair.left, pair.right, 48)
    assert (disparity_px.dtype, disparity_px.shape) == (np.float32, pair.left.shape)
    assert_accurate(disparity_px, pair)
    errors_px = disparity_px - pair.disparity_px
    locking_amplitude_px = 2 * np.nanmean(errors_px * np.sin(2 * np.pi * pair.disparity_px))
    assert abs(locking_amplitude_px) < 0.03
    assert np.isfinite(disparity_px[~pair.covisible]).mean() < 0.05


def test_negative_disparities_are_matched():
    pair = render_plane(offset_px=-12)
    disparity_px = match_stereo(pair.left, pair.right, 3, min_disparity=-20)
    assert_accurate(disparity_px, pair, min_density=0.88)


@pytest.mark.parametrize(
    ("min_disparity", "max_disparity", "expected_px"),
    [(0, 32, 32), (0, 20, 20), (0, 8, 0), (5, 6, 5)],
)
def test_disparity_range_is_inclusive(min_disparity, max_disparity, expected_px):
    left = render_plane().right
    right = np.roll(left, -expected_px, 1)
    disparity_px = match_stereo(left, right, max_disparity, min_disparity=min_disparity)
    assert (abs(disparity_px[:, expected_px:] - expected_px) < 0.25).mean() > 0.85
    assert min_disparity <= np.nanmin(disparity_px) <= np.nanmax(disparity_px) <= max_disparity


@pytest.mark.parametrize(
    "convert",
    [
        lambda gray: gray.astype(np.uint16) * 16,
        lambda gray: gray / 200,
        lambda gray: gray.astype(np.float32) - 100,
        lambda gray: np.dstack([gray, gray, gray // 2]),
        lambda gray: np.asfortranarray(gray)[..., None],
        lambda gray: np.rint(80 * (gray / 255) ** 1.3).astype(np.uint8),
    ],
    ids=["12-bit", "float64", "negative", "color", "fortran order", "dark with gamma"],
)
def test_result_is_invariant_to_format_and_exposure_of_one_image(convert):
    pair = render_plane()
    right = convert(pair.right)
    original = right.copy()
    assert_accurate(match_stereo(pair.left, right, 32), pair)
    assert np.array_equal(right, original)


def test_glare_is_matched_except_where_saturated():
    pair = render_plane()
    y, x = np.indices(pair.left.shape)
    radius_px = np.hypot(x - 90, y - 50)
    left = (pair.left + 300 * np.exp(-((radius_px / 20) ** 2))).clip(0, 255)
    disparity_px = match_stereo(left.astype(np.uint8), pair.right, 32)
    assert np.isnan(disparity_px[radius_px < 10]).all()
    assert_accurate(disparity_px, pair, min_density=0.82, max_rms_px=0.15)


def test_pixels_masked_in_either_image_are_nan():
    pair = render_plane(slope=0)
    left_mask, right_mask = np.zeros((2, *pair.left.shape), bool)
    left_mask[10:40, 40:70] = right_mask[50:80, 90:120] = True
    disparity_px = match_stereo(
        pair.left, pair.right, 32, left_hidden=left_mask, right_hidden=right_mask
    )
    assert np.isnan(disparity_px[left_mask | np.roll(right_mask, 10, 1)]).all()
    assert_accurate(disparity_px, pair, min_density=0.83)


def test_layered_scene_is_accurate_and_half_occlusions_are_mostly_nan():
    pairs = [simulate_planes(np.random.default_rng([seed, 9]), (192, 128), 32) for seed in range(4)]
    errors_px = np.array(
        [abs(match_stereo(pair.left, pair.right, 48) - pair.disparity_px) for pair in pairs]
    )
    is_covisible = np.array([pair.covisible for pair in pairs])
    assert np.isfinite(errors_px[is_covisible]).mean() > 0.8
    assert (errors_px[is_covisible] > 2).mean() < 0.06
    assert np.isfinite(errors_px[~is_covisible]).mean() < 0.3


def test_unmatchable_pairs_are_almost_entirely_nan():
    pair, unrelated, too_near = render_plane(), render_plane(seed=1), render_plane(offset_px=40)
    noise = np.random.default_rng(0).normal(90, 2, (2, 96, 160))
    for left, right, max_disparity in (
        (pair.right, pair.left, 64),
        (pair.left, unrelated.right, 64),
        (pair.left, unrelated.right, 8),
        (too_near.left, too_near.right, 24),
        (*noise, 64),
    ):
        assert np.isfinite(match_stereo(left, right, max_disparity)).mean() < 0.02


@pytest.mark.parametrize("intensity", [90, 0])
def test_uniform_pair_is_entirely_nan(intensity):
    image = np.full((96, 160), intensity, np.uint8)
    assert np.isnan(match_stereo(image, image)).all()


@pytest.mark.parametrize("size", [(16, 16), (17, 33), (49, 16)])
def test_smallest_images_accept_range_wider_than_image(size):
    pair = render_plane(offset_px=2, size=size)
    disparity_px = match_stereo(pair.left, pair.right, 500, min_disparity=-500)
    assert_accurate(disparity_px, pair, min_density=0.5, max_rms_px=0.2)


def test_two_threads_match_single_thread_exactly(monkeypatch):
    pair = render_plane(size=(161, 97))
    expected_px = match_stereo(pair.left, pair.right, 40)
    monkeypatch.setattr(matcher, "MIN_THREADED_PIXEL_COUNT", 0)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    np.testing.assert_array_equal(match_stereo(pair.left, pair.right, 40), expected_px)


def test_bands_bound_memory_and_match_single_pass(monkeypatch):
    pair = render_plane(size=(300, 600))
    expected_px = match_stereo(pair.left, pair.right, 256)  # This allocates 55 MB.
    monkeypatch.setattr(matcher, "MAX_BAND_BYTES", 12_000_000)
    tracemalloc.start()
    actual_px = match_stereo(pair.left, pair.right, 256)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 12e6 + 30 * pair.left.size
    assert_accurate(actual_px, pair)
    assert np.nanpercentile(abs(actual_px - expected_px), 99.9) < 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"right": np.zeros((20, 30))}, "2000 x 20 px and the right one 30 x 20"),
        ({"right": np.full((20, 2000), np.nan)}, "NaN"),
        ({"left": "left.png"}, "numpy array"),
        ({"max_disparity": 0}, "above min_disparity"),
        ({"max_disparity": 12.5}, "max_disparity must be an integer"),
        ({"min_disparity": 2000, "max_disparity": 2100}, "do not overlap"),
        ({"max_disparity": 1500}, "more than 1024 px"),
        ({"left_hidden": np.zeros((2000, 20), bool)}, "left_hidden has shape"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    defaults = {"left": np.zeros((20, 2000)), "right": np.zeros((20, 2000))}
    with pytest.raises(WeldsightError, match=message):
        match_stereo(**defaults | arguments)


@pytest.mark.parametrize("fields", [{"format_version": 2}, {"filters": [[1, 2]]}, {"output": "x"}])
def test_corrupt_weights_are_rejected(tmp_path, fields):
    path = tmp_path / "matcher.json"
    path.write_text(json.dumps(json.loads(DEFAULT_WEIGHTS_PATH.read_text()) | fields))
    with pytest.raises(WeldsightError, match="Reinstall"):
        load_matcher_weights(path)


@requires_real_data
@pytest.mark.parametrize(
    ("scene", "sgbm_density", "sgbm_error_rate"),
    [
        ("Adirondack", 0.873, 0.049),
        ("Motorcycle", 0.909, 0.037),
        ("Pipes", 0.891, 0.061),
        ("Teddy", 0.885, 0.046),
    ],
)
def test_middlebury_error_rate_is_half_of_sgbm_at_equal_density(
    scene, sgbm_density, sgbm_error_rate
):
    directory = SHARED / "data/stereo/middlebury" / scene
    left, right = read_image(directory / "im0.png"), read_image(directory / "im1.png")
    expected_px = cv2.imread(str(directory / "disp0GT.pfm"), cv2.IMREAD_UNCHANGED) / 255
    is_scored = cv2.imread(str(directory / "mask0nocc.png"), cv2.IMREAD_GRAYSCALE) == 255
    errors_px = abs(match_stereo(left, right, 80) - expected_px)[is_scored]
    assert np.isfinite(errors_px).mean() >= sgbm_density
    assert (errors_px[np.isfinite(errors_px)] > 2).mean() <= sgbm_error_rate / 2
    assert np.isfinite(match_stereo(right, left, 80)).mean() < 0.08
