"""Subpixel center estimators that use one column of pixels at a time.

A `band` is (N, rows) float32, as `sample_band` returns it. Centers are row positions within it.
"""

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile

BACKGROUND_ROW_COUNT = 3  # Rows on each side of the stripe that are averaged for the background.
NEWTON_ITERATION_COUNT = 2
CONVERGED_STEP_RATIO = 0.03  # Of the kernel's radius. Empirical.


@jit_compile
def compute_half_max_centers(
    band: Floats, coarse_rows: Floats, search_radii: Floats, centers: Floats, widths: Floats
) -> None:
    """Write the centroid and pixel count above half maximum to `centers` and `widths`.

    Each column is searched within its `search_radii` of its `coarse_rows`. A column without a
    peak keeps its coarse row.
    """
    for x in range(len(band)):
        column = band[x]
        first = _clamp_row(column, coarse_rows[x] - search_radii[x])
        last = _clamp_row(column, coarse_rows[x] + search_radii[x])
        background = min(
            _average_background(column, first - BACKGROUND_ROW_COUNT),
            _average_background(column, last + 1),
        )
        window = column[first : last + 1]
        peak = background
        for intensity in window:
            peak = max(peak, intensity)
        # Below the midpoint, because speckle inflates the peak.
        threshold = np.float32(0.6) * background + np.float32(0.4) * peak
        mass, moment, pixel_count = np.float32(1e-20), np.float32(0), 0
        for y in range(len(window)):
            excess = max(window[y] - threshold, np.float32(0))
            mass += excess
            moment += excess * np.float32(y)
            pixel_count += 1 if excess > 0 else 0
        centers[x] = first + moment / mass if pixel_count else coarse_rows[x]
        widths[x] = pixel_count


@jit_compile
def refine_centers(band: Floats, centers: Floats, widths: Floats, intensities: Floats) -> None:
    """Move `centers` in place to the peak response of a biweight kernel matched to `widths`.

    Unlike a threshold, the matched filter has no bias toward integer rows. A linear background is
    subtracted first. `intensities`, (3, N), receives the background above the stripe, the
    background below it, and the stripe's amplitude.
    """
    one = np.float32(1)
    for x in range(len(band)):
        column, radius = band[x], widths[x] + np.float32(1.5)
        center = centers[x]
        for _ in range(NEWTON_ITERATION_COUNT):
            first, last = _clamp_row(column, center - radius), _clamp_row(column, center + radius)
            upper = _average_background(column, first - BACKGROUND_ROW_COUNT)
            lower = _average_background(column, last + 1)
            background_slope = (lower - upper) / np.float32(last - first + BACKGROUND_ROW_COUNT + 1)
            background = upper + background_slope * np.float32((BACKGROUND_ROW_COUNT + 1) / 2)
            window = column[first : last + 1]
            offset, inverse_radius = np.float32(first) - center, one / radius
            gradient, curvature, response = np.float32(0), np.float32(0), np.float32(0)
            for y in range(len(window)):
                position = (offset + np.float32(y)) * inverse_radius
                taper = max(one - position * position, np.float32(0))
                signal = (window[y] - background - background_slope * np.float32(y)) * taper
                response += signal * taper
                gradient += signal * taper * position
                curvature += signal * (np.float32(5) * taper - np.float32(4))
            if response <= 0:
                break
            step = gradient / max(curvature, np.float32(0.3) * response) * radius
            center += min(max(step, -radius / np.float32(3)), radius / np.float32(3))
            if abs(step) < CONVERGED_STEP_RATIO * radius:
                break
        centers[x] = center
        intensities[0, x], intensities[1, x] = upper, lower
        intensities[2, x] = response / widths[x]


@jit_compile
def _clamp_row(column: Floats, row: float) -> int:
    """Return the nearest integer row that leaves the background rows inside `column`."""
    return min(max(int(row + 0.5), BACKGROUND_ROW_COUNT), len(column) - 1 - BACKGROUND_ROW_COUNT)


@jit_compile
def _average_background(column: Floats, first_row: int) -> np.float32:
    total = np.float32(0)
    for y in range(BACKGROUND_ROW_COUNT):
        total += column[np.uint64(first_row + y)]
    return total * np.float32(1 / BACKGROUND_ROW_COUNT)
