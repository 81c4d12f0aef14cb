"""Export of recordings as CSV tables and image files."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, count
from pathlib import Path

import numpy as np

from weldsight.cell.ipc.messages import TrackerOutputs
from weldsight.cell.recording.comparison import compute_max_difference_mm, is_same_output
from weldsight.cell.recording.container import RecordKind
from weldsight.cell.recording.reader import RecordingFile
from weldsight.cell.recording.schema import (
    DefectRecord,
    EventRecord,
    ImageRecord,
    MeasurementRecord,
    RobotStateRecord,
)
from weldsight.concurrency import map_parallel
from weldsight.errors import WeldsightError
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.io.atomic_write import write_atomically
from weldsight.io.csv_writer import FrameCsvWriter, escape_formula, open_frame_csv
from weldsight.io.images import write_image

FilesByName = dict[str, RecordingFile]
_Row = list[object]


def _build_xyz_columns(prefix: str) -> list[str]:
    return [f"{prefix}{axis}_mm" for axis in "xyz"]


_KUKA_CONVENTION = POSE_CONVENTIONS["kuka"]
_LOG_BATCH_SIZE = 1024  # Measurements whose poses are converted in one call.

_TIME_COLUMNS = ("time", "time_s")
_POSE_COLUMNS = [f"tool_{name}" for name in _KUKA_CONVENTION.column_names]
_MEASUREMENT_COLUMNS = (
    *_TIME_COLUMNS,
    "status",
    "x_px",
    "y_px",
    *_build_xyz_columns(""),
    *_build_xyz_columns("base_"),
    "sigma_mm",
    "gap_mm",
    "mismatch_mm",
    "area_mm2",
    "base_sigma_mm",
    "joint",
    "event",
    *_POSE_COLUMNS,
    "heartbeat",
    "dropped",
    "running",
    "joint_asked",
    "weld",
)
_LOG_COLUMNS = (*_MEASUREMENT_COLUMNS, "latency_s", "coverage", "job", "cause")
_ROBOT_COLUMNS = (
    *_TIME_COLUMNS,
    *_POSE_COLUMNS,
    *_build_xyz_columns("programmed_"),
    *_build_xyz_columns("correction_"),
    *_build_xyz_columns("error_"),
)
_EVENT_COLUMNS = (*_TIME_COLUMNS, "cause", "filmed")
_DEFECT_COLUMNS = (
    *_TIME_COLUMNS,
    "label",
    "score",
    "verdict",
    "alarm",
    *_build_xyz_columns("base_"),
    "sizes_mm",
    "picture",
    "learned_from_simulation",
)
REPLAY_COLUMNS = (*_MEASUREMENT_COLUMNS, "same", "recorded_status", "difference_mm", "job", "cause")
LOG_TABLE_NAMES = ("log.csv", "robot.csv", "events.csv", "defects.csv")


def assign_unique_names(files: Iterable[RecordingFile]) -> FilesByName:
    """Return each distinct file under its file name, with a number appended on a collision."""
    files_by_name: FilesByName = {}
    for file in {file.path.resolve(): file for file in files}.values():
        name, numbers = file.path.name, count(2)
        while name in files_by_name:
            name = f"{file.path.stem}-{next(numbers)}{file.path.suffix}"
        files_by_name[name] = file
    return files_by_name


def add_replay_row(
    table: FrameCsvWriter,
    frame_name: str,
    file: RecordingFile,
    record: MeasurementRecord,
    replayed: TrackerOutputs,
) -> None:
    """Write a row of `REPLAY_COLUMNS`: the replayed outputs, and how they differ from `record`."""
    recorded = record.outputs
    (pose,) = _convert_poses(file, [record])
    table.write_row(
        frame_name,
        *_format_measurement(file, record, replayed, pose),
        int(is_same_output(recorded, replayed)),
        recorded.status,
        *_format_numbers([compute_max_difference_mm(recorded, replayed)]),
        record.job_number,
        replayed.cause,
    )


def export_images(file: RecordingFile, kind: RecordKind, output_directory: Path) -> Iterator[None]:
    """Write the images of `kind` as numbered files, lazily: each step completes one file."""

    def write_indexed_image(item: tuple[int, ImageRecord]) -> None:
        index, record = item
        suffix = ".png" if record.pixels.dtype in (np.uint8, np.uint16) else ".tiff"
        write_image(output_directory / f"{index:06}{suffix}", record.pixels)

    return map_parallel(write_indexed_image, enumerate(file.read_records(kind)))


def export_log(
    files: FilesByName,
    output_directory: Path,
    with_progress: Callable[[list[str]], Iterable[str]],
) -> list[Path]:
    """Write the tables of `LOG_TABLE_NAMES` and the defects' close-ups; return the tables' paths.

    Clips duplicate rows of the log, so they are read only if `files` has no log file.
    """
    names = [name for name, file in files.items() if file.is_log] or list(files)
    paths = [output_directory / name for name in LOG_TABLE_NAMES]
    log_path, robot_path, event_path, defect_path = paths
    with (
        open_frame_csv(log_path, _LOG_COLUMNS) as log_table,
        open_frame_csv(robot_path, _ROBOT_COLUMNS) as robot_table,
        open_frame_csv(event_path, _EVENT_COLUMNS) as event_table,
        open_frame_csv(defect_path, _DEFECT_COLUMNS) as defect_table,
    ):
        for name in with_progress(names):
            file, close_up_directory = files[name], Path("defects", Path(name).stem)
            for table, rows in (
                (log_table, _generate_log_rows(file)),
                (robot_table, _generate_robot_rows(file)),
                (event_table, _generate_event_rows(file)),
                (defect_table, _export_defects(file, output_directory, close_up_directory)),
            ):
                for index, row in enumerate(rows):
                    table.write_row(f"{name}:{index}", *row)
    return paths


def _generate_log_rows(file: RecordingFile) -> Iterator[_Row]:
    records = file.read_records(RecordKind.OUTPUTS, RecordKind.FRAME)
    batch_size = _LOG_BATCH_SIZE if file.is_log else 1  # A clip's records include the pixels.
    for batch in batched(records, batch_size, strict=False):
        for record, pose in zip(batch, _convert_poses(file, batch), strict=True):
            yield [
                *_format_measurement(file, record, record.outputs, pose),
                f"{record.published_s - record.taken_s:.6f}",
                *_format_numbers([record.coverage]),
                record.job_number,
                record.cause,
            ]


def _generate_robot_rows(file: RecordingFile) -> Iterator[_Row]:
    state: RobotStateRecord
    for state in file.read_records(RecordKind.ROBOT):
        error_mm = state.error_mm or [None] * 3
        yield [
            *_format_times(file, state.time_s),
            *_format_numbers(
                [*state.actual, *state.programmed_mm, *state.correction_mm, *error_mm]
            ),
        ]


def _generate_event_rows(file: RecordingFile) -> Iterator[_Row]:
    event: EventRecord
    for event in file.read_records(RecordKind.EVENT):
        yield [*_format_times(file, event.time_s), escape_formula(event.cause), int(event.has_clip)]


def _export_defects(
    file: RecordingFile, output_directory: Path, close_up_directory: Path
) -> Iterator[_Row]:
    """Write each defect's close-up and yield its row. `close_up_directory` is relative."""
    defect: DefectRecord
    for index, defect in enumerate(file.read_records(RecordKind.DEFECT)):
        close_up_path = close_up_directory / f"{index:06}.jpg" if defect.jpeg else None
        if close_up_path:
            write_atomically(output_directory / close_up_path, defect.jpeg)
        yield [
            *_format_times(file, defect.time_s),
            escape_formula(defect.label),
            *_format_numbers([defect.score]),
            defect.verdict and escape_formula(defect.verdict),
            int(defect.alarm),
            *_format_numbers(defect.base_point_mm or [None] * 3),
            json.dumps({name: round(size_mm, 4) for name, size_mm in defect.sizes_mm.items()}),
            close_up_path and close_up_path.as_posix(),
            None if defect.learned_from_simulation is None else int(defect.learned_from_simulation),
        ]


def _format_measurement(
    file: RecordingFile,
    record: MeasurementRecord,
    outputs: TrackerOutputs,
    pose: Sequence[float | None],
) -> _Row:
    """Return the values of `_MEASUREMENT_COLUMNS`, with `outputs` instead of the record's own."""
    numbers = [
        *(outputs.point_px or [None] * 2),
        *(outputs.point_mm or [None] * 3),
        *(outputs.base_point_mm or [None] * 3),
        outputs.sigma_mm,
        outputs.gap_mm,
        outputs.mismatch_mm,
        outputs.area_mm2,
        outputs.base_sigma_mm,
    ]
    return [
        *_format_times(file, record.taken_s),
        outputs.status,
        *_format_numbers(numbers),
        outputs.joint,
        outputs.event,
        *_format_numbers(pose),
        record.heartbeat,
        record.dropped_count,
        int(record.is_running),
        record.requested_joint,
        record.weld_id,
    ]


def _convert_poses(
    file: RecordingFile, records: Sequence[MeasurementRecord]
) -> list[Sequence[float | None]]:
    """Return each record's pose as KUKA's x, y, z, A, B, C. An unknown pose is all None."""
    matrices = [record.base_from_tool for record in records if record.base_from_tool]
    try:
        rows = (
            _KUKA_CONVENTION.to_rows(np.reshape(matrices, (-1, 4, 4))).tolist() if matrices else ()
        )
    except ValueError:
        raise WeldsightError(
            f"{file.path}: base_from_tool has an invalid rotation matrix. Copy the file again."
        ) from None
    poses, unknown_pose = iter(rows), [None] * len(_POSE_COLUMNS)
    return [next(poses) if record.base_from_tool else unknown_pose for record in records]


def _format_times(file: RecordingFile, time_s: float) -> tuple[str, str]:
    return file.header.to_wall_time(time_s).isoformat(timespec="milliseconds"), f"{time_s:.6f}"


def _format_numbers(values: Iterable[float | None]) -> list[str | None]:
    return [None if value is None else f"{value:z.4f}" for value in values]
