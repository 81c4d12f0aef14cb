"""Score the seam point on real frames: varied copies of labeled joints, and low beads."""

import argparse
import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from seam_accuracy import print_header, track_single_frame

from weldsight import SeamTracker
from weldsight.io.images import read_image
from weldsight.simulation.arc_effects import sample_haze, sample_spatter
from weldsight.simulation.sampling import sample_sign

# A point that is farther from its label is wrong. The unit is the frame's length.
TOLERANCE_BY_LABEL_FILE = {"joints.csv": 0.01, "hard-joints.csv": 0.015}
MIN_BEAD_HEIGHT_MM = 0.5
BEAD_RANGE_PX = (230, 280)  # Of all labeled toes. It stands in where a frame has none.
OUTCOMES = ("right", "no point", "wrong")


class LabeledFrame(NamedTuple):
    """A real frame, and the position of its joint along one image axis."""

    name: str
    joint: str
    frame: np.ndarray
    axis: int  # 0 for x, 1 for y.
    seam_px: float
    tolerance_px: float
    # Maps x, y and 1 in `frame` to the labeled coordinate.
    label_from_frame: np.ndarray

    def classify_point(self, point_px: np.ndarray | None) -> str:
        """Return one of `OUTCOMES`."""
        if point_px is None:
            return "no point"
        error_px = self.label_from_frame @ (*point_px, 1) - self.seam_px
        return "right" if abs(error_px) <= self.tolerance_px else "wrong"


def read_labeled_frames(directory: Path, pattern: str = "{}.*") -> Iterator[LabeledFrame]:
    """Yield the frames of both label files whose names match `pattern`."""
    for file_name, tolerance in TOLERANCE_BY_LABEL_FILE.items():
        with (directory / file_name).open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            for path in sorted(directory.glob("*/" + pattern.format(row["frame"]))):
                frame, axis = read_image(path), int(row["axis"] == "y_px")
                limits = float(row["seam_px"]), tolerance * frame.shape[1 - axis]
                yield LabeledFrame(path.stem, row["joint"], frame, axis, *limits, np.eye(3)[axis])


def vary_frame(rng: np.random.Generator, labeled: LabeledFrame, arc: bool) -> LabeledFrame:
    """Return a mirrored, scaled, sheared and cropped copy, with glare and spatter if `arc`."""
    size_px = np.array(labeled.frame.shape[1::-1])
    scales = rng.uniform(0.6, 1.2) * rng.uniform(0.85, 1.15, 2)
    linear = np.diag(scales * (sample_sign(rng), sample_sign(rng)))
    linear[1 - labeled.axis, labeled.axis] = rng.uniform(-0.12, 0.12)
    linear[labeled.axis, 1 - labeled.axis] = rng.uniform(-0.05, 0.05)
    max_crops = np.where(np.arange(2) == labeled.axis, 0.08, 0.03)
    crops = rng.uniform(0, max_crops, (2, 2)) * size_px * scales
    offset_px = size_px * scales / 2 - crops[0] - linear @ (size_px / 2)
    new_size_px = tuple((size_px * scales - crops.sum(0)).astype(int).tolist())
    transform = np.c_[linear, offset_px]
    background = np.median(labeled.frame[::16, ::16], (0, 1)).tolist()
    frame = cv2.warpAffine(labeled.frame, transform, new_size_px, borderValue=background)
    if arc:
        haze, spatter = sample_haze(rng, new_size_px), sample_spatter(rng, new_size_px)
        shape = (*frame.shape[:2], *(1,) * (frame.ndim - 2))
        light = frame * haze.transmission.reshape(shape) + (haze.glow + spatter).reshape(shape)
        frame = np.clip(light, 0, 255).astype(np.uint8)
    label_from_frame = cv2.invertAffineTransform(transform)[labeled.axis]
    return labeled._replace(frame=frame, label_from_frame=label_from_frame)


def generate_varied_frames(directory: Path, count: int, seed: int) -> Iterator[LabeledFrame]:
    """Yield `count` varied copies of each labeled frame. Every second one has the arc on."""
    for labeled in read_labeled_frames(directory):
        for index in range(count):
            rng = np.random.default_rng([seed, index, *labeled.name.encode()])
            yield vary_frame(rng, labeled, arc=index % 2 == 1)


def count_outcomes(frames: Iterator[LabeledFrame]) -> dict[str, Counter[str]]:
    """Track each frame alone, and return the outcomes by frame name."""
    tracker, counts = SeamTracker(), {}
    for labeled in frames:
        tracker.joint = labeled.joint
        outcome = labeled.classify_point(track_single_frame(tracker, labeled.frame).point_px)
        counts.setdefault(labeled.name, Counter())[outcome] += 1
    return counts


def count_bead_outcomes(directory: Path) -> Counter[str]:
    """Return the outcomes for the beads of `MIN_BEAD_HEIGHT_MM` or more, and all wrong points."""
    tracker, counts = SeamTracker("bead"), Counter()
    with (directory / "toes.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            frame = read_image(directory / "frames" / row["frame"])
            point_px = track_single_frame(tracker, frame).point_px
            first_px = float(row["first_toe_y_px"] or BEAD_RANGE_PX[0])
            second_px = float(row["second_toe_y_px"] or BEAD_RANGE_PX[1])
            if point_px is not None and not first_px <= point_px[1] <= second_px:
                counts["wrong"] += 1
            elif float(row["height_mm"] or 0) >= MIN_BEAD_HEIGHT_MM:
                counts["no point" if point_px is None else "right"] += 1
    return counts


def print_counts(title: str, counts: Counter[str]) -> None:
    """Print one row of the table."""
    cells = (f"{counts[outcome]} ({counts[outcome] / counts.total():.1%})" for outcome in OUTCOMES)
    print(f"| {title} ({counts.total()}) | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="with joints.csv and hard-joints.csv")
    parser.add_argument("--count", type=int, default=20, help="varied copies of each frame")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--by-frame", action="store_true", help="add a row for each varied frame")
    options = parser.parse_args()
    print_header("real frames", *OUTCOMES)
    for title, frames in (
        ("as recorded", read_labeled_frames(options.directory)),
        ("disturbed", read_labeled_frames(options.directory, "{}~*")),
        ("varied", generate_varied_frames(options.directory, options.count, options.seed)),
    ):
        counts_by_name = count_outcomes(frames)
        print_counts(title, sum(counts_by_name.values(), Counter()))
    if options.by_frame:
        for name, counts in counts_by_name.items():
            print_counts(name, counts)
    print_counts("cylinder beads", count_bead_outcomes(options.directory / "cylinder-beads"))


if __name__ == "__main__":
    main()
