"""Tests of the joint cross-sections."""

import math

import numpy as np
import pytest

from weldsight.simulation.joints import JOINT_KINDS, Joint

X_MM = np.linspace(-40, 40, 8001)


def test_v_groove_has_specified_gap_depth_and_opening():
    joint = Joint("v-groove", thickness_mm=12, gap_mm=2, bevel_deg=30, root_face_mm=2)
    z_mm = joint.compute_height_mm(X_MM)
    expected_opening_mm = 2 + 20 * math.tan(math.radians(30))
    assert np.ptp(X_MM[np.isnan(z_mm)]) == pytest.approx(2, abs=0.03)
    assert np.nanmin(z_mm) == pytest.approx(-10, abs=0.03)
    assert np.ptp(X_MM[z_mm < 0]) == pytest.approx(expected_opening_mm, abs=0.03)


def test_backing_strip_is_at_plate_underside():
    joint = Joint("butt", thickness_mm=6, gap_mm=3, backing=True)
    assert joint.compute_height_mm(np.zeros(1)) == [-6]


@pytest.mark.parametrize("kind", JOINT_KINDS)
def test_each_pass_adds_metal(kind):
    areas = [
        np.nan_to_num(Joint(kind, weld=weld_pass).compute_height_mm(X_MM), nan=-10).sum()
        for weld_pass in ("none", "root", "fill", "cap")
    ]
    assert np.all(np.diff(areas) > 0)
