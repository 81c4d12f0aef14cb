"""The pinhole camera model with OpenCV's lens distortion."""

from typing import Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from weldsight.array_types import Floats, Size

Vector3 = tuple[float, float, float]

# Iterate to 0.001 px, or 40 times.
_UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-3)


class RigPart(BaseModel):
    """Base class of the immutable models in a rig file. Fields that users add are preserved."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)


class Camera(RigPart):
    """Camera intrinsics. The camera frame has x right, y down and z along the optical axis."""

    width_px: int = Field(gt=0)
    height_px: int = Field(gt=0)
    matrix: tuple[Vector3, Vector3, Vector3]
    distortion: tuple[float, ...]  # k1, k2, p1, p2[, k3[, k4, k5, k6[, s1..s4[, tx, ty]]]]
    rms_px: float | None = Field(default=None, ge=0)  # reprojection error of the calibration
    focal_sigma_px: float | None = Field(default=None, ge=0)  # standard uncertainty of fx

    @model_validator(mode="after")
    def _validate_intrinsics(self) -> Self:
        (fx, skew, _), (lower_skew, fy, _), last_row = self.matrix
        if min(fx, fy) <= 0 or skew != 0 or lower_skew != 0 or last_row != (0, 0, 1):
            raise ValueError("matrix must have the rows fx 0 cx, 0 fy cy and 0 0 1")
        if len(self.distortion) not in (0, 4, 5, 8, 12, 14):
            raise ValueError(
                f"distortion must have 4, 5, 8, 12 or 14 values, got {len(self.distortion)}"
            )
        return self

    @property
    def size_px(self) -> Size:
        """The frame's width and height."""
        return self.width_px, self.height_px

    @property
    def relative_focal_sigma(self) -> float:
        """The focal length's standard uncertainty divided by the focal length; 0 if unknown."""
        return (self.focal_sigma_px or 0) / self.matrix[0][0]

    @property
    def intrinsics(self) -> tuple[Floats, Floats]:
        """The camera matrix and the distortion coefficients, as arrays for OpenCV."""
        return np.array(self.matrix), np.array(self.distortion or (0.0,) * 4)

    def build_grid_px(self) -> Floats:
        """Return the (144, 2) points of a uniform 12 x 12 grid over the frame."""
        return self.compute_cell_centers_px((12, 12)).swapaxes(0, 1).reshape(-1, 2)

    def compute_cell_centers_px(self, counts: Size) -> Floats:
        """Return the (rows, columns, 2) cell centers of a grid of `counts` = (columns, rows)."""
        cells = np.dstack(np.meshgrid(*map(np.arange, counts)))
        return np.asarray((cells + 0.5) / counts * self.size_px - 0.5)

    def undistort_points(self, points_px: Floats) -> Floats:
        """Return (N, 2) pixel coordinates with the lens distortion removed."""
        if not (any(self.distortion) and len(points_px)):
            return points_px
        matrix, distortion = self.intrinsics
        undistorted_px = cv2.undistortPoints(
            points_px.astype(float), matrix, distortion, P=matrix, criteria=_UNDISTORT_CRITERIA
        )
        return np.asarray(undistorted_px, float).reshape(-1, 2)

    def unproject_points(self, points_px: Floats) -> Floats:
        """Return the (N, 3) rays through (N, 2) pixel coordinates, scaled to z = 1."""
        homogeneous = np.column_stack([self.undistort_points(points_px), np.ones(len(points_px))])
        return np.asarray(homogeneous @ np.linalg.inv(self.matrix).T)

    def project_points(self, points_mm: Floats) -> Floats:
        """Return the (N, 2) pixel coordinates of (N, 3) points in the camera frame."""
        zero = np.zeros(3)
        points_px = cv2.projectPoints(points_mm.astype(float), zero, zero, *self.intrinsics)[0]
        return np.asarray(points_px, float).reshape(-1, 2)
