"""Depth of the undercut next to a toe, below the plate's own surface."""

import math
from functools import cache

import numpy as np

from weldsight.array_types import ComplexPoints, Floats
from weldsight.inspection.findings import Measurement
from weldsight.inspection.laser.base_metal import PlateFit
from weldsight.inspection.laser.profile_points import ProfilePoints

# All thresholds are empirical.
BOTTOM_TOLERANCE_MM = 0.02  # Points this close to the minimum, plus noise, form the bottom.
MAX_BOTTOM_RADIUS_MM = 0.5
MIN_POINT_COUNT = 8
MIN_SPATTER_HEIGHT_MM = 0.1  # In addition to twice the plate's tolerance.
# A wall that drops by more than this height and slope ends in shadow.
MIN_ONE_POINT_WALL_HEIGHT_MM = 0.35
MIN_ONE_POINT_WALL_SLOPE = 1.5
MIN_TWO_POINT_WALL_SLOPE = 3  # Over two points, the minimum height is the plate's tolerance.


def measure_undercut(
    profile: ProfilePoints, plate: PlateFit, heights_mm: Floats, smoothed_mm: Floats, toe: complex
) -> tuple[Measurement, int]:
    """Return the undercut's depth, and the index of its bottom in `heights_mm`.

    `heights_mm` are the points' heights above `plate`, and `smoothed_mm` is their smoothed copy.
    A flat bottom is fitted with a parabola, and a sharp one is the minimum of three points.
    """
    bottom = first = last = int(smoothed_mm.argmin())
    threshold_mm = smoothed_mm[bottom] + BOTTOM_TOLERANCE_MM + 2 * plate.noise_mm
    max_radius, last_index = profile.count_points(MAX_BOTTOM_RADIUS_MM), len(smoothed_mm) - 1
    while first > max(bottom - max_radius, 0) and smoothed_mm[first - 1] < threshold_mm:
        first -= 1
    while last < min(bottom + max_radius, last_index) and smoothed_mm[last + 1] < threshold_mm:
        last += 1
    center = (first + last) // 2
    radius = min(max((last - first + 1) // 2, 1), center, last_index - center)
    weights = _compute_savgol_weights(radius)
    window_mm = heights_mm[center - radius : center + radius + 1]
    depth_mm = -float(weights @ window_mm if radius > 1 else window_mm.min())
    noise_mm = plate.noise_mm * min(1, 1.3 * math.sqrt(weights @ weights))
    sigma_mm = math.hypot(noise_mm, plate.compute_sigma_mm(toe), 0.08 * profile.spacing_mm)
    # Remove the bias: the minimum of many noisy points is negative even without an undercut.
    depth_mm = math.sqrt(max(max(depth_mm, 0) ** 2 - sigma_mm**2, 0))
    return Measurement(depth_mm, math.hypot(sigma_mm, 0.03 * depth_mm)), bottom


def is_undercut_occluded(
    plate: PlateFit, points: ComplexPoints, heights_mm: Floats, bottom: int
) -> bool:
    """Return whether spatter or a shadow may hide the deepest point near the index `bottom`."""
    if len(points) < MIN_POINT_COUNT:
        return True
    if heights_mm[:-6].max() > MIN_SPATTER_HEIGHT_MM + 2 * plate.tolerance_mm:
        return True
    # A wall that is parallel to the light ends in shadow, where the undercut may be deeper.
    first = max(bottom - 1, 2)
    bottom = first + int(heights_mm[first : first + 3].argmin())
    for point_count, min_height_mm, min_slope in (
        (1, MIN_ONE_POINT_WALL_HEIGHT_MM, MIN_ONE_POINT_WALL_SLOPE),
        (2, plate.tolerance_mm, MIN_TWO_POINT_WALL_SLOPE),
    ):
        wall = points[bottom - point_count] - points[bottom]
        if wall.imag > max(min_height_mm, min_slope * abs(wall.real)):
            return True
    return False


@cache
def _compute_savgol_weights(radius: int) -> Floats:
    """Return the quadratic Savitzky-Golay smoothing weights for `2 * radius + 1` points."""
    weights = 3 * radius * (radius + 1) - 1 - 5.0 * np.arange(-radius, radius + 1) ** 2
    return np.asarray(weights / weights.sum())
