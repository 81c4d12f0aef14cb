"""Score the closed-butt search on simulated surfaces, and on real scans."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from weldsight import StripeFinder
from weldsight.io.images import read_image
from weldsight.seam.joints.closed_butt_search import CrossingLine, find_crossing_lines
from weldsight.simulation.closed_butts import ClosedButtSample, render_closed_butt

MAX_ERROR_PX = 3.0  # A point with a larger error is wrong.
TUNING_SEED, REPORT_SEED = 0, 1  # The thresholds were set on the first.
WINDOW_RADIUS_PX = 29  # A track's gate in a frame of 1440 columns.
MAX_STRIPE_DEVIATION_PX = 30
# The numbers of the frames in which the whole stripe lies on the plate. They are model-labeled.
REAL_SCANS = {
    "robot-scans/curved-butt/frames": range(20, 165),
    "robot-scans/plate-end/frames": range(145, 158),
    "robot-rig/scan": range(7, 158),
}
# Options of `render_closed_butt`. A pair is the range of a uniformly distributed value.
CASES: dict[str, dict[str, Any]] = {
    "joint, plain": {},
    "joint, JPEG": {"jpeg_quality": (60, 96)},
    "joint, brushed": {"surface": "brushed"},
    "joint, scratched": {"surface": "scratched"},
    "joint, near the plate's end": {"edge_distance_px": (15, 130)},
    "joint, arc on": {"arc": True},
    "two joints": {"joint_count": 2},
    "stripe beyond the plate's end": {"edge_distance_px": (-60, -3)},
    "no joint, plain": {"joint_count": 0},
    "no joint, JPEG": {"joint_count": 0, "jpeg_quality": (20, 96)},
    "no joint, brushed": {"joint_count": 0, "surface": "brushed"},
    "no joint, scratched": {"joint_count": 0, "surface": "scratched"},
    "no joint, wood": {"joint_count": 0, "surface": "wood"},
    "no joint, near the plate's end": {"joint_count": 0, "edge_distance_px": (-60, 130)},
    "no joint, arc on": {"joint_count": 0, "arc": True},
}


def render_case(name: str, seed: int, count: int) -> Iterator[tuple[ClosedButtSample, bool]]:
    """Yield `count` samples of a case, and whether each has one joint under the stripe."""
    for index in range(count):
        rng = np.random.default_rng([seed, list(CASES).index(name), index])
        options = {
            key: int(rng.integers(*value)) if isinstance(value, tuple) else value
            for key, value in CASES[name].items()
        }
        yield render_closed_butt(rng, **options), name.startswith("joint")


def search_sample(
    sample: ClosedButtSample, column_window: tuple[float, float] | None = None
) -> list[CrossingLine]:
    """Search a sample along its true stripe."""
    stripe = sample.first_column, sample.rows_px, sample.stripe_width_px
    return find_crossing_lines(sample.frame, False, *stripe, column_window)


def report_simulation(seed: int, count: int) -> None:
    """Print the outcomes of each case without a window, and the errors of the right points."""
    print("| case | right | no line | ambiguous | wrong |\n" + "| --- " * 5 + "|")
    errors_px, sigmas_px = [], []
    for name in CASES:
        outcomes: Counter[str] = Counter()
        for sample, has_joint in render_case(name, seed, count):
            lines = search_sample(sample)
            if len(lines) != 1:
                outcomes["ambiguous" if lines else "no line"] += 1
            elif has_joint and abs(lines[0].column - sample.joint_columns[0]) <= MAX_ERROR_PX:
                outcomes["right"] += 1
                errors_px.append(abs(lines[0].column - sample.joint_columns[0]))
                sigmas_px.append(lines[0].sigma_px)
            else:
                outcomes["wrong"] += 1
        cells = (str(outcomes[key]) for key in ("right", "no line", "ambiguous", "wrong"))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    coverage = np.mean(np.less(errors_px, 2 * np.array(sigmas_px)))
    print(f"\nMedian error {np.median(errors_px):.2f} px; {coverage:.1%} within two sigma.")


def report_speed() -> None:
    """Print the median time of a search, with and without a window."""
    samples = [sample for sample, _ in render_case("joint, plain", REPORT_SEED, 50)]
    for title, radius_px in (("with a window", WINDOW_RADIUS_PX), ("whole stripe", np.inf)):
        durations_s = []
        for sample in samples:
            column = sample.joint_columns[0]
            start_s = time.perf_counter()
            search_sample(sample, (column - radius_px, column + radius_px))
            durations_s.append(time.perf_counter() - start_s)
        print(f"{title}: {1000 * np.median(durations_s):.2f} ms")


def search_real_frame(finder: StripeFinder, path: Path) -> list[float] | None:
    """Return the columns of the lines in a frame, or None if it has no usable stripe."""
    stripe, gray = finder.detect(read_image(path))
    if stripe.status == "lost":
        return None
    rows_px, columns = stripe.points_px.T
    # The scans' stripes are straight. Points far from one lie on a reflection.
    is_on_stripe = np.abs(rows_px - np.median(rows_px)) < MAX_STRIPE_DEVIATION_PX
    rows_px, columns = rows_px[is_on_stripe], columns[is_on_stripe]
    fitted_rows_px = Polynomial.fit(columns, rows_px, 2)(np.arange(columns[0], columns[-1] + 1))
    width_px = float(np.median(stripe.width_px))
    lines = find_crossing_lines(gray, True, int(columns[0]), fitted_rows_px, width_px)
    return [line.column for line in lines]


def report_real_scans(data_directory: Path) -> None:
    """Print the outcomes of single frames, and their scatter about a smooth curve over time."""
    titles = ("scan", "on the plate", "no stripe", "points", "off it", "points", "RMS, px")
    print(f"\n| {' | '.join(titles)} |\n" + "| --- " * len(titles) + "|")
    finder = StripeFinder("vertical")
    for name, plate_numbers in REAL_SCANS.items():
        paths = (data_directory / name).glob("*.jpg")
        results = {int(path.stem.split("_")[1]): search_real_frame(finder, path) for path in paths}
        points = {key: lines[0] for key, lines in results.items() if lines and len(lines) == 1}
        on_plate = [number for number in results if number in plate_numbers]
        found = [number for number in on_plate if number in points]
        columns = np.array([points[number] for number in found])
        curve = Polynomial.fit(found, columns, min(6, len(found) // 5))
        cells = (
            name,
            len(on_plate),
            sum(results[number] is None for number in on_plate),
            len(found),
            len(results) - len(on_plate),
            len(points) - len(found),
            f"{np.std(curve(np.array(found)) - columns):.1f}",
        )
        print(f"| {' | '.join(map(str, cells))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300, help="frames of each case")
    parser.add_argument("--tuning", action="store_true", help="use the seed of the thresholds")
    parser.add_argument("--data", type=Path, help="directory with robot-scans/ and robot-rig/")
    options = parser.parse_args()
    report_simulation(TUNING_SEED if options.tuning else REPORT_SEED, options.count)
    report_speed()
    if options.data:
        report_real_scans(options.data)


if __name__ == "__main__":
    main()
