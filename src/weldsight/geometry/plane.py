"""The laser plane model, and least-squares plane fitting."""

import math
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from weldsight.array_types import Floats
from weldsight.geometry.camera import RigPart, Vector3

NORMAL_LENGTH_TOLERANCE = 2e-3  # Allows a unit normal that is rounded to three decimals.
MIN_PLANE_DISTANCE_MM = 0.5  # Empirical; a smaller value is degenerate or in meters.


class LaserPlane(RigPart):
    """The plane `normal . point = distance_mm` in the camera frame."""

    normal: Vector3
    distance_mm: float
    rms_mm: float | None = Field(default=None, ge=0)  # residual of the calibration's points
    sigma_mm: float | None = Field(default=None, ge=0)  # the systematic part of that residual

    @model_validator(mode="after")
    def _validate_plane(self) -> Self:
        length = math.hypot(*self.normal)
        if abs(length - 1) > NORMAL_LENGTH_TOLERANCE:
            raise ValueError(f"normal must have length 1, got {length:.4g}")
        if abs(self.distance_mm) < MIN_PLANE_DISTANCE_MM:
            raise ValueError(
                f"distance_mm is {self.distance_mm:g}: the plane passes through the camera, or "
                "the value is not in millimeters"
            )
        return self

    def intersect_rays(self, rays: Floats) -> Floats:
        """Return the (N, 3) intersections with (N, 3) camera rays; NaN where a ray has none."""
        with np.errstate(divide="ignore"):
            scales = self.distance_mm / (rays @ np.array(self.normal))
        is_in_front = (scales > 0) & (scales < np.inf)
        return np.asarray(rays * np.where(is_in_front, scales, np.nan)[:, None])


def fit_plane(points_mm: Floats) -> tuple[Floats, float]:
    """Fit a plane to (N, 3) points by total least squares.

    Returns the unit normal and the nonnegative distance from the origin.
    """
    centroid_mm = points_mm.mean(axis=0)
    normal = np.linalg.eigh(np.cov(points_mm.T))[1][:, 0]
    distance_mm = float(normal @ centroid_mm)
    return normal * math.copysign(1, distance_mm), abs(distance_mm)
