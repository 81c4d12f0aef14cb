"""Extent and surface fit of the base metal on one side of a weld: a line, or an arc on a pipe."""

import math
from typing import NamedTuple

import numpy as np

from weldsight.array_types import ComplexPoints, Floats, Mask
from weldsight.inspection.laser.circle_fit import CircleFit, compute_circle_distances, fit_circle
from weldsight.inspection.laser.profile_points import ProfilePoints
from weldsight.jit import jit_compile

# All thresholds are empirical.
MIN_PLATE_LENGTH_MM = 4.0
MIN_INLIER_COUNT = 12
FIT_LENGTH_MM = 10.0  # Only the part next to the weld is fitted, because plates warp.
CURVATURE_FIT_LENGTH_MM = 25.0
EDGE_MARGIN_MM = 2.5  # Excluded from the fit, since a shallow undercut may be classified as plate.
MIN_TOLERANCE_MM = 0.04
MAX_WAVINESS_MM = 0.08  # A smaller deviation never ends a plate.
MIN_CONTACT_LENGTH_MM = 1.0  # A shorter run of points on a plate's surface only crosses it.
MAX_RIM_ERROR_MM = 1.0  # A plate ends no farther inside the template's toe or rim.
MAX_DIP_DISTANCE_MM = 6.0  # A dip this near the rim is an undercut beside a flush face.
MIN_EDGE_DEVIATION_MM = 0.02
MIN_SEED_COUNT = 4
REFIT_COUNT = 2


class PlateFit(NamedTuple):
    """The surface of one plate, with its noise statistics."""

    circle: CircleFit
    noise_mm: float  # Sigma of single points around the circle.
    averaged_noise_mm: float  # Sigma of their means over one millimeter.
    waviness_mm: float  # The part of that sigma that noise does not explain.
    length_mm: float
    curvature_sigma: float  # Per millimeter.

    @property
    def tolerance_mm(self) -> float:
        """The smallest deviation from the surface that is significant."""
        return max(MIN_TOLERANCE_MM, 2.5 * self.noise_mm + 2 * self.waviness_mm)

    def compute_sigma_mm(self, point: complex) -> float:
        """Return the uncertainty of the surface when it is extrapolated to `point`."""
        distance_mm = abs(point - self.circle.origin)
        leverage = math.sqrt((1 + 12 * (distance_mm / self.length_mm) ** 2) / self.length_mm)
        line_sigma_mm = leverage * (self.averaged_noise_mm + 3 * self.waviness_mm)
        curvature_sigma_mm = self.curvature_sigma * distance_mm**2 / 2
        return math.hypot(line_sigma_mm, self.waviness_mm, curvature_sigma_mm)


class PlateRegion(NamedTuple):
    """The plate at the left end of a profile. Mirror the profile for the right plate."""

    profile: ProfilePoints
    edge_index: int  # The plate's last point.
    inliers: ComplexPoints  # Its points, excluding spatter and the margin at the edge.
    is_on_surface: Mask  # (N,) for all points of the profile, also beyond the edge.

    def estimate_curvature(self) -> tuple[float, float]:
        """Return the curvature per millimeter, positive if concave, and its sigma."""
        fit = self._fit_points(self.inliers, math.nan, 0)
        roughness_mm = fit.averaged_noise_mm + 2 * fit.waviness_mm + 1e-3
        # For a parabola on uniform samples, the factor is sqrt(720), which is about 27.
        return 2 * fit.circle.c, 27 * roughness_mm / fit.length_mm**2.5

    def fit_surface(self, curvature: float, curvature_sigma: float) -> PlateFit:
        """Fit a surface with the given curvature to the part of the plate next to the weld."""
        points = self.inliers[-self.profile.count_points(FIT_LENGTH_MM) :]
        return self._fit_points(points, curvature, curvature_sigma)

    def _fit_points(
        self, points: ComplexPoints, curvature: float, curvature_sigma: float
    ) -> PlateFit:
        circle = CircleFit(*fit_circle(points, curvature))
        window_size = self.profile.count_points(1)
        noise_mm, averaged_noise_mm = _estimate_noise(circle.compute_heights(points), window_size)
        waviness_mm = math.sqrt(max(averaged_noise_mm**2 - 4 * noise_mm**2 / window_size, 0))
        length_mm = len(points) * self.profile.spacing_mm
        return PlateFit(
            circle, noise_mm, averaged_noise_mm, waviness_mm, length_mm, curvature_sigma
        )


def select_plate(profile: ProfilePoints, is_seed: Mask, rim_mm: float) -> PlateRegion | None:
    """Return the plate that contains the points `is_seed`, or None if too little of it is visible.

    `rim_mm` is the approximate end of the plate, across the weld: the template's toe or rim.
    """
    rim_index = int(np.count_nonzero(profile.raw.real < rim_mm))
    indices = np.flatnonzero(is_seed)
    for _ in range(REFIT_COUNT):
        if len(indices) < MIN_SEED_COUNT:
            return None
        edge_index, is_on_surface = _find_edge(
            profile.smoothed, profile.smoothed[indices], rim_index, profile.spacing_mm
        )
        stop = max(edge_index - profile.count_points(EDGE_MARGIN_MM), 0)
        indices = is_on_surface[:stop].nonzero()[0]
        indices = indices[-profile.count_points(CURVATURE_FIT_LENGTH_MM) :]
    if len(indices) < max(profile.count_points(MIN_PLATE_LENGTH_MM), MIN_INLIER_COUNT):
        return None
    return PlateRegion(profile, edge_index, profile.raw[indices], is_on_surface)


def find_points_off_plates(left: PlateRegion, right: PlateRegion) -> Mask:
    """Return which of the profile's N points lie on neither plate. `right` is mirrored."""
    return ~(left.is_on_surface | right.is_on_surface[::-1])


@jit_compile
def _find_edge(
    points: ComplexPoints, inliers: ComplexPoints, rim_index: int, spacing_mm: float
) -> tuple[int, Mask]:
    """Return the plate's last index, and which `points` lie on the circle through `inliers`.

    `rim_index` may lie inside an undercut or a low bead.
    """
    circle = fit_circle(inliers, np.nan)
    heights_mm = compute_circle_distances(points, *circle)
    tolerance_mm = MAX_WAVINESS_MM + 4 * _compute_rms(compute_circle_distances(inliers, *circle))
    is_on_surface = np.zeros(len(points), np.bool_)
    edge = start = 0
    has_dip = False
    for index in range(len(points) + 1):
        if index < len(points) and abs(heights_mm[index]) < tolerance_mm:
            continue
        if (index - start) * spacing_mm > MIN_CONTACT_LENGTH_MM:
            is_on_surface[start:index] = True
            if start < rim_index and not has_dip:
                edge = min(index - 1, rim_index + int(MAX_RIM_ERROR_MM / spacing_mm))
        if index < rim_index and (rim_index - index) * spacing_mm < MAX_DIP_DISTANCE_MM:
            has_dip = has_dip or heights_mm[index] < 0
        start = index + 1
    # Backtrack to where the deviation began.
    lag = max(int(0.25 / spacing_mm), 1)
    while edge >= lag and abs(heights_mm[edge]) > max(
        abs(heights_mm[edge - lag]), MIN_EDGE_DEVIATION_MM
    ):
        edge -= 1
    return edge, is_on_surface


@jit_compile
def _estimate_noise(residuals: Floats, window_size: int) -> tuple[float, float]:
    """Return the sigma of single residuals, and that of their means over `window_size` points."""
    squared_differences = squared_means = window_sum = 0.0
    for index in range(len(residuals)):
        # A lag of 3 points exceeds the speckle's correlation length.
        squared_differences += (residuals[index] - residuals[max(index - 3, 0)]) ** 2
        window_sum += residuals[index] - (
            residuals[index - window_size] if index >= window_size else 0.0
        )
        squared_means += (window_sum / window_size) ** 2
    squared_means *= 1.7  # Compensates for the variance that the fit absorbs.
    count = len(residuals)
    return math.sqrt(squared_differences / 2 / count), math.sqrt(squared_means / count)


@jit_compile
def _compute_rms(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return math.sqrt(total / len(values))
