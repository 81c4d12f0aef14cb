"""A GigE camera that loses packets, disconnects and reconnects.

test_aravis.py runs this script in its own network namespace, because GigE discovery broadcasts.
"""

import socket
import subprocess
import threading
from contextlib import contextmanager
from functools import partial

from cell_helpers import wait_until

from weldsight.cell.ipc.shared_state import FrameChannel, HealthReporter
from weldsight.cell.sources import aravis
from weldsight.cell.sources.settings import CameraSettings
from weldsight.cell.sources.worker import run_capture_loop


@contextmanager
def run_fake_camera(*options):
    with subprocess.Popen(["arv-fake-gv-camera-0.8", "-i", "127.0.0.1", *options]) as process:
        try:
            yield
        finally:
            process.kill()


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    channel, report = FrameChannel(32 << 20), HealthReporter()
    settings = CameraSettings(source="aravis", device="127.0.0.1", frames_per_s=200, timeout_s=0.3)
    open_source = partial(aravis.capture_frames, settings, (128, 64))
    wait_for = partial(wait_until, describe_failure=lambda: report.health)
    frame_refs = set()

    def count_received_frames():
        frame_refs.update(capture.frame_ref for capture in channel.captures.read_since(0)[0])
        return len(frame_refs)

    with run_fake_camera("--gvsp-lost-ratio", "30"):
        arguments = (channel, open_source, settings, report)
        threading.Thread(target=run_capture_loop, args=arguments, daemon=True).start()
        wait_for(lambda: count_received_frames() >= 60)
    for frame_ref in frame_refs:
        ramp = channel.frames.get_view(frame_ref)  # A lost packet would break its diagonals.
        assert (ramp[1:, :-1] == ramp[:-1, 1:]).all()
    missed_count = channel.captures.get_latest().missed_count
    assert missed_count > 0

    wait_for(lambda: report.health.state == "fault" and "cable" in report.health.message)
    frame_count = channel.captures.count
    with run_fake_camera():
        wait_for(lambda: report.health.state == "ok" and channel.captures.count > frame_count + 5)
    assert channel.captures.get_latest().missed_count >= missed_count
    print("recovered")


if __name__ == "__main__":
    main()
