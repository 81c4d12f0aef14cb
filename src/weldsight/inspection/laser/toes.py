"""Localization of a weld's toe on one plate, with the undercut next to it."""

import math
from typing import NamedTuple

import numpy as np

from weldsight.array_types import ComplexPoints, Floats
from weldsight.inspection.findings import Measurement
from weldsight.inspection.laser.base_metal import EDGE_MARGIN_MM, PlateFit, PlateRegion
from weldsight.inspection.laser.profile_points import (
    MAX_SPATTER_WIDTH_MM,
    ProfilePoints,
    compute_moving_average,
)
from weldsight.inspection.laser.undercut import is_undercut_occluded, measure_undercut

# All thresholds are empirical.
MAX_UNDERCUT_WIDTH_MM = 3.0  # In a sunken face. A wider dip is underfill.
MIN_OCCLUDING_GAP_MM = 0.3  # A gap in the stripe that may hide an undercut.
TANGENT_LENGTH_MM = 0.4  # Of the part of the face that is extrapolated to the plate.
# Limits on that extrapolation.
MAX_OUTWARD_EXTRAPOLATION_MM = 1.5
MAX_INWARD_EXTRAPOLATION_MM = 1
MIN_TANGENT_SLOPE = 0.02
# In multiples of the plate's tolerance.
MIN_SPATTER_DROP_RATIO = 2  # The fall behind a spatter drop on the toe.
MIN_UNDERCUT_RISE_RATIO = 1.5  # The rise behind an undercut in a sunken face.


class WeldToe(NamedTuple):
    """The left toe of a profile."""

    face_start_index: int
    point: complex  # On the plate's surface.
    sigma_mm: float
    undercut: Measurement | None  # None if its bottom may be occluded.
    undercut_lower_bound_mm: float = math.nan  # Of an occluded undercut, if it is positive.


class _FaceOnset(NamedTuple):
    """Where the face leaves the plate, as indices into the points around the toe."""

    departure: int  # From here on, the face is significantly off the plate.
    toe: int
    undercut_end: int  # The end of the interval that may contain an undercut.
    is_raised: bool  # Whether the face rises above the plate.
    has_spatter: bool = False


def find_toe(
    region: PlateRegion, plate: PlateFit, opposite_edge_index: int, downward_slope: float
) -> WeldToe:
    """Locate the toe at the edge of `region`, whose surface is `plate`.

    `opposite_edge_index` is the other plate's edge. `downward_slope` is the slope toward it if it
    is lower, and otherwise 0.
    """
    profile = region.profile
    start = max(region.edge_index - profile.count_points(EDGE_MARGIN_MM), 0)
    stop = region.edge_index + max((opposite_edge_index - region.edge_index) // 2, 4)
    points, edge = profile.raw[start:stop], region.edge_index - start
    heights_mm = plate.circle.compute_heights(points)
    distances_mm = ((points - points[edge]) / plate.circle.direction).real
    leveled_mm = heights_mm + downward_slope * np.maximum(distances_mm, 0)
    smoothed_mm = compute_moving_average(leveled_mm, 3)
    onset = _find_raised_onset(profile, smoothed_mm, edge, plate.tolerance_mm)
    if onset is None:
        onset = _find_sunken_onset(profile, smoothed_mm, distances_mm, edge, plate.tolerance_mm)
    tangent_start = min(onset.departure + 1, len(points) - 2)
    tangent_end = min(tangent_start + profile.count_points(TANGENT_LENGTH_MM), len(points) - 1)
    toe, sigma_mm = _intersect_plate(plate, points[[tangent_start, tangent_end]], onset.is_raised)

    zone = slice(max(onset.undercut_end, 0) + 2)
    undercut, bottom = measure_undercut(profile, plate, heights_mm[zone], smoothed_mm[zone], toe)
    if onset.is_raised:
        last = onset.departure
    else:
        last = max(onset.undercut_end, edge + profile.count_points(1))
    across_mm = points.real[: last + 3]  # In the laser's view, so that a shadow is not a gap.
    gap_mm = (across_mm[1:] - across_mm[:-1]).max() / max(plate.circle.direction.real, 0.3)
    if onset.has_spatter:
        sigma_mm = MAX_SPATTER_WIDTH_MM / 2
    elif gap_mm > max(MIN_OCCLUDING_GAP_MM, 2.5 * profile.spacing_mm):
        sigma_mm = math.hypot(sigma_mm, 0.1 * gap_mm)
    elif not is_undercut_occluded(plate, points[zone], heights_mm[zone], bottom):
        return WeldToe(start + onset.toe, toe, sigma_mm, undercut)
    lower_bound_mm = undercut.mm - 2 * undercut.sigma_mm
    return WeldToe(
        start + onset.toe, toe, sigma_mm, None, lower_bound_mm if lower_bound_mm > 0 else math.nan
    )


def _find_raised_onset(
    profile: ProfilePoints, heights_mm: Floats, edge: int, tolerance_mm: float
) -> _FaceOnset | None:
    """Return the onset of a face that rises above the plate, or None if it does not."""
    departure = edge + int((heights_mm[edge:] > tolerance_mm).argmax())
    if heights_mm[departure] <= tolerance_mm:
        return None
    departure -= int((heights_mm[departure::-1] <= tolerance_mm).argmax()) - 1
    toe_offset = int((heights_mm[departure::-1] < tolerance_mm / 3).argmax())
    toe = departure - min(toe_offset, profile.count_points(1))
    # A face that rises and then falls within a drop's width is spatter on the toe.
    count = min(profile.count_points(MAX_SPATTER_WIDTH_MM), 2 * (len(heights_mm) - edge) // 3)
    rising_mm = heights_mm[departure:][:count]
    max_fall_mm = (np.maximum.accumulate(rising_mm) - rising_mm).max(initial=0)
    has_spatter = bool(max_fall_mm > MIN_SPATTER_DROP_RATIO * tolerance_mm)
    return _FaceOnset(departure, toe, toe, is_raised=True, has_spatter=has_spatter)


def _find_sunken_onset(
    profile: ProfilePoints, heights_mm: Floats, distances_mm: Floats, edge: int, tolerance_mm: float
) -> _FaceOnset:
    """Return the onset of a sunken face. Only a dip from which it rises again is an undercut."""
    heights_mm, distances_mm = heights_mm[edge:], distances_mm[edge:]
    rises_mm = heights_mm - np.minimum.accumulate(heights_mm)
    is_near_edge = distances_mm < min(MAX_UNDERCUT_WIDTH_MM, 0.7 * distances_mm[-1])
    crest = int((rises_mm * is_near_edge).argmax())
    if rises_mm[crest] > MIN_UNDERCUT_RISE_RATIO * tolerance_mm:
        return _FaceOnset(edge, edge + crest, edge + crest, is_raised=False)
    return _FaceOnset(edge, edge, edge - profile.count_points(0.5), is_raised=False)


def _intersect_plate(
    plate: PlateFit, face_points: ComplexPoints, is_raised: bool
) -> tuple[complex, float]:
    """Return where the line through two points of the face meets `plate`, and its sigma."""
    circle = plate.circle
    outer, inner = face_points.tolist()
    outer_height_mm, inner_height_mm = circle.compute_heights(face_points).tolist()
    run_mm, rise_mm = ((inner - outer) / circle.direction).real, inner_height_mm - outer_height_mm
    rise_mm = math.copysign(max(abs(rise_mm), MIN_TANGENT_SLOPE * abs(run_mm), 1e-6), rise_mm)
    offset_mm = (outer_height_mm + inner_height_mm) / 2 * run_mm / rise_mm
    offset_mm = min(max(offset_mm, -MAX_INWARD_EXTRAPOLATION_MM), MAX_OUTWARD_EXTRAPOLATION_MM)
    toe, _ = circle.project_point((outer + inner) / 2 - offset_mm * circle.direction)

    height_sigma_mm = math.hypot(plate.noise_mm, plate.compute_sigma_mm(toe), 0.005)
    noise_sigma_mm = height_sigma_mm * math.hypot(1, run_mm / rise_mm)
    # A shallow sunken face may have begun well before it was detected.
    onset_sigma_mm = 0 if is_raised else 0.05 * run_mm / rise_mm
    return toe, math.hypot(noise_sigma_mm, 0.15 * offset_mm, onset_sigma_mm)
