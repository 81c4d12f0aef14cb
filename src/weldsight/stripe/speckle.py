"""Speckle measurement, which separates laser light from the smooth trails of spatter.

Downscaling for the network averages most speckle out, so it is measured at full resolution. Each
column is compared with the rest of its stripe, because some stripes have little speckle anywhere.
"""

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile
from weldsight.stripe.smoothing import compute_running_quantile

SPECKLE_FLOOR = 2e-4  # Smaller values are quantization noise.
SPECKLE_LAG = 2  # In columns: about the size of a speckle.
BLOCK_SIZE = 4  # Columns that are averaged. The median of 15 blocks rejects a crossing streak.
MIN_COLUMN_COUNT = 12
# The fraction of the median speckle that a column must show grows with the network's uncertainty.
# Both are empirical.
REQUIRED_FRACTION_GAIN = 0.75
MAX_REQUIRED_FRACTION = 0.45
# Floor on the measured fraction, so that a column with low network uncertainty always passes.
MIN_MEASURED_FRACTION = 0.13


@jit_compile
def measure_speckle(rows_px: Floats, amplitudes: Floats, coarse_rows_px: Floats) -> Floats:
    """Return the speckle level of each column, or all NaN for a segment that is too short.

    It is the center's jitter times the amplitude's relative jitter, in which the stripe's width
    cancels. `coarse_rows_px` gives the slope, to measure the jitter perpendicular to the stripe.
    """
    count, lag = len(rows_px), SPECKLE_LAG
    speckle = np.full(count, np.nan, np.float32)
    if count < MIN_COLUMN_COUNT:
        return speckle
    for block_start in range(0, count, BLOCK_SIZE):
        start = max(min(block_start, count - lag - BLOCK_SIZE), lag)
        stop = min(start + BLOCK_SIZE, count - lag)
        row_jitter = amplitude_jitter = amplitude_sum = 0.0
        for x in range(start, stop):
            row_jitter += abs(rows_px[x - lag] - 2 * rows_px[x] + rows_px[x + lag])
            amplitude_jitter += abs(amplitudes[x - lag] - 2 * amplitudes[x] + amplitudes[x + lag])
            amplitude_sum += abs(amplitudes[x])
        slope = (coarse_rows_px[stop] - coarse_rows_px[start - 1]) / (stop - start + 1)
        normal_jitter = row_jitter / (stop - start) / np.sqrt(1 + slope * slope)
        for x in range(block_start, min(block_start + BLOCK_SIZE, count)):
            speckle[x] = SPECKLE_FLOOR + normal_jitter * amplitude_jitter / (amplitude_sum + 1e-20)
    return compute_running_quantile(speckle, BLOCK_SIZE, 0.5)


@jit_compile
def compute_speckle_ratios(speckle: Floats, network_uncertainties: Floats) -> tuple[float, Floats]:
    """Return the frame's median speckle, and each column's measured over required speckle.

    A ratio below 1 indicates spatter. It is infinite where `speckle` is NaN.
    """
    measured, count = np.empty(len(speckle), np.float32), 0
    for value in speckle:
        if not np.isnan(value):
            measured[count] = value
            count += 1
    median = compute_running_quantile(measured[:count], count, 0.5)[0] if count else 0.0
    ratios = np.full(len(speckle), np.inf, np.float32)
    for x in range(len(speckle)):
        if not np.isnan(speckle[x]):
            required_fraction = min(
                REQUIRED_FRACTION_GAIN * np.sqrt(network_uncertainties[x]), MAX_REQUIRED_FRACTION
            )
            ratios[x] = max(speckle[x] / median, MIN_MEASURED_FRACTION) / required_fraction
    return median, ratios
