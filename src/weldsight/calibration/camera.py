"""Intrinsic calibration: the camera's focal length, principal point and distortion."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.calibration.camera_solver import CameraFit, fit_camera
from weldsight.calibration.observations import (
    BoardView,
    detect_views,
    require_usable_views,
    validate_board_size,
)
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.target import CalibrationTarget
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.io.frames import Frame

# All thresholds are empirical.
MIN_VIEW_COUNT = 5
MIN_TILT_SPREAD_DEG = 3.0  # RMS tilt of the board, about the axis with the smaller spread.
MAX_RMS_PX = 1.0  # Reprojection error; it scales with the width above REFERENCE_WIDTH_PX.
REFERENCE_WIDTH_PX = 2000
MAX_RELATIVE_FOCAL_SIGMA = 0.01
MAX_RELATIVE_MISPRINT = 0.01  # RMS deformation, as a fraction of the board's longer side.
DUPLICATE_TOLERANCE_PX = 2  # Views whose corners are closer than this show the same pose.
# A view is an outlier if its reprojection error exceeds all three:
OUTLIER_MEDIAN_RATIO = 3  # this multiple of the median error,
OUTLIER_MAX_RATIO = 0.7  # this fraction of the largest error,
OUTLIER_MIN_ERROR_PX = 0.25  # and this value.


@dataclass(frozen=True, eq=False)
class CameraCalibration:
    """The result of `calibrate_camera`."""

    fit: CameraFit
    views: list[BoardView]  # including the dropped ones
    points_px: Floats  # (N, 2) all corners that were used

    @property
    def covered_fraction(self) -> float:
        """The fraction of the frame that the corners' convex hull covers."""
        hull_area_px2 = cv2.contourArea(cv2.convexHull(self.points_px.astype(np.float32)))
        return hull_area_px2 / float(np.prod(self.fit.camera.size_px))

    @property
    def accuracy_mm(self) -> float:
        """The lateral RMS error of a point at the boards' distance, where corners were detected."""
        return self._compute_lateral_error_mm(self.points_px)

    @property
    def frame_accuracy_mm(self) -> float:
        """`accuracy_mm` over the whole frame, assuming that the lens model holds there."""
        return self._compute_lateral_error_mm(self.fit.camera.build_grid_px())

    def _compute_lateral_error_mm(self, points_px: Floats) -> float:
        camera = self.fit.camera
        observed = _compute_projection_jacobian(camera, self.points_px)
        queried = _compute_projection_jacobian(camera, points_px)
        # Remove the part of the intrinsics' error that equals a rotation of the camera. It cancels,
        # as the laser plane and the hand-eye transform are calibrated with the same intrinsics.
        equivalent_rotation = np.linalg.lstsq(observed[:, :3], observed[:, 6:])[0]
        jacobian = queried[:, 6:] - queried[:, :3] @ equivalent_rotation
        variance_px2 = np.sum(jacobian @ self.fit.covariance * jacobian) / len(points_px)
        error_px = np.sqrt(variance_px2 + (camera.rms_px or 0) ** 2)
        return float(error_px * self.fit.distance_mm / camera.matrix[0][0])


def calibrate_camera(frames: Iterable[Frame], board: CalibrationTarget) -> CameraCalibration:
    """Estimate the intrinsics from images of `board`. Raise WeldsightError on a poor result."""
    views = detect_views(frames, board)
    validate_board_size(views, board)
    drop_duplicate_views(views)
    size_px = require_usable_views(views, MIN_VIEW_COUNT)[0].size_px
    fit, inliers = fit_without_outliers(
        views, lambda subset: fit_camera([view.require_corners() for view in subset], size_px)
    )
    validate_camera_fit(fit, inliers[0].require_corners().board)
    points_px = np.concatenate([view.require_corners().points_px for view in inliers])
    return CameraCalibration(fit, views, points_px)


def fit_without_outliers[View: BoardView](
    views: Sequence[View], fit_views: Callable[[list[View]], CameraFit]
) -> tuple[CameraFit, list[View]]:
    """Repeat `fit_views` and drop outliers until none remains. Return the fit and its views."""
    while True:
        inliers = require_usable_views(views, MIN_VIEW_COUNT)
        with translate_solver_errors():
            fit = fit_views(inliers)
        errors_px = np.array([compute_rms(residuals_px) for residuals_px in fit.residuals_px])
        is_outlier = errors_px > max(
            OUTLIER_MEDIAN_RATIO * np.median(errors_px),
            OUTLIER_MIN_ERROR_PX,
            OUTLIER_MAX_RATIO * errors_px.max(),
        )
        if not is_outlier.any():
            break
        reason = "fits far worse than the others: the board moved or was bent"
        for index in np.flatnonzero(is_outlier):
            inliers[index].drop_reason = reason
    for view, error_px in zip(inliers, errors_px, strict=True):
        view.residual = error_px
    return fit, inliers


@contextmanager
def translate_solver_errors() -> Iterator[None]:
    """Convert the errors of a degenerate camera fit to a WeldsightError with the remedy."""
    try:
        yield
    except cv2.error, ValueError:
        raise _build_similar_views_error("they fit no camera") from None


def drop_duplicate_views(views: Sequence[BoardView]) -> None:
    """Drop views that repeat an earlier pose, as they would make the covariance too small."""
    distinct: list[BoardView] = []
    for view in views:
        if view.is_dropped:
            continue
        corners = view.require_corners()
        for other in distinct:
            if corners.coincides_with(other.require_corners(), DUPLICATE_TOLERANCE_PX):
                view.drop_reason = f"too similar to {other.name}"
                break
        else:
            distinct.append(view)


def validate_camera_fit(fit: CameraFit, board: CalibrationTarget) -> None:
    """Raise WeldsightError if `fit` is inaccurate or poorly constrained, or `board` deformed."""
    camera = fit.camera
    if fit.rms_px > MAX_RMS_PX * max(1, camera.width_px / REFERENCE_WIDTH_PX):
        raise WeldsightError(
            f"the corners fit no camera: {fit.rms_px:.1f} px RMS. Check that the board is "
            "rigid, that the lens is not a fisheye, and that focus and zoom did not change."
        )
    normals = fit.camera_from_board[:, :3, 2]
    spreads_rad = np.linalg.svdvals(normals - normals.mean(axis=0)) / np.sqrt(len(normals))
    spread_deg = np.degrees(spreads_rad[1])
    if not spread_deg >= MIN_TILT_SPREAD_DEG:
        raise _build_similar_views_error(
            f"about one axis the board's tilt varies by only {spread_deg:.1f} degrees"
        )
    if not camera.relative_focal_sigma <= MAX_RELATIVE_FOCAL_SIGMA:
        raise _build_similar_views_error(
            f"they determine the focal length only to {camera.relative_focal_sigma:.1%}"
        )
    if fit.misprint_mm > MAX_RELATIVE_MISPRINT * board.square_mm * max(board.columns, board.rows):
        raise WeldsightError(
            f"the board is bent, or its squares are not square: its corners deviate by "
            f"{fit.misprint_mm:.1f} mm. Print it at 100% and glue it on a flat plate."
        )


def _compute_projection_jacobian(camera: Camera, points_px: Floats) -> Floats:
    """Return the (2N, 15) Jacobian by rotation, translation and intrinsics at (N, 2) pixels."""
    rays, zero = camera.unproject_points(points_px), np.zeros(3)
    return np.asarray(cv2.projectPoints(rays, zero, zero, *camera.intrinsics)[1], float)


def _build_similar_views_error(cause: str) -> WeldsightError:
    return WeldsightError(
        f"the views are too similar: {cause}. Tilt the board by 20 to 40 degrees to the left, "
        "right, top and bottom, and let it fill the frame."
    )
