"""The state that the cell's processes share: frames, measurements, commands and health."""

import ctypes
import multiprocessing
import time
from collections.abc import Callable, Iterable
from multiprocessing.sharedctypes import RawValue
from typing import Literal, NamedTuple

from weldsight.cell.ipc.messages import (
    NO_JOB,
    CaptureMetadata,
    Commands,
    DefectMessage,
    RobotState,
    SeamMeasurement,
    StripeMessage,
    TrackerOutputs,
    WorkerHealth,
    WorkerState,
)
from weldsight.cell.ipc.ring_buffer import FrameRing, MessageRing
from weldsight.seam.joint_names import JOINT_CHOICES, JointChoice

StatusCause = Literal[
    "none", "starting", "stopped", "no frames", "no stripe", "no seam", "unknown job"
]

MP_CONTEXT = multiprocessing.get_context("spawn")
HEALTH_REPORT_INTERVAL_S = 0.5
_HEALTH_TIMEOUT_S = 12.0  # Time without a report after which a worker has a fault; empirical.
_MAX_MESSAGE_LENGTH = 400  # In characters; keeps a health report within its ring slot.
_STARTUP_POLL_INTERVAL_S = 0.02


class FrameChannel:
    """One camera's frames and their metadata.

    The semaphore `frame_ready` is released for each frame, so that one reader can block on it.
    """

    def __init__(self, size_bytes: int) -> None:
        self.frames = FrameRing(size_bytes)
        self.captures = MessageRing[CaptureMetadata](slot_count=8, slot_bytes=512)
        self.frame_ready = MP_CONTEXT.Semaphore(0)


class CellControls:
    """The current commands. Modbus and the console both write them, so each has its own word."""

    def __init__(
        self, joint: JointChoice, running: bool, job_number: int, job_numbers: Iterable[int]
    ) -> None:
        self._known_job_numbers = frozenset({NO_JOB, *job_numbers})
        self._job_number = RawValue(ctypes.c_int32, job_number)
        self._is_running = RawValue(ctypes.c_bool, running)
        self._joint_index = RawValue(ctypes.c_int32, JOINT_CHOICES.index(joint))
        self._weld_id = RawValue(ctypes.c_int64)
        self.acknowledged_alarm_count = RawValue(ctypes.c_int64)
        # The value of the Modbus register, stored here so that it survives a Modbus restart.
        self.acknowledge_register = RawValue(ctypes.c_bool)

    @property
    def commands(self) -> Commands:
        """A snapshot of the current commands."""
        return Commands(
            self._is_running.value,
            JOINT_CHOICES[self._joint_index.value],
            self._weld_id.value,
            self._job_number.value,
        )

    def is_job_known(self, job_number: int) -> bool:
        """Return whether `job_number` is `NO_JOB`, or the number of a job in the settings."""
        return job_number in self._known_job_numbers

    def set_running(self, running: bool) -> None:
        """Start or stop tracking. A start begins a new weld."""
        # An unchanged value is not written, because that could undo the other writer's change.
        if running != self._is_running.value:
            self._weld_id.value += running
            self._is_running.value = running

    def set_joint(self, joint: JointChoice) -> None:
        """Select the joint to track. A change begins a new weld."""
        if joint != self.commands.joint:
            self._weld_id.value += 1
            self._joint_index.value = JOINT_CHOICES.index(joint)

    def set_job(self, job_number: int) -> None:
        """Select a job. A change begins a new weld, and an unknown number gives no point."""
        if job_number != self._job_number.value:
            self._weld_id.value += 1
            self._job_number.value = job_number


class OutputSnapshot(NamedTuple):
    """The outputs that may be sent to a robot at one instant."""

    outputs: TrackerOutputs  # Only the status "lost" if there is no current measurement.
    cause: StatusCause  # Why the status is not "tracking".
    age_s: float | None  # Since the latest measurement's exposure; None before the first.
    measurement: SeamMeasurement | None  # The latest, even if expired, for its counters.
    job_number: int | None  # The active job, to which `outputs` belong; None if it is unknown.


class HealthReporter:
    """Publishes one worker's health. A worker in the state "ok" must report periodically."""

    def __init__(self) -> None:
        self._reports = MessageRing[tuple[WorkerHealth, float]](slot_count=8, slot_bytes=4096)
        self("starting")

    def __call__(self, state: WorkerState, message: str = "", **metrics: float | str) -> None:
        """Publish a health report, stamped with the current time."""
        health = WorkerHealth(state, message[:_MAX_MESSAGE_LENGTH], metrics)
        self._reports.put((health, time.monotonic()))

    @property
    def health(self) -> WorkerHealth:
        """The latest report, or a fault if the worker has stopped reporting."""
        health, _ = self._get_latest_report()
        if self.report_age_s > _HEALTH_TIMEOUT_S:
            return WorkerHealth("fault", "The process is not responding.", health.metrics)
        return health

    @property
    def report_age_s(self) -> float:
        """The time since the latest report if its state is "ok", and otherwise 0."""
        health, report_time_s = self._get_latest_report()
        return time.monotonic() - report_time_s if health.state == "ok" else 0.0

    def _get_latest_report(self) -> tuple[WorkerHealth, float]:
        return self._reports.get_latest() or (WorkerHealth("starting", "", {}), 0.0)


class SharedState:
    """All shared memory of a cell. Each ring has exactly one writer process.

    Args:
        joint: The initial joint.
        running: Whether tracking is initially on.
        max_age_s: The time from a frame's exposure until its measurement expires.
        frame_buffer_bytes: The size of the tracking camera's frame ring.
        inspection_buffer_bytes: The size of the inspection camera's frame ring.
        worker_names: The workers that get a health reporter.
        job_number: The initial job.
        job_numbers: The numbers of all jobs in the settings.
    """

    def __init__(
        self,
        joint: JointChoice = "auto",
        running: bool = True,
        max_age_s: float = 0.04,
        frame_buffer_bytes: int = 1 << 20,
        inspection_buffer_bytes: int = 1 << 20,
        worker_names: Iterable[str] = (),
        job_number: int = NO_JOB,
        job_numbers: Iterable[int] = (),
    ) -> None:
        self.max_age_s = max_age_s
        self.controls = CellControls(joint, running, job_number, job_numbers)
        self.camera = FrameChannel(frame_buffer_bytes)
        self.inspection_camera = FrameChannel(inspection_buffer_bytes)
        self.measurements = MessageRing[SeamMeasurement](slot_count=8192, slot_bytes=2048)
        self.stripe_samples = MessageRing[StripeMessage](slot_count=4, slot_bytes=24 << 10)
        self.robot_states = MessageRing[RobotState](slot_count=8192, slot_bytes=320)
        self.defects = MessageRing[DefectMessage](slot_count=128, slot_bytes=26 << 10)
        # The simulated torch, as (time_s, x_mm, y_mm, z_mm).
        self.simulated_positions = MessageRing[tuple[float, ...]](slot_count=256, slot_bytes=160)
        self.reporters = {name: HealthReporter() for name in worker_names}
        self._alarm_count = RawValue(ctypes.c_int64)

    def read_snapshot(self, now_s: float | None = None) -> OutputSnapshot:
        """Return the outputs that are valid at `now_s`, which defaults to the current time.

        The reader checks the age, so the outputs expire even if the tracker hangs or exits.
        """
        latest, commands = self.measurements.get_latest(), self.controls.commands
        now_s = time.monotonic() if now_s is None else now_s
        age_s = None if latest is None else max(now_s - latest.capture.timestamp_s, 0.0)
        job_number = (
            commands.job_number if self.controls.is_job_known(commands.job_number) else None
        )
        cause: StatusCause
        if not commands.is_running:
            cause = "stopped"
        elif job_number is None:
            cause = "unknown job"
        elif latest is None or age_s is None:
            cause = "starting"
        elif age_s > self.max_age_s:
            cause = "no frames"
        elif latest.commands != commands:
            cause = "starting"
        else:
            if latest.outputs.status == "tracking":
                cause = "none"
            else:
                cause = "no seam" if latest.coverage else "no stripe"
            return OutputSnapshot(latest.outputs, cause, age_s, latest, job_number)
        return OutputSnapshot(TrackerOutputs("lost"), cause, age_s, latest, job_number)

    @property
    def worker_health(self) -> dict[str, WorkerHealth]:
        """The health of each worker, by name."""
        return {name: reporter.health for name, reporter in self.reporters.items()}

    @property
    def has_unmeasured_frame(self) -> bool:
        """Whether the newest frame has no measurement yet."""
        capture, measurement = self.camera.captures.get_latest(), self.measurements.get_latest()
        return capture is not None and (measurement is None or measurement.capture != capture)

    def wait_until_started(
        self, *worker_names: str, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        """Block while any of these workers is starting. Workers that the cell lacks are ignored."""
        reporters = [self.reporters[name] for name in worker_names if name in self.reporters]
        while any(reporter.health.state == "starting" for reporter in reporters):
            sleep(_STARTUP_POLL_INTERVAL_S)

    def publish_defect(self, defect: DefectMessage) -> None:
        """Publish `defect`, and raise the alarm if `defect.alarm` is set."""
        self.defects.put(defect)
        self._alarm_count.value += defect.alarm

    @property
    def alarm_count(self) -> int:
        """The number of alarms since the cell started."""
        return int(self._alarm_count.value)

    @property
    def is_alarm_active(self) -> bool:
        """Whether any alarm is unacknowledged."""
        return bool(self.alarm_count > self.controls.acknowledged_alarm_count.value)

    def acknowledge_alarms(self) -> None:
        """Acknowledge all alarms so far."""
        self.controls.acknowledged_alarm_count.value = self.alarm_count
