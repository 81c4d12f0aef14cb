"""A console server whose shared state the tests fill directly."""

import contextlib
import http.client
import json
import threading
import time
from typing import Any, NamedTuple

import numpy as np
import pytest
from cell_helpers import make_cell_settings, put_measurement
from support import RIG, draw_gaussian_line

from weldsight.cell.console.server import ConsoleServer
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.messages import (
    CaptureMetadata,
    DefectMessage,
    StripeMessage,
    TrackerOutputs,
)
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.io.images import encode_image
from weldsight.simulation.joints import Joint
from weldsight.simulation.sightings import TRACKING_SENSOR

ROWS_PX = TRACKING_SENSOR.view(Joint("v-groove", 12, gap_mm=0, bevel_deg=45))
STRIPE_PX = np.column_stack([np.arange(len(ROWS_PX)), ROWS_PX])[np.isfinite(ROWS_PX)][::2]
FRAME = draw_gaussian_line(ROWS_PX, 1080, sigma_px=4)
DEFAULT_OUTPUTS = TrackerOutputs(
    status="tracking",
    joint="v-groove",
    point_px=(719.5, 539.5),
    point_mm=(1.25, 0.0, 200.0),
    sigma_mm=0.02,
    gap_mm=1.5,
)


class HttpResponse(NamedTuple):
    status: int
    body: Any  # Parsed if it is JSON, and otherwise bytes.
    headers: http.client.HTTPMessage


class ConsoleHarness:
    """Replaces the camera, the tracker and the inspector, and optionally runs the server."""

    def __init__(self, exit_stack, max_age_s=30.0, jobs=None, **console_settings):
        self.shared_state = SharedState(
            "v-groove",
            max_age_s=max_age_s,
            frame_buffer_bytes=16 << 20,
            worker_names=["camera", "console"],
            job_numbers=jobs or (),
        )
        settings = make_cell_settings(
            "v-groove", console={"port": 0} | console_settings, jobs=jobs or {}
        )
        self.context = CellContext(settings, RIG, self.shared_state)
        self.outputs = DEFAULT_OUTPUTS
        self._exit_stack = exit_stack

    def publish_frame(self, now_s, frame=FRAME):
        """Publish a frame that was exposed 4 ms and arrived 2 ms before `now_s`."""
        camera = self.shared_state.camera
        capture = CaptureMetadata(camera.frames.put(frame), now_s - 0.004, now_s - 0.002, 0)
        camera.captures.put(capture)
        return capture

    def publish_measurement(self, now_s, **overrides):
        """Publish a frame, its stripe and `self.outputs` with `overrides`."""
        outputs, capture = self.outputs._replace(**overrides), self.publish_frame(now_s)
        measurement = put_measurement(
            self.shared_state, now_s, outputs, capture=capture, dropped_count=7
        )
        self.shared_state.stripe_samples.put(StripeMessage(measurement, STRIPE_PX))

    def publish_defect(self, label="crack", learned_from_simulation=False):
        """Publish a defect that raises the alarm, and return its close-up."""
        defect = DefectMessage(
            time_s=time.monotonic(),
            label=label,
            score=0.9,
            sizes_mm={"length": 12.4},
            verdict="reject",
            alarm=True,
            base_point_mm=(1.0, 2.0, 3.0),
            jpeg=encode_image(FRAME[400:560, 620:820], ".jpg"),
            learned_from_simulation=learned_from_simulation,
        )
        self.shared_state.publish_defect(defect)
        return defect.jpeg

    def start_measuring(self):
        """Publish a measurement now, and every 50 ms until the test ends."""
        stop_event = threading.Event()

        def publish_until_stopped():
            while not stop_event.wait(0.05):
                self.publish_measurement(time.monotonic())

        self.publish_measurement(time.monotonic())
        thread = threading.Thread(target=publish_until_stopped)
        thread.start()
        self._exit_stack.callback(thread.join)
        self._exit_stack.callback(stop_event.set)
        return self

    def start_server(self):
        """Serve the console until the test ends."""
        server = ConsoleServer(self.context, self.shared_state.reporters["console"])
        self.server = self._exit_stack.enter_context(server)
        self.port = server.port
        return self

    def send_request(self, method, path, body=None, **headers):
        """Send an HTTP request with `body` as JSON."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            headers = {"Content-Type": "application/json"} | headers
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        if response.headers["Content-Type"] == "application/json":
            content = json.loads(content)
        return HttpResponse(response.status, content, response.headers)


@pytest.fixture
def make_harness():
    with contextlib.ExitStack() as exit_stack:
        yield lambda **options: ConsoleHarness(exit_stack, **options)
