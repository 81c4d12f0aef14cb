"""`SeamTracker`, which runs the whole pipeline from successive frames to the tracked seam."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.concurrency import get_worker_count
from weldsight.errors import WeldsightError
from weldsight.runtime.devices import Device
from weldsight.runtime.openvino_backend import Precision, import_openvino
from weldsight.seam.job import Job, resolve_joint
from weldsight.seam.joint_names import JOINT_CHOICES, JointChoice
from weldsight.seam.joints.network import load_joint_network
from weldsight.seam.result import Seam
from weldsight.seam.tracking.coordinate_spaces import ImageSpace, RobotBaseSpace, TrackingSpace
from weldsight.seam.tracking.live_search import track_live
from weldsight.seam.tracking.serialization import deserialize_state, serialize_state
from weldsight.seam.tracking.state import TrackerState
from weldsight.seam.tracking.track import CoastingLimits
from weldsight.seam.tracking.update import (
    MIN_FULL_COVERAGE,
    TrackerConfig,
    TrackerUpdate,
    update_tracker,
)
from weldsight.sensor.profile_plane import MetricProfilePlane, check_laser_tilt, is_stripe_vertical
from weldsight.sensor.rig import Rig, check_rig_type
from weldsight.stripe.detection import StripeDetection
from weldsight.stripe.finder import FinishDetection, OrientationChoice, StripeFinder
from weldsight.stripe.result import Stripe

SEARCH_RATE_DECAY = 1 / 16  # Per frame, of the moving average of whole-frame searches. Empirical.


class SeamTracker:
    """Tracks one seam through successive frames. Use one tracker per sensor.

    `orientation`, `roi`, `model`, `device`, `precision` and `threads` are the options of
    `StripeFinder`.

    Args:
        joint: The joint type, or "auto" to choose one at the start of each track.
        rig: The sensor's calibration. Without it, results are in pixels.
        job: What is known about the part. `joint` must be "auto", or the job's joint type.
        coast_frames: The number of frames without a measurement after which the seam is lost.
        coast_mm: The same limit as a travel distance, which applies to frames with a pose.
        max_sigma_mm: Replaces the default limit on a measurement's sigma, which is about a pixel.
        laser_tilt_deg: The tilt of the laser plane along the seam.
        live: Keeps the time per frame short and uniform, by searching a band around the previous
            stripe, and the whole frame only while that finds points that the band misses.

    Attributes:
        first_seen: The first measured seam of the latest track, or None.
        last_seen: Its last measured seam, or None.
    """

    def __init__(
        self,
        joint: JointChoice = "auto",
        rig: Rig | None = None,
        orientation: OrientationChoice = "auto",
        roi: Sequence[int] | None = None,
        model: str | Path = "fast",
        device: Device = "cpu",
        precision: Precision = "auto",
        threads: int = 0,
        *,
        job: Job | None = None,
        coast_frames: int = 30,
        coast_mm: float = 25.0,
        max_sigma_mm: float | None = None,
        laser_tilt_deg: float = 0.0,
        live: bool = False,
    ) -> None:
        _check_joint(joint)
        if rig is not None:
            check_rig_type(rig)
        _check_job(job, rig)
        for name, limit in (("coast_frames", coast_frames), ("coast_mm", coast_mm)):
            if not 0 <= limit < math.inf:
                raise WeldsightError(f"{name} must be finite and >= 0, got {limit!r}.")
        if max_sigma_mm is not None and rig is None:
            raise WeldsightError(
                f"max_sigma_mm={max_sigma_mm!r} requires a rig. Pass a rig, or omit the limit."
            )
        if max_sigma_mm is not None and not max_sigma_mm > 0:
            raise WeldsightError(f"max_sigma_mm must be > 0, got {max_sigma_mm!r}.")
        check_laser_tilt(laser_tilt_deg)

        metric_plane = None
        if rig:
            if orientation == "auto":
                orientation = "vertical" if is_stripe_vertical(rig) else "horizontal"
            metric_plane = MetricProfilePlane(rig, orientation == "vertical", laser_tilt_deg)
        self.rig = rig
        self._config = TrackerConfig(
            joint=resolve_joint(joint, job),
            metric_plane=metric_plane,
            coasting_limits=CoastingLimits(coast_frames, coast_mm),
            max_sigma_mm=max_sigma_mm,
            gates_dimensions=live and rig is not None,
            job=job,
        )
        import_openvino()
        with ThreadPoolExecutor(1) as executor:  # The two networks compile side by side.
            joint_network = executor.submit(load_joint_network)
            self._finder = StripeFinder(orientation, roi, model, device, precision, threads)
        joint_network.result()
        self._is_live = live
        self._state: TrackerState | None = None
        self._whole_frame_search_rate = 1.0  # Fraction of the recent frames.
        self.reset()

    def __call__(self, frame: Image, base_from_tool: Floats | None = None) -> Seam:
        """Return the seam in the next frame.

        With the tool's 4 x 4 pose at that frame, the seam is filtered in the robot's base frame.
        """
        return self._process_frame(frame, base_from_tool)

    @property
    def joint(self) -> JointChoice:
        """The joint type to track. It may be changed between frames."""
        return self._config.joint

    @joint.setter
    def joint(self, joint: JointChoice) -> None:
        _check_joint(joint)
        self._config = self._config._replace(joint=resolve_joint(joint, self.job))

    @property
    def job(self) -> Job | None:
        """The current job. A change ends the track, and a new job also replaces `joint`."""
        return self._config.job

    @job.setter
    def job(self, job: Job | None) -> None:
        if job is self.job or job == self.job:
            return
        _check_job(job, self.rig)
        self._config = self._config._replace(job=job, joint=job.joint if job else self.joint)
        self._state = None

    @property
    def memory(self) -> bytes:
        """The serialized state, or empty bytes without a track. Set it to resume from a state."""
        return serialize_state(self._state) if self._state else b""

    @memory.setter
    def memory(self, memory: bytes) -> None:
        self._state = None  # Also if `memory` is invalid.
        if memory:
            self._state = deserialize_state(memory, self._config.coasting_limits)

    def reset(self) -> None:
        """Discard the current track, in preparation for another seam."""
        self._state = None
        self.first_seen: Seam | None = None
        self.last_seen: Seam | None = None

    def begin(self, frame: Image, base_from_tool: Floats | None = None) -> Callable[[], Seam]:
        """Start to process a recorded frame, and return a function that completes the call.

        This method is thread-safe. Call the returned functions from one thread in frame order.
        The seams are the same as those of `__call__`.
        """
        # The search is wasted if the band suffices. The more cores, the less that costs.
        is_worthwhile = not self._is_live and self._whole_frame_search_rate * get_worker_count() > 1
        finish_detection = self._finder.begin(frame) if is_worthwhile else None
        return partial(self._process_frame, frame, base_from_tool, finish_detection)

    def track_stripe(
        self, stripe: Stripe, gray: Image, base_from_tool: Floats | None = None
    ) -> Seam:
        """Run only the stages after stripe detection, on a result of `StripeFinder.detect`."""
        detection, space = StripeDetection(stripe, gray), self._build_space(base_from_tool)
        return self._apply_update(update_tracker(self._config, self._state, detection, space))

    def _process_frame(
        self,
        frame: Image,
        base_from_tool: Floats | None,
        finish_detection: FinishDetection | None = None,
    ) -> Seam:
        frame_size_px = np.shape(frame)[1::-1]
        if self.rig and np.ndim(frame) >= 2:
            self.rig.check_frame_size(frame_size_px)
        space = self._build_space(base_from_tool)
        state = self._state if self._state and self._state.frame_size_px == frame_size_px else None
        if self._is_live:
            update = track_live(self._finder, self._config, state, frame, space)
        else:
            update = self._track_offline(state, frame, space, finish_detection)
        return self._apply_update(update)

    def _track_offline(
        self,
        state: TrackerState | None,
        frame: Image,
        space: TrackingSpace,
        finish_detection: FinishDetection | None,
    ) -> TrackerUpdate:
        """Use the band while it contains the joint and the whole stripe, else the whole frame."""
        self._whole_frame_search_rate *= 1 - SEARCH_RATE_DECAY
        if (
            state
            and self._finder.supports_bands
            and state.track.coasted_distance == 0
            and _has_full_coverage(self.last_seen)
        ):
            detection = self._finder.detect(frame, state.band)
            update = update_tracker(self._config, state, detection, space)
            if _has_full_coverage(update.seam):
                return update
        self._whole_frame_search_rate += SEARCH_RATE_DECAY
        finish_detection = finish_detection or partial(self._finder.detect, frame)
        detection = finish_detection(hint=state.band if state else None)
        return update_tracker(self._config, state, detection, space)

    def _apply_update(self, update: TrackerUpdate) -> Seam:
        """Store the new state, and return the seam."""
        self._state, seam = update.state, update.seam
        if seam.event == "start":
            self.first_seen = seam
        if seam.status == "tracking":
            self.last_seen = seam
        return seam

    def _build_space(self, base_from_tool: Floats | None) -> TrackingSpace:
        if base_from_tool is None:
            return ImageSpace()
        plane = self._config.metric_plane
        if plane is None:
            raise WeldsightError(
                "base_from_tool requires a rig. Pass rig=Rig.load(path) to SeamTracker."
            )
        return RobotBaseSpace(plane, plane.rig.compute_base_from_camera(base_from_tool))


def _check_joint(joint: JointChoice) -> None:
    if joint not in JOINT_CHOICES:
        raise WeldsightError(f"joint must be one of {', '.join(JOINT_CHOICES)}, got {joint!r}.")


def _check_job(job: object, rig: Rig | None) -> None:
    if job is None:
        return
    if not isinstance(job, Job):
        raise WeldsightError(f"job must be a Job, got {job!r:.60}. Pass job=Job.load(path).")
    if job.metric_keys and rig is None:
        raise WeldsightError(
            f"a job with {', '.join(job.metric_keys)} requires a rig. Pass a rig, or keep only "
            "the job's name and joint."
        )


def _has_full_coverage(seam: Seam | None) -> bool:
    """Return whether `seam` was measured on a stripe with a point in almost every column."""
    return (
        seam is not None and seam.status == "tracking" and seam.stripe.coverage >= MIN_FULL_COVERAGE
    )
