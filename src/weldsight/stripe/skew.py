"""The offset between the center and the peak of a stripe whose cross-section is skewed.

If one side of the cross-section is a stretched copy of the other, the edges at any two intensity
levels extrapolate to the peak, even if it is saturated. One frame cannot tell whether the laser
plane is at the peak, as under one-sided scattering, or nearer to the center, as with a skewed beam.
So the center moves part of the way, and a systematic sigma covers both cases.
"""

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile
from weldsight.numerics.statistics import MAD_TO_SIGMA, compute_lower_median
from weldsight.stripe.band_sampling import flatten_region

GROUP_COUNT = 11  # Independent estimates along the stripe, whose median rejects spatter.
GROUP_SIZE = 14  # Columns that are averaged in each, to reduce speckle.
MIN_POINT_COUNT = 64  # With fewer, the groups are not independent.
RADIUS_TO_WIDTH_RATIO = 1.8  # Of the pixels that are read on each side of a center.
# The edges are located in slices of the intensity range, from the foot of the stripe to its top.
SLICE_COUNT = 3
SLICE_HEIGHT = 0.28  # As a fraction of the contrast.
MIN_LEVEL = 0.1  # Of the lowest slice, likewise.

# All thresholds were set on simulated frames.
MIN_SKEW = 0.025  # In stripe widths. A smaller one is ignored, and twice that counts in full.
MIN_STANDARD_ERRORS = 3  # The same limit, from the scatter of the estimates.
CORRECTED_FRACTION = 0.5  # Of the offset. Halfway minimizes the worst error.
SIGMA_TO_SKEW_RATIO = 0.42  # Covers the rest within about one sigma.

MEDIAN_TO_MEAN_ERROR_RATIO = 1.253  # Of their standard errors, for normal values.


@jit_compile
def estimate_skew(
    gray: Image, is_vertical: bool, columns: NDArray[np.intp], rows_px: Floats, widths_px: Floats
) -> tuple[float, float]:
    """Return the correction to add to `rows_px`, and its sigma, both in units of `widths_px`.

    The three arrays are (N,), and describe the stripe's points in `gray`.
    """
    sample_count = GROUP_COUNT * GROUP_SIZE
    if len(columns) < MIN_POINT_COUNT:
        return 0.0, 0.0
    pixels, column_stride, row_stride, _, row_count = flatten_region(gray, is_vertical)
    profile, edges = np.empty(row_count, np.float32), np.empty((2, SLICE_COUNT))
    inner_peaks, outer_peaks, count = np.empty(GROUP_COUNT), np.empty(GROUP_COUNT), 0
    for group in range(GROUP_COUNT):
        for index in range(SLICE_COUNT):
            edges[0, index] = edges[1, index] = 0
        added_count = 0
        for sample in range(group * GROUP_SIZE, (group + 1) * GROUP_SIZE):
            point = (2 * sample + 1) * len(columns) // (2 * sample_count)
            row, radius = (
                int(rows_px[point] + 0.5),
                int(RADIUS_TO_WIDTH_RATIO * widths_px[point]) + 1,
            )
            top, bottom = row - radius, row + radius
            if top < 0 or bottom >= row_count:  # A cropped cross-section looks skewed.
                continue
            start = columns[point] * column_stride + top * row_stride
            for y in range(2 * radius + 1):
                profile[y] = pixels[np.uint64(start + y * row_stride)]
            added_count += _add_edges(
                profile, radius, rows_px[point] - top, widths_px[point], edges
            )
        outer_peaks[count] = _intersect_edges(edges, 0) / added_count
        inner_peaks[count] = _intersect_edges(edges, 1) / added_count
        count += np.isfinite(inner_peaks[count] + outer_peaks[count])
    if count <= GROUP_COUNT // 2:
        return 0.0, 0.0

    # A halo or a ghost line distorts only the foot of the stripe, so the smaller estimate
    # gives the correction.
    inner, inner_limit = _summarize_peaks(inner_peaks[:count])
    outer, outer_limit = _summarize_peaks(outer_peaks[:count])
    skew, limit = (inner, inner_limit) if abs(inner) < abs(outer) else (outer, outer_limit)
    is_measured = abs(inner) + abs(outer) < np.inf  # Parallel edges never meet.
    if not is_measured or inner * outer <= 0 or abs(skew) <= limit:
        return 0.0, 0.0
    correction = CORRECTED_FRACTION * skew * min(abs(skew) / limit - 1, 1.0)
    return correction, SIGMA_TO_SKEW_RATIO * max(abs(inner), abs(outer))


@jit_compile
def _add_edges(profile: Floats, radius: int, center: float, width_px: float, edges: Floats) -> bool:
    """Add each slice's two edges, in widths from `center`, to the (2, slices) `edges`.

    The edges come from the slice's area and centroid, which unlike an interpolated crossing are
    unbiased where an edge is sharper than a pixel. `profile` has `2 * radius + 1` valid values.
    Return False, and add nothing, if it has no peak.
    """
    peak_row = radius
    for y in range(radius - int(width_px / 2), radius + int(width_px / 2) + 1):
        if profile[y] > profile[peak_row]:
            peak_row = y
    peak = upper = lower = profile[peak_row]
    for y in range(peak_row):
        upper = min(upper, profile[y])
    for y in range(peak_row, 2 * radius + 1):
        lower = min(lower, profile[y])
    if peak <= max(upper, lower):
        return False
    first = last = peak_row
    while first > 0 and profile[first - 1] > upper + MIN_LEVEL * (peak - upper):
        first -= 1
    while last < 2 * radius and profile[last + 1] > lower + MIN_LEVEL * (peak - lower):
        last += 1
    upper_gain, lower_gain = 1 / (peak - upper), 1 / (peak - lower)
    for index in range(SLICE_COUNT):
        area = moment = 0.0
        for y in range(first, last + 1):
            level = 1 - (peak - profile[y]) * (upper_gain if y < peak_row else lower_gain)
            weight = min(max((level - MIN_LEVEL) / SLICE_HEIGHT - index, 0.0), 1.0)
            area += weight
            moment += weight * (y - center)
        edges[0, index] += (moment / area - area / 2) / width_px
        edges[1, index] += (moment / area + area / 2) / width_px
    return True


@jit_compile
def _intersect_edges(edges: Floats, index: int) -> float:
    """Return where the two sides meet, from the `edges` of slice `index` and the one above it."""
    upper, lower = edges[0, index + 1], edges[1, index + 1]
    upper_run, lower_run = upper - edges[0, index], edges[1, index] - lower
    return float((upper * lower_run + lower * upper_run) / (upper_run + lower_run))


@jit_compile
def _summarize_peaks(peaks: Floats) -> tuple[float, float]:
    """Return the median of `peaks`, which it overwrites, and the smallest significant value."""
    median = compute_lower_median(peaks)
    for index in range(len(peaks)):
        peaks[index] = abs(peaks[index] - median)
    sigma = MAD_TO_SIGMA * compute_lower_median(peaks)
    standard_error = MEDIAN_TO_MEAN_ERROR_RATIO * sigma / np.sqrt(len(peaks))
    return median, max(MIN_SKEW, MIN_STANDARD_ERRORS * standard_error)
