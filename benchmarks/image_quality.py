"""Evaluate verdicts on cracked welds with a third of the frame degraded, and on sound welds."""

import argparse
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from weldsight import Criteria, Inspector, WeldsightError, judge
from weldsight.geometry.transforms import transform_points
from weldsight.simulation.stereo.degradation import KINDS, SHAPES, Degradation, sample_region
from weldsight.simulation.stereo.rig import get_cameras
from weldsight.simulation.stereo.scenes import Flaw, simulate_pair, stereo_rig

RIG = stereo_rig((896, 512))


class RenderedPair(NamedTuple):
    """A stereo pair and its ground truth, as arrays that `np.savez` can store."""

    left: np.ndarray
    right: np.ndarray
    crack_mm: np.ndarray  # (K, 3) in the left camera's frame; empty on a sound weld
    is_fillet: np.ndarray


def load_pair(seed: int, is_cracked: bool, cache_directory: Path | None) -> RenderedPair:
    """Render a weld on plate, on a pipe or in a corner, or read it from `cache_directory`."""
    name = f"{'cracked' if is_cracked else 'sound'}-{seed}.npz"
    if cache_directory and (cache_directory / name).exists():
        return RenderedPair(**np.load(cache_directory / name))
    rng = np.random.default_rng([seed, 56, is_cracked])
    shape = rng.choice(["plate", "pipe", "fillet"], p=(0.6, 0.25, 0.15))
    scene = simulate_pair(
        rng,
        RIG,
        flaws=[Flaw("crack", length_mm=rng.uniform(4, 14))] if is_cracked else [],
        pipe_radius_mm=rng.uniform(40, 150) if shape == "pipe" else None,
        fillet=shape == "fillet",
        glare=False,
    )
    crack_mm = scene.flaws[0].path_mm if is_cracked else np.empty((0, 3))
    pair = RenderedPair(scene.left, scene.right, crack_mm, np.array(shape == "fillet"))
    if cache_directory:
        np.savez(cache_directory / name, **pair._asdict())
    return pair


def degrade_pair(pair: RenderedPair, seed: int) -> tuple[RenderedPair, Degradation, str]:
    """Degrade a third of one or both frames, usually over the crack.

    Returns the new pair, the degradation, and "left", "right" or "both".
    """
    rng = np.random.default_rng([seed, 57])
    degradation = Degradation.sample(rng, KINDS[seed % len(KINDS)])
    cameras = str(rng.choice(["both", "left", "right"], p=(0.6, 0.25, 0.15)))
    shape, region_seed = rng.choice(SHAPES), rng.integers(2**32)
    offset_px = rng.normal(0, 40, 2)
    frames = []
    for side, (camera, camera_from_left) in zip(("left", "right"), get_cameras(RIG), strict=True):
        frame = getattr(pair, side)
        if cameras in ("both", side):
            crack_px = camera.project_points(transform_points(camera_from_left, pair.crack_mm))
            center_px = crack_px.mean(0) + offset_px
            region_rng = np.random.default_rng(region_seed)
            weights = sample_region(region_rng, camera.size_px, center_px, shape)
            frame = degradation.apply(rng, frame, weights)
        frames.append(frame)
    return pair._replace(left=frames[0], right=frames[1]), degradation, cameras


def inspect_pair(inspector: Inspector, pair: RenderedPair) -> tuple[str, list[str]]:
    """Return the verdict at level B and its reasons, or "error" and the error message."""
    joint_options = {"joint": "fillet", "throat_mm": 4} if pair.is_fillet else {}
    try:
        survey = inspector.survey([inspector(pair.left, pair.right)])
    except WeldsightError as error:
        return "error", [str(error)]
    inspection = judge(Criteria(8, "B", **joint_options), survey, None)
    return inspection.verdict, inspection.reasons


def report_cracked(inspector: Inspector, seeds: range, cache_directory: Path | None) -> None:
    """Print the verdicts on degraded, cracked welds.

    An accepted weld is inspected again undegraded, to tell the detector's misses apart.
    """
    counts = defaultdict(Counter)
    for seed in seeds:
        pair = load_pair(seed, True, cache_directory)
        degraded, degradation, cameras = degrade_pair(pair, seed)
        verdict = inspect_pair(inspector, degraded)[0]
        if verdict == "accept":
            is_missed = inspect_pair(inspector, pair)[0] == "accept"
            verdict = "accept, also undegraded" if is_missed else "accept, only degraded"
            print(f"seed {seed}: {verdict}; {cameras}: {degradation}")
        counts[degradation.kind][verdict] += 1
    for kind, verdicts in (counts | {"all": sum(counts.values(), Counter())}).items():
        print(f"{verdicts.total()} cracked, {kind}: {dict(sorted(verdicts.items()))}")


def report_sound(inspector: Inspector, seeds: range, cache_directory: Path | None) -> None:
    """Print the verdicts on undegraded, sound welds, and why any were not assessed."""
    verdicts, causes = Counter(), defaultdict(list)
    for seed in seeds:
        verdict, reasons = inspect_pair(inspector, load_pair(seed, False, cache_directory))
        verdicts[verdict] += 1
        if verdict == "not assessed":
            causes[re.sub(r"\d+", "N", reasons[0])[:60]].append(seed)
    print(f"{verdicts.total()} sound: {dict(sorted(verdicts.items()))}")
    for cause, cause_seeds in causes.items():
        print(f"  {cause}...: seeds {cause_seeds}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("cracked", "sound")
    parser.add_argument("parts", nargs="*", choices=parts, default=parts)
    parser.add_argument(
        "--first", type=int, default=5000, help="first seed; tuning used lower ones"
    )
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="an existing directory for the rendered pairs")
    options = parser.parse_args()
    inspector, seeds = Inspector(RIG), range(options.first, options.first + options.count)
    if "cracked" in options.parts:
        report_cracked(inspector, seeds, options.cache)
    if "sound" in options.parts:
        report_sound(inspector, seeds, options.cache)


if __name__ == "__main__":
    main()
