"""Tests of denoising and of the weld region."""

import numpy as np
import pytest

from weldsight.defects.preprocessing import denoise_image, find_weld_region


def make_noisy_rgb(gray):
    noise = np.random.default_rng(0).normal(0, 5, (*gray.shape, 3))
    return (gray[..., None] + noise).clip(0, 255).astype(np.uint8)


def make_plate():
    """Return a gray plate with an illumination gradient that would defeat a global threshold."""
    return np.tile(np.linspace(60, 180, 512), (384, 1))


def test_denoising_halves_noise_and_preserves_hairline_crack():
    gray = np.full((48, 48), 150.0)
    gray[:, 40] = 60
    denoised = denoise_image(make_noisy_rgb(gray))
    assert denoised[:, :30].std() < 2.5
    assert denoised[:, 39:42].mean((0, 2)) == pytest.approx([150, 60, 150], abs=3)


@pytest.mark.parametrize("is_vertical", [False, True])
def test_region_contains_bead_with_margin(is_vertical):
    gray = make_plate()
    gray[160:220] += 40 * np.sin(np.arange(512) / 3)
    x0, y0, x1, y1 = find_weld_region(make_noisy_rgb(gray.T if is_vertical else gray))
    along_px, across_px = ((y0, y1), (x0, x1)) if is_vertical else ((x0, x1), (y0, y1))
    assert along_px == (0, 512)
    assert 100 < across_px[0] < 140
    assert 240 < across_px[1] < 280


def test_isolated_spot_yields_whole_image():
    gray = make_plate()
    gray[100:120, 300:320] = 0
    assert find_weld_region(make_noisy_rgb(gray)) == (0, 0, 512, 384)


@pytest.mark.parametrize(("height", "width"), [(384, 512), (1, 1), (2, 3000)])
def test_blank_image_yields_whole_image(height, width):
    assert find_weld_region(make_noisy_rgb(np.full((height, width), 120))) == (0, 0, width, height)
