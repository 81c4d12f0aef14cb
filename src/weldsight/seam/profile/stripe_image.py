"""The pixels behind a profile that was measured in a camera frame."""

from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.jit import jit_compile
from weldsight.stripe.band_sampling import flatten_region, sample_band
from weldsight.stripe.column_centroid import refine_centers

# In stripe widths from the center line. The joint network's weights depend on both.
CORE_OFFSET = 0.25
BACKGROUND_OFFSET = 1.5
BAND_RADIUS_TO_WIDTH_RATIO = 1.6  # Empirical.
MAX_BAND_RADIUS_PX = 200


class StripeImage(NamedTuple):
    """The searched region of a frame. Its columns run along the stripe, and its rows across it."""

    gray: Image
    is_vertical: bool
    along_px: Floats  # (N,) undistorted position of each of the stripe's points.
    offsets_px: Floats  # (2, N) from there to the point's column and row.

    @property
    def column_count(self) -> int:
        """The region's length along the stripe."""
        return int(self.gray.shape[0 if self.is_vertical else 1])

    def get_offset_px(self, along_px: float) -> complex:
        """Return the offset from an undistorted point near the stripe to its column and row."""
        index = min(int(self.along_px.searchsorted(along_px)), len(self.along_px) - 1)
        return complex(self.offsets_px.item(0, index), self.offsets_px.item(1, index))

    def sample_band(
        self, first_column: int, rows_px: Floats, width_px: float
    ) -> tuple[Floats, Floats]:
        """Return the (N, rows) pixels around a curve, and its (N,) rows in them."""
        radius_px = min(int(BAND_RADIUS_TO_WIDTH_RATIO * width_px) + 2, MAX_BAND_RADIUS_PX)
        band, _, centers = sample_band(
            self.gray, self.is_vertical, first_column, rows_px, radius_px, radius_px + 1
        )
        return band, centers

    def measure_offsets_px(self, first_column: int, rows_px: Floats, width_px: float) -> Floats:
        """Return the (N,) distances from a curve to the stripe's unsmoothed centers."""
        band, centers = self.sample_band(first_column, rows_px, width_px + 3)
        refined, widths_px = centers.astype(np.float32), np.full(len(band), width_px, np.float32)
        refine_centers(band, refined, widths_px, np.empty((3, len(band)), np.float32))
        return np.asarray(refined - centers)


@jit_compile
def sample_intensities(
    gray: Image, is_vertical: bool, columns: Floats, rows_px: Floats, widths_px: Floats
) -> Floats:
    """Return (2, N): the stripe's contrast, and the brighter background on its two sides."""
    pixels, column_stride, row_stride, column_count, row_count = flatten_region(gray, is_vertical)
    intensities, values = np.empty((2, len(columns)), np.float32), np.empty(5, np.float32)
    for x in range(len(columns)):
        start = min(max(int(columns[x] + 0.5), 0), column_count - 1) * column_stride
        core_px, side_px = CORE_OFFSET * widths_px[x], BACKGROUND_OFFSET * widths_px[x] + 2
        for index, offset_px in enumerate((-side_px, -core_px, 0.0, core_px, side_px)):
            row = min(max(int(rows_px[x] + offset_px + 0.5), 0), row_count - 1)
            values[index] = pixels[np.uint64(start + row * row_stride)]
        core = (values[1] + values[2] + values[3]) / 3
        intensities[0, x] = core - min(values[0], values[4])
        intensities[1, x] = max(values[0], values[4])
    return intensities
