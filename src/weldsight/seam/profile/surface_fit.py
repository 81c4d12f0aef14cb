"""The robust fit of a line or a parabola to the points of one surface."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile

# All values are empirical.
MIN_POINT_COUNT = 4
MAX_SAMPLE_COUNT = 80  # Neighboring points of a center line are correlated, so more add little.
TUKEY_SIGMAS = 4.0
ITERATION_COUNT = 4
MIN_CURVATURE_SIGMAS = 4.0  # A less significant curvature is dropped.
MIN_TOLERANCE_PX = 0.1
TOLERANCE_TO_NOISE_RATIO = 2.5
MIN_INLIER_FRACTION = 0.65  # By weight.
MIN_CLEAN_WEIGHT = 0.75  # Points of a lower mean weight do not overrule the rest of the surface.
ANCHOR_FRACTION = 0.15  # Of the samples, which are checked for a misfit at the anchor.
SHRINK_RATIO = 0.6
# A parabola only approximates a curve, so the interval also shrinks while its sagitta exceeds both.
MAX_SAGITTA_PX = 3.0
MAX_SAGITTA_TO_TOLERANCE_RATIO = 10.0
MODEL_ERROR_TO_SAGITTA_RATIO = 0.07

# The fields of a fit. The curve is c0 + c1 * t + c2 * t**2, where t is -1 to 1 over the samples,
# and the variance of its value is a polynomial of degree 4 in t.
CENTER, HALF_LENGTH, SCATTER, MISFIT, ANCHOR_ERROR, START, END, COEFFICIENTS = range(8)
VARIANCE = COEFFICIENTS + 3
FIELD_COUNT = VARIANCE + 5


@jit_compile
def fit_surface_points(
    along_px: Floats,
    across_px: Floats,
    weights: Floats,
    start_px: float,
    end_px: float,
    anchor_px: float,
    noise_px: float,
    min_tolerance_px: float,
    min_length_px: float,
    correlation_length_px: float,
    is_curved: bool,
) -> Floats:
    """Fit the points from `start_px` to `end_px`, for use near `anchor_px`.

    The interval shrinks toward the anchor while the curve does not fit it, and the fit with the
    least error there wins. Unless `is_curved`, an insignificant curvature is dropped. Return the
    fields above, or an empty array if there are too few points.
    """
    best_fit = np.empty(0)
    while True:
        first, stop = search_sorted(along_px, start_px), search_sorted(along_px, end_px)
        count = min(stop - first, MAX_SAMPLE_COUNT)
        samples, weight_sum = np.empty((4, max(count, 0))), 0.0  # Along, across, prior and weight.
        for sample in range(count):
            index = first + sample * (stop - first - 1) // max(count - 1, 1)
            samples[0, sample], samples[1, sample] = along_px[index], across_px[index]
            samples[2, sample] = weights[index]
            weight_sum += weights[index]
        if count < MIN_POINT_COUNT or weight_sum < MIN_POINT_COUNT / 4:
            return best_fit
        fit = np.zeros(FIELD_COUNT)
        independent_count = min(1 + (stop - first) / correlation_length_px, count)
        is_adequate = _fit_samples(
            samples,
            count / independent_count,
            anchor_px,
            noise_px,
            min_tolerance_px,
            is_curved,
            fit,
        )
        is_curved = abs(fit[COEFFICIENTS + 2]) > MAX_SAGITTA_PX  # So is a part of it.
        if len(best_fit) == 0 or fit[ANCHOR_ERROR] < best_fit[ANCHOR_ERROR]:
            best_fit = fit
        start_px, end_px = samples[0, 0], samples[0, count - 1]
        if is_adequate or SHRINK_RATIO * (end_px - start_px) < min_length_px:
            return best_fit
        pivot_px = min(max(anchor_px, start_px), end_px)
        start_px = pivot_px + SHRINK_RATIO * (start_px - pivot_px) - 1e-6
        end_px = pivot_px + SHRINK_RATIO * (end_px - pivot_px) + 1e-6


@jit_compile
def _fit_samples(
    samples: Floats,
    inflation: float,
    anchor_px: float,
    noise_px: float,
    min_tolerance_px: float,
    is_curved: bool,
    fit: Floats,
) -> bool:
    """Write the fit of `samples` to `fit`, and return whether it describes them.

    `inflation` is the factor by which the samples' correlation raises the fit's variance.
    """
    t, across_px, priors, weights = samples[0].copy(), samples[1], samples[2], samples[3]
    count = len(t)
    fit[CENTER], fit[HALF_LENGTH] = (t[0] + t[-1]) / 2, max((t[-1] - t[0]) / 2, 0.5)
    for x in range(count):
        t[x] = (t[x] - fit[CENTER]) / fit[HALF_LENGTH]
    curve, variance = fit[COEFFICIENTS:VARIANCE], fit[VARIANCE:]
    scale_px = _initialize_line(t, across_px, priors, curve)
    slope = curve[1] / fit[HALF_LENGTH]
    tolerance_px = (
        max(MIN_TOLERANCE_PX, TOLERANCE_TO_NOISE_RATIO * noise_px) * (1 + slope**2) ** 0.5
    )
    for _ in range(ITERATION_COUNT):
        cutoff_px = TUKEY_SIGMAS * max(scale_px, tolerance_px / 2)
        for x in range(count):
            ratio = (across_px[x] - curve[0] - t[x] * (curve[1] + t[x] * curve[2])) / cutoff_px
            weights[x] = priors[x] * max(1 - ratio * ratio, 0.0) ** 2 + 1e-9
        scale_px = _solve_least_squares(t, across_px, weights, True, curve, variance)
    point_variance = max(scale_px, noise_px) ** 2 * inflation
    if not is_curved and curve[2] ** 2 < MIN_CURVATURE_SIGMAS**2 * point_variance * variance[4]:
        scale_px = _solve_least_squares(t, across_px, weights, False, curve, variance)
    for power in range(len(variance)):
        variance[power] *= max(scale_px, noise_px) ** 2 * inflation

    anchor = min(max((anchor_px - fit[CENTER]) / fit[HALF_LENGTH], -1.0), 1.0)
    radius = ANCHOR_FRACTION * (1 + abs(anchor))
    prior_sum = inlier_sum = near_sum = near_residual_px = near_count = 0.0
    fit[START], fit[END] = np.inf, -np.inf
    for x in range(count):
        residual_px = across_px[x] - curve[0] - t[x] * (curve[1] + t[x] * curve[2])
        prior_sum += priors[x]
        if weights[x] > 0.3 * priors[x] + 0.02:
            inlier_sum += priors[x]
            fit[START], fit[END] = min(fit[START], samples[0, x]), samples[0, x]
        if abs(t[x] - anchor) < radius:
            near_sum, near_count = near_sum + priors[x], near_count + 1
            near_residual_px += priors[x] * min(max(residual_px, -2 * cutoff_px), 2 * cutoff_px)
    if inlier_sum == 0:
        fit[START], fit[END] = samples[0, 0], samples[0, count - 1]
    fit[SCATTER], fit[MISFIT] = scale_px, abs(near_residual_px) / (near_sum + 1)
    tolerance_px = max(tolerance_px, min_tolerance_px)
    departs_at_anchor = fit[MISFIT] > tolerance_px and near_sum > MIN_CLEAN_WEIGHT * near_count
    anchor, anchor_variance = (anchor_px - fit[CENTER]) / fit[HALF_LENGTH], 0.0
    for power in range(len(variance)):
        anchor_variance = anchor_variance * anchor + variance[len(variance) - 1 - power]
    fit[MISFIT] += MODEL_ERROR_TO_SAGITTA_RATIO * abs(curve[2])
    fit[ANCHOR_ERROR] = np.sqrt(abs(anchor_variance)) + fit[MISFIT]
    has_inliers = inlier_sum > MIN_INLIER_FRACTION * prior_sum
    is_flat = abs(curve[2]) < max(MAX_SAGITTA_PX, MAX_SAGITTA_TO_TOLERANCE_RATIO * tolerance_px)
    return bool(scale_px < tolerance_px and has_inliers and is_flat and not departs_at_anchor)


@jit_compile
def _initialize_line(t: Floats, across_px: Floats, weights: Floats, curve: Floats) -> float:
    """Write the best of a few lines through two samples to `curve`, and return its error scale.

    The best has the least mean root of its absolute residuals, which outliers hardly affect.
    """
    count, best_cost = len(t), np.inf
    for first_tenths, second_tenths in ((1, 9), (0, 4), (6, 10), (2, 6), (3, 8), (1, 5), (5, 9)):
        first, second = first_tenths * (count - 1) // 10, second_tenths * (count - 1) // 10
        slope = (across_px[second] - across_px[first]) / max(t[second] - t[first], 1e-6)
        intercept_px, cost = across_px[first] - slope * t[first], 0.0
        for x in range(count):
            cost += weights[x] * np.sqrt(abs(across_px[x] - intercept_px - slope * t[x]))
        if cost < best_cost:
            best_cost, curve[0], curve[1] = cost, intercept_px, slope
    weight_sum = 0.0
    for weight in weights:
        weight_sum += weight
    return float(1.48 * (best_cost / weight_sum) ** 2)  # For a normal distribution, it is sigma.


@jit_compile
def _solve_least_squares(
    t: Floats, across_px: Floats, weights: Floats, is_curved: bool, curve: Floats, variance: Floats
) -> float:
    """Write the weighted fit and its variance per unit of noise, and return the residuals' RMS."""
    s0 = s1 = s2 = s3 = s4 = b0 = b1 = b2 = squares = 0.0
    for x in range(len(t)):
        weight, square = weights[x], t[x] * t[x]
        residual_px = across_px[x] - curve[0] - curve[1] * t[x]
        s0, s1, s2 = s0 + weight, s1 + weight * t[x], s2 + weight * square
        s3, s4 = s3 + weight * square * t[x], s4 + weight * square * square
        b0, b1 = b0 + weight * residual_px, b1 + weight * residual_px * t[x]
        b2, squares = b2 + weight * residual_px * square, squares + weight * residual_px**2
    # Gram-Schmidt polynomials: 1, t - mean, and t**2 - gain * (t - mean) - s2 / s0.
    mean = s1 / s0
    norm1 = max(s2 - mean * s1, 1e-12)
    gain = (s3 - mean * s2) / norm1
    constant = gain * mean - s2 / s0
    inverse_norm2 = is_curved / max(s4 - gain * s3 + constant * s2, 1e-12)
    projection1, projection2 = b1 - mean * b0, b2 - gain * b1 + constant * b0
    a1, a2 = projection1 / norm1, projection2 * inverse_norm2
    curve[0] += b0 / s0 - a1 * mean + a2 * constant
    curve[1], curve[2] = curve[1] + a1 - a2 * gain, a2
    variance[0] = 1 / s0 + mean**2 / norm1 + constant**2 * inverse_norm2
    variance[1] = -2 * (mean / norm1 + constant * gain * inverse_norm2)
    variance[2] = 1 / norm1 + (gain**2 + 2 * constant) * inverse_norm2
    variance[3], variance[4] = -2 * gain * inverse_norm2, inverse_norm2
    residual_squares = squares - b0 * b0 / s0 - a1 * projection1 - a2 * projection2
    return float(np.sqrt(max(residual_squares, 0.0) / s0))


@jit_compile
def search_sorted(values: Floats, limit: float) -> int:
    """Return the number of ascending `values` below `limit`. Numba's own is slow to compile."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low
