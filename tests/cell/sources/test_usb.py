"""The USB source, against a fake of OpenCV's Video4Linux back end."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from cell_helpers import FakeClock

from weldsight.cell.sources import usb
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError

MJPG, YUYV = (cv2.VideoWriter.fourcc(*name) for name in ("MJPG", "YUYV"))


class FakeVideoCapture:
    """A 50 Hz stereo camera with no gain control. Only MJPG supports its side-by-side width."""

    def __init__(self):
        self.clock = FakeClock()
        self.frame_number = 0
        self.is_connected = True
        self.is_released = False
        self._start_s = self.clock()
        self._properties = {
            cv2.CAP_PROP_FOURCC: YUYV,
            cv2.CAP_PROP_FPS: 50,
            cv2.CAP_PROP_FRAME_WIDTH: 64,
            cv2.CAP_PROP_FRAME_HEIGHT: 48,
        }
        self.isOpened = lambda: True

    def get(self, key):
        return self._properties.get(key)

    def set(self, key, value):
        if key != cv2.CAP_PROP_FRAME_WIDTH or (self.get(cv2.CAP_PROP_FOURCC), value) == (MJPG, 128):
            self._properties[key] = value
        return key != cv2.CAP_PROP_GAIN

    def grab(self):
        """Block until the next frame has been transferred, 15 ms after its timestamp."""
        self.frame_number += 1
        timestamp_s = self._start_s + self.frame_number / 50
        self.clock.sleep(max(timestamp_s + 0.015 - self.clock(), 0))
        self._properties[cv2.CAP_PROP_POS_MSEC] = 1000 * timestamp_s
        return self.is_connected

    def retrieve(self):
        """Return a BGR frame whose blue channel holds the frame number."""
        return True, np.full((48, 128, 3), (self.frame_number, 0, 255), np.uint8)

    def release(self):
        self.is_released = True


@pytest.fixture
def capture(monkeypatch):
    capture = FakeVideoCapture()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: capture)
    monkeypatch.setattr(usb, "time", SimpleNamespace(monotonic=capture.clock))
    return capture


def open_camera(device=__file__, **keys):
    settings = CameraSettings(source="usb", device=str(device), **keys)
    return usb.capture_frames(settings, (128, 48))


def test_frames_are_rgb_and_use_driver_timestamp(capture):
    frame = next(open_camera(exposure_us=2000, latency_ms=10))
    assert frame.pixels[0, 0].tolist() == [255, 0, 1]
    assert frame.timestamp_s == pytest.approx(100.02 - 0.001 - 0.010)
    assert capture.get(cv2.CAP_PROP_EXPOSURE) == 20


def test_backlog_is_skipped_and_disconnected_camera_is_released(capture):
    frames = open_camera()
    next(frames)
    capture.clock.sleep(0.07)
    frame = next(frames)
    assert (frame.pixels[0, 0, 2], frame.missed_count) == (4, 2)
    capture.is_connected = False
    with pytest.raises(WeldsightError, match="sends no frames"):
        next(frames)
    assert capture.is_released


@pytest.mark.usefixtures("capture")
@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"codec": "YUYV"}, "selected YUYV of 64 x 48 px, not YUYV of 128 x 48 px"),
        ({"gain": 3}, "rejected gain = 3"),
    ],
)
def test_error_names_setting_that_camera_rejects(keys, expected_message):
    with pytest.raises(WeldsightError, match=expected_message):
        next(open_camera(**keys))


def test_real_back_end_rejects_path_that_is_not_a_camera(tmp_path):
    with pytest.raises(WeldsightError, match="does not exist"):
        next(open_camera(tmp_path / "video0"))
    (tmp_path / "video0").touch()
    with pytest.raises(WeldsightError, match="cannot be opened"):
        next(open_camera(tmp_path / "video0"))
