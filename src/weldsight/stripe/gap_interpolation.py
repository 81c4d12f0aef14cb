"""Interpolation of the center line across columns that spatter has corrupted."""

import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.jit import jit_compile

MIN_FIT_COLUMN_COUNT = 4  # Clean columns needed to estimate a slope. Empirical.
# Gap margins to try, in stripe widths. Empirical. Next to a streak that crosses at a shallow angle,
# columns are biased although they are not flagged.
GAP_MARGINS = (0.0, 1.5, 3.0, 6.0)
# The two sides agree within this offset plus this fraction of the stripe's width. Empirical.
BASE_TOLERANCE_PX = 2.0
TOLERANCE_TO_WIDTH_RATIO = 0.2

LineFit = tuple[float, float, float]  # Row at the gap's edge, slope, RMS residual.


@jit_compile
def interpolate_gaps(
    rows_px: Floats,
    variances: Floats,
    is_corrupted: Mask,
    widths_px: Floats,
    support_count: int,
    sigmas_px: Floats,
) -> Mask:
    """Interpolate each run of corrupted columns whose two sides agree on one line or one corner.

    Any other run may hide a step or a second line, and is left unchanged. Each side is fitted to
    `support_count` clean columns plus half of the gap's length. All arrays are (N,); `rows_px` and
    `sigmas_px` are updated in place. Return the mask of interpolated columns.
    """
    column_count, run_start = len(rows_px), 0
    is_interpolated = np.zeros(column_count, np.bool_)
    while run_start < column_count:
        if not is_corrupted[run_start]:
            run_start += 1
            continue
        run_stop = run_start + 1
        while run_stop < column_count and is_corrupted[run_stop]:
            run_stop += 1
        for margin in GAP_MARGINS:
            margin_px = int(margin * widths_px[run_start])
            start, stop = _expand_gap(is_corrupted, run_start, run_stop, margin_px)
            fit_count = support_count + (stop - start) // 2
            left = _fit_side(rows_px, variances, is_corrupted, start - 1, -1, fit_count)
            right = _fit_side(rows_px, variances, is_corrupted, stop, 1, fit_count)
            gap_rows_px, gap_sigmas_px = rows_px[start:stop], sigmas_px[start:stop]
            allow_corner = margin == 0
            if _fill_gap(
                gap_rows_px, gap_sigmas_px, left, right, widths_px[run_start], allow_corner
            ):
                is_interpolated[start:stop] = True
                run_stop = stop
                break
        run_start = run_stop
    return is_interpolated


@jit_compile
def _expand_gap(is_corrupted: Mask, start: int, stop: int, margin: int) -> tuple[int, int]:
    """Return `start:stop` extended by `margin` and by the corrupted runs that it then touches."""
    start, stop = max(start - margin, 0), min(stop + margin, len(is_corrupted))
    while start > 0 and is_corrupted[start - 1]:
        start -= 1
    while stop < len(is_corrupted) and is_corrupted[stop]:
        stop += 1
    return start, stop


@jit_compile
def _fit_side(
    rows_px: Floats, variances: Floats, is_corrupted: Mask, edge: int, step: int, max_count: int
) -> LineFit:
    """Fit a weighted line to the clean columns from `edge` outward. NaN if there are too few."""
    sum_w = sum_x = sum_xx = sum_y = sum_xy = sum_yy = 0.0
    count, x = 0, edge
    while 0 <= x < len(rows_px) and count < max_count and abs(x - edge) < 3 * max_count:
        if not is_corrupted[x]:
            weight = 1.0 / variances[x]
            dx, dy = float(x - edge), float(rows_px[x] - rows_px[edge])
            sum_w += weight
            sum_x += weight * dx
            sum_xx += weight * dx * dx
            sum_y += weight * dy
            sum_xy += weight * dx * dy
            sum_yy += weight * dy * dy
            count += 1
        x += step
    if count < MIN_FIT_COLUMN_COUNT:
        return np.nan, np.nan, np.nan
    slope = (sum_w * sum_xy - sum_x * sum_y) / (sum_w * sum_xx - sum_x * sum_x)
    intercept = (sum_y - slope * sum_x) / sum_w
    rms_residual = np.sqrt(max(sum_yy - intercept * sum_y - slope * sum_xy, 0.0) / sum_w)
    return rows_px[edge] + intercept, slope, rms_residual


@jit_compile
def _fill_gap(
    rows_px: Floats,
    sigmas_px: Floats,
    left: LineFit,
    right: LineFit,
    width_px: float,
    allow_corner: bool,
) -> bool:
    """Overwrite one gap's rows and sigmas if its sides agree, and return whether they do."""
    (left_row, left_slope, left_rms), (right_row, right_slope, right_rms) = left, right
    span = len(rows_px) + 1
    chord_slope = (right_row - left_row) / span
    # The offset of each side's extrapolated line from the other side's end.
    left_offset, right_offset = (
        (left_slope - chord_slope) * span,
        (chord_slope - right_slope) * span,
    )
    tolerance_px = BASE_TOLERANCE_PX + TOLERANCE_TO_WIDTH_RATIO * width_px
    total_offset = abs(left_offset) + abs(right_offset)
    is_corner = left_offset * right_offset > 0
    if not ((is_corner and allow_corner) or total_offset < 2 * tolerance_px):
        return False
    # A shallow corner may be a curve, so it gets half of its height.
    corner_gain = is_corner * (0.5 if total_offset < tolerance_px else 1.0)
    for x in range(len(rows_px)):
        fraction = (x + 1) / span
        from_left, from_right = left_offset * fraction, right_offset * (1 - fraction)
        corner_offset = from_left if abs(from_left) < abs(from_right) else from_right
        rows_px[x] = left_row + chord_slope * (x + 1) + corner_gain * corner_offset
        # Empirical error model: a floor, the sides' noise, their disagreement and the gap's length.
        shape_sigma = 0.25 * total_offset * fraction * (1 - fraction)
        sigmas_px[x] = 0.1 + 0.5 * (left_rms + right_rms) + shape_sigma + 0.002 * span
    return True
