"""Fixtures for the Modbus tests."""

import pytest
from cell_helpers import put_measurement

from weldsight.cell.ipc.messages import TrackerOutputs

LAP_OUTPUTS = TrackerOutputs(
    "tracking",
    joint="lap",
    point_mm=(-1.2345, 0.0, 151.5),
    base_point_mm=(1812.4, -935.0, 410.2),
    sigma_mm=0.021,
    mismatch_mm=-0.8,
    area_mm2=12.5,
)


@pytest.fixture(scope="session")
def publish_seam():
    """A function that publishes `LAP_OUTPUTS`, with any fields replaced by keyword."""

    def publish(shared_state, timestamp_s, heartbeat=1, dropped_count=3, coverage=1.0, **outputs):
        put_measurement(
            shared_state,
            timestamp_s,
            LAP_OUTPUTS._replace(**outputs),
            heartbeat=heartbeat,
            dropped_count=dropped_count,
            coverage=coverage,
        )

    return publish
