"""One-dimensional filters along the stripe that preserve its corners and steps."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile

QUANTILE_SAMPLE_COUNT = 15
# Speckle is correlated over a few columns, which inflates a fit's standard error. Empirical.
CORRELATION_FACTOR = 1.5
# Half width of the intervals within which fits must agree, in standard errors. Empirical.
CONFIDENCE_SIGMAS = 1.5


@jit_compile
def compute_running_quantile(values: Floats, spacing: int, quantile: float) -> Floats:
    """Return a running `quantile` (0..1) of 15 samples that are `spacing` apart, as float32.

    It is evaluated at every `2 * spacing`-th index and interpolated linearly in between.
    """
    count = len(values)
    result = np.empty(count, np.float32)
    span = min(spacing * (QUANTILE_SAMPLE_COUNT - 1), count - 1)
    offsets = np.empty(QUANTILE_SAMPLE_COUNT, np.uint32)
    samples = np.empty(QUANTILE_SAMPLE_COUNT + 1, np.float32)
    for index in range(QUANTILE_SAMPLE_COUNT):
        offsets[index] = index * span // (QUANTILE_SAMPLE_COUNT - 1)
    samples[QUANTILE_SAMPLE_COUNT] = np.inf  # Padding, to fill whole SIMD registers.
    target_rank = int(quantile * (QUANTILE_SAMPLE_COUNT - 1) + 0.5)
    previous_knot = 0
    for unclamped_knot in range(0, count + 2 * spacing - 1, 2 * spacing):
        knot = min(unclamped_knot, count - 1)
        start = np.uint64(min(max(knot - span // 2, 0), count - 1 - span))
        for index in range(QUANTILE_SAMPLE_COUNT):
            samples[index] = values[start + offsets[index]]
        value = np.float32(-np.inf)
        for index in range(QUANTILE_SAMPLE_COUNT):
            rank = np.float32(0)
            for other in range(QUANTILE_SAMPLE_COUNT + 1):
                rank += np.float32(1) if samples[other] < samples[index] else np.float32(0)
            value = max(value, samples[index] if rank <= target_rank else value)
        result[knot] = value
        previous_value = result[previous_knot]
        step = (value - previous_value) / np.float32(max(knot - previous_knot, 1))
        for index in range(1, knot - previous_knot):
            result[np.uint64(previous_knot + index)] = previous_value + np.float32(index) * step
        previous_knot = knot
    return result


@jit_compile
def compute_edge_preserving_quantile(values: Floats, spacing: int, quantile: float) -> Floats:
    """Clamp each value between the running quantiles on its two sides, which keeps steps sharp."""
    quantiles = compute_running_quantile(values, spacing, quantile)
    result = np.empty(len(values), np.float32)
    for x in range(len(values)):
        left = quantiles[max(x - 2 * spacing, 0)]
        right = quantiles[min(x + 2 * spacing, len(result) - 1)]
        result[x] = min(max(values[x], min(left, right)), max(left, right))
    return result


@jit_compile
def smooth_adaptively(
    rows_px: Floats, variances: Floats, max_radius: int, sigmas_px: Floats
) -> None:
    """Replace `rows_px` by local weighted line fits, and write their errors to `sigmas_px`.

    Each window's radius doubles, up to `max_radius`, while its fit agrees with all narrower ones
    (intersection of confidence intervals, Katkovnik 1999). A window therefore stays narrow at a
    corner and grows across corrupted columns.
    """
    count = len(rows_px)
    padded_rows = np.zeros(count + 2 * max_radius, np.float32)
    padded_weights = np.zeros(count + 2 * max_radius, np.float32)
    sums = np.zeros((5, count), np.float32)  # Of w, w dx, w dx², w dy and w dx dy.
    lower_bounds, upper_bounds = np.empty(count, np.float32), np.empty(count, np.float32)
    for x in range(count):
        padded_rows[max_radius + x] = rows_px[x]
        padded_weights[max_radius + x] = sums[0, x] = 1 / variances[x]
        sigmas_px[x] = np.sqrt(variances[x])
        margin = CORRELATION_FACTOR * CONFIDENCE_SIGMAS * sigmas_px[x]
        lower_bounds[x], upper_bounds[x] = -margin, margin
    raw_rows = padded_rows[max_radius:]
    previous_radius, radius = 0, 2
    while previous_radius < max_radius:
        for distance in range(previous_radius + 1, radius + 1):
            right, left = max_radius + distance, max_radius - distance
            _add_neighbors(sums, raw_rows, padded_rows[right:], padded_weights[right:], distance)
            _add_neighbors(sums, raw_rows, padded_rows[left:], padded_weights[left:], -distance)
        for x in range(count):
            sum_w, sum_x, sum_xx = np.float64(sums[0, x]), np.float64(sums[1, x]), sums[2, x] + 1e-6
            determinant = sum_w * sum_xx - sum_x * sum_x
            intercept = (sum_xx * sums[3, x] - sum_x * sums[4, x]) / determinant
            sigma = CORRELATION_FACTOR * np.sqrt(sum_xx / determinant)
            lower_bounds[x] = max(lower_bounds[x], intercept - CONFIDENCE_SIGMAS * sigma)
            upper_bounds[x] = min(upper_bounds[x], intercept + CONFIDENCE_SIGMAS * sigma)
            if lower_bounds[x] <= upper_bounds[x] and determinant > 0:
                rows_px[x], sigmas_px[x] = raw_rows[x] + intercept, sigma
        previous_radius, radius = radius, min(2 * radius, max_radius)


@jit_compile
def _add_neighbors(
    sums: Floats, center_rows: Floats, neighbor_rows: Floats, weights: Floats, offset: int
) -> None:
    """Add each column's neighbor at `offset` to that column's least-squares sums."""
    dx = np.float32(offset)
    sum_w, sum_x, sum_xx, sum_y, sum_xy = sums[0], sums[1], sums[2], sums[3], sums[4]
    for x in range(len(sum_w)):
        sum_w[x] += weights[x]
        sum_x[x] += weights[x] * dx
        sum_xx[x] += weights[x] * dx * dx
    for x in range(len(sum_w)):
        weighted_dy = weights[x] * (neighbor_rows[x] - center_rows[x])
        sum_y[x] += weighted_dy
        sum_xy[x] += weighted_dy * dx
