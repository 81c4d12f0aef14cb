"""Classification of the region between two plates as a bead, bare plate or an open joint."""

import numpy as np

from weldsight.array_types import ComplexPoints, Floats, Mask
from weldsight.inspection.laser.base_metal import PlateFit, PlateRegion, find_points_off_plates
from weldsight.inspection.laser.profile_points import (
    MIN_BEAD_WIDTH_MM,
    ProfilePoints,
    compute_moving_average,
)
from weldsight.inspection.laser.result import ProfileState, WeldType
from weldsight.inspection.laser.weld_face import ToeLine
from weldsight.numerics.runs import find_runs

MAX_DEPRESSION_MM = 2.5  # Deeper than any underfill or undercut that a quality level allows.
# The other thresholds are empirical.
MIN_DISCONTINUITY_SLOPE = 1.5
ADJACENT_JOINT_DISTANCE_MM = 20  # From a toe.
MIN_ADJACENT_JOINT_RELIEF_MM = 0.4
MIN_BEAD_RELIEF_MM = 0.15  # A flatter bead is indistinguishable from the plates.
MIN_FILLET_HEIGHT_TO_WIDTH_RATIO = 0.1  # Above both plates.
MAX_DEPTH_TO_WIDTH_RATIO = 0.35  # Of a butt weld. A deeper one is an open groove.
MIN_OPEN_DEPTH_MM = 1  # Of a flat joint with a gap in the stripe.
MAX_PLATE_IN_FACE_MM = 2  # The longest interval of the face that may lie on a plate's surface.


def classify_face(
    profile: ProfilePoints,
    face: slice,
    line: ToeLine,
    plate_heights_mm: tuple[Floats, Floats],
    weld_type: WeldType,
    tolerance_mm: float,
) -> ProfileState:
    """Classify the points between the toes, which `face` selects.

    `plate_heights_mm` has their heights above the left and the right plate's surface.
    `tolerance_mm` is the smallest significant height.
    """
    points, width_mm = line.map_to_local(profile.smoothed[face]), line.width_mm
    above_both_mm, above_either_mm = np.minimum(*plate_heights_mm), np.maximum(*plate_heights_mm)
    min_relief_mm = max(MIN_BEAD_RELIEF_MM, tolerance_mm)
    max_step_mm = profile.steps_mm[face].max()
    if weld_type == "fillet":
        min_height_mm = max(3 * min_relief_mm, MIN_FILLET_HEIGHT_TO_WIDTH_RATIO * width_mm)
        if above_both_mm.max() < min_height_mm:
            return "open" if max_step_mm < MIN_BEAD_WIDTH_MM else "unseen"
    else:
        depth_mm = -np.maximum(line.compute_heights_above_lower_toe(points), above_both_mm).min()
        height_mm = np.minimum(points.imag, above_either_mm).max()
        if _is_open_groove(depth_mm, width_mm):
            return "open"
        has_gap = max_step_mm > 0.5 + 3 * profile.spacing_mm
        if height_mm < min_relief_mm and has_gap:
            return "open" if depth_mm > MIN_OPEN_DEPTH_MM else "unseen"
        if max(depth_mm, height_mm) < min_relief_mm:
            return "bare"
    if max_step_mm > width_mm / 2 or _find_discontinuities(profile.raw[face]).any():
        return "unseen"
    # Plate inside the face means that a toe is misplaced.
    above_nearer_plate_mm = np.where(points.real < 0, *plate_heights_mm)
    is_on_plate = (np.abs(above_nearer_plate_mm) < tolerance_mm).astype(np.float32)
    fractions = compute_moving_average(is_on_plate, profile.count_points(MAX_PLATE_IN_FACE_MM))
    return "unseen" if fractions.max() > 0.99 else "bead"


def classify_unwelded_joint(
    left: PlateRegion, right: PlateRegion, plates: tuple[PlateFit, PlateFit]
) -> ProfileState:
    """Classify a profile in which the joint network sees no weld.

    It may have missed one, so the plates, spatter and a groove must explain the whole profile.
    """
    profile, last_index, has_groove = left.profile, len(left.profile.raw) - 1, False
    for first, last in zip(*find_runs(find_points_off_plates(left, right)), strict=True):
        points = profile.smoothed[max(first - 1, 0) : last + 2]
        width_mm = float(np.ptp(points.real))
        if width_mm < MIN_BEAD_WIDTH_MM:
            continue
        heights_mm = np.maximum(
            plates[0].circle.compute_heights(points),
            plates[1].circle.compute_heights(-points.conj()),
        )
        if first == 0 or last == last_index or not _is_open_groove(-heights_mm.min(), width_mm):
            return "unseen"
        has_groove = True
    if has_groove:
        return "open"
    if profile.steps_mm.max() > MIN_BEAD_WIDTH_MM:  # The gap in the stripe could hide a bead.
        return "unseen"
    start, stop = sorted((left.edge_index, last_index - right.edge_index))
    max_step_mm = profile.steps_mm[max(start - 5, 0) : stop + 5].max()
    return "open" if max_step_mm > 0.3 + 4 * profile.spacing_mm else "bare"


def has_adjacent_joint(region: PlateRegion, plate: PlateFit) -> bool:
    """Return whether a step or a groove interrupts the plate, so the bead may be off its joint.

    What lies beyond a discontinuity is the table or a clamp, and does not count.
    """
    profile, outward = region.profile, slice(region.edge_index, None, -1)
    count = profile.count_points(ADJACENT_JOINT_DISTANCE_MM)
    is_off_surface = ~region.is_on_surface[outward][:count]
    if np.count_nonzero(is_off_surface) <= profile.count_points(MIN_BEAD_WIDTH_MM):
        return False
    points = profile.raw[outward][:count][::-1]
    discontinuities = np.flatnonzero(_find_discontinuities(points))
    points = points[discontinuities.max(initial=-1) + 1 :].copy()
    is_off_plate = np.abs(plate.circle.compute_heights(points)) > MIN_ADJACENT_JOINT_RELIEF_MM
    firsts, lasts = find_runs(is_off_plate)
    return bool((points.real[lasts] - points.real[firsts] > MIN_BEAD_WIDTH_MM).any())


def _find_discontinuities(points: ComplexPoints) -> Mask:
    """Return which of the N - 1 steps between `points` are too high and steep for a weld."""
    steps = points[1:] - points[:-1]
    return np.abs(steps.imag) > np.maximum(MIN_DISCONTINUITY_SLOPE * steps.real, MAX_DEPRESSION_MM)


def _is_open_groove(depth_mm: float, width_mm: float) -> bool:
    return depth_mm > min(MAX_DEPTH_TO_WIDTH_RATIO * width_mm, MAX_DEPRESSION_MM)
