"""The fit of a steep wall to the pixels, row by row. In columns, it is short and blurred."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.seam.profile.stripe_image import StripeImage
from weldsight.seam.profile.surfaces import MIN_REFIT_COLUMN_COUNT, Surface

# All values are empirical.
MIN_WALL_SLOPE = 1.2
MARGIN_TO_WIDTH_RATIO = 0.8  # At each end, where the light of the next surface interferes.
MIN_WIDTH_PX = 6.0  # Of the search, which has to cover the error of the network's knots.
ITERATION_COUNT = 2


def fit_steep_wall(
    image: StripeImage, top_px: complex, bottom_px: complex, width_px: float
) -> Surface | None:
    """Return the line of light near the chord between two points, if it is steep and clear."""
    chord_px, offset_px = bottom_px - top_px, image.get_offset_px(top_px.real)
    if abs(chord_px.imag) <= MIN_WALL_SLOPE * abs(chord_px.real):
        return None
    transposed = image._replace(is_vertical=not image.is_vertical)
    low_px, high_px = sorted((top_px.imag + offset_px.imag, bottom_px.imag + offset_px.imag))
    margin_px = MARGIN_TO_WIDTH_RATIO * width_px
    first_row = max(round(low_px + margin_px), 0)
    rows = np.arange(first_row, min(round(high_px - margin_px), transposed.column_count))
    if len(rows) < MIN_REFIT_COLUMN_COUNT:
        return None
    across_px, weights = rows - offset_px.imag, np.ones(len(rows))
    along_px: Floats = top_px.real + (across_px - top_px.imag) * chord_px.real / chord_px.imag
    for _ in range(ITERATION_COUNT):
        columns = along_px + offset_px.real
        along_px = along_px + transposed.measure_offsets_px(
            first_row, columns, max(width_px, MIN_WIDTH_PX)
        )
        # The two axes are swapped.
        fit = Surface.fit_raw_points((across_px, along_px, weights), top_px.imag, width_px, False)
        assert fit, "each row has a point"
        line = fit
        along_px = line.compute_across_px(across_px)

    start_px, end_px = sorted((along_px.item(0), along_px.item(-1)))
    if not line.is_tight or end_px - start_px < 1:
        return None
    slope = (across_px.item(-1) - across_px.item(0)) / (along_px.item(-1) - along_px.item(0))
    return Surface(
        center_px=(start_px + end_px) / 2,
        half_length_px=(end_px - start_px) / 2,
        scatter_px=abs(slope) * line.scatter_px,
        misfit_px=abs(slope) * line.misfit_px,
        anchor_error_px=abs(slope) * line.anchor_error_px,
        start_px=start_px,
        end_px=end_px,
        c0=line.center_px,
        c1=slope * (end_px - start_px) / 2,
        c2=0.0,
        v0=slope**2 * line.v0,
        v1=0.0,
        v2=slope**2 * max(line.v2, line.v0),
        v3=0.0,
        v4=0.0,
        width_px=width_px,
    )
