"""Saving of calibration results in a rig file, with backups and removal of stale parts."""

from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

import numpy as np

from weldsight.calibration.board_options import load_stored_board
from weldsight.calibration.target import CalibrationTarget
from weldsight.errors import WeldsightError
from weldsight.geometry.camera import Camera
from weldsight.io.atomic_write import write_atomically
from weldsight.sensor.rig import Rig

CAMERA_DEPENDENT_PARTS = ("laser_plane", "tool_from_camera", "right_from_left")
STEREO_UNCERTAINTY_PARTS = ("baseline_sigma_mm", "stereo_scale_share")
STEREO_PARTS = ("camera", "right_camera", "right_from_left", *STEREO_UNCERTAINTY_PARTS)
SAME_CAMERA_TOLERANCE_PX = 0.1  # On the projections of two equivalent cameras; empirical.


@dataclass
class CalibrationReport:
    """The output of one calibration step for the command line."""

    summary_lines: list[str]
    json_fields: dict[str, object]
    output_paths: list[Path]
    errors: list[str] = field(default_factory=list)  # of inputs that could not be read


def load_or_create_rig(path: Path) -> Rig:
    """Return the rig at `path`, or an empty one if the file does not exist."""
    return Rig.load(path) if path.exists() else Rig()


def load_existing_rig(path: Path) -> Rig:
    """Return the rig at `path`, for a step that requires an earlier camera calibration."""
    if not path.exists():
        raise WeldsightError(
            f"{path}: no such file. Check the path, or run `weldsight calibrate camera` first."
        )
    return Rig.load(path)


def get_fixed_camera(rig: Rig) -> Camera | None:
    """Return the rig's camera if a laser plane or hand-eye transform depends on it, else None."""
    return rig.camera if rig.laser_plane or rig.tool_from_camera else None


def save_camera(
    rig: Rig,
    camera: Camera,
    path: Path,
    report: CalibrationReport,
    board: CalibrationTarget | None = None,
) -> None:
    """Save `camera`, and remove the parts calibrated with another camera or square size.

    The other arguments are those of `save_parts`.
    """
    stored_board = load_stored_board(rig) if board else None
    reason = None
    if rig.camera is not None and not _are_equivalent(rig.camera, camera):
        reason = "with the old camera"
    elif board and stored_board and stored_board.square_mm != board.square_mm:
        reason = f"with --square {stored_board.square_mm:g}"
    parts: dict[str, object] = {"camera": camera}
    stale_parts = [part for part in CAMERA_DEPENDENT_PARTS if reason and getattr(rig, part)]
    report.json_fields["removed"] = stale_parts
    if stale_parts:
        report.summary_lines.append(
            f"Removed what was measured {reason}: {', '.join(stale_parts)}. Calibrate that again."
        )
        parts |= dict.fromkeys([*stale_parts, *STEREO_UNCERTAINTY_PARTS, "hand_eye_error_model"])
    save_parts(rig, parts, path, report, board)


def save_parts(
    rig: Rig,
    parts: dict[str, object],
    path: Path,
    report: CalibrationReport,
    board: CalibrationTarget | None = None,
) -> None:
    """Save `rig` at `path` with `parts` replaced, and with `board` unless it is None.

    If a stored value changes, the file is backed up first. `report` is extended with both actions.
    """
    if board and board != load_stored_board(rig):
        parts = parts | {"board_geometry": asdict(board)}
        report.summary_lines.append(f"Stored the board for later steps: {board.format_options()}.")
    updated = rig.with_parts(**parts)
    if any(getattr(rig, part) not in (None, getattr(updated, part)) for part in parts):
        backup_path = _write_backup(path)
        report.output_paths.append(backup_path)
        report.summary_lines.append(
            f"Replaced an earlier result; {backup_path.name} is the previous rig."
        )
    updated.save(path)


def _write_backup(path: Path) -> Path:
    """Copy `path` to the first unused name of NAME.old1.json, NAME.old2.json and so on."""
    candidates = (path.with_suffix(f".old{number}{path.suffix}") for number in count(1))
    backup_path = next(name for name in candidates if not name.exists(follow_symlinks=False))
    write_atomically(backup_path, path.read_bytes())
    return backup_path


def _are_equivalent(old: Camera, new: Camera) -> bool:
    grid_px = old.build_grid_px()
    shifts_px = new.project_points(old.unproject_points(grid_px)) - grid_px
    return old.size_px == new.size_px and bool(np.abs(shifts_px).max() < SAME_CAMERA_TOLERANCE_PX)
