"""Subpixel contour of a dark blob in one image."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.imaging.interpolation import sample_bilinear
from weldsight.jit import jit_compile
from weldsight.numerics.dynamic_programming import find_best_columns
from weldsight.numerics.least_squares import (
    compute_dot_product,
    fit_peak_offset,
    solve_ridge_regression,
)
from weldsight.numerics.statistics import compute_median

RAY_COUNT = 48
_ANGLES_RAD = np.arange(RAY_COUNT) * 2 * np.pi / RAY_COUNT
UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)])
_FOURIER_BASIS = np.column_stack(
    [np.ones(RAY_COUNT)] + [wave(k * _ANGLES_RAD) for k in (1, 2, 3) for wave in (np.cos, np.sin)]
)
_WRAP_COUNT = RAY_COUNT // 4  # Rays that are repeated at both ends, so that the contour closes.

# Tuned values are empirical.
_FOURIER_REGULARIZATION = np.array([0, 0, 0, 0.5, 0.5, 6, 6])  # A contour is nearly an ellipse.
_INTENSITY_OFFSET = 12.0  # Gray levels. It keeps noise in dark regions from scoring as contrast.
_COARSE_SEARCH_RATIO = 0.65  # Of the radius.
_FINE_SEARCH_RATIO = 0.3
_MIN_STEP_RATIO = 0.03  # Of the radius, between samples on a ray.
_MAX_EDGE_SCORE = 1.3  # Relative to the median ray's strongest edge.
_RADIAL_STEP_COST = 0.1
_MIN_RADIUS_RATIO = 0.2  # Of the initial radius.
_IRLS_ITERATION_COUNT = 4

# The scale-space search for the initial blob, on a grid that covers twice the box.
_CELLS_PER_BOX = 12
_BLOB_RADII = 0.17 * _CELLS_PER_BOX * 1.44 ** np.arange(5)  # In cells.
_CELL_OFFSETS = np.arange(-_CELLS_PER_BOX, _CELLS_PER_BOX + 1)
_CENTER_PRIOR = np.exp(
    -2 * (_CELL_OFFSETS[:, None] ** 2 + _CELL_OFFSETS**2) / _CELLS_PER_BOX**2, dtype=np.float32
)


class BlobContour(NamedTuple):
    """A smooth closed contour."""

    points_px: Floats  # (RAY_COUNT, 2)
    sigma_px: float  # Of the edge points around the smooth contour.


def find_contour(gray: Image, box_px: Floats) -> BlobContour:
    """Return the contour of the darkest blob that approximately fills `box_px`."""
    coarse = refine_contour(gray, _find_darkest_blob(gray, box_px), _COARSE_SEARCH_RATIO)
    return refine_contour(gray, fit_ellipse(coarse.points_px), _FINE_SEARCH_RATIO)


def refine_contour(gray: Image, initial_px: Floats, search_ratio: float) -> BlobContour:
    """Move a (RAY_COUNT, 2) contour radially onto an edge that is dark on the inside.

    The search extends `search_ratio` of the radius inward and outward.
    """
    center_px = initial_px.sum(0) / RAY_COUNT
    rays_px = initial_px - center_px
    radii_px = np.hypot(*rays_px.T)
    step = max(0.5 / max(compute_median(radii_px), 1), _MIN_STEP_RATIO)
    step_count = max(int(search_ratio / step), 4) + 3
    ratios = 1 + step * np.arange(-min(step_count, int(1 / step) + 1), step_count + 1)
    polar = sample_bilinear(gray, *(center_px[:, None, None] + rays_px.T[..., None] * ratios))
    polar = cv2.GaussianBlur(polar.astype(np.float32), (5, 1), 1)
    gradients = polar[:, 2:] - polar[:, :-2]
    # The relative gradient prefers the dark region's edge to an adjacent specular highlight.
    scores = gradients / (2 * polar[:, 1:-1] + (cv2.mean(polar)[0] + _INTENSITY_OFFSET))
    scores = np.minimum(scores / (abs(compute_median(scores.max(1))) + 1e-4), _MAX_EDGE_SCORE)
    wrapped = np.concatenate([scores[-_WRAP_COUNT:], scores, scores[:_WRAP_COUNT]])
    columns = find_best_columns(wrapped, _RADIAL_STEP_COST)[_WRAP_COUNT:-_WRAP_COUNT]
    initial_column = (1 - ratios[1]) / step
    offsets_px, sigma_px = _fit_edge(gradients, columns, initial_column, step * radii_px)
    scales = np.maximum(1 + offsets_px / radii_px, _MIN_RADIUS_RATIO)
    return BlobContour(center_px + rays_px * scales[:, None], sigma_px)


def fit_ellipse(polygon_px: Floats) -> Floats:
    """Return (RAY_COUNT, 2) points on the ellipse with the polygon's first and second moments."""
    moments = cv2.moments((polygon_px - polygon_px[0]).astype(np.float32))
    x, y, xx, xy, yy = (
        moments[name] / (moments["m00"] + 1e-9) for name in ("m10", "m01", "mu20", "mu11", "mu02")
    )
    # Twice the square root of the 2 x 2 covariance, in closed form.
    root_det = max(xx * yy - xy * xy, 0.04) ** 0.5
    shifted = np.array([[xx + root_det, xy], [xy, yy + root_det]])
    axes_px = shifted * 2 / abs(xx + yy + 2 * root_det) ** 0.5
    return np.asarray(UNIT_CIRCLE @ axes_px + (polygon_px[0] + (x, y)))


@jit_compile
def _fit_edge(
    gradients: Floats, columns: NDArray[np.int64], initial_column: float, steps_px: Floats
) -> tuple[Floats, float]:
    """Fit a Fourier series to the gradient peaks, by iteratively reweighted least squares.

    Returns each ray's outward offset from the initial contour, and the residuals' sigma.
    """
    offsets_px, weights, fitted_px = np.empty(RAY_COUNT), np.empty(RAY_COUNT), np.zeros(RAY_COUNT)
    for ray in range(RAY_COUNT):
        gradient, i = gradients[ray], min(max(columns[ray], 2), gradients.shape[1] - 3)
        i += int(gradient[i + 1] > gradient[i]) - int(gradient[i - 1] > gradient[i])
        subpixel = fit_peak_offset(gradient[i - 1], gradient[i], gradient[i + 1])
        offsets_px[ray], weights[ray] = (i + subpixel - initial_column) * steps_px[ray], 1.0
    sigma_px = 0.0
    for _ in range(_IRLS_ITERATION_COUNT):
        coefficients = solve_ridge_regression(
            _FOURIER_BASIS.copy(), offsets_px, weights, _FOURIER_REGULARIZATION.copy()
        )[0]
        sigma_px = 0.0
        for ray in range(RAY_COUNT):
            fitted_px[ray] = compute_dot_product(_FOURIER_BASIS[ray], coefficients)
            # A normal distribution's sigma is 1.25 times its mean absolute deviation.
            sigma_px += 1.25 * abs(offsets_px[ray] - fitted_px[ray]) / RAY_COUNT
        for ray in range(RAY_COUNT):
            residual = (offsets_px[ray] - fitted_px[ray]) / (1.5 * sigma_px + 0.1)
            weights[ray] = 1 / (1 + residual * residual)
    return fitted_px, sigma_px


def _find_darkest_blob(gray: Image, box_px: Floats) -> Floats:
    """Return (RAY_COUNT, 2) points around the strongest difference-of-Gaussians response."""
    center_px = (box_px[:2] + box_px[2:] - 1) / 2
    cell_px = (box_px[2:] - box_px[:2]) / _CELLS_PER_BOX
    cell_px = np.maximum(cell_px, 0.5 * max(cell_px))
    image_from_grid = np.column_stack([np.diag(cell_px), center_px - _CELLS_PER_BOX * cell_px])
    grid = cv2.warpAffine(
        gray,
        image_from_grid,
        _CENTER_PRIOR.shape,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    log_grid = np.log(grid + np.float32(_INTENSITY_OFFSET))
    blurred = np.array([cv2.GaussianBlur(log_grid, (0, 0), radius / 2) for radius in _BLOB_RADII])
    responses = (blurred[1:] - blurred[:-1]) * _CENTER_PRIOR * _BLOB_RADII[:-1, None, None] ** 0.3
    scale, row, column = np.unravel_index(responses.argmax(), responses.shape)
    circle = _CELL_OFFSETS[[column, row]] + _BLOB_RADII[scale] * UNIT_CIRCLE
    return np.asarray(center_px + circle * cell_px)
