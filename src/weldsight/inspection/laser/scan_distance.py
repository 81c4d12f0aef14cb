"""Distance of each frame along the weld, from the robot's poses."""

import math

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.plane import LaserPlane
from weldsight.geometry.transforms import transform_points


def compute_scan_distances_mm(
    base_from_camera: Floats, points_mm: Floats, laser_plane: LaserPlane, laser_tilt_deg: float
) -> Floats:
    """Return (N,) distances with a minimum of 0, which decrease where the robot reverses.

    `base_from_camera` is (N, 4, 4). `points_mm` has the bead's (N, 3) centers in the camera frame,
    with NaN where there is no bead.

    Only the signed motion through the laser plane counts. Weaving and pose noise therefore add no
    length, and a weld around a pipe is measured along its own surface.
    """
    normal, indices = np.array(laser_plane.normal), np.arange(len(points_mm))
    has_bead = np.isfinite(points_mm[:, 0])
    if has_bead.any():
        points_mm = np.column_stack(
            [np.interp(indices, indices[has_bead], axis) for axis in points_mm[has_bead].T]
        )
    else:
        points_mm = np.tile(normal * laser_plane.distance_mm, (len(indices), 1))
    displacements_mm = np.diff(transform_points(base_from_camera, points_mm[:, None])[:, 0], axis=0)
    normals = base_from_camera[:, :3, :3] @ normal
    steps_mm = (displacements_mm * (normals[1:] + normals[:-1])).sum(axis=1) / 2
    distances_mm = np.r_[0, np.cumsum(steps_mm)] / math.cos(math.radians(laser_tilt_deg))
    distances_mm *= math.copysign(1, distances_mm[np.abs(distances_mm).argmax()])
    return np.asarray(distances_mm - distances_mm.min())
