"""The stored keys of a recording, which must never change."""

import json
from compression import zstd
from pathlib import Path

import pytest
from cell_helpers import DUMMY_FRAME_REF
from recorder_harness import RecorderHarness, make_defect, make_frame

from weldsight.cell.ipc.messages import CaptureMetadata, Commands, SeamMeasurement, TrackerOutputs
from weldsight.cell.recording.codec import decode_record, encode_frame, encode_measurements
from weldsight.cell.recording.container import RecordKind, read_raw_records

MEASUREMENT = SeamMeasurement(
    heartbeat=1,
    capture=CaptureMetadata(DUMMY_FRAME_REF, timestamp_s=2.0, arrival_time_s=2.5, missed_count=0),
    publish_time_s=3.0,
    dropped_count=4,
    commands=Commands(is_running=True, joint="auto", weld_id=5, job_number=21),
    base_from_tool=(6.0,) * 16,
    tracker_state=b"state",
    coverage=0.7,
    outputs=TrackerOutputs(
        status="tracking",
        event="start",
        joint="lap",
        point_px=(8.0, 9.0),
        point_mm=(10.0, 11.0, 12.0),
        base_point_mm=(13.0, 14.0, 15.0),
        sigma_mm=16.0,
        gap_mm=17.0,
        mismatch_mm=18.0,
        area_mm2=19.0,
        base_sigma_mm=20.0,
        cause="ambiguous",
    ),
)
STORED_MEASUREMENT = {
    "heartbeat": 1,
    "taken_s": 2.0,
    "published_s": 3.0,
    "dropped": 4,
    "running": True,
    "joint_asked": "auto",
    "weld": 5,
    "base_from_tool": [6.0] * 16,
    "coverage": 0.7,
    "status": "tracking",
    "event": "start",
    "joint": "lap",
    "point_px": [8.0, 9.0],
    "point_mm": [10.0, 11.0, 12.0],
    "base_point_mm": [13.0, 14.0, 15.0],
    "sigma_mm": 16.0,
    "gap_mm": 17.0,
    "mismatch_mm": 18.0,
    "area_mm2": 19.0,
    "base_sigma_mm": 20.0,
    "job": 21,
    "cause": "ambiguous",
}
EXPECTED_KEYS = {
    b"HEAD": [
        "holds",
        "created",
        "created_s",
        "weldsight",
        "processor",
        "model_sha256",
        "tracking",
        "rig",
        "jobs",
    ],
    b"FRAM": [*STORED_MEASUREMENT, "memory", "shape", "dtype"],
    b"INSP": ["taken_s", "shape", "dtype"],
    b"OUTS": list(STORED_MEASUREMENT),
    b"ROBO": ["time_s", "actual", "programmed_mm", "correction_mm", "error_mm"],
    b"EVNT": ["cause", "time_s", "filmed"],
    b"DEFC": [
        "time_s",
        "label",
        "score",
        "sizes_mm",
        "verdict",
        "alarm",
        "base_point_mm",
        "learned_from_simulation",
    ],
    b"DONE": ["frames", "missed"],
}
# Absent from the version 1 files.
OPTIONAL_KEYS = {
    b"HEAD": {"jobs"},
    b"FRAM": {"base_sigma_mm", "job", "cause"},
    b"OUTS": {"base_sigma_mm", "job", "cause"},
    b"DEFC": {"learned_from_simulation"},
}


def read_stored_keys(directory):
    """Return the keys of each record kind in `directory`. A table's keys are its columns."""
    keys_by_kind = {}
    for path in directory.glob("*.weldrec"):
        with path.open("rb") as file:
            for record in read_raw_records(file, *RecordKind):
                fields = json.loads(record.text)
                keys = fields.get("columns", list(fields))
                assert keys_by_kind.setdefault(record.kind, keys) == keys
    return keys_by_kind


def test_recorder_writes_pinned_keys(tmp_path):
    harness = RecorderHarness(tmp_path)
    channel = harness.shared_state.inspection_camera
    channel.captures.put(CaptureMetadata(channel.frames.put(make_frame(0)), 100.0, 100.0, 0))
    harness.shared_state.publish_defect(make_defect(100.0))
    harness.run_for(0.25).finish_recording()
    assert read_stored_keys(tmp_path) == EXPECTED_KEYS


def test_version_1_files_have_all_required_keys():
    stored_keys = read_stored_keys(Path(__file__).with_name("version-1"))
    for kind, expected in EXPECTED_KEYS.items():
        assert set(stored_keys[kind]) == set(expected) - OPTIONAL_KEYS.get(kind, set())


def test_each_measurement_field_is_stored_under_its_key():
    (table,) = encode_measurements([MEASUREMENT])
    (row,) = json.loads(zstd.decompress(table.data))
    assert dict(zip(json.loads(table.text)["columns"], row, strict=True)) == STORED_MEASUREMENT


@pytest.mark.parametrize(
    "raw_record",
    [*encode_measurements([MEASUREMENT]), encode_frame(MEASUREMENT, make_frame(0))],
    ids=["table", "frame"],
)
def test_commands_and_outputs_survive_round_trip(raw_record):
    (record,) = decode_record(raw_record)
    assert (record.commands, record.outputs) == (MEASUREMENT.commands, MEASUREMENT.outputs)
