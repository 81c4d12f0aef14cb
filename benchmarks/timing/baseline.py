"""The attainable rate: one process on each core that only decodes frames and calls the Python API.

`python -m timing.baseline WORKLOAD SMALL LARGE` prints each process's seconds for both directories.
"""

import multiprocessing
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from multiprocessing.synchronize import Barrier
from pathlib import Path

import cv2
import numpy as np

import weldsight


def decode_frames(directory: Path) -> Iterator[np.ndarray]:
    """Yield the images of `directory` or, if it does not exist, the frames of the sibling video."""
    video_path = directory.with_name("weld.mp4")
    for frame in _read_images(directory) if directory.is_dir() else _read_video(video_path):
        yield frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def _read_images(directory: Path) -> Iterator[np.ndarray]:
    return (cv2.imread(str(path), cv2.IMREAD_ANYCOLOR) for path in sorted(directory.iterdir()))


def _read_video(path: Path) -> Iterator[np.ndarray]:
    video = cv2.VideoCapture(str(path))
    while (read := video.read())[0]:
        yield read[1]


def find_stripes(directory: Path) -> None:
    """Find the stripe in each frame."""
    deque(map(weldsight.StripeFinder(), decode_frames(directory / "frames")), 0)


def track_seam(directory: Path) -> None:
    """Track a V groove through the frames."""
    tracker = weldsight.SeamTracker("v-groove", weldsight.Rig.load(directory / "rig.json"))
    deque(map(tracker, decode_frames(directory / "frames")), 0)


def detect_defects(directory: Path) -> None:
    """Detect defects in each image."""
    deque(map(weldsight.DefectDetector(), decode_frames(directory / "images")), 0)


def detect_sequence(directory: Path) -> None:
    """Detect defects in the frames as one sequence."""
    deque(weldsight.DefectDetector().sequence(decode_frames(directory / "images")), 0)


def inspect_pairs(directory: Path) -> None:
    """Inspect the stereo pairs, and merge their findings."""
    inspector = weldsight.Inspector(weldsight.Rig.load(directory / "rig.json"))
    inspector.survey(
        map(
            inspector,
            decode_frames(directory / "left"),
            decode_frames(directory / "right"),
            strict=True,
        )
    )


def gauge_bead(directory: Path) -> None:
    """Measure the bead in the laser frames."""
    gauge = weldsight.BeadGauge(weldsight.Rig.load(directory / "rig.json"))
    for index, frame in enumerate(decode_frames(directory / "frames")):
        gauge.add(frame, str(index))
    gauge.result(0.5)


def _time_workload(
    workload: str, small_directory: Path, large_directory: Path, barrier: Barrier
) -> None:
    def time_directory(directory: Path) -> float:
        barrier.wait(timeout=600)
        start_s = time.perf_counter()
        globals()[workload](directory)
        return time.perf_counter() - start_s

    _, small_s, large_s = map(
        time_directory, (small_directory, small_directory, large_directory)
    )  # The first run warms up.
    print(f"[{small_s}, {large_s}]\n", end="", flush=True)


def main(workload: str, small_directory: str, large_directory: str) -> None:
    """Run the function named `workload` in one pinned process for each core."""
    context = multiprocessing.get_context("spawn")
    cores = os.sched_getaffinity(0)
    arguments = (
        workload,
        Path(small_directory),
        Path(large_directory),
        context.Barrier(len(cores)),
    )
    processes = [context.Process(target=_time_workload, args=arguments) for _ in cores]
    for core, process in zip(cores, processes, strict=True):
        os.sched_setaffinity(0, {core})  # Inherited, so libraries size their pools to one core.
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main(*sys.argv[1:])
