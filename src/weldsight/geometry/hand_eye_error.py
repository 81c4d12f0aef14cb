"""The uncertainty of a hand-eye calibration, propagated to points in the robot's base frame."""

import math
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from weldsight.array_types import Floats
from weldsight.geometry.camera import RigPart

_Vector6 = tuple[float, float, float, float, float, float]
ROUNDING_TOLERANCE = 1e-4  # Relative to the largest variance; allows rounding to 6 digits.


class HandEyeErrorModel(RigPart):
    """The covariance of `tool_from_camera`, and the error of a single robot pose."""

    # Of a small rotation vector (rad) and translation (mm), applied in the camera frame.
    covariance: tuple[_Vector6, _Vector6, _Vector6, _Vector6, _Vector6, _Vector6]
    pose_sigma_mm: float = Field(ge=0)  # radial scatter of a fixed point between robot poses

    @model_validator(mode="after")
    def _validate_covariance(self) -> Self:
        covariance = np.array(self.covariance)
        tolerance = ROUNDING_TOLERANCE * np.abs(covariance).max()
        if np.abs(covariance - covariance.T).max() > tolerance:
            raise ValueError("covariance must be symmetric")
        if np.linalg.eigvalsh(covariance)[0] < -tolerance:
            raise ValueError("covariance must be positive semidefinite")
        return self

    def compute_sigma_mm(self, point_mm: Floats) -> float:
        """Return the radial sigma in the base frame of a (3,) point in the camera frame."""
        # Python floats are faster than NumPy here, and live tracking calls this for each frame.
        x, y, z = np.asarray(point_mm).tolist()
        xx, xy, xz, x1, yy, yz, y1, zz, z1, constant = self._variance_coefficients
        variance_mm2 = (
            x * (xx * x + xy * y + xz * z + x1) + y * (yy * y + yz * z + y1) + z * (zz * z + z1)
        )
        return math.sqrt(max(variance_mm2 + constant, 0.0))

    @cached_property
    def _variance_coefficients(self) -> list[float]:
        """The variance as a quadratic form in (x, y, z, 1): its upper triangle, row by row."""
        jacobians = np.zeros((4, 3, 6))  # of the point's displacement, for each of x, y, z and 1
        jacobians[:3, :, :3] = np.cross(np.eye(3), np.eye(3)[:, None]).mT
        jacobians[3, :, 3:] = np.eye(3)
        form = np.einsum("aij,jk,bik->ab", jacobians, np.array(self.covariance), jacobians)
        form[3, 3] += self.pose_sigma_mm**2
        return list((form * (2 - np.eye(4)))[np.triu_indices(4)].tolist())
