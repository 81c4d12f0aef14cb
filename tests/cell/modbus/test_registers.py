"""The input and holding registers, against the register map in docs/modbus.md."""

import math
import re
import struct
import time
from types import SimpleNamespace
from typing import get_args

import pytest
from support import ROOT

from weldsight.cell.ipc.messages import DefectMessage
from weldsight.cell.ipc.shared_state import SharedState, StatusCause
from weldsight.cell.modbus.holding_registers import VALUE_COUNTS, HoldingRegisters
from weldsight.cell.modbus.input_registers import (
    CAUSES,
    FIELD_WIDTHS,
    INSPECTION_STATES,
    MAX_INT32,
    REGISTER_ADDRESSES,
    REGISTER_COUNT,
    STATUSES,
    TEST_VALUE,
    UNKNOWN_INT32,
    UNKNOWN_UINT16,
    read_input_registers,
)
from weldsight.seam.joint_names import JOINT_CHOICES
from weldsight.seam.result import CAUSES as SEAM_CAUSES

DOCS_PAGE = (ROOT / "docs/modbus.md").read_text("utf-8")
# The address, name and type of each input field.
DOCUMENTED_FIELDS = re.findall(r"^\| (\d+) \| `(\w+)` \| (u?int\d+) \|", DOCS_PAGE, re.MULTILINE)
CRACK_ALARM = DefectMessage(0.0, "crack", 0.9, {}, None, True, None, b"")
INSPECTION_WORKERS = ["inspector", "inspection camera"]


def read_fields(shared_state, now_s=10.01):
    """Decode the input registers by the documented table, as an integrator would."""
    registers = read_input_registers(shared_state, "high_first", now_s)
    data = struct.pack(f">{REGISTER_COUNT}H", *registers)
    formats = {"uint16": ">H", "int32": ">i"}
    return {
        name: struct.unpack_from(formats[type_name], data, 2 * int(address))[0]
        for address, name, type_name in DOCUMENTED_FIELDS
    }


def test_documented_register_map_matches_code():
    addresses = [(name, int(address)) for address, name, _ in DOCUMENTED_FIELDS]
    assert addresses == list(REGISTER_ADDRESSES.items())
    widths = [int(type_name[-2:]) // 16 for *_, type_name in DOCUMENTED_FIELDS]
    assert widths == list(FIELD_WIDTHS.values())
    holding_section = DOCS_PAGE.partition("## Holding registers")[2]
    expected_rows = [(str(address), name) for address, name in enumerate(VALUE_COUNTS)]
    assert re.findall(r"\| (\d) \| `(\w+)`", holding_section) == expected_rows
    for names in (STATUSES, CAUSES, INSPECTION_STATES, JOINT_CHOICES, ("none", *SEAM_CAUSES)):
        assert ", ".join(f"{code} {name}" for code, name in enumerate(names)) in DOCS_PAGE
    assert set(CAUSES) == set(get_args(StatusCause))
    for value in (TEST_VALUE, UNKNOWN_INT32, UNKNOWN_UINT16, MAX_INT32):
        assert str(value) in DOCS_PAGE


def test_sigma_field_prefers_base_sigma(publish_seam):
    shared_state = SharedState()
    publish_seam(shared_state, 10.0, base_sigma_mm=1.5)
    assert read_fields(shared_state)["sigma_um"] == 1500


def test_measurement_is_encoded_in_micrometers(publish_seam):
    shared_state = SharedState()
    publish_seam(shared_state, 10.0, heartbeat=65536 + 7)
    assert read_fields(shared_state) == {
        "heartbeat": 7,
        "status": 1,
        "valid": 1,
        "cause": 0,
        "joint_found": 7,
        "overflow": 0,
        "defect_alarm": UNKNOWN_UINT16,
        "inspection": 0,
        "defect_count": UNKNOWN_INT32,
        "age_us": 10_000,
        "x_um": -1234,
        "y_um": 0,
        "z_um": 151_500,
        "sigma_um": 21,
        "base_x_um": 1_812_400,
        "base_y_um": -935_000,
        "base_z_um": 410_200,
        "gap_um": UNKNOWN_INT32,
        "mismatch_um": -800,
        "area_milli_mm2": 12_500,
        "dropped_frames": 3,
        "test_value": 0x12345678,
        "map_version": 1,
        "active_job": 0,
        "seam_cause": 0,
    }


def test_seam_is_unknown_when_starting_stale_or_stopped(publish_seam):
    shared_state = SharedState()
    starting = read_fields(shared_state)
    publish_seam(shared_state, 10.0)
    stale = read_fields(shared_state, now_s=10.05)
    shared_state.controls.set_running(False)
    stopped = read_fields(shared_state)
    assert (starting["cause"], starting["age_us"]) == (1, UNKNOWN_INT32)
    assert (stale["cause"], stale["age_us"]) == (3, 50_000)
    assert (stopped["cause"], stopped["age_us"]) == (2, 10_000)
    for fields in (starting, stale, stopped):
        assert (fields["status"], fields["valid"], fields["joint_found"]) == (0, 0, UNKNOWN_UINT16)
        assert {fields[name] for name in ("x_um", "base_z_um", "sigma_um")} == {UNKNOWN_INT32}


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"status": "coasting"}, {"status": 2, "cause": 5, "z_um": 151_500}),
        ({"status": "coasting", "cause": "out_of_tolerance"}, {"cause": 5, "seam_cause": 5}),
        ({"status": "lost", "coverage": 0.0}, {"status": 0, "cause": 4}),
        ({"point_mm": (math.nan, 0, 0)}, {"x_um": UNKNOWN_INT32, "overflow": 0}),
        ({"point_mm": (-3e6, 0, 0)}, {"x_um": -MAX_INT32, "overflow": 1}),
        ({"gap_mm": math.inf}, {"gap_um": MAX_INT32, "overflow": 1}),
    ],
)
def test_unmeasured_or_overflowing_point_is_not_valid(publish_seam, outputs, expected):
    shared_state = SharedState()
    publish_seam(shared_state, 10.0, **outputs)
    assert read_fields(shared_state).items() >= (expected | {"valid": 0}).items()


def test_age_and_counts_saturate(publish_seam):
    shared_state = SharedState()
    publish_seam(shared_state, 10.0, dropped_count=2**32 + 5)
    fields = read_fields(shared_state, now_s=4000.0)
    assert fields["age_us"] == fields["dropped_frames"] == MAX_INT32


def test_defect_fields_are_zero_only_while_inspection_works():
    shared_state = SharedState(worker_names=INSPECTION_WORKERS)

    def read_inspection_fields():
        fields = read_fields(shared_state)
        return [fields[name] for name in ("inspection", "defect_alarm", "defect_count")]

    not_working = [2, UNKNOWN_UINT16, UNKNOWN_INT32]
    assert read_inspection_fields() == not_working
    for report in shared_state.reporters.values():
        report("ok")
    assert read_inspection_fields() == [1, 0, 0]
    shared_state.reporters["inspector"]("fault", "The process exited.")
    assert read_inspection_fields() == not_working
    shared_state.publish_defect(CRACK_ALARM)
    assert read_inspection_fields() == [2, 1, 1]


def test_stalled_inspector_is_not_working_before_its_health_timeout(monkeypatch):
    shared_state = SharedState(worker_names=INSPECTION_WORKERS)
    for report in shared_state.reporters.values():
        report("ok")
    later_s = time.monotonic() + 3.5
    fake_time = SimpleNamespace(monotonic=lambda: later_s)
    monkeypatch.setattr("weldsight.cell.ipc.shared_state.time", fake_time)
    fields = read_fields(shared_state)
    assert (fields["inspection"], fields["defect_alarm"]) == (2, UNKNOWN_UINT16)


def test_acknowledge_is_edge_triggered_across_server_restarts():
    shared_state, alarm_states = SharedState(), []
    for value in (1, 1, 0, 1):
        shared_state.publish_defect(CRACK_ALARM)
        assert HoldingRegisters(shared_state).write_values(2, [value])
        alarm_states.append(shared_state.is_alarm_active)
    assert alarm_states == [False, True, True, False]


def test_rewriting_same_commands_starts_no_new_weld():
    shared_state = SharedState(job_numbers=[7])
    registers = HoldingRegisters(shared_state)
    registers.write_values(0, [1, 2, 0, 7])
    expected = shared_state.controls.commands
    registers.write_values(0, [1, 2, 0, 7])
    assert shared_state.controls.commands == expected


def test_job_change_withdraws_point_and_unknown_job_gives_none(publish_seam):
    shared_state = SharedState(job_number=1, job_numbers=[1, 4711])
    registers = HoldingRegisters(shared_state)

    def read_job_fields():
        fields = read_fields(shared_state)
        return [fields[name] for name in ("active_job", "valid", "cause", "seam_cause", "z_um")]

    publish_seam(shared_state, 10.0)
    assert read_job_fields() == [1, 1, 0, 0, 151_500]
    assert registers.write_values(3, [4711])
    assert read_job_fields() == [4711, 0, 1, UNKNOWN_UINT16, UNKNOWN_INT32]
    assert registers.write_values(3, [2])
    publish_seam(shared_state, 10.0)
    assert read_job_fields() == [UNKNOWN_UINT16, 0, 6, UNKNOWN_UINT16, UNKNOWN_INT32]
    assert registers.read_values()[3] == 2
