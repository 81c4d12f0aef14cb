"""The band around the previous stripe, to which a tracker restricts the next frame's search."""

import math
from statistics import median_high
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile
from weldsight.stripe.detection import StripeDetection

KNOT_COUNT = 256  # Part of the serialized tracker state.
MAX_INTERPOLATED_SLOPE = 3.0  # Rows per column. A steeper rise is treated as a step. Empirical.
# The band's height is the largest of these three. All are empirical.
HEIGHT_TO_EXTENT_RATIO = 1 / 15
HEIGHT_TO_STRIPE_WIDTH_RATIO = 8
MIN_HEIGHT_PX = 32
# The network classifies a straight line that fills little of its input as spatter, so a band ends
# just past the stripe. With 10% margins, its confidence in real short stripes falls as low as 0.3.
END_MARGIN_FRACTION = 0.05
MAX_SHRINK_KNOTS = 4  # Per frame and end, so that smoke on an end does not crop it at once.
# Weight of the previous row where the stripe has a hole. The band then adapts to a lasting
# obstruction such as a tack, and only partly to spatter.
HOLE_INERTIA = 0.5

RowIndices = NDArray[np.int32]


class SearchBand(NamedTuple):
    """A band of constant height around a polyline whose knots span the searched region evenly."""

    is_vertical: bool
    height_px: int
    knot_rows_px: NDArray[np.int16]  # (KNOT_COUNT,) in the searched region.
    half_start_knot: int | None = None  # If set, only half of the knots, from here, are searched.
    extent_knots: tuple[int, int] = (0, KNOT_COUNT)  # The stripe's start and stop, with margins.

    @property
    def is_short(self) -> bool:
        """Whether at most half of the region's length is searched."""
        start, stop = self.extent_knots
        return self.half_start_knot is not None or stop - start <= KNOT_COUNT // 2

    def select_half(self, start_px: float, end_px: float, length_px: int) -> SearchBand:
        """Return the band restricted to the half that is centered on `start_px..end_px`.

        The band is unrestricted if the stripe is already short, or if the interval covers a
        quarter or more of the region's `length_px`.
        """
        start, stop = self.extent_knots
        if stop - start <= KNOT_COUNT // 2 or end_px - start_px >= length_px / 4:
            return self._replace(half_start_knot=None)
        # An even knot coincides with a column of the network's input.
        center = round((start_px + end_px) / 2 / length_px * KNOT_COUNT / 2) * 2
        half_start = min(max(center - KNOT_COUNT // 4, start), stop - KNOT_COUNT // 2)
        return self._replace(half_start_knot=half_start)

    def compute_rows_px(self, columns: Floats, length_px: int) -> Floats:
        """Return the polyline's rows at `columns` of a region of `length_px`."""
        knots = (columns + 0.5) * KNOT_COUNT / length_px - 0.5
        return np.asarray(np.interp(knots, np.arange(KNOT_COUNT), self.knot_rows_px))

    def get_window_px(self, length_px: int) -> tuple[int, int]:
        """Return the start and stop of the searched columns in a region of `length_px`."""
        if self.half_start_knot is None:
            start, stop = self.extent_knots
        else:
            start, stop = self.half_start_knot, self.half_start_knot + KNOT_COUNT // 2
        return start * length_px // KNOT_COUNT, math.ceil(stop * length_px / KNOT_COUNT)


def update_search_band(
    previous: SearchBand | None, detection: StripeDetection, has_seam: bool
) -> SearchBand | None:
    """Return the band for the next frame, or `previous` if the stripe is lost.

    Only a stripe that `has_seam` changes the extent, which therefore always contains the joint.
    """
    stripe, gray = detection
    if stripe.orientation is None:
        return previous
    is_vertical = stripe.orientation == "vertical"
    along_axis, across_axis = (1, 0) if is_vertical else (0, 1)
    row_count, length_px = gray.shape[along_axis], gray.shape[across_axis]
    columns = stripe.points_px[:, along_axis] - stripe.roi_origin_px[along_axis]
    rows_px = stripe.points_px[:, across_axis] - stripe.roi_origin_px[across_axis]
    knot_rows_px = previous.knot_rows_px.copy() if previous else np.empty(KNOT_COUNT, np.int16)
    _update_knots(columns, rows_px, length_px, HOLE_INERTIA if previous else 0.0, knot_rows_px)

    half_start_knot = previous.half_start_knot if previous else None
    if previous and (half_start_knot is not None or not has_seam):
        start, stop = previous.extent_knots
    else:
        start, stop = _compute_extent_knots(columns, length_px, previous)
    stripe_width_px = median_high(stripe.width_px[:: len(columns) // 9 + 1].tolist())
    extent_px = length_px * (stop - start) / KNOT_COUNT  # A short stripe is magnified on both axes.
    height_px = max(
        HEIGHT_TO_EXTENT_RATIO * extent_px,
        HEIGHT_TO_STRIPE_WIDTH_RATIO * stripe_width_px,
        MIN_HEIGHT_PX,
    )
    height_px = min(round(height_px), row_count)
    return SearchBand(is_vertical, height_px, knot_rows_px, half_start_knot, (start, stop))


def extract_search_band(gray: Image, band: SearchBand) -> tuple[Image, RowIndices]:
    """Return the straightened band, and the row of `gray` at which each of its columns starts.

    The image is read-only, and keeps the dtype and the orientation of `gray`.
    """
    row_count, length_px = gray.shape[::-1] if band.is_vertical else gray.shape
    top_rows, height_px = np.empty(length_px, np.int32), min(band.height_px, row_count)
    _compute_top_rows(band.knot_rows_px, height_px, row_count, top_rows)
    start, stop = band.get_window_px(length_px)
    top_rows = top_rows[start:stop]
    shape = (len(top_rows), height_px) if band.is_vertical else (height_px, len(top_rows))
    image = np.empty(shape, gray.dtype)
    _copy_band(gray, start, top_rows, band.is_vertical, image)
    image.flags.writeable = False
    return image, top_rows


def _compute_extent_knots(
    columns: Floats, length_px: int, previous: SearchBand | None
) -> tuple[int, int]:
    first, last = (columns.item(index) / length_px * KNOT_COUNT for index in (0, -1))
    margin = END_MARGIN_FRACTION * (last - first)
    start, stop = math.floor(first - margin), math.floor(last + margin) + 1
    if previous:
        start = min(start, previous.extent_knots[0] + MAX_SHRINK_KNOTS)
        stop = max(stop, previous.extent_knots[1] - MAX_SHRINK_KNOTS)
    return max(start, 0), min(stop, KNOT_COUNT)


@jit_compile
def _interpolate_row(first_row: float, last_row: float, fraction: float, span: float) -> float:
    """Interpolate linearly over `span` columns, or by nearest neighbor across a step."""
    is_step = abs(last_row - first_row) > MAX_INTERPOLATED_SLOPE * span
    return first_row + (last_row - first_row) * (round(fraction) if is_step else fraction)


@jit_compile
def _update_knots(
    columns: Floats,
    rows_px: Floats,
    length_px: int,
    hole_inertia: float,
    knot_rows_px: NDArray[np.int16],
) -> None:
    """Resample the stripe at the knots in place, blending with their old rows inside holes."""
    right = 0
    for knot in range(KNOT_COUNT):
        x = (knot + 0.5) * length_px / KNOT_COUNT - 0.5
        while right < len(columns) - 1 and columns[right] < x:
            right += 1
        left = right if columns[right] < x else max(right - 1, 0)
        span = columns[right] - columns[left]
        fraction = (x - columns[left]) / span if span else 0.0
        row = _interpolate_row(rows_px[left], rows_px[right], fraction, span)
        is_measured = 0 < span <= 2
        knot_rows_px[knot] = round(
            row if is_measured else row + hole_inertia * (knot_rows_px[knot] - row)
        )


@jit_compile
def _compute_top_rows(
    knot_rows_px: NDArray[np.int16], height_px: int, row_count: int, top_rows: RowIndices
) -> None:
    """Write the band's first row in each column to `top_rows`, keeping it inside the region."""
    span = len(top_rows) / KNOT_COUNT
    for x in range(len(top_rows)):
        position = min(max((x + 0.5) / span - 0.5, 0.0), KNOT_COUNT - 1.001)
        knot = int(position)
        left_row, right_row = float(knot_rows_px[knot]), float(knot_rows_px[knot + 1])
        row = _interpolate_row(left_row, right_row, position - knot, span)
        top_rows[x] = min(max(round(row) - height_px // 2, 0), row_count - height_px)


@jit_compile
def _copy_band(
    gray: Image, start: int, top_rows: RowIndices, is_vertical: bool, out: Image
) -> None:
    """Copy the band to `out`. In both orientations, the inner loop follows the memory order."""
    pixels, width = gray.reshape(-1), gray.shape[1]
    offsets = np.empty(len(top_rows), np.uint32)
    for x in range(len(top_rows)):
        offsets[x] = top_rows[x] * width + start + x
    for y in range(len(out)):
        out_row = out[y]
        if is_vertical:
            source_row = gray[start + y, top_rows[y] :]
            for x in range(len(out_row)):
                out_row[x] = source_row[x]
        else:
            shifted_pixels = pixels[y * width :]
            for x in range(len(out_row)):
                out_row[x] = shifted_pixels[offsets[x]]
