"""Tests of simulated stripe frames and their ground truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import GROOVE

from weldsight.simulation.laser import Look, shine
from weldsight.simulation.scenes import simulate
from weldsight.simulation.sensor import Sensor


def test_true_rows_are_intensity_centroids():
    expected_rows_px = Sensor((640, 480), mm_per_px=0.08).view(GROOVE)
    look = Look(peak=100, speckle=0, halo=0, unevenness=0)
    intensity = shine(np.random.default_rng(0), expected_rows_px, 480, look).intensity
    centroids_px = np.arange(480) @ intensity / intensity.sum(axis=0)
    assert centroids_px == pytest.approx(expected_rows_px, abs=0.005)


@given(st.integers(0, 10**6), st.integers(64, 400), st.integers(64, 400))
def test_scene_is_reproducible_and_mask_matches_true_points(seed, width, height):
    scene, repeated = (simulate(np.random.default_rng(seed), (width, height)) for _ in range(2))
    assert scene.frame.shape == (height, width)
    assert np.array_equal(scene.frame, repeated.frame)
    covered_columns = np.flatnonzero(scene.compute_coverage().any(axis=0))
    assert np.array_equal(covered_columns, np.unique(scene.points_px[:, 0]))


def test_scene_without_laser_has_no_true_points():
    scene = simulate(np.random.default_rng(0), (320, 240), laser=False, arc=True)
    assert scene.frame.max() > 100
    assert len(scene.points_px) == 0
