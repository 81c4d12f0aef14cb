"""Match confidence: a small MLP maps cues from a pixel's neighborhood to its log-odds."""

from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Floats
from weldsight.jit import jit_compile
from weldsight.stereo.matching.census import compute_guide_difference
from weldsight.stereo.matching.padded_buffer import Buffer, PaddedLayout, build_ring_offsets
from weldsight.stereo.matching.simd import (
    LANE_COUNT,
    SimdVector,
    absolute,
    cast,
    load,
    maximum,
    minimum,
    store,
    where,
)
from weldsight.stereo.matching.winner_take_all import DISPARITY_SCALE

# The network's architecture and inputs. The shipped weights are trained with these values.
_RINGS_PX = np.array([build_ring_offsets(radius_px) for radius_px in (1, 3, 7, 15)])
PIXEL_CUE_COUNT = 8
RING_CUE_COUNT = 7
CUE_COUNT = PIXEL_CUE_COUNT + RING_CUE_COUNT * len(_RINGS_PX)
HIDDEN_UNIT_COUNT = 16
MAX_GUIDE_DIFFERENCE = 20  # A neighbor that differs by this has a similarity of 0.
MAX_SURFACE_STEP = 3 * DISPARITY_SCALE // 2  # A larger disparity step separates two surfaces.

# The thresholds below are empirical.
MIN_LOG_ODDS = -0.3  # Slightly below 0, as the speckle filter removes many wrong matches.
MAX_REGIONAL_LOG_ODDS = 4  # Each pixel's contribution to its region's mean is clipped to this.
REGION_SIZE_PX = 100
REGION_STRIDE_PX = 4  # The regional mean is computed on a subsampled grid.
REGIONAL_PENALTY_GAIN = 2  # Raises the threshold per unit of negative regional log-odds.
MAX_SPECKLE_AREA_PX = 64


class MatchEvidence(NamedTuple):
    """The padded buffers from which the cues are computed."""

    filtered_disparity: Buffer  # from `apply_weighted_median`
    guide: Buffer  # from the left `CensusFeatures`
    contrast: Buffer
    disparity: Buffer  # from `BestMatches`
    cost: Buffer
    margin: Buffer
    consistent: Buffer
    residual_energy: Buffer  # from `refine_disparity`
    gradient_energy: Buffer


def mask_unreliable_disparities(
    layout: PaddedLayout,
    disparity_px: Floats,
    evidence: MatchEvidence,
    hidden_weights: Buffer,
    output_weights: Buffer,
) -> None:
    """Set low-confidence matches and speckles in the (H, W) `disparity_px` to NaN, in place."""
    buffer = layout.allocate_zeros(np.float32)
    rings = layout.flatten_offsets(_RINGS_PX)
    layout.run_kernel(_compute_log_odds, rings, evidence, hidden_weights, output_weights, buffer)
    log_odds = layout.unpad_buffer(buffer)
    # Unrelated images still match in places, so a region of low confidence raises the threshold.
    grid = np.s_[::REGION_STRIDE_PX, ::REGION_STRIDE_PX]
    clipped = log_odds[grid].clip(-MAX_REGIONAL_LOG_ODDS, MAX_REGIONAL_LOG_ODDS)
    samples = np.where(np.isnan(disparity_px[grid]), 0, clipped)
    regional_mean = cv2.blur(samples, (REGION_SIZE_PX // REGION_STRIDE_PX,) * 2)
    penalty = np.maximum(-REGIONAL_PENALTY_GAIN * regional_mean, 0)
    thresholds = cv2.resize(penalty + MIN_LOG_ODDS, log_odds.shape[::-1])

    def mask_half(half: int) -> None:
        rows = slice(half * layout.height // 2, (half + 1) * layout.height // 2)
        is_reliable = (log_odds[rows] > thresholds[rows]) & np.isfinite(disparity_px[rows])
        # 0 marks a rejected pixel, so the offset separates all valid disparities from it.
        shifted = layout.unpad_buffer(evidence.filtered_disparity)[rows] + 2 * MAX_SURFACE_STEP
        despeckled, _ = cv2.filterSpeckles(
            shifted * is_reliable, 0, MAX_SPECKLE_AREA_PX, MAX_SURFACE_STEP
        )
        disparity_px[rows][despeckled == 0] = np.nan

    layout.run_task_pair(mask_half)


def compute_cues(layout: PaddedLayout, evidence: MatchEvidence) -> Buffer:
    """Return the network's (CUE_COUNT, length) inputs for all pixels, for training."""
    rings = layout.flatten_offsets(_RINGS_PX)
    cues = layout.allocate_zeros(np.float32, CUE_COUNT)
    block_cues = np.empty((CUE_COUNT, LANE_COUNT), np.float32)
    for index in range(layout.start, layout.stop, LANE_COUNT):
        _compute_block_cues(index, rings, evidence, block_cues)
        cues[:, index : index + LANE_COUNT] = block_cues
    return cues


@jit_compile
def _load_int16(buffer: Buffer, index: int) -> SimdVector:
    return cast(load(buffer, index), np.int16)


@jit_compile
def _compute_block_cues(index: int, rings: Buffer, evidence: MatchEvidence, cues: Buffer) -> None:
    """Fill the (CUE_COUNT, LANE_COUNT) `cues` of the pixels that start at `index`."""
    filtered, guide, contrast, disparity, cost, margin, consistent, residual, gradient = evidence
    center, stride = load(filtered, index), rings[0, 2]
    median_shift = minimum(absolute(center - load(disparity, index)), 4 * DISPARITY_SCALE)
    edge_strength = compute_guide_difference(
        guide, index - 1, index + 1
    ) + compute_guide_difference(guide, index - stride, index + stride)
    pixel_cues = (
        median_shift,
        minimum(edge_strength, 64),
        minimum(_load_int16(contrast, index), 64),
        _load_int16(cost, index),
        minimum(_load_int16(margin, index), 96),
        _load_int16(consistent, index),
        _load_int16(residual, index),
        _load_int16(gradient, index),
    )
    for cue in range(PIXEL_CUE_COUNT):
        store(cues, cue * LANE_COUNT, cast(pixel_cues[cue], np.float32))
    # Each ring sums, over its neighbors: those on a farther and on a nearer surface, the similarity
    # of those on another and on the same surface, the latter's margin, the cost and the curvature.
    for ring in range(len(rings)):
        farther = nearer = other_similarity = same_similarity = cast(0, np.int16)
        support = total_cost = curvature = cast(0, np.int16)
        for tap in range(8):
            neighbor = index + rings[ring, tap]
            step = load(disparity, neighbor) - center
            similarity = maximum(
                MAX_GUIDE_DIFFERENCE - compute_guide_difference(guide, index, neighbor), 0
            )
            is_same = absolute(step) < MAX_SURFACE_STEP + ring * DISPARITY_SCALE // 2
            weight = _load_int16(consistent, neighbor)
            farther += where(step < 0, where(is_same, 0, weight), 0)
            nearer += where(step > 0, where(is_same, 0, weight), 0)
            other_similarity += where(is_same, 0, similarity)
            same_similarity += where(is_same, similarity * weight, 0)
            support += where(is_same, minimum(_load_int16(margin, neighbor), 64) * weight, 0)
            total_cost += _load_int16(cost, neighbor)
            curvature += minimum(
                absolute(step + load(disparity, 2 * index - neighbor) - center), 2 * DISPARITY_SCALE
            )
        sums = farther, nearer, other_similarity, same_similarity, support, total_cost, curvature
        for cue in range(RING_CUE_COUNT):
            store(
                cues,
                (PIXEL_CUE_COUNT + ring * RING_CUE_COUNT + cue) * LANE_COUNT,
                cast(sums[cue], np.float32),
            )


@jit_compile
def _compute_log_odds(
    start: int,
    stop: int,
    rings: Buffer,
    evidence: MatchEvidence,
    hidden_weights: Buffer,
    output_weights: Buffer,
    log_odds: Buffer,
) -> None:
    """Evaluate the network. The last column of each layer's weights is its bias."""
    cues = np.empty((CUE_COUNT, LANE_COUNT), np.float32)
    for index in range(start, stop, LANE_COUNT):
        _compute_block_cues(index, rings, evidence, cues)
        total = cast(output_weights[HIDDEN_UNIT_COUNT], np.float32)
        for unit in range(0, HIDDEN_UNIT_COUNT, 2):  # Two units share each load.
            first = cast(hidden_weights[unit, CUE_COUNT], np.float32)
            second = cast(hidden_weights[unit + 1, CUE_COUNT], np.float32)
            for cue in range(CUE_COUNT):
                value = load(cues, cue * LANE_COUNT)
                first += value * hidden_weights[unit, cue]
                second += value * hidden_weights[unit + 1, cue]
            total += (
                maximum(first, 0) * output_weights[unit]
                + maximum(second, 0) * output_weights[unit + 1]
            )
        store(log_odds, index, total)
