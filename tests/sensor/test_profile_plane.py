"""Mappings between the frame, the undistorted image and the laser plane."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RIG

from weldsight.sensor.profile_plane import MetricProfilePlane
from weldsight.sensor.undistortion_lut import UndistortionLut


@given(st.floats(0, 1439), st.floats(0, 1079))
def test_image_point_round_trips_through_laser_plane(x_px, y_px):
    plane, point_px = MetricProfilePlane(RIG, is_vertical=False), complex(x_px, y_px)
    assert plane.map_to_image(plane.map_to_plane(point_px)) == pytest.approx(point_px, abs=1e-6)
    assert plane.project(plane.triangulate(point_px)) == pytest.approx(point_px, abs=1e-6)


@pytest.mark.parametrize("is_vertical", [False, True])
def test_undistortion_lut_matches_opencv_and_round_trips(is_vertical):
    camera = RIG.camera.model_copy(update={"distortion": (-0.9, 0.5, 0.002, -0.001, 0)})
    points_px = np.random.default_rng(0).uniform(0, [1439, 1079], (500, 2))
    axis_order = slice(None, None, -1 if is_vertical else 1)
    lut = UndistortionLut(camera, is_vertical)

    undistorted_px = lut.undistort_points(points_px[:, axis_order].copy()).T
    expected_px = camera.undistort_points(points_px)
    assert undistorted_px[:, axis_order] == pytest.approx(expected_px, abs=0.01)
    distorted_px = [lut.distort_point(complex(*point_px)) for point_px in undistorted_px]
    assert distorted_px == pytest.approx(points_px[:, axis_order] @ [1, 1j], abs=0.001)
