"""The recorder's log, clips, triggers and counters."""

import os

import numpy as np
import pytest
from pydantic import ValidationError
from recorder_harness import (
    FRAMES_PER_S,
    LOST,
    RIG,
    RecorderHarness,
    make_defect,
    make_frame,
    make_recorder_settings,
    publish_frame,
    read_log,
    verify_frames,
)

from weldsight.cell.console.settings import ConsoleSettings
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.messages import CaptureMetadata, TrackerOutputs
from weldsight.cell.recording.container import RecordKind
from weldsight.io.output.manifest import compute_sha256
from weldsight.runtime.model_card import GRAPH_FILE, SHIPPED_MODELS_DIRECTORY

CLIP_FRAME_COUNT = 3 * FRAMES_PER_S + 1  # By default, 2 s before the event's frame and 1 s after.


def get_field_values(record):
    return tuple(dict(record).values())


def get_content_types(files):
    return [file.header.content_type for file in files]


def test_weld_without_events_has_complete_log_and_no_clips(tmp_path):
    harness = RecorderHarness(tmp_path).run_for(5)
    recording = harness.finish_recording()
    assert not recording.clips

    measurements, _ = harness.shared_state.measurements.read_since(0)
    records = read_log(recording, RecordKind.OUTPUTS)
    for record, measurement in zip(records, measurements, strict=True):
        assert record.heartbeat == measurement.heartbeat
        assert record.taken_s == measurement.capture.timestamp_s
        assert record.commands == measurement.commands
        assert record.base_from_tool == measurement.base_from_tool
        assert record.outputs == measurement.outputs

    robot_states, _ = harness.shared_state.robot_states.read_since(0)
    assert list(map(get_field_values, read_log(recording, RecordKind.ROBOT))) == robot_states


@pytest.mark.parametrize(
    "frame_format",
    [{}, {"dtype": np.uint16}, {"shape": (64, 96, 3)}],
    ids=["gray", "16-bit", "rgb"],
)
def test_continuous_loss_triggers_one_clip(tmp_path, frame_format):
    harness = RecorderHarness(tmp_path, buffered_frame_count=160)
    harness.run_for(3, **frame_format).run_for(6, LOST, **frame_format)
    (clip,) = harness.finish_recording().clips

    event_heartbeat = 3 * FRAMES_PER_S + 1
    expected = range(event_heartbeat - 2 * FRAMES_PER_S, event_heartbeat + FRAMES_PER_S + 1)
    assert verify_frames(clip.read_frames(), **frame_format) == list(expected)
    (event,) = clip.read_records(RecordKind.EVENT)
    assert (event.cause, event.time_s) == ("lost", 103)
    assert dict(clip.read_footer()) == {"frames": CLIP_FRAME_COUNT, "missed": 0}
    assert len(list(clip.read_records(RecordKind.ROBOT))) == CLIP_FRAME_COUNT
    assert harness.metrics["before_kept_s"] == 2


def test_clip_header_has_metadata_but_no_token(tmp_path):
    token = "a-long-secret-of-the-console"
    harness = RecorderHarness(tmp_path, joint="lap")
    harness.recorder.close(harness.now_s)
    settings = harness.context.settings.model_copy(update={"console": ConsoleSettings(token=token)})
    harness.context = CellContext(settings, RIG, harness.shared_state)
    harness.start_recorder()
    recording = harness.lose_seam(after_s=1).finish_recording()

    header = recording.clips[0].header
    model_path = SHIPPED_MODELS_DIRECTORY / "stripe-fast" / GRAPH_FILE
    assert header.model_sha256 == compute_sha256(model_path)
    assert (header.tracking["joint"], header.content_type, recording.rig) == ("lap", "lost", RIG)
    assert not any(token.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_coasting_joint_change_and_stop_trigger_no_event(tmp_path):
    harness = RecorderHarness(tmp_path).run_for(1, LOST).run_for(1)
    harness.run_for(1, TrackerOutputs("coasting")).run_for(1)
    harness.shared_state.controls.set_joint("lap")
    harness.run_for(1, LOST).run_for(1)
    harness.shared_state.controls.set_running(False)
    harness.run_for(1, LOST).run_for(2, outputs=None)
    assert not harness.finish_recording().clips
    assert harness.metrics["events"] == 0


def test_frame_timeout_triggers_one_clip_of_last_frames(tmp_path):
    harness = RecorderHarness(tmp_path).run_for(3).run_for(30, outputs=None)
    assert harness.metrics["clips"] == 1  # It is closed without waiting for more frames.
    (clip,) = harness.run_for(2).finish_recording().clips
    assert clip.header.content_type == "no-frames"
    assert verify_frames(clip.read_frames()) == list(range(FRAMES_PER_S, 3 * FRAMES_PER_S + 1))


def test_alarm_clip_has_close_up_and_nearest_inspection_frames(tmp_path):
    harness = RecorderHarness(tmp_path)
    channel = harness.shared_state.inspection_camera
    for index in range(12):
        frame_ref = channel.frames.put(make_frame(index))
        channel.captures.put(CaptureMetadata(frame_ref, harness.now_s, harness.now_s, 0))
        harness.run_for(0.25)
    crack = make_defect(101.3)
    harness.shared_state.publish_defect(make_defect(100.5, alarm=False, label="spatter"))
    harness.shared_state.publish_defect(crack)
    recording = harness.run_for(2).finish_recording()

    (clip,) = recording.clips
    assert list(map(get_field_values, clip.read_records(RecordKind.DEFECT))) == [crack]
    images = [record.pixels for record in clip.read_records(RecordKind.INSPECTION_FRAME)]
    assert np.array_equal(images, [make_frame(index) for index in (4, 5, 6, 7)])
    logged_labels = [defect.label for defect in read_log(recording, RecordKind.DEFECT)]
    assert logged_labels == ["spatter", "crack"]


def test_only_overlapping_events_share_a_clip(tmp_path):
    harness = RecorderHarness(tmp_path).lose_seam(after_s=3).run_for(2.5)
    harness.shared_state.publish_defect(make_defect(harness.now_s))
    first, second = harness.lose_seam(after_s=5).run_for(2).finish_recording().clips
    assert [event.cause for event in first.read_records(RecordKind.EVENT)] == ["lost", "defect"]
    expected = range(FRAMES_PER_S + 1, round(6.5 * FRAMES_PER_S) + 3)
    assert verify_frames(first.read_frames()) == list(expected)
    assert second.read_footer().frames == CLIP_FRAME_COUNT


@pytest.mark.parametrize("period_s", [0.25, 4])
def test_repeated_losses_are_rate_limited_until_calm_s_elapses(tmp_path, period_s):
    harness = RecorderHarness(tmp_path, longest_s=5, calm_s=5)
    loss_count = round(16 / period_s)
    for _ in range(loss_count):
        harness.lose_seam(after_s=period_s)
    assert harness.metrics["frames"] <= (5 + 3) * FRAMES_PER_S

    harness.run_for(3)
    harness.shared_state.publish_defect(make_defect(harness.now_s))  # Each cause has its own limit.
    recording = harness.lose_seam(after_s=4).finish_recording()
    assert get_content_types(recording.clips[-2:]) == ["defect", "lost"]
    has_clips = [event.has_clip for event in read_log(recording, RecordKind.EVENT)]
    assert len(has_clips) == loss_count + 2
    assert has_clips[-3:] == [False, True, True]


def test_all_frames_mode_writes_each_frame_once_with_separate_clips(tmp_path):
    recording = RecorderHarness(tmp_path, frames="all").lose_seam().run_for(5).finish_recording()
    assert get_content_types(recording.clips) == ["frames", "lost", "frames"]
    assert verify_frames(recording.read_frames()) == list(range(1, 9 * FRAMES_PER_S + 2))
    assert recording.clips[1].read_footer().frames == CLIP_FRAME_COUNT


def test_all_frames_mode_misses_none_with_buffer_shorter_than_before_s(tmp_path):
    harness = RecorderHarness(tmp_path, buffered_frame_count=FRAMES_PER_S, frames="all")
    recording = harness.lose_seam().run_for(2).finish_recording()
    assert verify_frames(recording.read_frames()) == list(range(1, 6 * FRAMES_PER_S + 2))


def test_small_buffer_causes_early_warning_and_missed_frames_are_counted(tmp_path):
    harness = RecorderHarness(tmp_path, buffered_frame_count=FRAMES_PER_S).run_for(2)
    assert "before_s = 2 requires memory_mb" in harness.recorder.health.message

    (clip,) = harness.lose_seam(after_s=1).run_for(2).finish_recording().clips
    missed_count = clip.read_footer().missed
    assert len(verify_frames(clip.read_frames())) + missed_count == CLIP_FRAME_COUNT
    assert harness.metrics["missed"] == missed_count
    assert "frames were not recorded" in harness.recorder.health.message
    assert 0.8 < harness.metrics["before_kept_s"] < 1


def test_capacity_errors_state_required_values(tmp_path):
    bytes_per_s = 240 * 1440 * 1080
    settings = make_recorder_settings(tmp_path, memory_mb=1024).recording
    assert settings.list_capacity_errors(bytes_per_s) == []
    (error,) = settings.list_capacity_errors(2 * bytes_per_s)
    assert "memory_mb >= 1608, got 1024" in error

    settings = make_recorder_settings(tmp_path, max_gb=2).recording
    assert "max_gb >= 2.262, got 2" in settings.list_capacity_errors(bytes_per_s)[1]


def test_directory_below_a_file_is_rejected(tmp_path):
    (tmp_path / "notes").touch()
    with pytest.raises(ValidationError, match="is a file"):
        make_recorder_settings(tmp_path / "notes/recordings")


def test_frame_overwritten_during_write_is_missed_not_corrupted(tmp_path, monkeypatch):
    harness = RecorderHarness(tmp_path).run_for(3)
    original_pwrite = os.pwrite

    def overwrite_ring_then_pwrite(fd, data, offset):
        if len(data) == make_frame(0).size:
            monkeypatch.undo()
            for _ in range(40):
                harness.shared_state.camera.frames.put(make_frame(0))
        return original_pwrite(fd, data, offset)

    monkeypatch.setattr(os, "pwrite", overwrite_ring_then_pwrite)
    (clip,) = harness.run_for(1.5, LOST).finish_recording().clips
    footer = clip.read_footer()
    assert len(verify_frames(clip.read_frames())) == footer.frames
    assert footer.frames + footer.missed == CLIP_FRAME_COUNT
    assert footer.missed > 0
    assert not clip.damaged_count


def test_rows_overwritten_during_recorder_stall_are_counted(tmp_path):
    harness = RecorderHarness(tmp_path, slot_count=FRAMES_PER_S)
    harness.run_for(1).run_for(3, poll_recorder=False)
    assert len(read_log(harness.finish_recording(), RecordKind.OUTPUTS)) == 2 * FRAMES_PER_S
    assert (harness.metrics["unlogged"], harness.metrics["events"]) == (2 * FRAMES_PER_S, 0)


def test_checkpoint_applies_to_restarted_recorder_but_not_to_new_cell(tmp_path):
    first_run = RecorderHarness(tmp_path).run_for(2)
    first_run.finish_recording()
    first_run.run_for(1, poll_recorder=False)
    first_run.shared_state.publish_defect(make_defect(first_run.now_s))
    first_run.start_recorder()
    assert get_content_types(first_run.run_for(1).finish_recording().clips) == ["defect"]

    second_run = RecorderHarness(tmp_path)
    second_run.recorder.close(0)
    for index in range(5 * FRAMES_PER_S):
        publish_frame(second_run.shared_state, index / FRAMES_PER_S)
    second_run.start_recorder()
    records = read_log(second_run.finish_recording(), RecordKind.OUTPUTS)
    expected = [*range(1, 4 * FRAMES_PER_S + 1), *range(1, 5 * FRAMES_PER_S + 1)]
    assert [record.heartbeat for record in records] == expected
