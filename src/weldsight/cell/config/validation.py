"""Checks of `cell.toml` that involve several tables, or the files that a table refers to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from weldsight.cell.config.settings import TrackingSettings
from weldsight.cell.inspection.settings import InspectionSettings
from weldsight.cell.ipc.messages import NO_JOB
from weldsight.cell.recording.settings import RecordingSettings
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError
from weldsight.imaging.conversion import parse_roi, validate_roi_bounds
from weldsight.io.text import format_truncated_list
from weldsight.runtime.model_card import DetectorCard, StripeCard, open_model
from weldsight.seam.job import Job, resolve_joint
from weldsight.sensor.rig import Rig

_PROCESSING_TIME_MS = 5.0  # Per frame; adds to a measurement's age. Empirical.


def validate_tables(
    tables: dict[str, Any], requires_hand_eye: bool
) -> tuple[list[str], Rig | None]:
    """Check well-formed tables against each other and against the files that they refer to.

    Args:
        tables: The settings models by table name. Malformed tables are absent.
        requires_hand_eye: Whether the rig must have a hand-eye calibration.

    Returns:
        The error messages, and the tracking rig, or None if it could not be loaded.
    """
    errors: list[str] = []
    rig = None
    camera, tracking, rsi = tables.get("camera"), tables.get("tracking"), tables.get("rsi")
    if camera:
        _check_camera_path(errors, "camera", camera)
    if tracking:
        with _collect_error(errors, "tracking.model"):
            open_model(tracking.model, StripeCard)
    if tracking and "jobs" in tables:
        _check_initial_job(errors, tracking, tables["jobs"])
    if camera and tracking:
        _check_max_age(errors, camera, tracking)
        with _collect_error(errors, "tracking.rig"):
            rig = _load_rig(camera, tracking.rig)
            _check_frame_size(errors, rig, camera, tracking, tables.get("recording"))
            with _collect_error(errors, "tracking.rig"):
                rig.require_laser_plane()
            if requires_hand_eye:
                rig.require_tool_from_camera()

    real_robot_address = rsi.controller if rsi and not rsi.controller.is_loopback else None
    if real_robot_address and camera and not camera.is_camera:
        errors.append(
            f'rsi.controller: with camera.source = "{camera.source}", the real robot at '
            f"{real_robot_address} would be steered to a nonexistent seam. Use a camera, or "
            "remove the rsi table."
        )
    if inspection := tables.get("inspection"):
        _check_inspection(errors, inspection)
        if real_robot_address and not inspection.camera.is_camera:
            errors.append(
                f'inspection.camera.source: with "{inspection.camera.source}", a real robot would '
                "receive the alarms of another weld. Use a camera, or remove the inspection table."
            )
        if camera and camera.is_camera and camera.device == inspection.camera.device:
            errors.append(
                f"inspection.camera.device: {camera.device!r} is the tracking camera. "
                "Set it to the second camera."
            )

    modbus, console = tables.get("modbus"), tables.get("console")
    if modbus and console and modbus.port == console.port != 0:
        errors.append(f"console.port: {console.port} is also modbus.port. Use different ports.")
    return errors, rig


@contextmanager
def _collect_error(errors: list[str], key: str) -> Iterator[None]:
    """Append an error that the block raises to `errors`, prefixed with `key`."""
    try:
        yield
    except (WeldsightError, OSError) as error:
        errors.append(f"{key}: {error}")


def _load_rig(camera: CameraSettings, rig_path: Path | None) -> Rig:
    """Return the rig from `rig_path`, from the simulator or from the recording being played."""
    if camera.source == "simulator":
        if rig_path:
            raise WeldsightError(
                f'must be unset with camera.source = "simulator", got {rig_path}. '
                "The simulator provides its own rig."
            )
        from weldsight.cell.simulator.rigs import build_tracking_rig

        return build_tracking_rig()
    if rig_path:
        if not rig_path.exists():
            raise WeldsightError(
                f"{rig_path} does not exist. Create it with `weldsight calibrate`."
            )
        return Rig.load(rig_path)
    if camera.source == "recording" and camera.path:
        from weldsight.cell.recording.reader import Recording

        return Recording.open(camera.path).rig
    raise WeldsightError("missing. Set it to the file that `weldsight calibrate` wrote.")


def _check_camera_path(errors: list[str], table_name: str, camera: CameraSettings) -> None:
    if camera.path and not camera.path.exists():
        errors.append(
            f"{table_name}.path: {camera.path} does not exist. "
            "Paths are relative to this file's directory."
        )


def _check_initial_job(errors: list[str], tracking: TrackingSettings, jobs: dict[int, Job]) -> None:
    if tracking.job in jobs:
        with _collect_error(errors, "tracking.joint"):
            resolve_joint(tracking.joint, jobs[tracking.job])
    elif tracking.job != NO_JOB:
        errors.append(
            f"tracking.job: there is no [jobs.{tracking.job}] table. Add it, or choose among "
            f"{format_truncated_list([NO_JOB, *sorted(jobs)])}."
        )


def _check_max_age(errors: list[str], camera: CameraSettings, tracking: TrackingSettings) -> None:
    """Check that a measurement does not expire before the next one is published."""
    frame_interval_ms = 1000 / (camera.frames_per_s or 1e9)  # Negligible if the rate is unknown.
    peak_age_ms = frame_interval_ms + camera.latency_ms + _PROCESSING_TIME_MS
    if peak_age_ms > tracking.max_age_ms:
        errors.append(
            f"tracking.max_age_ms: a measurement is up to {peak_age_ms:.0f} ms old when the next "
            f"one arrives, so a limit of {tracking.max_age_ms:g} would make the status flicker. "
            "Raise max_age_ms or camera.frames_per_s."
        )


def _check_frame_size(
    errors: list[str],
    rig: Rig,
    camera: CameraSettings,
    tracking: TrackingSettings,
    recording: RecordingSettings | None,
) -> None:
    """Check the settings that depend on the rig's image size."""
    size_px = rig.require_camera().size_px
    with _collect_error(errors, "camera.size_px"):
        rig.check_frame_size(camera.size_px or size_px)
    if tracking.roi:
        with _collect_error(errors, "tracking.roi"):
            validate_roi_bounds(parse_roi(tracking.roi), size_px)
    if recording and camera.frames_per_s:
        bytes_per_s = size_px[0] * size_px[1] * camera.frames_per_s
        errors += [f"recording: {error}" for error in recording.list_capacity_errors(bytes_per_s)]


def _check_inspection(errors: list[str], inspection: InspectionSettings) -> None:
    _check_camera_path(errors, "inspection.camera", inspection.camera)
    if inspection.camera.source == "recording":
        errors.append(
            'inspection.camera.source: "recording" is not supported, because it plays the '
            "tracking camera's frames."
        )
    with _collect_error(errors, "inspection.model"):
        open_model(inspection.model, DetectorCard)
    if inspection.rig:
        with _collect_error(errors, "inspection.rig"):
            Rig.load(inspection.rig).require_right_camera()
    if inspection.torch_mask and not inspection.torch_mask.is_file():
        errors.append(f"inspection.torch_mask: {inspection.torch_mask} is not a file.")
