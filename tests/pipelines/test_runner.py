"""Tests of the batch runner, and of the two-phase steps that it runs."""

from functools import partial

import numpy as np
import pytest
from support import RIG, render_joint, simulate_stripe_scene

from weldsight import SeamTracker, StripeFinder, WeldsightError
from weldsight.concurrency import map_parallel
from weldsight.io.frames import find_sources
from weldsight.io.images import write_image
from weldsight.pipelines.runner import process_frames
from weldsight.simulation.workpiece import DEFAULT_JOINTS


@pytest.mark.parametrize("failing_phase", ["start", "finish"])
def test_results_and_errors_keep_file_order(tmp_path, failing_phase):
    for index in range(30):
        write_image(tmp_path / f"{index}.png", np.full((16, 16), index, np.uint8))
    (tmp_path / "7.png").write_bytes(b"not an image")
    (tmp_path / "9.png").write_bytes(b"II*\0truncated")

    def get_intensity(phase, pixels):
        if phase == failing_phase and pixels[0, 0] == 20:
            raise WeldsightError("invalid frame")
        return pixels[0, 0]

    def start_frame(pixels):
        get_intensity("start", pixels)
        return partial(get_intensity, "finish", pixels)

    events, sources = [], find_sources([tmp_path])[0]
    for _, intensity in process_frames(start_frame, sources, events.append):
        events.append(intensity)
    assert len(events) == 30
    for index, event in enumerate(events):
        assert f"{index}.png: " in str(event) if index in (7, 9, 20) else event == index


def test_parallel_stripe_search_matches_sequential():
    horizontal = simulate_stripe_scene().frame[:720, :720]
    frames, finder = (
        [horizontal.T, np.maximum(horizontal, horizontal.T), horizontal, horizontal],
        StripeFinder(threads=1),
    )
    parallel_results = [
        finish()[0] for finish in list(map_parallel(finder.begin, frames, max_workers=2))
    ]
    assert [stripe.orientation[0] for stripe in parallel_results] == list("vvhh")
    for stripe, frame in zip(parallel_results, frames, strict=True):
        assert np.array_equal(stripe.points_px, finder(frame).points_px)


def test_parallel_tracking_matches_sequential_and_defers_errors():
    frames = [render_joint(DEFAULT_JOINTS["v-groove"], index).frame for index in range(2)]
    frames, tracker = [*frames, 0 * frames[0], *frames], SeamTracker("v-groove", RIG, threads=1)
    *started, finish_invalid = (tracker.begin(frame) for frame in [*frames, frames[0][:5]])
    parallel_results = [finish() for finish in started]
    with pytest.raises(WeldsightError, match="1440"):
        finish_invalid()
    tracker.reset()
    for seam, expected in zip(parallel_results, map(tracker, frames), strict=True):
        assert (seam.status, seam.sigma_mm) == (expected.status, expected.sigma_mm)
