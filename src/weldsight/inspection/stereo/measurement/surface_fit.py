"""A quadratic disparity model of the surface around a contour, fitted to both views."""

import math
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.imaging.interpolation import interpolate_pixel
from weldsight.inspection.stereo.measurement.pore_contour import RAY_COUNT, fit_ellipse
from weldsight.jit import jit_compile
from weldsight.numerics.least_squares import compute_dot_product, solve_ridge_regression
from weldsight.stereo.rectified_roi import DISPARITY_SHIFTS_PX, RectifiedRoi
from weldsight.stereo.stereo_pair import StereoPair

# Tuned values are empirical.
_RING_POSITIONS = np.linspace(0, 1, 14)[:, None]  # Across the annulus that is matched.
_ANNULUS_WIDTH_RATIO = 0.55  # Of the contour's radius.
_ANNULUS_MARGIN_PX = 8  # Added to that width.
_MIN_CORRELATION = 0.25
_CURVATURE_SIGMA_PER_MM = 0.2  # The prior on a bead's curvature.
_RIPPLE_SIGMA_PX = 0.1  # Of the disparity inside the contour, where the annulus has no samples.
_PX_PER_INDEPENDENT_SAMPLE = 8  # Blur correlates neighboring pixels.
_ITERATION_COUNT = 8
_OVERRELAXATION = 1.5  # Noise in the gradients shortens a plain Gauss-Newton step.
_SECTOR_COUNT = 12
_PLANAR_REGULARIZATION = (0, 0, 0, 1e15, 1e15, 1e15)  # Forces the quadratic terms to 0.


class LocalSurface(NamedTuple):
    """Disparity as a quadratic polynomial. Pixels and disparities are relative to `roi`."""

    roi: RectifiedRoi
    contour_px: Floats  # (RAY_COUNT, 2) in the left view.
    center_px: Floats  # The polynomial's origin.
    coefficients: Floats  # (6,) for `build_quadratic_basis`.
    sigma_px: float  # Of the disparity at the center.

    @property
    def mm_per_px(self) -> float:
        """The size of a pixel at the center."""
        disparity_px = float(self.coefficients[0]) + self.roi.disparity_origin_px
        return self.roi.pair.compute_mm_per_px(disparity_px)

    @property
    def mm_per_disparity_px(self) -> float:
        """The change in depth per pixel of disparity, at the center."""
        camera = self.roi.pair.camera
        return camera.compute_depth_sigma_mm(self.mm_per_px * camera.focal_px, 1.0)

    def compute_disparity_px(self, points_px: Floats) -> Floats:
        """Return the (N,) disparities at (N, 2) points."""
        return build_quadratic_basis(points_px - self.center_px) @ self.coefficients

    def triangulate_point(self, point_px: Floats) -> tuple[Floats, float]:
        """Return the (3,) position of a point near the center, and its depth sigma, in mm."""
        points_px = point_px[None]
        point_mm = self.roi.compute_points_mm(points_px, self.compute_disparity_px(points_px))[0]
        return point_mm, self.mm_per_disparity_px * self.sigma_px


def fit_local_surface(pair: StereoPair, raw_contour_px: Floats) -> LocalSurface | None:
    """Fit the surface in an annulus around a (RAY_COUNT, 2) contour of the raw left frame.

    Returns None if the two views do not match there.
    """
    camera = pair.camera
    contour_px = camera.rectify_points("left", raw_contour_px)
    ellipse_px = fit_ellipse(contour_px)
    initial_px = pair.estimate_disparity_px(ellipse_px).astype(float)
    if not np.isfinite(initial_px).all():
        return None
    rays_px = ellipse_px - ellipse_px.sum(0) / RAY_COUNT
    radius_px = float(np.hypot(*rays_px.T).sum()) / RAY_COUNT
    roi = RectifiedRoi(pair, contour_px, initial_px, 0.6 * radius_px + 12)
    center_px = ellipse_px[0] - rays_px[0] - roi.origin_px
    initial_px = initial_px - roi.disparity_origin_px

    ratios = 1 + _RING_POSITIONS * (_ANNULUS_WIDTH_RATIO + _ANNULUS_MARGIN_PX / radius_px)
    offsets_px = (rays_px[:, None] * ratios).reshape(-1, 2)
    design, points_px = build_quadratic_basis(offsets_px), center_px + offsets_px

    # Start from a plane through the coarse disparities, at the shift that correlates best.
    coefficients = solve_ridge_regression(
        build_quadratic_basis(rays_px),
        initial_px,
        np.ones(len(contour_px)),
        np.array(_PLANAR_REGULARIZATION),
    )[0].copy()
    shift_scores = roi.compute_correlation(points_px[::3], design[::3] @ coefficients).sum(1)
    coefficients[0] += DISPARITY_SHIFTS_PX[shift_scores.argmax()]

    quadratic_sigma = _CURVATURE_SIGMA_PER_MM / 2 * camera.baseline_mm / camera.focal_px
    regularization = np.array([0, 0, 0, 1, 0.5, 1]) / quadratic_sigma**2
    sigma_px, correlation = _refine_coefficients(
        roi.texture["left"], roi.texture["right"], points_px, design, regularization, coefficients
    )
    if not correlation > _MIN_CORRELATION:
        return None
    return LocalSurface(
        roi=roi,
        contour_px=contour_px - roi.origin_px,
        center_px=center_px,
        coefficients=coefficients,
        sigma_px=math.hypot(sigma_px, _RIPPLE_SIGMA_PX),
    )


def build_quadratic_basis(points: Floats) -> Floats:
    """Return the (N, 6) monomials 1, x, y, x², xy and y² of (N, 2) points."""
    x, y = points.T
    return np.array([x * 0 + 1, x, y, x * x, x * y, y * y]).T.copy()


@jit_compile
def _refine_coefficients(
    left: Image,
    right: Image,
    points_px: Floats,
    design: Floats,
    regularization: Floats,
    coefficients: Floats,
) -> tuple[float, float]:
    """Minimize the photometric error by robust Gauss-Newton, updating `coefficients` in place.

    Returns the sigma of the constant term, and the correlation between the views.
    """
    count = len(points_px)
    left_values, target_px = np.empty(count), np.empty(count)
    weights, weighted_steps = np.empty(count), np.empty(count)
    for i in range(count):
        left_values[i] = interpolate_pixel(left, points_px[i, 0], points_px[i, 1])
    for _ in range(_ITERATION_COUNT):
        product_sum = energy = 0.0
        for i in range(count):
            disparity_px = compute_dot_product(design[i], coefficients)
            x, y = points_px[i, 0] - disparity_px, points_px[i, 1]
            value = interpolate_pixel(right, x, y)
            gradient = interpolate_pixel(right, x + 0.5, y) - interpolate_pixel(right, x - 0.5, y)
            gradient = gradient + 1e-9
            residual = value - left_values[i]
            weights[i] = (
                gradient * gradient / (0.3 + residual * residual) / _PX_PER_INDEPENDENT_SAMPLE
            )
            target_px[i] = disparity_px + _OVERRELAXATION * residual / gradient
            weighted_steps[i] = weights[i] * residual / gradient
            product_sum += value * left_values[i]
            energy += (value * value + left_values[i] * left_values[i]) / 2
        solution, covariance = solve_ridge_regression(design, target_px, weights, regularization)
        for i in range(len(coefficients)):
            coefficients[i] = solution[i]

    # A ripple biases many pixels at once, so the variance is cluster-robust over sectors.
    variance = covariance[0, 0] / 4
    for sector in range(_SECTOR_COUNT):
        influence = 0.0
        for i in range(sector * count // _SECTOR_COUNT, (sector + 1) * count // _SECTOR_COUNT):
            influence += weighted_steps[i] * compute_dot_product(design[i], covariance[0])
        variance += influence * influence
    return variance**0.5, product_sum / (energy + 1e-9)
