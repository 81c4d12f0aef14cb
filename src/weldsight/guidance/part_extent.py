"""Separation of the tracked frames on a part from those on the table or on a clamp.

Steps in the scanned surface divide the tracked frames into runs. Of two runs that meet at a step,
the one with less seam is off the part, unless it is long enough to be a seam of its own.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Mask
from weldsight.guidance.surface_steps import compute_step_levels_mm

type Indices = NDArray[np.intp]

# A threshold that states no origin is empirical.
_MIN_SURFACE_STEP_MM = 0.5  # Less than the thinnest sheet that is commonly arc welded.
_MIN_POINT_STEP_MM = 1.5  # The point alone moves by less where a root is shadowed or a gap closes.
_MIN_SEAM_LENGTH_MM = 25.0  # The default coasting distance.
_HIGHER_RUN_WEIGHT = 3.0  # A part lies on its support, so the higher run is more likely the part.
_MAX_WIDTH_RATIO = 1.5  # Of the stripe on two runs. A real plate varies by 1.33; wood gives 2.
_MAX_LATERAL_OFFSET_MM = 3.0  # Of a seam across a step, plus half of the travel between the runs.
_MIN_DROPOUT_MM = 5.0  # Across a longer dropout, the seam points cannot rule out a step.
_MAX_COUNTED_INTERVAL_MM = 10.0  # The rest of a dropout does not count as tracked length.
_MAX_EXTRA_RELIEF_MM = 2.0  # Above that of the tracked profiles, it is glare or an edge.
_HEIGHT_PERCENTILES = (10, 90)  # The low and high level of a profile, robust to outliers.


@dataclass(frozen=True, eq=False)
class ScanProfiles:
    """The N frames of a scan that have a stripe. Heights are toward the sensor."""

    travel_mm: Floats  # (N,) of the laser plane along its normal
    surface_heights_mm: Floats  # (N, 2): a low and a high percentile of the profile
    stripe_widths_px: Floats  # (N,)
    segment_numbers: Indices  # (N,); 0 where the frame is not tracked
    point_heights_mm: Floats  # (N,); NaN where the frame is not tracked
    point_lateral_mm: Floats  # (N,); NaN where the frame is not tracked


def summarize_profile(points_mm: Floats, up: Floats) -> tuple[Floats, Floats]:
    """Return the centroid of (N, 3) points, and two percentiles of their heights above it."""
    centroid_mm = points_mm.mean(axis=0)
    heights_mm = np.sort((points_mm - centroid_mm) @ up)
    indices = [len(heights_mm) * percentile // 100 for percentile in _HEIGHT_PERCENTILES]
    return centroid_mm, heights_mm[indices]


def build_scan_profiles(
    centroids_mm: Floats,
    axes: Floats,
    surface_heights_mm: Floats,
    stripe_widths_px: Floats,
    segment_numbers: Indices,
    points_mm: Floats,
) -> ScanProfiles:
    """Unroll a scan, so that the heights of its frames are comparable while the sensor rotates.

    Args:
        centroids_mm: (N, 3) centroids of the profiles, in the base frame.
        axes: (N, 3, 3) rows along the laser plane's normal, lateral, and up, in the base frame.
        surface_heights_mm: (N, 2) percentiles from `summarize_profile`.
        stripe_widths_px: (N,) stripe widths.
        segment_numbers: (N,) numbers of the seam segments from 1; 0 where a frame is not tracked.
        points_mm: (N, 3) seam points in the base frame; NaN where a frame is not tracked.
    """
    displacements_mm = np.matvec((axes[1:] + axes[:-1]) / 2, np.diff(centroids_mm, axis=0))
    unrolled_mm = np.vstack([np.zeros(3), displacements_mm.cumsum(axis=0)])
    _, lateral_mm, heights_mm = (unrolled_mm + np.matvec(axes, points_mm - centroids_mm)).T
    return ScanProfiles(
        travel_mm=unrolled_mm[:, 0],
        surface_heights_mm=unrolled_mm[:, 2:] + surface_heights_mm,
        stripe_widths_px=stripe_widths_px,
        segment_numbers=segment_numbers,
        point_heights_mm=heights_mm,
        point_lateral_mm=lateral_mm,
    )


def find_part_runs(profiles: ScanProfiles) -> list[Indices]:
    """Return the tracked frames on the part, in runs without a step or a change of segment."""
    kept = np.flatnonzero(profiles.segment_numbers)
    if not len(kept):
        return []
    levels_mm = _compute_surface_levels_mm(profiles, kept)
    while len(kept):
        steps_mm, is_on_edge = _compute_steps_mm(profiles, kept, levels_mm)
        if is_on_edge.any():
            kept = kept[~is_on_edge]
            continue
        breaks = np.flatnonzero((steps_mm != 0) | (np.diff(profiles.segment_numbers[kept]) != 0))
        runs = np.split(kept, breaks + 1)
        off_part = [
            _choose_off_part_run(profiles, before, after, step_mm)
            for (before, after), step_mm in zip(pairwise(runs), steps_mm[breaks], strict=True)
            if not _has_valley(levels_mm[before[-1] : after[0] + 1])
        ]
        if not (candidates := [run for run in off_part if run is not None]):
            return runs
        # Shortest first: without a few outliers, the runs on both sides of them join again.
        min_length = min(map(len, candidates))
        shortest_runs = [run for run in candidates if len(run) == min_length]
        kept = np.setdiff1d(kept, np.concatenate(shortest_runs))
    return []


def _compute_surface_levels_mm(profiles: ScanProfiles, tracked: Indices) -> Floats:
    """Return (N, 2) step levels of the profiles' low and high percentile."""
    relief_mm = np.ptp(profiles.surface_heights_mm, axis=1)
    usable = np.flatnonzero(relief_mm <= relief_mm[tracked].max() + _MAX_EXTRA_RELIEF_MM)
    levels_mm = np.full((len(relief_mm), 2), np.nan)
    for column, heights_mm in enumerate(profiles.surface_heights_mm[usable].T):
        levels_mm[usable, column] = compute_step_levels_mm(
            profiles.travel_mm[usable], heights_mm, _MIN_SURFACE_STEP_MM
        )
    return levels_mm


def _compute_steps_mm(
    profiles: ScanProfiles, kept: Indices, levels_mm: Floats
) -> tuple[Floats, Mask]:
    """Return the step between each two `kept` frames, and which frames lie within a step."""
    travel_mm, heights_mm = profiles.travel_mm[kept], profiles.point_heights_mm[kept]
    point_levels_mm = compute_step_levels_mm(travel_mm, heights_mm, _MIN_POINT_STEP_MM)
    sensitive_levels_mm = compute_step_levels_mm(travel_mm, heights_mm, _MIN_SURFACE_STEP_MM / 2)
    # A clamp beside the seam or a tack in it moves only one percentile.
    low_mm, high_mm = np.nan_to_num(np.diff(_fill_forward(levels_mm)[kept], axis=0)).T
    surface_steps_mm = np.median([low_mm, high_mm, np.zeros_like(low_mm)], axis=0)
    is_dropout = (np.diff(kept) > 1) & (abs(np.diff(travel_mm)) > _MIN_DROPOUT_MM)
    is_dropout &= (
        abs(surface_steps_mm) >= _MIN_POINT_STEP_MM
    )  # Arc light moves a percentile by less.
    is_dropout |= np.diff(profiles.segment_numbers[kept]) != 0
    is_confirmed = surface_steps_mm * np.diff(_fill_forward(sensitive_levels_mm)) > 0
    is_surface_step = (is_dropout | is_confirmed) & (abs(surface_steps_mm) >= _MIN_SURFACE_STEP_MM)
    steps_mm = np.where(is_surface_step, surface_steps_mm, np.diff(point_levels_mm))
    is_on_thin_edge = np.isnan(sensitive_levels_mm) & np.isnan(levels_mm[kept]).all(axis=1)
    return steps_mm, np.isnan(point_levels_mm) | is_on_thin_edge


def _fill_forward(values: Floats) -> Floats:
    """Replace each NaN by the last number before it, along axis 0."""
    rows = np.indices(values.shape)[0]
    return np.take_along_axis(values, np.maximum.accumulate(rows * np.isfinite(values)), axis=0)


def _has_valley(levels_mm: Floats) -> bool:
    """Return whether the surface drops below both ends, as between two parts on a table."""
    floors_mm = np.minimum(levels_mm[0], levels_mm[-1]) - _MIN_POINT_STEP_MM
    return bool((levels_mm < floors_mm).all(axis=1).any())


def _choose_off_part_run(
    profiles: ScanProfiles, before: Indices, after: Indices, step_mm: float
) -> Indices | None:
    """Return the one of two successive runs that is off the part, or None if both are on it."""
    lower, higher = (before, after) if step_mm > 0 else (after, before)
    lower_mm, higher_mm = (
        abs(np.diff(profiles.travel_mm[run])).clip(0, _MAX_COUNTED_INTERVAL_MM).sum()
        for run in (lower, higher)
    )
    widths_px = [np.median(profiles.stripe_widths_px[run]) for run in (lower, higher)]
    is_same_material = max(widths_px) <= _MAX_WIDTH_RATIO * min(widths_px)
    if step_mm == 0:  # A ramp or sparse frames can hide the step at a part's edge.
        if is_same_material or min(lower_mm, higher_mm) >= _MIN_SEAM_LENGTH_MM:
            return None
        return lower if lower_mm < higher_mm else higher
    if lower_mm > _HIGHER_RUN_WEIGHT * higher_mm:
        return higher if higher_mm < _MIN_SEAM_LENGTH_MM else None
    ends = [before[-1], after[0]]
    max_offset_mm = _MAX_LATERAL_OFFSET_MM + np.ptp(profiles.travel_mm[ends]) / 2
    continues_seam = (
        lower_mm >= _MIN_SEAM_LENGTH_MM
        and is_same_material
        and np.ptp(profiles.point_lateral_mm[ends]) <= max_offset_mm
    )
    return None if continues_seam else lower
