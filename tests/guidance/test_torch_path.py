"""The torch path, from seam points with exact ground truth."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from weldsight.geometry.transforms import compute_rotation_angle_deg, normalize_vectors
from weldsight.guidance.torch_path import SeamSegment, compute_torch_path

UP = np.array([0.0, 0, 1])
TORCH_ALONG_X = np.diag([1.0, -1, -1])


def compute_path(points_mm, travel_mm, normals=UP, systematic_sigma_mm=0.0):
    count = len(points_mm)
    sigmas_mm, normals = np.full(count, 0.02), np.broadcast_to(normals, (count, 3))
    total_mm = np.hypot(sigmas_mm, systematic_sigma_mm)
    segment = SeamSegment(np.arange(count), points_mm, normals, travel_mm, sigmas_mm, total_mm)
    return compute_torch_path(segment)


def make_line(travel_mm, noise_mm, seed=0):
    noise = np.random.default_rng(seed).normal(0, noise_mm, (len(travel_mm), 2))
    return np.c_[travel_mm, noise]


def compute_errors_deg(path):
    return compute_rotation_angle_deg(TORCH_ALONG_X @ path.base_from_torch[:, :3, :3])


def test_orientation_error_at_ends_of_short_path_is_comparable_to_center():
    travel_mm, rng = np.arange(0, 17, 1.3), np.random.default_rng(0)
    errors_deg = []
    for seed in range(20):
        normals = normalize_vectors(UP + rng.normal(0, 0.03, (len(travel_mm), 3)))
        path = compute_path(make_line(travel_mm, 0.15, seed), travel_mm, normals)
        errors_deg.append(compute_errors_deg(path)[[0, 6, -1]])
    first, center, last = np.sqrt(np.mean(np.square(errors_deg), axis=0))
    assert max(first, last) < 2 * center < 3


@pytest.mark.parametrize("indices", [[-2, -1], [0, 1, 2], [20, 21], [0, 30, -1]])
@pytest.mark.parametrize("offset_mm", [(0, 1, 0), (0, 0.5, -3)])
def test_outliers_are_excluded_and_do_not_tilt_the_path(indices, offset_mm):
    travel_mm = np.arange(0, 60, 1.3)
    points_mm = make_line(travel_mm, 0.05)
    points_mm[indices] += offset_mm
    path = compute_path(points_mm, travel_mm, systematic_sigma_mm=2)
    assert np.array_equal(path.segment.frame_names, np.delete(np.arange(len(travel_mm)), indices))
    assert compute_errors_deg(path).max() < 1.5
    assert np.abs(path.base_from_torch[:, 1:3, 3]).max() < 0.1
    assert path.segment.total_sigmas_mm.min() > 2


@pytest.mark.parametrize("offset_mm", [0.1, 0.2, 0.4])
def test_small_outlier_at_end_of_precise_points_does_not_tilt_the_path(offset_mm):
    travel_mm = np.arange(0, 30, 0.8)
    points_mm = make_line(travel_mm, 0.003)
    points_mm[-1, 2] += offset_mm
    assert compute_errors_deg(compute_path(points_mm, travel_mm)).max() < 1.5


@pytest.mark.parametrize("corner_mm", [30.2, 52.2])
@pytest.mark.parametrize("angle_deg", [20, 90])
def test_corner_stays_sharp(corner_mm, angle_deg):
    travel_mm = np.arange(0, 60, 0.4)
    leg_direction = Rotation.from_euler("z", angle_deg, degrees=True).apply([1, 0, 0])
    expected_mm = np.outer(travel_mm.clip(0, corner_mm), [1, 0, 0])
    expected_mm += np.outer((travel_mm - corner_mm).clip(0), leg_direction)
    noise_mm = np.random.default_rng(0).normal(0, 0.02, expected_mm.shape)
    poses = compute_path(expected_mm + noise_mm, travel_mm).base_from_torch
    assert np.linalg.norm(poses[:, :3, 3] - expected_mm, axis=1).max() < 0.25
    assert poses[-1, :3, 0] == pytest.approx(leg_direction, abs=0.02)
    assert np.abs(poses[:, :3, 2] + UP).max() < 0.02


@pytest.mark.parametrize("elevation_deg", [0, 45])
def test_torch_runs_along_a_circle_and_points_into_the_joint(elevation_deg):
    rng, angles = np.random.default_rng(0), np.linspace(0, 5, 300)
    radial, elevation = np.c_[np.cos(angles), np.sin(angles), 0 * angles], np.radians(elevation_deg)
    normals = np.cos(elevation) * radial + np.sin(elevation) * UP
    path = compute_path(40 * radial + rng.normal(0, 0.03, (300, 3)), 40 * angles, normals)
    poses = path.base_from_torch
    assert np.abs(np.linalg.norm(poses[:, :2, 3], axis=1) - 40)[10:-10].max() < 0.03
    assert np.abs(poses[:, :3, 2] + normals).max() < 0.03
    assert np.abs(poses[:, :3, 0] - np.cross(UP, radial)).max() < 0.03
    assert path.distances_mm[-1] == pytest.approx(200, rel=0.002)


def test_curvature_is_preserved_across_a_dropout():
    x_mm = np.r_[0:40:0.5, 55, 70:100:0.5]
    points_mm = np.c_[x_mm, (x_mm - 50) ** 2 / 200, 0 * x_mm]
    actual_mm = compute_path(points_mm, x_mm).base_from_torch[:, :3, 3]
    assert actual_mm == pytest.approx(points_mm, abs=0.02)


def test_dwell_at_the_ends_adds_no_length_or_tilt():
    travel_mm = np.r_[np.zeros(200), 0:40:0.5, np.full(200, 40)]
    path = compute_path(make_line(travel_mm, 0.15), travel_mm)
    assert path.distances_mm[-1] == pytest.approx(40, abs=0.3)
    assert compute_errors_deg(path).max() < 2


def test_stationary_robot_gives_no_path_even_if_points_drift():
    assert compute_path(make_line(np.linspace(0, 9, 50), 0.03), np.zeros(50)) is None


@pytest.mark.parametrize("noise_mm", [0, 0.02])
def test_reversing_scan_keeps_the_torch_upright(noise_mm):
    travel_mm = np.r_[0:30:1.0, 30:-1:-1.0]
    poses = compute_path(make_line(travel_mm, noise_mm), travel_mm).base_from_torch
    assert poses[[0, -1], 0, 0] == pytest.approx([1, -1], abs=0.001)
    assert np.abs(poses[:, :3, 2] + UP).max() < 0.03


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 40), st.sampled_from([0, 0.1, 5]))
def test_any_points_give_rigid_poses_or_no_path(seed, count, noise_mm):
    rng = np.random.default_rng(seed)
    travel_mm = rng.choice([0, 0.5, 1, 8, -1], count).cumsum()
    rotation = Rotation.random(rng=rng)
    points_mm = rotation.apply(make_line(travel_mm, noise_mm, seed))
    if path := compute_path(points_mm, travel_mm, rotation.apply(UP)):
        rotations = path.base_from_torch[:, :3, :3]
        assert np.isfinite(path.base_from_torch).all()
        assert np.abs(rotations @ rotations.mT - np.eye(3)).max() < 1e-6
        assert np.linalg.det(rotations).min() > 0
