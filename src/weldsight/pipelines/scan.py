"""The processing and outputs of `weldsight scan`: posed frames to a point cloud and torch paths."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats
from weldsight.concurrency import map_parallel
from weldsight.errors import WeldsightError
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.geometry.transforms import transform_points
from weldsight.guidance.scan_log import ScanLog
from weldsight.guidance.torch_path import MIN_PATH_LENGTH_MM, TorchPath
from weldsight.io.csv_writer import open_frame_csv
from weldsight.io.figures import write_figure
from weldsight.io.frames import Frame
from weldsight.io.ply import open_ply_writer
from weldsight.io.pose_matching.matcher import PoseMatch
from weldsight.pipelines.runner import prefix_errors
from weldsight.pipelines.scan_plot import plot_scan
from weldsight.pipelines.track import SEAM_TABLE_NAME, TrackSummary, write_seams
from weldsight.seam.result import Seam
from weldsight.seam.tracking.tracker import SeamTracker
from weldsight.sensor.rig import Rig

_CLOUD_NAME = "cloud.ply"
_PATH_TABLE_NAME = "path.csv"
_PLOT_NAME = "scan.png"
OUTPUT_NAMES = (_CLOUD_NAME, _PATH_TABLE_NAME, _PLOT_NAME, SEAM_TABLE_NAME)
_MAX_PLOTTED_POINT_COUNT = 40_000
_NOMINAL_DISTANCE_MM = 300.0  # From the camera to the part, before any frame has been measured.

PosedSeam = tuple[Frame, Seam, Floats]  # With the frame's (4, 4) base_from_tool.


@dataclass(frozen=True)
class ScanSummary:
    """The result of a scan, and the files that it wrote."""

    tracking: TrackSummary
    output_paths: list[Path]
    cloud_point_count: int
    torch_paths: list[TorchPath]
    excluded_frames: dict[str, list[str]]  # Names of tracked frames in no torch path, by cause.


def check_robot_moved(match: PoseMatch, rig: Rig, pose_path: Path) -> None:
    """Raise WeldsightError unless the poses sweep the laser plane far enough for a path."""
    base_from_camera = match.base_from_tool[match.has_pose] @ rig.require_tool_from_camera()
    plane = rig.require_laser_plane()
    normal = np.array(plane.normal)
    on_axis_mm = np.array([0, 0, _NOMINAL_DISTANCE_MM])
    in_plane_mm = on_axis_mm + (plane.distance_mm - normal @ on_axis_mm) * normal
    points_mm = transform_points(base_from_camera, in_plane_mm[None])[:, 0]
    steps_mm = np.vecdot(np.diff(points_mm, axis=0), base_from_camera[1:, :3, :3] @ normal)
    travel_mm = np.ptp(np.r_[0, steps_mm.cumsum()])
    if travel_mm >= MIN_PATH_LENGTH_MM:
        return
    extent_mm = np.linalg.norm(np.ptp(points_mm, axis=0))
    if extent_mm < MIN_PATH_LENGTH_MM:
        raise WeldsightError(
            f"{pose_path}: the robot did not move: the sensor stays within {extent_mm:.2f} mm over "
            f"{len(points_mm)} frames. Record the actual pose at each frame, in the part's frame "
            "if the part moves, and check --pose-unit."
        )
    raise WeldsightError(
        f"{pose_path}: the robot did not move along the seam: {extent_mm:.1f} mm in all, but only "
        f"{travel_mm:.2f} mm across the laser plane. Scan with the stripe across the direction of "
        "travel, and check --pose-format and the hand-eye calibration."
    )


def track_posed_frames(
    tracker: SeamTracker, posed_frames: Iterable[tuple[Frame, Floats]]
) -> Iterator[PosedSeam]:
    """Track frames with their poses on all cores. The first error stops the scan."""

    def start_frame(pair: tuple[Frame, Floats]) -> tuple[Frame, Floats, Callable[[], Seam]]:
        frame, base_from_tool = pair
        return frame, base_from_tool, tracker.begin(frame.pixels, base_from_tool)

    for frame, base_from_tool, finish in map_parallel(start_frame, posed_frames):
        with prefix_errors(frame):
            seam = finish()
        yield frame, seam, base_from_tool


def write_scan(
    posed_seams: Iterable[PosedSeam],
    rig: Rig,
    output_directory: Path,
    *,
    frame_count: int,
    pose_format: str,
    overlay_side_px: float | None,
) -> ScanSummary:
    """Write the files of `OUTPUT_NAMES`, and overlays unless `overlay_side_px` is None."""
    cloud_path = output_directory / _CLOUD_NAME
    table_path = output_directory / _PATH_TABLE_NAME
    plot_path = output_directory / _PLOT_NAME
    scan_log = ScanLog(rig)
    point_counts: list[int] = []
    plotted_points_mm: list[Floats] = []
    plotted_per_frame = max(1, _MAX_PLOTTED_POINT_COUNT // frame_count)
    with open_ply_writer(cloud_path) as append_points:

        def record_frames() -> Iterator[tuple[Frame, Seam]]:
            for frame, seam, base_from_tool in posed_seams:
                points_mm = scan_log.add_frame(frame.name, seam, base_from_tool)
                append_points(points_mm)
                point_counts.append(len(points_mm))
                stride = len(points_mm) // plotted_per_frame + 1
                plotted_points_mm.append(points_mm[::stride].copy())
                yield frame, seam

        tracking = write_seams(
            record_frames(), output_directory, is_metric=True, overlay_side_px=overlay_side_px
        )
    result = scan_log.compute_paths()
    _write_path_table(table_path, result.paths, pose_format)
    figure = plot_scan(np.concatenate(plotted_points_mm), result.paths, result.excluded_points_mm)
    write_figure(plot_path, figure)
    return ScanSummary(
        tracking=tracking,
        output_paths=[cloud_path, table_path, plot_path, *tracking.paths],
        cloud_point_count=sum(point_counts),
        torch_paths=result.paths,
        excluded_frames=result.excluded_frames,
    )


def _write_path_table(table_path: Path, torch_paths: list[TorchPath], pose_format: str) -> None:
    convention = POSE_CONVENTIONS[pose_format]
    columns = (*convention.column_names, "distance_mm", "sigma_mm", "stretch")
    with open_frame_csv(table_path, columns) as table:
        for path_number, torch_path in enumerate(torch_paths, start=1):
            segment = torch_path.segment
            pose_rows = convention.to_rows(torch_path.base_from_torch)
            rows = np.column_stack([pose_rows, torch_path.distances_mm, segment.total_sigmas_mm])
            for frame_name, row in zip(segment.frame_names.tolist(), rows, strict=True):
                table.write_row(frame_name, *(f"{value:z.6f}" for value in row), path_number)
