"""A consistency check between the rig's camera and a later step's images of the board."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.calibration.camera_solver import (
    CameraFit,
    compute_fixed_camera_rms_px,
    estimate_initial_camera,
    fit_camera,
)
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.calibration.observations import BoardView, estimate_board_pose
from weldsight.calibration.residuals import compute_rms
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.sensor.rig import Rig


class _ErrorLimit(NamedTuple):
    """A limit on the rig's reprojection error, relative to a camera fitted to the views."""

    factor: float
    margin_px: float

    def is_exceeded(self, error_px: float, best_error_px: float) -> bool:
        return not error_px <= self.factor * best_error_px + self.margin_px


MIN_VIEW_COUNT = 3  # The minimum that determines a camera.
MAX_VIEW_COUNT = 12  # Bounds the run time.
SCREENING_LIMIT = _ErrorLimit(1.2, 0.02)  # Below it, the slower comparison is skipped; empirical.
# With the board's shape free. On recorded boards, calibrations of the same camera from other days
# add up to 0.08 px.
REJECTION_LIMIT = _ErrorLimit(1.5, 0.1)
MAX_FOCAL_ERROR = 0.01  # Relative; equal to the camera step's limit on its own uncertainty.
MAX_CENTER_ERROR = 0.015  # Of the frame's longer side; recorded calibrations differ by 0.002.
MAX_DISTORTION_ERROR = 0.0005  # Of the same side, RMS at the corners; empirical.
MAX_SIGMAS = 4.0  # A smaller difference is not significant.
OUTLIER_VIEW_RATIO = 3.0  # Of the median view's error; such a view is blurred or bent.
MIN_FLIP_IMPROVEMENT = 2  # Factor by which a flip must reduce the error to be named; empirical.
_FLIPPED_AXES = {
    "mirrored left to right": (True, False),
    "mirrored top to bottom": (False, True),
    "rotated by 180 degrees": (True, True),
}


def check_rig_camera(views: Sequence[BoardView], rig: Rig) -> None:
    """Raise WeldsightError if the corners in `views` require other intrinsics than the rig's."""
    camera = rig.require_camera()
    detections = [view.corners for view in views if view.corners and not view.is_dropped]
    detections = detections[:: len(detections) // (MAX_VIEW_COUNT + 1) + 1]
    if len(detections) < MIN_VIEW_COUNT:
        return
    try:
        best_errors_px = _compute_best_errors_px(detections, camera)
        is_inlier = best_errors_px <= OUTLIER_VIEW_RATIO * np.median(best_errors_px)
        if MIN_VIEW_COUNT <= is_inlier.sum() < len(detections):
            detections = list(compress(detections, is_inlier))
            best_errors_px = _compute_best_errors_px(detections, camera)
        best_error_px = compute_rms(best_errors_px)
        error_px = compute_rms(_compute_errors_px(detections, camera))
        if not SCREENING_LIMIT.is_exceeded(error_px, best_error_px):
            return
        # Both fits may deform the board, so that a misprint is not attributed to the camera.
        fit = fit_camera(detections, camera.size_px)
    except cv2.error, ValueError:  # The views determine no camera; each is still checked alone.
        return
    difference = _describe_significant_difference(camera, fit, detections)
    if not difference and REJECTION_LIMIT.is_exceeded(
        compute_fixed_camera_rms_px(detections, camera), fit.rms_px
    ):
        difference = "The distortion or the principal point differs."
    if difference:
        cause = _diagnose_flip(detections, camera, error_px) or (
            f"{difference} Import the intrinsics of this camera, lens and resolution, or run "
            "`weldsight calibrate camera`."
        )
        raise WeldsightError(
            f"the boards do not fit the camera in {rig.name}: its reprojection error is "
            f"{error_px:.2f} px RMS, where other intrinsics give {best_error_px:.2f} px. {cause}"
        )


def _describe_significant_difference(
    camera: Camera, fit: CameraFit, detections: Sequence[BoardCorners]
) -> str | None:
    """Describe the first parameter that differs by more than its tolerance and its uncertainty."""
    (matrix, distortion), (fit_matrix, fit_distortion) = camera.intrinsics, fit.camera.intrinsics
    focal_sigma = np.hypot(camera.relative_focal_sigma, fit.camera.relative_focal_sigma)
    if abs(matrix[0, 0] / fit_matrix[0, 0] - 1) > max(MAX_FOCAL_ERROR, MAX_SIGMAS * focal_sigma):
        return f"They suggest a focal length of {fit_matrix[0, 0]:.0f} px, not {matrix[0, 0]:.0f}."

    center_sigma_px = np.sqrt(np.trace(fit.covariance[2:4, 2:4]))
    tolerance_px = max(MAX_CENTER_ERROR * max(camera.size_px), MAX_SIGMAS * center_sigma_px)
    if np.linalg.norm(matrix[:2, 2] - fit_matrix[:2, 2]) > tolerance_px:
        return "They suggest the principal point ({:.0f}, {:.0f}), not ({:.0f}, {:.0f}).".format(
            *fit_matrix[:2, 2], *matrix[:2, 2]
        )

    points_px = np.concatenate([corners.points_px for corners in detections])
    rays, zero = fit.camera.unproject_points(points_px), np.zeros(3)
    fit_px, derivatives = cv2.projectPoints(rays, zero, zero, fit_matrix, fit_distortion)
    rig_px, _ = cv2.projectPoints(rays, zero, zero, fit_matrix, distortion)
    jacobian = np.asarray(derivatives[:, 10:], float)  # by the distortion coefficients
    sigma_px = np.sqrt(np.sum(jacobian @ fit.covariance[4:, 4:] * jacobian) / len(rays))
    error_px = compute_rms(np.subtract(rig_px, fit_px))
    if error_px > max(MAX_DISTORTION_ERROR * max(camera.size_px), MAX_SIGMAS * sigma_px):
        return f"The distortion differs by {error_px:.1f} px RMS at the corners."
    return None


def _compute_errors_px(detections: Sequence[BoardCorners], camera: Camera) -> Floats:
    """Return each view's RMS reprojection error with `camera`."""
    return np.array(
        [compute_rms(estimate_board_pose(corners, camera)[1]) for corners in detections]
    )


def _compute_best_errors_px(detections: Sequence[BoardCorners], camera: Camera) -> Floats:
    """Return each view's RMS reprojection error with intrinsics fitted to these views."""
    return _compute_errors_px(detections, estimate_initial_camera(detections, camera.size_px)[0])


def _diagnose_flip(
    detections: Sequence[BoardCorners], camera: Camera, error_px: float
) -> str | None:
    """Return a message if mirroring or rotating the images explains `error_px`, else None."""
    last_px, errors_px = np.subtract(camera.size_px, 1), {}
    for description, axes in _FLIPPED_AXES.items():
        flipped = [
            replace(
                corners, points_px=np.where(axes, last_px - corners.points_px, corners.points_px)
            )
            for corners in detections
        ]
        errors_px[description] = compute_rms(_compute_errors_px(flipped, camera))
    best = min(errors_px, key=errors_px.__getitem__)
    if not MIN_FLIP_IMPROVEMENT * errors_px[best] < error_px:
        return None
    return (
        f"They fit if the images are {best}. Restore the camera's mirroring and rotation settings "
        "to those of its calibration."
    )
