"""Ridges in the intensity profile of one column, and the rivals of the stripe's ridge among them.

A rival is about as bright as the stripe's ridge or brighter, and is not much wider.
"""

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile
from weldsight.stripe.band_sampling import flatten_region

AVERAGED_COLUMN_COUNT = 4  # Per profile, to reduce speckle.
MAX_RIVAL_COUNT = 8  # Per profile.

# All thresholds were set on simulated frames.
MIN_BRIGHTNESS_RATIO = 0.62  # Of a rival's contrast and flux to the stripe's. Ghosts are fainter.
MAX_WIDTH_RATIO = 1.7  # A defocused reflection is wider.
WIDTH_MARGIN_PX = 1  # Added to that limit.
# Of the profile. It reaches past a broad reflection, whose speckle grains would otherwise
# be narrow ridges, and brighter than a dim stripe.
MIN_BACKGROUND_RADIUS_FRACTION = 0.03

# Fields of a ridge.
RIDGE_FIELD_COUNT = 4
RIDGE_ROW, RIDGE_WIDTH, _CONTRAST, _FLUX = range(RIDGE_FIELD_COUNT)


@jit_compile
def sum_columns(gray: Image, is_vertical: bool, column: int, top: int, profile: Floats) -> None:
    """Fill `profile` with the sum of the columns around `column`, from row `top` on."""
    pixels, column_stride, row_stride, column_count, _ = flatten_region(gray, is_vertical)
    first = min(max(column - AVERAGED_COLUMN_COUNT // 2, 0), column_count - AVERAGED_COLUMN_COUNT)
    for y in range(len(profile)):
        start = first * column_stride + (top + y) * row_stride
        total = pixels[np.uint64(start)] + pixels[np.uint64(start + column_stride)]
        for x in range(2, AVERAGED_COLUMN_COUNT):  # In the pixels' type, to convert only once.
            total += pixels[np.uint64(start + x * column_stride)]
        profile[y] = total


@jit_compile
def measure_path_ridge(profile: Floats, row: int, radius: int, ridge: Floats) -> None:
    """Measure the brightest ridge within about `radius` of `row`."""
    peak_row = row
    for y in range(max(row - radius - 1, 0), min(row + radius + 2, len(profile))):
        if profile[y] > profile[peak_row]:
            peak_row = y
    _measure_ridge(profile, peak_row, 3 * radius + 4, ridge)


@jit_compile
def _measure_ridge(profile: Floats, peak_row: int, radius: int, ridge: Floats) -> bool:
    """Write the ridge at `peak_row` to `ridge`, and return whether that row is its maximum.

    The background is the higher of the two minima within `radius`, so an edge has no contrast.
    """
    peak = upper = lower = profile[peak_row]
    for distance in range(1, radius + 1):
        upper = min(upper, profile[max(peak_row - distance, 0)])
        lower = min(lower, profile[min(peak_row + distance, len(profile) - 1)])
    background = max(upper, lower)
    half_maximum, first, last = (peak + background) / 2, peak_row, peak_row
    while first > 0 and profile[first - 1] > half_maximum:
        first -= 1
    while last < len(profile) - 1 and profile[last + 1] > half_maximum:
        last += 1
    flux, moment, is_maximum = 1e-20, 0.0, True
    for y in range(max(first - 1, 0), min(last + 2, len(profile))):
        excess = max(profile[y] - background, 0.0)
        flux += excess
        moment += excess * (y - peak_row)
        is_maximum &= profile[y] < peak or (profile[y] == peak and y >= peak_row)
    ridge[RIDGE_ROW], ridge[RIDGE_WIDTH] = peak_row + moment / flux, last - first + 1
    ridge[_CONTRAST], ridge[_FLUX] = peak - background, flux
    return is_maximum


@jit_compile
def find_rivals(profile: Floats, own: Floats, rivals: Floats) -> int:
    """Write the strongest rivals of the ridge `own` to `rivals`, and return their number."""
    min_contrast = np.float32(MIN_BRIGHTNESS_RATIO * own[_CONTRAST])
    max_width_px = MAX_WIDTH_RATIO * own[RIDGE_WIDTH] + WIDTH_MARGIN_PX
    lag, count = int(own[RIDGE_WIDTH]) + 1, 0
    background_radius = max(3 * lag, int(MIN_BACKGROUND_RADIUS_FRACTION * len(profile)))
    if min_contrast <= 0:
        return 0
    for y in _find_peak_rows(profile, lag, min_contrast / np.float32(3)):
        rival = rivals[count]
        is_rival = (
            _measure_ridge(profile, y, background_radius, rival)
            and abs(rival[RIDGE_ROW] - own[RIDGE_ROW]) > own[RIDGE_WIDTH] + 1
            and rival[_CONTRAST] >= min_contrast
            and rival[_FLUX] >= MIN_BRIGHTNESS_RATIO * own[_FLUX]
            and rival[RIDGE_WIDTH] <= max_width_px
        )
        if is_rival and count < MAX_RIVAL_COUNT:
            count += 1
        elif is_rival:
            weakest = count
            for slot in range(count):
                if rivals[slot, _FLUX] < rivals[weakest, _FLUX]:
                    weakest = slot
            for field in range(RIDGE_FIELD_COUNT):
                rivals[weakest, field] = rival[field]
    return count


@jit_compile
def _find_peak_rows(profile: Floats, lag: int, min_prominence: np.float32) -> NDArray[np.int32]:
    """Return the local maxima that exceed both values at a distance of `lag` by a minimum."""
    is_peak = np.empty(max(len(profile) - 2 * lag, 0), np.bool_)
    before, peaks, after, below = (
        profile[lag - 1 :],
        profile[lag:],
        profile[lag + 1 :],
        profile[2 * lag :],
    )
    for y in range(len(is_peak)):  # Branch-free, so that it is vectorized.
        is_prominent = (peaks[y] - profile[y] >= min_prominence) & (
            peaks[y] - below[y] >= min_prominence
        )
        is_peak[y] = is_prominent & (before[y] < peaks[y]) & (peaks[y] >= after[y])
    rows, count = np.empty(len(is_peak), np.int32), 0
    for y in range(len(is_peak)):
        if is_peak[y]:
            rows[count] = y + lag
            count += 1
    return rows[:count]
