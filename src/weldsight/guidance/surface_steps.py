"""Detection of height steps in a scanned surface, such as the edge of a part."""

import numpy as np

from weldsight.array_types import Floats
from weldsight.guidance.torch_path import find_node_starts
from weldsight.numerics.statistics import MAD_TO_SIGMA

_NODE_SPACING_MM = 1.0  # Wider than a stripe, so that an edge falls within two intervals.
_MIN_STEP_SIGMAS = 6.0  # A step's height over the scatter of the heights. Empirical.
_SLOPE_TOLERANCE = 0.05  # About 3 degrees, by which a gentle surface may bend in an interval.
_EDGE_FRACTION = 0.25  # Of a step. A sample closer to a level is at that level. Empirical.


def compute_step_levels_mm(travel_mm: Floats, heights_mm: Floats, min_step_mm: float) -> Floats:
    """Return, for each of (N,) samples, the sum of the steps before it. Up is positive.

    A step is a rise that the slopes on neither side explain, so ramps, curves and corners are
    not steps. Steps below `min_step_mm` are ignored. A sample partway up a step gives NaN.
    """
    nodes = find_node_starts(travel_mm, _NODE_SPACING_MM)
    nodes = np.unique([*nodes, len(travel_mm) - 1]).tolist()
    runs_mm, rises_mm = np.diff(travel_mm[nodes]), np.diff(heights_mm[nodes])
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = np.where(abs(runs_mm) >= _NODE_SPACING_MM, rises_mm / runs_mm, np.nan)
    padded = np.pad(slopes, 3, constant_values=np.nan)
    # The adjacent intervals are left out: the stripe may straddle the edge there.
    far_before, before, after, far_after = (
        padded[start : start + len(slopes)] for start in (0, 1, 5, 6)
    )
    # With one side unknown, the other side's curvature may continue.
    extrapolated = (
        np.where(np.isnan(after), 3 * before - 2 * far_before, np.nan),
        np.where(np.isnan(before), 3 * after - 2 * far_after, np.nan),
    )
    expected_mm = runs_mm * np.array([far_before, before, after, far_after, *extrapolated])
    bounds_mm = np.fmin.reduce(expected_mm), np.fmax.reduce(expected_mm)
    steps_mm = np.nan_to_num(rises_mm - rises_mm.clip(*bounds_mm))
    steps_mm[np.isfinite(expected_mm).sum(axis=0) < 2] = 0  # A single slope may be the step itself.
    scatter_mm = _estimate_scatter_mm(slopes, runs_mm)
    thresholds_mm = np.hypot(
        max(min_step_mm, _MIN_STEP_SIGMAS * scatter_mm), _SLOPE_TOLERANCE * runs_mm
    )
    steps_mm[abs(steps_mm) < thresholds_mm] = 0
    levels_mm = np.repeat(np.r_[0, steps_mm.cumsum()], np.diff([*nodes, len(travel_mm)]))
    for interval in np.flatnonzero(steps_mm):
        first, last = nodes[interval : interval + 2]
        inner_mm = heights_mm[first + 1 : last]
        tolerance_mm = _EDGE_FRACTION * abs(steps_mm[interval])
        is_at_level = [abs(inner_mm - heights_mm[node]) < tolerance_mm for node in (first, last)]
        levels_mm[first + 1 : last] = np.select(
            is_at_level, levels_mm[[first, last]].tolist(), np.nan
        )
    return levels_mm


def _estimate_scatter_mm(slopes: Floats, runs_mm: Floats) -> float:
    """Return the heights' standard deviation, from second differences, whose variance is 6-fold."""
    differences_mm = abs(np.diff(slopes)) * np.minimum(abs(runs_mm[1:]), abs(runs_mm[:-1]))
    differences_mm = differences_mm[np.isfinite(differences_mm)]
    if not len(differences_mm):
        return 0.0
    return float(MAD_TO_SIGMA * np.median(differences_mm) / 6**0.5)
