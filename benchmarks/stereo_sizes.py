"""Compare stereo measurements with the truth of simulated welds with glare and unequal exposure."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from weldsight import DefectDetector
from weldsight.array_types import Floats
from weldsight.geometry.boxes import compute_iou
from weldsight.inspection.findings import Sizes
from weldsight.inspection.stereo.measurement import measure_defect
from weldsight.inspection.stereo.measurement.blob_detection import (
    detect_dark_blobs,
    verify_candidate,
)
from weldsight.simulation.stereo.flaws import Flaw, ProjectedFlaw
from weldsight.simulation.stereo.rig import stereo_rig
from weldsight.simulation.stereo.scenes import StereoScene, simulate_pair
from weldsight.stereo.rectification import StereoCamera
from weldsight.stereo.stereo_pair import StereoPair


class SizeMetric(NamedTuple):
    """One measured size of one flaw type, and its tolerance."""

    label: str
    measured_field: str  # Of `Sizes`.
    true_field: str  # Of `ProjectedFlaw`.
    absolute_tolerance_mm: float = 0
    relative_tolerance: float = 0


SIZE_METRICS = (
    SizeMetric("crack", "length", "length_mm", relative_tolerance=0.05),
    SizeMetric("lack_of_fusion", "length", "length_mm", relative_tolerance=0.05),
    SizeMetric("pore", "diameter", "diameter_mm", absolute_tolerance_mm=0.1),
    SizeMetric("pore", "depth", "depth_mm", absolute_tolerance_mm=0.1),
    SizeMetric("spatter", "length", "diameter_mm", absolute_tolerance_mm=0.1),
)
LABELS_PER_WELD = ["pore"] * 3 + ["crack"] * 2 + ["lack_of_fusion", "spatter"]
MIN_MATCH_IOU = 0.15
MIN_BLOB_DIAMETER_MM = 0.7  # Smaller pores do not count toward the blob detector's recall.

Results = list[tuple[ProjectedFlaw, Sizes]]
times_ms: dict[str, list[float]] = defaultdict(list)


def generate_welds(
    seed: int, count: int, labels: list[str]
) -> Iterator[tuple[Generator, StereoScene]]:
    """Yield `count` scenes with one flaw per label, alternating between plates and pipes."""
    for index in range(count):
        rng = np.random.default_rng([seed, index, len(labels)])
        flaws, radius_mm = [Flaw(label) for label in labels], rng.uniform(30, 100)
        pipe_radius_mm = radius_mm if index % 2 else None
        yield rng, simulate_pair(rng, flaws=flaws, pipe_radius_mm=pipe_radius_mm, glare=True)


def jitter_box(rng: Generator, box_px: Floats) -> Floats:
    """Add Gaussian noise to each side of a box, with a sigma of 1 px plus 8% of its size."""
    return box_px + rng.normal(0, 1 + 0.08 * np.tile(box_px[2:] - box_px[:2], 2))


def time_call[T](name: str, function: Callable[..., T], *arguments: object) -> T:
    """Return `function(*arguments)`, and record its duration in `times_ms[name]`."""
    start_s = time.perf_counter()
    result = function(*arguments)
    times_ms[name].append(1e3 * (time.perf_counter() - start_s))
    return result


def detect_verified_pores(pair: StereoPair) -> Floats:
    """Return the (N, 4) boxes of the dark blobs that are verified as pores."""
    boxes_px = [
        box_px
        for box_px in time_call("blob detection", detect_dark_blobs, pair)
        if verify_candidate(pair, "pore", measure_defect(pair, "pore", box_px))
    ]
    return np.reshape(boxes_px, (-1, 4))


def print_error_table(title: str, results: Results) -> None:
    """Print a Markdown table with one row per size, and one per flaw type's position."""
    print(f"\n| {title} | measured | within tolerance | median error, mm | 90th | within 2 sigma |")
    print("| --- " * 6 + "|")
    for metric in SIZE_METRICS:
        label_results = [(flaw, sizes) for flaw, sizes in results if flaw.label == metric.label]
        rows = []
        for flaw, sizes in label_results:
            if measurement := getattr(sizes, metric.measured_field):
                true_mm = getattr(flaw, metric.true_field)
                tolerance_mm = metric.absolute_tolerance_mm + metric.relative_tolerance * true_mm
                rows.append((abs(measurement.mm - true_mm), measurement.sigma_mm, tolerance_mm))
        print_error_row(f"{metric.label} {metric.measured_field}", len(label_results), rows)
    for label in dict.fromkeys(LABELS_PER_WELD):
        label_results = [(flaw, sizes) for flaw, sizes in results if flaw.label == label]
        rows = [
            (np.linalg.norm(sizes.point_mm - flaw.point_mm), sizes.point_sigma_mm, 0)
            for flaw, sizes in label_results
            if sizes.point_mm is not None
        ]
        print_error_row(f"{label} position", len(label_results), rows)


def print_error_row(name: str, flaw_count: int, rows: list[tuple[float, float, float]]) -> None:
    """Summarize `rows` of error, sigma and tolerance in mm. A tolerance of 0 means none."""
    errors_mm, sigmas_mm, tolerances_mm = np.reshape(rows or [np.nan] * 3, (-1, 3)).T
    within_tolerance = f"{np.mean(errors_mm <= tolerances_mm):.0%}" if tolerances_mm.all() else ""
    print(
        f"| {name} | {len(rows)} of {flaw_count} | {within_tolerance} | {np.median(errors_mm):.3f} "
        f"| {np.quantile(errors_mm, 0.9):.3f} | {np.mean(errors_mm <= 2 * sigmas_mm):.0%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--welds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=3)
    options = parser.parse_args()
    camera, detector = StereoCamera(stereo_rig()), DefectDetector(min_score=0.15)

    jittered_results: Results = []
    detector_results: Results = []
    pore_hits = []
    for rng, scene in generate_welds(options.seed, options.welds, LABELS_PER_WELD):
        pair = time_call("matching", StereoPair, camera, scene.left, scene.right, scene.left_hidden)
        defects, blob_boxes_px = detector(scene.left), detect_verified_pores(pair)
        for flaw in scene.flaws:
            if flaw.occluded_fraction > 0:
                continue
            label, box_px = flaw.label, flaw.box_px
            sizes = time_call(label, measure_defect, pair, label, jitter_box(rng, box_px))
            jittered_results.append((flaw, sizes))

            has_label = [detected_label == label for detected_label in defects.labels]
            ious = compute_iou(box_px[None], defects.boxes_px)[0] * has_label
            if ious.max(initial=0) > MIN_MATCH_IOU:
                index = int(ious.argmax())
                outline_px = defects.outline_px(index)
                sizes = measure_defect(pair, label, defects.boxes_px[index], outline_px)
                detector_results.append((flaw, sizes))
            if label == "pore" and flaw.diameter_mm >= MIN_BLOB_DIAMETER_MM:
                pore_hits.append(compute_iou(box_px[None], blob_boxes_px).any())

    false_alarms = []
    for spatter_count in (0, 2):
        labels = ["spatter"] * spatter_count
        for _, scene in generate_welds(options.seed, options.welds // 2, labels):
            pair = StereoPair(camera, scene.left, scene.right, scene.left_hidden)
            false_alarms.append(len(detect_verified_pores(pair)) > 0)

    print_error_table("true boxes, jittered", jittered_results)
    print_error_table("detected boxes", detector_results)
    print(
        f"\nBlob detection finds {sum(pore_hits)} of {len(pore_hits)} pores of "
        f"{MIN_BLOB_DIAMETER_MM} mm or more, with a false alarm on {sum(false_alarms)} of "
        f"{len(false_alarms)} pore-free welds, half of which have spatter.\n"
    )
    medians = (f"{name} {np.median(durations_ms):.1f}" for name, durations_ms in times_ms.items())
    print("Median ms:", ", ".join(medians))


if __name__ == "__main__":
    main()
