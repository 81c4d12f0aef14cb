"""Detection of a second line that is as plausible as the one that the network's path follows.

A network may mark both lines, one of them, or each in turn. So the test reads the pixels of a few
columns at full resolution. A rival is another ridge in such a column that is about as bright and
as narrow as the path's. It is part of a second stripe if the network marks it too, or if it runs
parallel to the path.
"""

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Image, Mask
from weldsight.jit import jit_compile
from weldsight.numerics.statistics import compute_lower_median
from weldsight.stripe.candidates import get_candidate_probability
from weldsight.stripe.column_ridges import (
    MAX_RIVAL_COUNT,
    RIDGE_FIELD_COUNT,
    RIDGE_ROW,
    RIDGE_WIDTH,
    find_rivals,
    measure_path_ridge,
    sum_columns,
)
from weldsight.stripe.search_band import SearchBand
from weldsight.stripe.viterbi_path import StripePath, restrict_path

SAMPLE_COUNT = 32  # Columns along the path.
# Evenly spread samples that are read first. Most frames have too few rivals in them to continue.
SCREENING_SAMPLE_COUNT = 8
MIN_SCREENED_RIVAL_COUNT = 3
_SCREENING_STRIDE = SAMPLE_COUNT // SCREENING_SAMPLE_COUNT

# All thresholds were set on simulated frames.
MIN_MARKED_PROBABILITY = 0.5
MAX_SLOPE_DIFFERENCE = 0.1  # Between parallel lines. A mirror image diverges faster.
MAX_CHAIN_STEP = 3  # In samples, so that spatter on two of them does not break a chain.
MIN_CHAIN_LENGTH = 6  # In samples.
MAX_SPACING_RATIO = 1.25  # To the typical spacing. Parallel streaks lie at unrelated distances.
MIN_RIVAL_FRACTION = 0.5  # Of the samples.
MIN_ALTERNATION_FRACTION = 0.15  # Of the samples, in which the path is on the other line.
# Of the distance between two stripes. Below a half, at most one of them is this near to a track.
MAX_TRACK_DISTANCE_RATIO = 1 / 3
MIN_TRACKED_FRACTION = 0.5  # Of the path's columns, in which a stripe must be that near.


def find_second_stripe(
    gray: Image,
    is_vertical: bool,
    path: StripePath,
    network_row_count: float,
    *,
    search_radius_px: int | None = None,
    trusts_network: bool = False,
) -> float | None:
    """Return the typical distance in rows from `path` to a second stripe, or None without one.

    Args:
        gray: The searched region.
        is_vertical: Whether the stripe is vertical in `gray`.
        path: The network's path.
        network_row_count: The extent of `gray` across the stripe, in the units of `path.rows`.
        search_radius_px: The maximum distance from the path; None searches whole columns.
        trusts_network: Whether a parallel line is ignored if the network consistently rejects it.
    """
    row_count, column_count = gray.shape[::-1] if is_vertical else gray.shape
    window_start, window_stop = path.window_px or (0, column_count)
    cells = np.flatnonzero(path.segment_ids)
    if len(cells) < SAMPLE_COUNT // 2:
        return None
    distance_px = _measure_rival_distance(
        gray,
        is_vertical,
        cells,
        path.rows,
        path.thicknesses,
        path.candidates.fields,
        window_start,
        (window_stop - window_start) / len(path.rows),
        row_count / network_row_count,
        min(search_radius_px or row_count, row_count),
        trusts_network,
    )
    return distance_px or None


def select_tracked_path(
    path: StripePath, band: SearchBand, spacing_px: float, length_px: int, cell_height_px: float
) -> StripePath | None:
    """Return the path of the stripe at the center of `band`, or None if no stripe is near it.

    The stripes are `spacing_px` apart, in a region that is `length_px` long.
    """
    start, stop = path.window_px or (0, length_px)
    columns = start + (np.arange(len(path.rows)) + 0.5) * (stop - start) / len(path.rows) - 0.5
    rows = (band.compute_rows_px(columns, length_px) + 0.5) / cell_height_px - 0.5
    return _select_path_near(path, rows, spacing_px / cell_height_px)


def select_neighboring_paths(path: StripePath, spacing_rows: float) -> list[StripePath]:
    """Return the marked paths that run `spacing_rows` above and below `path`."""
    cells = np.flatnonzero(path.segment_ids)
    rows = np.interp(np.arange(len(path.rows)), cells, path.rows[cells])
    paths = (_select_path_near(path, rows + side * spacing_rows, spacing_rows) for side in (-1, 1))
    return [neighbor for neighbor in paths if neighbor]


def _select_path_near(path: StripePath, rows: Floats, spacing_rows: float) -> StripePath | None:
    tracked = restrict_path(path, rows, MAX_TRACK_DISTANCE_RATIO * spacing_rows)
    min_count = MIN_TRACKED_FRACTION * np.count_nonzero(path.segment_ids)
    return tracked if np.count_nonzero(tracked.segment_ids) >= min_count else None


@jit_compile
def _measure_rival_distance(
    gray: Image,
    is_vertical: bool,
    cells: NDArray[np.intp],
    path_rows: Floats,
    thicknesses: Floats,
    candidates: Floats,
    window_start: int,
    cell_width_px: float,
    cell_height_px: float,
    search_radius_px: int,
    trusts_network: bool,
) -> float:
    """Return the median distance to the nearest rival of a second stripe, or 0 without one."""
    row_count = gray.shape[1] if is_vertical else gray.shape[0]
    columns, widths_px = np.empty(SAMPLE_COUNT), np.empty(SAMPLE_COUNT)
    offsets_px = np.full((SAMPLE_COUNT, MAX_RIVAL_COUNT), np.nan)
    is_marked = np.zeros((SAMPLE_COUNT, MAX_RIVAL_COUNT), np.bool_)
    own, rivals = np.empty(RIDGE_FIELD_COUNT), np.empty((MAX_RIVAL_COUNT + 1, RIDGE_FIELD_COUNT))
    buffer = np.empty(row_count, np.float32)
    contested_count = 0
    for index in range(SAMPLE_COUNT):
        if index == SCREENING_SAMPLE_COUNT and contested_count < MIN_SCREENED_RIVAL_COUNT:
            return 0.0
        cycle, position = divmod(index, SCREENING_SAMPLE_COUNT)
        sample = (position * _SCREENING_STRIDE + cycle + _SCREENING_STRIDE // 2) % SAMPLE_COUNT
        cell = cells[(2 * sample + 1) * len(cells) // (2 * SAMPLE_COUNT)]
        columns[sample] = window_start + (cell + 0.5) * cell_width_px
        row = min(max(int((path_rows[cell] + 0.5) * cell_height_px), 0), row_count - 1)
        top = max(row - search_radius_px, 0)
        profile = buffer[: min(row + search_radius_px + 1, row_count) - top]
        sum_columns(gray, is_vertical, int(columns[sample]), top, profile)
        measure_path_ridge(profile, row - top, int(thicknesses[cell] * cell_height_px / 2), own)
        widths_px[sample] = own[RIDGE_WIDTH]
        rival_count = find_rivals(profile, own, rivals)
        contested_count += rival_count > 0
        for slot in range(rival_count):
            offsets_px[sample, slot] = rivals[slot, RIDGE_ROW] - own[RIDGE_ROW]
            rival_row = (top + rivals[slot, RIDGE_ROW] + 0.5) / cell_height_px - 0.5
            probability = get_candidate_probability(candidates[cell], rival_row)
            is_marked[sample, slot] = probability >= MIN_MARKED_PROBABILITY

    is_parallel = _find_parallel_chains(columns, widths_px, offsets_px)
    if trusts_network and not _is_alternating(offsets_px, is_parallel):
        is_parallel[:] = False
    spacing_px = _find_common_spacing(offsets_px, is_parallel)
    distances_px, count = np.empty(SAMPLE_COUNT), 0
    for sample in range(SAMPLE_COUNT):
        distances_px[count] = row_count
        for slot in range(MAX_RIVAL_COUNT):
            offset_px = offsets_px[sample, slot]
            is_copy = is_parallel[sample, slot] and _has_spacing(offset_px, spacing_px)
            if is_copy or is_marked[sample, slot]:
                distances_px[count] = min(distances_px[count], abs(offset_px))
        count += distances_px[count] < row_count
    if count < MIN_RIVAL_FRACTION * SAMPLE_COUNT:
        return 0.0
    return compute_lower_median(distances_px[:count])


@jit_compile
def _find_parallel_chains(columns: Floats, widths_px: Floats, offsets_px: Floats) -> Mask:
    """Return which rivals are in a long chain whose offset from the path changes slowly.

    `offsets_px` is (samples, slots), with NaN in unused slots.
    """
    flat_offsets_px = offsets_px.reshape(-1)
    starts = np.empty(len(flat_offsets_px), np.int64)  # Of the longest chain that ends at a rival.
    predecessors, lengths = np.full(len(starts), -1), np.zeros(len(starts), np.int64)
    is_parallel = np.zeros(len(starts), np.bool_)
    for rival in range(len(starts)):
        if np.isnan(flat_offsets_px[rival]):
            continue
        sample = rival // MAX_RIVAL_COUNT
        starts[rival], lengths[rival] = rival, 1
        first = max(sample - MAX_CHAIN_STEP, 0) * MAX_RIVAL_COUNT
        for previous in range(first, sample * MAX_RIVAL_COUNT):
            if lengths[previous] < lengths[rival]:
                continue
            is_linked = True
            for other in (previous, starts[previous]):
                span_px = columns[sample] - columns[other // MAX_RIVAL_COUNT]
                tolerance_px = 1 + widths_px[sample] / 4 + MAX_SLOPE_DIFFERENCE * span_px
                is_linked &= abs(flat_offsets_px[rival] - flat_offsets_px[other]) <= tolerance_px
            if is_linked:
                predecessors[rival], starts[rival] = previous, starts[previous]
                lengths[rival] = lengths[previous] + 1
        member = rival if lengths[rival] >= MIN_CHAIN_LENGTH else -1
        while member >= 0 and not is_parallel[member]:
            is_parallel[member] = True
            member = predecessors[member]
    return is_parallel.reshape(offsets_px.shape)


@jit_compile
def _find_common_spacing(offsets_px: Floats, is_parallel: Mask) -> float:
    """Return the distance at which the most samples have a parallel rival; the nearest of ties."""
    best_count, best_spacing_px = 0, 0.0
    for rival in range(SAMPLE_COUNT * MAX_RIVAL_COUNT):
        if not is_parallel.flat[rival]:
            continue
        spacing_px, count = float(abs(offsets_px.flat[rival])), 0
        for sample in range(SAMPLE_COUNT):
            for slot in range(MAX_RIVAL_COUNT):
                if is_parallel[sample, slot] and _has_spacing(offsets_px[sample, slot], spacing_px):
                    count += 1
                    break
        if count > best_count or (count == best_count and spacing_px < best_spacing_px):
            best_count, best_spacing_px = count, spacing_px
    return best_spacing_px


@jit_compile
def _has_spacing(offset_px: float, spacing_px: float) -> bool:
    return spacing_px / MAX_SPACING_RATIO <= abs(offset_px) <= spacing_px * MAX_SPACING_RATIO


@jit_compile
def _is_alternating(offsets_px: Floats, is_parallel: Mask) -> bool:
    """Return whether the path changes between parallel lines, so that its rival changes sides."""
    above_count = below_count = 0
    for sample in range(SAMPLE_COUNT):
        is_above = is_below = False
        for slot in range(MAX_RIVAL_COUNT):
            is_above |= is_parallel[sample, slot] and offsets_px[sample, slot] < 0
            is_below |= is_parallel[sample, slot] and offsets_px[sample, slot] > 0
        above_count += is_above and not is_below
        below_count += is_below and not is_above
    return min(above_count, below_count) >= MIN_ALTERNATION_FRACTION * SAMPLE_COUNT
