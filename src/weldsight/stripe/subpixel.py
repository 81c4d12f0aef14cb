"""Refinement of the network's coarse path to subpixel centers at full resolution."""

from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile
from weldsight.stripe.band_sampling import sample_band
from weldsight.stripe.column_centroid import (
    BACKGROUND_ROW_COUNT,
    compute_half_max_centers,
    refine_centers,
)
from weldsight.stripe.column_variance import estimate_column_variances
from weldsight.stripe.gap_interpolation import interpolate_gaps
from weldsight.stripe.smoothing import compute_edge_preserving_quantile, smooth_adaptively
from weldsight.stripe.speckle import compute_speckle_ratios, measure_speckle
from weldsight.stripe.viterbi_path import StripePath

# Rows of a segment table, which has one column for each column of the frame.
COARSE_ROW_FIELD = 0  # From the network, as are the next two.
SEARCH_RADIUS_FIELD = 1
NETWORK_UNCERTAINTY_FIELD = 2
ROW_FIELD = 3
COLUMN_WIDTH_FIELD = 4  # Of this column alone.
WIDTH_FIELD = 5  # Typical of the neighboring columns.
INTENSITIES_FIELD = 6  # The first of the three rows that `refine_centers` writes.
AMPLITUDE_FIELD = 8  # The last of them.

# All thresholds are empirical.
MIN_SEGMENT_COLUMN_COUNT = 3
MIN_WIDTH_PX = 1.5
WIDTH_QUANTILE = 0.4
MAX_CORRUPTED_UNCERTAINTY = 0.3  # Of a corrupted column that could not be interpolated.
# A center's maximum distance from the coarse path, in units of that path's tolerance.
MAX_INTERPOLATED_DEVIATION = 3.0
MAX_CORRUPTED_DEVIATION = 0.6
MAX_CLEAN_DEVIATION = 1.5
# A verified path has passed a better test for spatter, which also allows for a face's slope.
VERIFIED_SPECKLE_GAIN = 2.5
HALF_UNCERTAINTY_SIGMA_PX = 0.7  # The standard error that alone gives an uncertainty of 0.5.


class ColumnCenters(NamedTuple):
    """The stripe in each column of the searched region. NaN marks a column without a point."""

    rows_px: Floats
    widths_px: Floats
    uncertainties: Floats
    speckle: float  # The median along the path.
    contrast: float  # The mean amplitude along the path, in the unit of the pixels.


class MeasuredSegment(NamedTuple):
    """The unsmoothed measurements along one connected line."""

    start: int  # The column of the first entry.
    table: Floats
    speckle: Floats


def measure_centers(
    gray: Image, is_vertical: bool, path: StripePath, network_row_count: float
) -> ColumnCenters:
    """Measure the smoothed subpixel center of each column that `path` covers.

    `network_row_count` is the extent of `gray` across the stripe, in the units of `path.rows`.
    Only a band around the path is read.
    """
    row_count, column_count = gray.shape[::-1] if is_vertical else gray.shape
    window_px = path.window_px or (0, column_count)
    cell_height_px = row_count / network_row_count
    cells = build_cell_table(
        path.rows, path.thicknesses, path.probabilities, path.vacuities, cell_height_px
    )
    speckle, network_uncertainties = np.full((2, column_count), np.nan, np.float32)
    segments, amplitude_sum, measured_count = [], 0.0, 0
    for start_cell, stop_cell in path.find_segments():
        start, stop = _convert_to_columns(start_cell, stop_cell, len(path.rows), window_px)
        if stop - start < MIN_SEGMENT_COLUMN_COUNT:
            continue
        _, table, speckle[start:stop] = measure_segment(
            gray, is_vertical, cells, start_cell, stop_cell, window_px
        )
        network_uncertainties[start:stop] = table[NETWORK_UNCERTAINTY_FIELD]
        segments.append((start, table))
        amplitude_sum += float(table[AMPLITUDE_FIELD].sum())
        measured_count += stop - start
    median_speckle, speckle_ratios = compute_speckle_ratios(speckle, network_uncertainties)
    if path.is_verified:
        speckle_ratios *= VERIFIED_SPECKLE_GAIN
    centers, spacing = np.full((3, column_count), np.nan, np.float32), _get_spacing(column_count)
    for start, table in segments:
        _filter_segment(
            table, speckle_ratios[start:], cell_height_px, spacing, row_count, centers, start
        )
    contrast = amplitude_sum / max(measured_count, 1)
    return ColumnCenters(centers[0], centers[1], centers[2], median_speckle, contrast)


def measure_segment(
    gray: Image,
    is_vertical: bool,
    cells: Floats,
    start_cell: int,
    stop_cell: int,
    window_px: tuple[int, int],
) -> MeasuredSegment:
    """Measure the pixels along part of a cell table, which spans the columns of `window_px`."""
    start, stop = _convert_to_columns(start_cell, stop_cell, cells.shape[1], window_px)
    origin, cell_width_px = window_px[0], (window_px[1] - window_px[0]) / cells.shape[1]
    table = _upsample_cells(
        cells, start_cell, stop_cell, start - origin, stop - origin, cell_width_px
    )
    _measure_columns(gray, is_vertical, start, _get_spacing(gray.shape[1 - is_vertical]), table)
    speckle = measure_speckle(table[ROW_FIELD], table[AMPLITUDE_FIELD], table[COARSE_ROW_FIELD])
    return MeasuredSegment(start, table, speckle)


def _convert_to_columns(
    start_cell: int, stop_cell: int, cell_count: int, window_px: tuple[int, int]
) -> tuple[int, int]:
    origin, cell_width_px = window_px[0], (window_px[1] - window_px[0]) / cell_count
    start, stop = (origin + int(cell * cell_width_px + 0.5) for cell in (start_cell, stop_cell))
    return start, stop


def _get_spacing(column_count: int) -> int:
    """Return the distance in columns between the samples of the running filters."""
    return max(2, round(column_count / 180))


@jit_compile
def build_cell_table(
    rows: Floats,
    thicknesses: Floats,
    probabilities: Floats,
    vacuities: Floats,
    cell_height_px: float,
) -> Floats:
    """Return the first three rows of a segment table, with one column per network column."""
    cells = np.empty((3, len(rows)), np.float32)
    for x in range(len(rows)):
        cells[COARSE_ROW_FIELD, x] = (rows[x] + 0.5) * cell_height_px - 0.5
        cells[SEARCH_RADIUS_FIELD, x] = 0.5 * thicknesses[x] * cell_height_px + 1
        cells[NETWORK_UNCERTAINTY_FIELD, x] = max(vacuities[x], 2 - 2 * probabilities[x])
    return cells


@jit_compile
def _upsample_cells(
    cells: Floats, start_cell: int, stop_cell: int, start: int, stop: int, cell_width_px: float
) -> Floats:
    """Return a segment table for columns `start:stop`, interpolated from the given cells."""
    table = np.empty((AMPLITUDE_FIELD + 1, stop - start), np.float32)
    for x in range(start, stop):
        position = (x + 0.5) / cell_width_px - 0.5
        left = min(max(int(position), start_cell), max(stop_cell - 2, start_cell))
        right = min(left + 1, stop_cell - 1)
        fraction = min(max(position - left, 0.0), 1.0)
        for field in range(len(cells)):
            table[field, x - start] = cells[field, left] + fraction * (
                cells[field, right] - cells[field, left]
            )
    return table


@jit_compile
def _measure_columns(
    gray: Image, is_vertical: bool, start: int, spacing: int, table: Floats
) -> None:
    """Write each column's unsmoothed center, width and intensities to the segment table."""
    search_radii, rows_px, widths_px = (
        table[SEARCH_RADIUS_FIELD],
        table[ROW_FIELD],
        table[WIDTH_FIELD],
    )
    half_height = 0
    for x in range(len(rows_px)):
        half_height = max(half_height, int(2.4 * search_radii[x]) + BACKGROUND_ROW_COUNT + 1)
    band, top_rows, coarse_rows = sample_band(
        gray, is_vertical, start, table[COARSE_ROW_FIELD], half_height, half_height
    )
    compute_half_max_centers(band, coarse_rows, search_radii, rows_px, table[COLUMN_WIDTH_FIELD])
    typical_widths = compute_edge_preserving_quantile(
        table[COLUMN_WIDTH_FIELD], spacing, WIDTH_QUANTILE
    )
    for x in range(len(rows_px)):
        widths_px[x] = max(typical_widths[x], MIN_WIDTH_PX)
    refine_centers(band, rows_px, widths_px, table[INTENSITIES_FIELD:])
    for x in range(len(rows_px)):
        rows_px[x] += top_rows[x]


@jit_compile
def _filter_segment(
    table: Floats,
    speckle_ratios: Floats,
    cell_height_px: float,
    spacing: int,
    row_count: int,
    out: Floats,
    start: int,
) -> None:
    """Smooth and interpolate a segment, and write its valid points to `out` from column `start`.

    The rows of `out` are the center, the width and the uncertainty.
    """
    coarse_rows, rows_px, widths_px = table[COARSE_ROW_FIELD], table[ROW_FIELD], table[WIDTH_FIELD]
    count = len(rows_px)
    tolerances_px, deviations = np.empty(count, np.float32), np.empty(count, np.float32)
    lacks_speckle, sigmas_px = np.empty(count, np.bool_), np.empty(count, np.float32)
    for x in range(count):
        tolerances_px[x] = 0.6 * cell_height_px + 0.25 * widths_px[x]  # Of the coarse path.
        deviations[x] = abs(rows_px[x] - coarse_rows[x]) / tolerances_px[x]
        lacks_speckle[x] = speckle_ratios[x] < 1
    variances, is_corrupted, is_dark = estimate_column_variances(
        rows_px,
        deviations,
        lacks_speckle,
        table[COLUMN_WIDTH_FIELD],
        widths_px,
        table[INTENSITIES_FIELD:],
        spacing,
    )
    smooth_adaptively(rows_px, variances, 4 * spacing, sigmas_px)
    is_interpolated = interpolate_gaps(
        rows_px, variances, is_corrupted, widths_px, 2 * spacing, sigmas_px
    )
    for x in range(count):
        is_in_gap = is_dark[x] and (is_dark[max(x - 1, 0)] or is_dark[min(x + 1, count - 1)])
        if is_interpolated[x]:
            max_deviation = MAX_INTERPOLATED_DEVIATION
        elif is_corrupted[x]:
            max_deviation = MAX_CORRUPTED_DEVIATION
        else:
            max_deviation = MAX_CLEAN_DEVIATION
        is_near_path = abs(rows_px[x] - coarse_rows[x]) / tolerances_px[x] < max_deviation
        if is_in_gap or not (is_near_path and 0 <= rows_px[x] <= row_count - 1):
            continue
        detection_uncertainty = max(table[NETWORK_UNCERTAINTY_FIELD, x], 1 - speckle_ratios[x] / 2)
        if is_corrupted[x] and not is_interpolated[x]:
            if detection_uncertainty > MAX_CORRUPTED_UNCERTAINTY:
                continue
            sigmas_px[x] = max(sigmas_px[x], 0.3 * tolerances_px[x])
        fit_uncertainty = sigmas_px[x] / (sigmas_px[x] + HALF_UNCERTAINTY_SIGMA_PX)
        out[0, start + x], out[1, start + x] = rows_px[x], widths_px[x]
        out[2, start + x] = 1 - (1 - 0.8 * min(detection_uncertainty, 1.0)) * (1 - fit_uncertainty)
