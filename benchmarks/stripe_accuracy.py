"""Score the finder's center lines on simulated frames, and on real frames with a reference."""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import mannwhitneyu
from simulated_frames import simulate_random_scene, simulate_tracking_scene

from weldsight import Stripe, StripeFinder
from weldsight.io.frames import find_sources
from weldsight.io.images import read_image
from weldsight.simulation.scenes import Scene

HEADER = "| frames | found | outliers | RMS, px | median, px | AUROC |\n" + "| --- " * 6 + "|"

# The reference is (N, 4): x, y and stripe width in pixels, and whether the point must be found.
StripeWithReference = tuple[Stripe, np.ndarray]


def compute_match_tolerance_px(widths_px: np.ndarray) -> np.ndarray:
    """Return the maximum distance at which a point matches a reference point."""
    return np.maximum(2, widths_px / 4)


def compute_outlier_threshold_px(widths_px: np.ndarray) -> np.ndarray:
    """Return the distance from a reference point beyond which a point is an outlier."""
    return np.maximum(4, 0.75 * widths_px)


def format_score_row(name: str, results: Iterable[StripeWithReference], exact: bool) -> str:
    """Return a row of the table under `HEADER`.

    The found and outlier rates are means over frames. If the references are `exact`, the row also
    has the inliers' errors along their image column.
    """
    found_rates, outlier_rates, wrong_masks, uncertainties, inlier_errors_px = [], [], [], [], []
    for stripe, reference in results:
        required = reference[reference[:, 3] > 0]
        if len(required) == 0:
            continue
        if stripe.status == "lost":
            found_rates.append(0.0)
            continue
        distances_px, _ = KDTree(stripe.points_px).query(required[:, :2])
        found_rates.append(np.mean(distances_px <= compute_match_tolerance_px(required[:, 2])))
        offsets_px, nearest = KDTree(reference[:, :2]).query(stripe.points_px)
        widths_px = reference[nearest, 2]
        is_wrong = is_outlier = offsets_px > compute_outlier_threshold_px(widths_px)
        if exact:
            # The stripe is wide on a steep sidewall, which must not validate points beside it. So
            # each point is also compared with the reference in its own column.
            x_px, y_px = stripe.points_px.T
            rows = reference[np.searchsorted(reference[:, 0], x_px).clip(max=len(reference) - 1)]
            errors_px = np.where(rows[:, 0] == x_px, y_px - rows[:, 1], np.nan)
            is_outlier |= np.abs(errors_px) > compute_outlier_threshold_px(rows[:, 2])
            inlier_errors_px.append(errors_px[~is_outlier & np.isfinite(errors_px)])
            is_wrong = is_outlier | (offsets_px > compute_match_tolerance_px(widths_px))
        outlier_rates.append(is_outlier.mean())
        wrong_masks.append(is_wrong)
        uncertainties.append(stripe.uncertainty)
    auroc_cell = format_auroc(np.concatenate(uncertainties), np.concatenate(wrong_masks))
    error_cells = "- | -"
    if exact:
        errors_px = np.concatenate(inlier_errors_px)
        error_cells = f"{np.sqrt(np.mean(errors_px**2)):.3f} | {np.median(np.abs(errors_px)):.3f}"
    return (
        f"| {name} ({len(found_rates)}) | {np.mean(found_rates):.1%} "
        f"| {np.mean(outlier_rates):.2%} | {error_cells} | {auroc_cell} |"
    )


def format_auroc(uncertainties: np.ndarray, is_wrong: np.ndarray) -> str:
    """Return the AUROC of the uncertainty as a detector of wrong points; "-" if none is wrong."""
    if not is_wrong.any():
        return "-"
    u_statistic = mannwhitneyu(uncertainties[is_wrong], uncertainties[~is_wrong]).statistic
    return f"{u_statistic / is_wrong.sum() / (~is_wrong).sum():.3f}"


def run_on_simulated_scenes(
    finder: StripeFinder, scenes: Iterable[Scene]
) -> Iterator[StripeWithReference]:
    """Yield the finder's result and the exact reference for each scene."""
    for scene in scenes:
        yield finder(scene.frame), build_reference(scene)


def build_reference(scene: Scene) -> np.ndarray:
    """Return the scene's reference. Where the stripe is too faint, a point is not required."""
    truth = scene.truth
    reference = np.c_[
        np.arange(len(scene.line_px)),
        scene.line_px,
        2 * truth.compute_half_width_px(),
        np.isfinite(truth.rows_px),
    ]
    return np.asarray(reference[np.isfinite(scene.line_px)])


def run_on_real_frames(
    finder: StripeFinder, directory: Path, transposed: bool
) -> Iterator[StripeWithReference]:
    """Yield the finder's result for each image, with its rows of `../reference.csv`."""
    rows_by_scene = defaultdict(list)
    with (directory.parent / "reference.csv").open(newline="", encoding="utf-8") as file:
        for scene_name, *values in list(csv.reader(file))[1:]:
            rows_by_scene[scene_name].append(values)
    for source in find_sources([directory])[0]:
        frame = read_image(source.path)
        reference = np.array(rows_by_scene[source.path.stem.split("~")[0]], float)
        if transposed:
            frame, reference = frame.T, reference[:, [1, 0, 2, 3]]
        yield finder(frame), reference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--count", type=int, default=300, help="simulated frames for each row")
    parser.add_argument(
        "--real", type=Path, help="directory with clean/, disturbed/, reference.csv"
    )
    options = parser.parse_args()
    finder = StripeFinder(model=options.model, precision=options.precision)
    seeds = range(options.count)
    print(HEADER)
    if options.real:
        for subset in ("clean", "disturbed"):
            for transposed in (False, True):
                name = f"real, {subset}, transposed" if transposed else f"real, {subset}"
                results = run_on_real_frames(finder, options.real / subset, transposed)
                print(format_score_row(name, results, exact=False))
    for name, scenes in {
        "simulated, arc off": (simulate_tracking_scene(seed, arc=False) for seed in seeds),
        "simulated, arc on": (simulate_tracking_scene(seed, arc=True) for seed in seeds),
        "simulated, basic range": (simulate_random_scene(seed, laser=True) for seed in seeds),
        "simulated, extended range": (
            scene
            for seed in seeds
            if not (scene := simulate_random_scene(seed, extended=True, laser=True)).other_lines
        ),
    }.items():
        print(format_score_row(name, run_on_simulated_scenes(finder, scenes), exact=True))
    for name, arc in (("arc and spatter", True), ("workshop", False)):
        scenes = (
            simulate_random_scene(seed, laser=False, arc=arc, workshop=not arc) for seed in seeds
        )
        lost_count = sum(finder(scene.frame).status == "lost" for scene in scenes)
        print(f"No laser, {name}: {lost_count} of {options.count} frames are lost.")


if __name__ == "__main__":
    main()
