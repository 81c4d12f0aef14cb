"""The recording directory's size limit, and recovery from a full disk or a killed recorder."""

import json
import multiprocessing
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from cell_helpers import SUBPROCESS_ENV
from recorder_harness import (
    FRAMES_PER_S,
    RIG,
    RecorderHarness,
    make_recorder_settings,
    publish_frame,
    read_log,
    verify_frames,
)

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.cell.recording.container import RecordKind
from weldsight.cell.recording.reader import Recording
from weldsight.cell.recording.storage import StoredFile, select_file_to_evict
from weldsight.cell.workers import Worker, run_worker
from weldsight.errors import WeldsightError

SHORT_CLIPS = {"before_s": 0.5, "after_s": 0.25, "calm_s": 0}


def measure_used_bytes(directory):
    return sum(path.stat().st_size for path in directory.glob("*.weldrec"))


def read_logged_heartbeats(recording):
    return [record.heartbeat for record in read_log(recording, RecordKind.OUTPUTS)]


def test_size_limit_holds_across_runs_and_segments_are_evicted_first(tmp_path):
    for _ in range(2):
        harness = RecorderHarness(tmp_path, frames="all", max_gb=0.0005, **SHORT_CLIPS)
        harness.lose_seam(after_s=1)
        for _ in range(6 * FRAMES_PER_S):
            harness.run_for(1 / FRAMES_PER_S)
            assert measure_used_bytes(tmp_path) <= 500_000
        recording = harness.finish_recording()
        assert verify_frames(recording.read_frames())[-2 * FRAMES_PER_S :] == list(range(82, 114))
    event_clips = [clip for clip in recording.clips if clip.header.content_type == "lost"]
    assert [clip.read_footer().frames for clip in event_clips] == [13, 13]
    assert measure_used_bytes(tmp_path) > 400_000


def test_eviction_deletes_only_files_with_directory_tag(tmp_path):
    other_harness = RecorderHarness(tmp_path / "other", **SHORT_CLIPS)
    (foreign_clip,) = other_harness.lose_seam(after_s=1).finish_recording().clips
    directory = tmp_path / "own"
    harness = RecorderHarness(directory, **SHORT_CLIPS).lose_seam(after_s=1).lose_seam(after_s=2)
    first_path, second_path = (clip.path for clip in harness.finish_recording().clips)
    user_paths = [
        Path(shutil.copy(foreign_clip.path, directory)),
        first_path.rename(directory / "keep this.weldrec"),
        Path(shutil.copy(second_path, second_path.with_stem(f"{second_path.stem} (copy)"))),
        Path(shutil.copy(__file__, directory)),
    ]

    harness = RecorderHarness(directory, max_gb=0.0002, **SHORT_CLIPS)
    for _ in range(4):
        harness.lose_seam(after_s=2)
    harness.finish_recording()
    assert not second_path.exists()
    assert all(path.exists() for path in user_paths)


@pytest.mark.parametrize(
    ("types_and_sizes", "expected_order"),
    [
        (
            [("lost", 20), ("frames", 20), ("log", 5), ("defect", 20), ("frames", 5), ("lost", 20)],
            [1, 4, 0, 3, 5, 2],
        ),
        ([("defect", 10), ("lost", 30), ("lost", 30), ("lost", 30)], [1, 2, 0, 3]),
        ([("defect", 30), ("log", 8), ("log", 8), ("lost", 30)], [1, 0, 3, 2]),
    ],
    ids=["within quotas", "cause over quota", "log over quota"],
)
def test_files_are_evicted_by_rank_then_age(types_and_sizes, expected_order):
    files = [
        StoredFile(number, content_type, size_bytes, Path(str(number)))
        for number, (content_type, size_bytes) in enumerate(types_and_sizes)
    ]
    for expected_number in expected_order:
        evicted = select_file_to_evict(files, open_paths=(), capacity_bytes=100)
        assert evicted.sequence_number == expected_number
        files.remove(evicted)


def test_clip_over_size_limit_is_truncated_with_warning(tmp_path):
    harness = RecorderHarness(tmp_path, max_gb=0.0003).lose_seam().run_for(2)
    (clip,) = harness.finish_recording().clips
    written_count = len(verify_frames(clip.read_frames()))
    assert clip.read_footer().missed == 3 * FRAMES_PER_S + 1 - written_count > 0
    assert "requires max_gb" in harness.recorder.health.message


def test_second_cell_cannot_lock_same_directory(tmp_path):
    first_harness = RecorderHarness(tmp_path / "cell")
    (tmp_path / "link").symlink_to("cell")
    with pytest.raises(WeldsightError, match="locked by another cell"):
        RecorderHarness(tmp_path / "link")
    first_harness.run_for(1).finish_recording()
    assert len(RecorderHarness(tmp_path / "link").run_for(1).finish_recording().files) == 2


def test_deleted_directory_is_recreated(tmp_path):
    harness = RecorderHarness(tmp_path / "cell").run_for(2)
    shutil.rmtree(harness.directory)
    assert len(harness.lose_seam().finish_recording().clips) == 1
    assert harness.recorder.health.state == "ok"


def test_partial_write_is_rolled_back_and_retried(tmp_path):
    harness = RecorderHarness(tmp_path).run_for(3)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, hard_limit))
    try:
        health = harness.lose_seam(after_s=0).recorder.health
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert health.state == "fault"
    assert "File too large" in health.message

    recording = harness.run_for(2).finish_recording()
    expected = range(FRAMES_PER_S + 1, 4 * FRAMES_PER_S + 2)
    assert verify_frames(recording.read_frames()) == list(expected)
    health = harness.recorder.health
    assert (health.state, health.message, recording.clips[0].damaged_count) == ("ok", "", 0)


def run_in_subprocess(scenario, directory, command_prefix=()):
    """Run this file as a script, and return the JSON result of `scenario(directory)`."""
    command = [*command_prefix, sys.executable, __file__, scenario.__name__, directory]
    return json.loads(subprocess.check_output(command, env=SUBPROCESS_ENV, timeout=300))


def run_full_disk_scenario(mount_point):
    """Record on a 1 MiB file system that another program fills, and return the observations."""
    filler_path = mount_point / "filler"

    def fill_disk(free_bytes=0):
        filler_path.write_bytes(bytes(shutil.disk_usage(mount_point).free - free_bytes))

    results = {}
    fill_disk()
    harness = RecorderHarness(mount_point / "full", **SHORT_CLIPS)
    results["initial_state"] = harness.run_for(2).recorder.health.state
    filler_path.unlink()
    harness.run_for(2)

    fill_disk()
    results["full_health"] = harness.lose_seam(after_s=1).run_for(8).recorder.health[:2]
    results["missed_count"] = harness.metrics["missed"]
    filler_path.unlink()

    recording = harness.lose_seam(after_s=2).run_for(1).finish_recording()
    results["recovered_state"] = harness.recorder.health.state
    results["last_clip_heartbeats"] = verify_frames(recording.clips[-1].read_frames())
    results["logged_heartbeats"] = read_logged_heartbeats(recording)
    results["damaged_counts"] = [file.damaged_count for file in recording.files]
    shutil.rmtree(harness.directory)

    harness = RecorderHarness(
        mount_point / "reserve", frames="all", reserve_gb=0.0004, max_gb=0.001, **SHORT_CLIPS
    )
    results["at_reserve_health"] = harness.run_for(10).recorder.health[:2]
    results["at_reserve_free_bytes"] = shutil.disk_usage(mount_point).free
    used_bytes = measure_used_bytes(harness.directory)
    fill_disk(free_bytes=100_000)
    results["below_reserve_message"] = harness.run_for(3).recorder.health.message
    results["retained_fraction"] = measure_used_bytes(harness.directory) / used_bytes
    return results


def test_full_disk_is_reported_and_recording_resumes(tmp_path):
    mount_script = 'mount -t tmpfs -o size=1m none "$0" && "$@"'
    prefix = ["unshare", "-rm", "sh", "-c", mount_script, tmp_path]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        pytest.skip("cannot mount a tmpfs without privileges")
    results = run_in_subprocess(run_full_disk_scenario, tmp_path, prefix)

    state, message = results["full_health"]
    assert (results["initial_state"], state, results["recovered_state"]) == ("fault", "fault", "ok")
    assert "Free space" in message
    assert results["missed_count"] > 0
    event_heartbeat = 15 * FRAMES_PER_S + 2
    assert results["last_clip_heartbeats"] == list(range(event_heartbeat - 8, event_heartbeat + 5))
    assert not any(results["damaged_counts"])
    # The log was buffered while the disk was full.
    expected = range(7 * FRAMES_PER_S + 3, 16 * FRAMES_PER_S + 3)
    assert results["logged_heartbeats"][-9 * FRAMES_PER_S :] == list(expected)

    state, message = results["at_reserve_health"]
    assert state == "ok"
    assert "less space than max_gb" in message
    assert 350_000 < results["at_reserve_free_bytes"] < 500_000
    assert "reserve_gb" in results["below_reserve_message"]
    assert results["retained_fraction"] >= 1


def run_repeated_kill_scenario(directory):
    """Kill eight recorders during their writes, stop a ninth, and return the observations.

    It runs in a subprocess without threads, which can fork instead of spawning slowly.
    """
    rng, frame_shape = np.random.default_rng(5), (480, 640)
    shared_state = SharedState(frame_buffer_bytes=16 << 20, worker_names=["recorder"])
    settings = make_recorder_settings(directory, frames="all", before_s=0)
    context = CellContext(settings, RIG, shared_state)
    worker = Worker("recorder", "recording.recorder:run_recorder")
    fork_context = multiprocessing.get_context("fork")
    for stop_process in [fork_context.Process.kill] * 8 + [fork_context.Process.terminate]:
        for _ in range(20):
            publish_frame(shared_state, time.monotonic(), shape=frame_shape)
        existing_paths = set(directory.glob("*_frames_*"))
        process = fork_context.Process(target=run_worker, args=(worker, context))
        process.start()
        try:
            while set(directory.glob("*_frames_*")) <= existing_paths:
                assert process.is_alive()
                time.sleep(0.001)
            time.sleep(rng.uniform(0, 0.01))
        finally:
            stop_process(process)
            process.join()
    recording = Recording.open(directory)
    return {
        "frame_heartbeats": verify_frames(recording.read_frames(), shape=frame_shape),
        "logged_heartbeats": read_logged_heartbeats(recording),
        "has_footers": [bool(clip.read_footer()) for clip in recording.clips],
        "error_count": len(recording.errors) + sum(file.damaged_count for file in recording.files),
    }


def test_recording_is_readable_after_kills_at_random_times(tmp_path):
    results = run_in_subprocess(run_repeated_kill_scenario, tmp_path)
    assert results["error_count"] == 0
    assert results["has_footers"].count(False) >= 8
    assert results["has_footers"][-1]
    assert results["frame_heartbeats"] == sorted(set(results["frame_heartbeats"]))
    assert results["frame_heartbeats"][-20:] == list(range(161, 181))
    assert results["logged_heartbeats"] == list(range(1, 181))


if __name__ == "__main__":
    scenario_name, scenario_directory = sys.argv[1:]
    print(json.dumps(globals()[scenario_name](Path(scenario_directory))))
