"""The tracking camera on the simulated robot, with fault injection."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from weldsight.array_types import Floats
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.ring_buffer import MessageRing
from weldsight.cell.simulator.frame_clock import generate_ticks
from weldsight.cell.simulator.rigs import LOOK_AHEAD_MM
from weldsight.cell.sources.base import CapturedFrame
from weldsight.seam.job import resolve_joint
from weldsight.simulation.realtime_renderer import RealtimeRenderer
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece

_DEFAULT_FRAMES_PER_S = 250.0
_SENSOR_OFFSET_MM = np.array([0, LOOK_AHEAD_MM, 0])  # From the torch tip.
_MAX_EXTRAPOLATION_S = 0.03  # A robot without a sample for longer has stopped. Empirical.


def capture_frames(
    context: CellContext,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[CapturedFrame]:
    """Yield frames in real time, each rendered from the simulated robot's position at its time."""
    settings, shared_state = context.settings.simulator, context.shared_state
    tracking = context.settings.tracking
    tracked_joint = resolve_joint(tracking.joint, context.settings.jobs.get(tracking.job))
    joint_name = settings.joint or ("v-groove" if tracked_joint == "auto" else tracked_joint)
    workpiece = Workpiece(DEFAULT_JOINTS[joint_name], settings.repeat_mm)
    renderer = RealtimeRenderer(workpiece, settings.seed)
    pixels = renderer(np.zeros(3), arc=False)  # Loads the kernels before the clock starts.
    shared_state.wait_until_started("tracker", sleep=sleep)
    frames_per_s = context.settings.camera.frames_per_s or _DEFAULT_FRAMES_PER_S
    for tick in generate_ticks(frames_per_s, clock, sleep):
        active_faults = {
            fault.kind
            for fault in settings.faults
            if fault.start_s <= tick.elapsed_s < fault.start_s + fault.duration_s
        }
        if "unplugged" in active_faults:
            continue
        if "frozen" not in active_faults:
            torch_mm = interpolate_torch_mm(shared_state.simulated_positions, tick.timestamp_s)
            pixels = renderer(
                torch_mm + _SENSOR_OFFSET_MM,
                arc=torch_mm[1] > 0,
                laser="laser-off" not in active_faults,
                glare="glare" in active_faults,
            )
        yield CapturedFrame(pixels, tick.timestamp_s, tick.missed_count)


def interpolate_torch_mm(samples: MessageRing[tuple[float, ...]], time_s: float) -> Floats:
    """Return the (3,) torch position at `time_s`, from samples of time, x, y and z.

    It is linear between two samples, and extrapolated for a short time after the last one.
    """
    index = samples.count - 1
    after, before = samples.get(index), samples.get(index - 1)
    while before and before[0] > time_s and (earlier := samples.get(index - 2)):
        index, after, before = index - 1, before, earlier
    if after is None:
        return -_SENSOR_OFFSET_MM  # The sensor is over the start of the seam.
    if before is None or after[0] <= before[0]:
        return np.array(after[1:])
    time_s = min(max(time_s, before[0]), after[0] + _MAX_EXTRAPOLATION_S)
    fraction = (time_s - before[0]) / (after[0] - before[0])
    return np.asarray(before[1:] + fraction * np.subtract(after[1:], before[1:]))
