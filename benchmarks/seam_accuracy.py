"""Score the seam point on simulated joints, beside distractors, and in the closed loop."""

import argparse
import math
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import get_args

import numpy as np
from simulated_frames import render_random_joint

from weldsight import Job, Seam, SeamTracker
from weldsight.cell.simulator.closed_loop import (
    UNWELDED_JOINTS,
    SimulatedWeld,
    compute_max_error_mm,
)
from weldsight.seam.joint_names import JointName
from weldsight.simulation.distractors import add_distractor
from weldsight.simulation.joints import Joint
from weldsight.simulation.sightings import (
    TRACKING_SENSOR,
    JointSample,
    sample_prepared_joint,
    sight,
)

RIG = TRACKING_SENSOR.rig()
FIRST_SEED = 200  # The thresholds were set on other seeds.
PARTS = ["frames", "distractors", "loop"]
# A point whose error exceeds both of these is wrong.
MAX_ERROR_MM = 0.3
MAX_ERROR_SIGMAS = 4


def print_header(*columns: str) -> None:
    """Print the header of a Markdown table."""
    print(f"\n| {' | '.join(columns)} |\n" + "| --- " * len(columns) + "|")


def track_single_frame(tracker: SeamTracker, frame: np.ndarray) -> Seam:
    """Track `frame` without any state from earlier frames."""
    tracker.reset()
    return tracker(frame)


def measure_errors(joint: JointName, seeds: range, arc: bool) -> Iterator[tuple[float, ...]]:
    """Yield the point's error, its sigma and the gap's error in mm, for each frame with a point."""
    tracker = SeamTracker(joint, RIG)
    for seed in seeds:
        sample = render_random_joint(joint, seed, arc)
        seam = track_single_frame(tracker, sample.frame)
        if seam.point_mm is not None:
            gap_error_mm = np.nan if seam.gap_mm is None else abs(seam.gap_mm - sample.joint.gap_mm)
            yield np.linalg.norm(seam.point_mm - sample.point_mm), seam.sigma_mm, gap_error_mm


def report_single_frames(seeds: range, arc: bool) -> None:
    """Print the errors on one simulated frame of each joint type for each seed."""
    limit_mm = 0.1 if arc else 0.05
    print_header(
        "arc on" if arc else "arc off",
        "give a point",
        "median, mm",
        "worst, mm",
        f"over {limit_mm} mm",
        "wrong",
        "worst gap error, mm",
        "within 2 sigma",
    )
    joints = get_args(JointName)
    results = {joint: np.array(list(measure_errors(joint, seeds, arc))) for joint in joints}
    results["all"] = np.concatenate(list(results.values()))
    for name, rows in results.items():
        errors_mm, sigmas_mm, gap_errors_mm = rows.T
        point_rate = len(rows) / len(seeds) / (len(joints) if name == "all" else 1)
        gap_cell = f"{np.nanmax(gap_errors_mm):.3f}" if np.isfinite(gap_errors_mm).any() else "-"
        is_wrong = errors_mm > np.maximum(MAX_ERROR_MM, MAX_ERROR_SIGMAS * sigmas_mm)
        coverage = np.mean(errors_mm < 2 * sigmas_mm)
        print(
            f"| {name} | {point_rate:.0%} | {np.median(errors_mm):.3f} | {errors_mm.max():.3f} "
            f"| {(errors_mm > limit_mm).sum()} | {is_wrong.sum()} | {gap_cell} | {coverage:.1%} |",
            flush=True,
        )


def report_false_positives(seeds: range) -> None:
    """Print how many frames of a plate without a joint give a point."""
    tracker, plate = SeamTracker("auto", RIG), Joint("butt", gap_mm=0)
    for arc in (False, True):
        frames = (sight(np.random.default_rng([seed, 15]), plate, arc=arc).frame for seed in seeds)
        count = sum(track_single_frame(tracker, frame).status != "lost" for frame in frames)
        print(f"A plain plate, auto, arc {arc}: {count} of {len(seeds)} frames give a point.")


def report_closed_loop(seed: int) -> None:
    """Print the torch's maximum error in a simulated weld of each joint type, at two speeds."""
    print_header("joint", "20 mm/s: worst, mm", "tracking", "120 mm/s: worst, mm", "tracking")
    for joint in UNWELDED_JOINTS:
        cells = []
        for speed_mm_per_s in (20, 120):
            steps = [step for step, _, _ in SimulatedWeld(joint, speed_mm_per_s, seed=seed).run()]
            cells.append(f"{compute_max_error_mm(steps):.3f}")
            cells.append(f"{np.mean([step.status == 'tracking' for step in steps]):.0%}")
        print(f"| {joint} | {' | '.join(cells)} |", flush=True)


def render_distracted_joint(name: JointName, seed: int) -> JointSample:
    """Render a joint with one distractor beside it. The arc is on for an odd `seed`."""
    rng = np.random.default_rng([seed, 16, *name.encode()])
    joint = sample_prepared_joint(rng, name)
    is_narrow = name in ("butt", "lap", "fillet", "outside-corner")
    half_width_mm = joint.thickness_mm * math.tan(math.radians(joint.bevel_deg))
    half_width_mm += 0.45 * joint.thickness_mm * (name == "u-groove")
    joint = add_distractor(rng, joint, 8 if is_narrow else half_width_mm + 7)
    shift_mm = rng.uniform(-8, 8), rng.uniform(-8, 8)
    return sight(rng, joint, shift_mm=shift_mm, roll_deg=rng.uniform(-3, 3), arc=seed % 2 == 1)


def build_job(name: JointName, sample: JointSample, seed: int) -> Job:
    """Return a job that knows the position within 6 mm, and the gap or step within 0.5 mm."""
    center_mm = sample.point_mm[0] + np.random.default_rng(seed).uniform(-3, 3)
    joint, ranges = sample.joint, {}
    if name == "butt":
        ranges["gap_mm"] = max(joint.gap_mm - 0.5, 0), joint.gap_mm + 0.5
    elif name == "lap":
        ranges["depth_mm"] = joint.thickness_mm - 0.5, joint.thickness_mm + 0.5
    return Job(joint=name, search_window_mm=(center_mm - 6, center_mm + 6), **ranges)


def classify_seam(seam: Seam, sample: JointSample) -> str:
    """Return "right", "no point" or "wrong"."""
    if seam.point_mm is None:
        return "no point"
    error_mm = np.linalg.norm(seam.point_mm - sample.point_mm)
    return "right" if error_mm <= max(MAX_ERROR_MM, MAX_ERROR_SIGMAS * seam.sigma_mm) else "wrong"


def report_distractors(seeds: range) -> None:
    """Print the outcomes on joints beside a distractor, without a job and with one."""
    outcomes = ("right", "no point", "wrong")
    print_header("with a distractor", *outcomes)
    tracker, counts = SeamTracker(rig=RIG), {"no job": Counter(), "a job": Counter()}
    for name, seed in product(get_args(JointName), seeds):
        sample = render_distracted_joint(name, seed)
        for title, job in (("no job", Job(joint=name)), ("a job", build_job(name, sample, seed))):
            tracker.job = job
            counts[title][classify_seam(track_single_frame(tracker, sample.frame), sample)] += 1
    for title, count in counts.items():
        print(f"| {title} | {' | '.join(str(count[outcome]) for outcome in outcomes)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--count", type=int, default=100, help="frames of each joint type")
    parser.add_argument("--seed", type=int, default=0, help="seed of the closed loop")
    options = parser.parse_args()
    if "frames" in options.parts:
        for arc in (False, True):
            report_single_frames(range(FIRST_SEED, FIRST_SEED + options.count), arc)
        report_false_positives(range(3 * options.count))
    if "distractors" in options.parts:
        report_distractors(range(FIRST_SEED, FIRST_SEED + options.count // 2))
    if "loop" in options.parts:
        report_closed_loop(options.seed)


if __name__ == "__main__":
    main()
