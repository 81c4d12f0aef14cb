"""Processing of one frame, shared by the live tracker and by replay."""

from collections.abc import Mapping

import numpy as np

from weldsight.array_types import Image
from weldsight.cell.config.settings import TrackingSettings
from weldsight.cell.ipc.messages import NO_JOB, Commands, Pose
from weldsight.seam.job import Job
from weldsight.seam.result import Seam
from weldsight.seam.tracking.tracker import SeamTracker
from weldsight.sensor.profile_plane import is_stripe_vertical
from weldsight.sensor.rig import Rig
from weldsight.stripe.result import Stripe


class FrameProcessor:
    """A seam tracker with explicit state, so that any recorded frame can be reproduced."""

    def __init__(self, settings: TrackingSettings, rig: Rig, jobs: Mapping[int, Job]) -> None:
        tracker_options = settings.model_dump(exclude={"job", "rig", "running", "max_age_ms"})
        self._tracker = SeamTracker(rig=rig, threads=1, live=True, **tracker_options)
        self._jobs = jobs
        self.roi = settings.roi or (0, 0, *rig.require_camera().size_px)
        self.is_stripe_vertical = is_stripe_vertical(rig)

    def __call__(
        self, frame: Image, base_from_tool: Pose | None, commands: Commands, tracker_state: bytes
    ) -> tuple[Seam, bytes]:
        """Return the seam in `frame` and the next tracker state. Both depend only on the arguments.

        Args:
            frame: The camera image, of shape (H, W) or (H, W, C).
            base_from_tool: The robot's pose at the exposure, or None if it is unknown.
            commands: The current commands. While tracking is stopped, or the job is unknown, the
                frame is not processed: the seam is lost, and has no cause.
            tracker_state: The state returned for the previous frame, or empty for a new weld.
        """
        job = self._jobs.get(commands.job_number)
        if not commands.is_running or (job is None and commands.job_number != NO_JOB):
            return Seam("lost", Stripe.lost(frame.shape[1::-1])), b""
        self._tracker.job = job
        if job is None:
            self._tracker.joint = commands.joint
        self._tracker.memory = tracker_state
        pose = None if base_from_tool is None else np.reshape(base_from_tool, (4, 4))
        return self._tracker(frame, pose), self._tracker.memory
