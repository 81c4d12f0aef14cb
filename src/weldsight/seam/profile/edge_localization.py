"""Subpixel localization of the columns at which the laser light on two segments ends.

The center line is imprecise near an edge, so the edge is measured in the pixels. Bands and their
centers come from `StripeProfile.sample_band`.
"""

import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile
from weldsight.numerics.statistics import compute_lower_median
from weldsight.stripe.band_sampling import estimate_band_background

# All thresholds are empirical.
REFERENCE_COLUMN_COUNT = 15  # At a segment's own end of the band. They define its intensity.
MAX_FADE_COLUMN_COUNT = 3  # Of a sharp edge.
MAX_SHARED_EDGE_COLUMN_COUNT = 2  # Between two segments that have no gap.
MIN_SHARED_EDGE_CONTRAST = 0.3  # Below it, the two lines nearly coincide.
# Intensities relative to the segment's reference columns.
MAX_DARK_INTENSITY = 0.25
MIN_LIT_INTENSITY = 0.85
MIN_FADE_INTENSITY = 0.12
MAX_FADE_INTENSITY = 0.65
MIN_CONTINUOUS_INTENSITY = 0.7  # Of both segments together.
MAX_TOTAL_INTENSITY = 1.45  # Summed across the band. A brighter column contains spatter.

# Rows of the result of `_measure_columns`.
_CORE, _TOTAL, _OFFSET = range(3)


@jit_compile
def locate_edges(
    left_band: Floats,
    left_centers: Floats,
    left_width_px: float,
    right_band: Floats,
    right_centers: Floats,
    right_width_px: float,
) -> tuple[float, float, float, float, float]:
    """Locate the end of the left segment and the start of the right one.

    Both bands cover the same columns, from inside the left segment to inside the right one, and
    each follows its own segment's extrapolated line.

    Returns:
        The left and the right edge, as subpixel columns of the bands; the number of columns in
        which spatter occludes each of them; and the number over which the light fades.
    """
    count = len(left_band)
    right_reference = count - REFERENCE_COLUMN_COUNT
    left = _measure_columns(left_band, left_centers, left_width_px, 0)
    right = _measure_columns(right_band, right_centers, right_width_px, right_reference)
    left_intensities, left_votes = _compute_votes(left, right, 0, right_reference, left_width_px)
    right_intensities, right_votes = _compute_votes(right, left, right_reference, 0, right_width_px)

    # Maximize the left votes before `left_stop` plus the right votes from `right_start` on.
    best_score, left_stop, right_start = -np.inf, 0, 0
    left_sum, best_left_sum, best_left_stop, right_sum = 0.0, 0.0, 0, right_votes.sum()
    for x in range(1, count):
        left_sum, right_sum = left_sum + left_votes[x - 1], right_sum - right_votes[x - 1]
        if left_sum >= best_left_sum or x == 1:
            best_left_sum, best_left_stop = left_sum, x
        if best_left_sum + right_sum > best_score:
            best_score, left_stop, right_start = best_left_sum + right_sum, best_left_stop, x

    left_edge, left_occluded, left_fade = _refine_edge(
        left_intensities, left_votes, left_stop - 1, -1, right_start
    )
    right_edge, right_occluded, right_fade = _refine_edge(
        right_intensities, right_votes, right_start, 1, left_stop - 1
    )
    is_narrow = right_start - left_stop <= MAX_SHARED_EDGE_COLUMN_COUNT
    if is_narrow and left_occluded + right_occluded == 0:
        is_continuous = True
        for x in range(left_stop, right_start):
            is_continuous &= left_intensities[x] + right_intensities[x] > MIN_CONTINUOUS_INTENSITY
        if is_continuous:
            edge = _locate_shared_edge(left_intensities, right_intensities, left_stop, right_start)
            return edge, edge, 0.0, 0.0, 0.0
    if left_stop == right_start:
        left_occluded = right_occluded = max(left_occluded, right_occluded)
        left_edge = right_edge = (left_edge + right_edge) / 2
    return left_edge, right_edge, left_occluded, right_occluded, max(left_fade, right_fade)


@jit_compile
def _measure_columns(
    band: Floats, centers: Floats, width_px: float, reference_start: int
) -> Floats:
    """Return (3, N): the intensity on the line, its sum across the band, and its row offset."""
    backgrounds = np.empty(len(band))
    for x in range(len(band)):
        backgrounds[x] = estimate_band_background(band, x)
    # This caps each column's own background, which a wide blob would raise until it looked dark.
    reference_background = compute_lower_median(
        backgrounds[reference_start : reference_start + REFERENCE_COLUMN_COUNT]
    )
    result = np.empty((3, len(band)), np.float32)
    core_radius_px = max(0.4 * width_px, 1.2)
    for x in range(len(band)):
        core = weight_sum = total = mass = moment = np.float32(0)
        local_background = (backgrounds[x] + backgrounds[max(x - 1, 0)]) / 2
        background = np.float32(
            min(reference_background, local_background + 0.05 * reference_background)
        )
        for row in range(band.shape[1]):
            intensity, offset = band[x, row] - background, np.float32(row - centers[x])
            weight = max(1 - abs(offset) / np.float32(core_radius_px), np.float32(0))
            window = min(max(np.float32(width_px + 1) - abs(offset), np.float32(0)), np.float32(1))
            core += weight * intensity
            weight_sum += weight
            total += intensity
            mass += window * abs(intensity)
            moment += window * intensity * offset
        result[_CORE, x], result[_TOTAL, x] = core / weight_sum, total
        result[_OFFSET, x] = moment / (mass + 1e-9)
    return result


@jit_compile
def _compute_votes(
    own: Floats, other: Floats, own_start: int, other_start: int, width_px: float
) -> tuple[Floats, Floats]:
    """Return each column's intensity relative to the segment's reference, and its vote.

    A vote runs from -1 (not on this segment) to 1 (on it). Exactly 0 marks an occluded column.
    """
    own_stop, other_stop = own_start + REFERENCE_COLUMN_COUNT, other_start + REFERENCE_COLUMN_COUNT
    reference_core = max(compute_lower_median(own[_CORE, own_start:own_stop]), 1e-9)
    max_total = MAX_TOTAL_INTENSITY * max(
        compute_lower_median(own[_TOTAL, own_start:own_stop]),
        compute_lower_median(other[_TOTAL, other_start:other_stop]),
    )
    tolerance_px = max(1.0, 0.17 * width_px)
    intensities, votes = np.empty(own.shape[1]), np.empty(own.shape[1])
    for x in range(len(intensities)):
        intensities[x] = own[_CORE, x] / reference_core
        votes[x] = min(max(2 * intensities[x] - 1, -1.0), 1.0) or 1e-6
        if votes[x] > 0 and own[_TOTAL, x] > max_total:
            votes[x] = 0.0
        elif votes[x] > 0:
            votes[x] = max(min(2 * votes[x], 1 - abs(own[_OFFSET, x]) / tolerance_px), -1.0)
    return intensities, votes


@jit_compile
def _refine_edge(
    intensities: Floats, votes: Floats, last_column: int, inward: int, limit_column: int
) -> tuple[float, float, float]:
    """Return a segment's subpixel edge, and the numbers of occluded and of fading columns there.

    `inward` is the step, 1 or -1, from the segment's `last_column` toward its interior.
    `limit_column` is the nearest column of the other segment.
    """
    count = len(intensities)
    inner, outer = last_column, last_column - inward
    while 0 < inner < count - 1 and votes[inner] == 0:
        inner += inward
    while 0 < outer < count - 1 and votes[outer] == 0:
        outer -= inward
    # The columns beyond a true edge are dark. If they are lit, the segment may continue there.
    first_dark = outer
    while (first_dark - limit_column) * inward > 0 and intensities[first_dark] > MAX_DARK_INTENSITY:
        first_dark -= inward
    if (outer - first_dark) * inward > MAX_FADE_COLUMN_COUNT:
        outer = first_dark
    occluded_count = (inner - outer) * inward - 1.0
    if occluded_count > 0:
        return (inner + outer) / 2, occluded_count, 0.0

    # A partly lit column moves the edge by its lit fraction. Clamping suppresses speckle.
    outside_intensity = intensities[min(max(outer - 2 * inward, 0), count - 1)]
    dark_level, offset = min(max(outside_intensity, 0.0), MAX_DARK_INTENSITY), -0.5
    for x in (inner, outer):
        lit_fraction = (intensities[x] - dark_level) / (MIN_LIT_INTENSITY - dark_level)
        offset += min(max(lit_fraction, 0.0), 1.0)
    fade_count = 0
    for x in range(max(last_column - 6, 0), min(last_column + 7, count)):
        fade_count += MIN_FADE_INTENSITY < intensities[x] < MAX_FADE_INTENSITY
    return inner - inward * offset, 0.0, float(fade_count)


@jit_compile
def _locate_shared_edge(
    left_intensities: Floats, right_intensities: Floats, left_stop: int, right_start: int
) -> float:
    """Return the subpixel boundary of two segments, from the columns that mix their light."""
    first, last = max(left_stop - 3, 0), min(right_start + 2, len(left_intensities) - 1)
    left_fractions = np.empty(last - first + 1)
    for x in range(first, last + 1):
        left, right = max(left_intensities[x], 1e-3), max(right_intensities[x], 1e-3)
        left_fractions[x - first] = left / (left + right)
    contrast = left_fractions[0] - left_fractions[-1]
    if contrast < MIN_SHARED_EDGE_CONTRAST:
        return (left_stop + right_start - 1) / 2
    edge = first - 0.5
    for fraction in left_fractions:
        edge += min(max(1.2 * (fraction - left_fractions[-1]) / contrast - 0.1, 0.0), 1.0)
    return edge
