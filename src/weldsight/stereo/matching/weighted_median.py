"""An edge-aware weighted median filter, which removes outliers from a disparity map."""

import numpy as np

from weldsight.jit import jit_compile
from weldsight.stereo.matching.census import compute_guide_difference
from weldsight.stereo.matching.padded_buffer import Buffer, PaddedLayout, build_ring_offsets
from weldsight.stereo.matching.simd import (
    LANE_COUNT,
    absolute,
    cast,
    find_first,
    load,
    maximum,
    minimum,
    store,
    where,
)
from weldsight.stereo.matching.winner_take_all import DISPARITY_SCALE, BestMatches

MAX_GUIDE_DIFFERENCE = 40  # A neighbor that differs by this is on another surface; empirical.
MAX_MARGIN = 24  # Keeps the sum of all weights within int16.
RING_RADII_PX = (2, 4, 7, 11)  # Empirical.
_NEIGHBORS_PX = np.array(
    [(0, 0), *(offset for radius_px in RING_RADII_PX for offset in build_ring_offsets(radius_px))]
)
_NEIGHBOR_COUNT = len(_NEIGHBORS_PX)


def apply_weighted_median(layout: PaddedLayout, matches: BestMatches, guide: Buffer) -> Buffer:
    """Return the filtered fixed-point disparities.

    A neighbor's weight grows with its similarity in `guide` and with its margin. It is 0 if the
    neighbor failed the left-right check.
    """
    reliability = np.minimum(matches.margin, np.uint8(MAX_MARGIN)) * matches.consistent
    filtered = layout.allocate_zeros(np.int16)
    offsets = layout.flatten_offsets(_NEIGHBORS_PX)
    layout.run_kernel(_filter_disparities, offsets, matches.disparity, reliability, guide, filtered)
    return filtered


@jit_compile
def _filter_disparities(
    start: int,
    stop: int,
    offsets: Buffer,
    disparities: Buffer,
    reliability: Buffer,
    guide: Buffer,
    filtered: Buffer,
) -> None:
    weights = np.empty(_NEIGHBOR_COUNT * LANE_COUNT, np.int16)
    for index in range(start, stop, LANE_COUNT):
        center = load(disparities, index)
        low, high, total_weight = center, center, cast(0, np.int16)
        for k in range(_NEIGHBOR_COUNT):
            neighbor = index + offsets[k]
            similarity = maximum(
                MAX_GUIDE_DIFFERENCE - compute_guide_difference(guide, index, neighbor), 0
            )
            weight = ((similarity * similarity >> 6) + 1) * cast(
                load(reliability, neighbor), np.int16
            )
            store(weights, k * LANE_COUNT, weight)
            total_weight += weight
            value = where(weight > 0, load(disparities, neighbor), center)
            low, high = minimum(low, value), maximum(high, value)
        # Bisect until every lane's interval is at most half a pixel wide.
        while find_first(high - low > DISPARITY_SCALE // 2) < LANE_COUNT:
            midpoint, weight_below = low + (high - low >> 1), cast(0, np.int16)
            for k in range(_NEIGHBOR_COUNT):
                is_above = load(disparities, index + offsets[k]) > midpoint
                weight_below += where(is_above, 0, load(weights, k * LANE_COUNT))
            is_higher = weight_below < total_weight - weight_below
            low, high = where(is_higher, midpoint, low), where(is_higher, high, midpoint)
        median = low + (high - low >> 1)
        # On a slope the median is biased to the heavier side, so a value within 1 px of it is kept.
        store(filtered, index, where(absolute(median - center) <= DISPARITY_SCALE, center, median))
