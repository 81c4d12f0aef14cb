"""An RSI session and the mock controller in a closed loop, on a simulated clock."""

import copy
import math

import numpy as np
import pytest
from cell_helpers import put_measurement
from rsi_controller import MockRsiController

from weldsight.cell.ipc.messages import NO_JOB, TrackerOutputs
from weldsight.cell.ipc.ring_buffer import MessageRing
from weldsight.cell.ipc.shared_state import CellControls, SharedState
from weldsight.cell.rsi.controller_files import format_ethernet_xml
from weldsight.cell.rsi.session import RsiSession
from weldsight.cell.rsi.settings import RsiSettings

ROBOT_ADDRESS = ("127.0.0.1", 50000)
SENSOR_LEAD_MM = 10
parametrize_modes = pytest.mark.parametrize("mode", ["absolute", "relative"])
parametrize_cycles = pytest.mark.parametrize("cycle_ms", [4, 12])
_TEMPLATE_STATE = SharedState(frame_buffer_bytes=64, inspection_buffer_bytes=64)


def make_shared_state():
    """Return a state with small, empty rings. A full-size one takes longer than a typical test."""
    shared_state = copy.copy(_TEMPLATE_STATE)
    shared_state.controls = CellControls("auto", True, NO_JOB, ())
    shared_state.measurements = MessageRing(32, 2048)
    shared_state.robot_states = MessageRing(2048, 320)
    shared_state.acknowledge_alarms()
    return shared_state


def compute_peak_derivative(positions_mm, cycle_s, order):
    """Return the maximum norm of the velocity (order 1), acceleration (2) or jerk (3)."""
    return np.linalg.norm(np.diff(positions_mm, order, axis=0), axis=1).max() / cycle_s**order


class RsiHarness:
    """A robot with a noise-free sensor `SENSOR_LEAD_MM` ahead of its torch.

    Args:
        mode: "absolute" or "relative", for both sides of the link.
        seam: Maps y in mm to the seam point there.
        robot_options: Arguments of `MockRsiController`. The default path is 100 mm/s along y.
        **settings: Fields of `RsiSettings`.
    """

    def __init__(self, mode, seam=lambda y_mm: (3.0, y_mm, -1.0), robot_options=(), **settings):
        self.settings = RsiSettings(mode=mode, **settings)
        self.seam = seam
        self.shared_state = make_shared_state()
        default_options = {
            "mode": mode,
            "cycle_ms": self.settings.cycle_ms,
            "path": lambda time_s: (0, 100 * time_s, 0),
        }
        xml = format_ethernet_xml(self.settings)
        self.robot = MockRsiController(xml, **default_options | dict(robot_options))
        self.restart_session()

    def restart_session(self):
        """Replace the session, as a restart of its process does."""
        self.session = RsiSession(self.settings, self.shared_state)

    def run_cycles(self, cycle_count, status="tracking", drop=None, delay_s=0.0, edit=None):
        """Run `cycle_count` cycles, and return self.

        Args:
            status: The tracker's status in each cycle. None means that there are no frames.
            drop: What the network drops in each cycle: "datagram", "reply" or None.
            delay_s: The network delay of each datagram.
            edit: Maps each datagram to the one that the session receives.
        """
        for _ in range(cycle_count):
            datagram = self.robot.begin_cycle()
            if edit:
                datagram = edit(datagram)
            now_s = self.robot.time_s + delay_s
            if status:
                self.publish_measurement(status)
            reply = None
            if drop != "datagram":
                reply = self.session.handle_datagram(datagram, ROBOT_ADDRESS, now_s)
            if reply:
                self.session.prepare_next_reply(now_s)
            self.robot.end_cycle(None if drop else reply)
        assert not self.robot.rejected
        return self

    def run_for(self, duration_s, **options):
        """Call `run_cycles` with the number of cycles in `duration_s`."""
        return self.run_cycles(round(duration_s / self.settings.cycle_s), **options)

    def run_until_steered(self):
        """Run until the robot receives Seam.Steered = 1, and return self."""
        for _ in range(1000):
            if self.run_cycles(1).get_channels("Steered") == [1]:
                return self
        raise AssertionError("Seam.Steered stayed 0 for 1000 cycles.")

    def publish_measurement(self, status, commands=None):
        """Publish the seam point under the sensor, by default with the current commands."""
        point_mm = self.seam(self.robot.programmed_pose[1] + SENSOR_LEAD_MM)
        outputs = TrackerOutputs(status, base_point_mm=point_mm, sigma_mm=0.02)
        commands = commands or self.shared_state.controls.commands
        put_measurement(self.shared_state, self.robot.time_s, outputs, commands=commands)

    def get_channels(self, *names):
        """Return the robot's values of the `Seam.<name>` channels."""
        return [self.robot.channels[f"Seam.{name}"] for name in names]

    def get_health(self):
        """Return the session's state and message at the robot's time."""
        return self.session.get_health(self.robot.time_s)

    def compute_max_step_mm(self):
        """Return the largest change of the correction in one cycle."""
        steps_mm = np.diff([(0, 0, 0), *self.robot.corrections_mm], axis=0)
        return np.linalg.norm(steps_mm, axis=1).max()

    def is_on_seam(self, x_mm=3.0, tolerance_mm=1e-3):
        """Return whether the correction reaches a straight seam at `x_mm` and z = -1 mm."""
        return math.dist(self.robot.correction_mm, (x_mm, 0, -1)) < tolerance_mm

    def assert_smooth_motion(self, start_index=0):
        """Assert that the corrections from `start_index` keep the acceleration and jerk limits."""
        corrections_mm, cycle_s = self.robot.corrections_mm[start_index:], self.settings.cycle_s
        max_acceleration = self.settings.max_acceleration_mm_per_s2
        assert compute_peak_derivative(corrections_mm, cycle_s, 2) <= max_acceleration
        max_jerk = 2 * max_acceleration / 0.036 + 8e-6 / cycle_s**3  # With the reply's rounding.
        assert compute_peak_derivative(corrections_mm, cycle_s, 3) <= max_jerk
