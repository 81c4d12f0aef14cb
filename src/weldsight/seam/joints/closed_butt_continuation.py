"""Tracing of a line beyond the searched band, to see whether it ends as a scratch does."""

import numpy as np

from weldsight.array_types import Image
from weldsight.jit import jit_compile
from weldsight.numerics.statistics import compute_lower_median
from weldsight.seam.joints.closed_butt_candidates import MIN_INLIER_RATIO
from weldsight.seam.joints.closed_butt_evidence import (
    BLOCK_ROW_COUNT,
    FILTER_RADIUS,
    MIN_NOISE,
    filter_lines,
)
from weldsight.seam.joints.closed_butt_surface import MAX_INTENSITY_CHANGE
from weldsight.stripe.band_sampling import flatten_region

RADIUS_PX = 20  # Of the amplitudes around the predicted column. Their median is the noise.
GATE_PX = 3  # Around the predicted column.
SLOPE_GAIN = 0.6  # The fraction of a residual that is attributed to the slope.
MAX_MISS_COUNT = 3  # Successive blocks without the line, after which it has ended.


@jit_compile
def trace_line(
    gray: Image,
    is_vertical: bool,
    gray_level: float,
    column: float,
    row: float,
    slope: float,
    direction: int,
    max_hit_count: int,
) -> tuple[int, bool]:
    """Follow a line from a point, block by block, toward rows in `direction`, which is 1 or -1.

    Return the number of blocks that show it, up to `max_hit_count`, and whether it reached an edge
    of its surface or of `gray`. `slope` is in columns per row.
    """
    pixels, column_stride, row_stride, column_count, row_count = flatten_region(gray, is_vertical)
    radius_px = RADIUS_PX + FILTER_RADIUS
    means = np.empty(2 * radius_px + 1, np.float32)
    amplitudes = np.empty(2 * RADIUS_PX + 1, np.float32)
    hit_count = miss_count = 0
    intensity = older_intensity = np.nan
    while hit_count < max_hit_count and miss_count < MAX_MISS_COUNT:
        for x in range(len(means)):
            means[x] = 0
        for step in range(BLOCK_ROW_COUNT):
            offset = step - BLOCK_ROW_COUNT // 2
            y, first = round(row) + offset, round(column + slope * offset) - radius_px
            if not (0 <= y < row_count and 0 <= first <= column_count - len(means)):
                return hit_count, True
            start = first * column_stride + y * row_stride
            for x in range(len(means)):
                means[x] += np.float32(pixels[np.uint64(start + x * column_stride)])
        for x in range(len(means)):
            means[x] /= np.float32(BLOCK_ROW_COUNT * gray_level)
        new_intensity = (
            min(means[0] + means[FILTER_RADIUS], means[-1] + means[-1 - FILTER_RADIUS]) / 2
        )
        for reference in (intensity, older_intensity):
            if abs(new_intensity - reference) > MAX_INTENSITY_CHANGE * reference:
                return hit_count, True
        intensity, older_intensity = new_intensity, intensity

        filter_lines(means, amplitudes)
        peak = RADIUS_PX
        for x in range(RADIUS_PX - GATE_PX, RADIUS_PX + GATE_PX + 1):
            peak = x if amplitudes[x] > amplitudes[peak] else peak
        if amplitudes[peak] >= MIN_INLIER_RATIO * max(compute_lower_median(amplitudes), MIN_NOISE):
            hit_count, miss_count = hit_count + 1, 0
            column += peak - RADIUS_PX
            slope += SLOPE_GAIN * (peak - RADIUS_PX) / (direction * BLOCK_ROW_COUNT)
        else:
            miss_count += 1
        column, row = (
            column + slope * direction * BLOCK_ROW_COUNT,
            row + direction * BLOCK_ROW_COUNT,
        )
    return hit_count, False
