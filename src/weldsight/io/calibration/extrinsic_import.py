"""Import of a laser plane or a hand-eye matrix from another tool's file."""

import re
from typing import Literal

import numpy as np

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.geometry.plane import LaserPlane
from weldsight.geometry.transforms import build_transform, compute_nearest_rotation, is_rigid
from weldsight.io.calibration.entries import CalibrationEntry, CalibrationFile

LengthUnit = Literal["mm", "cm", "m", "in"]
PlaneForm = Literal["z=ax+by+c", "ax+by+cz=1", "ax+by+cz+d=0", "ax+by+cz=d"]
TransformDirection = Literal["tool-from-camera", "camera-from-tool"]

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
# From the camera to the laser plane or the tool. The ratio is under 1000, so that no length is
# plausible both in millimeters and in meters.
MIN_DISTANCE_MM = 3.0
MAX_DISTANCE_MM = 2500.0
_PLANE_FORMS: dict[int, tuple[PlaneForm, ...]] = {
    3: ("z=ax+by+c", "ax+by+cz=1"),
    4: ("ax+by+cz+d=0", "ax+by+cz=d"),
}
_PLANE_NAME = re.compile("plane|laser|light", re.IGNORECASE)
_TOOL = "(?:tool|gripper|flange|tcp)"
# OpenCV's calibrateHandEye returns cam2gripper.
_DIRECTION_PATTERNS: dict[TransformDirection, str] = {
    "tool-from-camera": f"{_TOOL}fromcam|cam(?:era)?(?:2|to){_TOOL}",
    "camera-from-tool": f"cam(?:era)?from{_TOOL}|{_TOOL}(?:2|to)cam",
}


def find_plane_entries(file: CalibrationFile) -> list[CalibrationEntry]:
    """Return the vectors of 3 or 4 coefficients, also those split over scalars or `normal`."""
    vectors = [entry for entry in file.entries if entry.has_size(3, 4) and not entry.is_matrix]
    for normal in [entry for entry in vectors if entry.name in ("normal", "n")]:
        offset = file.find_by_name("distancemm", "distance", "d", "offset", near=normal)
        if len(normal.elements) == 3 and offset and offset.has_size(1):
            key = f"{normal.key}, {offset.name}"
            return [CalibrationEntry(key, normal.elements + offset.elements, is_matrix=False)]
    for first in (entry for entry in file.entries if entry.name == "a"):
        scalars = [entry for name in "abcd" if (entry := file.find_by_name(name, near=first))]
        if len(scalars) > 2 and all(entry.has_size(1) for entry in scalars):
            key = ", ".join(entry.key for entry in scalars)
            coefficients = [entry.elements[0] for entry in scalars]
            vectors.append(CalibrationEntry(key, coefficients, is_matrix=False))
    named = [entry for entry in vectors if _PLANE_NAME.search(entry.key)]
    return vectors if file.preferred_keys else named or vectors


def is_plane_file(file: CalibrationFile) -> bool:
    """Return whether a plane candidate's key, or the file's name, identifies it as a plane."""
    return any(_PLANE_NAME.search(file.path.name + entry.key) for entry in find_plane_entries(file))


def extract_laser_plane(
    file: CalibrationFile, camera: Camera, form: PlaneForm | None, unit: LengthUnit | None
) -> tuple[LaserPlane, list[str]]:
    """Return the plane, and notes on how it was read. Without `form`, exactly one must fit."""
    if (entry := file.select_entry(find_plane_entries(file), "plane")) is None:
        raise WeldsightError(
            f"{file.path}: no entry holds the 3 or 4 coefficients of a plane. Check --part."
        )
    forms = _PLANE_FORMS[len(entry.elements)]
    if form and form not in forms:
        raise WeldsightError(
            f"{file.path}: `{entry.key:.40}` has {len(entry.elements)} coefficients, which does "
            f"not match --plane-form {form}. Use {' or '.join(forms)}."
        )
    if form:
        forms = (form,)
    planes = {candidate: _normalize_plane(entry.values, candidate) for candidate in forms}
    mm_per_unit = MM_PER_UNIT[unit or "mm"]
    rays = camera.unproject_points(camera.build_grid_px())
    plausible = [
        candidate
        for candidate, (normal, distance) in planes.items()
        if _is_plausible_distance(distance * mm_per_unit) and (rays @ normal > 0).any()
    ]
    if len(plausible) != 1:
        interpretations = "; ".join(
            f"as {candidate}, it lies {distance:.4g} {unit or 'mm'} from the camera"
            + ("" if (rays @ normal > 0).any() else " and out of its view")
            for candidate, (normal, distance) in planes.items()
        )
        remedy = (
            "Choose one with --plane-form."
            if plausible
            else f"Expected {MIN_DISTANCE_MM:g} to {MAX_DISTANCE_MM:g} mm and in view. "
            "Check --unit (m for meters) and --plane-form."
        )
        raise WeldsightError(
            f"{file.path}: `{entry.key:.40}` does not determine a laser plane: "
            f"{interpretations}. {remedy}"
        )
    normal, distance = planes[plausible[0]]
    plane = LaserPlane(normal=normal.tolist(), distance_mm=distance * mm_per_unit)
    note = (
        f"Read `{entry.key:.40}` as {plausible[0]} in the camera's frame, {_describe_unit(unit)}."
    )
    return plane, [note]


def _normalize_plane(coefficients: Floats, form: PlaneForm) -> tuple[Floats, float]:
    """Return the unit normal and the nonnegative distance for normal . point = distance."""
    a, b, c, *rest = coefficients.tolist()
    if form == "z=ax+by+c":
        normal, distance = np.array([-a, -b, 1]), c
    elif form == "ax+by+cz=1":
        normal, distance = np.array([a, b, c]), 1
    else:
        normal, distance = np.array([a, b, c]), rest[0] if form == "ax+by+cz=d" else -rest[0]
    if not normal.any():
        return normal, np.inf
    scale = np.copysign(np.hypot.reduce(normal), distance)
    return normal / scale, float(distance / scale)


def find_transform_entries(file: CalibrationFile) -> list[CalibrationEntry]:
    """Return rigid transforms as 4 x 4 entries: from 4 x 4, 3 x 4, or a rotation and a vector."""
    transforms = {}
    for entry in file.entries:
        if entry.has_size(16):
            matrix = entry.values.reshape(4, 4)
            transforms[entry.key] = matrix.T if matrix[3, :3].any() else matrix
        elif entry.has_size(12):
            transforms[entry.key] = np.vstack([entry.values.reshape(3, 4), (0, 0, 0, 1)])
    rotations = [entry for entry in file.entries if entry.has_size(9)]
    rotations = [
        entry for entry in rotations if is_rigid(_build_entry_transform(entry, np.zeros(3)))
    ]
    translations = [entry for entry in file.entries if entry.has_size(3)]
    if not transforms and len(rotations) == len(translations) == 1:
        key = f"{rotations[0].key}, {translations[0].key}"
        transforms[key] = _build_entry_transform(rotations[0], translations[0].values)
    return [
        CalibrationEntry(key, matrix.ravel().tolist(), is_matrix=True)
        for key, matrix in transforms.items()
        if is_rigid(matrix)
    ]


def extract_tool_from_camera(
    file: CalibrationFile, direction: TransformDirection | None, unit: LengthUnit | None
) -> tuple[Floats, list[str]]:
    """Return tool_from_camera in millimeters, and notes on how it was read."""
    if (entry := file.select_entry(find_transform_entries(file), "rigid transform")) is None:
        raise WeldsightError(
            f"{file.path}: no entry is a rigid transform: a 4 x 4 or 3 x 4 matrix, or one rotation "
            "matrix with one translation. Write rotations with at least three decimals."
        )
    matrix = entry.values.reshape(4, 4)
    rotation = compute_nearest_rotation(matrix[:3, :3])  # The file's values may be rounded.
    transform = build_transform(rotation, matrix[:3, 3] * MM_PER_UNIT[unit or "mm"])
    distance_mm = float(np.linalg.norm(transform[:3, 3]))
    if not _is_plausible_distance(distance_mm):
        raise WeldsightError(
            f"{file.path}: `{entry.key:.40}` puts the camera {distance_mm:.4g} mm from the tool; "
            f"expected {MIN_DISTANCE_MM:g} to {MAX_DISTANCE_MM:g}. Check --unit (m for meters)."
        )
    inverse = build_transform(transform[:3, :3].T, -transform[:3, 3] @ transform[:3, :3])
    direction = direction or _infer_direction(entry.name)
    if direction is None:
        raise WeldsightError(
            f"{file.path}: `{entry.key:.40}` does not state its direction. Add --direction "
            f"tool-from-camera (OpenCV's cam2gripper) if the camera is at "
            f"{format_position(transform)} in the tool's frame, or --direction camera-from-tool "
            f"if it is at {format_position(inverse)}."
        )
    note = f"Read `{entry.key:.40}` as {direction}, {_describe_unit(unit)}."
    return transform if direction == "tool-from-camera" else inverse, [note]


def _infer_direction(name: str) -> TransformDirection | None:
    """Return the direction that an entry's name states, or None."""
    for direction, pattern in _DIRECTION_PATTERNS.items():
        if re.search(pattern, name):
            return direction
    return None


def format_position(transform: Floats) -> str:
    """Format the translation of a (4, 4) transform for a message."""
    return "({:.1f}, {:.1f}, {:.1f}) mm".format(*transform[:3, 3])


def _build_entry_transform(rotation: CalibrationEntry, translation: Floats) -> Floats:
    return build_transform(rotation.values.reshape(3, 3), translation)


def _is_plausible_distance(distance_mm: float) -> bool:
    return MIN_DISTANCE_MM <= distance_mm <= MAX_DISTANCE_MM


def _describe_unit(unit: LengthUnit | None) -> str:
    return f"in {unit}" if unit else "in mm (use --unit for another unit)"
