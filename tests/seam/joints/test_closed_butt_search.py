"""The search for a closed butt joint, on simulated surfaces and on drawn lines."""

import cv2
import numpy as np
import pytest
from support import draw_gaussian_line

from weldsight.imaging.grayscale import convert_to_gray
from weldsight.seam.joints.closed_butt_search import find_crossing_lines
from weldsight.simulation.closed_butts import render_closed_butt

HEIGHT, WIDTH, STRIPE_ROW = 600, 400, 300
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]


def search_samples(count, **options):
    """Return the lines and the true columns of `count` simulated frames."""
    results = []
    for seed in range(count):
        sample = render_closed_butt(np.random.default_rng([seed, 7]), **options)
        stripe = sample.first_column, sample.rows_px, sample.stripe_width_px
        lines = find_crossing_lines(convert_to_gray(sample.frame), False, *stripe)
        results.append((lines, sample.joint_columns))
    return results


def draw_line(column, contrast=-6, slope=0.2, start_row=0, stop_row=HEIGHT):
    """Return the intensity of a thin line that crosses the stripe at `column`."""
    distance_px = COLUMNS - column - slope * (ROWS - STRIPE_ROW)
    return contrast * np.exp(-0.5 * distance_px**2) * ((start_row <= ROWS) & (stop_row > ROWS))


def draw_frame(*layers, ambient=60, noise_sigma=0.7):
    noise = np.random.default_rng(0).normal(0, noise_sigma, (HEIGHT, WIDTH))
    stripe = draw_gaussian_line(np.full(WIDTH, STRIPE_ROW), HEIGHT, sigma_px=1.5, peak=180)
    return (ambient + sum(layers) + stripe + noise).round().clip(0, 255).astype(np.uint8)


def find_columns(frame, window=None, is_vertical=False, stripe_row=STRIPE_ROW):
    rows_px = np.full(WIDTH, stripe_row)
    lines = find_crossing_lines(convert_to_gray(frame), is_vertical, 0, rows_px, 3.5, window)
    return sorted(line.column for line in lines)


@pytest.mark.parametrize(
    ("options", "min_count"), [({}, 16), ({"jpeg_quality": 85}, 14), ({"edge_distance_px": 30}, 13)]
)
def test_simulated_joints_are_found_within_sigma(options, min_count):
    errors_px, sigmas_px = np.transpose(
        [
            (abs(lines[0].column - column), lines[0].sigma_px)
            for lines, (column,) in search_samples(20, **options)
            if len(lines) == 1
        ]
    )
    assert len(errors_px) >= min_count
    assert (errors_px < 4 * sigmas_px).all()
    assert np.median(sigmas_px) < 0.7


@pytest.mark.parametrize(
    "options",
    [
        {"joint_count": 0, "surface": "brushed"},
        {"joint_count": 0, "surface": "scratched"},
        {"joint_count": 0, "surface": "wood"},
        {"joint_count": 0, "jpeg_quality": 40},
        {"joint_count": 0, "arc": True},
        {"edge_distance_px": -20},
    ],
)
def test_surface_without_joint_gives_no_point(options):
    assert all(len(lines) != 1 for lines, _ in search_samples(8, **options))


@pytest.mark.parametrize(
    "layer",
    [
        draw_line(200.3),
        draw_line(200.3, 6),
        4 * np.tanh(COLUMNS - 200.3 + 0.3 * (ROWS - STRIPE_ROW)),
    ],
    ids=["dark", "bright", "step"],
)
def test_column_is_independent_of_orientation_and_bit_depth(layer):
    frame = draw_frame(layer)
    assert find_columns(frame) == pytest.approx([200.3], abs=0.2)
    assert find_columns(frame.T, is_vertical=True) == pytest.approx([200.3], abs=0.2)
    assert find_columns(frame * np.uint16(16)) == pytest.approx([200.3], abs=0.2)


def test_window_selects_one_of_two_comparable_lines():
    frame = draw_frame(draw_line(150), draw_line(180, 8))
    assert find_columns(frame) == pytest.approx([150, 180], abs=0.3)
    assert find_columns(frame, (140, 160)) == pytest.approx([150], abs=0.3)
    assert find_columns(frame, (250, 300)) == find_columns(frame, (900, 950)) == []


def test_many_comparable_lines_are_texture():
    assert find_columns(draw_frame(*(draw_line(column) for column in (80, 160, 240, 320)))) == []


def test_scratch_is_no_joint_but_is_a_rival():
    scratch = draw_line(120, start_row=170, stop_row=430)
    assert find_columns(draw_frame(scratch)) == []
    assert find_columns(draw_frame(scratch, draw_line(250))) == pytest.approx([120, 250], abs=0.3)


def test_line_that_grain_rivals_is_no_joint():
    grain = 8 * np.sin(ROWS)  # Parallel to the stripe.
    assert find_columns(draw_frame(draw_line(200), grain)) == []


@pytest.mark.parametrize(("edge_row", "expected"), [(315, [200]), (298, []), (285, [])])
def test_joint_is_found_only_while_stripe_is_on_plate(edge_row, expected):
    frame = draw_frame(draw_line(200, stop_row=edge_row), 30 * (edge_row <= ROWS))
    assert find_columns(frame) == pytest.approx(expected, abs=0.5)


def test_joint_is_found_in_narrow_region_and_at_its_border():
    frame = draw_frame(draw_line(200))
    assert find_columns(frame[220:380], stripe_row=80) == pytest.approx([200], abs=0.3)
    assert find_columns(frame[280:], stripe_row=20) == pytest.approx([200], abs=0.5)


@pytest.mark.parametrize(("ambient", "contrast"), [(100, 60), (15, 20), (0, 20)])
def test_streak_of_spatter_is_no_joint(ambient, contrast):
    assert find_columns(draw_frame(draw_line(200, contrast), ambient=ambient)) == []


def test_jpeg_block_edge_in_smooth_shading_is_no_joint():
    frame = draw_frame(0.008 * COLUMNS, noise_sigma=0.3)
    _, encoded = cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, 30))
    frame = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    assert np.ptp(np.median(frame[:200], axis=0)) >= 3
    assert find_columns(frame) == []
