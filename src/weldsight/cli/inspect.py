"""The `weldsight inspect` command."""

import math
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from weldsight.cli import options
from weldsight.cli.output import MAX_LISTED_COUNT, report_result, show_progress

_Paths = list[Path] | None


def _declare_inputs(help_text: str) -> Any:
    return typer.Option(metavar="INPUT", help=f"{help_text} May be repeated.", readable=False)


def _declare_length(help_text: str) -> Any:
    return typer.Option(metavar="MM", help=help_text)


def _declare_file(help_text: str) -> Any:
    return typer.Option(help=help_text, dir_okay=False)


def inspect_weld(
    output: options.OutputDirectory,
    rig_path: options.RigFile,
    thickness: Annotated[float, _declare_length("The thickness of the thinner plate.")],
    level: Annotated[str, typer.Option(metavar="B|C|D", help="The quality level; B is strictest.")],
    left: Annotated[_Paths, _declare_inputs("The left image, directory or video.")] = None,
    right: Annotated[_Paths, _declare_inputs("The right image, directory or video.")] = None,
    side_by_side: Annotated[_Paths, _declare_inputs("Frames that hold both views.")] = None,
    poses: Annotated[Path | None, _declare_file("The tool's pose for each pair.")] = None,
    scan: Annotated[_Paths, _declare_inputs("Laser frames of the finished weld.")] = None,
    scan_poses: Annotated[
        Path | None, _declare_file("The tool's pose for each laser frame.")
    ] = None,
    scan_step: Annotated[
        float | None, _declare_length("The travel between laser frames, if there are no poses.")
    ] = None,
    scan_rig: Annotated[
        Path | None, _declare_file("The laser's rig file, if it is another sensor.")
    ] = None,
    pose_format: Annotated[
        options.PoseFormatName | None,
        typer.Option(help="The poses' convention.", case_sensitive=False),
    ] = None,
    pose_unit: options.PoseUnit = None,
    match_by: options.MatchBy = "auto",
    first_frame_index: options.FirstFrameIndex = None,
    frame_times: options.FrameTimes = None,
    time_offset: options.TimeOffset = None,
    max_pose_gap: options.MaxPoseGap = None,
    material: Annotated[
        str, typer.Option(help="The base metal. Aluminum requires --limits.")
    ] = "steel",
    joint: Annotated[
        Literal["butt", "fillet"], typer.Option(help="The weld type.", case_sensitive=False)
    ] = "butt",
    weld_thickness: Annotated[
        float | None, _declare_length("The weld thickness s, if penetration is partial.")
    ] = None,
    throat: Annotated[float | None, _declare_length("The throat a of a fillet weld.")] = None,
    weld_length: Annotated[
        float | None, _declare_length("The required length. Unwelded joint beyond it is allowed.")
    ] = None,
    pipe: Annotated[
        bool | None,
        typer.Option(
            "--pipe/--plate",
            help="Whether the weld runs around a pipe. By default the scan's poses decide.",
        ),
    ] = None,
    limits: Annotated[Path | None, _declare_file("A limits file, in place of ISO 5817.")] = None,
    laser_tilt: options.LaserTilt = 0,
    roi: options.Roi = None,
    min_score: options.MinScore = None,
    torch_mask: options.TorchMask = None,
    model: options.DetectorModel = "fast",
    stripe_model: Annotated[
        str, typer.Option(help="The model for laser frames.", metavar="NAME|PATH")
    ] = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Measure a weld's defects in stereo pairs and laser scans, and evaluate it against limits."""
    from weldsight.io.output.staging import REPORT_NAMES, stage_run

    frame_paths = [path for paths in (left, right, side_by_side, scan) for path in paths or ()]
    other_paths = [rig_path, poses, scan_poses, scan_rig, limits, torch_mask, frame_times]
    output_names = REPORT_NAMES if scan else REPORT_NAMES[:2]
    # Every check is inside the block, so that no failure leaves an earlier report in place.
    with (
        report_result(as_json) as result,
        stage_run(output, "inspect", output_names, [*frame_paths, *other_paths]) as staging,
    ):
        has_stereo = bool(left or right or side_by_side)
        if scan and not has_stereo and not scan_poses:
            poses, scan_poses = None, poses
        if not (has_stereo or scan):
            raise typer.BadParameter("give --left and --right, --side-by-side, or --scan")
        _check_stereo_options(left, right, side_by_side)
        _check_scan_options(scan, scan_poses, scan_step, scan_rig)
        if poses and not has_stereo:
            raise typer.BadParameter("--poses is for stereo pairs, and there are none")
        if (poses or scan_poses) and not pose_format:
            raise typer.BadParameter("poses require --pose-format")
        roi_px = options.parse_roi_option(roi)
        from weldsight.inspection.acceptance.criteria import Criteria
        from weldsight.inspection.acceptance.limits import Limits
        from weldsight.inspection.acceptance.weld_evaluation import judge
        from weldsight.inspection.report import write_report_files
        from weldsight.io.pose_matching.matcher import PoseMatchOptions
        from weldsight.io.poses.reader import read_poses
        from weldsight.pipelines.inspect import LaserInputs, StereoInputs, measure_weld
        from weldsight.sensor.rig import Rig

        criteria = Criteria(
            thickness,
            level,
            material=material,
            joint=joint,
            weld_thickness_mm=weld_thickness,
            throat_mm=throat,
            limits=Limits.load(limits) if limits else None,
            pipe=pipe,
            weld_length_mm=weld_length,
        )
        match_options = PoseMatchOptions(
            match_by, first_frame_index, frame_times, time_offset, max_pose_gap
        )
        rig = Rig.load(rig_path)
        stereo_poses, laser_poses = (
            read_poses(path, pose_format, pose_unit) if path and pose_format else None
            for path in (poses, scan_poses)
        )
        stereo_inputs = laser_inputs = None
        if has_stereo:
            stereo_inputs = StereoInputs(
                left=left or side_by_side or [],
                right=right or None,
                rig=rig,
                poses=stereo_poses,
                torch_mask_path=torch_mask,
                min_score=min_score,
                model=model,
            )
        if scan:
            laser_inputs = LaserInputs(
                frames=scan,
                rig=Rig.load(scan_rig) if scan_rig else rig,
                poses=laser_poses,
                step_mm=scan_step,
                laser_tilt_deg=laser_tilt,
                roi=roi_px,
                model=stripe_model,
            )
        sequence, bead_scan = measure_weld(
            stereo_inputs, laser_inputs, match_options, device, show_progress
        )
        inspection = judge(criteria, sequence, bead_scan)

        result.files = staging.get_final_paths(write_report_files(inspection, staging.path))
        result.data = {
            "verdict": inspection.verdict,
            "reasons": inspection.reasons,
            "findings": Counter(finding.verdict for finding in inspection.findings),
            "out_of_scope": inspection.out_of_scope,
            "pairs": sequence.frame_count if sequence else 0,
            "laser_frames": len(bead_scan.frame_names) if bead_scan else 0,
        }
        heading = f"{criteria.limits.standard}, level {criteria.level}: {inspection.verdict}"
        result.summary = "\n".join([heading, *inspection.reasons[:MAX_LISTED_COUNT]])


def _check_stereo_options(left: _Paths, right: _Paths, side_by_side: _Paths) -> None:
    if bool(left) != bool(right):
        raise typer.BadParameter("give both --left and --right")
    if left and side_by_side:
        raise typer.BadParameter("give --left and --right, or --side-by-side, but not both")


def _check_scan_options(
    scan: _Paths, scan_poses: Path | None, scan_step_mm: float | None, scan_rig: Path | None
) -> None:
    if scan and bool(scan_poses) == (scan_step_mm is not None):
        raise typer.BadParameter("give either --scan-poses or --scan-step")
    if not scan and (scan_poses or scan_step_mm or scan_rig):
        raise typer.BadParameter("give the laser frames with --scan")
    if scan_step_mm is not None and not 0 < scan_step_mm < math.inf:
        raise typer.BadParameter(f"--scan-step must be > 0 and finite, got {scan_step_mm}")
