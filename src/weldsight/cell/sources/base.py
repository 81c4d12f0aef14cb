"""The type that all frame sources yield. A source is a generator of `CapturedFrame`."""

from typing import NamedTuple

from weldsight.array_types import Image
from weldsight.cell.ipc.messages import Pose


class CapturedFrame(NamedTuple):
    """One complete frame. Its gray or RGB pixels are valid until the next frame is requested."""

    pixels: Image
    timestamp_s: float  # The middle of the exposure, in `time.monotonic`.
    missed_count: int = 0  # Frames that were lost immediately before this one.
    base_from_tool: Pose | None = None  # None unless the source stores the robot's pose.
