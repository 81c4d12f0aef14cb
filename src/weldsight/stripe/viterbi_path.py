"""Viterbi search for the stripe's path through the network's output, at its resolution."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats
from weldsight.jit import jit_compile
from weldsight.stripe.candidates import (
    FIELD_COUNT,
    MASS,
    MIN_PIXEL_PROBABILITY,
    MOMENT,
    PEAK,
    VACUITY,
    CandidateCells,
    PathCandidates,
    are_connected,
    copy_near_candidates,
    find_candidates,
    offset_candidates,
)

# All thresholds are empirical.
BREAK_EVEN_PROBABILITY = 0.15  # Above it, a column increases a path's score.
MIN_SEGMENT_PROBABILITY = 0.3  # At a segment's ends, and on average.
CONFIDENCE_EXPONENT = 8  # Of a column's probability, so that only those near 1 count.
# Penalties, in columns of probability 1.
NEW_SEGMENT_PENALTY = 2.0
MAX_JUMP_PENALTY = 12.0  # Added to it, by the distance from the previous segment's end.
FREE_JUMP_ROWS = 3
FREE_JUMP_COLUMNS = 8


class StripePath(NamedTuple):
    """A coarse center line. Each array has one value per network column."""

    segment_ids: NDArray[np.int32]  # Constant along a connected segment; 0 without a stripe.
    rows: Floats
    thicknesses: Floats  # In rows.
    probabilities: Floats  # At the peak.
    vacuities: Floats  # At the peak.
    confidence: float  # Soft fraction of the columns in which the probability is near 1.
    ambiguity: float  # Sum of min(p, 1 - p) over all candidates, per column.
    candidates: PathCandidates
    window_px: tuple[int, int] | None = None  # Start and stop in the region; None for all of it.
    is_verified: bool = False  # Whether the verifier has corrected it, or had no need to.

    def find_segments(self) -> list[tuple[int, int]]:
        """Return the start and the exclusive stop column of each connected segment."""
        ids = self.segment_ids
        boundaries = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist(), len(ids)]
        return [(start, stop) for start, stop in pairwise(boundaries) if ids[start]]

    def compute_confident_length_px(self, cell_size_px: tuple[float, float]) -> float:
        """Return the arc length of the columns that `confidence` counts, for cells of that size."""
        cell_width_px, cell_height_px = cell_size_px
        is_connected = (self.segment_ids[1:] == self.segment_ids[:-1]) & (self.segment_ids[1:] > 0)
        steps_px = np.hypot(cell_width_px, cell_height_px * np.diff(self.rows))
        weights = self.probabilities[1:] ** CONFIDENCE_EXPONENT
        return float(steps_px[is_connected] @ weights[is_connected])


def find_stripe_path(
    evidence: Floats, odds_exponent: float = 1.0, top_rows: Floats | None = None
) -> StripePath:
    """Return the highest-scoring path that uses at most one candidate per column.

    Args:
        evidence: (H, W, 2) evidence for background and stripe.
        odds_exponent: Exponent that calibrates the network's odds.
        top_rows: For a straightened band, the (W,) row offset of each column in the region.
    """
    candidates, counts = find_candidates(evidence, odds_exponent, MIN_PIXEL_PROBABILITY)
    if top_rows is not None:
        offset_candidates(candidates, counts, top_rows)
    return _select_path(candidates, counts)


def select_rescored_path(
    candidates: PathCandidates, cells: CandidateCells, probabilities: Floats
) -> StripePath:
    """Return the best path after giving `cells` new `probabilities`. It modifies `candidates`."""
    ratios = probabilities / cells.probabilities
    candidates.fields[cells.columns, cells.slots, MASS : PEAK + 1] *= ratios[:, None]
    candidates.fields[cells.columns, cells.slots, VACUITY] *= np.minimum(
        (1 - probabilities) / (1 + 1e-6 - cells.probabilities), 1
    )
    return _select_path(*candidates)


def restrict_path(path: StripePath, rows: Floats, radius: float) -> StripePath:
    """Return the best path through the candidates within `radius` of the (W,) `rows`."""
    candidates, counts = np.zeros_like(path.candidates.fields), np.zeros(len(rows), np.int32)
    copy_near_candidates(*path.candidates, rows, radius, candidates, counts)
    return _select_path(candidates, counts)._replace(window_px=path.window_px)


def _select_path(candidates: Floats, counts: NDArray[np.int32]) -> StripePath:
    width = len(counts)
    segment_ids, selected = np.zeros(width, np.int32), np.zeros((FIELD_COUNT, width), np.float32)
    _run_viterbi(candidates, counts, segment_ids, selected)
    _trim_segments(segment_ids, selected[PEAK])
    rows = selected[MOMENT] / np.maximum(selected[MASS], 1e-6)
    thicknesses = selected[MASS] / np.maximum(selected[PEAK], 1e-6)
    confidence, ambiguity = _score_path(candidates, selected)
    return StripePath(
        segment_ids,
        rows,
        thicknesses,
        probabilities=selected[PEAK],
        vacuities=selected[VACUITY],
        confidence=confidence,
        ambiguity=ambiguity,
        candidates=PathCandidates(candidates, counts),
    )


@jit_compile
def _run_viterbi(
    candidates: Floats, counts: NDArray[np.int32], segment_ids: NDArray[np.int32], selected: Floats
) -> None:
    """Write the best path to `segment_ids` and `selected`. Only starting a segment has a cost."""
    width, slot_count, _ = candidates.shape
    scores = np.empty((width, slot_count), np.float32)
    predecessors = np.empty((width, slot_count), np.int32)  # -1 starts a segment.
    end_slots = np.empty(width, np.int32)  # Of the best path so far; -1 if it ends earlier.
    best_score, best_x, best_row = 0.0, -width, 0.0
    for x in range(width):
        start_score, previous_x, previous_row = best_score - NEW_SEGMENT_PENALTY, best_x, best_row
        end_slots[x] = -1
        for slot in range(counts[x]):
            row = np.float64(candidates[x, slot, MOMENT] / candidates[x, slot, MASS])
            jump = max(
                abs(row - previous_row) - FREE_JUMP_ROWS, x - previous_x - FREE_JUMP_COLUMNS, 0.0
            )
            score, predecessors[x, slot] = start_score - min(jump, MAX_JUMP_PENALTY), -1
            for previous in range(counts[x - 1] if x else 0):
                is_connected = are_connected(candidates, x, previous, slot)
                if is_connected and scores[x - 1, previous] > score:
                    score, predecessors[x, slot] = scores[x - 1, previous], previous
            scores[x, slot] = score + candidates[x, slot, PEAK] - BREAK_EVEN_PROBABILITY
            if scores[x, slot] > best_score:
                best_score, end_slots[x], best_x, best_row = scores[x, slot], slot, x, row

    slot, segment_count = -1, 0
    for x in range(width - 1, -1, -1):
        if slot < 0:
            slot = end_slots[x]
            segment_count += slot >= 0
        if slot >= 0:
            segment_ids[x] = segment_count
            for field in range(FIELD_COUNT):
                selected[field, x] = candidates[x, slot, field]
            slot = predecessors[x, slot]


@jit_compile
def _trim_segments(segment_ids: NDArray[np.int32], probabilities: Floats) -> None:
    """Remove improbable segments, and improbable ends of segments, which may be spatter."""
    start = 0
    for stop in range(1, len(segment_ids) + 1):
        if stop < len(segment_ids) and segment_ids[stop] == segment_ids[start]:
            continue
        kept_start, kept_stop = start, stop
        while kept_start < kept_stop and probabilities[kept_start] < MIN_SEGMENT_PROBABILITY:
            kept_start += 1
        while kept_start < kept_stop and probabilities[kept_stop - 1] < MIN_SEGMENT_PROBABILITY:
            kept_stop -= 1
        total = 0.0
        for x in range(kept_start, kept_stop):
            total += probabilities[x]
        is_improbable = total < MIN_SEGMENT_PROBABILITY * (kept_stop - kept_start)
        for x in range(start, stop):
            if not kept_start <= x < kept_stop or is_improbable:
                segment_ids[x] = 0
        start = stop


@jit_compile
def _score_path(candidates: Floats, selected: Floats) -> tuple[float, float]:
    """Return the path's confidence and ambiguity."""
    confidence = ambiguity = 0.0
    for x in range(len(candidates)):
        confidence += selected[PEAK, x] ** CONFIDENCE_EXPONENT
        for peak in candidates[x, :, PEAK]:
            ambiguity += min(peak, 1 - peak) * (peak > MIN_PIXEL_PROBABILITY)
    return confidence / len(candidates), ambiguity / len(candidates)
