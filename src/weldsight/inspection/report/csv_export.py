"""CSV export of the findings and of a laser scan's profiles."""

import math
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats
from weldsight.inspection.acceptance.finding_evaluation import EvaluatedFinding
from weldsight.inspection.findings import Sizes
from weldsight.inspection.laser.result import BeadScan
from weldsight.io.csv_writer import escape_formula, open_frame_csv

SIZE_NAMES = ("length", "diameter", "depth", "height")
# Gives the header when there are no findings.
_EMPTY_FINDING = EvaluatedFinding(
    label="",
    source="stereo",
    frame="",
    sizes=Sizes(),
    verdict="accept",
    reason="",
    name="",
    limit="",
)


def write_findings_csv(path: Path, findings: list[EvaluatedFinding]) -> None:
    """Write one row for each finding, numbered from 1."""
    with open_frame_csv(path, list(_build_row(0, _EMPTY_FINDING))) as writer:
        for number, finding in enumerate(findings, 1):
            values = _build_row(number, finding).values()
            writer.write_row(finding.frame, *map(_format_value, values))


def write_profile_csv(path: Path, scan: BeadScan) -> None:
    """Write one row for each laser frame. A value that was not measured is empty."""
    columns = {"distance_mm": scan.distances_mm}
    for name, sizes_mm in scan.sizes_mm.items():
        columns[f"{name}_mm"] = sizes_mm
        columns[f"{name}_sigma_mm"] = np.where(np.isnan(sizes_mm), np.nan, scan.sigmas_mm[name])
    for name, lower_bounds_mm in scan.lower_bounds_mm.items():
        columns[f"{name}_least_mm"] = lower_bounds_mm
    for prefix, points_mm in ("", scan.points_mm), ("base_", scan.base_points_mm):
        axes_mm = np.full((3, len(scan.frame_names)), np.nan) if points_mm is None else points_mm.T
        for axis, values_mm in zip("xyz", axes_mm, strict=True):
            columns[f"{prefix}{axis}_mm"] = values_mm
    row_format = ",".join(["%.3f"] * len(columns))
    rows = np.column_stack(list(columns.values()))
    with open_frame_csv(path, ["state", *columns]) as writer:
        for frame, state, row in zip(scan.frame_names, scan.states, rows, strict=True):
            cells = (row_format % tuple(row.tolist())).replace("nan", "").split(",")
            writer.write_row(frame, state, *cells)


def _build_row(number: int, finding: EvaluatedFinding) -> dict[str, object]:
    """Return the finding's values by column name, in column order."""
    sizes = finding.sizes
    size_columns = {}
    for name in SIZE_NAMES:
        size_mm, sigma_mm = getattr(sizes, name) or (None, None)
        size_columns[f"{name}_mm"] = size_mm
        size_columns[f"{name}_sigma_mm"] = sigma_mm or None  # A lower bound has a sigma of 0.
    return {
        "number": number,
        "label": finding.label,
        "verdict": finding.verdict,
        "limit": finding.limit,
        "limit_mm": finding.limit_mm,
        "reason": finding.reason,
        "source": finding.source,
        **_expand_vector(sizes.point_mm, "x_mm", "y_mm", "z_mm"),
        "sigma_mm": sizes.point_sigma_mm,
        **_expand_vector(finding.base_point_mm, "base_x_mm", "base_y_mm", "base_z_mm"),
        **size_columns,
        "depth_note": "below resolution" if sizes.below_resolution else None,
        "carried": finding.carried,
        "partial": sizes.partial,
        "doubtful": finding.doubtful,
        "learned_from_simulation": finding.learned_from_simulation,
        "frames": finding.frame_count,
        "score": finding.score,
        "dimension": finding.dimension,
        "distance_mm": finding.distance_mm,
        **_expand_vector(finding.span_mm, "from_mm", "to_mm"),
        **_expand_vector(finding.box_px, "x0_px", "y0_px", "x1_px", "y1_px"),
    }


def _expand_vector(vector: Floats | tuple[float, ...] | None, *names: str) -> dict[str, object]:
    """Return one column for each component. All are None if `vector` is None."""
    return dict.fromkeys(names) if vector is None else dict(zip(names, vector, strict=True))


def _format_value(value: object) -> object:
    if isinstance(value, str):
        return escape_formula(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return f"{value:.3f}" if math.isfinite(value) else ""
    return value
