"""When a measurement in the shared state is valid for a robot."""

import pytest
from cell_helpers import put_measurement

from weldsight.cell.ipc.messages import TrackerOutputs
from weldsight.cell.ipc.shared_state import SharedState

TRACKING = TrackerOutputs("tracking", point_mm=(1.0, 2.0, 200.0))
LOST = TrackerOutputs("lost")


def test_measurement_expires_within_50_ms_without_a_writer():
    shared_state = SharedState("lap")
    assert shared_state.read_snapshot(9.0).cause == "starting"
    put_measurement(shared_state, 10.0, TRACKING)
    current, expired = shared_state.read_snapshot(10.03), shared_state.read_snapshot(10.045)
    assert (current.outputs, current.cause) == (TRACKING, "none")
    assert (expired.outputs, expired.cause) == (LOST, "no frames")


@pytest.mark.parametrize(
    "change_commands",
    [
        lambda controls: controls.set_running(False),
        lambda controls: controls.set_joint("fillet"),
        lambda controls: (controls.set_running(False), controls.set_running(True)),
        lambda controls: (controls.set_joint("fillet"), controls.set_joint("lap")),
    ],
    ids=["stop", "change joint", "stop and start", "change joint and revert"],
)
def test_command_change_invalidates_measurement(change_commands):
    shared_state = SharedState("lap")
    put_measurement(shared_state, 10.0, TRACKING)
    # A controller may rewrite the same values in every cycle, which is not a change.
    shared_state.controls.set_running(True)
    shared_state.controls.set_joint("lap")
    assert shared_state.read_snapshot(10.0).outputs == TRACKING
    change_commands(shared_state.controls)
    assert shared_state.read_snapshot(10.0).outputs == LOST
