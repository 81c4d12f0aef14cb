"""Height and underfill of a weld's face, relative to the line between its toes."""

import math
from typing import NamedTuple

import numpy as np

from weldsight.array_types import ComplexPoints, Floats
from weldsight.inspection.findings import Measurement
from weldsight.inspection.laser.profile_points import (
    ProfilePoints,
    compute_moving_average,
)
from weldsight.jit import jit_compile

# All thresholds are empirical.
MAX_GAP_MM = 0.8  # In the stripe. A wider gap may hide the crown or an underfill.
MAX_OVERHANG_MM = 0.3  # Of the face, beyond a toe.
MIN_OVERHANG_HEIGHT_MM = 0.3
SMOOTHING_LENGTH_MM = 0.5
MAX_OPENING_RADIUS_MM = 2.5  # Of the morphological opening that isolates spatter.
MIN_SPATTER_HEIGHT_MM = 0.1  # Above that opening, in addition to twice the noise.
SPATTER_DILATION_MM = 0.8
CROWN_DEPTH_MM = 0.3  # Points this close to the maximum height form the crown.


class ToeLine(NamedTuple):
    """The reference line from toe to toe: straight, or curved like the pipe."""

    left: complex
    right: complex
    curvature: float  # Per millimeter.
    misalignment_mm: float = 0.0  # Of a butt weld. Positive if the right plate is higher.

    @property
    def width_mm(self) -> float:
        """The distance between the toes."""
        return abs(self.right - self.left)

    def map_to_local(self, points: ComplexPoints) -> ComplexPoints:
        """Return `points` as distance from the line's center + 1j * height above the line."""
        chord = self.right - self.left
        local = (points - (self.left + self.right) / 2) * (self.width_mm / chord)
        if not self.curvature:
            return local
        half_curvature = self.curvature / 2
        residuals = local.imag - half_curvature * (np.abs(local) ** 2 - self.width_mm**2 / 4)
        return np.asarray(
            local.real + 2j * residuals / (1 + np.sqrt(np.abs(1 - 4 * half_curvature * residuals)))
        )

    def compute_heights_above_lower_toe(self, local_points: ComplexPoints) -> Floats:
        """Return the heights above the lower toe of points from `map_to_local`.

        Only a depression below both plates reduces the joint's thickness.
        """
        slope = self.misalignment_mm / self.width_mm
        return local_points.imag + slope * local_points.real + abs(self.misalignment_mm) / 2


def measure_face(
    profile: ProfilePoints, face: slice, line: ToeLine, noise_mm: float, line_sigma_mm: float
) -> tuple[Measurement | None, Measurement | None]:
    """Return the face's height above `line`, and its underfill below the lower toe.

    `face` selects the profile's points between the toes. A result is None if a gap in the stripe
    or spatter may hide it.
    """
    points = line.map_to_local(profile.raw[face])
    overhangs_mm = MAX_OVERHANG_MM * (points.imag > MIN_OVERHANG_HEIGHT_MM)
    points = points[np.abs(points.real) < line.width_mm / 2 + overhangs_mm]
    window_size = profile.count_points(SMOOTHING_LENGTH_MM)
    if len(points) <= 2 * window_size:
        return None, None
    across_mm, heights_mm = points.real.copy(), compute_moving_average(points.imag.copy(), 3)
    max_gap_mm = max(MAX_GAP_MM, 3 * profile.spacing_mm)
    gap_indices = np.flatnonzero(across_mm[1:] - across_mm[:-1] > max_gap_mm)
    reaches_toes = min(-across_mm[0], across_mm[-1]) > line.width_mm / 2 - max_gap_mm
    is_complete = reaches_toes and len(gap_indices) == 0
    sigma_mm = math.hypot(0.6 * noise_mm, line_sigma_mm, 0.08 * profile.spacing_mm)

    underfill = None
    if is_complete:
        above_toe_mm = line.compute_heights_above_lower_toe(points)
        interior_mm = compute_moving_average(above_toe_mm, window_size)[window_size:-window_size]
        depth_mm = max(-float(interior_mm.min()), 0.0)
        underfill = Measurement(depth_mm, math.hypot(sigma_mm, 0.01 * depth_mm))

    # Spatter is whatever a rolling ball under the face cannot reach.
    radius_mm = min(line.width_mm / 5, MAX_OPENING_RADIUS_MM)
    excess_mm = _compute_top_hat(across_mm, heights_mm, radius_mm, profile.count_points(radius_mm))
    is_spatter = (excess_mm > MIN_SPATTER_HEIGHT_MM + 2 * noise_mm).astype(np.float32)
    is_clean = compute_moving_average(is_spatter, profile.count_points(SPATTER_DILATION_MM)) < 1e-3
    if not is_clean.all():
        if is_clean.sum() < len(is_clean) / 2:
            return None, underfill
        heights_mm = np.interp(across_mm, across_mm[is_clean], heights_mm[is_clean])

    smoothed_mm = compute_moving_average(heights_mm, window_size)
    max_height_mm = float(smoothed_mm.max())
    is_crown = smoothed_mm > max_height_mm - CROWN_DEPTH_MM
    if not is_complete and is_crown[np.r_[0, gap_indices, gap_indices + 1, -1]].any():
        return None, underfill
    height_mm = max(max_height_mm, 0.0)
    # Under spatter, the crown may rise above the line that was interpolated there.
    covered_mm = np.count_nonzero(~is_clean & is_crown) * profile.spacing_mm
    sagitta_mm = height_mm * (covered_mm / line.width_mm) ** 2 / 2
    height_sigma_mm = math.hypot(sigma_mm, sagitta_mm + 0.02 * covered_mm)
    return Measurement(height_mm + sagitta_mm, height_sigma_mm), underfill


@jit_compile
def _compute_top_hat(across: Floats, heights: Floats, radius: float, half_window: int) -> Floats:
    """Return `heights` minus their morphological opening by a parabola with that apex `radius`."""
    count = len(heights)
    excess = np.full(count, np.inf)
    for center in range(count):
        start, stop = max(center - half_window, 0), min(center + half_window + 1, count)
        apex = np.inf
        for index in range(start, stop):
            apex = min(apex, heights[index] + (across[index] - across[center]) ** 2 / (2 * radius))
        for index in range(start, stop):
            sagitta = (across[index] - across[center]) ** 2 / (2 * radius)
            excess[index] = min(excess[index], heights[index] - apex + sagitta)
    return excess
