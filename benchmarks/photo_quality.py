"""Evaluate the image quality check on real beads, unmodified and with a third of each degraded.

The images have no scale, so each bead is assumed to be 10 mm wide.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from weldsight.imaging.conversion import convert_to_rgb8
from weldsight.inspection.stereo.image_quality import find_quality_issues
from weldsight.inspection.stereo.sequence.aggregation import MIN_UNUSABLE_MM2
from weldsight.io.images import read_image
from weldsight.simulation.stereo.degradation import KINDS, SHAPES, Degradation, sample_region

BEAD_WIDTH_MM = 10
MARGIN_MM = 1.5  # Inset from an outline, because annotations enclose the toes loosely.
MM_PER_PX_RANGE = (0.06, 0.2)


def load_beads(data_directory: Path, split: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each RGB image of `split` and its bead mask. A LoHi image is a crop of the bead."""
    for path in sorted((data_directory / split / "images").iterdir()):
        rgb = convert_to_rgb8(read_image(path))
        mask = np.full(rgb.shape[:2], split.startswith("lohi"), np.uint8)
        label_path = path.parents[2] / "beads" / f"{path.stem}.txt"
        lines = label_path.read_text().splitlines() if label_path.exists() else []
        for line in lines:
            vertices = np.array(line.split()[1:], float).reshape(-1, 2)
            if len(vertices) > 2:
                cv2.fillPoly(mask, [(vertices * mask.shape[::-1]).astype(np.int32)], 1)
        if mask.any():
            yield rgb, mask


def is_unusable(rgb: np.ndarray, mm_per_px: float, bead_mask: np.ndarray) -> bool:
    """Return whether enough of the bead is degraded for the weld not to be assessed."""
    fault_map = find_quality_issues(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), mm_per_px)
    fault_map = cv2.resize(fault_map, bead_mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return np.count_nonzero(fault_map[bead_mask]) * mm_per_px**2 >= MIN_UNUSABLE_MM2


def report_split(data_directory: Path, split: str) -> None:
    """Print how many images are usable, and how many of those each degradation makes unusable."""
    image_count, counts = 0, Counter()
    for image_count, (rgb, mask) in enumerate(load_beads(data_directory, split), start=1):
        distances_px = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
        mm_per_px = float(np.clip(BEAD_WIDTH_MM / 2 / distances_px.max(), *MM_PER_PX_RANGE))
        bead_mask = distances_px * mm_per_px > MARGIN_MM
        if is_unusable(rgb, mm_per_px, bead_mask):
            counts["unmodified"] += 1
            continue
        rng = np.random.default_rng([image_count, 59])
        center_px = np.array(np.unravel_index(distances_px.argmax(), mask.shape))[::-1]
        for kind in KINDS:
            weights = sample_region(rng, mask.shape[::-1], center_px, rng.choice(SHAPES))
            degraded = Degradation.sample(rng, kind).apply(rng, rgb, weights)
            counts[kind] += is_unusable(degraded, mm_per_px, bead_mask)
    usable_count = image_count - counts["unmodified"]
    print(f"{split}: {usable_count} of {image_count} usable. Of those, unusable after", end=" ")
    print(*(f"{kind}: {counts[kind]}" for kind in KINDS), sep=", ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains weld-defects/ and lohi-weld/")
    parser.add_argument("splits", nargs="*", default=("weld-defects/val", "lohi-weld/val"))
    options = parser.parse_args()
    for split in options.splits:
        report_split(options.data_directory, split)


if __name__ == "__main__":
    main()
