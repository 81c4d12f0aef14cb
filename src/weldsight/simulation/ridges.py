"""`Ridge`, the model of a bright line that describes stripes and their reflections."""

from dataclasses import dataclass

import numpy as np

from weldsight.array_types import Floats, Size, compute_band_indices
from weldsight.io.datasets.labelme import LINE_WIDTH_FRACTION
from weldsight.simulation.sensor import compute_slope

SATURATION_LEVEL = 255.0
_MIN_PAINTED_PEAK = 0.3  # In gray levels; fainter columns are skipped.


@dataclass(frozen=True, eq=False)
class Ridge:
    """A line with one center per column and a generalized Gaussian cross-section."""

    rows_px: Floats  # (W,) row of the center; NaN where the line is absent
    sigma_px: Floats  # (W,) measured along the column
    peak: Floats  # (W,) intensity at the center in gray levels, before speckle and clipping
    shape_exponent: float = 2.0  # 2 is Gaussian, 4 flat-topped.

    @classmethod
    def make_empty(cls, width: int) -> Ridge:
        """Return a ridge that is absent from all `width` columns."""
        return cls(np.full(width, np.nan), np.ones(width), np.zeros(width))

    def paint(self, canvas: Floats) -> None:
        """Add the line's intensity to the (H, W) `canvas`, in place."""
        columns = np.flatnonzero(np.isfinite(self.rows_px) & (self.peak > _MIN_PAINTED_PEAK))
        radii_px = self.sigma_px[columns] * 16 ** (1 / self.shape_exponent)  # Down to exp(-8).
        rows, indices = compute_band_indices(self.rows_px[columns], radii_px, len(canvas))
        columns = columns[indices]
        offsets = np.abs(rows - self.rows_px[columns]) / self.sigma_px[columns]
        falloff = np.exp(-0.5 * offsets.astype(np.float32) ** np.float32(self.shape_exponent))
        canvas[rows, columns] += self.peak[columns] * falloff

    def sample_field(self, field: Floats) -> Floats:
        """Return the (W,) values of an (H, W) `field` at the line's centers."""
        rows = np.nan_to_num(self.rows_px).clip(0, len(field) - 1).astype(int)
        return np.asarray(field[rows, np.arange(len(rows))])

    def compute_half_width_px(self) -> Floats:
        """Return the (W,) half width at half maximum, after clipping at saturation."""
        peak_ratio = 2 * np.maximum(self.peak / SATURATION_LEVEL, 1)
        return np.asarray(self.sigma_px * (2 * np.log(peak_ratio)) ** (1 / self.shape_exponent))

    def compute_coverage(self, height: int, min_width_px: float | None = None) -> Floats:
        """Return the (height, W) fraction of each pixel that the line covers.

        Thresholding at 0.5 gives the binary mask. It is at least `min_width_px` wide, which
        defaults to the width of a rasterized line annotation.
        """
        slopes = compute_slope(self.rows_px)
        if min_width_px is None:
            min_width_px = LINE_WIDTH_FRACTION * height
            slopes = slopes * (len(self.rows_px) / (2 * height))  # As in a 512 x 256 frame.
        min_half_width_px = min_width_px / 2 * np.hypot(1, slopes)
        half_width_px = np.maximum(self.compute_half_width_px(), min_half_width_px)
        columns = np.flatnonzero(np.isfinite(self.rows_px))
        radii_px = half_width_px[columns] + 1
        rows, indices = compute_band_indices(self.rows_px[columns], radii_px, height)
        columns = columns[indices]
        coverage = np.zeros((height, len(self.rows_px)), np.float32)
        edge_distance_px = half_width_px[columns] - np.abs(rows - self.rows_px[columns])
        coverage[rows, columns] = np.clip(edge_distance_px + 0.5, 0, 1)
        return coverage

    def resize(self, source_height: int, size: Size) -> Ridge:
        """Return the same line after its frame of `source_height` rows is resized to `size`."""
        width, height = size
        scale = height / source_height
        source_x = (np.arange(width) + 0.5) * len(self.rows_px) / width - 0.5
        nearest = np.rint(source_x).astype(int)
        slope = compute_slope(self.rows_px)[nearest]
        rows_px = self.rows_px[nearest] + slope * (source_x - nearest)
        return Ridge(
            rows_px=(rows_px + 0.5) * scale - 0.5,
            sigma_px=self.sigma_px[nearest] * scale,
            peak=self.peak[nearest],
            shape_exponent=self.shape_exponent,
        )
