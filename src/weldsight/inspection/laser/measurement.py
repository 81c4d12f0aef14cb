"""Measurement of one cross-section of a finished weld, in the dimensions of ISO 5817.

The right plate is processed in a mirrored profile, so that the same code serves both sides.
"""

import cmath
import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.inspection.findings import Measurement
from weldsight.inspection.laser.base_metal import PlateFit, PlateRegion
from weldsight.inspection.laser.classification import (
    MAX_DEPRESSION_MM,
    classify_face,
    classify_unwelded_joint,
    has_adjacent_joint,
)
from weldsight.inspection.laser.joint_location import JointLocation, iter_joint_locations
from weldsight.inspection.laser.profile_points import (
    MAX_SPACING_MM,
    MIN_BEAD_WIDTH_MM,
    MIN_SPACING_MM,
    ProfilePoints,
)
from weldsight.inspection.laser.result import Dimension, ProfileState, WeldType
from weldsight.inspection.laser.toes import WeldToe, find_toe
from weldsight.inspection.laser.weld_face import ToeLine, measure_face

WeldTypeChoice = WeldType | Literal["auto"]

# Limits on the input.
MIN_POINT_COUNT = 60
MAX_POINT_COUNT = 20_000
MAX_COORDINATE_MM = 1e5

# The other thresholds are empirical.
PLATE_ANGLE_RANGES_DEG: dict[WeldType, tuple[float, float]] = {  # Between the plates' normals.
    "butt": (-20, 20),
    "fillet": (55, 125),
}
MIN_CURVATURE_PER_MM = 1 / 2000  # A flatter plate is treated as flat.
MAX_CURVATURE_DIFFERENCE_PER_MM = 0.008  # Between a butt weld's plates, beyond their noise.
CURVATURE_SIGNIFICANCE_SIGMAS = 4
MIN_FACE_POINT_COUNT = 8
MAX_WIDTH_SIGMA_MM = 1  # A less certain width is not reported.
MAX_TOE_LINE_SIGMA_MM = 0.3  # Likewise for the height and the convexity.


@dataclass(frozen=True, eq=False)
class ProfileMeasurement:
    """One profile's state and dimensions. `sizes` omits what is occluded or does not apply."""

    state: ProfileState
    joint: WeldType | None = None
    sizes: dict[Dimension, Measurement] = field(default_factory=dict)
    lower_bounds_mm: dict[Dimension, float] = field(default_factory=dict)  # As in `BeadScan`.
    toe_line: ToeLine | None = None
    center_mm: complex | None = None  # On the bead, midway between its toes.


def check_weld_type(joint: WeldTypeChoice) -> None:
    """Raise `WeldsightError` if `joint` is not a weld type or "auto"."""
    if joint not in ("auto", *PLATE_ANGLE_RANGES_DEG):
        raise WeldsightError(f"joint must be one of auto, butt, fillet, got {joint!r}.")


def measure_profile(points_mm: Floats, joint: WeldTypeChoice = "auto") -> ProfileMeasurement:
    """Measure the weld in (N, 2) points: across the weld, and upward toward the sensor.

    The points are ordered along the stripe, in either direction. NaN points are ignored.
    """
    check_weld_type(joint)
    points_mm = np.ascontiguousarray(points_mm, np.float64)
    if points_mm.shape[1:] != (2,):
        raise WeldsightError(f"points_mm must have the shape (N, 2), got {points_mm.shape}.")
    if len(points_mm) > MAX_POINT_COUNT:
        raise WeldsightError(
            f"points_mm must have at most {MAX_POINT_COUNT} points, got {len(points_mm)}."
        )
    points = points_mm.view(np.complex128).ravel()
    points = points[np.abs(points) < MAX_COORDINATE_MM]  # Also drops NaN.
    if len(points) < MIN_POINT_COUNT:
        return ProfileMeasurement("unseen")
    if points[0].real > points[-1].real:
        points = points[::-1].copy()
    profile = ProfilePoints.from_raw(points)
    if not MIN_SPACING_MM < profile.spacing_mm < MAX_SPACING_MM:
        return ProfileMeasurement("unseen")
    measurement = ProfileMeasurement("unseen")
    for location in iter_joint_locations(profile):
        measurement = _measure_joint(location, joint)
        if measurement.state != "unseen":
            break
    return measurement


def _measure_joint(location: JointLocation, joint: WeldTypeChoice) -> ProfileMeasurement:
    """Fit both plates, determine the weld type, and measure the weld if there is one."""
    left, right, hypothesis = location
    profile, last_index = left.profile, len(left.profile.raw) - 1
    left_edge, right_edge = left.edge_index, last_index - right.edge_index
    center = complex(profile.smoothed[left_edge] + profile.smoothed[right_edge]) / 2
    left_curvature, right_curvature = left.estimate_curvature(), right.estimate_curvature()
    plates = (
        left.fit_surface(*_threshold_curvature(*left_curvature)),
        right.fit_surface(*_threshold_curvature(*right_curvature)),
    )
    weld_type = _classify_weld_type(plates, center)
    if weld_type is None or joint not in (weld_type, "auto"):
        return ProfileMeasurement("unseen")
    curvature = 0.0
    if weld_type == "butt":  # Both plates are flat, or belong to the same pipe.
        common_curvature = _combine_curvatures(*left_curvature, *right_curvature)
        if common_curvature is None:
            return ProfileMeasurement("unseen")  # One "plate" is probably the bead.
        curvature, sigma = common_curvature
        plates = left.fit_surface(curvature, sigma), right.fit_surface(curvature, sigma)

    distance_mm = abs(profile.smoothed[right_edge] - profile.smoothed[left_edge])
    has_face = right_edge - left_edge >= MIN_FACE_POINT_COUNT and distance_mm >= MIN_BEAD_WIDTH_MM
    if hypothesis != "unwelded" and has_face:
        measurement = _measure_weld(left, right, plates, weld_type, curvature)
        if hypothesis == "missed_weld":
            # Without a width, the profile counts as not measured. Its other sizes can still reject.
            measurement.sizes.pop("width", None)
            return measurement if measurement.state == "bead" else ProfileMeasurement("unseen")
        if measurement.state != "bare":
            return measurement
    return ProfileMeasurement(classify_unwelded_joint(left, right, plates), weld_type)


def _classify_weld_type(plates: tuple[PlateFit, PlateFit], center: complex) -> WeldType | None:
    """Return the weld type that matches the angle between the plates at `center`, if any."""
    _, left_normal = plates[0].circle.project_point(center)
    _, right_normal = plates[1].circle.project_point(_mirror_point(center))
    angle_deg = math.degrees(cmath.phase(_mirror_point(right_normal) / left_normal))
    for weld_type, (min_deg, max_deg) in PLATE_ANGLE_RANGES_DEG.items():
        if min_deg < angle_deg < max_deg:
            return weld_type
    return None


def _measure_weld(
    left: PlateRegion,
    right: PlateRegion,
    plates: tuple[PlateFit, PlateFit],
    weld_type: WeldType,
    curvature: float,
) -> ProfileMeasurement:
    """Locate the toes and classify the face between them, and measure it if it is a bead."""
    profile, last_index = left.profile, len(left.profile.raw) - 1
    left_plate, right_plate = plates
    left_toe = _locate_toe(left, left_plate, last_index - right.edge_index)
    right_toe = _locate_toe(right, right_plate, last_index - left.edge_index)
    for toe in (left_toe, right_toe):
        depth_mm = toe.undercut.mm if toe.undercut else toe.undercut_lower_bound_mm
        if depth_mm > MAX_DEPRESSION_MM:
            return ProfileMeasurement("open", weld_type)

    line = ToeLine(left_toe.point, _mirror_point(right_toe.point), curvature)
    center = (line.left + line.right) / 2
    if weld_type == "butt":  # Extrapolate both plates to the weld's center.
        left_point, _ = left_plate.circle.project_point(center)
        right_point, _ = right_plate.circle.project_point(_mirror_point(center))
        offset = _mirror_point(right_point) - left_point
        line = line._replace(misalignment_mm=math.copysign(abs(offset), offset.imag))

    face = slice(left_toe.face_start_index, last_index - right_toe.face_start_index + 1)
    face_points = profile.smoothed[face]
    if len(face_points) < MIN_FACE_POINT_COUNT or line.width_mm < MIN_BEAD_WIDTH_MM:
        return ProfileMeasurement("unseen", weld_type)
    plate_heights_mm = (
        left_plate.circle.compute_heights(face_points),
        right_plate.circle.compute_heights(-face_points.conj()),
    )
    tolerance_mm = max(left_plate.tolerance_mm, right_plate.tolerance_mm)
    state = classify_face(profile, face, line, plate_heights_mm, weld_type, tolerance_mm)
    if state != "bead":
        return ProfileMeasurement(state, weld_type)
    if has_adjacent_joint(left, left_plate) or has_adjacent_joint(right, right_plate):
        return ProfileMeasurement("unseen", weld_type)

    center_index = int(np.abs(((face_points - center) / (line.right - line.left)).real).argmin())
    return ProfileMeasurement(
        state="bead",
        joint=weld_type,
        sizes=_measure_dimensions(profile, face, line, plates, (left_toe, right_toe), weld_type),
        lower_bounds_mm={
            "undercut_left": left_toe.undercut_lower_bound_mm,
            "undercut_right": right_toe.undercut_lower_bound_mm,
        },
        toe_line=line,
        center_mm=complex(face_points[center_index]),
    )


def _measure_dimensions(
    profile: ProfilePoints,
    face: slice,
    line: ToeLine,
    plates: tuple[PlateFit, PlateFit],
    toes: tuple[WeldToe, WeldToe],
    weld_type: WeldType,
) -> dict[Dimension, Measurement]:
    """Return the dimensions of a bead that are visible and sufficiently certain."""
    (left_plate, right_plate), (left_toe, right_toe) = plates, toes
    noise_mm = math.hypot(left_plate.noise_mm, right_plate.noise_mm) / math.sqrt(2)
    width_sigma_mm = math.hypot(left_toe.sigma_mm, right_toe.sigma_mm)
    surface_sigma_mm = math.hypot(
        left_plate.compute_sigma_mm(left_toe.point), right_plate.compute_sigma_mm(right_toe.point)
    )
    # An error along a plate moves the toe line, unless the two are parallel.
    coupling = 0.35 if weld_type == "fillet" else abs(line.misalignment_mm) / line.width_mm / 2
    line_sigma_mm = math.hypot(surface_sigma_mm / 2, coupling * width_sigma_mm)
    height, underfill = measure_face(profile, face, line, noise_mm, line_sigma_mm)

    sizes: dict[Dimension, Measurement | None] = {}
    if width_sigma_mm < MAX_WIDTH_SIGMA_MM:
        sizes["width"] = Measurement(line.width_mm, width_sigma_mm)
    if line_sigma_mm < MAX_TOE_LINE_SIGMA_MM:
        sizes["height" if weld_type == "butt" else "convexity"] = height
    sizes["undercut_left"], sizes["undercut_right"] = left_toe.undercut, right_toe.undercut
    if weld_type == "butt":
        center = (line.left + line.right) / 2
        left_sigma_mm = left_plate.compute_sigma_mm(center)
        right_sigma_mm = right_plate.compute_sigma_mm(_mirror_point(center))
        sigma_mm = math.hypot(left_sigma_mm, right_sigma_mm, 0.003)
        sizes["underfill"] = underfill
        sizes["misalignment"] = Measurement(abs(line.misalignment_mm), sigma_mm)
    return {dimension: size for dimension, size in sizes.items() if size is not None}


def _locate_toe(region: PlateRegion, plate: PlateFit, opposite_edge_index: int) -> WeldToe:
    edges = region.profile.smoothed[[region.edge_index, opposite_edge_index]]
    drop_mm = -min(plate.circle.compute_heights(edges)[1], 0)
    return find_toe(region, plate, opposite_edge_index, drop_mm / abs(edges[1] - edges[0]))


def _combine_curvatures(
    left: float, left_sigma: float, right: float, right_sigma: float
) -> tuple[float, float] | None:
    """Return the inverse-variance mean of two curvatures and its sigma; None if they disagree."""
    noise = CURVATURE_SIGNIFICANCE_SIGMAS * math.hypot(left_sigma, right_sigma)
    if abs(left - right) > MAX_CURVATURE_DIFFERENCE_PER_MM + noise:
        return None
    sigma = (left_sigma**-2 + right_sigma**-2) ** -0.5
    return _threshold_curvature((left / left_sigma**2 + right / right_sigma**2) * sigma**2, sigma)


def _threshold_curvature(curvature: float, sigma: float) -> tuple[float, float]:
    """Return the curvature and its sigma if it is significant, and otherwise zeros."""
    if abs(curvature) > max(CURVATURE_SIGNIFICANCE_SIGMAS * sigma, MIN_CURVATURE_PER_MM):
        return curvature, sigma
    return 0.0, 0.0


def _mirror_point(point: complex) -> complex:
    return -point.conjugate()
