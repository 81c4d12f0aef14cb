"""Measure the accuracy and speed of the bead gauge on rendered scans of finished welds."""

import argparse
import time
from collections import defaultdict

import cv2
import numpy as np

from weldsight import BeadGauge, StripeFinder
from weldsight.simulation.stereo.scans import simulate_scan

TOLERANCE_MM = 0.05


def run_benchmark(seeds: range, arc: bool, blur_sigma_px: float) -> None:
    """Measure one random weld per seed, and print the errors and the time per frame."""
    rows_by_group, times_s = defaultdict(list), []
    finder = StripeFinder("horizontal")
    for seed in seeds:
        scan = simulate_scan(np.random.default_rng(seed), step_mm=2.3)
        gauge = BeadGauge(scan.rig)
        for frame, name, pose in zip(
            scan.render_frames(arc), scan.frame_names, scan.base_from_tool, strict=True
        ):
            if blur_sigma_px:
                frame = cv2.GaussianBlur(frame, (0, 0), blur_sigma_px)
            start_s = time.process_time()
            gauge.add(frame, name, pose)
            gauge_end_s = time.process_time()
            finder(frame)
            times_s.append((gauge_end_s - start_s, time.process_time() - gauge_end_s))

        result = gauge.result()
        for size_name, true_mm in scan.compute_truth_mm().items():
            measured_mm, sigmas_mm = result.sizes_mm[size_name], result.sigmas_mm[size_name]
            lower_bounds_mm = result.lower_bounds_mm.get(size_name, np.full_like(true_mm, np.nan))
            rows = np.column_stack([true_mm, measured_mm, sigmas_mm, lower_bounds_mm])
            for row in rows[np.isfinite(true_mm)]:
                rows_by_group[get_group_name(size_name, scan.weld.joint, row[0])].append(row)

    print_error_table({name: np.array(rows) for name, rows in sorted(rows_by_group.items())})
    gauge_ms, finder_ms = 1e3 * np.median(times_s, axis=0)
    print(f"\nCPU time per frame: {gauge_ms:.2f} ms, of which the stripe finder {finder_ms:.2f} ms")


def get_group_name(size_name: str, joint: str, true_mm: float) -> str:
    """Return the table row for a measurement. Absent flaws are reported separately."""
    if size_name.startswith("undercut"):
        return f"undercut, {joint}" if true_mm else "undercut, sound toe"
    if size_name == "underfill" and not true_mm:
        return "underfill, absent"
    return size_name


def print_error_table(rows_by_group: dict[str, np.ndarray]) -> None:
    """Print a Markdown table from (N, 4) rows of truth, measurement, sigma and lower bound."""
    print(
        f"| size | cases | measured | lower bound only | within {TOLERANCE_MM} mm | max error, mm "
        "| median sigma, mm | within two sigma |"
    )
    print("| --- " * 8 + "|")
    for name, rows in rows_by_group.items():
        true_mm, measured_mm, sigmas_mm, _ = rows[np.isfinite(rows[:, 1])].T
        errors_mm = np.abs(measured_mm - true_mm)
        print(
            f"| {name} | {len(rows)} | {len(true_mm) / len(rows):.1%} "
            f"| {np.isfinite(rows[:, 3]).mean():.1%} | {(errors_mm <= TOLERANCE_MM).mean():.1%} "
            f"| {errors_mm.max(initial=0):.2f} | {np.median(sigmas_mm):.3f} "
            f"| {(errors_mm <= 2 * sigmas_mm).mean():.1%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60, help="number of welds, of 27 frames each")
    parser.add_argument("--seed", type=int, default=2000, help="first seed; tuning used lower ones")
    parser.add_argument("--arc", action="store_true", help="add smoke, glare and flying spatter")
    parser.add_argument("--blur", type=float, default=0, help="sigma of the lens blur, in pixels")
    options = parser.parse_args()
    run_benchmark(range(options.seed, options.seed + options.count), options.arc, options.blur)


if __name__ == "__main__":
    main()
