"""Tests of the simulated sensor's projection and stripe tracing."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.simulation.joints import Joint, sample_joint
from weldsight.simulation.sensor import Sensor


@given(st.floats(-20, 20), st.floats(-20, 20), st.floats(10, 70))
def test_back_projection_onto_laser_plane_recovers_point(x_mm, z_mm, angle_deg):
    sensor = Sensor((1001, 801), mm_per_px=0.05, standoff_mm=200, triangulation_deg=angle_deg)
    x_px, y_px = sensor.project_points(np.array(x_mm), np.array(z_mm))

    # Intersect the pixel's ray with the laser plane, y = 0.
    sin, cos = math.sin(math.radians(angle_deg)), math.cos(math.radians(angle_deg))
    optical_axis, image_y_axis = np.array([0, sin, -cos]), np.array([0, -cos, -sin])
    ray = optical_axis * 200 / 0.05 + image_y_axis * (y_px - 400) + np.array([x_px - 500, 0, 0])
    camera_mm = -200 * optical_axis
    actual_mm = camera_mm - ray * camera_mm[1] / ray[1]
    assert actual_mm == pytest.approx([x_mm, 0, z_mm], abs=1e-6)


@given(st.integers(0, 10_000))
def test_stripe_on_random_joint_stays_inside_frame(seed):
    rows_px = Sensor((640, 480), mm_per_px=0.2).view(sample_joint(np.random.default_rng(seed)))
    assert np.isfinite(rows_px).mean() > 0.8
    assert 0 <= np.nanmin(rows_px) <= np.nanmax(rows_px) <= 479


def test_lap_joint_has_no_points_on_vertical_wall():
    rows_px = Sensor((640, 480), mm_per_px=0.1).view(Joint("lap", thickness_mm=4))
    assert len(np.unique(rows_px[np.isfinite(rows_px)].round(6))) == 2
