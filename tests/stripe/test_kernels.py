"""The stages of the stripe finder, on synthetic arrays and without a network."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.imaging.grayscale import convert_to_gray
from weldsight.imaging.resize import resize_area
from weldsight.stripe.gap_interpolation import interpolate_gaps
from weldsight.stripe.normalization import normalize_intensity
from weldsight.stripe.search_band import KNOT_COUNT, SearchBand, extract_search_band
from weldsight.stripe.smoothing import compute_running_quantile, smooth_adaptively
from weldsight.stripe.subpixel import measure_centers
from weldsight.stripe.viterbi_path import find_stripe_path


def build_evidence(*lines):
    """Return (64, 128, 2) evidence for lines that are given as (rows, columns, probability)."""
    evidence = np.zeros((64, 128, 2), np.float32)
    evidence[..., 0] = 1000
    for rows, columns, probability in lines:
        evidence[rows, columns] = 1000 * (1 - probability), 1000 * probability
    return evidence


@given(st.integers(0, 65535), st.integers(16, 900), st.integers(16, 900))
def test_constant_frame_stays_constant_after_normalization(intensity, width, height):
    gray = convert_to_gray(np.full((height, width), intensity, np.uint16))
    assert np.ptp(normalize_intensity(resize_area(gray, (512, 256)), "root-range")) == 0


def test_path_ignores_short_stronger_line_and_splits_at_step():
    left, right = (slice(10, 13), slice(0, 60), 0.9), (slice(40, 43), slice(60, 128), 0.9)
    streak = (slice(25, 28), slice(20, 28), 0.99)
    path = find_stripe_path(build_evidence(left, right, streak))
    assert path.find_segments() == [(0, 60), (60, 128)]
    assert path.rows == pytest.approx([11] * 60 + [41] * 68)


def test_path_keeps_strongest_line_when_candidates_overflow():
    weak_lines = [(row, slice(None), 0.45) for row in range(0, 64, 3)]
    path = find_stripe_path(build_evidence(*weak_lines, (30, slice(None), 0.99)))
    assert path.rows == pytest.approx([30] * 128)


def test_path_keeps_improbable_interior_and_trims_improbable_end():
    evidence = build_evidence(
        (20, slice(0, 50), 0.99),
        (20, slice(50, 60), 0.2),
        (20, slice(60, 110), 0.99),
        (20, slice(110, 128), 0.25),
    )
    path = find_stripe_path(evidence)
    assert path.find_segments() == [(0, 110)]
    assert path.ambiguity == pytest.approx((10 * 0.2 + 18 * 0.25 + 100 * 0.01) / 128, rel=0.05)


@pytest.mark.parametrize(
    ("slope_change", "step_px", "is_interpolated"), [(0, 0, True), (1.2, 0, True), (0, 25, False)]
)
def test_gap_is_interpolated_on_line_or_corner_but_not_at_step(
    slope_change, step_px, is_interpolated
):
    x = np.arange(400)
    true_rows_px = 100 + 0.1 * x + slope_change * np.maximum(x - 195, 0) + step_px * (x > 200)
    is_corrupted = np.abs(x - 200) < 15
    rows_px, ones = np.float32(true_rows_px + 7 * is_corrupted), np.ones(400, np.float32)
    mask = interpolate_gaps(rows_px, ones, is_corrupted, 6 * ones, 16, ones.copy())
    assert np.array_equal(mask, is_corrupted & is_interpolated)
    assert rows_px == pytest.approx(true_rows_px + 7 * (is_corrupted & ~mask), abs=0.01)


@pytest.mark.parametrize(("speckle_sigma", "expected_length"), [(0.3, 700), (0.0, 1024)])
def test_smooth_streak_that_extends_speckled_stripe_is_dropped(speckle_sigma, expected_length):
    image = np.tile(150 * np.exp(-0.5 * ((np.arange(512)[:, None] - 163.5) / 3) ** 2), 1024)
    image[:, :700] *= np.exp(np.random.default_rng(0).normal(0, speckle_sigma, (512, 700)))
    path = find_stripe_path(build_evidence((20, slice(None), 0.9)))
    centers = measure_centers(convert_to_gray(image), False, path, 64)
    columns = np.flatnonzero(np.isfinite(centers.rows_px))
    assert len(columns) == pytest.approx(expected_length, abs=12)
    assert columns[-1] == pytest.approx(expected_length, abs=12)


@given(st.integers(15, 300), st.integers(1, 12))
def test_running_median_rejects_spike(count, spacing):
    values = np.ones(count, np.float32)
    values[count // 3] = 100
    assert compute_running_quantile(values, spacing, 0.5) == pytest.approx(np.ones(count))


def test_smoothing_reduces_noise_and_preserves_corners_and_steps():
    x = np.arange(900)
    expected_px = 500 + np.abs(x - 300) * 0.8 + 6 * (x > 600)
    rows_px = (expected_px + np.random.default_rng(0).normal(0, 0.2, 900)).astype(np.float32)
    smooth_adaptively(rows_px, np.full(900, 0.04, np.float32), 32, np.empty(900, np.float32))
    assert np.std(rows_px - expected_px) < 0.08
    assert np.abs(rows_px - expected_px).max() < 0.8  # Four sigma of the noise.


@given(st.integers(0, 1000), st.integers(16, 400), st.integers(16, 400), st.booleans())
def test_centers_of_random_path_are_inside_frame(seed, width, height, is_vertical):
    rng = np.random.default_rng(seed)
    gray = convert_to_gray(rng.integers(0, 256, (height, width), np.uint8))
    evidence = cv2.resize(np.exp(rng.normal(0, 3, (5, 6, 2))).astype(np.float32), (128, 64))
    centers = measure_centers(gray, is_vertical, find_stripe_path(evidence), 64)

    column_count, row_count = (height, width) if is_vertical else (width, height)
    has_point = np.isfinite(centers.rows_px)
    rows_px, uncertainties = centers.rows_px[has_point], centers.uncertainties[has_point]
    assert len(centers.rows_px) == column_count
    assert np.all((rows_px >= 0) & (rows_px < row_count))
    assert np.all((uncertainties >= 0) & (uncertainties <= 1))


@given(st.integers(0, 2**32), st.integers(1, 200), st.booleans())
def test_random_search_band_contains_frame_pixels(seed, height_px, is_vertical):
    rng = np.random.default_rng(seed)
    gray = rng.integers(0, 256, rng.integers(16, 150, 2), np.uint8)
    gray.flags.writeable = False
    knot_rows_px = rng.integers(-50, 200, KNOT_COUNT).astype(np.int16)
    extent_knots = tuple(sorted(rng.choice(KNOT_COUNT + 1, 2, replace=False).tolist()))
    half_start_knot = rng.choice([None, 0, 38, KNOT_COUNT // 2])
    band = SearchBand(is_vertical, height_px, knot_rows_px, half_start_knot, extent_knots)

    actual, top_rows = extract_search_band(gray, band)
    if is_vertical:
        actual, gray = actual.T, gray.T
    window = gray[:, slice(*band.get_window_px(gray.shape[1]))]
    assert top_rows.min() >= 0
    assert np.array_equal(actual, np.take_along_axis(window, top_rows + np.c_[: len(actual)], 0))
