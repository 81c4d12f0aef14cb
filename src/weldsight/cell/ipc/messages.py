"""Messages between the cell's processes. All times are seconds on `time.monotonic`."""

from typing import Literal, NamedTuple

from weldsight.array_types import Floats
from weldsight.cell.ipc.ring_buffer import FrameRef
from weldsight.seam.joint_names import JointChoice, JointName
from weldsight.seam.result import Cause, Seam, SeamStatus

Point = tuple[float, ...]
Pose = tuple[float, ...]  # A 4 x 4 transform as 16 numbers, row-major.
WorkerState = Literal["starting", "waiting", "ok", "fault"]
NO_JOB = 0  # The job number that selects no job.
MAX_JOB_NUMBER = 0xFFFE  # Fits a Modbus register, in which 0xFFFF means unknown.


class CaptureMetadata(NamedTuple):
    """The location and timing of one complete, new frame."""

    frame_ref: FrameRef
    timestamp_s: float  # The source's best estimate of the exposure's midpoint.
    arrival_time_s: float
    missed_count: int  # Frames so far that the source lost or received incomplete.
    base_from_tool: Pose | None = None  # Set only by a source that has poses, such as a recording.


class TrackerOutputs(NamedTuple):
    """The fields of `Seam` that the cell publishes. A replay reproduces them exactly."""

    status: SeamStatus
    event: Literal["start", "end"] | None = None
    joint: JointName | None = None
    point_px: Point | None = None
    point_mm: Point | None = None  # In the camera frame.
    base_point_mm: Point | None = None
    sigma_mm: float | None = None
    gap_mm: float | None = None
    mismatch_mm: float | None = None
    area_mm2: float | None = None
    base_sigma_mm: float | None = None  # Of `base_point_mm`; includes the hand-eye uncertainty.
    cause: Cause | None = None  # None while tracking, and if the frame was not processed.

    @classmethod
    def from_seam(cls, seam: Seam) -> TrackerOutputs:
        """Convert `seam` to built-in types, which pickle compactly and compare by value."""
        return cls(
            status=seam.status,
            event=seam.event,
            joint=seam.joint,
            point_px=_to_point(seam.point_px),
            point_mm=_to_point(seam.point_mm),
            base_point_mm=_to_point(seam.base_point_mm),
            sigma_mm=_to_float(seam.sigma_mm),
            gap_mm=_to_float(seam.gap_mm),
            mismatch_mm=_to_float(seam.mismatch_mm),
            area_mm2=_to_float(seam.area_mm2),
            base_sigma_mm=_to_float(seam.base_sigma_mm),
            cause=seam.cause,
        )


class Commands(NamedTuple):
    """The latest commands from the controller or the operator."""

    is_running: bool
    joint: JointChoice  # Applies only without a job.
    weld_id: int  # Increments at each start and change of joint or job, which resets the tracker.
    job_number: int = NO_JOB  # As requested, so it may be unknown.


class SeamMeasurement(NamedTuple):
    """The result for one frame. It is also published while tracking is stopped."""

    heartbeat: int  # Sequence number, starting at 1.
    capture: CaptureMetadata
    publish_time_s: float
    dropped_count: int  # Frames so far that the source missed or the tracker skipped.
    commands: Commands
    base_from_tool: Pose | None
    tracker_state: bytes  # The serialized state before this frame, from which a replay can start.
    coverage: float  # The stripe's coverage; 0 without a stripe.
    outputs: TrackerOutputs


class StripeMessage(NamedTuple):
    """A measurement with its stripe points. Only some frames have one, for the console."""

    measurement: SeamMeasurement
    points_px: Floats  # Shape (N, 2), subsampled to N <= 1024.


class RobotState(NamedTuple):
    """One cycle of the robot link, in the robot's base frame."""

    time_s: float
    actual: Point  # The measured pose: x, y, z in mm, then KUKA's A, B, C in degrees.
    programmed_mm: Point
    correction_mm: Point  # The total commanded offset.
    error_mm: Point | None  # From the torch to the seam; None if unknown.


class DefectMessage(NamedTuple):
    """A defect that the inspector found behind the torch."""

    time_s: float
    label: str
    score: float
    sizes_mm: dict[str, float]  # Only the measured sizes, such as length or diameter.
    verdict: str | None  # None without acceptance criteria.
    alarm: bool
    base_point_mm: Point | None
    jpeg: bytes  # A close-up of at most 24 KiB.
    learned_from_simulation: bool = False  # The model saw no real image of this class.


class WorkerHealth(NamedTuple):
    """The health of one worker process. The state "waiting" means that its peer is absent."""

    state: WorkerState
    message: str  # Shown to the operator.
    metrics: dict[str, int | float | str]  # Such as `port`, or the count of late replies.


def _to_point(array: Floats | None) -> Point | None:
    return None if array is None else tuple(array.tolist())


def _to_float(value: float | None) -> float | None:
    return None if value is None else float(value)
