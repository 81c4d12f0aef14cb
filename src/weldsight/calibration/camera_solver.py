"""Camera fits: OpenCV's estimate, refined by bundle adjustment, with its covariance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from weldsight.array_types import Floats, Size
from weldsight.calibration.bundle_adjustment import BundleAdjustment, Observation
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.calibration.parameterization import (
    INTRINSICS_SIZE,
    build_camera,
    unpack_poses,
    unpack_stereo_parameters,
)
from weldsight.calibration.residuals import compute_rms
from weldsight.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class CameraFit:
    """The result of bundle adjustment for one camera or a stereo pair."""

    camera: Camera  # of a pair, the left one
    camera_from_board: Floats  # (views, 4, 4)
    residuals_px: Sequence[Floats]  # (N, 2) for each view; of a pair, the left corners come first
    parameters: Floats  # the intrinsics; of a pair, as `unpack_stereo_parameters` takes them
    covariance: Floats  # of `parameters`
    misprint_mm: float  # RMS displacement of the corners from their nominal positions
    rms_px: float  # reprojection error, corrected for the number of unknowns
    plain_rms_px: float  # reprojection error for an exact board, as OpenCV reports it

    @property
    def distance_mm(self) -> float:
        """The median distance of the board along the optical axis."""
        return float(np.median(self.camera_from_board[:, 2, 3]))

    def build_right_camera(self) -> tuple[Camera, Floats]:
        """Return the right camera of a stereo fit, and the (4, 4) `right_from_left`."""
        _, right, right_from_left = unpack_stereo_parameters(self.parameters, self.camera.size_px)
        focal_sigma_px = math.sqrt(self.covariance[INTRINSICS_SIZE, INTRINSICS_SIZE])
        uncertainties = {"rms_px": self.rms_px, "focal_sigma_px": focal_sigma_px}
        return right.model_copy(update=uncertainties), right_from_left


def fit_camera(detections: Sequence[BoardCorners], size_px: Size) -> CameraFit:
    """Fit one camera. Raise cv2.error or ValueError if `detections` do not determine it."""
    plain_rms_px, intrinsics, poses = _calibrate_with_opencv(detections, size_px)
    observations = [(corners,) for corners in detections]
    solver = BundleAdjustment(observations, size_px, intrinsics, poses, plain_rms_px)
    return _run_solver(solver, plain_rms_px)


def fit_stereo_cameras(
    observations: Sequence[Observation], size_px: Size, fixed_camera: Camera | None = None
) -> CameraFit:
    """Fit a stereo pair to (left, right) observations. It raises the errors of `fit_camera`.

    `fixed_camera` is a left camera to hold constant, or None to estimate it.
    """
    (rms_px, left, poses), (_, right, right_poses) = (
        _calibrate_with_opencv(detections, size_px)
        for detections in zip(*observations, strict=True)
    )
    # Each observation gives an estimate of right_from_left. Start from their translations' medoid.
    estimates = unpack_poses(right_poses) @ np.linalg.inv(unpack_poses(poses))
    rotations = [cv2.Rodrigues(estimate[:3, :3])[0].ravel() for estimate in estimates]
    relative_poses = np.hstack([rotations, estimates[:, :3, 3]])
    distances_mm = np.abs(relative_poses[:, None, 3:] - relative_poses[:, 3:]).sum(axis=(1, 2))
    parameters = np.hstack([left, right, relative_poses[distances_mm.argmin()]])

    initial = BundleAdjustment(
        observations,
        size_px,
        parameters,
        poses,
        rms_px,
        fixed_camera=fixed_camera,
        is_board_exact=True,
    )
    initial.optimize()
    plain_rms_px = compute_rms(np.concatenate(initial.residuals_px))
    solver = BundleAdjustment(
        observations,
        size_px,
        initial.camera_parameters,
        initial.poses,
        plain_rms_px,
        fixed_camera=fixed_camera,
    )
    return _run_solver(solver, plain_rms_px)


def compute_fixed_camera_rms_px(detections: Sequence[BoardCorners], camera: Camera) -> float:
    """Return the RMS reprojection error with `camera` fixed and the board's shape free."""
    solutions = [
        cv2.solvePnP(corners.points_mm, corners.points_px, *camera.intrinsics)
        for corners in detections
    ]
    solver = BundleAdjustment(
        observations=[(corners,) for corners in detections],
        size_px=camera.size_px,
        # Of a fixed camera only fx is used, to scale the priors.
        camera_parameters=np.pad([camera.matrix[0][0]], (0, INTRINSICS_SIZE - 1)),
        poses=np.array([np.ravel(solution[1:]) for solution in solutions]),
        rms_px=1.0,
        fixed_camera=camera,
    )
    solver.optimize()
    return math.sqrt(2 * solver.noise_variance_px2)


def estimate_initial_camera(
    detections: Sequence[BoardCorners], size_px: Size
) -> tuple[Camera, Floats]:
    """Return OpenCV's estimate of one camera, and of the (views, 4, 4) `camera_from_board`."""
    _, intrinsics, poses = _calibrate_with_opencv(detections, size_px)
    return build_camera(intrinsics, size_px), unpack_poses(poses)


def _run_solver(solver: BundleAdjustment, plain_rms_px: float) -> CameraFit:
    solver.optimize()
    if not solver.noise_variance_px2 < 2 * plain_rms_px**2 + 1e-4:
        raise ValueError("bundle adjustment diverged")
    parameters = solver.camera_parameters
    # The posterior covariance is too small on real images, and the jackknife's too large with few
    # views, so their mean is used.
    posterior = solver.covariance[: len(parameters), : len(parameters)]
    covariance = (posterior + solver.compute_jackknife_covariance()) / 2
    rms_px = math.sqrt(2 * solver.noise_variance_px2)
    camera = solver.fixed_camera or build_camera(
        parameters, solver.size_px, rms_px=rms_px, focal_sigma_px=math.sqrt(covariance[0, 0])
    )
    return CameraFit(
        camera=camera,
        camera_from_board=unpack_poses(solver.poses),
        residuals_px=solver.residuals_px,
        parameters=parameters,
        covariance=covariance,
        misprint_mm=compute_rms(solver.compute_deformation_mm()),
        rms_px=rms_px,
        plain_rms_px=plain_rms_px,
    )


def _calibrate_with_opencv(
    detections: Sequence[BoardCorners], size_px: Size
) -> tuple[float, Floats, Floats]:
    """Return the RMS reprojection error, the (9,) intrinsics and the (views, 6) pose vectors."""
    rms_px, matrix, distortion, rotations, translations = cv2.calibrateCamera(
        [corners.points_mm.astype(np.float32) for corners in detections],
        [corners.points_px.astype(np.float32) for corners in detections],
        size_px,
        np.eye(3),
        np.zeros(5),
    )
    fx_fy_cx_cy = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    intrinsics = np.concatenate([fx_fy_cx_cy, distortion.ravel()], dtype=float)
    poses = np.hstack([rotations, translations], dtype=float).reshape(-1, 6)
    return rms_px, intrinsics, poses
