"""The holding registers, through which a controller sends commands to the cell."""

from collections.abc import Sequence

from weldsight.cell.ipc.shared_state import SharedState
from weldsight.seam.joint_names import JOINT_CHOICES

# By register name, in the order of their addresses: the number of valid values, which start at 0.
VALUE_COUNTS = {"run": 2, "joint": len(JOINT_CHOICES), "acknowledge": 2, "job": 2**16}


class HoldingRegisters:
    """A view of the cell's controls as registers. docs/modbus.md defines them."""

    def __init__(self, shared_state: SharedState) -> None:
        self._shared_state = shared_state
        self._acknowledge_register = shared_state.controls.acknowledge_register

    def read_values(self) -> list[int]:
        """Return the value of each register, from address 0."""
        commands = self._shared_state.controls.commands
        return [
            int(commands.is_running),
            JOINT_CHOICES.index(commands.joint),
            int(self._acknowledge_register.value),
            commands.job_number,
        ]

    def write_values(self, address: int, values: Sequence[int]) -> bool:
        """Write `values` from `address`. If any is out of range, write none and return False."""
        updates = dict(zip(list(VALUE_COUNTS)[address:], values, strict=False))
        if any(value >= VALUE_COUNTS[name] for name, value in updates.items()):
            return False
        controls = self._shared_state.controls
        # In this order, no frame is measured for the previous joint or job.
        if "joint" in updates:
            controls.set_joint(JOINT_CHOICES[updates["joint"]])
        if "job" in updates:  # Rejecting an unknown number would leave the previous job active.
            controls.set_job(updates["job"])
        if "run" in updates:
            controls.set_running(bool(updates["run"]))
        if "acknowledge" in updates:
            # Only a rising edge counts. A 1 that is written each cycle must not clear new alarms.
            if updates["acknowledge"] > self._acknowledge_register.value:
                self._shared_state.acknowledge_alarms()
            self._acknowledge_register.value = bool(updates["acknowledge"])
        return True
