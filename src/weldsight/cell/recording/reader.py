"""Reading of recordings, including truncated and damaged files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from weldsight.cell.recording.codec import decode_record
from weldsight.cell.recording.container import (
    FILE_SUFFIX,
    RecordKind,
    check_signature,
    read_raw_records,
)
from weldsight.cell.recording.schema import FooterRecord, FrameRecord, HeaderRecord
from weldsight.errors import WeldsightError
from weldsight.io.directories import list_files
from weldsight.io.error_formatting import format_first_error
from weldsight.sensor.rig import Rig


class RecordingFile:
    """One `.weldrec` file: a clip, a segment of frames between events, or a log file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_count = 0  # The maximum number of damaged regions that one read has skipped.
        header: HeaderRecord | None = next(self.read_records(RecordKind.HEADER), None)
        if header is None:
            raise WeldsightError(
                f"{path}: the header is truncated or damaged. Copy the file again."
            )
        self.header = header
        try:
            self.rig = Rig.model_validate(header.rig)
        except ValidationError as error:
            raise WeldsightError(
                f"{path}: the stored rig is invalid ({format_first_error(error)}). "
                f"Use weldsight {header.release} or later."
            ) from None

    @property
    def is_log(self) -> bool:
        """Whether this is a log file, which has no frames."""
        return self.header.content_type == "log"

    def read_records(self, *kinds: RecordKind) -> Iterator[Any]:
        """Yield the intact records of `kinds` as schema models, in file order.

        A table yields one model for each row. Damaged records update `damaged_count`.
        """
        damaged_count = 0
        try:
            with self.path.open("rb") as file:
                check_signature(file)
                for raw_record in read_raw_records(file, *kinds):
                    try:
                        records = None if raw_record is None else decode_record(raw_record)
                    except ValueError:
                        records = None
                    if records is None:
                        damaged_count += 1
                        self.damaged_count = max(self.damaged_count, damaged_count)
                    else:
                        yield from records
        except OSError as error:
            raise WeldsightError(
                f"{self.path}: {error.strerror}. Check the path and its permissions."
            ) from error

    def read_frames(self) -> Iterator[FrameRecord]:
        """Yield the tracking camera's frames."""
        return self.read_records(RecordKind.FRAME)

    def read_footer(self) -> FooterRecord | None:
        """Return the footer, or None if the file is truncated or still being written."""
        return next(self.read_records(RecordKind.END), None)


@dataclass(frozen=True)
class Recording:
    """One recording file, or all recording files in a directory."""

    path: Path
    files: list[RecordingFile]  # Oldest first.
    errors: list[WeldsightError]  # One for each file in the directory that failed to open.

    @classmethod
    def open(cls, path: str | Path) -> Recording:
        """Open a file or a directory. Raises `WeldsightError` if no file can be opened."""
        path = Path(path)
        files, errors = [], []
        for file_path in list_files(path, {FILE_SUFFIX}) if path.is_dir() else [path]:
            try:
                files.append(RecordingFile(file_path))
            except WeldsightError as error:
                errors.append(error)
        if files:
            return cls(path, files, errors)
        if errors:
            raise errors[0]
        raise WeldsightError(
            f"{path}: no {FILE_SUFFIX} files. Pass the directory in recording.folder, or a clip."
        )

    @property
    def clips(self) -> list[RecordingFile]:
        """The files that can contain frames."""
        return [file for file in self.files if not file.is_log]

    @property
    def rig(self) -> Rig:
        """The rig that all clips share, or that of the newest file if there are no clips."""
        first, *others = self.clips or self.files[-1:]
        if any(file.rig != first.rig for file in others):
            raise WeldsightError(f"{self.path}: the clips have different rigs. Pass a single clip.")
        return first.rig

    def read_frames(self) -> Iterator[FrameRecord]:
        """Yield the frames of all clips. `taken_s` jumps between clips, backward after a reboot."""
        for clip in self.clips:
            yield from clip.read_frames()
