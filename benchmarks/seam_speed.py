"""Time what the joint fit and the filter add to a frame, against a typical OpenCV script."""

import argparse
import time
from collections.abc import Callable
from typing import get_args

import cv2
import numpy as np
from simulated_frames import render_random_joint

from weldsight import SeamTracker, StripeFinder
from weldsight.seam.joint_names import JointName
from weldsight.simulation.sightings import TRACKING_SENSOR, sample_tracking_look, sight

RIG = TRACKING_SENSOR.rig()
FRAMES_PER_SEQUENCE = 10
DRIFT_MM_PER_FRAME = 0.02


def find_corner_with_opencv(points_px: np.ndarray) -> np.ndarray:
    """Return a polyline's deepest corner, as the intersection of robust lines through its sides."""
    points = points_px.astype(np.float32)
    vertices = cv2.approxPolyDP(points, 5, closed=False)
    if vertices is None or len(vertices) < 3:
        return np.full(2, np.nan)
    vertices = vertices.reshape(-1, 2)
    corner_index = 1 + vertices[1:-1, 1].argmax()
    bounds = np.sort(points[:, 0].searchsorted(vertices[corner_index - 1 : corner_index + 2, 0]))
    left, right = (
        cv2.fitLine(points[start : stop + 1], cv2.DIST_HUBER, 0, 0.01, 0.01).ravel()
        for start, stop in (bounds[:2], bounds[1:])
    )
    distance = np.linalg.lstsq(np.c_[left[:2], -right[:2]], right[2:] - left[2:])[0][0]
    return left[2:] + distance * left[:2]


def time_call_ms(function: Callable[..., object], *arguments: object) -> float:
    """Return the duration of one call."""
    start_s = time.perf_counter()
    function(*arguments)
    return 1e3 * (time.perf_counter() - start_s)


def render_sequence(joint_name: JointName, seed: int) -> list[np.ndarray]:
    """Return frames of a random joint that drifts laterally, with the arc on."""
    rng = np.random.default_rng(seed)
    joint = render_random_joint(joint_name, seed, arc=True).joint
    appearance = sample_tracking_look(rng, TRACKING_SENSOR.size_px[1])
    return [
        sight(rng, joint, shift_mm=(DRIFT_MM_PER_FRAME * index, 0), arc=True, look=appearance).frame
        for index in range(FRAMES_PER_SEQUENCE)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=12, help="sequences of each joint type")
    options = parser.parse_args()
    finder = StripeFinder()
    print("| joint | median, ms | 99th percentile, ms | first frames, ms | OpenCV script, ms |")
    print("| --- " * 5 + "|")
    for joint_name in get_args(JointName):
        tracker, times_ms = SeamTracker(joint_name, RIG), []
        for seed in range(options.count + 1):  # The first sequence is a warm-up.
            frames = render_sequence(joint_name, seed)
            tracker.reset()
            for frame in frames:  # Each call follows the finder, which leaves the CPU caches cold.
                tracker_ms = time_call_ms(tracker.track_stripe, *finder.detect(frame))
                opencv_ms = time_call_ms(find_corner_with_opencv, finder(frame).points_px)
                times_ms.append((tracker_ms, opencv_ms))
        tracker_times_ms, opencv_times_ms = np.array(times_ms[FRAMES_PER_SEQUENCE:]).T
        statistics_ms = (
            *np.percentile(tracker_times_ms, [50, 99]),
            np.median(tracker_times_ms[::FRAMES_PER_SEQUENCE]),
            np.median(opencv_times_ms),
        )
        cells = " | ".join(f"{value:.2f}" for value in statistics_ms)
        print(f"| {joint_name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
