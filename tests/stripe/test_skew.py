"""The center and the systematic sigma of stripes with a skewed cross-section."""

import numpy as np
import pytest
from support import simulate_stripe_scene

from weldsight.simulation.laser import sample_speckle

WIDTH, HEIGHT = 720, 320
COLUMNS = np.arange(WIDTH)
ROWS_PX = 130.3 + COLUMNS / 70 + np.maximum(0, 40 - np.abs(COLUMNS - 360))


def draw_split_gaussian(upper_sigma_px, lower_sigma_px, peak):
    """Draw a stripe whose peak is at `ROWS_PX`."""
    offsets_px = np.arange(HEIGHT)[:, None] - ROWS_PX
    sigmas_px = np.where(offsets_px < 0, upper_sigma_px, lower_sigma_px)
    speckle = sample_speckle(np.random.default_rng(1), (WIDTH, HEIGHT), 0.15)
    intensity = peak * np.exp(-0.5 * (offsets_px / sigmas_px) ** 2) * speckle
    return (intensity + 7).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("peak", [160, 400, 1500])
@pytest.mark.parametrize("sigmas_px", [(1.5, 4), (4, 2), (1, 2)])
def test_peak_of_skewed_stripe_is_within_two_sigma(finder, sigmas_px, peak):
    frame = draw_split_gaussian(*sigmas_px, peak)
    stripe = finder(frame)
    x, y = stripe.points_px.T
    error_px = abs(np.median(y - ROWS_PX[x.astype(int)]))
    centroid_error_px = abs(np.average(np.arange(HEIGHT)[:, None] - ROWS_PX, weights=frame - 7.0))
    assert error_px < 0.75 * centroid_error_px
    assert error_px < 2 * stripe.systematic_sigma_px < 2 * centroid_error_px


def test_vertical_stripe_gets_same_correction(finder):
    frame = draw_split_gaussian(1.5, 4, 1000)
    horizontal, vertical = finder(frame), finder(frame.T)
    assert vertical.points_px[:, ::-1] == pytest.approx(horizontal.points_px, abs=0.05)
    assert vertical.systematic_sigma_px == pytest.approx(horizontal.systematic_sigma_px, rel=0.05)


@pytest.mark.parametrize("arc", [False, True])
@pytest.mark.parametrize("look", [{}, {"peak": 1200}, {"speckle": 0.5}, {"halo": 0.3}])
def test_symmetric_stripe_has_no_systematic_sigma(finder, look, arc):
    stripe = finder(simulate_stripe_scene(size=(640, 480), arc=arc, **look).frame)
    assert (stripe.cause, stripe.systematic_sigma_px) == (None, 0)


def test_stripe_with_vertical_flanks_has_finite_points(finder):
    frame = np.where(np.abs(np.arange(HEIGHT)[:, None] - ROWS_PX) < 3, 255, 7).astype(np.uint8)
    stripe = finder(frame)
    x, y = stripe.points_px.T
    assert len(x) > WIDTH / 2
    assert np.median(np.abs(y - ROWS_PX[x.astype(int)])) < 0.5
    assert stripe.systematic_sigma_px < 0.5
