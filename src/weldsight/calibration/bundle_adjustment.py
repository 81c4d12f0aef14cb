"""Bundle adjustment of one or two cameras, the board's poses and the board's deformation.

Estimating the board's corners follows Strobl and Hirzinger (2011). Here, each corner has a Gaussian
prior around its nominal position, whose variance is estimated from the data (MacKay 1992). That
makes the fit work with few views, and with partial ones.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Floats, Size
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.calibration.parameterization import INTRINSICS_SIZE, POSE_SIZE, build_camera_matrix
from weldsight.calibration.residuals import compute_rms
from weldsight.geometry.camera import Camera

WARP_MODE_COUNT = 5  # Of the whole board: a stretch, a shear and three bends.
WARP_PRIOR_SIGMA = 0.002  # As a fraction of the board's half side; empirical.
CORNER_PRIOR_SIGMA = 1e-3  # Initial value, as a fraction of a square's side; empirical.
MAX_FREE_CORNER_COUNT = 300  # The run time is cubic in the number of corners with an own offset.
# Prior sigmas of the displacement that k2 and k3 cause at the frame's corner, as fractions of its
# half diagonal; empirical. Without them, both diverge where no board was observed.
K2_PRIOR_SIGMA = 0.1
K3_PRIOR_SIGMA = 0.03
MIN_NOISE_VARIANCE_PX2 = 1e-8  # Keeps the weights finite on noise-free data.
MAX_FULL_WEIGHT_ERROR_RATIO = 1.5  # Of a stereo pair's error to the median error; empirical.
ITERATION_COUNT = 8
MAX_JACKKNIFE_GROUP_COUNT = 10

Observation = Sequence[BoardCorners]  # One pose of the board, as each camera detected it.


class _NormalEquations(NamedTuple):
    """The Schur complement after eliminating the poses, whose size is independent of the views."""

    hessian: Floats  # (parameters, parameters), in the Gauss-Newton approximation
    gradient: Floats  # (parameters,)
    pose_steps: Floats  # (observations, 6) with all other parameters fixed
    pose_jacobians: Floats  # (observations, 6, parameters) for back-substitution
    residuals_px: Sequence[Floats]


class BundleAdjustment:
    """A Gauss-Newton solver for the cameras and the board.

    `parameters` holds the camera parameters, the warp coefficients and each corner's offset.

    Args:
        observations: The detected corners for each pose of the board.
        size_px: The frame's width and height.
        camera_parameters: The initial intrinsics of each camera, followed for a stereo pair by
            the pose vector of `right_from_left`.
        poses: The initial (observations, 6) pose vectors of the board in the left camera's frame.
        rms_px: The initial reprojection error.
        fixed_camera: A left camera to hold constant, or None to estimate it.
        is_board_exact: Whether to hold the corners at their nominal positions.
    """

    def __init__(
        self,
        observations: Sequence[Observation],
        size_px: Size,
        camera_parameters: Floats,
        poses: Floats,
        rms_px: float,
        *,
        fixed_camera: Camera | None = None,
        is_board_exact: bool = False,
    ) -> None:
        board = observations[0][0].board
        self.observations = observations
        self.size_px = size_px
        self.poses = poses
        self.fixed_camera = fixed_camera
        self.noise_variance_px2 = rms_px**2 / 2 + MIN_NOISE_VARIANCE_PX2  # of one coordinate
        self._weights = np.ones(len(observations))

        self._nominal_mm = board.compute_corners_mm()
        self._warp_modes = _build_warp_modes(self._nominal_mm)
        if is_board_exact:
            self._warp_modes = np.zeros_like(self._warp_modes)
        has_free_corners = len(self._nominal_mm) <= MAX_FREE_CORNER_COUNT and not is_board_exact
        self._offset_size = 3 if has_free_corners else 0  # parameters per corner
        self._warp_start = len(camera_parameters)
        self._offset_start = self._warp_start + WARP_MODE_COUNT
        board_size = WARP_MODE_COUNT + self._offset_size * len(self._nominal_mm)
        self.parameters = np.pad(camera_parameters, (0, board_size))

        self._prior_precisions = np.zeros(len(self.parameters))  # All priors have a mean of 0.
        for start in INTRINSICS_SIZE * np.arange(len(observations[0])):
            radius = np.hypot(*size_px) / 2 / camera_parameters[start]
            self._prior_precisions[start + 5] = (radius**4 / K2_PRIOR_SIGMA) ** 2
            self._prior_precisions[start + 8] = (radius**6 / K3_PRIOR_SIGMA) ** 2
        self._prior_precisions[self._warp_start : self._offset_start] = WARP_PRIOR_SIGMA**-2
        self._prior_precisions[self._offset_start :] = (CORNER_PRIOR_SIGMA * board.square_mm) ** -2
        self._update_equations()

    @property
    def camera_parameters(self) -> Floats:
        """The current estimate of the constructor's `camera_parameters`."""
        return self.parameters[: self._warp_start]

    @property
    def residuals_px(self) -> Sequence[Floats]:
        """The (N, 2) reprojection residuals of each observation, the left camera's first."""
        return self._equations.residuals_px

    def compute_deformation_mm(self) -> Floats:
        """Return the (N, 3) displacements of the corners from their nominal positions."""
        coefficients, offsets_mm = np.split(self.parameters[self._warp_start :], [WARP_MODE_COUNT])
        warp_mm = self._warp_modes @ coefficients
        return np.asarray(warp_mm + offsets_mm.reshape(-1, 3) if self._offset_size else warp_mm)

    def optimize(self) -> None:
        """Run the iterations. Afterwards, `covariance` is the posterior one of `parameters`."""
        for _ in range(ITERATION_COUNT):
            self._update_parameters()
            if len(self.observations[0]) > 1:
                self._update_weights()
            self._update_equations()
            self._update_variances()

    def compute_jackknife_covariance(self) -> Floats:
        """Return the jackknife covariance of `camera_parameters`, leaving out groups of views.

        Unlike `covariance`, it includes errors that all corners of a view share.
        """
        count, steps = len(self.observations), []
        for group in np.array_split(np.arange(count), min(count, MAX_JACKKNIFE_GROUP_COUNT)):
            omitted = self._build_equations(group)
            hessian = (self._equations.hessian - omitted.hessian) / self.noise_variance_px2
            step = np.linalg.solve(
                hessian + np.diag(self._prior_precisions),
                omitted.gradient / self.noise_variance_px2,
            )
            steps.append(step[: self._warp_start])
        return np.asarray(np.cov(np.transpose(steps), ddof=0) * (len(steps) - 1))

    def _update_parameters(self) -> None:
        """Take one Gauss-Newton step."""
        hessian, gradient, pose_steps, pose_jacobians, _ = self._equations
        variance, precisions = self.noise_variance_px2, self._prior_precisions
        self.covariance = np.linalg.inv(hessian / variance + np.diag(precisions))
        step = self.covariance @ (gradient / variance + precisions * self.parameters)
        self.parameters -= step
        self.poses = self.poses - pose_steps + pose_jacobians @ step

    def _update_weights(self) -> None:
        """Down-weight stereo pairs with large errors: a handheld board moves between exposures."""
        errors_px = np.array([compute_rms(residuals) for residuals in self.residuals_px]) + 1e-6
        max_error_px = MAX_FULL_WEIGHT_ERROR_RATIO * np.median(errors_px)
        self._weights = np.minimum(1, max_error_px / errors_px) ** 2

    def _update_variances(self) -> None:
        """Re-estimate the noise and the corners' priors by MacKay's evidence approximation."""
        # From 0 for a parameter that its prior determines to 1 for one that the data determine.
        effective_counts = 1 - self._prior_precisions * self.covariance.diagonal()
        residuals_px = np.concatenate(self.residuals_px)
        degrees_of_freedom = residuals_px.size - effective_counts.sum() - self.poses.size
        self.noise_variance_px2 = (
            np.sum(residuals_px**2) / degrees_of_freedom + MIN_NOISE_VARIANCE_PX2
        )
        for axis in range(self._offset_size):
            offsets = slice(self._offset_start + axis, None, 3)
            count = effective_counts[offsets].sum()
            squared_sum_mm2 = np.sum(self.parameters[offsets] ** 2)
            self._prior_precisions[offsets] = (count + 1e-3) / (squared_sum_mm2 + 1e-12)

    def _update_equations(self) -> None:
        self._equations = self._build_equations(range(len(self.observations)))
        if self.fixed_camera:  # No residual depends on the left intrinsics, but each needs a pivot.
            self._equations.hessian[:INTRINSICS_SIZE, :INTRINSICS_SIZE] = np.eye(INTRINSICS_SIZE)

    def _build_equations(self, indices: Iterable[int]) -> _NormalEquations:
        """Linearize the observations at `indices`, and eliminate their poses."""
        # The unknowns are one observation's pose, then `parameters`. All residuals depend on the
        # first `dense_size` of them. The last column of `system` is the gradient.
        size, dense_size = POSE_SIZE + len(self.parameters), POSE_SIZE + self._offset_start
        system = np.zeros((size, size + 1))
        pose_rows, residuals_px = [], []
        board_mm = self._nominal_mm + self.compute_deformation_mm()
        for index in indices:
            camera_residuals_px, weight = [], self._weights[index]
            for camera_index, corners in enumerate(self.observations[index]):
                points_px, jacobian, corner_jacobian = self._project_corners(
                    board_mm[corners.ids], index, camera_index
                )
                errors_px = points_px - corners.points_px
                camera_residuals_px.append(errors_px)
                jacobian = np.dstack([jacobian, corner_jacobian @ self._warp_modes[corners.ids]])
                flat_jacobian = jacobian.reshape(-1, dense_size)
                system[:dense_size, :dense_size] += weight * flat_jacobian.T @ flat_jacobian
                system[:dense_size, -1] += weight * errors_px.ravel() @ flat_jacobian

                offset_jacobian = corner_jacobian[..., : self._offset_size]
                rows = dense_size + 3 * corners.ids[:, None] + np.arange(self._offset_size)
                cross_terms = weight * offset_jacobian.mT @ jacobian
                system[rows, :dense_size] += cross_terms
                system[:dense_size, rows] += cross_terms.transpose(2, 0, 1)
                system[rows[..., None], rows[:, None]] += (
                    weight * offset_jacobian.mT @ offset_jacobian
                )
                system[rows, -1] += weight * np.vecmat(errors_px, offset_jacobian)
            residuals_px.append(np.concatenate(camera_residuals_px))
            pose_rows.append(system[:POSE_SIZE].copy())
            system[:POSE_SIZE] = 0

        pose_blocks, coupling = np.split(np.array(pose_rows), [POSE_SIZE], axis=2)
        solutions = np.linalg.solve(pose_blocks, coupling)
        correction = np.concatenate(coupling)[:, :-1].T @ np.concatenate(solutions)
        reduced = system[POSE_SIZE:, POSE_SIZE:] - correction
        return _NormalEquations(
            hessian=reduced[:, :-1],
            gradient=reduced[:, -1],
            pose_steps=solutions[..., -1],
            pose_jacobians=solutions[..., :-1],
            residuals_px=residuals_px,
        )

    def _project_corners(
        self, points_mm: Floats, observation_index: int, camera_index: int
    ) -> tuple[Floats, Floats, Floats]:
        """Return the (N, 2) projections of (N, 3) corners, and two Jacobians.

        The first is with respect to the pose and the camera parameters. The second is (N, 2, 3),
        with respect to each corner's own position.
        """
        is_right = camera_index == 1
        intrinsics_start = camera_index * INTRINSICS_SIZE
        rotation, translation = self.poses[observation_index].reshape(2, 3)
        # The Jacobian of the board's pose in this camera's frame.
        pose_jacobian = np.eye(POSE_SIZE, POSE_SIZE + self._warp_start)
        if is_right:
            right_from_left = self.camera_parameters[-POSE_SIZE:].reshape(2, 3)
            rotation, translation, *blocks = cv2.composeRT(rotation, translation, *right_from_left)
            pose_jacobian[:, :POSE_SIZE], pose_jacobian[:, -POSE_SIZE:] = np.hsplit(
                np.block([blocks[:4], blocks[4:]]), 2
            )
        fixed_camera = None if is_right else self.fixed_camera
        if fixed_camera:
            matrix, distortion = fixed_camera.intrinsics
        else:
            intrinsics = self.parameters[intrinsics_start:][:INTRINSICS_SIZE]
            matrix, distortion = build_camera_matrix(intrinsics), intrinsics[4:]
        points_px, derivatives = cv2.projectPoints(
            points_mm, rotation, translation, matrix, distortion
        )
        # OpenCV's columns are the pose, then the intrinsics.
        local_jacobian = np.asarray(derivatives, float).reshape(len(points_mm), 2, -1)
        jacobian = local_jacobian[..., :POSE_SIZE] @ pose_jacobian
        if not fixed_camera:
            start = POSE_SIZE + intrinsics_start
            jacobian[..., start : start + INTRINSICS_SIZE] = local_jacobian[..., POSE_SIZE:]
        # A corner's offset moves its projection as a translation of the whole board would.
        corner_jacobian = local_jacobian[..., 3:POSE_SIZE] @ cv2.Rodrigues(rotation)[0]
        return np.asarray(points_px, float)[:, 0], jacobian, corner_jacobian


def _build_warp_modes(nominal_mm: Floats) -> Floats:
    """Return the (N, 3, WARP_MODE_COUNT) displacement of each corner per unit of each mode."""
    half_side_mm = np.abs(nominal_mm).max()
    x, y, zero = nominal_mm.T / half_side_mm
    stretch, shear = (x, -y, zero), (y, x, zero)
    bends = [(zero, zero, z) for z in (x * x, x * y, y * y)]
    modes = np.array([stretch, shear, *bends]).T
    return np.asarray(half_side_mm * (modes - modes.mean(axis=0)))
