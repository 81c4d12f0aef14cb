"""The solver for `tool_from_camera`.

The board is stationary, so the solver minimizes the scatter of its corners in the robot's base
frame over all views.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from weldsight.array_types import Floats
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.target import CalibrationTarget
from weldsight.geometry.hand_eye_error import HandEyeErrorModel
from weldsight.geometry.transforms import (
    build_transform,
    compute_nearest_rotation,
    compute_rotation_angle_deg,
    transform_points,
)

ITERATION_COUNT = 6


@dataclass(frozen=True, eq=False)
class HandEyeFit:
    """The result of `fit_hand_eye`."""

    tool_from_camera: Floats  # (4, 4)
    residuals_mm: Floats  # (views, corners, 3) from each corner's mean position in the base frame
    held_out_residuals_mm: Floats  # the same, with each view left out of the fit
    covariance: Floats  # (6, 6), as in `HandEyeErrorModel`

    @property
    def view_scatter_mm(self) -> Floats:
        """The (views,) RMS residual of each view."""
        return np.asarray(np.sqrt((self.residuals_mm**2).sum(axis=2).mean(axis=1)))

    @property
    def scatter_mm(self) -> float:
        """The RMS residual of all corners."""
        return compute_rms(self.residuals_mm)

    @property
    def accuracy_mm(self) -> float:
        """The RMS residual of a view that is left out of the fit."""
        return compute_rms(self.held_out_residuals_mm)

    @property
    def view_influence_mm(self) -> Floats:
        """The (views,) root of the decrease in the summed squared scatter without each view."""
        products_mm2 = (self.residuals_mm * self.held_out_residuals_mm).sum(axis=2).mean(axis=1)
        return np.asarray(np.sqrt(np.abs(products_mm2)))

    @property
    def pose_sigma_mm(self) -> float:
        """`scatter_mm`, corrected for the number of fitted parameters."""
        # A view has 6 degrees of freedom; the fit takes 6 each for the camera's and board's poses.
        view_count = len(self.residuals_mm)
        return self.scatter_mm * math.sqrt(view_count / (view_count - 2))

    @property
    def mount_sigma_mm(self) -> float:
        """The radial sigma of the camera's position on the tool."""
        return float(np.sqrt(np.trace(self.covariance[3:, 3:])))

    def build_error_model(self) -> HandEyeErrorModel:
        """Return the uncertainty in the form that the rig stores."""
        return HandEyeErrorModel(
            covariance=self.covariance.tolist(), pose_sigma_mm=self.pose_sigma_mm
        )


def fit_hand_eye(
    base_from_tool: Floats, camera_from_board: Floats, board: CalibrationTarget
) -> HandEyeFit:
    """Fit `tool_from_camera` to (views, 4, 4) robot poses and board poses by Gauss-Newton."""
    camera_from_board = _resolve_board_symmetry(base_from_tool, camera_from_board, board)
    corners_mm = transform_points(camera_from_board, board.compute_corners_mm())
    view_count = len(corners_mm)
    rotation, translation_mm = _estimate_rotation(base_from_tool, camera_from_board), np.zeros(3)
    for _ in range(ITERATION_COUNT):
        tool_from_camera = build_transform(rotation, translation_mm)
        residuals_mm = _subtract_mean(
            transform_points(base_from_tool @ tool_from_camera, corners_mm)
        )
        flat_residuals_mm = residuals_mm.reshape(view_count, -1)
        jacobians = _compute_jacobians(base_from_tool, corners_mm @ rotation.T)
        hessians, gradients = jacobians.mT @ jacobians, np.vecmat(flat_residuals_mm, jacobians)
        step = -np.linalg.pinv(hessians.sum(axis=0)) @ gradients.sum(axis=0)
        rotation = Rotation.from_rotvec(step[:3]).as_matrix() @ rotation
        translation_mm = translation_mm + step[3:]

    # Linearized jackknife: the solution's change without each view, and that view's residuals.
    gain = view_count / (view_count - 1)  # A view also contributes to the mean that is subtracted.
    changes = np.matvec(np.linalg.pinv(hessians.sum(axis=0) - gain * hessians), gain * gradients)
    held_out_mm = gain * (flat_residuals_mm + np.matvec(jacobians, changes))
    camera_frame_changes = (_subtract_mean(changes).reshape(-1, 2, 3) @ rotation).reshape(-1, 6)
    return HandEyeFit(
        tool_from_camera=tool_from_camera,
        residuals_mm=residuals_mm,
        held_out_residuals_mm=held_out_mm.reshape(residuals_mm.shape),
        covariance=camera_frame_changes.T @ camera_frame_changes / gain,
    )


def estimate_board_scale(
    base_from_tool: Floats, camera_from_board: Floats, board: CalibrationTarget
) -> float:
    """Return the square size that the robot's motion implies, divided by `board.square_mm`."""
    camera_from_board = _resolve_board_symmetry(base_from_tool, camera_from_board, board)
    tool_rotations = base_from_tool[:, :3, :3]
    rotation = _estimate_rotation(base_from_tool, camera_from_board)
    camera_to_board_mm = tool_rotations @ rotation @ camera_from_board[:, :3, 3:]
    # The unknowns are the scale, the camera's position on the tool and the board's in the base.
    negative_identities = np.broadcast_to(-np.eye(3), tool_rotations.shape)
    design = np.concatenate([camera_to_board_mm, tool_rotations, negative_identities], axis=2)
    return float(np.linalg.lstsq(design.reshape(-1, 7), -base_from_tool[:, :3, 3].ravel())[0][0])


def _subtract_mean(per_view: Floats) -> Floats:
    return np.asarray(per_view - per_view.mean(axis=0))


def _compute_jacobians(base_from_tool: Floats, rotated_corners_mm: Floats) -> Floats:
    """Return the residuals' (views, 3 * corners, 6) Jacobians by the camera's pose on the tool."""
    rotation_part = np.cross(np.eye(3), rotated_corners_mm[..., None, :]).mT
    translation_part = np.broadcast_to(np.eye(3), rotation_part.shape)
    in_tool_frame = np.concatenate([rotation_part, translation_part], axis=3)
    in_base_frame = base_from_tool[:, None, :3, :3] @ in_tool_frame
    return _subtract_mean(in_base_frame).reshape(len(rotated_corners_mm), -1, 6)


def _estimate_rotation(base_from_tool: Floats, camera_from_board: Floats) -> Floats:
    """Return the rotation X for which `R_tool @ X @ R_board` varies least over the views.

    The sum of those products is linear in X, and has the largest norm when all are equal.
    """
    tool_rotations, board_rotations = base_from_tool[:, :3, :3], camera_from_board[:, :3, :3]
    sum_operator = np.einsum("nab,ncd->adbc", tool_rotations, board_rotations).reshape(9, 9)
    estimate = np.linalg.svd(sum_operator)[2][0].reshape(3, 3)
    return compute_nearest_rotation(estimate * np.copysign(1, np.linalg.det(estimate)))


def _resolve_board_symmetry(
    base_from_tool: Floats, camera_from_board: Floats, board: CalibrationTarget
) -> Floats:
    """Return `camera_from_board` with a consistent choice among a chessboard's symmetric poses.

    The angle between two views is the same for the tool and for the camera. Views are resolved
    one by one, starting with those that are nearest to the resolved ones.
    """
    if board.charuco:
        return camera_from_board
    angles_deg = np.arange(0, 360, 90 if board.columns == board.rows else 180)
    symmetries = Rotation.from_euler("z", angles_deg[:, None], degrees=True).as_matrix()
    candidates = camera_from_board[:, None] @ build_transform(symmetries, np.zeros(3))
    tool_rotations, selected = base_from_tool[:, :3, :3], candidates[:, 0].copy()
    tool_angles_deg = compute_rotation_angle_deg(tool_rotations[:, None].mT @ tool_rotations)
    resolved = [int(tool_angles_deg.sum(axis=1).argmin())]
    while len(resolved) < len(tool_rotations):
        distances_deg = tool_angles_deg[resolved].min(axis=0)
        distances_deg[resolved] = np.inf
        index = int(distances_deg.argmin())
        camera_angles_deg = compute_rotation_angle_deg(
            candidates[index][:, None, :3, :3] @ selected[resolved, :3, :3].mT
        )
        errors_deg = np.abs(camera_angles_deg - tool_angles_deg[index, resolved]).sum(axis=1)
        selected[index] = candidates[index, errors_deg.argmin()]
        resolved.append(index)
    return selected
