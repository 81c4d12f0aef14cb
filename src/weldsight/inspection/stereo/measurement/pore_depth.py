"""Depth of a pore's bottom below the surrounding surface."""

import math
from functools import cache

import numpy as np

from weldsight.array_types import Floats
from weldsight.imaging.interpolation import sample_bilinear
from weldsight.inspection.findings import Measurement
from weldsight.inspection.stereo.measurement.surface_fit import LocalSurface, build_quadratic_basis

# Tuned values are empirical.
_EDGE_BLUR_PX = 2.5  # Excluded inside the contour: it would bias the depth toward 0.
_MAX_INNER_RADIUS_RATIO = 0.8
_MIN_INNER_RADIUS_PX = 1.5
_MAX_GRID_SIZE = 16  # Samples across the pore.
_PX_PER_INDEPENDENT_SAMPLE = 5  # Blur correlates neighboring pixels.
_MAX_INDEPENDENT_SAMPLE_COUNT = 60  # No pore matches the bowl model exactly.
_SHAPE_EXPONENTS = np.array([0.3, 0.65, 1.0], np.float32)[:, None]  # Flat bottom to paraboloid.
_DEPTH_RATIOS = np.linspace(-0.5, 1, 31, dtype=np.float32)  # Of the maximum depth.
_MAX_DEPTH_TO_RADIUS_RATIO = 2.2
_MAX_DISPARITY_CHANGE_PX = 12
_MISMATCH_SIGMA_PX = 3  # At a correlation of 0, as from a highlight that moves with the view.

_PIXEL_CORNERS_PX = np.array([(0, 0), (1, 0), (0, 1)])


def estimate_pore_depth(surface: LocalSurface, ellipse_px: Floats) -> Measurement | None:
    """Estimate the depth along the surface normal. It is negative for a protrusion.

    The result is the posterior mean over bowls of several depths and shapes, each weighted by the
    correlation of the views under it. `ellipse_px` is the pore's `fit_ellipse`, in ROI pixels.
    Returns None if the pore is too small.
    """
    center_px = ellipse_px.sum(0) / len(ellipse_px)
    axes_px = ellipse_px[[0, len(ellipse_px) // 4]] - center_px
    minor_px, major_px = sorted(np.hypot(*axes_px.T).tolist())
    inner_ratio = min(1 - _EDGE_BLUR_PX / minor_px, _MAX_INNER_RADIUS_RATIO)
    if inner_ratio * minor_px < _MIN_INNER_RADIUS_PX:
        return None
    grid_size = min(int(2 * inner_ratio * major_px) + 2, _MAX_GRID_SIZE)
    disk, shading_basis = _build_disk_grid(grid_size)
    points_px = center_px + disk @ (inner_ratio * axes_px)
    left_x, left_y = points_px.T.astype(np.float32)
    right_x = left_x - surface.compute_disparity_px(points_px).astype(np.float32)

    # Sample both views under each combination of depth and shape.
    dx_per_mm, dy_per_mm, disparity_per_mm = _compute_depth_derivatives(surface, center_px)
    depths_mm = _DEPTH_RATIOS * min(
        _MAX_DEPTH_TO_RADIUS_RATIO * major_px * surface.mm_per_px,
        _MAX_DISPARITY_CHANGE_PX / disparity_per_mm,
    )
    shapes = (1 - inner_ratio**2 * (disk * disk).sum(1, np.float32)) ** _SHAPE_EXPONENTS
    bowls_mm = (depths_mm[:, None, None] * shapes).reshape(-1, len(disk))
    y, gray = left_y + dy_per_mm * bowls_mm, surface.roi.gray
    left = sample_bilinear(gray["left"], left_x + dx_per_mm * bowls_mm, y)
    right = sample_bilinear(gray["right"], right_x + (dx_per_mm + disparity_per_mm) * bowls_mm, y)
    # Smooth shading carries no information on depth.
    left -= left @ shading_basis @ shading_basis.T
    right -= right @ shading_basis @ shading_basis.T
    energies = np.vecdot(left, left) * np.vecdot(right, right)
    correlations = np.maximum(np.vecdot(left, right) / np.sqrt(energies + 1), 0)

    sample_count = min(
        len(disk),
        np.pi * inner_ratio**2 * minor_px * major_px / _PX_PER_INDEPENDENT_SAMPLE,
        _MAX_INDEPENDENT_SAMPLE_COUNT,
    )
    log_likelihoods = -sample_count / 2 * np.log(1.01 - correlations * correlations)
    posterior = np.exp(log_likelihoods - log_likelihoods.max()).reshape(len(depths_mm), -1).sum(1)
    posterior /= posterior.sum()
    depth_mm = float(posterior @ depths_mm)
    quantization_variance = (depths_mm[1] - depths_mm[0]) ** 2 / 12
    variance = posterior @ (depths_mm - depth_mm) ** 2 + quantization_variance
    mismatch_sigma_px = _MISMATCH_SIGMA_PX * (1 - correlations.max())
    model_sigma_mm = math.hypot(surface.sigma_px, mismatch_sigma_px) / disparity_per_mm
    return Measurement(depth_mm, math.hypot(variance**0.5, model_sigma_mm))


def _compute_depth_derivatives(
    surface: LocalSurface, point_px: Floats
) -> tuple[float, float, float]:
    """Return the change in left x and y, and the loss of disparity, in px per mm of depth."""
    roi, corners_px = surface.roi, point_px + _PIXEL_CORNERS_PX
    corners_mm = roi.compute_points_mm(corners_px, surface.compute_disparity_px(corners_px))
    (ux, uy, uz), (vx, vy, vz) = corners_mm[1:] - corners_mm[0]
    normal = np.array([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx])  # Inward.
    offsets_mm = np.array([0 * normal, normal / math.hypot(*normal)])
    pixels, disparities_px = roi.pair.camera.project_points(corners_mm[0] + offsets_mm)
    dx_px, dy_px = (pixels[1] - pixels[0]).tolist()
    return dx_px, dy_px, float(disparities_px[0] - disparities_px[1])


@cache
def _build_disk_grid(size: int) -> tuple[Floats, Floats]:
    """Return the (N, 2) grid points in the unit disk, and an orthonormal (N, 6) quadratic basis."""
    square = np.indices((size, size)).reshape(2, -1).T * (2 / (size - 1)) - 1
    disk = square[np.hypot(*square.T) <= 1.001]
    return disk, np.linalg.qr(build_quadratic_basis(disk))[0].astype(np.float32)
