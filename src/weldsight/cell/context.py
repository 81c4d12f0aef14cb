"""The context that each worker process receives."""

from dataclasses import dataclass

from weldsight.cell.config.settings import CellSettings
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.sensor.rig import Rig


@dataclass(frozen=True)
class CellContext:
    """The settings, calibration and shared memory of a running cell."""

    settings: CellSettings
    rig: Rig  # The tracking sensor's rig, loaded once so that all processes agree.
    shared_state: SharedState
