"""Replay of recorded frames through the tracker."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from weldsight.cell.config.settings import JobsByNumber, TrackingSettings
from weldsight.cell.ipc.messages import TrackerOutputs
from weldsight.cell.recording.comparison import ReplayComparison, is_same_output
from weldsight.cell.recording.metadata import collect_metadata
from weldsight.cell.recording.reader import RecordingFile
from weldsight.cell.recording.schema import FrameRecord, RecordingMetadata
from weldsight.cell.tracking.processor import FrameProcessor
from weldsight.concurrency import prefetch
from weldsight.errors import WeldsightError
from weldsight.io.error_formatting import format_first_error
from weldsight.runtime.devices import Device

# Lengths to which recorded values are truncated in messages.
_MAX_CHECKSUM_CHARS = 12
_MAX_VALUE_CHARS = 60


class _CachedProcessor(NamedTuple):
    key: object  # The recorded tracking settings, rig and jobs.
    processor: FrameProcessor
    metadata: RecordingMetadata


class Replayer:
    """Tracks recorded frames again, and accumulates the differences in `comparison`.

    Args:
        model: A model name or directory, or None for the recorded model.
        device: The device to run the model on.
    """

    def __init__(self, model: str | None = None, device: Device = "cpu") -> None:
        self.comparison = ReplayComparison()
        self._model = model
        self._device = device
        self._cached: _CachedProcessor | None = None

    def replay_clip(self, clip: RecordingFile) -> Iterator[tuple[FrameRecord, TrackerOutputs]]:
        """Yield each frame of `clip` with its replayed outputs."""
        previous: FrameRecord | None = None
        tracker_state, is_identical = b"", True
        for frame in prefetch(clip.read_frames()):
            processor, metadata = self._load_processor(clip)
            is_consecutive = (
                previous is not None
                and frame.heartbeat == previous.heartbeat + 1
                and frame.commands == previous.commands
            )
            # An empty state within a sequence means that frames paused or the tracker restarted.
            if not is_consecutive or (is_identical and not frame.memory):
                tracker_state = frame.memory
            outputs, tracker_state = self._process_frame(processor, clip, frame, tracker_state)
            previous, recorded = frame, frame.outputs
            self.comparison.add_frame(recorded, outputs)
            is_identical = is_same_output(recorded, outputs)
            if not is_identical:
                for cause in _describe_metadata_changes(clip.header, metadata):
                    self.comparison.add_cause(cause)
            yield frame, outputs

    def _process_frame(
        self,
        processor: FrameProcessor,
        clip: RecordingFile,
        frame: FrameRecord,
        tracker_state: bytes,
    ) -> tuple[TrackerOutputs, bytes]:
        """Return the outputs and the next state. An unreadable state is treated as empty."""
        inputs = (frame.pixels, frame.base_from_tool, frame.commands)
        try:
            seam, next_state = processor(*inputs, tracker_state)
        except WeldsightError:
            try:
                seam, next_state = processor(*inputs, b"")
            except WeldsightError as error:
                raise WeldsightError(f"{clip.path}: {error}") from None
            self.comparison.add_cause("the recorded tracker state could not be read")
        return TrackerOutputs.from_seam(seam), next_state

    def _load_processor(self, clip: RecordingFile) -> tuple[FrameProcessor, RecordingMetadata]:
        """Return a processor for the clip's settings and rig, reusing the last one if possible."""
        key = (clip.header.tracking, clip.header.rig, clip.header.jobs)
        if not self._cached or self._cached.key != key:
            table = clip.header.tracking | {"rig": None, "device": self._device}
            if self._model:
                table["model"] = self._model
            try:
                settings = TrackingSettings.model_validate(table, extra="ignore")
                jobs = TypeAdapter(JobsByNumber).validate_python(clip.header.jobs)
                metadata = collect_metadata(settings, clip.rig, jobs)
                processor = FrameProcessor(settings, clip.rig, jobs)
                self._cached = _CachedProcessor(key, processor, metadata)
            except ValidationError as error:
                raise WeldsightError(
                    f"{clip.path}: the stored settings are invalid ({format_first_error(error)}). "
                    f"Use weldsight {clip.header.release} or later."
                ) from None
            except WeldsightError as error:
                raise WeldsightError(f"{clip.path}: {error} See --model and --device.") from None
        return self._cached.processor, self._cached.metadata


def _describe_metadata_changes(
    recorded: RecordingMetadata, current: RecordingMetadata
) -> list[str]:
    """Return one message for each difference that can change the tracker's outputs."""
    comparisons = (
        ("model", recorded.model_sha256, current.model_sha256, _MAX_CHECKSUM_CHARS),
        ("release", recorded.release, current.release, _MAX_VALUE_CHARS),
        ("device", recorded.tracking.get("device"), current.tracking["device"], _MAX_VALUE_CHARS),
        ("processor", recorded.processor, current.processor, _MAX_VALUE_CHARS),
    )
    return [
        f"it was recorded with another {name} ({str(recorded_value)[:max_chars]})"
        for name, recorded_value, current_value, max_chars in comparisons
        if recorded_value != current_value
    ]
