"""The input registers, from which a controller reads the seam. docs/modbus.md defines them."""

import math
from itertools import accumulate

from weldsight.cell.ipc.shared_state import SharedState, StatusCause
from weldsight.cell.modbus.settings import WordOrder
from weldsight.seam.joint_names import JOINT_CHOICES
from weldsight.seam.result import CAUSES as SEAM_CAUSES
from weldsight.seam.result import SeamStatus

MAP_VERSION = 1
TEST_VALUE = 0x12345678
UNKNOWN_UINT16 = 0xFFFF
UNKNOWN_INT32 = -(2**31)
MAX_INT32 = 2**31 - 1

# Controller programs depend on the indices and addresses below, so only append to them.
STATUSES: tuple[SeamStatus, ...] = ("lost", "tracking", "coasting")
CAUSES: tuple[StatusCause, ...] = (
    "none",
    "starting",
    "stopped",
    "no frames",
    "no stripe",
    "no seam",
    "unknown job",
)
INSPECTION_STATES = ("absent", "working", "not working")
_SEAM_FIELDS = (
    "x_um",
    "y_um",
    "z_um",
    "base_x_um",
    "base_y_um",
    "base_z_um",
    "sigma_um",
    "gap_um",
    "mismatch_um",
    "area_milli_mm2",
)
# In 16-bit registers: 1 for a uint16, and 2 for an int32.
FIELD_WIDTHS = {
    "heartbeat": 1,
    "status": 1,
    "valid": 1,
    "cause": 1,
    "joint_found": 1,
    "overflow": 1,
    "defect_alarm": 1,
    "inspection": 1,
    "age_us": 2,
    **dict.fromkeys(_SEAM_FIELDS, 2),
    "defect_count": 2,
    "dropped_frames": 2,
    "test_value": 2,
    "map_version": 1,
    "active_job": 1,
    "seam_cause": 1,
}
REGISTER_ADDRESSES = dict(
    zip(FIELD_WIDTHS, accumulate(FIELD_WIDTHS.values(), initial=0), strict=False)
)
REGISTER_COUNT = sum(FIELD_WIDTHS.values())

_INSPECTION_WORKERS = ("inspector", "inspection camera")
# Shorter than the workers' health timeout, within which a short weld could pass. Empirical.
_INSPECTOR_TIMEOUT_S = 3.0


def read_input_registers(
    shared_state: SharedState, word_order: WordOrder, now_s: float
) -> list[int]:
    """Return all input registers from address 0, for one measurement and its age at `now_s`."""
    values = _read_field_values(shared_state, now_s)
    registers = []
    for name, width in FIELD_WIDTHS.items():
        value = values[name]
        if width == 1:
            registers.append(UNKNOWN_UINT16 if value is None else int(value))
            continue
        int32 = UNKNOWN_INT32 if value is None else round(min(max(value, -MAX_INT32), MAX_INT32))
        high, low = divmod(int32 % 2**32, 2**16)
        registers += (high, low) if word_order == "high_first" else (low, high)
    return registers


def _read_field_values(shared_state: SharedState, now_s: float) -> dict[str, float | None]:
    """Return each field's value in its register's unit, or None if it was not measured."""
    outputs, cause, age_s, measurement, job_number = shared_state.read_snapshot(now_s)
    unknown_point = (None, None, None)
    measured_values = (
        *(outputs.point_mm or unknown_point),
        *(outputs.base_point_mm or unknown_point),
        outputs.base_sigma_mm or outputs.sigma_mm,  # One field covers both points.
        outputs.gap_mm,
        outputs.mismatch_mm,
        outputs.area_mm2,
    )
    seam_values = [
        None if value is None or math.isnan(value) else 1000 * value for value in measured_values
    ]
    has_overflow = any(value is not None and abs(value) >= MAX_INT32 for value in seam_values)
    inspection_state = _get_inspection_state(shared_state)
    no_defects_value = 0 if inspection_state == "working" else None
    seam_cause = 0 if outputs.status == "tracking" else None
    if outputs.cause:
        seam_cause = 1 + SEAM_CAUSES.index(outputs.cause)
    return dict(zip(_SEAM_FIELDS, seam_values, strict=True)) | {
        "heartbeat": measurement.heartbeat % 2**16 if measurement else 0,
        "status": STATUSES.index(outputs.status),
        "valid": outputs.status == "tracking" and None not in seam_values[:3] and not has_overflow,
        "cause": CAUSES.index(cause),
        "joint_found": JOINT_CHOICES.index(outputs.joint) if outputs.joint else None,
        "overflow": has_overflow,
        "defect_alarm": shared_state.is_alarm_active or no_defects_value,
        "inspection": INSPECTION_STATES.index(inspection_state),
        "age_us": None if age_s is None else 1e6 * age_s,
        "defect_count": shared_state.alarm_count or no_defects_value,
        "dropped_frames": measurement.dropped_count if measurement else 0,
        "test_value": TEST_VALUE,
        "map_version": MAP_VERSION,
        "active_job": job_number,
        "seam_cause": seam_cause,
    }


def _get_inspection_state(shared_state: SharedState) -> str:
    """Return one of `INSPECTION_STATES`."""
    reporters = shared_state.reporters
    if not all(name in reporters for name in _INSPECTION_WORKERS):
        return "absent"
    is_healthy = all(reporters[name].health.state == "ok" for name in _INSPECTION_WORKERS)
    is_responsive = reporters["inspector"].report_age_s < _INSPECTOR_TIMEOUT_S
    return "working" if is_healthy and is_responsive else "not working"
