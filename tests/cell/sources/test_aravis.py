"""The GenICam source, against Aravis's two fake cameras."""

import ctypes.util
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from cell_helpers import SUBPROCESS_ENV

from weldsight.cell.sources import aravis, aravis_bindings
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError

requires_aravis = pytest.mark.skipif(
    not ctypes.util.find_library("aravis-0.8"), reason="Aravis is not installed"
)


def open_fake_camera(size_px=(96, 64), **keys):
    """Open Aravis's in-process camera, which draws a diagonal ramp that moves 1 px per frame."""
    settings = CameraSettings(source="aravis", device="Fake_1", **{"frames_per_s": 200} | keys)
    return closing(aravis.capture_frames(settings, size_px))


@requires_aravis
@pytest.mark.parametrize(
    ("pixel_format", "expected_shape", "expected_dtype"),
    [
        ("mono8", (64, 96), np.uint8),
        ("Mono16", (64, 96), np.uint16),
        ("RGB8", (64, 96, 3), np.uint8),
    ],
)
def test_frames_have_requested_size_and_format(pixel_format, expected_shape, expected_dtype):
    keys = {"pixel_format": pixel_format, "offset_px": (8, 4), "gain": 0, "exposure_us": 10_000}
    with open_fake_camera(**keys) as frames:
        pixels = next(frames).pixels.copy()
    assert (pixels.shape, pixels.dtype) == (expected_shape, expected_dtype)
    assert pixels.min() < pixels.max()
    assert (pixels[1:, :-1] == pixels[:-1, 1:]).all()


@requires_aravis
def test_camera_keeps_its_size_by_default_and_bayer_is_converted_to_rgb():
    with open_fake_camera(size_px=None, pixel_format="BayerRG8") as frames:
        assert next(frames).pixels.shape == (512, 512, 3)


@requires_aravis
def test_backlog_is_skipped_and_counted_and_latency_is_subtracted():
    with open_fake_camera(latency_ms=500) as frames:
        first_frame = next(frames)
        ramp_phase, missed_count = int(first_frame.pixels[0, 0]), 0
        while not missed_count:
            time.sleep(0.1)
            frame = next(frames)
            assert (int(frame.pixels[0, 0]) - ramp_phase) % 255 == frame.missed_count + 1
            ramp_phase, missed_count = int(frame.pixels[0, 0]), frame.missed_count
    assert first_frame.timestamp_s < frame.timestamp_s < time.monotonic() - 0.5


@requires_aravis
@pytest.mark.parametrize("read_clock_ns", [time.time_ns, time.monotonic_ns])
def test_frame_time_is_current_with_either_system_clock(monkeypatch, read_clock_ns):
    library = aravis_bindings.load_aravis()
    monkeypatch.setattr(library, "arv_buffer_get_system_timestamp", lambda _: read_clock_ns())
    start_s = time.monotonic()
    with open_fake_camera(exposure_us=100) as frames:
        for _ in range(3):
            assert start_s - 0.001 < next(frames).timestamp_s < time.monotonic()


@requires_aravis
@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"size_px": (4000, 64)}, r"size_px = \[4000, 64\].*maximum '2048'"),
        ({"pixel_format": "Mono12"}, "rejected pixel_format = Mono12"),
        ({"exposure_us": 1}, "rejected exposure_us = 1"),
        ({"gain": 500}, "rejected gain = 500"),
        ({"features": "Nothing=1"}, 'rejected features = "Nothing=1"'),
        ({"features": "Width=128"}, "selected Mono8 of 128 x 64 px at 0, 0, not Mono8 of 96 x 64"),
    ],
)
def test_error_names_setting_that_camera_rejects(keys, expected_message):
    with open_fake_camera(**keys) as frames, pytest.raises(WeldsightError, match=expected_message):
        next(frames)


def test_missing_library_error_names_its_package(monkeypatch):
    monkeypatch.setattr(aravis_bindings, "LIBRARY_NAME", "libaravis-absent.so")
    with pytest.raises(WeldsightError, match="apt install libaravis"):
        aravis_bindings.load_aravis.__wrapped__()


def test_gige_camera_recovers_from_packet_loss_and_disconnection():
    for program in ("arv-fake-gv-camera-0.8", "unshare", "ip"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True, check=False).returncode:
        pytest.skip(
            "GigE discovery broadcasts, and no network namespace is available to contain it"
        )
    script_path = Path(__file__).with_name("gige_reconnect_scenario.py")
    result = subprocess.run(
        ["unshare", "-rn", sys.executable, script_path],
        capture_output=True,
        text=True,
        check=False,
        env=SUBPROCESS_ENV,
    )
    assert result.stdout.endswith("recovered\n"), result.stderr
