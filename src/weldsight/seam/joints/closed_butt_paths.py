"""The smooth path with the most line evidence, by the Viterbi algorithm over column and slope.

A path is a (BLOCK_COUNT, 2) array of a slope index and a column in each block. `block_rows_px` is
the (BLOCK_COUNT,) offset of each block's central row from the stripe.
"""

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats
from weldsight.jit import jit_compile
from weldsight.numerics.least_squares import fit_peak_offset
from weldsight.numerics.statistics import compute_lower_median
from weldsight.seam.joints.closed_butt_evidence import (
    BLOCK_COUNT,
    BLOCK_ROW_COUNT,
    BORDER_COLUMN_COUNT,
    MAX_EVIDENCE,
    MAX_SLOPE_INDEX,
    MIN_NOISE,
    SIDE_BLOCK_COUNT,
    SIDE_ROW_COUNT,
    SLOPE_COUNT,
    SLOPE_STEP,
    Evidence,
    get_slope,
)

Path = NDArray[np.int64]

NOISE_SAMPLE_COUNT = 15  # On each side of a path.
NOISE_SAMPLE_STRIDE = 3  # Columns. Closer amplitudes are correlated.
MAX_PEAK_RADIUS = 10  # Columns.


def compute_margin(clearance: int) -> int:
    """Return how many columns an oblique path needs on each side of its crossing."""
    max_slope = MAX_SLOPE_INDEX * SLOPE_STEP
    return int(max_slope * (clearance + SIDE_ROW_COUNT)) + BORDER_COLUMN_COUNT


@jit_compile
def find_best_path(evidence: Evidence, block_rows_px: Floats, start: int, stop: int) -> Path:
    """Return the path with the largest sum of `evidence` that crosses the stripe in start..stop.

    `evidence` must extend beyond these columns by the result of `compute_margin`.
    """
    count = evidence.shape[2]
    scores = np.zeros(evidence.shape, np.int16)
    flat_scores, maxima = scores.reshape(-1), np.empty(count, np.int16)
    for block in range(BLOCK_COUNT):
        distance_px = block_rows_px[block] - block_rows_px[max(block - 1, 0)]
        for slope_index in range(SLOPE_COUNT):
            # Only these columns can be reached from start..stop.
            radius = int(get_slope(SLOPE_COUNT - 1) * abs(block_rows_px[block]))
            first, last = start - radius, stop + radius
            if block == SIDE_BLOCK_COUNT:
                shift = round(get_slope(slope_index) * block_rows_px[block])
                first, last = start + shift, stop + shift
            for x in range(last - first):
                maxima[x] = 0
            for previous_index in range(max(slope_index - 1, 0), min(slope_index + 2, SLOPE_COUNT)):
                min_shift, max_shift = _get_shifts(previous_index, slope_index, distance_px)
                previous_row = (block - 1) * SLOPE_COUNT + previous_index
                for shift in range(min_shift, max_shift + 1 if block else min_shift):
                    offset = np.uint32(previous_row * count + first - shift)
                    for x in range(last - first):
                        score = flat_scores[offset + x]
                        maxima[x] = score if score > maxima[x] else maxima[x]
            # The bonus excludes paths that start behind the stripe.
            bonus = BLOCK_COUNT * MAX_EVIDENCE if block == SIDE_BLOCK_COUNT else 0
            out, gains = scores[block, slope_index, first:], evidence[block, slope_index, first:]
            for x in range(last - first):
                out[x] = maxima[x] + gains[x] + bonus
    return _backtrack(scores, block_rows_px)


@jit_compile
def measure_path(
    amplitudes: Floats, evidence: Evidence, path: Path
) -> tuple[Floats, Floats, Floats]:
    """Return each block's subpixel column, its amplitude, and that amplitude over the noise.

    The noise is the median amplitude on the rougher side of the path. The ratio is 0 where the path
    has no peak, or only one that `erase_path` has removed from `evidence`.
    """
    columns, peaks, ratios = np.empty(BLOCK_COUNT), np.empty(BLOCK_COUNT), np.empty(BLOCK_COUNT)
    samples, last = np.empty(NOISE_SAMPLE_COUNT), amplitudes.shape[2] - 1
    for block in range(BLOCK_COUNT):
        values, x = amplitudes[block, path[block, 0]], min(max(path[block, 1], 3), last - 3)
        for _ in range(2):
            if max(values[x - 1], values[x + 1]) > values[x]:
                x += 1 if values[x + 1] > values[x - 1] else -1
        noise = MIN_NOISE
        for stride in (-NOISE_SAMPLE_STRIDE, NOISE_SAMPLE_STRIDE):
            for sample in range(NOISE_SAMPLE_COUNT):
                samples[sample] = values[min(max(x + stride * (sample + 2), 0), last)]
            noise = max(noise, compute_lower_median(samples))
        before, peak, after = values[x - 1] / noise, values[x] / noise, values[x + 1] / noise
        columns[block], peaks[block] = x + fit_peak_offset(before, peak, after), values[x]
        is_peak = peak >= max(before, after) and evidence[block, path[block, 0], x] > 0
        ratios[block] = peak if is_peak else 0.0
    return columns, peaks, ratios


@jit_compile
def erase_path(evidence: Evidence, amplitudes: Floats, path: Path) -> None:
    """Zero the `evidence` of the peaks on `path`, down to the nearest minimum on each side."""
    last = evidence.shape[2] - 1
    for block in range(BLOCK_COUNT):
        path_slope_index, x = path[block, 0], min(max(path[block, 1], 0), last)
        values = amplitudes[block, path_slope_index]
        left, right = max(x - 2, 0), min(x + 2, last)
        while left > max(x - MAX_PEAK_RADIUS, 0) and values[left - 1] < values[left]:
            left -= 1
        while right < min(x + MAX_PEAK_RADIUS, last) and values[right + 1] < values[right]:
            right += 1
        for slope_index in range(SLOPE_COUNT):
            blur = abs(slope_index - path_slope_index)
            for column in range(max(left - blur, 0), min(right + blur, last) + 1):
                evidence[block, slope_index, column] = 0


@jit_compile
def _get_shifts(previous_index: int, slope_index: int, distance_px: float) -> tuple[int, int]:
    """Return the smallest and the largest column shift between two blocks with these slopes."""
    shift = round(get_slope((previous_index + slope_index) / 2) * distance_px)
    tolerance = round(distance_px / BLOCK_ROW_COUNT) - abs(slope_index - previous_index)
    return shift - tolerance, shift + tolerance


@jit_compile
def _backtrack(scores: Evidence, block_rows_px: Floats) -> Path:
    """Return the path that ends at the largest of the last block's accumulated `scores`."""
    path, count = np.zeros((BLOCK_COUNT, 2), np.int64), scores.shape[2]
    for block in range(BLOCK_COUNT - 1, -1, -1):
        best_score = -1
        for slope_index in range(SLOPE_COUNT):
            first, last = 0, count - 1
            if block < BLOCK_COUNT - 1:
                next_index, next_x = path[block + 1, 0], path[block + 1, 1]
                if abs(slope_index - next_index) > 1:
                    continue
                distance_px = block_rows_px[block + 1] - block_rows_px[block]
                min_shift, max_shift = _get_shifts(slope_index, next_index, distance_px)
                first, last = max(next_x - max_shift, first), min(next_x - min_shift, last)
            for x in range(first, last + 1):
                if scores[block, slope_index, x] > best_score:
                    best_score = scores[block, slope_index, x]
                    path[block, 0], path[block, 1] = slope_index, x
    return path
