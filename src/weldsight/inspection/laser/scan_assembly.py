"""Assembly of per-frame measurements into a `BeadScan`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, get_args

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.transforms import transform_points
from weldsight.inspection.laser.measurement import ProfileMeasurement
from weldsight.inspection.laser.pipe_detection import is_circumferential
from weldsight.inspection.laser.result import BeadScan, Dimension, ProfileState, WeldType
from weldsight.inspection.laser.weld_face import ToeLine

HEIGHT_MAP_GRID_MM = np.linspace(-30, 30, 601)  # Across the weld, from the bead's center.
HEIGHT_MAP_MARGIN_MM = 5.0  # The plate that is kept on each side of the widest bead.
MAX_INTERPOLATED_GAP_MM = 0.6  # In the height map. Empirical.
MIN_BEAD_LENGTH_MM = 5.0  # A shorter bead on bare plate may be a large spatter drop. Empirical.


class ScanRow(NamedTuple):
    """What a gauge stores for one frame."""

    frame_name: str
    measurement: ProfileMeasurement
    heights_mm: Floats | None  # On `HEIGHT_MAP_GRID_MM`; None without a bead.
    point_mm: Floats  # (3,) the bead's center in the camera frame; NaN without a bead.
    base_from_camera: Floats | None


def resample_heights(points_mm: Floats, line: ToeLine) -> Floats:
    """Return the heights of (N, 2) points above `line` on `HEIGHT_MAP_GRID_MM`; NaN in gaps."""
    points = np.ascontiguousarray(points_mm, np.float64).view(np.complex128).ravel()
    local = np.sort(line.map_to_local(points[np.isfinite(points)]), kind="stable")
    heights_mm = np.interp(HEIGHT_MAP_GRID_MM, local.real, local.imag, np.nan, np.nan)
    right = local.real.searchsorted(HEIGHT_MAP_GRID_MM).clip(1, len(local) - 1)
    heights_mm[local.real[right] - local.real[right - 1] > MAX_INTERPOLATED_GAP_MM] = np.nan
    return heights_mm.astype(np.float32)


def assemble_scan(
    rows: Sequence[ScanRow], distances_mm: Floats, scale_sigma: float, frame_gaps: list[str]
) -> BeadScan:
    """Sort `rows` by their (N,) `distances_mm`, and combine them into a scan.

    Nothing is averaged along the weld, so an undercut in a single frame keeps its depth.
    `scale_sigma` is the calibration's relative uncertainty, which is added to every sigma.
    """
    order = np.argsort(distances_mm, kind="stable")
    rows, distances_mm = [rows[index] for index in order], distances_mm[order]
    type_counts = Counter(row.measurement.joint for row in rows if row.measurement.state == "bead")
    joint = max(type_counts, key=type_counts.__getitem__, default=None)
    states = [_resolve_state(row.measurement, joint) for row in rows]
    _discard_short_beads(states, distances_mm)

    sizes_mm = _allocate_series(get_args(Dimension), len(rows))
    sigmas_mm = _allocate_series(get_args(Dimension), len(rows))
    lower_bounds_mm = _allocate_series(("undercut_left", "undercut_right"), len(rows))
    points_mm = np.full((len(rows), 3), np.nan)
    heights_mm = np.full((len(rows), len(HEIGHT_MAP_GRID_MM)), np.nan, np.float32)
    for index, row in enumerate(rows):
        if states[index] != "bead":
            continue
        points_mm[index], heights_mm[index] = row.point_mm, row.heights_mm
        for dimension, size in row.measurement.sizes.items():
            sizes_mm[dimension][index], sigmas_mm[dimension][index] = size
        for dimension, lower_bound_mm in row.measurement.lower_bounds_mm.items():
            lower_bounds_mm[dimension][index] = lower_bound_mm
    for dimension, series_mm in sizes_mm.items():
        sigmas_mm[dimension] = np.hypot(sigmas_mm[dimension], scale_sigma * series_mm)

    max_width_mm = np.nan_to_num(sizes_mm["width"]).max()
    is_in_map = np.abs(HEIGHT_MAP_GRID_MM) <= max_width_mm / 2 + HEIGHT_MAP_MARGIN_MM
    base_points_mm, is_on_pipe = None, False
    if rows[0].base_from_camera is not None:
        poses = np.array([row.base_from_camera for row in rows])
        base_points_mm = transform_points(poses, points_mm[:, None])[:, 0]
        is_on_pipe = is_circumferential(base_points_mm, poses[:, :3, 3])
    return BeadScan(
        joint=joint if "bead" in states else None,
        frame_names=[row.frame_name for row in rows],
        distances_mm=distances_mm,
        sizes_mm=sizes_mm,
        sigmas_mm=sigmas_mm,
        points_mm=points_mm,
        base_points_mm=base_points_mm,
        across_mm=HEIGHT_MAP_GRID_MM[is_in_map],
        heights_mm=heights_mm[:, is_in_map],
        states=states,
        lower_bounds_mm=lower_bounds_mm,
        frame_gaps=frame_gaps,
        is_circumferential=is_on_pipe,
    )


def _allocate_series(dimensions: Iterable[Dimension], row_count: int) -> dict[Dimension, Floats]:
    return {dimension: np.full(row_count, np.nan) for dimension in dimensions}


def _resolve_state(measurement: ProfileMeasurement, joint: WeldType | None) -> ProfileState:
    """Return the profile's state, or "unseen" if it contradicts the scan's `joint`.

    A single surface counts as a butt joint, so one plate of a fillet weld is a contradiction.
    """
    if joint is not None and (measurement.joint or "butt") != joint:
        return "unseen"
    return measurement.state


def _discard_short_beads(states: list[ProfileState], distances_mm: Floats) -> None:
    """Set each very short bead between two unwelded intervals to "unseen", in place."""
    start = 0
    for is_unwelded, run in groupby([state in ("bare", "open") for state in states]):
        stop = start + len(list(run))
        is_short = distances_mm[stop - 1] - distances_mm[start] < MIN_BEAD_LENGTH_MM
        if is_short and not is_unwelded and start > 0 and stop < len(states):
            states[start:stop] = ["unseen"] * (stop - start)
        start = stop
