"""The robust surface fit and its uncertainty, on generated points."""

import numpy as np
import pytest

from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.surfaces import Knot, Surface, intersect_surfaces

X_PX = np.arange(1000.0)


def fit_surface(z_px, start_px, end_px, anchor_px):
    profile = Profile.from_points(np.c_[X_PX, z_px])
    return Surface.fit(profile, Knot(start_px, 1), Knot(end_px, 1), anchor_px)


@pytest.mark.parametrize("seed", range(10))
def test_line_is_recovered_despite_run_of_outliers(seed):
    rng = np.random.default_rng(seed)
    slope, start = rng.uniform(-1, 1), rng.integers(100, 700)
    z_px = slope * X_PX + rng.normal(0, 0.1, len(X_PX))
    z_px[start : start + 120] += rng.uniform(5, 200) + rng.uniform(0, 1) * np.arange(120)
    surface = fit_surface(z_px, 0, 999, anchor_px=999)
    assert surface.evaluate(999).imag == pytest.approx(slope * 999, abs=0.25)


def test_fit_shrinks_to_follow_tube():
    z_px = np.sqrt(600**2 - (X_PX - 500) ** 2)
    surface = fit_surface(z_px, 0, 999, anchor_px=999)
    assert surface.start_px > 800
    assert surface.evaluate(999).imag == pytest.approx(z_px[-1], abs=0.3)


def test_interval_without_points_has_no_surface():
    assert fit_surface(X_PX, 1100, 1200, anchor_px=1100) is None


def test_intersection_sigma_matches_scatter_under_correlated_noise():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(100):
        z_px = 0.3 * np.abs(X_PX - 500) + rng.normal(0, 0.5, 100).repeat(10)
        faces = fit_surface(z_px, 0, 500, 500), fit_surface(z_px, 500, 999, 500)
        corner = intersect_surfaces(*faces, along_px=490)
        ratios.append((corner.px.real - 500) / corner.sigma_px.real)
    assert 0.5 < np.sqrt(np.mean(np.square(ratios))) < 1.4
