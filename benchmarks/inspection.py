"""Evaluate inspection on simulated welds: verdicts, bead presence, sequences and speed."""

import argparse
import time
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weldsight import BeadGauge, Criteria, Inspector, judge
from weldsight.inspection.acceptance.bead_presence import has_bead
from weldsight.simulation.stereo.bead_profiles import ParametricWeld, ProfileFlaw
from weldsight.simulation.stereo.scans import simulate_scan
from weldsight.simulation.stereo.scenes import (
    Cover,
    Flaw,
    StereoScene,
    TexturedWeld,
    make_weld,
    pass_along,
    simulate_pair,
    stereo_rig,
    view,
)
from weldsight.simulation.stereo.surfaces import TEXEL_MM

RIG = stereo_rig()
LIMIT_RATIO_RANGE = (0.6, 1.4)  # A flaw's size over its limit.
VERDICTS = ("accept", "review", "not assessed", "reject")
IGNORED_LABELS = ("spatter", "excess_metal")  # Neither true nor false positives in a sequence.
MAX_MATCH_DISTANCE_MM = 3

# Limits by quality level, as (fraction of the thickness, maximum in mm). They were copied from the
# standard's table instead of the shipped limits file, so that the benchmark checks that file too.
PORE_LIMITS = {"B": (0, 0), "C": (0.2, 2), "D": (0.3, 3)}
UNDERCUT_LIMITS = {"B": (0.05, 0.5), "C": (0.1, 0.5), "D": (0.2, 1)}
HEIGHT_PER_WIDTH = {"B": 0.1, "C": 0.15, "D": 0.25}  # The limit is 1 mm + this times the width.

# Height in mm as a function of the distance y across the joint.
UNWELDED_PROFILES = {
    "plate": np.zeros_like,
    "pipe": np.zeros_like,
    "corner": np.abs,
    "groove": lambda y: np.minimum(1.5 * abs(y) - 6, 0),
    "step": lambda y: np.clip(5 * y, 0, 1.5),
    "gap": lambda y: np.clip(15 * (abs(y) - 1), -3, 0),
}


class VerdictCase(NamedTuple):
    """A stereo pair and its expected result."""

    scene: StereoScene
    criteria: Criteria
    flaw_label: str  # Or "sound".
    exceeds_limits: bool


def sample_criteria(rng: np.random.Generator) -> Criteria:
    """Return a random plate thickness and quality level."""
    thickness_mm = float(rng.choice([4, 5, 6, 8, 10]))
    return Criteria(thickness_mm, rng.choice(["B", "C", "D"], p=(0.2, 0.4, 0.4)))


def compute_limit_mm(limits: dict[str, tuple[float, float]], criteria: Criteria) -> float:
    """Evaluate `PORE_LIMITS` or `UNDERCUT_LIMITS` for `criteria`."""
    thickness_ratio, max_mm = limits[criteria.level]
    return min(thickness_ratio * criteria.thickness_mm, max_mm)


def sample_verdict_case(seed: int) -> VerdictCase:
    """Render a weld that is sound, has a pore near its limit, or has a linear flaw."""
    rng = np.random.default_rng([seed, 51])
    criteria = sample_criteria(rng)
    label = str(rng.choice(["pore", "sound", "crack", "lack_of_fusion"], p=(0.6, 0.2, 0.1, 0.1)))
    if label == "sound":
        flaws, exceeds_limits = [], False
    elif label == "pore":
        limit_mm = compute_limit_mm(PORE_LIMITS, criteria)
        diameter_mm = limit_mm * rng.uniform(*LIMIT_RATIO_RANGE)
        if limit_mm == 0:
            diameter_mm = rng.uniform(0.6, 1.5)
        flaws = [Flaw("pore", diameter_mm=max(diameter_mm, 0.5))]
        exceeds_limits = diameter_mm > limit_mm
    else:
        flaws, exceeds_limits = [Flaw(label, length_mm=rng.uniform(4, 20))], True
    pipe_radius_mm = rng.uniform(40, 150) if rng.random() < 0.3 else None
    metal = str(rng.choice(["steel", "stainless"], p=(0.7, 0.3)))
    scene = simulate_pair(rng, RIG, flaws=flaws, metal=metal, pipe_radius_mm=pipe_radius_mm)
    return VerdictCase(scene, criteria, label, exceeds_limits)


def evaluate_stereo_verdicts(inspector: Inspector, seeds: range) -> None:
    """Print the confusion matrix of the verdicts on single stereo pairs."""
    counts, false_accepts = Counter(), Counter()
    for seed in seeds:
        case = sample_verdict_case(seed)
        survey = inspector.survey([inspector(case.scene.left, case.scene.right)])
        verdict = judge(case.criteria, survey, None).verdict
        counts[case.exceeds_limits, verdict] += 1
        if case.exceeds_limits and verdict == "accept":
            false_accepts[case.flaw_label] += 1
    print_confusion_matrix("stereo pairs", counts)
    print("false accepts:", dict(false_accepts))


def compute_texel_coordinates_mm(weld: TexturedWeld) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of each texel along and across the weld."""
    rows, columns = np.indices(weld.surface.height_mm.shape)
    center_x, center_y = weld.surface.center_px
    return (columns - center_x) * TEXEL_MM, (rows - center_y) * TEXEL_MM


def replace_heights(weld: TexturedWeld, heights_mm: np.ndarray) -> TexturedWeld:
    """Return `weld` with a different height map and the same texture."""
    return replace(weld, surface=replace(weld.surface, height_mm=heights_mm.astype(np.float32)))


def evaluate_unwelded_joints(inspector: Inspector, seeds: range) -> None:
    """Count false bead detections on unwelded joints that have the texture of a bead."""
    joint_names, false_positives = list(UNWELDED_PROFILES), Counter()
    for seed in seeds:
        rng, joint = np.random.default_rng([seed, 55]), joint_names[seed % len(joint_names)]
        weld = make_weld(rng, pipe_radius_mm=rng.uniform(40, 150) if joint == "pipe" else None)
        _, y_mm = compute_texel_coordinates_mm(weld)
        weld = replace_heights(weld, UNWELDED_PROFILES[joint](y_mm))
        scene = view(rng, weld, RIG, glare=rng.random() < 0.5)
        survey = inspector.survey([inspector(scene.left, scene.right)])
        if any(has_bead(surface_map) for surface_map in survey.maps):
            false_positives[joint] += 1
    print(
        f"a bead was detected on {false_positives.total()} of {len(seeds)} unwelded joints:",
        dict(false_positives),
    )


def evaluate_interrupted_beads(inspector: Inspector, seeds: range) -> None:
    """Count how often 5 to 15 mm of unwelded joint, with the bead's texture, is reported."""
    counts = Counter()
    for seed in seeds:
        rng, is_fillet = np.random.default_rng([seed, 58]), seed % 3 == 0
        weld, gap_length_mm = make_weld(rng, fillet=is_fillet), rng.uniform(5, 15)
        x_mm, y_mm = compute_texel_coordinates_mm(weld)
        if seed % 2:  # Within the bead.
            is_unwelded = abs(x_mm - rng.uniform(-15, 15)) < gap_length_mm / 2
        else:  # At its end.
            is_unwelded = x_mm > 30 - gap_length_mm
        joint_heights_mm = abs(y_mm) if is_fillet else np.zeros_like(y_mm)
        heights_mm = np.where(is_unwelded, joint_heights_mm, weld.surface.height_mm)
        scene = view(rng, replace_heights(weld, heights_mm), RIG)
        survey = inspector.survey([inspector(scene.left, scene.right)])
        joint = "fillet" if is_fillet else "butt"
        reasons = " ".join(judge(Criteria(8, "C", joint=joint), survey, None).reasons)
        is_reported = "unwelded" in reasons or "no bead" in reasons
        counts[joint, "reported" if is_reported else "missed"] += 1
    print("unwelded lengths:", dict(sorted(counts.items())))


def evaluate_scan_verdicts(seeds: range) -> None:
    """Print the confusion matrix for butt welds whose undercut or height is near its limit."""
    counts = Counter()
    for seed in seeds:
        rng = np.random.default_rng([seed, 52])
        criteria = sample_criteria(rng)
        max_undercut_mm = compute_limit_mm(UNDERCUT_LIMITS, criteria)
        height_per_width = HEIGHT_PER_WIDTH[criteria.level]
        width_mm, limit_ratio = rng.uniform(9, 14), rng.uniform(*LIMIT_RATIO_RANGE)
        undercut = ProfileFlaw(
            "undercut_left",
            start_mm=4,
            stop_mm=16,
            depth_mm=limit_ratio * max_undercut_mm,
            width_mm=rng.uniform(1, 2),
        )
        flaws, height_ratio = ((undercut,), 0.5) if seed % 2 else ((), 0.9 * limit_ratio)
        crown_mm = height_ratio * (1 + height_per_width * width_mm)
        weld = ParametricWeld(
            "butt", length_mm=20, width_mm=width_mm, crown_mm=crown_mm, flaws=flaws
        )
        scan = simulate_scan(rng, weld, step_mm=1)

        truth_mm = scan.compute_truth_mm()
        exceeds_limits = bool(
            np.nanmax(truth_mm["undercut_left"]) > max_undercut_mm
            or np.nanmax(truth_mm["height"] - height_per_width * truth_mm["width"]) > 1
        )
        gauge = BeadGauge(scan.rig)
        for name, frame, pose in zip(
            scan.frame_names, scan.render_frames(), scan.base_from_tool, strict=True
        ):
            gauge.add(frame, name, pose)
        counts[exceeds_limits, judge(criteria, None, gauge.result()).verdict] += 1
    print_confusion_matrix("laser scans", counts)


def print_confusion_matrix(title: str, counts: Counter) -> None:
    """Print `counts`, keyed by (exceeds limits, verdict), as Markdown table rows."""
    print(f"| {counts.total()} {title} | {' | '.join(VERDICTS)} |")
    for exceeds_limits, name in ((False, "within the limits"), (True, "beyond the limits")):
        cells = " | ".join(str(counts[exceeds_limits, verdict]) for verdict in VERDICTS)
        print(f"| {name} | {cells} |")


def render_sequence(seed: int, frame_count: int = 10) -> list[StereoScene]:
    """Render a head with a torch in view that passes over a long crack and two pores."""
    rng = np.random.default_rng([seed, 53])
    flaws = [Flaw("crack", length_mm=rng.uniform(15, 35), angle_deg=0), Flaw("pore"), Flaw("pore")]
    pipe_radius_mm = rng.uniform(50, 150) if seed % 2 else None
    weld = make_weld(rng, length_mm=80, metal="steel", pipe_radius_mm=pipe_radius_mm, flaws=flaws)
    return list(pass_along(rng, weld, RIG, frame_count, torch=Cover(flaw=0, share=0.5)))


def evaluate_sequences(inspector: Inspector, seeds: range) -> None:
    """Print how often each flaw of a sequence yields exactly one finding, and its errors."""
    counts, relative_length_errors, position_errors_mm = Counter(), [], []
    for seed in seeds:
        scenes = render_sequence(seed)
        survey = inspector.survey(inspector(scene.left, scene.right) for scene in scenes)
        findings = [finding for finding in survey.findings if finding.label not in IGNORED_LABELS]
        unmatched = set(findings)
        for flaw in scenes[0].flaws:  # Findings are located in the first camera's frame.
            matches = [
                finding
                for finding in findings
                if finding.weld_point_mm is not None
                and (finding.label == "pore") == (flaw.label == "pore")
                and np.linalg.norm(flaw.path_mm - finding.weld_point_mm, axis=1).min()
                < MAX_MATCH_DISTANCE_MM
            ]
            unmatched -= set(matches)
            counts[flaw.label, ("missed", "once", "more than once")[min(len(matches), 2)]] += 1
            if len(matches) != 1:
                continue
            (match,) = matches
            if flaw.length_mm and match.sizes.length:
                relative_length_errors.append(abs(match.sizes.length.mm / flaw.length_mm - 1))
            if flaw.diameter_mm:
                position_errors_mm.append(np.linalg.norm(match.weld_point_mm - flaw.point_mm))
        for finding in unmatched:
            counts["false positive", "doubtful" if finding.doubtful else "verified"] += 1
    print(*(f"{' '.join(key)}: {count}" for key, count in sorted(counts.items())), sep=", ")
    print(f"crack length within 5%: {np.mean(np.less(relative_length_errors, 0.05)):.0%}")
    print(f"median pore position error: {np.median(position_errors_mm):.2f} mm")


def measure_speed(inspector: Inspector, seeds: range) -> None:
    """Print the latency per stereo pair. The first of four rounds is a warm-up."""
    for title, labels in (("sound", ()), ("a crack and 3 pores", ("crack", *["pore"] * 3))):
        flaws = [Flaw(label) for label in labels]
        scenes = [
            simulate_pair(np.random.default_rng([seed, 54]), RIG, flaws=flaws) for seed in seeds
        ]
        times_ms = []
        for scene in scenes * 4:
            start_s = time.perf_counter()
            inspector(scene.left, scene.right)
            times_ms.append(1000 * (time.perf_counter() - start_s))
        median_ms, p95_ms = np.percentile(times_ms[len(scenes) :], [50, 95])
        print(f"1280 x 720, {title}: {median_ms:.1f} ms; 95th percentile {p95_ms:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("verdicts", "unwelded", "interrupted", "scans", "sequences", "speed")
    parser.add_argument("parts", nargs="*", choices=parts, default=parts)
    parser.add_argument(
        "--first", type=int, default=5000, help="first seed; tuning used lower ones"
    )
    parser.add_argument("--count", type=int, help="number of seeds for each part")
    parser.add_argument("--model", default="fast")
    options = parser.parse_args()
    inspector = Inspector(RIG, model=options.model)

    def get_seeds(default_count: int) -> range:
        return range(options.first, options.first + (options.count or default_count))

    if "verdicts" in options.parts:
        evaluate_stereo_verdicts(inspector, get_seeds(200))
    if "unwelded" in options.parts:
        evaluate_unwelded_joints(inspector, get_seeds(48))
    if "interrupted" in options.parts:
        evaluate_interrupted_beads(inspector, get_seeds(48))
    if "scans" in options.parts:
        evaluate_scan_verdicts(get_seeds(100))
    if "sequences" in options.parts:
        evaluate_sequences(inspector, get_seeds(12))
    if "speed" in options.parts:
        measure_speed(inspector, get_seeds(12))


if __name__ == "__main__":
    main()
