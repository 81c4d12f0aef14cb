"""The capture workers: publishing frames, detecting faults, and reopening a source."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
from cell_helpers import make_cell_settings, wait_until
from support import RIG

from weldsight.cell.ipc.shared_state import FrameChannel, HealthReporter
from weldsight.cell.sources import worker
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.playback import play_frames
from weldsight.cell.sources.publisher import FramePublisher
from weldsight.cell.sources.settings import CameraSettings
from weldsight.cell.supervisor import Supervisor
from weldsight.cell.workers import Worker
from weldsight.errors import WeldsightError
from weldsight.io.images import write_image

USB_SETTINGS = CameraSettings(source="usb", device="fake")
IMAGES = np.random.default_rng(0).integers(0, 256, (4, 48, 64), np.uint8)
HANGING_SOURCE_SCRIPT = """
from weldsight.cell.ipc.shared_state import FrameChannel
from weldsight.cell.sources import worker
from weldsight.cell.sources.playback import play_frames
from weldsight.cell.sources.settings import CameraSettings

worker.HANG_TIMEOUT_S = 0
settings = CameraSettings(source="video", path="pipe.avi", timeout_s=0.2)
report = lambda state, message, **_: print(state, message, flush=True)
worker.run_capture_loop(FrameChannel(64), lambda: play_frames(settings), settings, report)
"""


@pytest.fixture
def channel():
    return FrameChannel(1 << 20)


@pytest.fixture
def report():
    return HealthReporter()


@pytest.fixture
def publisher(channel, report):
    return FramePublisher(channel, report, USB_SETTINGS)


def test_frames_are_published_and_semaphore_counts_at_most_one(publisher, channel, report):
    for index, pixels in enumerate(IMAGES):
        frame = CapturedFrame(pixels, index / 4, missed_count=index)
        publisher.publish_frame(frame, now_s=index / 4 + 0.003)
    latest = channel.captures.get_latest()
    assert (channel.frames.copy_frame(latest.frame_ref) == IMAGES[-1]).all()
    assert (latest.timestamp_s, latest.arrival_time_s, latest.missed_count) == (0.75, 0.753, 6)
    assert [channel.frame_ready.acquire(False) for _ in range(2)] == [True, False]
    assert report.health.state == "ok"
    assert (report.health.metrics["frames_per_s"], report.health.metrics["delay_ms"]) == (4, 3)


def test_frozen_camera_is_a_fault_until_its_image_changes(publisher, channel, report):
    for now_s in (0.0, 0.1, 0.5):
        publisher.publish_frame(CapturedFrame(IMAGES[0], now_s), now_s)
    assert (channel.captures.count, report.health.state) == (1, "fault")
    assert "frozen" in report.health.message
    with pytest.raises(WeldsightError, match="frozen"):
        publisher.publish_frame(CapturedFrame(IMAGES[0], 3.0), 3.0)
    changed = IMAGES[0].copy()
    changed[5, 5] ^= 1  # Not on the sparse grid that is compared first.
    publisher.publish_frame(CapturedFrame(changed, 4.0), 4.0)
    assert (channel.captures.count, report.health.state) == (2, "ok")
    assert report.health.metrics["repeats"] == 3


def test_restarted_publisher_keeps_counts_and_last_frame(publisher, channel, report):
    publisher.publish_frame(CapturedFrame(IMAGES[0], 0.0, missed_count=5), 0.0)
    restarted = FramePublisher(channel, report, USB_SETTINGS)
    restarted.publish_frame(CapturedFrame(IMAGES[0], 1.0, missed_count=1), 1.0)
    restarted.publish_frame(CapturedFrame(IMAGES[1], 1.1, missed_count=1), 1.1)
    assert (channel.captures.count, channel.captures.get_latest().missed_count) == (2, 7)


@pytest.mark.parametrize("intensity", [0, 255])
def test_uniform_frames_do_not_count_as_frozen(publisher, channel, report, intensity):
    for now_s in range(5):
        publisher.publish_frame(CapturedFrame(np.full((48, 64), intensity, np.uint8), now_s), now_s)
    assert (channel.captures.count, report.health.state) == (5, "ok")


def test_frame_older_than_timeout_raises(publisher):
    with pytest.raises(WeldsightError, match=r"3\.0 s late"):
        publisher.publish_frame(CapturedFrame(IMAGES[0], 1.0), now_s=4.0)


def test_failed_source_is_closed_reported_and_reopened(channel, report, monkeypatch):
    monkeypatch.setattr(worker, "_REOPEN_DELAY_S", 0)
    health_at_open, closed_attempts = [], []

    def open_source():
        health_at_open.append(report.health)
        try:
            if len(health_at_open) == 1:
                raise OSError("unplugged")
            if len(health_at_open) == 2:
                yield CapturedFrame(np.zeros((1024, 1024), np.uint8), time.monotonic())
            yield CapturedFrame(IMAGES[0], time.monotonic())
            sys.exit()
        finally:
            closed_attempts.append(len(health_at_open))

    with pytest.raises(SystemExit):
        worker.run_capture_loop(channel, open_source, USB_SETTINGS, report)
    first, second, third = health_at_open
    assert (first.state, first.message) == ("starting", "")
    assert (second.state, second.message) == ("fault", "unplugged")
    assert "too large" in third.message
    assert closed_attempts == [1, 2, 3]
    assert (channel.captures.count, report.health.state) == (1, "ok")


def test_missing_file_raises_before_any_health_report(channel, report, tmp_path):
    settings = CameraSettings(source="video", path=tmp_path / "absent.mp4", loop=True)
    with pytest.raises(WeldsightError, match=r"absent\.mp4: no such file"):
        worker.run_capture_loop(channel, lambda: play_frames(settings), settings, report)
    assert report.health.state == "starting"


def test_watchdog_exits_process_when_source_hangs(tmp_path):
    os.mkfifo(tmp_path / "pipe.avi")  # FFmpeg blocks in `open` until there is a writer.
    command = [sys.executable, "-c", HANGING_SOURCE_SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=False)
    assert result.returncode == 1
    assert result.stdout.startswith(b"fault The source has hung"), result.stderr


def test_both_workers_play_directories_and_report_end_of_playback(tmp_path):
    for index, pixels in enumerate(IMAGES):
        write_image(tmp_path / f"{index}.png", pixels)
    RIG.save(tmp_path / "rig.json")
    video = {"source": "video", "path": tmp_path}
    settings = make_cell_settings(
        camera=video,
        tracking={"joint": "butt", "rig": tmp_path / "rig.json"},
        inspection={"camera": video | {"loop": True}, "rig": tmp_path / "rig.json"},
    )
    workers = [
        Worker("camera", "sources.worker:run_tracking_camera"),
        Worker("inspection camera", "sources.worker:run_inspection_camera"),
    ]
    with Supervisor(settings, RIG, workers) as supervisor:
        shared_state = supervisor.context.shared_state
        camera_reporter = shared_state.reporters["camera"]
        wait_until(lambda: "has ended" in camera_reporter.health.message, supervisor.poll)
        wait_until(lambda: shared_state.inspection_camera.captures.count >= 9, supervisor.poll)
        assert camera_reporter.health.state == "waiting"
    channel = shared_state.camera
    assert (channel.frames.copy_frame(channel.captures.get(0).frame_ref) == IMAGES[0]).all()
    assert channel.captures.count <= len(IMAGES)
