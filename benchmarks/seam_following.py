"""Compare the accuracy of band search and whole-frame search on simulated welds with the arc on."""

import argparse

import numpy as np

from weldsight import Seam, SeamTracker, StripeFinder
from weldsight.array_types import Floats, Image
from weldsight.geometry.transforms import build_transform
from weldsight.simulation.joints import Joint
from weldsight.simulation.realtime_renderer import RealtimeRenderer
from weldsight.simulation.sightings import TRACKING_SENSOR
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece

RIG = TRACKING_SENSOR.rig()
STEP_MM = 0.4
LENGTH_MM = 100.0
LASER_OFF_FRAME_COUNT = 50  # After each weld.
MAX_POINT_ERROR_MM = 0.1
MAX_SIZE_ERROR_MM = 0.3


def has_size_error(seam: Seam, joint: Joint) -> bool:
    """Return whether the gap or the mismatch is off by more than `MAX_SIZE_ERROR_MM`."""
    expected_mismatch_mm = joint.thickness_mm if joint.kind == "lap" else 0
    sizes_mm = ((seam.gap_mm, joint.gap_mm), (seam.mismatch_mm, expected_mismatch_mm))
    return any(
        actual is not None and abs(abs(actual) - expected) > MAX_SIZE_ERROR_MM
        for actual, expected in sizes_mm
    )


def score_search_mode(mode: str, seeds: list[int], finder: StripeFinder) -> list[object]:
    """Return the table cells of `mode`, over one weld of each joint type for each seed."""
    tracker = SeamTracker(rig=RIG, threads=1, live=mode == "live")

    def track_frame(frame: Image, sensor_mm: Floats) -> Seam:
        pose = build_transform(np.eye(3), sensor_mm)
        if mode == "whole frames":
            return tracker.track_stripe(*finder.detect(frame), pose)
        return tracker(frame, pose)

    errors_mm = []
    frame_count = size_error_count = laser_off_count = false_positive_count = 0
    for joint_index, (name, joint) in enumerate(DEFAULT_JOINTS.items()):
        for seed in seeds:
            workpiece = Workpiece(joint, LENGTH_MM)
            renderer = RealtimeRenderer(workpiece, 100 * seed + joint_index)
            tracker.joint = name
            tracker.reset()
            for y_mm in np.arange(0, LENGTH_MM, STEP_MM):
                sensor_mm = np.array([0, y_mm, 0])
                seam = track_frame(renderer(sensor_mm), sensor_mm)
                frame_count += 1
                if seam.status == "tracking":
                    expected_mm = workpiece.compute_seam_point_mm(y_mm)
                    errors_mm.append(np.linalg.norm(seam.base_point_mm - expected_mm))
                    size_error_count += has_size_error(seam, joint)
            for _ in range(LASER_OFF_FRAME_COUNT):
                seam = track_frame(renderer(sensor_mm, laser=False), sensor_mm)
                laser_off_count += 1
                false_positive_count += seam.status == "tracking"
    return [
        f"{len(errors_mm) / frame_count:.1%} of {frame_count}",
        f"{np.median(errors_mm):.3f}",
        np.count_nonzero(np.greater(errors_mm, MAX_POINT_ERROR_MM)),
        f"{max(errors_mm):.2f}",
        size_error_count,
        f"{false_positive_count} of {laser_off_count}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--modes", nargs="+", default=["whole frames", "default", "live"])
    options = parser.parse_args()
    finder = StripeFinder("horizontal", threads=1)
    print(
        f"| search | give a point | median, mm | over {MAX_POINT_ERROR_MM} mm | worst, mm "
        f"| a size over {MAX_SIZE_ERROR_MM} mm off | a point with no laser |"
    )
    print("| --- " * 7 + "|")
    for mode in options.modes:
        cells = score_search_mode(mode, options.seeds, finder)
        print(f"| {mode}", *cells, sep=" | ", end=" |\n", flush=True)


if __name__ == "__main__":
    main()
