"""Image quality checks on drawn beads with known degradations."""

import numpy as np
import pytest

from weldsight.inspection.stereo.frame_quality import find_saturated_regions
from weldsight.inspection.stereo.image_quality import QualityIssue, find_quality_issues
from weldsight.simulation.stereo.degradation import Degradation

MM_PER_PX = 0.06


def draw_ripples(degradation=None):
    """Return a gray frame of curved ripples 0.5 mm apart, degraded from column 400 on."""
    rng = np.random.default_rng(0)
    rows, columns = np.indices((200, 640))
    phases = (columns + 12 * np.sin(rows / 14)) * 2 * np.pi / 8
    texture = np.kron(rng.normal(0, 6, (100, 320)), np.ones((2, 2)))
    rgb = np.dstack([130 + 45 * np.sin(phases) + texture] * 3).astype(np.uint8)
    if degradation:
        rgb = degradation.apply(rng, rgb, (columns >= 400).astype(np.float32))
    return rgb[..., 0].copy()


@pytest.mark.parametrize(
    "degradation",
    [
        Degradation("defocus", 4, noise_sigma=3),
        Degradation("motion", 20),
        Degradation("motion", 20, angle_rad=0.6, noise_sigma=2),
        Degradation("shadow", 6),
        Degradation("haze", 8, noise_sigma=3),
        Degradation("clipping", 4, 230),
    ],
)
def test_only_degraded_columns_have_issues(degradation):
    has_issue = find_quality_issues(draw_ripples(degradation), MM_PER_PX) != QualityIssue.NONE
    assert not has_issue[:, :46].any()
    assert has_issue[:, 58:].mean() > 0.9


@pytest.mark.parametrize("max_intensity", [180, 245, 255])
def test_clipped_patch_is_found_at_any_intensity(max_intensity):
    gray = np.minimum(draw_ripples(), max_intensity)
    assert not find_saturated_regions(gray, MM_PER_PX).any()
    gray[80:120, 300:340] = max_intensity
    gray[0, 0] = 255  # A hot pixel.
    assert find_saturated_regions(gray, MM_PER_PX)[90:110, 310:330].all()
