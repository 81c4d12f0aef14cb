"""Diameter, depth and position of a pore."""

import math

import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.findings import Measurement, Sizes
from weldsight.inspection.stereo.measurement.contrast import compute_blob_contrast
from weldsight.inspection.stereo.measurement.pore_contour import (
    RAY_COUNT,
    BlobContour,
    find_contour,
    fit_ellipse,
    refine_contour,
)
from weldsight.inspection.stereo.measurement.pore_depth import estimate_pore_depth
from weldsight.inspection.stereo.measurement.surface_fit import LocalSurface, fit_local_surface
from weldsight.inspection.stereo.measurement.visibility import find_invisible_points
from weldsight.numerics.polyline import compute_diameter
from weldsight.stereo.stereo_pair import StereoPair

# Tuned values are empirical unless a comment gives their origin.
_MIN_CONTRAST = 0.5  # In the left view. The right view needs half of it.
_MIN_DIAMETER_TO_BOX_RATIO = 0.35  # Below it, the box holds a cluster of pores.
_RIGHT_SEARCH_RATIO = 0.2  # Of the radius, around the left contour.
_SINGLE_VIEW_SIGMA_RATIO = 1.5  # Inflates the contour's sigma if the right view is unusable.
_EDGE_SIGMA_PX = 0.35  # Of an edge within its blur.
_MAX_DEPTH_SIGMA_MM = 0.065  # Above it, the error would too often exceed 0.1 mm.
_MIN_DEPTH_SIGMAS = 2.5  # For a depth to be reported.
_MAX_PROTRUSION_SIGMAS = 1.5  # A blob that protrudes further is not a pore.
_DEPTH_BIAS_PX = 0.2  # Disparity that blur removes from a depth, from simulation.


def measure_pore(pair: StereoPair, box_px: Floats) -> Sizes | None:
    """Measure the pore in a box of the raw left frame.

    Returns None if there is no dark blob, the views do not match, or the blob protrudes.
    """
    raw_contour = find_contour(pair.gray["left"], box_px)
    if compute_blob_contrast(pair.gray["left"], raw_contour.points_px) < _MIN_CONTRAST:
        return None
    surface = fit_local_surface(pair, raw_contour.points_px)
    if surface is None:
        return None
    contour_px, contour_mm, diameter = _fuse_contours(surface, raw_contour)
    ellipse_px = fit_ellipse(contour_px)
    raw_depth = estimate_pore_depth(surface, ellipse_px)
    if raw_depth and raw_depth.mm < -_MAX_PROTRUSION_SIGMAS * raw_depth.sigma_mm:
        return None
    point_mm, depth_sigma_mm = surface.triangulate_point(ellipse_px.sum(0) / RAY_COUNT)
    # Other pores of a cluster may be larger, so its diameter is a lower bound.
    box_side_px = max(box_px[2:] - box_px[:2])
    is_cluster = compute_diameter(raw_contour.points_px) < _MIN_DIAMETER_TO_BOX_RATIO * box_side_px
    is_partial = bool(is_cluster or find_invisible_points(pair, raw_contour.points_px).any())
    depth = None if is_partial else _correct_depth(raw_depth, surface)
    return Sizes(
        point_mm=point_mm,
        point_sigma_mm=math.hypot(depth_sigma_mm, diameter.sigma_mm, 0.5 * surface.mm_per_px),
        diameter=diameter,
        depth=depth,
        below_resolution=depth is None,
        partial=is_partial,
        path_mm=contour_mm,
    )


def _fuse_contours(surface: LocalSurface, left: BlobContour) -> tuple[Floats, Floats, Measurement]:
    """Return the mean of both views' contours, in ROI pixels and in 3D, and its diameter."""
    roi, left_px = surface.roi, surface.contour_px
    disparities_px = surface.compute_disparity_px(left_px)
    shifts_px = disparities_px[:, None] * (1, 0)
    right = refine_contour(roi.gray["right"], left_px - shifts_px, _RIGHT_SEARCH_RATIO)
    if compute_blob_contrast(roi.gray["right"], right.points_px) < _MIN_CONTRAST / 2:
        # Glare or the torch covers the pore in the right view.
        right_px, contour_sigma_px = left_px, _SINGLE_VIEW_SIGMA_RATIO * left.sigma_px
    else:
        right_px = right.points_px + shifts_px
        contour_sigma_px = (left.sigma_px + right.sigma_px) / 2
    contours_px = np.array([left_px, right_px, (left_px + right_px) / 2])
    contours_mm = roi.compute_points_mm(contours_px, disparities_px)
    left_diameter_mm, right_diameter_mm, diameter_mm = map(compute_diameter, contours_mm)
    mean_px, mean_mm = contours_px[2], contours_mm[2]

    # A contour that is both noisy and elongated has often followed a ripple or a shadow.
    chords_mm = mean_mm[: RAY_COUNT // 2] - mean_mm[RAY_COUNT // 2 :]
    elongation_mm = diameter_mm - np.sqrt(np.vecdot(chords_mm, chords_mm)).mean()
    contour_sigma_mm = contour_sigma_px * surface.mm_per_px
    sigma_mm = math.hypot(
        _EDGE_SIGMA_PX * surface.mm_per_px,
        left_diameter_mm - right_diameter_mm,
        1.2 * min(elongation_mm, 4 * contour_sigma_mm),
    )
    return mean_px, mean_mm, Measurement(diameter_mm, sigma_mm)


def _correct_depth(depth: Measurement | None, surface: LocalSurface) -> Measurement | None:
    """Return `depth` corrected for blur, or None if it is below the resolution."""
    if depth is None or depth.sigma_mm > min(_MAX_DEPTH_SIGMA_MM, depth.mm / _MIN_DEPTH_SIGMAS):
        return None
    bias_mm = _DEPTH_BIAS_PX * surface.mm_per_disparity_px
    return Measurement(depth.mm + bias_mm, math.hypot(depth.sigma_mm, 2 / 3 * bias_mm))
