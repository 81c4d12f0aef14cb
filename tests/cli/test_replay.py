"""Tests of `weldsight replay`, on a simulated weld from the real tracking loop and recorder."""

import json
import shutil

import numpy as np
import pytest
from recorder_harness import FRAMES_PER_S, RecorderHarness, make_defect
from support import GROOVE, ROOT, read_csv_rows
from typer.testing import CliRunner

from weldsight.cell.ipc.messages import CaptureMetadata
from weldsight.cell.pose_interpolation import convert_kuka_pose
from weldsight.cell.recording.container import SIGNATURE, RecordKind, read_raw_records
from weldsight.cell.recording.reader import Recording
from weldsight.cell.tracking.worker import TrackingLoop
from weldsight.cli.main import app
from weldsight.errors import WeldsightError
from weldsight.io.images import read_image
from weldsight.seam.job import Job
from weldsight.sensor.rig import Rig
from weldsight.simulation.laser import Look
from weldsight.simulation.sensor import Sensor
from weldsight.simulation.sightings import sight

SENSOR = Sensor((640, 480), mm_per_px=0.08, standoff_mm=200, triangulation_deg=40)
VERSION_1 = ROOT / "tests/cell/recording/version-1"


def run_replay(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)], catch_exceptions=False)


def run_replay_json(*arguments, exit_code=0):
    result = run_replay(*arguments, "--json")
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A clip that starts during tracking, and spans a change of joint and a lost seam."""
    harness = RecorderHarness(
        tmp_path_factory.mktemp("recorded"), rig=SENSOR.rig(), before_s=0.75, after_s=0.25
    )
    camera, loop, rng = (
        harness.shared_state.camera,
        TrackingLoop(harness.context),
        np.random.default_rng(0),
    )
    frames = [sight(rng, GROOVE, SENSOR, look=Look(sigma_px=2)).frame for _ in range(3)]
    for index in range(24):
        harness.shared_state.controls.set_joint("auto" if index < 9 else "v-groove")
        pixels = np.zeros_like(frames[0]) if 14 <= index < 20 else frames[index % 3]
        pose, time_s = convert_kuka_pose((800, 7.0 * index, 400, 0, 0, 0)), harness.now_s
        camera.captures.put(CaptureMetadata(camera.frames.put(pixels), time_s, time_s, 0, pose))
        assert loop.process_latest_frame()
        if index == 20:
            harness.shared_state.publish_defect(make_defect(time_s, alarm=False, label="=1+1"))
        harness.run_for(1 / FRAMES_PER_S, None)
    return harness.finish_recording()


def copy_with_edits(clip, path, edit):
    """Copy `clip` with each record edited by `edit(kind, fields)`, or dropped if that is None."""
    with clip.path.open("rb") as source, path.open("wb") as copy:
        copy.write(SIGNATURE)
        for record in read_raw_records(source, *RecordKind):
            if (fields := edit(record.kind, json.loads(record.text))) is not None:
                copy.writelines(record._replace(text=json.dumps(fields).encode()).to_chunks())
    return path


def test_copied_clip_replays_exactly(recording, tmp_path):
    (clip,) = recording.clips
    frames = list(clip.read_frames())
    assert frames[0].memory
    assert {frame.status for frame in frames} == {"tracking", "coasting", "lost"}
    summary = run_replay_json(shutil.copy(clip.path, tmp_path / "sent.weldrec"), "-o", tmp_path)
    assert (summary["frames"], summary["same"], summary["largest_difference_mm"]) == (17, 17, 0)
    rows = read_csv_rows(tmp_path / "replay.csv")
    assert [row["status"] for row in rows] == [frame.status for frame in frames]
    assert (rows[0]["frame"], rows[0]["same"]) == ("sent.weldrec:0", "1")
    assert float(rows[0]["tool_y_mm"]) == 7 * (frames[0].heartbeat - 1)
    assert float(rows[0]["base_z_mm"]) == pytest.approx(frames[0].base_point_mm[2], abs=1e-4)


def test_jobs_and_causes_are_recorded_and_replayed(tmp_path):
    jobs = {
        1: Job(joint="v-groove", offset_mm=(2, 0)),
        2: Job(joint="v-groove", depth_mm=(1, 2)),
    }
    harness = RecorderHarness(tmp_path / "clips", rig=SENSOR.rig(), jobs=jobs, frames="all")
    camera, loop = harness.shared_state.camera, TrackingLoop(harness.context)
    pixels = sight(np.random.default_rng(0), GROOVE, SENSOR, look=Look(sigma_px=2)).frame
    for job_number in (0, 1, 1, 2, 3, 0):
        harness.shared_state.controls.set_job(job_number)
        time_s = harness.now_s
        camera.captures.put(CaptureMetadata(camera.frames.put(pixels), time_s, time_s, 0))
        assert loop.process_latest_frame()
        harness.run_for(1 / FRAMES_PER_S, None)
    summary = run_replay_json(harness.finish_recording().path, "-o", tmp_path / "out", "--log")
    assert (summary["same"], summary["seam_causes"]["out_of_tolerance"]) == (6, 1)
    for name in ("replay.csv", "log.csv"):
        rows = read_csv_rows(tmp_path / "out" / name)
        assert [(row["job"], row["status"], row["event"], row["cause"]) for row in rows] == [
            ("0", "tracking", "start", ""),
            ("1", "tracking", "start", ""),
            ("1", "tracking", "", ""),
            ("2", "lost", "", "out_of_tolerance"),
            ("3", "lost", "", ""),
            ("0", "tracking", "start", ""),
        ]
        assert [round(float(row["x_mm"])) for row in rows if row["x_mm"]] == [0, 2, 2, 0]


def test_clip_without_job_and_cause_keys_replays_exactly(recording, tmp_path):
    def remove_keys(kind, fields):
        keys = {RecordKind.HEADER: {"jobs"}, RecordKind.FRAME: {"job", "cause"}}.get(kind, ())
        return {key: value for key, value in fields.items() if key not in keys}

    clip = copy_with_edits(recording.clips[0], tmp_path / "a.weldrec", remove_keys)
    assert run_replay_json(clip, "-o", tmp_path)["same"] == 17


def test_replay_is_exact_with_missing_frames_and_truncation(recording, tmp_path):
    def drop_records(kind, fields):
        return None if kind == RecordKind.END or fields.get("heartbeat", 1) % 3 == 0 else fields

    result = run_replay(
        copy_with_edits(recording.clips[0], tmp_path / "a.weldrec", drop_records), "-o", tmp_path
    )
    assert "11 of 11 frames gave exactly" in result.stdout
    assert "1 clip truncated" in result.stdout


def test_differences_are_measured_with_causes(recording, tmp_path):
    def make_older(kind, fields):
        if kind == RecordKind.HEADER:
            tracking = fields["tracking"] | {"model": "gone/model"}
            return fields | {"weldsight": "0.0.1", "model_sha256": "ab" * 32, "tracking": tracking}
        if fields.get("heartbeat") == 12:
            fields["point_mm"][0] += 0.25
        return fields

    clip = copy_with_edits(recording.clips[0], tmp_path / "a.weldrec", make_older)
    assert "--model" in run_replay_json(clip, "-o", tmp_path, exit_code=1)["errors"][0]
    result = run_replay(clip, "-o", tmp_path, "--model", "fast")
    assert result.exit_code == 0
    for expected in ("16 of 17", "is 0.25 mm", "another model (abab", "another release (0.0.1)"):
        assert expected in result.stdout


def test_frames_and_log_are_exported(recording, tmp_path):
    summary = run_replay_json(recording.path, "-o", tmp_path, "--no-track", "--frames", "--log")
    assert "same" not in summary
    directory = tmp_path / "frames" / recording.clips[0].path.stem
    images = [read_image(path) for path in sorted(directory.glob("*.png"))]
    assert np.array_equal(images, [frame.pixels for frame in recording.read_frames()])
    assert Rig.load(directory / "rig.json").camera == SENSOR.rig().camera
    assert [int(row["heartbeat"]) for row in read_csv_rows(tmp_path / "log.csv")] == list(
        range(1, 25)
    )
    assert [row["cause"] for row in read_csv_rows(tmp_path / "events.csv")] == ["lost"]
    (defect,) = read_csv_rows(tmp_path / "defects.csv")
    assert (defect["label"], json.loads(defect["sizes_mm"])) == ("./=1+1", {"length": 4.5})
    assert defect["learned_from_simulation"] == "0"
    assert (tmp_path / defect["picture"]).read_bytes() == make_defect(0).jpeg
    rerun = run_replay_json(recording.path, "-o", tmp_path, "--no-track", "--frames", exit_code=1)
    assert "already exists" in rerun["errors"][0]


def test_version_1_clip_replays_with_unreadable_tracker_state(tmp_path):
    summary = run_replay_json(VERSION_1 / "clip.weldrec", "-o", tmp_path, "--frames", "--log")
    assert (summary["frames"], summary["lost"]) == (2, 2)
    assert "tracker state could not be read" in summary["causes"][0]
    assert read_image(tmp_path / "frames/clip/inspection/000000.png").dtype == np.uint16
    assert [row["tool_a_deg"] for row in read_csv_rows(tmp_path / "log.csv")] == ["30.0000"] * 2
    assert read_csv_rows(tmp_path / "robot.csv")[0]["correction_z_mm"] == "0.2000"


def test_invalid_inputs_are_reported_and_valid_ones_processed(tmp_path):
    content = bytearray((VERSION_1 / "clip.weldrec").read_bytes())
    content[-3000] ^= 1
    for name in ("a", "empty"):
        (tmp_path / name).mkdir()
    (tmp_path / "a/clip.weldrec").write_bytes(content)
    (tmp_path / "a/notes.weldrec").write_text("not one")
    inputs = (tmp_path / "a", tmp_path / "empty", tmp_path / "gone", VERSION_1, VERSION_1)
    summary = run_replay_json(*inputs, "-o", tmp_path, "--no-track", "--frames", exit_code=1)
    causes = ("not a recording", "no .weldrec files", "No such file", "1 corrupt section")
    assert all(cause in error for cause, error in zip(causes, summary["errors"], strict=True))
    written = [len(list(tmp_path.glob(f"frames/{name}/*.png"))) for name in ("clip", "clip-2")]
    assert written == [1, 2]
    assert (
        "--log"
        in run_replay_json(VERSION_1 / "log.weldrec", "-o", tmp_path, exit_code=1)["errors"][0]
    )
    assert run_replay(VERSION_1, "-o", tmp_path, "--no-track").exit_code == 2


def test_recording_with_two_rigs_raises(recording, tmp_path):
    for path in (recording.clips[0].path, VERSION_1 / "clip.weldrec"):
        shutil.copy(path, tmp_path)
    with pytest.raises(WeldsightError, match="different rigs"):
        _ = Recording.open(tmp_path).rig
