"""Stereo calibration: both cameras' intrinsics and their relative pose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from weldsight.array_types import Floats
from weldsight.calibration.bundle_adjustment import Observation
from weldsight.calibration.camera import MIN_VIEW_COUNT, fit_without_outliers, validate_camera_fit
from weldsight.calibration.camera_solver import CameraFit, fit_stereo_cameras
from weldsight.calibration.observations import require_usable_views
from weldsight.calibration.parameterization import unpack_stereo_parameters
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.stereo_observations import StereoBoardView, detect_stereo_views
from weldsight.calibration.target import CalibrationTarget
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import transform_points
from weldsight.io.frames import Frame
from weldsight.sensor.rig import Rig, diagnose_stereo_mounting
from weldsight.stereo.rectification import StereoCamera

# Empirical limits on a fit with a fixed left camera, relative to the unconstrained fit.
MAX_FIXED_CAMERA_SCALE_ERROR = 0.005  # Relative error of triangulated lengths.
MAX_FIXED_CAMERA_RMS_RATIO = 1.5  # Of the two reprojection errors.
FIXED_CAMERA_RMS_MARGIN_PX = 0.05  # Added to that limit.


@dataclass(frozen=True, eq=False)
class StereoCalibration:
    """The result of `calibrate_stereo`."""

    fit: CameraFit
    pairs: list[StereoBoardView]  # including the dropped ones
    camera: StereoCamera  # its rig holds only the stereo parts

    @property
    def depth_accuracy_mm(self) -> float:
        """The depth sigma of one corner at the boards' distance."""
        return self.camera.compute_depth_sigma_mm(self.fit.distance_mm, self.fit.rms_px)


def calibrate_stereo(
    frames: Iterable[tuple[Frame, Frame]],
    board: CalibrationTarget,
    fixed_camera: Camera | None = None,
) -> StereoCalibration:
    """Calibrate a stereo pair from (left, right) images. Raise WeldsightError on a poor result.

    `fixed_camera` is a left camera to hold constant, or None to estimate it.
    """
    return calibrate_stereo_views(detect_stereo_views(frames, board), fixed_camera)


def calibrate_stereo_views(
    pairs: list[StereoBoardView], fixed_camera: Camera | None = None
) -> StereoCalibration:
    """Calibrate a stereo pair from detected corners. See `calibrate_stereo`."""
    size_px = require_usable_views(pairs, MIN_VIEW_COUNT)[0].size_px
    fit, inliers = fit_without_outliers(
        pairs, lambda subset: fit_stereo_cameras(_list_observations(subset), size_px)
    )
    board = inliers[0].require_corners().board
    validate_camera_fit(fit, board)
    right_camera, right_from_left = fit.build_right_camera()
    if message := diagnose_stereo_mounting(right_from_left):
        raise WeldsightError(f"{message}.")

    # Propagate the covariance by perturbing the parameters by one sigma along each eigenvector.
    variances, axes = np.linalg.eigh(fit.covariance)
    perturbed_cameras = [
        _build_stereo_camera(*unpack_stereo_parameters(fit.parameters + perturbation, size_px))
        for perturbation in (axes * np.sqrt(variances.clip(0))).T
    ]
    board_mm = board.compute_corners_mm()
    scale_errors = [_compute_scale_error(other, fit, board_mm) for other in perturbed_cameras]
    camera = _build_stereo_camera(fit.camera, right_camera, right_from_left)
    baseline_errors_mm = [other.baseline_mm - camera.baseline_mm for other in perturbed_cameras]

    if fixed_camera:
        fixed_fit = _refit_with_fixed_camera(fixed_camera, inliers, fit)
        constrained = _build_stereo_camera(fixed_camera, *fixed_fit.build_right_camera())
        scale_error = _compute_scale_error(constrained, fit, board_mm)
        if scale_error > MAX_FIXED_CAMERA_SCALE_ERROR:
            raise _build_camera_mismatch_error(f"it changes lengths by {scale_error:.1%}")
        scale_errors.append(scale_error)
        baseline_errors_mm.append(constrained.baseline_mm - camera.baseline_mm)
        fit, camera = fixed_fit, constrained
    rig = camera.rig.with_parts(
        baseline_sigma_mm=float(np.linalg.norm(baseline_errors_mm)),
        stereo_scale_share=float(np.linalg.norm(scale_errors)),
    )
    return StereoCalibration(fit, pairs, StereoCamera(rig))


def _list_observations(pairs: Sequence[StereoBoardView]) -> list[Observation]:
    return [(pair.require_corners(), pair.right.require_corners()) for pair in pairs]


def _build_stereo_camera(left: Camera, right: Camera, right_from_left: Floats) -> StereoCamera:
    parts = {"camera": left, "right_camera": right, "right_from_left": right_from_left.tolist()}
    return StereoCamera(Rig.model_validate(parts))


def _compute_scale_error(camera: StereoCamera, reference: CameraFit, board_mm: Floats) -> float:
    """Return the RMS relative error of lengths that `camera` triangulates if `reference` is true.

    The lengths are measured from the center of each board, both ways along its three axes.
    """
    right_camera, right_from_left = reference.build_right_camera()
    offsets_mm = np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * compute_rms(board_mm)
    true_mm = transform_points(reference.camera_from_board, offsets_mm).reshape(-1, 3)
    left_px = reference.camera.project_points(true_mm)
    right_px = right_camera.project_points(transform_points(right_from_left, true_mm))
    measured_mm = camera.triangulate_points(left_px, right_px).reshape(-1, len(offsets_mm), 3)
    lengths_mm = np.linalg.norm(measured_mm[:, 1:] - measured_mm[:, :1], axis=2)
    return compute_rms((lengths_mm / np.linalg.norm(offsets_mm[1:], axis=1) - 1).ravel())


def _refit_with_fixed_camera(
    fixed_camera: Camera, pairs: Sequence[StereoBoardView], free_fit: CameraFit
) -> CameraFit:
    """Fit the right camera only. Raise WeldsightError if the result is worse than `free_fit`."""
    if fixed_camera.size_px != free_fit.camera.size_px:
        raise _build_camera_mismatch_error(
            "it was made for {} x {} px".format(*fixed_camera.size_px)
        )
    try:
        fit = fit_stereo_cameras(_list_observations(pairs), fixed_camera.size_px, fixed_camera)
    except ValueError:
        raise _build_camera_mismatch_error("it fits none of them") from None
    if fit.rms_px > MAX_FIXED_CAMERA_RMS_RATIO * free_fit.rms_px + FIXED_CAMERA_RMS_MARGIN_PX:
        raise _build_camera_mismatch_error(
            f"its reprojection error is {fit.rms_px:.2f} px, not {free_fit.rms_px:.2f}"
        )
    return fit


def _build_camera_mismatch_error(cause: str) -> WeldsightError:
    return WeldsightError(
        f"the rig's camera did not take the left images, or its lens has changed: {cause}. The "
        "laser plane or hand-eye calibration depends on it, so it is not replaced. Use another "
        "--rig, or first run `weldsight calibrate camera` on the left images."
    )
