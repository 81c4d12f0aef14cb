"""Sampling of a band of pixels around a curve that runs along the stripe."""

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile

# Far outside the largest frame. An extrapolated curve is clamped, so that its rows stay exact in
# float32 and its indices cannot overflow.
MIN_CURVE_ROW_PX = -1e4
MAX_CURVE_ROW_PX = 3e4


@jit_compile
def flatten_region(gray: Image, is_vertical: bool) -> tuple[Image, int, int, int, int]:
    """Return the pixels of a contiguous `gray` in one dimension, and how to index them.

    The numbers are the strides of a column and of a row, and the counts of columns and of rows.
    Columns run along the stripe.
    """
    height, width = gray.shape
    if is_vertical:
        return gray.reshape(-1), width, 1, height, width
    return gray.reshape(-1), 1, width, width, height


@jit_compile
def sample_band(
    gray: Image,
    is_vertical: bool,
    first_column: int,
    curve_rows_px: Floats,
    rows_above: int,
    rows_below: int,
) -> tuple[Floats, Floats, Floats]:
    """Copy the pixels around a curve, which has a row in each column from `first_column` on.

    `gray` must be contiguous, and must contain these N columns. Rows outside it repeat its border.

    Returns:
        The band, (N, rows_above + 1 + rows_below) float32; the row of `gray` at which each of its
        columns starts, (N,); and the curve's subpixel position in each of its columns, (N,).
    """
    count = len(curve_rows_px)
    top_rows, band_rows = np.empty(count, np.float32), np.empty(count, curve_rows_px.dtype)
    for x in range(count):
        row_px = min(max(curve_rows_px[x], MIN_CURVE_ROW_PX), MAX_CURVE_ROW_PX)
        top_rows[x] = np.floor(row_px) - rows_above
        band_rows[x] = row_px - top_rows[x]
    band = np.empty((count, rows_above + 1 + rows_below), np.float32)
    _copy_columns(gray, is_vertical, first_column, top_rows, band)
    return band, top_rows, band_rows


@jit_compile
def estimate_band_background(band: Floats, column: int) -> float:
    """Return the mean of the two outermost pixels at the darker end of one column of `band`."""
    return float(min(band[column, 0] + band[column, 1], band[column, -1] + band[column, -2]) / 2)


@jit_compile
def _copy_columns(
    gray: Image, is_vertical: bool, first_column: int, top_rows: Floats, band: Floats
) -> None:
    """Fill `band` by strided indexing, so that a vertical stripe needs no transposed copy."""
    pixels, column_stride, row_stride, _, row_count = flatten_region(gray, is_vertical)
    for x in range(len(band)):
        offset, top, column = (first_column + x) * column_stride, int(top_rows[x]), band[x]
        for y in range(len(column)):
            row = min(max(top + y, 0), row_count - 1)
            column[y] = pixels[np.uint64(offset + row * row_stride)]
