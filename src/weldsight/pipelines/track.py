"""The outputs of `weldsight track`: the seam table and overlays."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from weldsight.io.csv_writer import FrameCsvWriter
from weldsight.pipelines.writer import (
    BatchSummary,
    FrameResults,
    Output,
    OverlayOutput,
    TableOutput,
    write_results,
)
from weldsight.seam.result import Cause, Seam
from weldsight.seam.visualization import draw_seam

SEAM_TABLE_NAME = "seam.csv"
_PIXEL_POINT_COLUMNS = ("x_px", "y_px")
_METRIC_POINT_COLUMNS = ("x_px", "y_px", "x_mm", "y_mm", "z_mm")
# These columns are named after the attributes of Seam.
_PIXEL_SIZE_COLUMNS = ("sigma_px", "gap_px", "mismatch_px", "width_px", "depth_px", "area_px2")
_METRIC_SIZE_COLUMNS = (
    "sigma_mm",
    "gap_mm",
    "mismatch_mm",
    "area_mm2",
    "width_mm",
    "depth_mm",
    "left_deg",
    "right_deg",
    "angle_deg",
)


@dataclass(frozen=True)
class TrackSummary(BatchSummary):
    """A batch summary with the `start` and `end` frame names of each tracked segment."""

    segments: list[dict[str, str]]
    cause_counts: Counter[Cause]  # Of the frames without a measured point.


def write_seams(
    results: FrameResults[Seam],
    output_directory: Path,
    *,
    is_metric: bool,
    overlay_side_px: float | None,
) -> TrackSummary:
    """Write the seam table, in millimeters if `is_metric`.

    Overlays are written unless `overlay_side_px` is None.
    """
    point_columns = _METRIC_POINT_COLUMNS if is_metric else _PIXEL_POINT_COLUMNS
    size_columns = _METRIC_SIZE_COLUMNS if is_metric else _PIXEL_SIZE_COLUMNS
    segments: list[dict[str, str]] = []
    cause_counts = Counter[Cause]()

    def write_seam(table: FrameCsvWriter, frame_name: str, seam: Seam) -> None:
        points = [point for point in (seam.point_px, seam.point_mm) if point is not None]
        values = [value for point in points for value in point] or [None] * len(point_columns)
        values += [getattr(seam, column) for column in size_columns]
        cells = (None if value is None else f"{value:z.4f}" for value in values)
        table.write_row(frame_name, seam.status, *cells, seam.joint, seam.event, seam.cause)
        if seam.cause:
            cause_counts[seam.cause] += 1
        if seam.event == "start":
            segments.append({"start": frame_name})
        if seam.status == "tracking":
            segments[-1]["end"] = frame_name

    columns = ("status", *point_columns, *size_columns, "joint", "event", "cause")
    outputs: list[Output[Seam]] = [TableOutput(SEAM_TABLE_NAME, columns, write_seam)]
    if overlay_side_px:
        outputs.append(OverlayOutput(partial(draw_seam, max_side_px=overlay_side_px)))
    summary = write_results(results, outputs, output_directory)
    return TrackSummary(summary.paths, summary.status_counts, segments, cause_counts)
