"""A simulated weld in one process: renderer, tracker, path correction and robot in a loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats, Image
from weldsight.cell.simulator.rigs import LOOK_AHEAD_MM as LOOK_AHEAD_MM
from weldsight.cell.simulator.rigs import build_tracking_rig
from weldsight.geometry.transforms import build_transform
from weldsight.guidance.motion_limiter import MotionLimiter, MotionLimits
from weldsight.guidance.path_correction import PathCorrector
from weldsight.runtime.devices import Device
from weldsight.seam.joint_names import JointName
from weldsight.seam.result import Seam
from weldsight.seam.tracking.tracker import SeamTracker
from weldsight.simulation.realtime_renderer import RealtimeRenderer
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece

_TRAVEL_DIRECTION = np.array([0.0, 1.0, 0.0])
_SERVO_HZ = 250  # A correction takes effect one servo cycle after it is commanded.
_SETTLING_S = 0.2  # The motion limiter's maximum time to remove the workpiece's offset.
UNWELDED_JOINTS = {name: joint for name, joint in DEFAULT_JOINTS.items() if name != "bead"}


@dataclass(frozen=True, eq=False)
class WeldStep:
    """The state of the simulation at one frame."""

    time_s: float
    torch_mm: Floats  # (3,)
    seam_mm: Floats  # (3,) the true seam point at the torch's y
    is_settled: bool  # The initial offset has had time to be corrected.
    status: str  # The tracker's status.

    @property
    def error_mm(self) -> float:
        """The distance from the torch to the true seam."""
        return float(np.linalg.norm(self.torch_mm - self.seam_mm))


@dataclass(frozen=True)
class SimulatedWeld:
    """A weld along a straight programmed path, on a workpiece whose seam is offset and curved."""

    joint: JointName = "v-groove"
    speed_mm_per_s: float = 60.0
    length_mm: float = 200.0
    frames_per_s: float = 100.0
    seed: int = 0

    @property
    def workpiece(self) -> Workpiece:
        """The ground truth."""
        return Workpiece(UNWELDED_JOINTS[self.joint], self.length_mm)

    @property
    def frame_count(self) -> int:
        """The number of frames, including the lead-in."""
        return round((self.length_mm + LOOK_AHEAD_MM) / self.speed_mm_per_s * self.frames_per_s)

    def run(
        self, model: str | Path = "fast", device: Device = "cpu"
    ) -> Iterator[tuple[WeldStep, Image, Seam]]:
        """Yield the state, the frame and the tracker's result for each frame.

        The sensor starts over the start of the seam, and the arc ignites when the torch reaches it.
        """
        workpiece = self.workpiece
        renderer = RealtimeRenderer(workpiece, self.seed)
        rig = build_tracking_rig()
        tracker = SeamTracker(self.joint, rig, model=model, device=device, live=True)
        period_s = 1 / self.frames_per_s
        corrector, limiter = PathCorrector(), MotionLimiter(MotionLimits(), period_s)
        lag_mm = self.speed_mm_per_s / _SERVO_HZ * _TRAVEL_DIRECTION
        steered_s = 0.0  # Since the first target.
        for index in range(self.frame_count):
            time_s = index / self.frames_per_s
            programmed_mm = (self.speed_mm_per_s * time_s - LOOK_AHEAD_MM) * _TRAVEL_DIRECTION
            target = corrector.compute_target(tuple((programmed_mm - lag_mm).tolist()), period_s)
            if target is not None or steered_s:
                steered_s += period_s
            torch_mm = programmed_mm + limiter.advance(target)
            sensor_mm = torch_mm + LOOK_AHEAD_MM * _TRAVEL_DIRECTION
            frame = renderer(sensor_mm, arc=torch_mm[1] > 0).copy()
            seam = tracker(frame, build_transform(np.eye(3), torch_mm))
            if seam.status == "tracking" and seam.base_point_mm is not None:
                corrector.add_point(tuple(seam.base_point_mm.tolist()), seam.sigma_mm or 0.0)
            step = WeldStep(
                time_s=time_s,
                torch_mm=torch_mm,
                seam_mm=workpiece.compute_seam_point_mm(float(torch_mm[1])),
                is_settled=steered_s > _SETTLING_S,
                status=seam.status,
            )
            yield step, frame, seam


def compute_max_error_mm(steps: list[WeldStep]) -> float | None:
    """Return the torch's maximum error after settling, or None if it never settled."""
    return max((step.error_mm for step in steps if step.is_settled), default=None)


def format_tracking_error(max_error_mm: float | None) -> str:
    """Return a sentence that reports the result of `compute_max_error_mm`."""
    if max_error_mm is None:
        return "The seam was never found."
    return f"After settling, the torch stayed within {max_error_mm:.3f} mm of the seam."
