"""Detection of a scan that runs around a pipe."""

import math

import numpy as np

from weldsight.array_types import Floats

MIN_ARC_DEG = 90  # A shorter arc may be a bend in a panel, which keeps the limits for plates.
MAX_RADIAL_ERROR_RATIO = 0.03  # RMS, of the radius: covers a pipe's ovality and the bead's height.
MAX_AXIAL_VIEW_RATIO = 0.5  # Sine of 30 degrees. Over a circle on a plate, the view is axial.
MIN_POINT_COUNT = 8


def is_circumferential(points_mm: Floats, camera_positions_mm: Floats) -> bool:
    """Return whether the bead's (N, 3) points lie on a circle that is viewed radially.

    `camera_positions_mm` has the viewpoint of each point. Both are in the base frame, and points
    may be NaN.
    """
    is_valid = np.isfinite(points_mm[:, 0])
    if is_valid.sum() < MIN_POINT_COUNT:
        return False
    points_mm, view_rays_mm = points_mm[is_valid], (points_mm - camera_positions_mm)[is_valid]
    offsets_mm = points_mm - points_mm.mean(0)
    axes = np.linalg.svd(offsets_mm, full_matrices=False)[2]
    x, y = axes[:2] @ offsets_mm.T
    design = np.column_stack([2 * x, 2 * y, np.ones(len(x))])
    center_x, center_y, _ = np.linalg.lstsq(design, x * x + y * y)[0]
    radial_vectors_mm = x - center_x + 1j * (y - center_y)
    radii_mm = abs(radial_vectors_mm)
    axial_ratios = abs(view_rays_mm @ axes[2]) / np.linalg.norm(view_rays_mm, axis=1)
    return bool(
        np.ptp(np.unwrap(np.angle(radial_vectors_mm))) >= math.radians(MIN_ARC_DEG)
        and radii_mm.std() < MAX_RADIAL_ERROR_RATIO * radii_mm.mean()
        and axial_ratios.max() < MAX_AXIAL_VIEW_RATIO
    )
