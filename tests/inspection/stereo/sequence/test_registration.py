"""The rigid fit on exact point sets."""

import numpy as np
import pytest

from weldsight.geometry.transforms import rotvec_to_transform, transform_points
from weldsight.inspection.stereo.sequence.registration import fit_rigid_transform

TRANSFORM = rotvec_to_transform(np.array([0.1, -0.3, 0.2]), np.array([5.0, -2, 1]))


@pytest.mark.parametrize("thickness_mm", [0, 10], ids=["planar", "volume"])
def test_rigid_fit_recovers_transform(thickness_mm):
    source_mm = np.random.default_rng(0).random((20, 3)) * (50, 30, thickness_mm) + (0, 0, 150)
    actual = fit_rigid_transform(source_mm, transform_points(TRANSFORM, source_mm))
    assert actual == pytest.approx(TRANSFORM, abs=1e-9)


@pytest.mark.parametrize("direction", [(1, 2, 0), (0, 0, 0)], ids=["collinear", "coincident"])
def test_degenerate_points_have_no_fit(direction):
    source_mm = np.outer(np.arange(10.0), direction) + np.array([0, 0, 150])
    assert fit_rigid_transform(source_mm, transform_points(TRANSFORM, source_mm)) is None
