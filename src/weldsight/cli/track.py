"""The `weldsight track` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import (
    MAX_LISTED_COUNT,
    CommandResult,
    find_valid_sources,
    format_count,
    format_status_counts,
    process_with_progress,
    report_result,
)

if TYPE_CHECKING:
    from weldsight.pipelines.track import TrackSummary

SEAM_STATUSES = ("tracking", "coasting", "lost")


def track_seam(
    inputs: options.Inputs,
    output: options.OutputDirectory,
    joint: options.TrackedJoint = "auto",
    job_path: options.JobFile = None,
    rig_path: Annotated[
        Path | None,
        typer.Option("--rig", help="The rig file, for results in millimeters.", dir_okay=False),
    ] = None,
    orientation: options.Orientation = "auto",
    roi: options.Roi = None,
    coast_frames: Annotated[
        int, typer.Option(min=0, help="Frames without the joint before the seam is lost.")
    ] = 30,
    max_sigma: options.MaxSigma = None,
    laser_tilt: options.LaserTilt = 0,
    overlays: options.SeamOverlays = True,
    full_size: options.FullSize = False,
    model: options.Model = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Track the seam through frames, in pixels or, with a rig, in millimeters."""
    roi_px = options.parse_roi_option(roi)
    from weldsight.io.output.staging import stage_run
    from weldsight.pipelines.runner import choose_overlay_side_px
    from weldsight.pipelines.track import SEAM_TABLE_NAME, write_seams
    from weldsight.seam.job import Job
    from weldsight.seam.tracking.tracker import SeamTracker
    from weldsight.sensor.rig import Rig

    with (
        report_result(as_json) as result,
        stage_run(output, "track", [SEAM_TABLE_NAME], [*inputs, rig_path, job_path]) as staging,
    ):
        rig = None if rig_path is None else Rig.load(rig_path)
        job = None if job_path is None else Job.load(job_path)
        sources = find_valid_sources(result, inputs)
        if not sources:
            return
        tracker = SeamTracker(
            joint,
            rig,
            orientation=orientation,
            roi=roi_px,
            model=model,
            device=device,
            threads=1,  # Frames run in parallel.
            job=job,
            coast_frames=coast_frames,
            max_sigma_mm=max_sigma,
            laser_tilt_deg=laser_tilt,
        )
        summary = write_seams(
            process_with_progress(result, sources, tracker.begin),
            staging.path,
            is_metric=rig is not None,
            overlay_side_px=choose_overlay_side_px(sources, full_size) if overlays else None,
        )
        summarize_tracking(result, summary)
        result.files = staging.get_final_paths(summary.paths)
        if not summary.segments:
            result.summary += (
                f"\nNo joint was tracked. Check {'--job' if job else '--joint'}, and the stripe "
                "with `weldsight stripe`."
            )


def summarize_tracking(result: CommandResult, summary: TrackSummary) -> None:
    """Set the text and data of `result` to the frame counts and the tracked segments."""
    from weldsight.seam.result import list_cause_counts

    frame_count = summary.status_counts.total()
    counts = {status: summary.status_counts[status] for status in SEAM_STATUSES}
    causes = list_cause_counts(summary.cause_counts)
    result.data = {"frames": frame_count, **counts, "causes": causes, "stretches": summary.segments}
    lines = [f"{format_count(frame_count, 'frame')}: {format_status_counts(counts)}"]
    if summary.cause_counts:
        by_frequency = dict(summary.cause_counts.most_common())
        lines.append(f"Without a measured point: {format_status_counts(by_frequency)}")
    for segment in summary.segments[:MAX_LISTED_COUNT]:
        lines.append(f"Seam from {segment['start']} to {segment['end']}")
    if len(summary.segments) > MAX_LISTED_COUNT:
        lines.append(f"and {len(summary.segments) - MAX_LISTED_COUNT} more")
    result.summary = "\n".join(lines)
