"""Multiscale local regression of a smooth curve to seam points.

Each window is fitted with a parabola whose curvature is kept if it is gentle or significant. A
point averages the windows that contain it, weighted by precision and goodness of fit. A window
across a corner fits badly, so the corner stays sharp; an end is fitted like one side of a corner.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from weldsight.array_types import Floats
from weldsight.geometry.transforms import normalize_vectors
from weldsight.numerics.polynomial_regression import (
    compute_garrote_factor,
    compute_weighted_dot,
    iterate_orthonormal_polynomials,
)

REVERSAL_COSINE = -0.9  # Beyond this turn, about 155 degrees, the rotation axis is noise.
_WINDOW_POINT_COUNTS = (5, 8, 12, 18, 27, 40, 60)  # Each is 1.5 times the last.
_MIN_POINT_COUNT = _WINDOW_POINT_COUNTS[0]
_MAX_WINDOW_MM = 64.0  # A longer window adds little precision. Empirical.
_SCATTER_WINDOW_MM = 8.0  # Deviations from a parabola of this length are noise. Empirical.
_MIN_CURVATURE_SIGMAS = 3.0  # Noise alone exceeds it in 0.3% of the windows.
_TYPICAL_RADIUS_MM = 400.0  # Its inverse is the prior's sigma of curvature. Empirical.
_MIN_SCATTER_MM = 0.025  # About a robot's repeatability: finer detail should not turn the torch.
_FALLBACK_SCATTER_MM = 0.1  # For too few points to estimate it; typical of real scans.
_FALLBACK_WEIGHT = 1e-100  # Of the measured point; negligible beside that of any window.
_MAX_TESTED_DEGREE = 4  # Terms above the parabola's reveal a smooth misfit that chi-square dilutes.
_NOISE_SQUARE_BOUND = 2.0  # Of a squared coefficient in sigmas; 84% of noise stays below it.
_GOODNESS_EXPONENT = 3.0  # Chosen on benchmarks/scan_path.py with seeds 0 to 19.


@dataclass(frozen=True, eq=False)
class SmoothedCurve:
    """A curve, evaluated at each of the N points that it was fitted to."""

    points_mm: Floats  # (N, 3)
    tangents: Floats  # (N, 3) unit vectors
    scatter_mm: float  # The radial standard deviation of the measured points about the curve.


@dataclass(frozen=True, eq=False)
class _Windows:
    """W windows of n points, each in a frame along its chord."""

    indices: NDArray[np.intp]  # (W, n)
    centers_mm: Floats  # (W, 1, 3)
    axes: Floats  # (W, 3, 3): rows along the chord, lateral, and along the joint's normal
    x_mm: Floats  # (W, n, 1)
    y_mm: Floats  # (W, n, 2)


@dataclass(frozen=True, eq=False)
class _ParabolaFit:
    """The fitted parabolas at the points of their windows. Arrays are (W, n, 2) unless noted."""

    y_mm: Floats
    slopes: Floats
    y_variances_mm2: Floats
    slope_variances: Floats
    goodness: Floats  # (W, 1, 1): 1 where noise explains the residuals, falling steeply beyond


def fit_curve(points_mm: Floats, normals: Floats, sigmas_mm: Floats) -> SmoothedCurve:
    """Fit a smooth curve to ordered points, and evaluate it at each of them.

    Args:
        points_mm: (N, 3) seam points, with N >= 2.
        normals: (N, 3) unit vectors that point out of the joint.
        sigmas_mm: (N,) standard uncertainties, of random errors only.
    """
    scatter_mm = _estimate_scatter_mm(points_mm, normals)
    median_mm2 = np.median(sigmas_mm) ** 2
    excess_mm2 = (sigmas_mm[:, None] ** 2 - median_mm2).clip(0)
    variances_mm2 = np.maximum(scatter_mm**2, median_mm2 / 2) + excess_mm2 / 2
    # Where no window is valid, as between two reversals, the measured point remains.
    weight_sums = np.full((len(points_mm), 1), _FALLBACK_WEIGHT)
    point_sums = _FALLBACK_WEIGHT * points_mm
    steps_mm = np.diff(points_mm, axis=0)
    lengths_mm = np.linalg.norm(steps_mm, axis=1)
    steps_mm[lengths_mm == 0] = steps_mm[lengths_mm.argmax()]  # A reversal may repeat a point.
    directions = normalize_vectors(np.vstack([steps_mm, steps_mm[-1:]]))
    tangent_sums = _FALLBACK_WEIGHT * directions
    for windows in _iterate_windows(points_mm, normals):
        fit = _fit_parabolas(windows, variances_mm2[windows.indices], _MIN_CURVATURE_SIGMAS)
        fitted_mm = windows.centers_mm + np.dstack([windows.x_mm, fit.y_mm]) @ windows.axes
        local_tangents = normalize_vectors(np.dstack([np.ones_like(windows.x_mm), fit.slopes]))
        tangents = local_tangents @ windows.axes
        weights = fit.goodness / fit.y_variances_mm2.sum(axis=2, keepdims=True)
        np.add.at(weight_sums, windows.indices, weights)
        np.add.at(point_sums, windows.indices, weights * fitted_mm)
        weights = fit.goodness / fit.slope_variances.sum(axis=2, keepdims=True)
        # At a reversal, the tangents of the two legs would cancel.
        weights *= np.vecdot(tangents, directions[windows.indices])[..., None] > REVERSAL_COSINE
        np.add.at(tangent_sums, windows.indices, weights * tangents)
    return SmoothedCurve(
        point_sums / weight_sums, normalize_vectors(tangent_sums), float(np.hypot(*scatter_mm))
    )


def _iterate_windows(points_mm: Floats, normals: Floats) -> Iterator[_Windows]:
    """Yield the valid windows of each size, smallest first."""
    for count in sorted({min(count, len(points_mm)) for count in _WINDOW_POINT_COUNTS}):
        max_length_mm = np.inf if count <= _MIN_POINT_COUNT else _MAX_WINDOW_MM
        yield _build_windows(points_mm, normals, count, max_length_mm)


def _build_windows(
    points_mm: Floats, normals: Floats, count: int, max_length_mm: float
) -> _Windows:
    """Return the `count`-point windows that advance along a chord of at most `max_length_mm`."""
    indices = sliding_window_view(np.arange(len(points_mm)), count)
    windows_mm = points_mm[indices]
    centers_mm = windows_mm.mean(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):  # A window without a frame is NaN, and so invalid.
        chord = normalize_vectors(windows_mm[:, -1] - windows_mm[:, 0])
        lateral = normalize_vectors(np.cross(normals[indices].sum(axis=1), chord))
    axes = np.stack([chord, lateral, np.cross(chord, lateral)], axis=1)
    local_mm = (windows_mm - centers_mm) @ axes.mT
    x_mm = local_mm[..., 0]
    is_valid = (np.diff(x_mm) > 0).all(axis=1) & (x_mm[:, -1] - x_mm[:, 0] <= max_length_mm)
    is_valid &= np.isfinite(lateral[:, 0])
    local_mm = local_mm[is_valid]
    return _Windows(
        indices=indices[is_valid],
        centers_mm=centers_mm[is_valid],
        axes=axes[is_valid],
        x_mm=local_mm[..., :1],
        y_mm=local_mm[..., 1:],
    )


def _fit_parabolas(
    windows: _Windows, variances_mm2: Floats, min_curvature_sigmas: float
) -> _ParabolaFit:
    """Fit a parabola with a shrunken quadratic term to each window, and rate its goodness."""
    x_mm, y_mm = windows.x_mm, windows.y_mm
    fitted_mm, slopes, y_variances_mm2, slope_variances, misfit = (
        np.zeros_like(y_mm) for _ in range(5)
    )
    polynomials = iterate_orthonormal_polynomials(x_mm, variances_mm2)
    for degree, polynomial in enumerate(islice(polynomials, _MAX_TESTED_DEGREE + 1)):
        coefficient = compute_weighted_dot(y_mm, polynomial.values, variances_mm2)  # In sigmas.
        shrinkage: Floats | float = 1.0 if degree < 2 else 0.0
        if degree == 2:
            # A Gaussian prior keeps a gentle curvature, and the garrote keeps a significant one.
            shrinkage = np.maximum(
                1 / (1 + (2 * polynomial.leading_coefficients * _TYPICAL_RADIUS_MM) ** 2),
                compute_garrote_factor(coefficient, 1.0, min_curvature_sigmas, epsilon=1e-12),
            )
        fitted_mm += shrinkage * coefficient * polynomial.values
        slopes += shrinkage * coefficient * polynomial.derivatives
        # The omitted part of a term counts as squared bias, as far as it exceeds noise.
        omitted_square = ((1 - shrinkage) * coefficient) ** 2
        variance = shrinkage + (omitted_square - _NOISE_SQUARE_BOUND).clip(0)
        y_variances_mm2 += variance * polynomial.values**2
        slope_variances += variance * polynomial.derivatives**2
        misfit += omitted_square
    residuals_mm = y_mm - fitted_mm
    chi_squares = compute_weighted_dot(residuals_mm, residuals_mm, variances_mm2)
    z_scores = np.maximum(
        _compute_z_score(chi_squares.sum(axis=2, keepdims=True), 2 * (x_mm.shape[1] - 2)),
        _compute_z_score(misfit[:, :1].sum(axis=2, keepdims=True), 2 * (degree - 1)),
    )
    goodness = (1 + (z_scores - 1).clip(0) ** 2) ** -_GOODNESS_EXPONENT
    return _ParabolaFit(fitted_mm, slopes, y_variances_mm2, slope_variances, goodness)


def _compute_z_score(chi_square: Floats, degrees_of_freedom: int) -> Floats:
    """Return the approximate number of sigmas by which `chi_square` exceeds its mean."""
    return np.asarray((chi_square - degrees_of_freedom) / np.sqrt(2 * degrees_of_freedom + 1))


def _estimate_scatter_mm(points_mm: Floats, normals: Floats) -> Floats:
    """Return bounds on the standard deviations of the points laterally and along the normal."""
    spacing_mm = np.median(np.linalg.norm(np.diff(points_mm, axis=0), axis=1)) + 1e-9
    count = min(max(_MIN_POINT_COUNT, int(_SCATTER_WINDOW_MM / spacing_mm)), len(points_mm))
    windows = _build_windows(points_mm, normals, count, np.inf)
    if count < _MIN_POINT_COUNT or not len(windows.indices):
        return np.full(2, _FALLBACK_SCATTER_MM)
    fit = _fit_parabolas(windows, np.ones_like(windows.y_mm), min_curvature_sigmas=0)
    squares_mm2 = np.median(((windows.y_mm - fit.y_mm) ** 2).sum(axis=1), axis=0)
    chi_square_median = (count - 3) * (1 - 2 / (9 * (count - 3))) ** 3  # Wilson and Hilferty.
    # An upper confidence bound: an underestimate would make noise count as curvature.
    margin = 1 + 2 / np.sqrt(len(points_mm) * (count - 3) / count)
    return np.asarray((margin * np.sqrt(squares_mm2 / chi_square_median)).clip(_MIN_SCATTER_MM))
