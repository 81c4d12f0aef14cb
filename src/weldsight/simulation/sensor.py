"""Geometry of a laser triangulation sensor: a pinhole camera and a laser plane."""

import math
from dataclasses import dataclass

import numpy as np

from weldsight.array_types import Floats, Size
from weldsight.geometry.camera import Camera
from weldsight.geometry.plane import LaserPlane
from weldsight.geometry.transforms import build_transform, rotvec_to_transform
from weldsight.sensor.rig import Rig
from weldsight.simulation.joints import Joint

# In rows per column. A steeper wall receives almost no light and appears as a step; empirical.
MAX_SLOPE = 5.0


@dataclass(frozen=True)
class Sensor:
    """An ideal laser triangulation sensor.

    The laser frame has x across the seam, y along it and z up. The laser plane is y = 0, the laser
    points along -z, and the optical axis passes through the origin.
    """

    size_px: Size
    mm_per_px: float  # Across the seam, at the standoff distance.
    standoff_mm: float = 150.0
    triangulation_deg: float = 35.0  # Between the optical axis and the laser plane.
    roll_deg: float = 0.0  # Of the camera about its optical axis.

    @property
    def camera_from_laser(self) -> Floats:
        """The (4, 4) transform from the laser frame to the camera frame."""
        angle_rad, roll_rad = math.radians(self.triangulation_deg), math.radians(self.roll_deg)
        sin, cos = math.sin(angle_rad), math.cos(angle_rad)
        tilt = np.array([(1, 0, 0), (0, -cos, -sin), (0, sin, -cos)])
        roll = rotvec_to_transform(np.array([0, 0, roll_rad]), np.array([0, 0, self.standoff_mm]))
        return np.asarray(roll @ build_transform(tilt, np.zeros(3)))

    def project_points(self, x_mm: Floats, z_mm: Floats) -> tuple[Floats, Floats]:
        """Return the pixel x and y of points in the laser plane."""
        angle_rad, roll_rad = math.radians(self.triangulation_deg), math.radians(self.roll_deg)
        min_depth_mm = 0.05 * self.standoff_mm
        depth_mm = np.maximum(self.standoff_mm - z_mm * math.cos(angle_rad), min_depth_mm)
        px_per_mm = self.standoff_mm / self.mm_per_px / depth_mm
        right_px, down_px = x_mm * px_per_mm, -z_mm * math.sin(angle_rad) * px_per_mm
        width, height = self.size_px
        return (
            (width - 1) / 2 + right_px * math.cos(roll_rad) - down_px * math.sin(roll_rad),
            (height - 1) / 2 + right_px * math.sin(roll_rad) + down_px * math.cos(roll_rad),
        )

    def rig(self) -> Rig:
        """Return the sensor's exact calibration, with the laser frame as the tool frame."""
        camera_from_laser = self.camera_from_laser
        normal = camera_from_laser[:3, 1]
        distance_mm = self.standoff_mm * normal[2]
        focal_px = self.standoff_mm / self.mm_per_px
        width, height = self.size_px
        matrix = ((focal_px, 0, (width - 1) / 2), (0, focal_px, (height - 1) / 2), (0, 0, 1))
        return Rig(
            camera=Camera(width_px=width, height_px=height, matrix=matrix, distortion=(0,) * 5),
            laser_plane=LaserPlane(normal=normal.tolist(), distance_mm=distance_mm),
            tool_from_camera=np.linalg.inv(camera_from_laser).tolist(),
        )

    def view(self, joint: Joint) -> Floats:
        """Return the (W,) stripe rows for `joint` at the origin; NaN if unlit or out of frame."""
        width, height = self.size_px
        x_mm = np.linspace(-1, 1, 8 * width) * width * self.mm_per_px
        rows_px = self.trace_surface(x_mm, joint.compute_height_mm(x_mm))
        return np.where((rows_px >= 0) & (rows_px <= height - 1), rows_px, np.nan)

    def trace_surface(self, x_mm: Floats, z_mm: Floats, samples_per_column: int = 1) -> Floats:
        """Return the (W * samples_per_column,) stripe rows on a polyline; NaN where unlit.

        The samples of a column are spread evenly over its width.
        """
        x_px, y_px = self.project_points(x_mm, z_mm)
        is_lit = np.abs(np.diff(y_px)) < MAX_SLOPE * np.diff(x_px)
        lit_intervals = np.flatnonzero(np.diff(is_lit, prepend=False, append=False)).reshape(-1, 2)
        columns = (np.arange(self.size_px[0] * samples_per_column) + 0.5) / samples_per_column - 0.5
        rows_px = np.full(len(columns), np.nan)
        for first, last in lit_intervals:
            segment = slice(first, last + 1)
            segment_rows_px = np.interp(
                columns, x_px[segment], y_px[segment], left=np.nan, right=np.nan
            )
            # Where two segments overlap, the upper one shadows the lower.
            rows_px = np.fmin(rows_px, segment_rows_px)
        return rows_px


def compute_slope(rows_px: Floats) -> Floats:
    """Return the (W,) slope of a stripe in rows per column, or 0 where it is unlit.

    It is the smaller of the two one-sided differences, so a step or a corner does not affect it.
    """
    differences = np.diff(rows_px, prepend=np.nan, append=np.nan)
    backward, forward = differences[:-1], differences[1:]
    slope = np.where((np.abs(backward) < np.abs(forward)) | np.isnan(forward), backward, forward)
    return np.asarray(np.clip(np.nan_to_num(slope), -MAX_SLOPE, MAX_SLOPE))
