"""Latency and throughput of tracking and inspection on simulated frames, for `weldsight bench`."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from weldsight.array_types import Image
from weldsight.defects.detector import DefectDetector
from weldsight.inspection.stereo.inspector import Inspector
from weldsight.runtime.devices import Device
from weldsight.runtime.openvino_backend import Precision
from weldsight.seam.tracking.tracker import SeamTracker
from weldsight.simulation.defects.scenes import simulate_weld
from weldsight.simulation.realtime_renderer import RealtimeRenderer
from weldsight.simulation.sightings import TRACKING_SENSOR
from weldsight.simulation.stereo.rig import stereo_rig
from weldsight.simulation.stereo.scenes import simulate_pair
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece
from weldsight.stripe.finder import StripeFinder

_WARMUP_CALL_COUNT = 12  # The detector recompiles for a fixed input size at its tenth call.
_MIN_CALL_COUNT = 5
_STEP_MM = 0.1  # Travel between two frames.
_SEAM_LENGTH_MM = 50  # Ends before the workpiece's first tack.

Calls = Iterator[Callable[[], object]]  # The calls are timed; producing their inputs is not.


class BenchmarkTiming(NamedTuple):
    """The timing of one case. The field names are the keys of `weldsight bench --json`."""

    case: str
    calls: int
    median_ms: float
    p99_ms: float
    per_s: float  # From the mean duration, so that slow frames count.


def build_cases(model: str, device: Device, precision: Precision, threads: int) -> dict[str, Calls]:
    """Return an endless iterator of calls for each case, by name. Models load on first use."""
    rig = TRACKING_SENSOR.rig()
    rng = np.random.default_rng(0)
    make_finder = partial(StripeFinder, model=model, device=device, precision=precision)
    make_tracker = partial(
        SeamTracker, "v-groove", rig, model=model, device=device, precision=precision
    )

    def generate_frame_calls(make_processor: Callable[[], Callable[[Image], object]]) -> Calls:
        process_frame = make_processor()
        render_frame = RealtimeRenderer(Workpiece(DEFAULT_JOINTS["v-groove"]))
        y_mm = 0.0
        while True:
            y_mm = (y_mm + _STEP_MM) % _SEAM_LENGTH_MM
            yield partial(process_frame, render_frame(np.array([0, y_mm, 0])))

    def generate_detector_calls() -> Calls:
        detector = DefectDetector(device=device, precision=precision, threads=threads)
        sample = simulate_weld(rng, (640, 640))
        while True:
            yield partial(detector, sample.pixels)

    def generate_inspector_calls() -> Calls:
        inspection_rig = stereo_rig((1280, 720))
        inspector = Inspector(inspection_rig, device=device, precision=precision, threads=threads)
        scene = simulate_pair(rng, inspection_rig, flaws=[], glare=False)
        while True:
            yield partial(inspector, scene.left, scene.right)

    make_live_tracker = partial(make_tracker, threads=1, live=True)
    return {
        "stripe, 1440 x 1080": generate_frame_calls(partial(make_finder, threads=threads)),
        "seam, 1440 x 1080": generate_frame_calls(partial(make_tracker, threads=threads)),
        "seam in the live cell, on one core": generate_frame_calls(make_live_tracker),
        "defects, 640 x 640": generate_detector_calls(),
        "inspection, a pair of 1280 x 720": generate_inspector_calls(),
    }


def time_case(case: str, calls: Calls, duration_s: float) -> BenchmarkTiming:
    """Warm up, then time `calls` for `duration_s`, or for five calls if that takes longer."""
    for _ in range(_WARMUP_CALL_COUNT):
        next(calls)()
    times_ms: list[float] = []
    deadline_s = time.perf_counter() + duration_s
    while len(times_ms) < _MIN_CALL_COUNT or time.perf_counter() < deadline_s:
        call = next(calls)
        start_s = time.perf_counter()
        call()
        times_ms.append(1000 * (time.perf_counter() - start_s))
    median_ms, p99_ms = np.percentile(times_ms, (50, 99)).tolist()
    calls_per_s = 1000 * len(times_ms) / sum(times_ms)
    return BenchmarkTiming(case, len(times_ms), median_ms, p99_ms, calls_per_s)
