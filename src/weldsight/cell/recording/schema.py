"""The keys stored in a recording, and the conversions to and from the cell's messages.

The `serialize_*` functions define what is written, and the models define what is read. A model's
stored key is the field's alias, or else its name. No key derives from a field name in
`cell.ipc.messages`, so renaming a field there cannot change a file.

Keys must never be renamed or removed. A later release may add a key with a default, or a record
kind; readers skip both. docs/recording.md specifies the format.
"""

import base64
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import (
    AwareDatetime,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
)

from weldsight.array_types import Image
from weldsight.cell.ipc.messages import (
    NO_JOB,
    Commands,
    DefectMessage,
    RobotState,
    SeamMeasurement,
    TrackerOutputs,
)
from weldsight.seam.joint_names import JointChoice, JointName
from weldsight.seam.result import Cause, SeamStatus

EventCause = Literal["lost", "no-frames", "defect"]
StoredFields = dict[str, object]

_MonotonicTime = Annotated[float, Field(ge=-1e10, le=1e10)]  # Seconds on `time.monotonic`.
_Point3 = tuple[float, float, float]
_Pose = Annotated[
    tuple[Annotated[float, Field(ge=-1e9, le=1e9)], ...], Field(min_length=16, max_length=16)
]
_ImageSide = Annotated[int, Field(gt=0, le=1 << 16)]


class StoredModel(BaseModel):
    """Base class of the models that validate stored records."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True)


class RecordingMetadata(StoredModel):
    """Everything apart from the frames that the tracker's outputs depend on."""

    release: str = Field(alias="weldsight")
    processor: str
    model_sha256: str
    tracking: dict[str, JsonValue]
    rig: dict[str, JsonValue]
    jobs: dict[str, JsonValue] = {}  # The tables of `cell.toml`, by number.


class HeaderRecord(RecordingMetadata):
    """The first record of a file."""

    content_type: str = Field(alias="holds")  # "log", "frames" or an `EventCause`.
    created: Annotated[AwareDatetime, Field(gt="1000-01-01T00:00Z", lt="9000-01-01T00:00Z")]
    created_s: _MonotonicTime  # The same instant as `created`.

    def to_wall_time(self, time_s: float) -> datetime:
        """Convert a time on the recording's monotonic clock to a date and time."""
        return self.created + timedelta(seconds=time_s - self.created_s)


def serialize_header(
    metadata: RecordingMetadata, content_type: str, created: datetime, created_s: float
) -> StoredFields:
    """Return the stored fields of a `HeaderRecord`."""
    return {
        "holds": content_type,
        "created": created,
        "created_s": created_s,
        "weldsight": metadata.release,
        "processor": metadata.processor,
        "model_sha256": metadata.model_sha256,
        "tracking": metadata.tracking,
        "rig": metadata.rig,
        "jobs": metadata.jobs,
    }


class MeasurementRecord(StoredModel):
    """The tracker's inputs and outputs for one frame."""

    heartbeat: int
    taken_s: _MonotonicTime
    published_s: _MonotonicTime
    dropped_count: int = Field(alias="dropped")
    is_running: bool = Field(alias="running")
    requested_joint: JointChoice = Field(alias="joint_asked")
    weld_id: int = Field(alias="weld")
    base_from_tool: _Pose | None
    coverage: float
    status: SeamStatus
    event: Literal["start", "end"] | None
    joint: JointName | None
    point_px: tuple[float, float] | None
    point_mm: _Point3 | None
    base_point_mm: _Point3 | None
    sigma_mm: float | None
    gap_mm: float | None
    mismatch_mm: float | None
    area_mm2: float | None
    base_sigma_mm: float | None = None
    job_number: int = Field(NO_JOB, alias="job")
    cause: Cause | None = None

    @property
    def commands(self) -> Commands:
        """The commands under which the frame was processed."""
        return Commands(
            is_running=self.is_running,
            joint=self.requested_joint,
            weld_id=self.weld_id,
            job_number=self.job_number,
        )

    @property
    def outputs(self) -> TrackerOutputs:
        """The recorded outputs of the tracker."""
        return TrackerOutputs(
            status=self.status,
            event=self.event,
            joint=self.joint,
            point_px=self.point_px,
            point_mm=self.point_mm,
            base_point_mm=self.base_point_mm,
            sigma_mm=self.sigma_mm,
            gap_mm=self.gap_mm,
            mismatch_mm=self.mismatch_mm,
            area_mm2=self.area_mm2,
            base_sigma_mm=self.base_sigma_mm,
            cause=self.cause,
        )


def serialize_measurement(measurement: SeamMeasurement) -> StoredFields:
    """Return the stored fields of a `MeasurementRecord`."""
    commands, outputs = measurement.commands, measurement.outputs
    return {
        "heartbeat": measurement.heartbeat,
        "taken_s": measurement.capture.timestamp_s,
        "published_s": measurement.publish_time_s,
        "dropped": measurement.dropped_count,
        "running": commands.is_running,
        "joint_asked": commands.joint,
        "weld": commands.weld_id,
        "base_from_tool": measurement.base_from_tool,
        "coverage": measurement.coverage,
        "status": outputs.status,
        "event": outputs.event,
        "joint": outputs.joint,
        "point_px": outputs.point_px,
        "point_mm": outputs.point_mm,
        "base_point_mm": outputs.base_point_mm,
        "sigma_mm": outputs.sigma_mm,
        "gap_mm": outputs.gap_mm,
        "mismatch_mm": outputs.mismatch_mm,
        "area_mm2": outputs.area_mm2,
        "base_sigma_mm": outputs.base_sigma_mm,
        "job": commands.job_number,
        "cause": outputs.cause,
    }


class TableLayout(StoredModel):
    """The keys of a table record, whose data holds the rows."""

    columns: list[str]


class ImageLayout(StoredModel):
    """The keys that describe the pixels in an image record's data."""

    shape: tuple[_ImageSide, _ImageSide] | tuple[_ImageSide, _ImageSide, Literal[1, 3, 4]]
    dtype: Annotated[str, StringConstraints(pattern=r"^(\|[ui]1|[<>][uif][248])$")]


class ImageRecord(StoredModel):
    """A camera frame with its timestamp."""

    taken_s: _MonotonicTime
    pixels: Image  # Decoded from the record's data and its `ImageLayout`.


def serialize_image(pixels: Image, timestamp_s: float) -> StoredFields:
    """Return the stored fields of an `ImageRecord`, without the pixel data."""
    return {"taken_s": timestamp_s, "shape": pixels.shape, "dtype": pixels.dtype.str}


class FrameRecord(MeasurementRecord, ImageRecord):
    """A frame of the tracking camera, with all inputs that are needed to replay it."""

    memory: Base64Bytes  # The serialized tracker state before this frame.


def serialize_frame(measurement: SeamMeasurement, pixels: Image) -> StoredFields:
    """Return the stored fields of a `FrameRecord`, without the pixel data."""
    return serialize_measurement(measurement) | {
        "memory": base64.b64encode(measurement.tracker_state),
        "shape": pixels.shape,
        "dtype": pixels.dtype.str,
    }


class RobotStateRecord(StoredModel):
    """One cycle of the robot link, in the robot's base frame."""

    time_s: _MonotonicTime
    actual: tuple[float, float, float, float, float, float]  # x, y, z in mm; A, B, C in degrees.
    programmed_mm: _Point3
    correction_mm: _Point3
    error_mm: _Point3 | None


def serialize_robot_state(state: RobotState) -> StoredFields:
    """Return the stored fields of a `RobotStateRecord`."""
    return {
        "time_s": state.time_s,
        "actual": state.actual,
        "programmed_mm": state.programmed_mm,
        "correction_mm": state.correction_mm,
        "error_mm": state.error_mm,
    }


class EventRecord(StoredModel):
    """An event that triggers a clip."""

    cause: str
    time_s: _MonotonicTime
    has_clip: bool = Field(alias="filmed")  # False if the cause's rate limit was exceeded.


def serialize_event(cause: EventCause, time_s: float, has_clip: bool) -> StoredFields:
    """Return the stored fields of an `EventRecord`."""
    return {"cause": cause, "time_s": time_s, "filmed": has_clip}


class DefectRecord(StoredModel):
    """A defect that the inspector reported."""

    time_s: _MonotonicTime
    label: str
    score: float
    sizes_mm: dict[str, float]
    verdict: str | None
    alarm: bool
    base_point_mm: _Point3 | None
    jpeg: bytes  # The record's data.
    learned_from_simulation: bool | None = None  # None in recordings without this key.


def serialize_defect(defect: DefectMessage) -> StoredFields:
    """Return the stored fields of a `DefectRecord`, without the JPEG."""
    return {
        "time_s": defect.time_s,
        "label": defect.label,
        "score": defect.score,
        "sizes_mm": defect.sizes_mm,
        "verdict": defect.verdict,
        "alarm": defect.alarm,
        "base_point_mm": defect.base_point_mm,
        "learned_from_simulation": defect.learned_from_simulation,
    }


class FooterRecord(StoredModel):
    """The last record of a file that was closed normally."""

    frames: int  # The number of frames written.
    missed: int  # The number of frames that belong in the file but were not written.


def serialize_footer(frame_count: int, missed_count: int) -> StoredFields:
    """Return the stored fields of a `FooterRecord`."""
    return {"frames": frame_count, "missed": missed_count}
