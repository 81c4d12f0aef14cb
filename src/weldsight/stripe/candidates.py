"""The network's output as candidates for the stripe: vertical runs of probable pixels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats
from weldsight.jit import jit_compile

# All thresholds are empirical.
MAX_CANDIDATE_COUNT = 4  # Per column. One more slot holds the candidate that is being scanned.
MIN_PIXEL_PROBABILITY = 0.1  # Of a pixel that belongs to a candidate.
MIN_WEAK_PROBABILITY = 0.02  # The same for a candidate that only the verifier can confirm.

# Fields of a candidate.
FIELD_COUNT = 6
TOP, BOTTOM, MASS, MOMENT, PEAK, VACUITY = range(FIELD_COUNT)
_BLOCK_WIDTH = 32  # The network's width is a multiple of it.


class PathCandidates(NamedTuple):
    """All runs of pixels that the network marks, by column."""

    fields: Floats  # (W, slots, fields). An unused slot has a peak probability of 0.
    counts: NDArray[np.int32]  # (W,) used slots.


class CandidateCells(NamedTuple):
    """N candidates, ordered by chain and then by column. A chain is a connected line."""

    chain_ids: NDArray[np.int32]
    columns: NDArray[np.int32]
    slots: NDArray[np.int32]
    rows: Floats
    thicknesses: Floats
    probabilities: Floats


def find_candidates(
    evidence: Floats, odds_exponent: float, min_probability: float
) -> PathCandidates:
    """Return the runs of pixels above `min_probability` in (H, W, 2) `evidence`."""
    height, width, _ = evidence.shape
    fields = np.zeros((width, MAX_CANDIDATE_COUNT + 1, FIELD_COUNT), np.float32)
    candidates = PathCandidates(fields, np.zeros(width, np.int32))
    _collect_candidates(
        evidence.reshape(height, 2 * width), odds_exponent, min_probability, *candidates
    )
    return candidates


def collect_weak_candidates(
    evidence: Floats, odds_exponent: float, candidates: PathCandidates
) -> PathCandidates:
    """Return a copy of `candidates` with the runs of pixels that are just too improbable."""
    merged = PathCandidates(candidates.fields.copy(), candidates.counts.copy())
    _append_weak_candidates(
        *find_candidates(evidence, odds_exponent, MIN_WEAK_PROBABILITY), *merged
    )
    return merged


def link_candidates(candidates: PathCandidates, min_cell_count: int) -> CandidateCells:
    """Return the candidates that form unbranched chains of at least `min_cell_count` columns."""
    chain_ids, columns, slots = _trace_chains(*candidates, min_cell_count)
    masses, moments, peaks = candidates.fields[columns, slots, MASS : PEAK + 1].T.copy()
    return CandidateCells(chain_ids, columns, slots, moments / masses, masses / peaks, peaks)


@jit_compile
def get_candidate_probability(candidates: Floats, row: float) -> float:
    """Return the peak probability of the candidate of one column that contains `row`, or 0."""
    probability = 0.0
    for slot in range(len(candidates)):
        if candidates[slot, TOP] - 1 <= row <= candidates[slot, BOTTOM] + 1:
            probability = max(probability, candidates[slot, PEAK])
    return probability


@jit_compile
def are_connected(candidates: Floats, x: int, previous_slot: int, slot: int) -> bool:
    """Return whether a candidate in column `x - 1` touches one in column `x`."""
    return bool(
        candidates[x, slot, TOP] <= candidates[x - 1, previous_slot, BOTTOM] + 1
        and candidates[x - 1, previous_slot, TOP] <= candidates[x, slot, BOTTOM] + 1
    )


@jit_compile
def offset_candidates(candidates: Floats, counts: NDArray[np.int32], top_rows: Floats) -> None:
    """Shift candidates from a straightened band's rows to the region's rows.

    Each one grows by half a row per side, because adjacent columns no longer share a row grid.
    """
    for x in range(len(counts)):
        for slot in range(counts[x]):
            candidates[x, slot, TOP] += top_rows[x] - 0.5
            candidates[x, slot, BOTTOM] += top_rows[x] + 0.5
            candidates[x, slot, MOMENT] += top_rows[x] * candidates[x, slot, MASS]


@jit_compile
def copy_near_candidates(
    candidates: Floats,
    counts: NDArray[np.int32],
    rows: Floats,
    radius: float,
    near_candidates: Floats,
    near_counts: NDArray[np.int32],
) -> None:
    for x in range(len(counts)):
        for slot in range(counts[x]):
            if abs(candidates[x, slot, MOMENT] / candidates[x, slot, MASS] - rows[x]) <= radius:
                for field in range(FIELD_COUNT):
                    near_candidates[x, near_counts[x], field] = candidates[x, slot, field]
                near_counts[x] += 1


@jit_compile
def _collect_candidates(
    evidence: Floats,
    odds_exponent: float,
    min_probability: float,
    candidates: Floats,
    counts: NDArray[np.int32],
) -> None:
    """Fill `candidates` and `counts` from (H, 2 * W) interleaved evidence."""
    min_odds = np.float32((min_probability / (1 - min_probability)) ** (1 / odds_exponent))
    one = np.float32(1)
    for y in range(len(evidence)):
        row = evidence[y]
        for block in range(len(counts) // _BLOCK_WIDTH):
            block_start = _BLOCK_WIDTH * block
            pixels = row[2 * block_start : 2 * block_start + 2 * _BLOCK_WIDTH]
            has_stripe = False
            for x in range(_BLOCK_WIDTH):  # Branch-free, to skip empty blocks quickly.
                has_stripe |= pixels[2 * x + 1] + one > min_odds * (pixels[2 * x] + one)
            if not has_stripe:
                continue
            for x in range(block_start, block_start + _BLOCK_WIDTH):
                background, stripe = row[2 * x] + one, row[2 * x + 1] + one
                if stripe <= min_odds * background:
                    continue
                odds = stripe / background
                probability = 1 - 1 / (1 + (odds if odds_exponent == 1 else odds**odds_exponent))
                slot = counts[x] - 1
                if slot < 0 or candidates[x, slot, BOTTOM] < y - 1:
                    slot = _start_candidate(candidates[x], counts[x], y)
                    counts[x] = slot + 1
                candidates[x, slot, BOTTOM] = y
                candidates[x, slot, MASS] += probability
                candidates[x, slot, MOMENT] += probability * y
                if probability > candidates[x, slot, PEAK]:
                    candidates[x, slot, PEAK] = probability
                    candidates[x, slot, VACUITY] = 2 / (background + stripe)


@jit_compile
def _start_candidate(candidates: Floats, count: int, top_row: int) -> int:
    """Append a candidate to one column, evicting the weakest if it is full. Return its slot."""
    if count == len(candidates):
        count -= 1
        weakest = 0
        for slot in range(len(candidates)):
            if candidates[slot, PEAK] < candidates[weakest, PEAK]:
                weakest = slot
        for field in range(FIELD_COUNT):
            candidates[weakest, field] = candidates[count, field]
            candidates[count, field] = 0
    candidates[count, TOP] = top_row
    return count


@jit_compile
def _append_weak_candidates(
    weak_candidates: Floats,
    weak_counts: NDArray[np.int32],
    candidates: Floats,
    counts: NDArray[np.int32],
) -> None:
    for x in range(len(counts)):
        for slot in range(weak_counts[x]):
            is_new = weak_candidates[x, slot, PEAK] <= MIN_PIXEL_PROBABILITY
            if is_new and counts[x] < candidates.shape[1]:
                for field in range(FIELD_COUNT):
                    candidates[x, counts[x], field] = weak_candidates[x, slot, field]
                counts[x] += 1


@jit_compile
def _trace_chains(
    candidates: Floats, counts: NDArray[np.int32], min_cell_count: int
) -> NDArray[np.int32]:
    """Return (3, N): the chain, column and slot of each candidate in a long enough chain."""
    width, slot_count, _ = candidates.shape
    next_slots = np.full((width, slot_count), -1, np.int32)
    is_start = np.ones((width, slot_count), np.bool_)
    for x in range(1, width):
        for previous in range(counts[x - 1]):
            successor = link_count = 0
            for slot in range(counts[x]):
                if are_connected(candidates, x, previous, slot):
                    successor = slot
                    for other in range(counts[x - 1]):
                        link_count += are_connected(candidates, x, other, slot)
            if link_count == 1:  # Lines neither fork nor merge here.
                next_slots[x - 1, previous], is_start[x, successor] = successor, False
    cells, count, chain_id = np.empty((3, width * slot_count), np.int32), 0, 0
    for start in range(width):
        for first_slot in range(counts[start]):
            length, slot = 0, first_slot if is_start[start, first_slot] else -1
            while slot >= 0:
                index, x = count + length, start + length
                cells[0, index], cells[1, index], cells[2, index] = chain_id, x, slot
                length, slot = length + 1, next_slots[x, slot]
            if length >= min_cell_count:
                count, chain_id = count + length, chain_id + 1
    return cells[:, :count]
