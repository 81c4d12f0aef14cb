"""Real-time playback of videos, image directories and recordings."""

from itertools import islice

import numpy as np
import pytest
from cell_helpers import FakeClock
from PIL import Image
from support import ROOT

from weldsight.cell.recording.reader import Recording
from weldsight.cell.sources.base import CapturedFrame
from weldsight.cell.sources.playback import pace_frames, play_frames
from weldsight.cell.sources.settings import CameraSettings
from weldsight.io.images import write_image
from weldsight.io.video import read_timed_video


def play_fake_video(timestamps_s, clock, decode_time_s=0.001, **keys):
    """Pace frames whose `pixels` and `base_from_tool` hold their index."""

    def decode_frames():
        for index, timestamp_s in enumerate(timestamps_s):
            clock.sleep(decode_time_s)
            yield CapturedFrame(index, timestamp_s, base_from_tool=(index,))

    settings = CameraSettings(source="video", path="weld.mp4", **keys)
    return pace_frames(decode_frames(), settings, clock, clock.sleep)


@pytest.mark.parametrize(
    ("timestamps_s", "keys", "expected_intervals_s"),
    [
        pytest.param([7.0, 7.04, 7.05, 7.35], {}, [0.04, 0.01, 0.3], id="variable rate"),
        pytest.param([7.0, 7.04, 7.05], {"frames_per_s": 10}, [0.1, 0.1], id="fixed rate"),
        pytest.param([0.0, 0.0, 0.0], {}, [0.02, 0.02], id="images"),
        pytest.param([0.0, 0.04, 0.0, 0.04], {}, [0.04, 0.04, 0.04], id="loop"),
        pytest.param([0.0, 0.01, 600.0, 600.01], {}, [0.01, 1.0, 0.01], id="two clips"),
    ],
)
def test_frames_are_paced_by_timestamp_and_keep_their_pose(
    timestamps_s, keys, expected_intervals_s
):
    clock, times_s = FakeClock(), []
    for frame in play_fake_video(timestamps_s, clock, **keys):
        assert (frame.missed_count, frame.base_from_tool) == (0, (frame.pixels,))
        assert frame.timestamp_s == pytest.approx(clock())
        times_s.append(clock())
    assert np.diff(times_s) == pytest.approx(expected_intervals_s)


def test_backlog_after_stall_is_skipped_and_counted():
    clock = FakeClock()
    frames = play_fake_video(np.arange(100) / 100, clock)
    first_frame = next(frames)
    clock.sleep(0.3)
    frame = next(frames)
    index = frame.pixels
    assert frame.missed_count == index - 1 >= 30
    assert frame.timestamp_s == pytest.approx(first_frame.timestamp_s + index / 100)
    assert clock() - frame.timestamp_s <= 0.01


def test_slow_decoding_slows_playback_and_drops_no_frame():
    clock = FakeClock()
    frames = play_fake_video(np.arange(20) / 100, clock, decode_time_s=0.03)
    ages_s = [clock() - frame.timestamp_s for frame in frames]
    assert ages_s == [0] * 20


def test_variable_rate_video_has_per_frame_timestamps(tmp_path):
    images = [Image.new("RGB", (32, 32), (60 * index, 0, 0)) for index in range(4)]
    images[0].save(tmp_path / "a.gif", append_images=images[1:], duration=[20, 100, 40, 20])
    timestamps_s, frames = zip(*read_timed_video(tmp_path / "a.gif"), strict=True)
    assert timestamps_s == pytest.approx([0, 0.02, 0.12, 0.16])
    assert frames[3][0, 0].tolist() == [180, 0, 0]


def test_directory_loops_in_natural_sort_order(tmp_path):
    numbers = (1, 2, 10)
    for number in numbers:
        write_image(tmp_path / f"{number}.png", np.full((16, 16), number, np.uint8))
    settings = CameraSettings(source="video", path=tmp_path, loop=True, frames_per_s=200)
    index = -1
    for frame in islice(play_frames(settings), 7):
        index += frame.missed_count + 1
        assert frame.pixels[0, 0] == numbers[index % 3]


def test_recording_plays_with_its_poses():
    path = ROOT / "tests/cell/recording/version-1"
    expected_frames = list(Recording.open(path).read_frames())
    index = -1
    for frame in play_frames(CameraSettings(source="recording", path=path, timeout_s=0.1)):
        index += frame.missed_count + 1
        assert (frame.pixels == expected_frames[index].pixels).all()
        assert frame.base_from_tool == expected_frames[index].base_from_tool
    assert index >= 0
    assert any(frame.base_from_tool for frame in expected_frames)
