"""SVG charts of a laser scan's dimensions along the weld. Coordinates are in percent."""

import math
from dataclasses import dataclass

import numpy as np

from weldsight.array_types import Floats, Mask
from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.scan_coverage import LABELS_BY_JOINT, find_unmeasured_spans_mm
from weldsight.inspection.acceptance.scan_evaluation import compute_profile_limits_mm
from weldsight.inspection.acceptance.scan_series import (
    find_measured_profiles,
    interpolate_widths_mm,
)
from weldsight.inspection.laser.result import BeadScan, Dimension
from weldsight.inspection.report.height_maps import round_down_to_step
from weldsight.numerics.runs import find_runs

Ticks = list[tuple[float, str]]  # Each tick's position in percent, and its label.

_BIN_COUNT = 500  # Each bin keeps its minimum and its maximum, so that no peak is lost.
_MIN_Y_RANGE_MM = 0.1
_Y_HEADROOM_RATIO = 1.15


@dataclass(frozen=True)
class DimensionChart:
    """The chart of one dimension. Paths are SVG path data."""

    dimension: Dimension
    size_path: str
    limit_path: str
    unmeasured_path: str
    y_ticks: Ticks
    is_forbidden: bool  # The limit is 0 throughout.


def convert_to_percent(scan: BeadScan, distances_mm: Floats | float) -> Floats:
    """Return distances along the weld as percentages of the scan's range."""
    start_mm, end_mm = scan.distances_mm[[0, -1]]
    return np.asarray(100 * (distances_mm - start_mm) / max(end_mm - start_mm, 1e-9))


def compute_ticks(low: float, high: float, count: int) -> Ticks:
    """Return about `count` ticks at round values from `low` to `high`."""
    if high <= low:
        return [(0, f"{low:g}")]
    step = round_down_to_step((high - low) / count * 1.6)
    values = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    return [(round(100 * (value - low) / (high - low), 2), f"{value:g}") for value in values]


def build_charts(criteria: Criteria, scan: BeadScan) -> list[DimensionChart]:
    """Return a chart for each dimension of the scan's joint type, and one for the width."""
    if scan.joint is None:
        return []
    criteria = criteria.restrict_to_joint(scan.joint)
    labels: dict[Dimension, str] = {**LABELS_BY_JOINT[scan.joint], "width": ""}
    return [
        _build_chart(scan, dimension, compute_profile_limits_mm(criteria, scan, label))
        for dimension, label in labels.items()
        if dimension in scan.sizes_mm
    ]


def _build_chart(scan: BeadScan, dimension: Dimension, limits_mm: Floats) -> DimensionChart:
    is_measured, sizes_mm = find_measured_profiles(scan, dimension), scan.sizes_mm[dimension]
    has_limit = is_measured & np.isfinite(limits_mm + interpolate_widths_mm(scan)[:, 0])
    values_mm = np.r_[_MIN_Y_RANGE_MM, sizes_mm[is_measured], limits_mm[has_limit]]
    y_max_mm = _Y_HEADROOM_RATIO * float(values_mm.max())
    x_percent = convert_to_percent(scan, scan.distances_mm)
    gaps_percent = convert_to_percent(scan, find_unmeasured_spans_mm(scan, is_measured))
    return DimensionChart(
        dimension=dimension,
        size_path=_build_line_path(x_percent, sizes_mm / y_max_mm, is_measured),
        limit_path=_build_line_path(x_percent, limits_mm / y_max_mm, has_limit),
        unmeasured_path=_build_band_path(gaps_percent),
        y_ticks=compute_ticks(0, y_max_mm, 3),
        is_forbidden=bool((limits_mm == 0).all()),
    )


def _build_band_path(spans_percent: Floats) -> str:
    """Return full-height rectangles over (R, 2) spans, widened to whole bins."""
    is_covered = np.zeros(_BIN_COUNT, bool)
    for start, end in spans_percent * _BIN_COUNT / 100:
        is_covered[math.floor(start) : math.ceil(end)] = True
    firsts, lasts = find_runs(is_covered)
    bands_percent = np.column_stack([firsts, lasts + 1]) * 100 / _BIN_COUNT
    return "".join(f"M{start:.1f} 0V100H{end:.1f}V0Z" for start, end in bands_percent)


def _build_line_path(x_percent: Floats, y_fractions: Floats, is_drawn: Mask) -> str:
    """Return a min-max decimated line, with a break wherever `is_drawn` is False."""
    if not is_drawn.any():
        return ""
    x_percent, y_fractions = x_percent[is_drawn], y_fractions[is_drawn]
    skipped_counts = np.cumsum(~is_drawn)[is_drawn]
    bin_starts = np.unique((x_percent * _BIN_COUNT / 100).astype(int), return_index=True)[1]
    is_break = np.r_[True, skipped_counts[bin_starts[1:]] > skipped_counts[bin_starts[1:] - 1]]
    bottoms = 100 - 100 * np.minimum.reduceat(y_fractions, bin_starts)
    tops = 100 - 100 * np.maximum.reduceat(y_fractions, bin_starts)
    return "".join(
        f"{'M' if is_move else 'L'}{x:.2f} {bottom:.1f}V{top:.1f}"
        for is_move, x, bottom, top in zip(
            is_break, x_percent[bin_starts], bottoms, tops, strict=True
        )
    )
