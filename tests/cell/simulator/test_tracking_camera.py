"""The simulated tracking camera and its frame clock, on a fake clock."""

from itertools import islice

import numpy as np
import pytest
from cell_helpers import FakeClock, make_cell_settings
from pydantic import ValidationError

from weldsight import SeamTracker
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.ring_buffer import MessageRing
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.simulator.frame_clock import generate_ticks
from weldsight.cell.simulator.rigs import build_tracking_rig
from weldsight.cell.simulator.settings import SimulatorSettings
from weldsight.cell.simulator.tracking_camera import capture_frames, interpolate_torch_mm
from weldsight.geometry.transforms import build_transform
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece


def open_camera(joint="auto", frames_per_s=None, **simulator):
    """Return the shared state and the frames of a camera whose clock starts at 100 s."""
    camera = {"source": "simulator", "frames_per_s": frames_per_s}
    settings = make_cell_settings(joint, camera=camera, simulator=simulator)
    shared_state, clock = SharedState(frame_buffer_bytes=1024), FakeClock()
    context = CellContext(settings, build_tracking_rig(), shared_state)
    return shared_state, capture_frames(context, clock, clock.sleep)


def test_frame_clock_skips_overdue_ticks_and_keeps_its_phase():
    clock, actual = FakeClock(), []
    ticks = generate_ticks(250, clock, clock.sleep)
    for processing_time_s in (0.001, 0.003, 0.0135, 0.001, 0):
        tick = next(ticks)
        assert clock() >= tick.timestamp_s - 1e-9
        actual.append((round(1000 * tick.elapsed_s), tick.missed_count))
        clock.sleep(processing_time_s)
    assert actual == [(0, 0), (4, 0), (8, 0), (20, 2), (24, 0)]


def test_torch_position_is_interpolated_and_briefly_extrapolated():
    samples = MessageRing(16, 160)
    assert interpolate_torch_mm(samples, 5.0).tolist() == [0, -30, 0]
    for sample in ((5.0, 0, 0, 0), (5.01, 1, 2, 0), (5.02, 1, 4, -1)):
        samples.put(sample)
    assert interpolate_torch_mm(samples, 5.005) == pytest.approx([0.5, 1, 0])
    assert interpolate_torch_mm(samples, 5.025) == pytest.approx([1, 5, -1.5])
    assert interpolate_torch_mm(samples, 60.0) == pytest.approx(interpolate_torch_mm(samples, 5.05))


def test_frame_is_rendered_from_robot_position_at_its_timestamp():
    shared_state, frames = open_camera("fillet")
    shared_state.simulated_positions.put((99.98, 1.0, -11, 2.0))
    shared_state.simulated_positions.put((99.99, 1.5, -10, 1.0))
    frame = next(frames)
    assert (frame.pixels.shape, frame.pixels.dtype) == ((1080, 1440), np.uint8)
    assert frame.timestamp_s == 100
    tracker = SeamTracker("fillet", build_tracking_rig(), threads=1)
    seam = tracker(frame.pixels, build_transform(np.eye(3), np.array([2.0, -9, 0])))
    expected_mm = Workpiece(DEFAULT_JOINTS["fillet"]).compute_seam_point_mm(21)
    assert seam.base_point_mm == pytest.approx(expected_mm, abs=0.02)
    assert next(frames).timestamp_s == pytest.approx(100.004)


def test_each_fault_is_active_only_during_its_interval():
    start_times_s = {"Laser off": 1, "glare": 3, "frozen": 5, "unplugged": 7}
    faults = [
        {"kind": kind, "start_s": start_s, "duration_s": 1}
        for kind, start_s in start_times_s.items()
    ]
    _, frames = open_camera(frames_per_s=1, faults=faults)
    images = {round(frame.timestamp_s - 100): frame.pixels.copy() for frame in islice(frames, 8)}
    assert list(images) == [0, 1, 2, 3, 4, 5, 6, 8]
    assert [time_s for time_s, image in images.items() if np.ptp(image) < 60] == [1, 3]
    assert images[1].max() < 80
    assert images[3].min() > 200
    assert np.array_equal(images[5], images[4])
    assert not np.array_equal(images[6], images[5])


@pytest.mark.parametrize(
    "table",
    [
        {"joint": "auto"},
        {"seed": -1},
        {"faults": [{"kind": "fire", "start_s": 1, "duration_s": 1}]},
    ],
)
def test_invalid_simulator_settings_are_rejected(table):
    with pytest.raises(ValidationError):
        SimulatorSettings(**table)
