"""The steps of `weldsight calibrate`. Each updates the rig file, and writes a residual plot."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from weldsight.calibration import plots, rig_update
from weldsight.calibration.camera import calibrate_camera
from weldsight.calibration.camera_solver import CameraFit
from weldsight.calibration.laser_plane import calibrate_laser
from weldsight.calibration.observations import BoardView, find_full_board
from weldsight.calibration.rig_update import CalibrationReport
from weldsight.calibration.stereo import calibrate_stereo
from weldsight.calibration.target import CalibrationTarget
from weldsight.io.figures import write_figure
from weldsight.io.frames import Frame
from weldsight.io.output.staging import check_replaceable, stage_files

if TYPE_CHECKING:
    from weldsight.io.poses.reader import PoseTable

# The templates' placeholders are the keys that `--json` prints.
_REPROJECTION_TEMPLATE = (
    "Reprojection {rms_px:.3f} px RMS, allowing for a board deformation of {misprint_mm:.2f} mm "
    "({plain_rms_px:.3f} px without).\n"
)
_SUMMARY_TEMPLATES = {
    "camera": (
        _REPROJECTION_TEMPLATE
        + "At {distance_mm:.0f} mm, expect {accuracy_mm:.3f} mm laterally in the "
        "{covered_share:.0%} of the frame that the corners cover, and {frame_accuracy_mm:.3f} mm "
        "over all of it."
    ),
    "laser": (
        "The points lie {rms_mm:.3f} mm RMS from the plane; a bow in the line accounts for "
        "{bow_mm:.3f} mm of that.\nThe triangulation angle is {triangulation_deg:.1f} degrees: "
        "expect {sideways_accuracy_mm:.3f} mm along the line and {depth_accuracy_mm:.3f} mm in "
        "depth."
    ),
    "hand-eye": (
        "The board scatters by {scatter_mm:.2f} mm RMS in the robot's base frame.\n"
        "Expect {accuracy_mm:.2f} mm for a point seen from a new pose like these. "
        "The camera's position on the tool is known to {mount_sigma_mm:.2f} mm."
    ),
    "stereo": (
        _REPROJECTION_TEMPLATE
        + "The baseline is {baseline_mm:.2f} mm, known to {baseline_sigma_mm:.2f} mm. "
        "At {distance_mm:.0f} mm, expect {depth_accuracy_mm:.3f} mm in depth for a sharp corner, "
        "and lengths accurate to {scale_share:.2%} if --square is exact."
    ),
}


def run_camera_calibration(
    frames: Iterable[Frame], board: CalibrationTarget, rig_path: Path
) -> CalibrationReport:
    """Calibrate the camera, and save it in the rig file, which is created if necessary."""
    rig = rig_update.load_or_create_rig(rig_path)
    plot_path = _reserve_plot_path(rig_path, "camera")
    result = calibrate_camera(frames, board)
    metrics = _collect_fit_metrics(result.fit) | {
        "accuracy_mm": result.accuracy_mm,
        "frame_accuracy_mm": result.frame_accuracy_mm,
        "covered_share": result.covered_fraction,
    }
    report = _build_report("camera", result.views, metrics, [rig_path, plot_path])
    with _stage_plot(plots.plot_camera(result), plot_path):
        stored_board = _select_stored_board(result.views, board)
        rig_update.save_camera(rig, result.fit.camera, rig_path, report, stored_board)
    return report


def run_laser_calibration(
    on_frames: Iterable[Frame],
    off_frames: Iterable[Frame] | None,
    board: CalibrationTarget,
    rig_path: Path,
) -> CalibrationReport:
    """Calibrate the laser plane, and save it in the rig file. See `calibrate_laser`."""
    rig = rig_update.load_existing_rig(rig_path)
    plot_path = _reserve_plot_path(rig_path, "laser")
    result = calibrate_laser(on_frames, off_frames, board, rig)
    metrics: dict[str, object] = {
        "bow_mm": result.bow_mm,
        "rms_mm": result.plane.rms_mm,
        "triangulation_deg": result.triangulation_deg,
        "sideways_accuracy_mm": result.lateral_accuracy_mm,
        "depth_accuracy_mm": result.depth_accuracy_mm,
    }
    report = _build_report("laser", result.views, metrics, [rig_path, plot_path])
    ignored = {view.name: view.drop_reason for view in result.ignored_off_views}
    report.json_fields["ignored_off"] = ignored
    report.summary_lines += [
        f"Ignored {name} of --off: {reason}" for name, reason in ignored.items()
    ]
    report.errors += _list_read_errors(result.ignored_off_views)
    with _stage_plot(plots.plot_laser(result), plot_path):
        stored_board = _select_stored_board(result.views, board)
        rig_update.save_parts(rig, {"laser_plane": result.plane}, rig_path, report, stored_board)
    return report


def run_hand_eye_calibration(
    frames: Iterable[Frame], poses: PoseTable, board: CalibrationTarget, rig_path: Path
) -> CalibrationReport:
    """Calibrate `tool_from_camera`, and save it with its error model in the rig file."""
    from weldsight.calibration.hand_eye import calibrate_hand_eye  # SciPy is slow to import.

    rig = rig_update.load_existing_rig(rig_path)
    plot_path = _reserve_plot_path(rig_path, "hand-eye")
    result = calibrate_hand_eye(frames, poses, board, rig)
    metrics: dict[str, object] = {
        "scatter_mm": result.fit.scatter_mm,
        "accuracy_mm": result.fit.accuracy_mm,
        "mount_sigma_mm": result.mount_sigma_mm,
    }
    report = _build_report("hand-eye", result.views, metrics, [rig_path, plot_path])
    parts: dict[str, object] = {
        "tool_from_camera": result.fit.tool_from_camera.tolist(),
        "hand_eye_error_model": result.fit.build_error_model(),
    }
    with _stage_plot(plots.plot_hand_eye(result), plot_path):
        stored_board = _select_stored_board(result.views, board)
        rig_update.save_parts(rig, parts, rig_path, report, stored_board)
    return report


def run_stereo_calibration(
    frames: Iterable[tuple[Frame, Frame]], board: CalibrationTarget, rig_path: Path
) -> CalibrationReport:
    """Calibrate a stereo pair, and save it in the rig file, which is created if necessary.

    The rig's camera is kept as the left one if another part depends on it.
    """
    rig = rig_update.load_or_create_rig(rig_path)
    plot_path = _reserve_plot_path(rig_path, "stereo")
    fixed_camera = rig_update.get_fixed_camera(rig)
    result = calibrate_stereo(frames, board, fixed_camera)
    metrics = _collect_fit_metrics(result.fit) | {
        "baseline_mm": result.camera.baseline_mm,
        "baseline_sigma_mm": result.camera.rig.baseline_sigma_mm,
        "scale_share": result.camera.relative_scale_sigma,
        "depth_accuracy_mm": result.depth_accuracy_mm,
        "kept_camera": fixed_camera is not None,
    }
    report = _build_report("stereo", result.pairs, metrics, [rig_path, plot_path])
    parts = {part: getattr(result.camera.rig, part) for part in rig_update.STEREO_PARTS}
    with _stage_plot(plots.plot_stereo(result), plot_path):
        stored_board = _select_stored_board(result.pairs, board)
        rig_update.save_parts(rig, parts, rig_path, report, stored_board)
    if fixed_camera:
        report.summary_lines.append("Kept the rig's camera, and the parts that depend on it.")
    return report


def _collect_fit_metrics(fit: CameraFit) -> dict[str, object]:
    return {
        "rms_px": fit.rms_px,
        "plain_rms_px": fit.plain_rms_px,
        "misprint_mm": fit.misprint_mm,
        "distance_mm": fit.distance_mm,
    }


def _reserve_plot_path(rig_path: Path, step: str) -> Path:
    """Return the plot's path. Raise WeldsightError early if another program's file is there."""
    name = f"{rig_path.stem}-{step}-residuals.png"
    check_replaceable(rig_path.parent, [name])
    return rig_path.with_name(name)


@contextmanager
def _stage_plot(plot: Figure, path: Path) -> Iterator[None]:
    """Publish `plot` only if the block, which saves the rig, succeeds."""
    with stage_files(path.parent, [path.name]) as staging:
        write_figure(staging.path / path.name, plot)
        yield


def _find_detected_board(views: Sequence[BoardView]) -> CalibrationTarget:
    return find_full_board(view.require_corners().board for view in views if not view.is_dropped)


def _select_stored_board(
    views: Sequence[BoardView], specified: CalibrationTarget
) -> CalibrationTarget:
    """Return the board to store: the detected one, unless the views show only part of it."""
    detected = _find_detected_board(views)
    return detected if detected.matches_size(specified) else specified


def _list_read_errors(views: Sequence[BoardView]) -> list[str]:
    return [str(view.drop_reason) for view in views if view.is_unreadable]


def _build_report(
    step: str, views: Sequence[BoardView], metrics: dict[str, object], output_paths: list[Path]
) -> CalibrationReport:
    used = [view.name for view in views if not view.is_dropped]
    dropped = {view.name: view.drop_reason for view in views if view.is_dropped}
    board = str(_find_detected_board(views))
    return CalibrationReport(
        summary_lines=[
            f"Used {len(used)} of {len(views)} views of the {board} board: {', '.join(used)}",
            *(f"Dropped {name}: {reason}" for name, reason in dropped.items()),
            _SUMMARY_TEMPLATES[step].format_map(metrics),
        ],
        json_fields=metrics | {"board": board, "used": used, "dropped": dropped},
        output_paths=output_paths,
        errors=_list_read_errors(views),
    )
