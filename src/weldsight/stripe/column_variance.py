"""Variance of each column's center, and detection of corrupted and dark columns."""

import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.jit import jit_compile
from weldsight.stripe.smoothing import compute_running_quantile

# All thresholds are empirical.
MIN_SIGMA_PX = 0.03
STRAY_LIGHT_BIAS = 1.5  # A center's error, in stripe widths, under light as bright as the stripe.
MAX_STRAY_LIGHT_RATIO = 0.25  # Of the stripe's amplitude. Above it, a column is corrupted.
MAX_PATH_DEVIATION = 1.2  # In units of the coarse path's tolerance. Above it, likewise.
# A dark column is in a gap too narrow for the network to resolve.
MAX_DARK_AMPLITUDE_RATIO = 0.15  # Of the local amplitude.
MAX_DARK_STRAY_LIGHT_RATIO = 0.1
MAX_END_ATTENUATION = 3  # At a segment's ends, where a network cell may overhang the stripe.

# A second difference of white noise has a median magnitude of 0.6745 * sqrt(6) = 1 / 0.6 sigma.
SECOND_DIFFERENCE_TO_SIGMA = 0.6


@jit_compile
def estimate_column_variances(
    rows_px: Floats,
    path_deviations: Floats,
    lacks_speckle: Mask,
    column_widths_px: Floats,
    typical_widths_px: Floats,
    intensities: Floats,
    spacing: int,
) -> tuple[Floats, Mask, Mask]:
    """Return each column's variance in px², whether it is corrupted, and whether it is dark.

    `intensities` is (3, N), from `refine_centers`; the other arrays are (N,). `spacing` is the
    sample spacing of the running quantiles, in columns.
    """
    count, amplitudes = len(rows_px), intensities[2]
    lag = min(3, (count - 1) // 2)  # Longer than the speckle's correlation length.
    jitter = np.empty(count, np.float32)
    for x in range(count):
        index = min(max(x, lag), count - 1 - lag)
        jitter[x] = abs(rows_px[index - lag] - 2 * rows_px[index] + rows_px[index + lag])
    jitter = compute_running_quantile(jitter, spacing, 0.5)
    typical_amplitudes = compute_running_quantile(amplitudes, spacing, 0.5)
    for x in range(count):
        typical_amplitudes[x] = max(typical_amplitudes[x], 1e-12)
    stray_light = _estimate_stray_light(
        column_widths_px, typical_widths_px, intensities, typical_amplitudes, spacing, lag
    )

    variances = np.empty(count, np.float32)
    is_corrupted, is_dark = np.empty(count, np.bool_), np.empty(count, np.bool_)
    for x in range(count):
        radius = min(2 + int(typical_widths_px[x] / 3), 12)
        stray_ratio = np.float32(lacks_speckle[x])
        for neighbor in range(max(x - radius, 0), min(x + radius + 1, count)):
            stray_ratio = max(stray_ratio, stray_light[np.uint64(neighbor)])
        attenuation = typical_amplitudes[x] / max(amplitudes[x], 0.05 * typical_amplitudes[x])
        noise = max(SECOND_DIFFERENCE_TO_SIGMA * jitter[x], MIN_SIGMA_PX) * max(attenuation, 1.0)
        variances[x] = noise**2 + (STRAY_LIGHT_BIAS * stray_ratio * typical_widths_px[x]) ** 2
        is_corrupted[x] = (
            stray_ratio > MAX_STRAY_LIGHT_RATIO or path_deviations[x] > MAX_PATH_DEVIATION
        )
        is_at_end = min(x, count - 1 - x) < spacing // 2
        is_dark[x] = (
            attenuation * MAX_DARK_AMPLITUDE_RATIO > 1 and stray_ratio < MAX_DARK_STRAY_LIGHT_RATIO
        ) or (is_at_end and attenuation > MAX_END_ATTENUATION)
    return variances, is_corrupted, is_dark


@jit_compile
def _estimate_stray_light(
    column_widths_px: Floats,
    typical_widths_px: Floats,
    intensities: Floats,
    typical_amplitudes: Floats,
    spacing: int,
    lag: int,
) -> Floats:
    """Return each column's non-laser light as a fraction of the stripe's amplitude.

    Spatter raises the background on one side, or makes a column wider or brighter than its
    neighbors. The dead bands of the three cues are empirical.
    """
    count = len(typical_widths_px)
    upper, lower, amplitudes = intensities[0], intensities[1], intensities[2]
    noise, stray_light = np.empty(count, np.float32), np.empty(count, np.float32)
    for x in range(count):
        index = min(max(x, lag), count - 1 - lag)
        noise[x] = abs(upper[index] - upper[index - lag]) + abs(lower[index] - lower[index + lag])
    noise = compute_running_quantile(noise, spacing, 0.35)
    typical_upper = compute_running_quantile(upper, 2 * spacing, 0.3)
    typical_lower = compute_running_quantile(lower, 2 * spacing, 0.3)
    for x in range(count):
        glow = max(upper[x] - typical_upper[x], lower[x] - typical_lower[x]) - 2 * noise[x]
        excess_width = (column_widths_px[x] - 1.5) / typical_widths_px[x] - 1.15
        excess_background = glow / typical_amplitudes[x] - 0.08
        excess_amplitude = 0.3 * (amplitudes[x] / typical_amplitudes[x] - 1.7)
        stray_light[x] = max(excess_background, excess_amplitude, excess_width, 0.0)
    return stray_light
