"""`StripeFinder` on rendered frames with known center lines."""

import numpy as np
import pytest
from support import draw_gaussian_line, render_joint, simulate_stripe_scene

from weldsight import StripeFinder, WeldsightError
from weldsight.simulation.joints import JOINT_KINDS, Joint
from weldsight.simulation.scenes import simulate
from weldsight.simulation.workpiece import DEFAULT_JOINTS
from weldsight.stripe.search_band import KNOT_COUNT, SearchBand

COLUMNS = np.arange(1200)


def assert_stripe_matches(stripe, scene, max_rms_px, min_recall=0.95, min_precision=0.99):
    """Compare with the scene's center line. A point within 2 px of it is an inlier."""
    errors_px = scene.compute_errors_px(stripe.points_px)
    is_inlier = np.abs(errors_px) < 2
    assert is_inlier.sum() >= min_recall * len(scene.points_px)
    assert is_inlier.mean() >= min_precision
    assert np.sqrt(np.mean(errors_px[is_inlier] ** 2)) < max_rms_px


@pytest.mark.parametrize("joint_type", JOINT_KINDS)
def test_center_line_is_accurate_for_each_joint_type(finder, joint_type):
    scene = simulate_stripe_scene(Joint(joint_type, thickness_mm=8, gap_mm=2, bevel_deg=35))
    stripe = finder(scene.frame)
    assert (stripe.status, stripe.orientation) == ("ok", "horizontal")
    assert_stripe_matches(stripe, scene, max_rms_px=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_spatter_is_rejected(finder, seed):
    scene = simulate_stripe_scene(arc=True, seed=seed)
    stripe = finder(scene.frame)
    assert_stripe_matches(stripe, scene, max_rms_px=0.3, min_recall=0.8, min_precision=0.98)


@pytest.mark.parametrize("options", [{"model": "paper"}, {"precision": "f32"}, {"threads": 1}])
def test_non_default_options_find_same_line(options):
    scene = simulate_stripe_scene()
    stripe = StripeFinder(**options)(scene.frame)
    assert_stripe_matches(stripe, scene, max_rms_px=0.1, min_recall=0.9)


@pytest.mark.parametrize(("sigma_px", "peak"), [(0.9, 200), (2, 30), (3, 900), (8, 200)])
def test_centers_are_not_biased_toward_integer_rows(finder, sigma_px, peak):
    rows_px = 300.0 + COLUMNS / 400
    x, y = finder(draw_gaussian_line(rows_px, 800, sigma_px, peak)).points_px.T
    assert len(x) > 1180
    assert np.abs(y - rows_px[x.astype(int)]).max() < 0.07


def test_steep_slopes_are_found_and_gaps_and_steps_stay_open(finder):
    rows_px = 250 + np.maximum(0, 250 - 2.5 * np.abs(COLUMNS - 400)) + 60.0 * (COLUMNS >= 900)
    rows_px[700:712] = np.nan
    slopes = np.where(np.abs(COLUMNS - 400) < 100, 2.5, 0)
    x, y = finder(draw_gaussian_line(rows_px, 800, 2 * np.hypot(1, slopes))).points_px.T
    assert np.isin(COLUMNS[300:500], x).mean() > 0.95
    assert np.abs(y - rows_px[x.astype(int)]).max() < 1  # A point in the gap gives NaN, and fails.


def test_orientation_is_detected_for_each_frame(finder):
    frame = simulate_stripe_scene(arc=True).frame
    horizontal, vertical, horizontal_again = finder(frame), finder(frame.T), finder(frame)
    assert (horizontal.orientation, vertical.orientation) == ("horizontal", "vertical")
    assert vertical.points_px[:, ::-1] == pytest.approx(horizontal.points_px, abs=0.05)
    assert np.array_equal(horizontal_again.points_px, horizontal.points_px)
    assert StripeFinder(orientation="vertical")(frame).status == "lost"


@pytest.mark.parametrize("size", [(160, 120), (2000, 300), (701, 1333), (4096, 3000)])
def test_stripe_is_found_at_any_frame_size(finder, size):
    scene = simulate_stripe_scene(Joint("v-groove", 5, gap_mm=0, bevel_deg=45), size)
    assert_stripe_matches(finder(scene.frame), scene, max_rms_px=0.15)


FRAME_CONVERSIONS = {
    "12-bit": lambda gray: gray * np.uint16(16),
    "16-bit": lambda gray: gray * np.uint16(257),
    "big-endian": lambda gray: (gray * np.uint16(257)).astype(">u2"),
    "float": lambda gray: gray / 255,
    "single-channel": lambda gray: gray[:, :, None],
    "red": lambda gray: gray[:, :, None] * np.uint8([1, 0, 0]),
    "green": lambda gray: gray[:, :, None] * np.uint8([0, 1, 0]),
    "12-bit-blue": lambda gray: gray[:, :, None] * np.uint16([0, 0, 16]),
    "rgba": lambda gray: np.dstack([gray, gray, gray, np.full_like(gray, 255)]),
    "column-major": np.asfortranarray,
}


@pytest.mark.parametrize("pixel_format", FRAME_CONVERSIONS)
def test_stripe_is_found_in_any_pixel_format(finder, pixel_format):
    scene = simulate_stripe_scene()
    frame = FRAME_CONVERSIONS[pixel_format](scene.frame)
    assert_stripe_matches(finder(frame), scene, max_rms_px=0.1)


def test_defocused_red_stripe_on_lit_plate_is_found_by_chroma(finder):
    rows_px = 400 + COLUMNS / 10
    plate = np.random.default_rng(0).integers(150, 220, (8, 12)).repeat(100, 0).repeat(100, 1)
    laser = draw_gaussian_line(rows_px, 800, sigma_px=9, peak=255) / 255
    # After a camera's color correction, the stripe is redder than the plate but hardly brighter.
    frame = plate[:, :, None] * (1 + laser[:, :, None] * (0.15, -0.95, -0.95))
    x, y = finder(frame.astype(np.uint8)).points_px.T
    assert len(x) > 1100
    assert np.abs(y - rows_px[x.astype(int)]).mean() < 0.5


def test_roi_selects_stripe_and_keeps_frame_coordinates():
    dim_line = draw_gaussian_line(200 + COLUMNS / 50, 800) // 2
    frame = dim_line + draw_gaussian_line(600 + COLUMNS / 50, 800)
    stripe = StripeFinder(roi=(100, 50, 1100, 400))(frame)
    x, y = stripe.points_px.T
    assert (x[0], x[-1], stripe.coverage) == (100, 1099, 1)
    assert y == pytest.approx(200 + x / 50, abs=0.1)
    assert np.array_equal(stripe.mask()[:, 500], dim_line[:, 500] > 40)


def test_band_taller_than_frame_equals_whole_frame(finder):
    frame = render_joint(DEFAULT_JOINTS["v-groove"]).frame
    stripe_row = frame[:, 100].argmax()
    cropped = frame[stripe_row - 50 : stripe_row + 50]
    knot_rows_px = np.full(KNOT_COUNT, 50, np.int16)
    expected, _ = finder.detect(cropped, SearchBand(False, 100, knot_rows_px))
    actual, _ = finder.detect(cropped, SearchBand(False, 300, knot_rows_px))
    assert expected.coverage > 0.5
    assert np.array_equal(actual.points_px, expected.points_px)


def test_short_stripe_is_partial(finder):
    assert finder(simulate_stripe_scene(span=(0.3, 0.7)).frame).status == "partial"


def test_frame_without_laser_has_no_points(finder):
    rng = np.random.default_rng(0)
    frames = [np.full((480, 640), intensity, np.uint8) for intensity in (0, 128, 255)]
    frames += [rng.integers(0, level_count, (480, 640), np.uint8) for level_count in (2, 256)]
    frames += [
        simulate(rng, (960, 720), laser=False, arc=True, workshop=False, extended=False).frame
        for _ in range(20)
    ]
    for frame in frames:
        stripe = finder(frame)
        assert (stripe.status, stripe.points_px.shape, stripe.coverage) == ("lost", (0, 2), 0)
        assert not stripe.mask().any()


def test_background_clutter_rarely_gives_false_stripe(finder):
    rng = np.random.default_rng(0)
    scenes = (
        simulate(rng, (960, 720), laser=False, workshop=True, extended=False) for _ in range(40)
    )
    assert sum(finder(scene.frame).status != "lost" for scene in scenes) <= 3


def test_uncertainty_rises_where_stripe_is_occluded(finder):
    frame = draw_gaussian_line(400 + COLUMNS / 10, 800)
    frame[300:600, 592:608] = 255
    stripe = finder(frame)
    distances_px = np.abs(stripe.points_px[:, 0] - 600)
    occluded, clean = stripe.uncertainty[distances_px < 12], stripe.uncertainty[distances_px > 60]
    assert occluded.mean() > 2 * clean.mean()


@pytest.mark.parametrize(
    ("options", "frame", "expected_message"),
    [
        ({}, None, "numpy array"),
        ({}, np.zeros((3, 480, 640)), r"\(H, W, 3\)"),
        ({}, np.zeros((0, 640)), "from 16"),
        ({}, np.full((48, 64), np.nan), "NaN"),
        ({"roi": (0, 0, 700, 100)}, np.zeros((480, 640)), "within 0,0,640,480"),
        ({"roi": (300, 200, 100, 100)}, None, "not a width and height"),
        ({"orientation": "diagonal"}, None, "'horizontal'"),
        ({"device": "tpu"}, None, "'cpu'"),
        ({"precision": "int4"}, None, "'f32'"),
    ],
)
def test_invalid_input_raises_descriptive_error(options, frame, expected_message):
    with pytest.raises(WeldsightError, match=expected_message):
        StripeFinder(**options)(frame)


def test_corner_with_steep_face_has_orientation_of_whole_stripe():
    slopes = np.where(COLUMNS < 520, 0.05, 2.6)
    rows_px = 620 - np.abs(COLUMNS - 520) * slopes
    rows_px[rows_px < 0] = np.nan
    frame = draw_gaussian_line(rows_px, 720, 3 * np.hypot(1, slopes))
    finder = StripeFinder(threads=1)
    for image, orientation in ((frame.T, "vertical"), (frame, "horizontal")):
        stripe = finder(image)
        assert stripe.orientation == orientation
        assert stripe.coverage > 0.55
