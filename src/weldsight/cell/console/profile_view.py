"""Projection of the stripe and the seam point into the joint's cross-section, for display."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.cell.ipc.messages import Point
from weldsight.sensor.profile_plane import MetricProfilePlane, is_stripe_vertical
from weldsight.sensor.rig import Rig


class ProfileProjector:
    """Maps points to profile coordinates: mm across the seam, and mm toward the sensor.

    The lateral position is that of a job's search window. The height is 0 at the point of the laser
    plane that is imaged at the frame's center.
    """

    def __init__(self, rig: Rig, laser_tilt_deg: float = 0.0) -> None:
        self._camera = rig.require_camera()
        # The few points are undistorted exactly, so the plane needs no undistortion lookup table.
        pinhole_camera = self._camera.model_copy(update={"distortion": (0.0,) * 5})
        pinhole_rig = rig.with_parts(camera=pinhole_camera)
        self._plane = MetricProfilePlane(pinhole_rig, is_stripe_vertical(rig), laser_tilt_deg)
        self._origin_mm = np.zeros(2)
        center_px = (np.array([self._camera.size_px]) - 1) / 2
        self._origin_mm[1] = np.nan_to_num(self.project_stripe(center_px)[0, 1])

    def project_stripe(self, points_px: Floats) -> Floats:
        """Map (N, 2) image points to (N, 2) mm, with NaN where a ray misses the laser plane."""
        axes = [1, 0] if self._plane.is_vertical else [0, 1]  # Along the stripe, then across it.
        undistorted_px = self._camera.undistort_points(points_px).T[axes]
        return self._plane.map_points_to_plane(undistorted_px) - self._origin_mm

    def project_point(self, point_mm: Point) -> Point:
        """Map (x, y, z) in the camera frame to profile coordinates."""
        position_mm = self._plane.map_to_plane(self._plane.project(np.array(point_mm)))
        return tuple(((position_mm.real, position_mm.imag) - self._origin_mm).tolist())
