"""Tracing of a bead in a height map: its centerline, cross-section and unwelded lengths."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from weldsight.array_types import Floats, Mask
from weldsight.inspection.stereo.bead_detection import (
    CORNER_ROUNDING_MM,
    MIN_BEAD_HEIGHT_MM,
    find_bead,
)
from weldsight.numerics.runs import find_runs
from weldsight.numerics.statistics import MAD_TO_SIGMA

# Tuned values are empirical unless a comment gives their origin.
_SEED_TOLERANCE_MM = 3  # The maximum lateral distance from the seed row to the crest.
_CREST_OFFSETS_MM = np.array([[-2], [2]])  # At these lateral offsets, a crest must be lower.
_TURN_PENALTY = 0.02  # Per lateral step, in median ridge heights.
_SMOOTHING_MM = 10  # Along the centerline. The error on a 50 mm radius is about 1 mm.
MIN_FILLET_FOLD_DEG = 35  # Between a distorted butt joint's 20 and an obtuse fillet's 55.
# Of the bead's median height. Set on simulated sound and interrupted welds.
MAX_UNWELDED_HEIGHT_RATIO = 0.25
# The longest false break that matching errors cause, per unit of sigma in that ratio. Set on sound
# simulated beads at 0.08 to 0.17 mm per pixel.
_FALSE_BREAK_MM_PER_SIGMA = 22
_MIN_BREAK_RANGE_MM = (2, 8)  # Bounds the minimum length of a reported break.
MIN_TRACKED_HEIGHT_RATIO = 0.5  # Of the seed's ridge height.
_TOE_HEIGHT_RATIO = 0.2  # Of the height at the centerline. It defines the bead's width.
# The bead's inclination to the map. Set on simulated pipes whose silhouette is in view; the matcher
# fails before the silhouette itself.
MIN_SILHOUETTE_DEG = 30
_MIN_ARC_POINT_COUNT = 20


@dataclass(frozen=True, eq=False)
class BeadTrace:
    """A joint's centerline across a height map, at N points, and its median cross-section."""

    points_mm: Floats  # (N, 2) x and y from the map's corner; extrapolated beyond the bead.
    is_welded: Mask  # (N,)
    is_unwelded: Mask  # (N,) Both plates were measured, with no bead between them.
    is_in_view: Mask  # (N,) False past a pipe's silhouette, where the frame shows the background.
    half_width_mm: float
    fold_deg: float  # The angle between the plates: 0 if flat, positive for an inside corner.
    step_mm: float  # The height difference between the plates, at the centerline.
    is_faint: bool  # As in `BeadCandidate`.


def trace_bead(heights_mm: Floats, cell_mm: float) -> BeadTrace | None:
    """Return the most prominent bead of an (H, W) height map, or None if it has none."""
    if (candidate := find_bead(heights_mm, cell_mm)) is None:
        return None
    rotated_mm, map_from_rotated, seeds, (near, far), is_faint = candidate
    seed_sections_mm = _sample_sections(rotated_mm, seeds, far)
    # A bead is a ridge between its toes. In a fillet, the corner's valley is more distinct.
    is_corner = _measure_section(seed_sections_mm, near)[1] > MIN_FILLET_FOLD_DEG
    radius_mm = far if is_corner else near + 1
    above_mm, below_mm = (np.roll(rotated_mm, sign * radius_mm, 0) for sign in (-1, 1))
    ridges_mm = rotated_mm - (above_mm + below_mm) / 2
    if is_corner:  # Average across the bead, or each toe would be a separate valley.
        kernel = np.full(2 * near + 1, 1 / (2 * near + 1))
        valleys_mm = cv2.sepFilter2D(rotated_mm, -1, np.ones(1), kernel)
        ridges_mm = (above_mm + below_mm) / 2 - valleys_mm
    points, is_tracked = _trace_ridge(ridges_mm, seeds)
    sections_mm = _sample_sections(rotated_mm, points, far)
    # The seeds' sections have both plates in view, which those on the path may not.
    has_plates = np.isfinite(sections_mm[:, far + np.array([-far, -near, 0, near, far])]).all(1)
    is_typical = is_tracked & has_plates
    typical_sections_mm = sections_mm[is_typical] if is_typical.any() else seed_sections_mm
    half_width_mm, fold_deg, step_mm = _measure_section(typical_sections_mm, near)
    ratios = _compute_height_ratios(sections_mm, is_tracked, half_width_mm, fold_deg)
    return BeadTrace(
        points_mm=points @ map_from_rotated[:, :2].T + map_from_rotated[:, 2],
        is_welded=ratios > MAX_UNWELDED_HEIGHT_RATIO,
        is_unwelded=_find_unwelded(ratios, is_tracked),
        is_in_view=_find_in_view(sections_mm[:, far], is_tracked, half_width_mm),
        half_width_mm=half_width_mm,
        fold_deg=fold_deg,
        step_mm=step_mm,
        is_faint=is_faint,
    )


def _trace_ridge(ridges_mm: Floats, seeds: NDArray[np.intp]) -> tuple[Floats, Mask]:
    """Return a smooth path of (W, 2) columns and rows, and where it lies on a measured ridge.

    It is the highest-scoring path through the central seed, and is straight between ridges.
    """
    seed_mm = max(
        _compute_finite_median(ridges_mm[seeds[:, 1], seeds[:, 0]], 0), MIN_BEAD_HEIGHT_MM / 2
    )
    ratios = np.nan_to_num(ridges_mm / seed_mm).clip(0, 2).T
    start_column, start_row = seeds[len(seeds) // 2]
    ratios[start_column, abs(np.arange(ratios.shape[1]) - start_row) > _SEED_TOLERANCE_MM] = -np.inf
    totals = np.pad(ratios, ((0, 0), (1, 1)), constant_values=-np.inf)
    for previous, current in pairwise(totals):
        turning = np.maximum(previous[:-2], previous[2:]) - _TURN_PENALTY
        current[1:-1] += np.maximum(previous[1:-1], turning)
    path = [int(totals[-1].argmax())]
    for current in totals[-2::-1]:
        candidates = current[path[-1] - 1 : path[-1] + 2] - (_TURN_PENALTY, 0, _TURN_PENALTY)
        path.append(path[-1] - 1 + int(candidates.argmax()))
    rows, columns = np.array(path[::-1]) - 1, np.arange(len(path))
    is_tracked = ratios[columns, rows] > MIN_TRACKED_HEIGHT_RATIO
    # Require a local maximum: beside a hole or the map's edge, the crest may be unmeasured.
    neighbors = (rows + _CREST_OFFSETS_MM).clip(0, len(ridges_mm) - 1)
    is_tracked &= (ridges_mm[neighbors, columns] < ridges_mm[rows, columns]).all(0)
    is_tracked[start_column] = True
    # Local linear regression. Its weights' long tails extrapolate from the nearest tracked part.
    offsets = columns[is_tracked] - columns[:, None]
    weights = (1 + (offsets / _SMOOTHING_MM) ** 2) ** -2
    weights /= weights.sum(1, keepdims=True)
    mean_offsets = (weights * offsets).sum(1)
    deviations = offsets - mean_offsets[:, None]
    slopes = (weights * deviations) @ rows[is_tracked] / (1 + (weights * deviations**2).sum(1))
    smooth_rows = weights @ rows[is_tracked] - slopes * mean_offsets
    return np.column_stack([columns, smooth_rows]), is_tracked


def _find_in_view(heights_mm: Floats, is_tracked: Mask, half_width_mm: float) -> Mask:
    """Return False where the bead has curved away from the camera, past its measured heights.

    The inclination is fitted to the whole arc, so a degraded end's errors barely change it.
    """
    indices, is_measured = np.arange(len(heights_mm)), np.isfinite(heights_mm)
    if np.count_nonzero(is_fitted := is_tracked & is_measured) < _MIN_ARC_POINT_COUNT:
        return np.ones(len(heights_mm), bool)
    # A circle, in a form that includes straight lines: z = a (x² + z²) + b x + c.
    x, z = indices[is_fitted], heights_mm[is_fitted] - heights_mm[is_fitted].mean()
    a, b, c = np.linalg.lstsq(np.column_stack([x**2 + z**2, x, np.ones(len(x))]), z)[0]
    min_gradient = math.sin(math.radians(MIN_SILHOUETTE_DEG)) * math.sqrt(abs(1 + b**2 - 4 * a * c))
    first, last = indices[is_measured][[0, -1]]
    # The bead's mask extends half a width past its centerline.
    before, after = indices - half_width_mm, indices + half_width_mm
    is_before = (before < first) & (2 * a * before + b > min_gradient)
    is_after = (after > last) & (2 * a * after + b < -min_gradient)
    return np.asarray(~(is_before | is_after))


def _sample_sections(heights_mm: Floats, points: NDArray[np.number], radius_mm: int) -> Floats:
    """Return (N, 2 * `radius_mm` + 1) heights across the rows, at (N, 2) columns and rows."""
    columns = points[:, :1].astype(int)
    rows = (points[:, 1:] + np.arange(-radius_mm, radius_mm + 1)).clip(0, len(heights_mm) - 1)
    lower_mm, upper_mm = (
        heights_mm[round_rows(rows).astype(int), columns] for round_rows in (np.floor, np.ceil)
    )
    return np.asarray(lower_mm + rows % 1 * (upper_mm - lower_mm), float)


def _measure_section(sections_mm: Floats, near_mm: int) -> tuple[float, float, float]:
    """Return the median section's half width, fold and step. Its plates start at `near_mm`."""
    center = sections_mm.shape[1] // 2
    offsets_mm = np.arange(-center, center + 1)
    section_mm = np.ma.median(np.ma.masked_invalid(sections_mm - sections_mm[:, [center]]), axis=0)
    plates = [
        np.ma.polyfit(offsets_mm[side], section_mm[side], 1)
        for side in (offsets_mm <= -near_mm, offsets_mm >= near_mm)
    ]
    (first_slope, first_mm), (second_slope, second_mm) = plates
    excess_mm = section_mm - np.max([np.polyval(plate, offsets_mm) for plate in plates], axis=0)
    width_mm = np.ma.sum(excess_mm > _TOE_HEIGHT_RATIO * excess_mm[center])
    fold_deg = math.degrees(math.atan(second_slope) - math.atan(first_slope))
    return float(width_mm / 2), fold_deg, float(abs(second_mm - first_mm))


def _find_unwelded(ratios: Floats, is_tracked: Mask) -> Mask:
    """Return the runs of low height `ratios` that are too long to be the matcher's errors."""
    deviations = abs(ratios[is_tracked] - _compute_finite_median(ratios[is_tracked], 1))
    sigma = MAD_TO_SIGMA * _compute_finite_median(deviations, 0)
    min_length_mm = math.ceil(np.clip(_FALSE_BREAK_MM_PER_SIGMA * sigma, *_MIN_BREAK_RANGE_MM))
    is_unwelded = ratios <= MAX_UNWELDED_HEIGHT_RATIO
    for first, last in zip(*find_runs(is_unwelded), strict=True):
        is_unwelded[first : last + 1] = last + 1 - first >= min_length_mm
    return is_unwelded


def _compute_finite_median(values: Floats, default: float) -> float:
    """Return the median of the finite `values`, or `default` if there are none."""
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else default


def _compute_height_ratios(
    sections_mm: Floats, is_tracked: Mask, half_width_mm: float, fold_deg: float
) -> Floats:
    """Return each section's height over its toes: 0 on a bare joint and 1 on the typical bead."""
    center = sections_mm.shape[1] // 2
    toe_mm = min(math.ceil(half_width_mm) + 1, center)
    crowns_mm = sections_mm[:, center] - sections_mm[:, [center - toe_mm, center + toe_mm]].mean(1)
    slope = math.tan(math.radians(fold_deg) / 2)
    bare_mm = 2 * CORNER_ROUNDING_MM * max(slope, 0) - toe_mm * slope
    typical_mm = _compute_finite_median(crowns_mm[is_tracked] - bare_mm, 0)
    return np.asarray((crowns_mm - bare_mm) / max(typical_mm, MIN_BEAD_HEIGHT_MM))
