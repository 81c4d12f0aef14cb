import numpy as np
import pytest
from boards import CAMERA, PLANE
from hypothesis import given
from hypothesis import strategies as st

from weldsight.geometry.plane import fit_plane


@given(st.floats(0, 639), st.floats(0, 479))
def test_pixel_round_trips_through_laser_plane(x_px, y_px):
    point_mm = PLANE.intersect_rays(CAMERA.unproject_points(np.array([(x_px, y_px)])))
    assert point_mm @ PLANE.normal == pytest.approx(PLANE.distance_mm)
    assert CAMERA.project_points(point_mm)[0] == pytest.approx((x_px, y_px), abs=2e-3)


def test_diverging_and_parallel_rays_give_nan():
    assert np.isnan(PLANE.intersect_rays(np.array([(0, -0.9, 1.0), (1, 0, 0.0)]))).all()


def test_fitted_normal_points_away_from_camera():
    points_mm = PLANE.intersect_rays(CAMERA.unproject_points(CAMERA.build_grid_px()))
    normal, distance_mm = fit_plane(points_mm)
    assert (*normal, distance_mm) == pytest.approx((*PLANE.normal, PLANE.distance_mm), abs=1e-9)
