"""Cost aggregation by More Global Matching (Facciolo, de Franchis and Meinhardt, BMVC 2015).

There are four sweeps, one from each corner of the image. In each, a pixel receives messages from
its predecessor in the row and from its neighbor in the previous row.

Lane k holds the disparity `top_disparity - k`, so that lanes follow the right image's row.
"""

from typing import NamedTuple

import numpy as np

from weldsight.jit import jit_compile
from weldsight.stereo.matching.census import CensusFeatures, compute_guide_difference
from weldsight.stereo.matching.padded_buffer import Buffer, PaddedLayout
from weldsight.stereo.matching.simd import (
    LANE_COUNT,
    add_saturating,
    average,
    block_offset,
    cast,
    load,
    load_scalar,
    minimum,
    popcount,
    reduce_min,
    shift_down,
    shift_up,
    store,
    where,
)
from weldsight.stereo.matching.winner_take_all import BestMatches, select_best_matches

# Costs are twice the Hamming distance, and must fit in uint8 with a jump penalty added. The values
# are empirical.
STEP_PENALTY = 28  # For a disparity change of 1 px between neighbors; P1 in semi-global matching.
# For a larger change (P2), indexed by the neighbors' difference in the guide image.
JUMP_PENALTIES = (12 + 178 / (1 + np.arange(256) / 8)).astype(np.uint8)
INVALID_PIXEL_COST = 28  # Between the costs of a true match and of a random one.


class _CostInputs(NamedTuple):
    """The layout and the features of a pair, in a form that Numba accepts."""

    start: int
    stride: int
    width: int
    top_disparity: int  # of lane 0
    out_of_range: Buffer  # 255 for each lane above the maximum disparity
    left: Buffer  # descriptors
    left_invalid: Buffer
    right: Buffer
    right_invalid: Buffer
    guide: Buffer


def round_up_to_lanes(count: int) -> int:
    """Return the smallest multiple of LANE_COUNT that is at least `count`."""
    return -(-count // LANE_COUNT) * LANE_COUNT


def find_best_matches(
    layout: PaddedLayout,
    left: CensusFeatures,
    right: CensusFeatures,
    min_disparity: int,
    max_disparity: int,
) -> BestMatches:
    """Aggregate the matching costs, and return each left pixel's best disparity.

    One thread sweeps down and one up. Each stores partial sums for its first half of the rows, and
    completes the other thread's sums in its second half.
    """
    height, width = layout.height, layout.width
    disparity_count = round_up_to_lanes(max_disparity - min_disparity)
    top_disparity = min_disparity + disparity_count - 1
    is_out_of_range = top_disparity - np.arange(disparity_count) > max_disparity
    inputs = _CostInputs(
        start=layout.start,
        stride=layout.stride,
        width=width,
        top_disparity=top_disparity,
        out_of_range=np.where(is_out_of_range, 255, 0).astype(np.uint8),
        left=left.descriptors,
        left_invalid=left.invalid,
        right=right.descriptors,
        right_invalid=right.invalid,
        guide=left.guide,
    )
    matches = BestMatches(layout.allocate_zeros(np.int16), *layout.allocate_zeros(np.uint8, 3))
    partial_sums = _allocate_aligned(height * width * disparity_count).reshape(height, -1)
    messages = _allocate_aligned(4 * (width + 2) * disparity_count).reshape(2, -1)
    messages[:] = 0
    row_orders = np.arange(height), np.arange(height)[::-1].copy()
    first_half_counts = height // 2, height - height // 2

    def sweep_half(upward: int, is_final: bool) -> None:
        order, count = row_orders[upward], first_half_counts[upward]
        rows = order[count:] if is_final else order[:count]
        _sweep_rows(rows, upward, is_final, inputs, messages[upward], partial_sums, matches)

    layout.run_task_pair(lambda upward: sweep_half(upward, is_final=False))
    layout.run_task_pair(lambda upward: sweep_half(upward, is_final=True))
    np.bitwise_and(matches.consistent, ~left.invalid, out=matches.consistent)
    return matches


def _allocate_aligned(length: int) -> Buffer:
    """Return uninitialized bytes whose address is a multiple of LANE_COUNT."""
    memory = np.empty(length + LANE_COUNT, np.uint8)
    return memory[-memory.ctypes.data % LANE_COUNT :][:length]


@jit_compile
def _sweep_rows(
    rows: Buffer,
    upward: int,
    is_final: bool,
    inputs: _CostInputs,
    messages: Buffer,
    partial_sums: Buffer,
    matches: BestMatches,
) -> None:
    """Aggregate `rows` into `partial_sums` or, if `is_final`, complete them into `matches`."""
    length = partial_sums.shape[1]
    costs, path_costs = np.empty(length, np.uint8), np.empty(2 * length, np.uint8)
    for row in rows:
        row_start = inputs.start + row * inputs.stride
        _compute_row_costs(row_start, inputs, costs)
        _propagate_messages(
            row_start,
            inputs.stride if upward else -inputs.stride,
            inputs.width,
            inputs.guide,
            costs,
            messages,
            path_costs,
        )
        for k in range(0, length, LANE_COUNT):
            row_sum = average(load(path_costs, k), load(path_costs, length + k))
            if is_final:
                store(path_costs, k, average(row_sum, load(partial_sums, row * length + k)))
            else:
                store(partial_sums, row * length + k, row_sum)
        if is_final:
            select_best_matches(
                row_start, inputs.width, inputs.top_disparity, path_costs, costs, matches
            )


@jit_compile
def _compute_row_costs(row_start: int, inputs: _CostInputs, costs: Buffer) -> None:
    """Fill the (width, disparities) `costs` of one row with twice the Hamming distance."""
    _, _, width, top_disparity, out_of_range, left, left_invalid, right, right_invalid, _ = inputs
    disparity_count, plane_length = len(out_of_range), len(right_invalid)
    row_invalid = np.empty(width + disparity_count, np.uint8)
    for k in range(width + disparity_count):
        row_invalid[k] = (
            load_scalar(right_invalid, row_start + k - top_disparity)
            if 0 <= k - top_disparity < width
            else 255
        )
    for k in range(0, disparity_count, LANE_COUNT):
        range_mask = load(out_of_range, k)
        for x in range(width):
            distance = cast(0, np.uint8)
            for plane in range(4):
                index = plane * plane_length + row_start + x
                distance += popcount(
                    load(right, index - top_disparity + k) ^ load_scalar(left, index)
                )
            invalid = load(row_invalid, x + k) | load_scalar(left_invalid, row_start + x)
            store(
                costs,
                x * disparity_count + k,
                where(invalid > 127, INVALID_PIXEL_COST, distance + distance) | range_mask,
            )


@jit_compile
def _propagate_messages(
    row_start: int,
    previous_row_offset: int,
    width: int,
    guide: Buffer,
    costs: Buffer,
    messages: Buffer,
    path_costs: Buffer,
) -> None:
    """Fill the (2, width, disparities) `path_costs` of one row, for both directions along it.

    `messages` holds the previous row's messages on entry, and this row's on return.
    """
    disparity_count = len(costs) // width
    gradients = np.empty((2, width + LANE_COUNT + 1), np.int16)  # horizontal and vertical
    for x in range(0, width + 1, LANE_COUNT):
        store(gradients, x, compute_guide_difference(guide, row_start + x, row_start + x - 1))
        store(
            gradients,
            gradients.shape[1] + x,
            compute_guide_difference(guide, row_start + x, row_start + x + previous_row_offset),
        )
    for step in range(width):
        for backward in range(2):  # Interleaving both directions hides each one's latency.
            x, predecessor = (
                (width - 1 - step, disparity_count) if backward else (step, -disparity_count)
            )
            horizontal_penalty = load_scalar(JUMP_PENALTIES, load_scalar(gradients, x + backward))
            vertical_penalty = load_scalar(
                JUMP_PENALTIES, load_scalar(gradients, gradients.shape[1] + x)
            )
            message_start = (backward * (width + 2) + x + 1) * disparity_count
            path_start = (backward * width + x) * disparity_count
            lane_minima = previous = saturated = cast(255, np.uint8)
            for block in range(disparity_count // LANE_COUNT):
                k = block_offset(block)
                incoming = average(
                    minimum(load(messages, message_start + predecessor + k), horizontal_penalty),
                    minimum(load(messages, message_start + k), vertical_penalty),
                )
                total = add_saturating(load(costs, x * disparity_count + k), incoming)
                store(path_costs, path_start + k, total)
                lane_minima = minimum(lane_minima, total)
            min_cost, current = reduce_min(lane_minima), load(path_costs, path_start)
            for block in range(disparity_count // LANE_COUNT):
                k = block_offset(block)
                following = (
                    load(path_costs, path_start + k + LANE_COUNT)
                    if k + LANE_COUNT < disparity_count
                    else saturated
                )
                step_cost = add_saturating(
                    minimum(shift_up(previous, current), shift_down(current, following)),
                    STEP_PENALTY,
                )
                store(messages, message_start + k, minimum(current, step_cost) - min_cost)
                previous, current = current, following
