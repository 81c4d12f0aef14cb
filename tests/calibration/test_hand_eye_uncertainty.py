import numpy as np
import pytest
from boards import CHESSBOARD, TOOL_FROM_CAMERA, build_pose, compute_tool_poses, sample_board_poses

from weldsight import Rig
from weldsight.calibration.hand_eye_solver import fit_hand_eye
from weldsight.calibration.residuals import compute_rms
from weldsight.geometry.hand_eye_error import HandEyeErrorModel
from weldsight.geometry.transforms import transform_points

POINTS_MM = np.array([(0, 0, 290), (90, -60, 250), (-200, 150, 900)], float)


def sample_pose_error(rng):
    return build_pose(rng.normal(0, 0.03, 3), rng.normal(0, 0.2, 3))


def compute_sigma_ratios(view_count, tilt_deg, trial_count):
    """Return the true RMS error in the base frame over the reported sigma, at each of POINTS_MM."""
    rng, errors_mm, sigmas_mm = np.random.default_rng(0), [], []
    expected_mm = transform_points(TOOL_FROM_CAMERA, POINTS_MM)
    for _ in range(trial_count):
        camera_from_board = sample_board_poses(rng, view_count, tilt_deg, tilt_deg)
        pose_errors = [sample_pose_error(rng) for _ in range(view_count)]
        noisy_poses = compute_tool_poses(camera_from_board) @ pose_errors
        fit = fit_hand_eye(noisy_poses, camera_from_board, CHESSBOARD)
        rig = Rig(hand_eye_error_model=fit.build_error_model())
        actual_mm = transform_points(sample_pose_error(rng) @ fit.tool_from_camera, POINTS_MM)
        errors_mm.append(np.linalg.norm(actual_mm - expected_mm, axis=1))
        sigmas_mm.append([rig.compute_hand_eye_sigma_mm(point_mm) for point_mm in POINTS_MM])
    return np.linalg.norm(errors_mm, axis=0) / np.linalg.norm(sigmas_mm, axis=0)


@pytest.mark.parametrize(("view_count", "tilt_deg"), [(16, 28), (10, 10)])
def test_sigma_matches_monte_carlo_error(view_count, tilt_deg):
    # 60 trials estimate an RMS to about 7%, and the jackknife overestimates with few views.
    assert compute_sigma_ratios(view_count, tilt_deg, 60)[:2] == pytest.approx(0.95, abs=0.22)


def test_sigma_propagates_correlated_rotation_and_translation():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(50, 6)) @ rng.normal(size=(6, 6)) * ([1e-3] * 3 + [0.3] * 3)
    covariance = samples.T @ samples / len(samples)
    model = HandEyeErrorModel(covariance=covariance.tolist(), pose_sigma_mm=0.4)
    for point_mm in POINTS_MM:
        displacements_mm = np.cross(samples[:, :3], point_mm) + samples[:, 3:]
        expected_mm = np.hypot(compute_rms(displacements_mm), 0.4)
        assert model.compute_sigma_mm(point_mm) == pytest.approx(expected_mm)


@pytest.mark.filterwarnings("error")
def test_error_model_round_trips_through_rig_file(tmp_path):
    rig = Rig(hand_eye_error_model={"covariance": np.eye(6).tolist(), "pose_sigma_mm": 1})
    assert rig.compute_hand_eye_sigma_mm(np.zeros(3)) == 2
    rig.with_parts().save(tmp_path / "rig.json")
    assert Rig.load(tmp_path / "rig.json").hand_eye_error_model == rig.hand_eye_error_model


def test_sigma_is_zero_without_error_model():
    assert Rig().compute_hand_eye_sigma_mm(POINTS_MM[0]) == 0


def test_indefinite_covariance_is_rejected():
    with pytest.raises(ValueError, match="positive semidefinite"):
        HandEyeErrorModel(covariance=(-np.eye(6)).tolist(), pose_sigma_mm=0)
