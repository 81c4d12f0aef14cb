"""Unsmoothed stripe centers for weld inspection.

The center line in `Stripe` is smoothed and interpolated under spatter, which suits tracking. That
rounds a weld's toes and can remove a narrow undercut.
"""

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.stripe.band_sampling import sample_band
from weldsight.stripe.column_centroid import (
    BACKGROUND_ROW_COUNT,
    compute_half_max_centers,
    refine_centers,
)
from weldsight.stripe.result import Stripe
from weldsight.stripe.smoothing import compute_running_quantile

# All thresholds are empirical.
SEARCH_MARGIN_PX = 6  # Around the smoothed line, beyond the stripe's half width.
MIN_LIT_CONTRAST_RATIO = 0.5  # Of the local contrast. Above it, the search margin is 1 px.
MIN_AMPLITUDE_RATIO = 0.2  # Of the local amplitude. Below it, a column is dark.
MAX_WIDTH_RATIO = 2.5  # Of the smoothed width. Above it, a column contains stray light.
WIDTH_MARGIN_PX = 2  # Added to that limit.
MEDIAN_SPACING = 8  # Columns between the samples of the running medians.


def measure_raw_centers(stripe: Stripe, gray: Image) -> Floats:
    """Return (N, 2) x and y in the frame, omitting dark columns and those with stray light.

    `stripe` must have points, and `gray` is the region in which it was found.
    """
    is_vertical = stripe.orientation == "vertical"
    axis_order = slice(None, None, -1 if is_vertical else 1)
    smoothed_px = (stripe.points_px - stripe.roi_origin_px)[:, axis_order]
    columns = np.arange(round(smoothed_px[0, 0]), round(smoothed_px[-1, 0]) + 1)
    smoothed_rows_px = np.interp(columns, smoothed_px[:, 0], smoothed_px[:, 1]).astype(np.float32)
    widths_px = np.interp(columns, smoothed_px[:, 0], stripe.width_px).astype(np.float32)

    search_radii = widths_px / 2 + SEARCH_MARGIN_PX
    half_height = int(search_radii.max() + widths_px.max() / 2) + BACKGROUND_ROW_COUNT + 2
    band, top_rows, coarse_rows = sample_band(
        gray, is_vertical, int(columns[0]), smoothed_rows_px, half_height, half_height
    )
    # Use the full margin only where the smoothed line is dark; elsewhere it would admit streaks.
    contrasts = band[:, half_height] + band[:, half_height + 1] - band[:, 0] - band[:, -1]
    typical_contrasts = compute_running_quantile(contrasts, MEDIAN_SPACING, 0.5)
    search_radii[contrasts > MIN_LIT_CONTRAST_RATIO * typical_contrasts] -= SEARCH_MARGIN_PX - 1

    rows_px, column_widths_px = np.empty((2, len(columns)), np.float32)
    intensities = np.empty((3, len(columns)), np.float32)
    compute_half_max_centers(band, coarse_rows, search_radii, rows_px, column_widths_px)
    refine_centers(band, rows_px, widths_px, intensities)

    amplitudes = intensities[2]
    overall_amplitude = np.sort(amplitudes[::16])[len(amplitudes) // 32]  # Approximate median.
    local_amplitudes = compute_running_quantile(amplitudes, MEDIAN_SPACING, 0.5)
    is_lit = amplitudes > MIN_AMPLITUDE_RATIO * np.maximum(local_amplitudes, overall_amplitude / 3)
    is_narrow = column_widths_px < MAX_WIDTH_RATIO * widths_px + WIDTH_MARGIN_PX
    points_px = np.column_stack([columns, rows_px + top_rows])[is_lit & is_narrow]
    return np.asarray(points_px[:, axis_order] + stripe.roi_origin_px)
