"""Outlier rejection for the seam points of a scan.

A spike is a short run of points that leaves the curve and returns to it. A hook is a short run at
an end of the seam that leaves the curve.
"""

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Mask
from weldsight.guidance.curve_smoothing import fit_curve

# All thresholds are empirical.
_MIN_DEVIATION_SIGMAS = 4.0  # An outlier's distance from the curve, over the radial scatter.
_MAX_SPIKE_POINT_COUNT = 2  # A longer run is part of the curve.
_MIN_BEND_LEVERAGE = 2  # A spike's deviation beyond the tolerance, over that of its neighbors.
_DROPOUT_SPACING_RATIO = 1.5  # Divides the span across a spike, over the point spacing beside it.
_MAX_HOOK_MM = 4.0  # A longer end is a leg of a corner.
_MAX_HOOK_POINT_COUNT = 4  # One more fills the curve's smallest window.
_MAX_END_KINK = 0.08  # Deviation per millimeter of extrapolation: about 5 degrees.
_END_CONTEXT_POINT_COUNT = 32  # The points at each end that are used to find a hook.
_MIN_CONTEXT_RATIO = 3  # Of the points that predict an end to those that are tested.


def find_inliers(points_mm: Floats, normals: Floats, sigmas_mm: Floats) -> Mask:
    """Return an (N,) mask of the points that are in no spike or hook.

    The arguments are those of `fit_curve`.
    """
    is_inlier = np.ones(len(points_mm), bool)
    tolerance_mm = _MIN_DEVIATION_SIGMAS * fit_curve(points_mm, normals, sigmas_mm).scatter_mm
    for count in range(1, _MAX_SPIKE_POINT_COUNT + 1):
        indices = np.flatnonzero(is_inlier)
        starts = _find_spike_starts(points_mm[indices], count, tolerance_mm)
        is_inlier[indices[starts[:, None] + np.arange(count)]] = False
    for direction in (1, -1):
        indices = np.flatnonzero(is_inlier)[::direction][-_END_CONTEXT_POINT_COUNT:]
        count = _count_hook_points(points_mm[indices], normals[indices], sigmas_mm[indices])
        is_inlier[indices[len(indices) - count :]] = False
    if is_inlier.sum() <= _MIN_CONTEXT_RATIO:  # Too few points to identify a single outlier.
        remaining_mm = points_mm[is_inlier]
        length_mm = np.linalg.norm(remaining_mm[-1] - remaining_mm[0])
        max_bend_mm = tolerance_mm + _MAX_END_KINK * length_mm / 4
        is_inlier &= _compute_chord_deviation_mm(remaining_mm) < max_bend_mm
    return is_inlier


def _find_spike_starts(points_mm: Floats, count: int, tolerance_mm: float) -> NDArray[np.intp]:
    """Return the first index of each run of `count` points that leaves the curve and returns.

    At a corner or on an arc, the run's neighbors deviate about as much, so it is not a spike.
    """
    starts = np.arange(2, len(points_mm) - count - 1)
    far_before, before, after, far_after = (
        points_mm[starts + offset] for offset in (-2, -1, count, count + 1)
    )
    deviations_mm = [
        _compute_line_distance_mm(points_mm[starts + offset], before, after - before)
        for offset in range(count)
    ]
    bends_mm = np.maximum(
        _compute_line_distance_mm(before, far_before, after - far_before),
        _compute_line_distance_mm(after, before, far_after - before),
    )
    # Across a dropout, the neighbors' deviations understate how far the curve may bend.
    distances_mm = np.linalg.norm([before - far_before, after - before, far_after - after], axis=2)
    spacing_ratios = distances_mm[1] / distances_mm[[0, 2]].min(axis=0).clip(1e-9)
    leverage = np.maximum(_MIN_BEND_LEVERAGE, spacing_ratios / _DROPOUT_SPACING_RATIO)
    return np.asarray(starts[np.min(deviations_mm, axis=0) > tolerance_mm + leverage * bends_mm])


def _count_hook_points(points_mm: Floats, normals: Floats, sigmas_mm: Floats) -> int:
    """Return how many of the last points leave the tangent of the curve through the others."""
    max_count = min(_MAX_HOOK_POINT_COUNT, len(points_mm) // (1 + _MIN_CONTEXT_RATIO))
    for count in range(max_count, 0, -1):
        hook_mm = points_mm[-count:]
        if np.linalg.norm(hook_mm[-1] - hook_mm[0]) > _MAX_HOOK_MM:
            continue
        curve = fit_curve(points_mm[:-count], normals[:-count], sigmas_mm[:-count])
        end_mm, tangent = curve.points_mm[-1], curve.tangents[-1]
        distances_mm = np.linalg.norm(hook_mm - end_mm, axis=1)
        spacing_mm = np.linalg.norm(end_mm - curve.points_mm[-2]) + 1e-9
        curvature = (tangent - curve.tangents[-2]) / spacing_mm
        # The seam may continue straight, or keep its curvature.
        deviations_mm = np.minimum(
            _compute_line_distance_mm(hook_mm, end_mm, tangent),
            _compute_line_distance_mm(
                hook_mm - np.outer(distances_mm**2 / 2, curvature), end_mm, tangent
            ),
        )
        tolerance_mm = _MIN_DEVIATION_SIGMAS * curve.scatter_mm
        if (deviations_mm > np.hypot(tolerance_mm, _MAX_END_KINK * distances_mm)).all():
            # If the points before the hook are collinear with it, it is the end of a corner's leg.
            bend_mm = _compute_chord_deviation_mm(points_mm[-_MAX_HOOK_POINT_COUNT - 1 :])
            return count if bend_mm > tolerance_mm / 2 else 0
    return 0


def _compute_chord_deviation_mm(points_mm: Floats) -> float:
    """Return the maximum distance of (N, 3) points from the line through the first and last."""
    chord_mm = points_mm[-1] - points_mm[0]
    return float(_compute_line_distance_mm(points_mm, points_mm[0], chord_mm).max())


def _compute_line_distance_mm(points_mm: Floats, origins_mm: Floats, directions: Floats) -> Floats:
    """Return the distances of points from lines. `directions` need not be normalized."""
    areas = np.linalg.norm(np.cross(points_mm - origins_mm, directions), axis=-1)
    return np.asarray(areas / np.linalg.norm(directions, axis=-1).clip(1e-9))
