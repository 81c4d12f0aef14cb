"""Maximum-score paths through a score table, by dynamic programming."""

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats
from weldsight.jit import jit_compile


@jit_compile
def find_best_curve(
    scores: Floats, bend_cost: float, spans_all_rows: bool
) -> tuple[NDArray[np.int64], float]:
    """Find the curve, one step per row, with the highest total score.

    Args:
        scores: (S, H, W) score for entering each row and column with each slope. Slope index
            `s` moves `s - S // 2` columns from the previous row.
        bend_cost: Penalty per unit of slope change.
        spans_all_rows: If False, the curve may start and end in any row.

    Returns:
        The (K, 3) indices into `scores`, and the total score. The total is computed only if
        `spans_all_rows` is False.
    """
    slope_count, row_count, column_count = scores.shape
    padding, cost = slope_count // 2, np.float32(bend_cost)
    min_total = np.float32(-1e6 if spans_all_rows else 0)
    padded_width = column_count + 2 * padding
    totals = np.full((row_count + 1, slope_count, padded_width), min_total, np.float32)
    totals[0, :, :] = 0
    incoming = np.empty((slope_count, padded_width), np.float32)
    best_total, end_row = min_total, row_count
    for row in range(row_count):
        # A forward and a backward sweep give the best predecessor of every slope.
        for step in range(2 * slope_count):
            is_forward = step < slope_count
            slope = min(step, 2 * slope_count - 1 - step)
            current = totals[row, slope] if is_forward else incoming[slope]
            neighbor = incoming[slope - 1 if is_forward else min(slope + 1, slope_count - 1)]
            neighbor, output = (current if step == 0 else neighbor), incoming[slope]
            for column in range(len(output)):
                candidate = neighbor[column] - cost
                output[column] = candidate if candidate > current[column] else current[column]
        for slope in range(slope_count):
            row_totals = totals[row + 1, slope, padding:]
            previous_totals = incoming[slope, 2 * padding - slope :]
            row_scores = scores[slope, row]
            for column in range(column_count):
                total = previous_totals[column] + row_scores[column]
                row_totals[column] = total if total > min_total else min_total
            if not spans_all_rows:
                for column in range(column_count):
                    if row_totals[column] > best_total:
                        best_total, end_row = row_totals[column], row + 1

    # Backtrack from the best end.
    slope, column = divmod(int(totals[end_row].argmax()), padded_width)
    curve, row = np.empty((end_row, 3), np.int64), end_row
    while row > 0 and totals[row, slope, column] > min_total:
        row -= 1
        curve[row, 0], curve[row, 1], curve[row, 2] = slope, row, column - padding
        column += padding - slope
        best_candidate, best_slope = -np.inf, 0
        for previous_slope in range(slope_count):
            candidate = totals[row, previous_slope, column] - cost * abs(slope - previous_slope)
            if candidate > best_candidate:
                best_candidate, best_slope = candidate, previous_slope
        slope = best_slope
    return curve[row:], float(best_total)


def find_best_columns(scores: Floats, step_cost: float) -> NDArray[np.int64]:
    """Return the (H,) columns of the best path through all rows of (H, W) `scores`.

    The path moves at most two columns per row, at `step_cost` times the squared move.
    """
    costs = np.array([4, 1, 0, 1, 4], np.float32)[:, None, None] * np.float32(step_cost)
    curve, _ = find_best_curve(np.asarray(scores - costs, np.float32, order="C"), 0.0, True)
    return curve[:, 2]
