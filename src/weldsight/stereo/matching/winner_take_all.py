"""Winner-take-all disparity selection and the left-right consistency check."""

from typing import NamedTuple

import numpy as np

from weldsight.jit import jit_compile
from weldsight.stereo.matching.padded_buffer import Buffer
from weldsight.stereo.matching.simd import (
    LANE_COUNT,
    block_offset,
    cast,
    find_first,
    load,
    load_scalar,
    minimum,
    reduce_min,
    store_scalar,
)

DISPARITY_SCALE = 16  # Fixed-point disparities are in units of 1 / DISPARITY_SCALE px.


class BestMatches(NamedTuple):
    """Each left pixel's best match, as padded buffers."""

    disparity: Buffer  # int16, fixed-point, relative to the minimum disparity
    cost: Buffer  # uint8; the matching cost there, before aggregation
    margin: Buffer  # uint8; the aggregated cost's lead over all disparities more than 2 px away
    consistent: Buffer  # uint8; 1 if the right pixel's best match is within 1 px of this pixel


@jit_compile
def select_best_matches(
    row_start: int,
    width: int,
    top_disparity: int,
    totals: Buffer,
    costs: Buffer,
    matches: BestMatches,
) -> None:
    """Fill one row of `matches` from its (width, disparities) aggregated `totals` and raw `costs`.

    The work is split into short loops, whose iterations the processor can overlap.
    """
    disparities, best_costs, margins, consistent = matches
    count = len(costs) // width  # of disparities
    best_totals, best_lanes = np.empty(width, np.uint8), np.empty(width, np.int16)
    neighbor_mask, right_best = np.empty(2 * count, np.uint8), np.empty(width + count, np.int32)
    for k in range(2 * count):
        neighbor_mask[k] = 255 if abs(k - count) <= 2 else 0
    for k in range(width + count):
        right_best[k] = 1 << 30
    for x in range(width):
        lane_minima = cast(255, np.uint8)
        for block in range(count // LANE_COUNT):
            lane_minima = minimum(lane_minima, load(totals, x * count + block_offset(block)))
        best_totals[x], best_lanes[x] = reduce_min(lane_minima), 0
    for k in range(0, count, LANE_COUNT):  # A branch-free argmin.
        for x in range(width):
            best_lanes[x] += find_first(load(totals, x * count + k) <= best_totals[x]) * (
                best_lanes[x] == k
            )
    for x in range(width):
        second_best = cast(255, np.uint8)
        for block in range(count // LANE_COUNT):
            k = block_offset(block)
            second_best = minimum(
                second_best,
                load(totals, x * count + k) | load(neighbor_mask, count - best_lanes[x] + k),
            )
        store_scalar(margins, row_start + x, reduce_min(second_best) - best_totals[x])
    for x in range(width):
        lane, best = load_scalar(best_lanes, x), load_scalar(best_totals, x)
        disparity, index = (count - 1 - lane) * DISPARITY_SCALE, x * count + lane
        if 0 < lane < count - 1:  # Equiangular (V-shaped) interpolation through three totals.
            above, below = load_scalar(totals, index - 1), load_scalar(totals, index + 1)
            disparity += int(
                np.float32(DISPARITY_SCALE // 2 * (below - above))
                / np.float32(max(above, below) - best)
            )
        store_scalar(disparities, row_start + x, disparity)
        store_scalar(best_costs, row_start + x, load_scalar(costs, index))
        # Each right pixel keeps the lowest total that maps to it, packed with that match's lane.
        store_scalar(
            right_best, x + lane, min(load_scalar(right_best, x + lane), best << 16 | lane)
        )
    for x in range(width):
        lane = load_scalar(best_lanes, x)
        is_mutual = abs((load_scalar(right_best, x + lane) & 0xFFFF) - lane) <= 1
        store_scalar(consistent, row_start + x, is_mutual and 0 <= x - top_disparity + lane < width)
