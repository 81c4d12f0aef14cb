"""Helpers for the cell's tests. Unlike `support`, this module imports quickly in a subprocess."""

import os
import shutil
import time
from pathlib import Path

import pytest

from weldsight.cell.config.settings import CellSettings
from weldsight.cell.ipc.messages import CaptureMetadata, SeamMeasurement
from weldsight.cell.ipc.ring_buffer import FrameRef

WAIT_TIMEOUT_S = 120
SUBPROCESS_ENV = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
DUMMY_FRAME_REF = FrameRef(start=0, shape=(1, 1), dtype="|u1")

requires_mbpoll = pytest.mark.skipif(not shutil.which("mbpoll"), reason="mbpoll is not installed")


class FakeClock:
    """A replacement for `time.monotonic` that advances only in `sleep`."""

    now_s = 100.0

    def __call__(self):
        return self.now_s

    def sleep(self, duration_s):
        self.now_s += duration_s


def wait_until(
    condition,
    on_poll=lambda: time.sleep(0.02),
    describe_failure=lambda: f"condition still false after {WAIT_TIMEOUT_S} s",
):
    """Return the first truthy result of `condition`, calling `on_poll` between attempts."""
    deadline_s = time.monotonic() + WAIT_TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, describe_failure()
        on_poll()
    return result


def make_cell_settings(joint="auto", **tables):
    """Return settings with the simulated camera. `tables` add or replace tables."""
    defaults = {"camera": {"source": "simulator"}, "tracking": {"joint": joint}}
    return CellSettings(**defaults | tables)


def put_measurement(shared_state, timestamp_s, outputs, **overrides):
    """Publish and return a measurement without a frame or latency. `overrides` replace fields."""
    measurement = SeamMeasurement(
        heartbeat=shared_state.measurements.count + 1,
        capture=CaptureMetadata(DUMMY_FRAME_REF, timestamp_s, timestamp_s, missed_count=0),
        publish_time_s=timestamp_s,
        dropped_count=0,
        commands=shared_state.controls.commands,
        base_from_tool=None,
        tracker_state=b"",
        coverage=1.0,
        outputs=outputs,
    )._replace(**overrides)
    shared_state.measurements.put(measurement)
    return measurement
