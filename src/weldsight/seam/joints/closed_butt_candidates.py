"""The fit of a smooth curve to one path, and the measurements that tell a joint from a scratch.

Thresholds were set on `simulation/closed_butts.py`, with `benchmarks/closed_butt.py --tuning`.
"""

import math
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.jit import jit_compile
from weldsight.numerics.least_squares import compute_dot_product, solve_ridge_regression
from weldsight.numerics.statistics import compute_lower_median
from weldsight.seam.joints.closed_butt_evidence import (
    BLOCK_COUNT,
    BLOCK_ROW_COUNT,
    MAX_SLOPE_INDEX,
    SIDE_BLOCK_COUNT,
    SIDE_ROW_COUNT,
    SLOPE_COUNT,
    SLOPE_STEP,
    Band,
    Evidence,
)
from weldsight.seam.joints.closed_butt_paths import Path, erase_path, find_best_path, measure_path
from weldsight.seam.joints.closed_butt_surface import (
    find_surface_blocks,
    measure_grain,
    measure_intensities,
)

MIN_INLIER_RATIO = 3.0  # Amplitude over the median noise. Rayleigh noise exceeds it in 0.2%.
MAX_RESIDUAL_PX = 1.5  # Of an inlier from the curve.
MIN_INLIER_COUNT = 5  # Blocks. A path with fewer is no line.
BLOCK_SIGMA_PX = 0.3  # Of one block's column.
# Prior sigma of a cubic's coefficients, in columns at SIDE_ROW_COUNT rows from the stripe. The last
# two are those of an oblique circle with a radius of 300 px.
COEFFICIENT_SIGMAS_PX = np.array([1e4, 1e4, 30.0, 4.0])

_NEAREST_BLOCKS = (
    range(SIDE_BLOCK_COUNT - 3, SIDE_BLOCK_COUNT),
    range(SIDE_BLOCK_COUNT, SIDE_BLOCK_COUNT + 3),
)


class LineCandidate(NamedTuple):
    """A smooth line. Its inliers are the blocks that show it, on the surface under the stripe.

    Intensities and amplitudes are in gray levels, and are medians over the inliers.
    """

    coefficients: tuple[float, ...]  # Of its column in the band, in powers of row / SIDE_ROW_COUNT.
    sigma_px: float  # Of its column at the stripe.
    surface_blocks: range
    inlier_blocks: list[int]
    column_range_px: float  # Of the inliers. It is about 0 for a line along a pixel column.
    amplitude: float
    significance: float  # The amplitude over that of the texture in the line's direction.
    grain_amplitude: float  # Of the texture in the stripe's direction.
    surface_intensity: float
    excess_intensity: float  # Of the line's brightest pixels over its darker side.

    @property
    def column(self) -> float:
        """Its column in the band, at the stripe."""
        return self.coefficients[0]

    @property
    def inlier_count(self) -> int:
        """The number of blocks that show it."""
        return len(self.inlier_blocks)

    @property
    def coverage(self) -> float:
        """The fraction of inliers among the blocks from its first to its last inlier."""
        return self.inlier_count / (self.inlier_blocks[-1] - self.inlier_blocks[0] + 1)

    @property
    def crosses_stripe(self) -> bool:
        """Whether on each side, all but one of the nearest blocks on the surface are inliers."""
        missing_blocks = set(self.surface_blocks).difference(self.inlier_blocks)
        return all(len(missing_blocks.intersection(side)) <= 1 for side in _NEAREST_BLOCKS)

    def compute_column(self, row_px: float) -> float:
        """Return its column in the band, `row_px` from the stripe."""
        t, (a, b, c, d) = row_px / SIDE_ROW_COUNT, self.coefficients
        return a + t * (b + t * (c + t * d))


def extract_candidate(
    band: Band, amplitudes: Floats, evidence: Evidence, block_rows_px: Floats, margin: int
) -> LineCandidate | None:
    """Return the best line that crosses the stripe inside `margin`, and erase its `evidence`.

    Return None if too few blocks show it.
    """
    first_column, stop_column = margin, band.shape[1] - margin
    path = find_best_path(evidence, block_rows_px, first_column, stop_column)
    columns, _, ratios = measure_path(amplitudes, evidence, path)
    is_inlier = ratios >= MIN_INLIER_RATIO
    if np.count_nonzero(is_inlier) < MIN_INLIER_COUNT:
        return None
    inner, outer, excess = measure_intensities(band, path)
    start, stop = find_surface_blocks(inner, outer, is_inlier)
    if stop - start < MIN_INLIER_COUNT:
        return None
    if stop - start < BLOCK_COUNT:
        # The texture of another surface can bend the path, so search again without it.
        surface_evidence = np.zeros_like(evidence)
        surface_evidence[start:stop] = evidence[start:stop]
        column = (path.item(SIDE_BLOCK_COUNT - 1, 1) + path.item(SIDE_BLOCK_COUNT, 1)) // 2
        column = min(max(column, first_column), stop_column - 1)
        first_column = max(first_column, column - BLOCK_ROW_COUNT)
        stop_column = min(stop_column, column + BLOCK_ROW_COUNT)
        path[start:stop] = find_best_path(
            surface_evidence, block_rows_px, first_column, stop_column
        )[start:stop]
        columns, _, ratios = measure_path(amplitudes, evidence, path)
        is_inlier = ratios >= MIN_INLIER_RATIO
        is_inlier[:start] = is_inlier[stop:] = False
    coefficients, _ = _fit_curve(block_rows_px, columns, is_inlier)
    # Stains pull the path off the line, so measure again along the curve.
    _move_path_to_curve(path[start:stop], block_rows_px[start:stop], coefficients)
    columns, peaks, ratios = measure_path(amplitudes, evidence, path)
    erase_path(evidence, amplitudes, path)
    is_inlier[start:stop] = ratios[start:stop] >= MIN_INLIER_RATIO
    coefficients, sigma_px = _fit_curve(block_rows_px, columns, is_inlier)
    inliers = is_inlier.nonzero()[0]
    if len(inliers) < MIN_INLIER_COUNT:
        return None
    inlier_columns = columns[inliers].tolist()
    return LineCandidate(
        coefficients=tuple(coefficients.tolist()),
        sigma_px=sigma_px,
        inlier_blocks=inliers.tolist(),
        surface_blocks=range(start, stop),
        column_range_px=max(inlier_columns) - min(inlier_columns),
        amplitude=compute_lower_median(peaks[inliers]),
        significance=compute_lower_median(ratios[inliers]),
        grain_amplitude=compute_lower_median(measure_grain(band, path)[inliers]),
        surface_intensity=compute_lower_median(outer[inliers]),
        excess_intensity=compute_lower_median(excess[inliers]),
    )


@jit_compile
def _fit_curve(block_rows_px: Floats, columns: Floats, is_inlier: Mask) -> tuple[Floats, float]:
    """Fit a cubic, and clear its outliers in `is_inlier`, the worst first.

    Return its coefficients, and the sigma of its column at the stripe.
    """
    design, weights = np.empty((BLOCK_COUNT, 4)), np.empty(BLOCK_COUNT)
    regularization = np.empty(4)
    for power in range(4):
        regularization[power] = 1 / COEFFICIENT_SIGMAS_PX[power] ** 2
        for block in range(BLOCK_COUNT):
            design[block, power] = (block_rows_px[block] / SIDE_ROW_COUNT) ** power
    while True:
        for block in range(BLOCK_COUNT):
            weights[block] = is_inlier[block] / BLOCK_SIGMA_PX**2
        coefficients, covariance = solve_ridge_regression(design, columns, weights, regularization)
        worst_block, worst_residual_px = 0, 0.0
        for block in range(BLOCK_COUNT):
            residual_px = abs(columns[block] - compute_dot_product(design[block], coefficients))
            if is_inlier[block] and residual_px > worst_residual_px:
                worst_block, worst_residual_px = block, residual_px
        if worst_residual_px <= MAX_RESIDUAL_PX:
            return coefficients, math.sqrt(covariance[0, 0])
        is_inlier[worst_block] = False


@jit_compile
def _move_path_to_curve(path: Path, block_rows_px: Floats, coefficients: Floats) -> None:
    """Set the slope indices and the columns of `path` to those of a cubic."""
    a, b, c, d = coefficients[0], coefficients[1], coefficients[2], coefficients[3]
    for block in range(len(path)):
        t = block_rows_px[block] / SIDE_ROW_COUNT
        slope = (b + t * (2 * c + t * 3 * d)) / SIDE_ROW_COUNT
        path[block, 0] = min(max(round(slope / SLOPE_STEP) + MAX_SLOPE_INDEX, 0), SLOPE_COUNT - 1)
        path[block, 1] = round(a + t * (b + t * (c + t * d)))
