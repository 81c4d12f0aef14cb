"""The `weldsight scan` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import (
    MAX_LISTED_COUNT,
    CommandResult,
    format_count,
    print_stderr,
    report_result,
    show_progress,
)
from weldsight.cli.track import summarize_tracking

if TYPE_CHECKING:
    from weldsight.io.pose_matching.matcher import PoseMatch
    from weldsight.pipelines.scan import ScanSummary

_EXCLUSION_DESCRIPTIONS = {
    "off_part": "off the part",
    "outlier": "off the seam's curve",
    "too_short": "in a segment that is too short",
}


def scan_seam(
    inputs: options.Inputs,
    output: options.OutputDirectory,
    rig_path: options.RigFile,
    pose_path: options.PoseFile,
    pose_format: options.PoseFormat,
    joint: options.TrackedJoint = "auto",
    job_path: options.JobFile = None,
    pose_unit: options.PoseUnit = None,
    match_by: options.MatchBy = "auto",
    first_frame_index: options.FirstFrameIndex = None,
    frame_times: options.FrameTimes = None,
    time_offset: options.TimeOffset = None,
    max_pose_gap: options.MaxPoseGap = None,
    orientation: options.Orientation = "auto",
    roi: options.Roi = None,
    coast: Annotated[
        float,
        typer.Option(min=0, metavar="MM", help="Travel without the joint before the seam ends."),
    ] = 25,
    max_sigma: options.MaxSigma = None,
    laser_tilt: options.LaserTilt = 0,
    overlays: options.SeamOverlays = False,
    full_size: options.FullSize = False,
    model: options.Model = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Convert frames and robot poses to a point cloud and a torch path in the robot's base."""
    roi_px = options.parse_roi_option(roi)
    from weldsight.io.frames import require_sources
    from weldsight.io.output.staging import stage_run
    from weldsight.io.pose_matching.matcher import PoseMatchOptions, match_poses
    from weldsight.io.pose_matching.posed_frames import read_matched_frames
    from weldsight.io.poses.reader import read_poses
    from weldsight.pipelines import scan
    from weldsight.pipelines.runner import choose_overlay_side_px
    from weldsight.seam.job import Job
    from weldsight.seam.tracking.tracker import SeamTracker
    from weldsight.sensor.rig import Rig

    input_paths = [*inputs, rig_path, job_path, pose_path, frame_times]
    with (
        report_result(as_json) as result,
        stage_run(output, "scan", scan.OUTPUT_NAMES, input_paths) as staging,
    ):
        match_options = PoseMatchOptions(
            match_by, first_frame_index, frame_times, time_offset, max_pose_gap
        )
        rig = Rig.load(rig_path)
        job = None if job_path is None else Job.load(job_path)
        poses = read_poses(pose_path, pose_format, pose_unit)
        rig.require_tool_from_camera()
        sources = require_sources(inputs)
        match = match_poses(sources, poses, match_options)
        scan.check_robot_moved(match, rig, pose_path)
        if match.unmatched_names:
            print_stderr(
                f"warning: {pose_path}: {match.describe_unmatched()}. These frames are skipped."
            )
        tracker = SeamTracker(
            joint,
            rig,
            orientation=orientation,
            roi=roi_px,
            model=model,
            device=device,
            threads=1,  # Frames run in parallel.
            job=job,
            coast_mm=coast,
            max_sigma_mm=max_sigma,
            laser_tilt_deg=laser_tilt,
        )
        frame_count = sum(match.has_pose)
        posed_seams = scan.track_posed_frames(tracker, read_matched_frames(sources, poses, match))
        summary = scan.write_scan(
            show_progress(posed_seams, "Frames", frame_count),
            rig,
            staging.path,
            frame_count=frame_count,
            pose_format=pose_format,
            overlay_side_px=choose_overlay_side_px(sources, full_size) if overlays else None,
        )
        summarize_tracking(result, summary.tracking)
        _summarize_pose_match(result, match)
        _summarize_paths(result, summary)
        result.files = staging.get_final_paths(summary.output_paths)
        if not summary.torch_paths:
            result.add_error(
                f"no {tracker.joint} joint was tracked for 2 mm, so there is no path. "
                f"Check {'--job' if job else '--joint'}."
            )


def _summarize_pose_match(result: CommandResult, match: PoseMatch) -> None:
    result.data |= {"matched_by": match.method, "frames_without_pose": match.unmatched_names}
    if match.detail:
        result.summary += f"\nPoses matched by {match.method}: {match.detail}"


def _summarize_paths(result: CommandResult, summary: ScanSummary) -> None:
    paths = [
        {
            "start": str(path.segment.frame_names[0]),
            "end": str(path.segment.frame_names[-1]),
            "length_mm": path.distances_mm[-1],
            "residual_mm": path.residual_mm,
        }
        for path in summary.torch_paths
    ]
    result.data |= {
        "cloud_points": summary.cloud_point_count,
        "paths": paths,
        "excluded_frames": summary.excluded_frames,
    }
    result.summary += f"\n{summary.cloud_point_count} points in the cloud"
    for path in paths[:MAX_LISTED_COUNT]:
        result.summary += (
            f"\nA path of {path['length_mm']:.1f} mm from {path['start']} to {path['end']}, "
            f"{path['residual_mm']:.2f} mm RMS from its points"
        )
    for cause, frame_names in summary.excluded_frames.items():
        listed_names = ", ".join(frame_names[:MAX_LISTED_COUNT])
        if len(frame_names) > MAX_LISTED_COUNT:
            listed_names += ", ..."
        result.summary += (
            f"\nIn no path, {_EXCLUSION_DESCRIPTIONS[cause]}: "
            f"{format_count(len(frame_names), 'frame')} ({listed_names})"
        )
