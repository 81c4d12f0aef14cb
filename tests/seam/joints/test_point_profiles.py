"""The joint model on x,z points alone, as a ready-made sensor gives them."""

import numpy as np
import pytest

from weldsight.seam.joints.selection import fit_joint
from weldsight.seam.profile.extraction import Profile
from weldsight.seam.profile.gaps import measure_gap
from weldsight.seam.profile.surfaces import Knot, Surface
from weldsight.simulation.workpiece import DEFAULT_JOINTS


def sample_points(joint, spacing_mm):
    x_mm = np.arange(-25, 35, spacing_mm)
    noise_mm = np.random.default_rng(0).normal(0, 0.01, len(x_mm))
    points_mm = np.c_[x_mm, joint.compute_height_mm(x_mm) + noise_mm]
    return points_mm[np.isfinite(points_mm[:, 1])]


@pytest.mark.parametrize("spacing_mm", [0.02, 0.1])
# Without intensities, a level butt joint cannot be told from missing points.
@pytest.mark.parametrize("name", [name for name in DEFAULT_JOINTS if name != "butt"])
def test_joint_is_located_without_image(name, spacing_mm):
    joint = DEFAULT_JOINTS[name]
    profile = Profile.from_points(sample_points(joint, spacing_mm)[::-1])
    fit = fit_joint(profile, name, None, None)
    expected_mm = complex(*joint.compute_tracking_point_mm())
    assert abs(profile.plane.map_to_plane(fit.point.px) - expected_mm) < 0.15


def test_edges_of_level_plates_are_at_hole():
    profile = Profile.from_points(sample_points(DEFAULT_JOINTS["butt"], 0.1))
    knots = Knot(-4, 2), Knot(4, 2)
    left = Surface.fit(profile, Knot(-250, 1), knots[0], anchor_px=0)
    right = Surface.fit(profile, knots[1], Knot(300, 1), anchor_px=0)
    assert measure_gap(profile, left, right, knots).gap_px == pytest.approx(10, abs=1.1)


@pytest.mark.parametrize("seed", range(20))
def test_random_points_give_finite_fit_or_cause(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([24, 60, 300, 3000]))
    steps_mm = rng.exponential(0.1, count) ** rng.uniform(0, 2)
    z_mm = (rng.standard_cauchy(count) * rng.uniform(0, 0.2) ** 2).cumsum()
    for name in ("auto", *DEFAULT_JOINTS):
        fit = fit_joint(Profile.from_points(np.c_[steps_mm.cumsum(), z_mm]), name, None, None)
        if isinstance(fit, str):
            assert fit in ("no_joint", "ambiguous", "uncertain")
        else:
            assert np.isfinite([fit.point.px, fit.point.sigma_px, fit.normal]).all()
