"""Compare `match_stereo` with OpenCV's SGBM, and its learned descriptor with simpler features."""

import argparse
import re
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.annotations import AnnotatedImage
from weldsight.io.images import read_image
from weldsight.simulation.defects.lighting import paint_glare
from weldsight.simulation.stereo.planar_scenes import simulate_slanted_plane
from weldsight.stereo.matching.census import compute_features, normalize_exposure
from weldsight.stereo.matching.matcher import match_stereo
from weldsight.stereo.matching.padded_buffer import PaddedLayout
from weldsight.stereo.matching.weights import load_matcher_weights

BLOCK_SIZE = (5, 5)
MAX_ERROR_PX = 2  # Middlebury's "bad 2.0" threshold.

type Matcher = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


class Scene(NamedTuple):
    """A rectified pair with its true disparity."""

    left: np.ndarray
    right: np.ndarray
    max_disparity: int
    true_disparity_px: np.ndarray  # NaN where not scored


def read_scene(directory: Path) -> Scene:
    """Read a Middlebury scene. Its disparity range is rounded up to a multiple of 16 for SGBM."""
    disparity_px = cv2.imread(str(directory / "disp0GT.pfm"), cv2.IMREAD_UNCHANGED) / 255
    disparity_px[cv2.imread(str(directory / "mask0nocc.png"), cv2.IMREAD_GRAYSCALE) != 255] = np.nan
    max_disparity = int(re.findall(r"ndisp=\s*(\d+)", (directory / "calib.txt").read_text())[0])
    left, right = read_image(directory / "im0.png"), read_image(directory / "im1.png")
    return Scene(left, right, -(-max_disparity // 16) * 16, disparity_px)


def match_sgbm(left: np.ndarray, right: np.ndarray, max_disparity: int) -> np.ndarray:
    """Run SGBM with the settings of OpenCV's own sample for color images."""
    matcher = cv2.StereoSGBM.create(
        minDisparity=0,
        numDisparities=max_disparity,
        blockSize=5,
        P1=600,
        P2=2400,
        disp12MaxDiff=1,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    fixed_point = matcher.compute(left, right)
    return np.where(fixed_point < 0, np.float32(np.nan), fixed_point * np.float32(1 / 16))


def count_pixels(match: Matcher, scene: Scene) -> np.ndarray:
    """Return the counts of scored pixels, of matched ones, and of errors over MAX_ERROR_PX."""
    errors_px = abs(match(scene.left, scene.right, scene.max_disparity) - scene.true_disparity_px)
    masks = [np.isfinite(scene.true_disparity_px), np.isfinite(errors_px), errors_px > MAX_ERROR_PX]
    return np.array(masks).sum((1, 2))


def format_rates(counts: np.ndarray) -> str:
    """Format a `count_pixels` result as "density / error rate"."""
    scored_count, matched_count, error_count = counts
    return f"{matched_count / scored_count:.1%} / {error_count / max(matched_count, 1):.1%}"


def measure_median_ms(calls: list[Callable[[], object]], round_count: int) -> np.ndarray:
    """Return each call's median duration. The calls are interleaved, after one warm-up round."""
    times_s = [[timeit.timeit(call, number=1) for call in calls] for _ in range(round_count + 1)]
    return 1e3 * np.median(times_s[1:], axis=0)


def print_header(*columns: str) -> None:
    """Print the header of a Markdown table."""
    print("\n| " + " | ".join(columns) + " |\n" + "| --- " * len(columns) + "|")


def benchmark_against_sgbm(scenes: dict[str, Scene], round_count: int) -> None:
    """Print the accuracy and the duration of both matchers on each scene."""
    print_header("scene", "SGBM: matched / over 2 px off", "ours", "SGBM, ms", "ours, ms", "ratio")
    rows = {}
    for name, scene in scenes.items():
        calls = [
            partial(match, scene.left, scene.right, scene.max_disparity)
            for match in (match_sgbm, match_stereo)
        ]
        rows[name] = (
            count_pixels(match_sgbm, scene),
            count_pixels(match_stereo, scene),
            measure_median_ms(calls, round_count),
        )
    rows["all"] = tuple(map(sum, zip(*rows.values(), strict=True)))
    for name, (sgbm_counts, our_counts, (sgbm_ms, our_ms)) in rows.items():
        times = f"{sgbm_ms:.0f} | {our_ms:.0f} | {our_ms / sgbm_ms:.2f}"
        print(f"| {name} | {format_rates(sgbm_counts)} | {format_rates(our_counts)} | {times} |")


def compute_intensity(image: np.ndarray) -> np.ndarray:
    """Return an RGB image as float32 gray."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)


def compute_classic_census(image: np.ndarray) -> np.ndarray:
    """Return the 7 x 5 census transform, which has two bits more than the learned one."""
    gray = compute_intensity(image)
    padded, (height, width) = np.pad(gray, ((2, 2), (3, 3)), "edge"), gray.shape
    bits = (padded[y : y + height, x : x + width] < gray for y in range(5) for x in range(7))
    return sum(bit.astype(np.int64) << index for index, bit in enumerate(bits))


def compute_learned_census(image: np.ndarray) -> np.ndarray:
    """Return the matcher's descriptor as one integer per pixel."""
    layout, filters = PaddedLayout(*image.shape[:2]), load_matcher_weights().filters
    features = compute_features(layout, *normalize_exposure(image, None), filters)
    planes = layout.unpad_buffer(features.descriptors)
    return sum(plane.astype(np.int64) << 8 * index for index, plane in enumerate(planes))


def match_blocks(
    compute_feature: Callable[[np.ndarray], np.ndarray],
    left: np.ndarray,
    right: np.ndarray,
    max_disparity: int,
) -> np.ndarray:
    """Run the paper's block matching without post-processing, so that only the features differ."""
    left, right = compute_feature(left), compute_feature(right)
    min_costs, disparity_px = np.full(left.shape, np.inf, np.float32), np.zeros(left.shape)
    for shift in range(max_disparity):
        left_overlap, right_overlap = left[:, shift:], right[:, : left.shape[1] - shift]
        if compute_feature is compute_intensity:
            costs = abs(left_overlap - right_overlap)
        else:
            costs = np.bitwise_count(left_overlap ^ right_overlap)
        costs = cv2.boxFilter(costs, cv2.CV_32F, BLOCK_SIZE)
        np.copyto(disparity_px[:, shift:], shift, where=costs < min_costs[:, shift:])
        np.minimum(min_costs[:, shift:], costs, out=min_costs[:, shift:])
    return disparity_px


def degrade_lighting(scene: Scene, seed: int, *, darken_right: bool, add_glare: bool) -> Scene:
    """Add independent glare to each image, or halve the right one's gain and change its gamma."""
    rng = np.random.default_rng(seed)
    images = [AnnotatedImage.from_pixels(pixels.copy()) for pixels in (scene.left, scene.right)]
    if add_glare:
        for image in images:
            paint_glare(rng, image)
    left, right = (image.pixels for image in images)
    if darken_right:
        right = np.rint(127 * (right / 255) ** 1.2).astype(np.uint8)
    return scene._replace(left=left, right=right)


def benchmark_lighting(scenes: list[Scene]) -> None:
    """Print the accuracy of each feature and matcher under simulated glare and exposure."""
    print("\nReal scenes with simulated lighting: matched / over 2 px off")
    matchers = {
        "blocks, intensity": partial(match_blocks, compute_intensity),
        "blocks, census": partial(match_blocks, compute_classic_census),
        "blocks, learned census": partial(match_blocks, compute_learned_census),
        "SGBM": match_sgbm,
        "`match_stereo`": match_stereo,
    }
    print_header("lighting", *matchers)
    for name, darken_right, add_glare in (
        ("as recorded", False, False),
        ("unequal exposure", True, False),
        ("glare", False, True),
        ("both", True, True),
    ):
        degraded = [
            degrade_lighting(scene, seed, darken_right=darken_right, add_glare=add_glare)
            for seed, scene in enumerate(scenes)
        ]
        cells = (
            format_rates(sum(count_pixels(match, scene) for scene in degraded))
            for match in matchers.values()
        )
        print(f"| {name} | {' | '.join(cells)} |")


def benchmark_subpixel_accuracy() -> None:
    """Print the RMS error and the bias toward integer disparities on slanted planes."""
    print("\nSimulated planes: RMS error / pixel locking, px")
    print_header("slope, px per pixel", "SGBM", "`match_stereo`")
    for slope in (0.01, 0.05, 0.1, 0.25):
        pairs = [
            simulate_slanted_plane(np.random.default_rng(seed), (192, 128), 12, slope)
            for seed in range(8)
        ]
        expected_px, cells = np.array([pair.disparity_px for pair in pairs]), []
        for match in (match_sgbm, match_stereo):
            errors_px = np.array([match(pair.left, pair.right, 64) for pair in pairs]) - expected_px
            locking_px = -2 * np.nanmean(errors_px * np.sin(2 * np.pi * expected_px))
            cells.append(f"{np.sqrt(np.nanmean(errors_px**2)):.3f} / {locking_px:.3f}")
        print(f"| {slope} | {' | '.join(cells)} |")


def benchmark_image_sizes(round_count: int) -> None:
    """Print the duration of `match_stereo` for several image sizes and disparity ranges."""
    print_header("gray pair", "disparities", "ms")
    for size_px, max_disparity in (((100, 100), 16), ((160, 90), 64), ((1280, 720), 128)):
        pair = simulate_slanted_plane(np.random.default_rng(0), size_px, 4, 0.05)
        call = partial(match_stereo, pair.left, pair.right, max_disparity)
        (median_ms,) = measure_median_ms([call], round_count)
        print(f"| {size_px[0]} x {size_px[1]} | {max_disparity} | {median_ms:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, help="a directory of Middlebury scenes")
    parser.add_argument("--rounds", type=int, default=15, help="repetitions of each timing")
    options = parser.parse_args()
    if options.real:
        directories = [path.parent for path in sorted(options.real.glob("*/im0.png"))]
        if not directories:
            parser.error(f"--real {options.real}: no subdirectory has an im0.png")
        scenes = {directory.name: read_scene(directory) for directory in directories}
        benchmark_against_sgbm(scenes, options.rounds)
        benchmark_lighting(list(scenes.values()))
    benchmark_subpixel_accuracy()
    benchmark_image_sizes(options.rounds)


if __name__ == "__main__":
    main()
