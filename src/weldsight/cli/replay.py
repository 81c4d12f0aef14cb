"""The `weldsight replay` command."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import CommandResult, format_count, report_result, show_progress
from weldsight.cli.track import SEAM_STATUSES
from weldsight.errors import WeldsightError

if TYPE_CHECKING:
    from weldsight.cell.ipc.messages import TrackerOutputs
    from weldsight.cell.recording.comparison import ReplayComparison
    from weldsight.cell.recording.export import FilesByName
    from weldsight.cell.recording.replay import Replayer
    from weldsight.cell.recording.schema import FrameRecord
    from weldsight.io.output.staging import StagingDirectory

_REPLAY_TABLE_NAME = "replay.csv"


def replay_recordings(
    recordings: Annotated[
        list[Path],
        typer.Argument(metavar="RECORDING", help="Clips, or their directory.", readable=False),
    ],
    output: options.OutputDirectory,
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME|PATH", help="Use this model in place of the recorded one."),
    ] = None,
    device: options.Device = "cpu",
    track: Annotated[bool, typer.Option(help="Track the frames again, and compare.")] = True,
    frames: Annotated[bool, typer.Option("--frames", help="Write the frames as PNG.")] = False,
    log: Annotated[
        bool,
        typer.Option("--log", help="Write the log, the robot's cycles and the defects as CSV."),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Track a cell's recorded frames again, and compare with the recorded outputs."""
    if not (track or frames or log):
        raise typer.BadParameter(
            "leaves nothing to do. Add --frames or --log", param_hint="--no-track"
        )
    from weldsight.cell.recording.export import LOG_TABLE_NAMES, export_log
    from weldsight.io.output.staging import stage_run

    table_names = [_REPLAY_TABLE_NAME] if track else []
    if log:
        table_names += LOG_TABLE_NAMES
    with (
        report_result(as_json) as result,
        stage_run(output, "replay", table_names, recordings) as staging,
    ):
        files = _open_recordings(result, recordings)
        if not files:
            return
        clips = {name: file for name, file in files.items() if not file.is_log}
        _summarize_files(result, files, clips)
        if frames and clips:
            _export_frames(result, clips, staging)
        if track and clips:
            _write_replay_table(result, clips, staging.path / _REPLAY_TABLE_NAME, model, device)
        if log:
            show_log_progress = partial(show_progress, label="Log", total=None)
            result.files += export_log(files, staging.path, show_log_progress)
        elif not clips:
            result.add_error("there is only a log, and no frames. Add --log to write it as tables.")
        result.files = staging.get_final_paths(result.files)
        for file in files.values():
            if file.damaged_count:
                sections = format_count(file.damaged_count, "corrupt section")
                result.add_error(f"{file.path}: {sections} skipped. Copy it again, if you can.")


def _open_recordings(result: CommandResult, paths: list[Path]) -> FilesByName:
    """Return the readable files under `paths`, and add an error for each of the others."""
    from weldsight.cell.recording.export import assign_unique_names
    from weldsight.cell.recording.reader import Recording

    files = []
    for path in paths:
        try:
            recording = Recording.open(path)
        except WeldsightError as error:
            result.add_error(error)
            continue
        files += recording.files
        for file_error in recording.errors:
            result.add_error(file_error)
    return assign_unique_names(files)


def _summarize_files(result: CommandResult, files: FilesByName, clips: FilesByName) -> None:
    footers = [clip.read_footer() for clip in clips.values()]
    missed_count = sum(footer.missed for footer in footers if footer)
    truncated_count = footers.count(None)
    result.data = {"clips": len(clips), "unfinished": truncated_count, "missed": missed_count}
    log_count = len(files) - len(clips)
    result.summary = f"{format_count(len(clips), 'clip')} and {format_count(log_count, 'log file')}"
    if truncated_count:
        result.summary += f"; {format_count(truncated_count, 'clip')} truncated"
    if missed_count:
        result.summary += f"; the recorder missed {format_count(missed_count, 'frame')}"


def _write_replay_table(
    result: CommandResult,
    clips: FilesByName,
    table_path: Path,
    model: str | None,
    device: options.Device,
) -> None:
    from weldsight.cell.recording.export import REPLAY_COLUMNS, add_replay_row
    from weldsight.cell.recording.replay import Replayer
    from weldsight.io.csv_writer import open_frame_csv
    from weldsight.runtime.model_card import StripeCard, open_model

    if model:
        open_model(model, StripeCard)  # An invalid model fails once here, not for each clip.
    replayer = Replayer(model, device)
    with open_frame_csv(table_path, REPLAY_COLUMNS) as table:
        rows = show_progress(_replay_clips(result, replayer, clips), "Frames", _count_frames(clips))
        for name, index, frame, outputs in rows:
            add_replay_row(table, f"{name}:{index}", clips[name], frame, outputs)
    result.files.append(table_path)
    _summarize_comparison(result, replayer.comparison)


def _replay_clips(
    result: CommandResult, replayer: Replayer, clips: FilesByName
) -> Iterator[tuple[str, int, FrameRecord, TrackerOutputs]]:
    """Yield each frame's clip name, index, record and new outputs. A failed clip adds an error."""
    for name, clip in clips.items():
        try:
            for index, (frame, outputs) in enumerate(replayer.replay_clip(clip)):
                yield name, index, frame, outputs
        except WeldsightError as error:
            result.add_error(error)


def _count_frames(clips: FilesByName) -> int | None:
    """Return the total number of frames, or None if a clip is truncated."""
    footers = [clip.read_footer() for clip in clips.values()]
    return None if None in footers else sum(footer.frames for footer in footers if footer)


def _summarize_comparison(result: CommandResult, comparison: ReplayComparison) -> None:
    from weldsight.seam.result import list_cause_counts

    result.data |= {
        "frames": comparison.frame_count,
        **{status: comparison.status_counts[status] for status in SEAM_STATUSES},
        "seam_causes": list_cause_counts(comparison.seam_cause_counts),
        "same": comparison.identical_count,
        "other_status": comparison.status_mismatch_count,
        "largest_difference_mm": comparison.max_difference_mm,
        "causes": comparison.causes,
    }
    frames = format_count(comparison.frame_count, "frame")
    result.summary += (
        f"\n{comparison.identical_count} of {frames} gave exactly the recorded outputs"
    )
    if comparison.identical_count < comparison.frame_count:
        result.summary += f"\n{comparison.status_mismatch_count} had another status"
        if comparison.max_difference_mm is not None:
            result.summary += f"; the maximum difference is {comparison.max_difference_mm:.3g} mm"
        result.summary += f"\nCause: {'; '.join(comparison.causes) or 'unknown'}"


def _export_frames(result: CommandResult, clips: FilesByName, staging: StagingDirectory) -> None:
    from weldsight.cell.recording.container import RecordKind
    from weldsight.cell.recording.export import export_images

    # Users label these frames, so no later run replaces them.
    directories = {name: staging.reserve_permanent(f"frames/{Path(name).stem}") for name in clips}
    for name, clip in clips.items():
        directory = directories[name]
        clip.rig.save(directory / "rig.json")
        tracking = export_images(clip, RecordKind.FRAME, directory)
        inspection = export_images(clip, RecordKind.INSPECTION_FRAME, directory / "inspection")
        # The generators write as they are consumed.
        list(chain(show_progress(tracking, name, _count_frames({name: clip})), inspection))
    result.files.append(staging.path / "frames")
