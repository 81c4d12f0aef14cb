"""Robust local regression of a circular arc to the seam points near the torch.

A point's station is its signed distance from the torch along the direction of travel. A dropout is
an interval of the seam without measured points, such as a tack or glare leaves.
"""

import math
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.vector3 import Vector, add_scaled, dot, subtract

# All thresholds are empirical.
MAX_DROPOUT_MM = 30.0  # A longer dropout is not interpolated.
_MIN_DROPOUT_MM = 3.0  # Two consecutive points that are farther apart enclose a dropout.
_MAX_DROPOUT_TO_SUPPORT_RATIO = 6  # A dropout's length over the measured length on either side.
_MAX_DROPOUT_SLOPE = 0.08  # Against the path. A steeper arc across a dropout cuts a corner.
_MAX_SEAM_DISTANCE_MM = 25.0  # From the path. A point beyond it belongs to another seam.
_BANDWIDTHS_MM = (8.0, 4.0, 2.0, 1.0)  # Kernel radii, tried in order. The small ones fit a kink.
_MIN_NEIGHBOR_COUNT = 3  # Points that the kernel covers on each side of the torch.
_BANDWIDTH_MARGIN = 1.3  # Gives the farthest of those points a nonzero weight.
_LOOKAHEAD_POINT_COUNT = 12  # Points that are searched for the next dropout.
_VALIDATION_POINT_COUNT = 7  # Points on each side of the torch whose median residual is checked.
_MAX_RESIDUAL_MM = 0.1  # That median must be below this, or below _MAX_RESIDUAL_SIGMAS.
_MAX_RESIDUAL_SIGMAS = 3.0
_MIN_ARC_POINT_COUNT = 5  # With fewer points, no curvature is fitted.
_MIN_ARC_SPAN = 0.5  # The points' extent in bandwidths that is required to fit a curvature.
_MIN_LINE_SPAN = 0.05  # The same, to fit a slope.
_MAX_ITERATION_COUNT = 4
_OUTLIER_SQUARE_RATIO = 16  # An outlier's squared residual over the median squared residual.
_MIN_OUTLIER_SQUARE = 0.25  # A lower bound on an outlier's squared residual, in squared sigmas.
_RIDGE = 1e-6 * np.eye(3)  # Keeps the normal equations regular for any points.


class SeamArc(NamedTuple):
    """The curve y = a + b x + c (x² + |y|²), with x along `axis` from `origin_mm` and y across it.

    Unlike a parabola, this is exact for a circle, so it continues a tight curve across a dropout.
    """

    origin_mm: Vector
    axis: Vector
    a: Vector
    b: Vector
    c: Vector
    valid_length_mm: float  # From the torch to the next dropout, or to the last point searched.

    def project_point(self, position_mm: Vector) -> Vector:
        """Return the point of the arc that has the same station as `position_mm`."""
        x = dot(subtract(position_mm, self.origin_mm), self.axis)
        y = parabola = add_scaled(add_scaled(self.a, self.b, x), self.c, x * x)
        for _ in range(2):  # Fixed-point iteration for the |y|² term.
            y = add_scaled(parabola, self.c, dot(y, y))
        return add_scaled(add_scaled(self.origin_mm, self.axis, x), y, 1.0)


def fit_local_arc(
    points_mm: Floats, sigmas_mm: Floats, torch_mm: Vector, direction: Vector
) -> SeamArc | None:
    """Fit an arc to the seam points around the torch, with the largest bandwidth that fits them.

    Args:
        points_mm: (N, 3) seam points, in the order of measurement.
        sigmas_mm: (N,) standard uncertainties of the points.
        torch_mm: The torch's position on the programmed path.
        direction: The unit direction of travel.

    Returns:
        The arc, or None unless points on both sides of the torch agree with it.
    """
    axis = np.array(direction)
    stations_mm = points_mm @ axis - dot(torch_mm, direction)
    passed_indices = (stations_mm[:-1] <= 0).nonzero()[0]
    if not len(passed_indices):
        return None
    next_index = int(passed_indices[-1]) + 1
    previous_mm, next_mm = stations_mm[next_index - 1 : next_index + 1].tolist()
    if next_mm <= 0:
        return None

    upcoming_mm = points_mm[next_index - 1 : next_index + _LOOKAHEAD_POINT_COUNT].tolist()
    is_in_dropout, *is_dropout_ahead = (
        math.dist(*pair) > _MIN_DROPOUT_MM for pair in pairwise(upcoming_mm)
    )
    valid_length_mm = float(stations_mm[next_index + [*is_dropout_ahead, True].index(True)])
    spacing_mm = next_mm - previous_mm
    if is_in_dropout:
        # Interpolation needs points on both sides. A dropout that ends at a corner lacks them.
        support_mm = min(previous_mm - stations_mm[:next_index].min(), stations_mm[-1] - next_mm)
        if spacing_mm > MAX_DROPOUT_MM or support_mm < spacing_mm / _MAX_DROPOUT_TO_SUPPORT_RATIO:
            return None

    nearest_index = next_index - 1 if -previous_mm < next_mm else next_index
    origin_mm = points_mm[nearest_index] - stations_mm[nearest_index] * axis
    distances_mm = abs(stations_mm)
    neighbors = slice(max(next_index - _MIN_NEIGHBOR_COUNT, 0), next_index + _MIN_NEIGHBOR_COUNT)
    min_bandwidth_mm = _BANDWIDTH_MARGIN * distances_mm[neighbors].max()
    max_residual = max(_MAX_RESIDUAL_SIGMAS, _MAX_RESIDUAL_MM / sigmas_mm[nearest_index])
    for nominal_bandwidth_mm in _BANDWIDTHS_MM[:1] if is_in_dropout else _BANDWIDTHS_MM:
        bandwidth_mm = max(nominal_bandwidth_mm + spacing_mm, min_bandwidth_mm)
        covered_indices = (distances_mm < bandwidth_mm).nonzero()[0]
        window = slice(covered_indices[0], covered_indices[-1] + 1)
        x_mm = stations_mm[window]
        y_mm = (points_mm[window] - origin_mm).T - axis[:, None] * x_mm
        (a, b, c), residuals = _fit_coefficients(x_mm, y_mm, sigmas_mm[window], bandwidth_mm)
        if _fits_both_sides(residuals, next_index - window.start, max_residual):
            arc = SeamArc(tuple(origin_mm.tolist()), direction, a, b, c, valid_length_mm)
            cuts_corner = is_in_dropout and math.hypot(*b) > _MAX_DROPOUT_SLOPE
            is_near = math.dist(arc.project_point(torch_mm), torch_mm) < _MAX_SEAM_DISTANCE_MM
            return arc if is_near and not cuts_corner else None
    return None


def _fits_both_sides(residuals: Floats, split_index: int, max_residual: float) -> bool:
    """Return whether the median residual is below `max_residual` on each side of `split_index`."""
    behind = residuals[max(split_index - _VALIDATION_POINT_COUNT, 0) : split_index]
    ahead = residuals[split_index : split_index + _VALIDATION_POINT_COUNT]
    return all(median(side.tolist()) < max_residual for side in (behind, ahead))


def _fit_coefficients(
    x_mm: Floats, y_mm: Floats, sigmas_mm: Floats, bandwidth_mm: float
) -> tuple[list[Vector], Floats]:
    """Return a, b and c for (N,) `x_mm` and (3, N) `y_mm`, and the (N,) residuals in sigmas.

    This is iteratively reweighted least squares, with a tricube kernel and Geman-McClure weights.
    """
    span = (x_mm[-1] - x_mm[0]) / bandwidth_mm
    if len(x_mm) >= _MIN_ARC_POINT_COUNT and span > _MIN_ARC_SPAN:
        term_count = 3
    else:
        term_count = 2 if span > _MIN_LINE_SPAN else 1
    design = np.ones((3, len(x_mm)))
    design[1] = x_mm
    design[2] = x_mm * x_mm + (y_mm * y_mm).sum(0)
    design[term_count:] = 0
    precisions = 1 / (sigmas_mm * sigmas_mm)
    t = np.minimum(abs(x_mm) / bandwidth_mm, 1)
    weights = kernel_weights = (1 - t * t * t) ** 3 * precisions
    for _ in range(_MAX_ITERATION_COUNT):
        weighted = design * weights
        coefficients = np.linalg.solve(weighted @ design.T + _RIDGE, weighted @ y_mm.T)
        squares = np.square(y_mm - coefficients.T @ design).sum(0) * precisions
        sorted_squares = np.sort(squares)
        median_square = sorted_squares[(len(x_mm) - 1) // 2]
        outlier_square = max(_OUTLIER_SQUARE_RATIO * median_square, _MIN_OUTLIER_SQUARE)
        if sorted_squares[-1] < outlier_square:
            break
        weights = kernel_weights / np.square(1 + squares / outlier_square)
    return list(map(tuple, coefficients.tolist())), np.sqrt(squares)
