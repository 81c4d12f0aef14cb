"""`weldsight calibrate import`: copy one part of the rig from another tool's file."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from weldsight.calibration import rig_update
from weldsight.calibration.rig_update import CalibrationReport
from weldsight.errors import WeldsightError
from weldsight.geometry.hand_eye_error import HandEyeErrorModel
from weldsight.io.calibration import extrinsic_import
from weldsight.io.calibration.camera_import import CameraImportOptions, extract_camera
from weldsight.io.calibration.camera_parameters import find_matrix_entry
from weldsight.io.calibration.entries import CalibrationFile
from weldsight.io.calibration.extrinsic_import import LengthUnit, PlaneForm, TransformDirection

PartName = Literal["camera", "laser-plane", "hand-eye"]
_NO_SIGMA_NOTE = "Its uncertainty is unknown, so no sigma includes it; give it with --sigma MM."


@dataclass(frozen=True)
class ImportOptions:
    """The options of `weldsight calibrate import`. An omitted one is None."""

    part: PartName | None = None
    keys: list[str] = field(default_factory=list)
    camera: CameraImportOptions = field(default_factory=CameraImportOptions)
    unit: LengthUnit | None = None
    plane_form: PlaneForm | None = None
    direction: TransformDirection | None = None
    sigma_mm: float | None = None


def import_rig_part(source: Path, options: ImportOptions, rig_path: Path) -> CalibrationReport:
    """Save the camera, laser plane or hand-eye matrix of `source` in the rig file."""
    if options.sigma_mm is not None and not 0 <= options.sigma_mm < math.inf:
        raise WeldsightError(f"--sigma must be >= 0 and finite, got {options.sigma_mm}.")
    file = CalibrationFile.read(source, options.keys)
    if rig_path.exists() and rig_path.samefile(source):
        raise WeldsightError(f"{source}: is both the file to import and --rig. Use another --rig.")
    part = options.part or _detect_part(file, options)
    _check_options_apply(options, part, source)
    importers = {
        "camera": _import_camera,
        "laser-plane": _import_laser_plane,
        "hand-eye": _import_hand_eye,
    }
    report = importers[part](file, options, rig_path)
    report.json_fields |= {"part": part, "notes": report.summary_lines[1:]}
    return report


def _detect_part(file: CalibrationFile, options: ImportOptions) -> PartName:
    """Infer the part from the options, else from the file's content."""
    if options.plane_form:
        return "laser-plane"
    if options.direction:
        return "hand-eye"
    if find_matrix_entry(file):
        return "camera"
    if extrinsic_import.find_transform_entries(file):
        return "hand-eye"
    return "laser-plane" if extrinsic_import.is_plane_file(file) else "camera"


def _check_options_apply(options: ImportOptions, part: PartName, source: Path) -> None:
    """Raise WeldsightError if an option was given that has no meaning for `part`."""
    camera, extrinsic_parts = options.camera, ("laser-plane", "hand-eye")
    for name, is_given, valid_parts in (
        ("--size", camera.size_px, ("camera",)),
        ("--convention", camera.convention, ("camera",)),
        ("--off-center", camera.is_off_center, ("camera",)),
        ("--unit", options.unit, extrinsic_parts),
        ("--sigma", options.sigma_mm is not None, extrinsic_parts),
        ("--plane-form", options.plane_form, ("laser-plane",)),
        ("--direction", options.direction, ("hand-eye",)),
    ):
        if is_given and part not in valid_parts:
            raise WeldsightError(
                f"{source}: {name} does not apply to --part {part}. Omit it, or give "
                f"--part {' or '.join(valid_parts)}."
            )


def _import_camera(
    file: CalibrationFile, options: ImportOptions, rig_path: Path
) -> CalibrationReport:
    camera, notes = extract_camera(file, options.camera)
    summary = (
        f"A camera of {camera.width_px} x {camera.height_px} px, "
        f"with a focal length of {camera.matrix[0][0]:.1f} px."
    )
    report = CalibrationReport([summary, *notes], camera.model_dump(), [rig_path])
    rig_update.save_camera(rig_update.load_or_create_rig(rig_path), camera, rig_path, report)
    return report


def _import_laser_plane(
    file: CalibrationFile, options: ImportOptions, rig_path: Path
) -> CalibrationReport:
    rig = rig_update.load_existing_rig(rig_path)
    plane, notes = extrinsic_import.extract_laser_plane(
        file, rig.require_camera(), options.plane_form, options.unit
    )
    plane = plane.model_copy(update={"sigma_mm": options.sigma_mm})
    summary = "A laser plane {:.2f} mm from the camera, with the normal ({:.4f}, {:.4f}, {:.4f})."
    lines = [summary.format(plane.distance_mm, *plane.normal), *notes]
    if options.sigma_mm is None:
        lines.append(_NO_SIGMA_NOTE)
    report = CalibrationReport(lines, plane.model_dump(), [rig_path])
    rig_update.save_parts(rig, {"laser_plane": plane}, rig_path, report)
    return report


def _import_hand_eye(
    file: CalibrationFile, options: ImportOptions, rig_path: Path
) -> CalibrationReport:
    rig = rig_update.load_existing_rig(rig_path)
    tool_from_camera, notes = extrinsic_import.extract_tool_from_camera(
        file, options.direction, options.unit
    )
    position = extrinsic_import.format_position(tool_from_camera)
    lines = [f"A hand-eye matrix with the camera at {position} in the tool's frame.", *notes]
    error_model = None
    if options.sigma_mm is None:
        lines.append(_NO_SIGMA_NOTE)
    else:
        error_model = HandEyeErrorModel.model_validate(
            {"covariance": [[0] * 6] * 6, "pose_sigma_mm": options.sigma_mm}
        )
    rows = tool_from_camera.tolist()
    report = CalibrationReport(lines, {"tool_from_camera": rows}, [rig_path])
    parts = {"tool_from_camera": rows, "hand_eye_error_model": error_model}
    rig_update.save_parts(rig, parts, rig_path, report)
    return report
