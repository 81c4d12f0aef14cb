"""Loading of labeled and simulated stripe frames at the network's input size, and data splits."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from weldsight.array_types import Image, Mask, Size
from weldsight.errors import WeldsightError
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.imaging.resize import resize_area
from weldsight.io.datasets.stripe_dataset import read_stripe_dataset
from weldsight.io.directories import find_subdirectory
from weldsight.training.significance import compute_validation_count
from weldsight.training.stripe.synthetic_stream import SyntheticStripeStream

SIMULATED = "simulated"  # The data source that selects the simulator instead of a directory.
_VALIDATION_DIRECTORY_NAMES = ("val", "valid", "validation")
# Training seeds have two elements, so training never generates these frames.
_VALIDATION_SEED = (1, 1, 1, 1)
_TEST_SEED = (2, 2, 2, 2)


class StripeSample(NamedTuple):
    """A frame and its label, oriented so that the stripe is horizontal."""

    frame: Image  # (H, W) uint8
    coverage: Image  # (H, W) uint8; 255 is fully covered by the stripe


@dataclass(frozen=True)
class StripeSplit:
    """Training and validation samples."""

    train: list[StripeSample]  # empty if training uses only the simulator
    validation: list[StripeSample]


def load_split(data: str, size_px: Size, simulated_count: int) -> StripeSplit:
    """Load the `train` and `val` subdirectories of `data`, or else hold out its last frames.

    For `simulated`, the validation set is `simulated_count` simulated frames.
    """
    if data == SIMULATED:
        return StripeSplit([], simulate_validation_samples(size_px, simulated_count))
    directory = _require_directory(data)
    samples = list(_read_samples(find_subdirectory(directory, ("train",)) or directory, size_px))
    if not any(sample.coverage.any() for sample in samples):
        raise WeldsightError(
            f"{directory}: every mask is empty. Label the stripe with pixel values above 0."
        )
    if validation_directory := find_subdirectory(directory, _VALIDATION_DIRECTORY_NAMES):
        return StripeSplit(samples, list(_read_samples(validation_directory, size_px)))
    if len(samples) < 2:
        raise WeldsightError(
            f"{directory}: training and validation require at least 2 labeled frames, "
            f"got {len(samples)}. Label more frames."
        )
    # A random split would leak: consecutive frames of a recording are nearly identical.
    validation_count = compute_validation_count(len(samples))
    return StripeSplit(samples[:-validation_count], samples[-validation_count:])


def simulate_validation_samples(size_px: Size, count: int) -> list[StripeSample]:
    """Return the first `count` frames of the fixed simulated validation set."""
    return list(_simulate_samples(_VALIDATION_SEED, size_px, count))


def iterate_test_samples(data: str, size_px: Size, simulated_count: int) -> Iterator[StripeSample]:
    """Iterate over the `test` subdirectory of `data`, else its `val` subdirectory, else all of it.

    For `simulated`, iterate over the first `simulated_count` frames of the fixed test set.
    """
    if data == SIMULATED:
        return _simulate_samples(_TEST_SEED, size_px, simulated_count)
    directory = _require_directory(data)
    test_directory = find_subdirectory(directory, ("test", *_VALIDATION_DIRECTORY_NAMES))
    return _read_samples(test_directory or directory, size_px)


def _require_directory(data: str) -> Path:
    if not Path(data).is_dir():
        raise WeldsightError(
            f"{data}: no such directory. Pass a directory of labeled frames, or `{SIMULATED}`."
        )
    return Path(data)


def _simulate_samples(seed: tuple[int, ...], size_px: Size, count: int) -> Iterator[StripeSample]:
    stream = SyntheticStripeStream(np.random.default_rng(seed), size_px, reuse_layers=False)
    for _ in range(count):
        scene = stream.sample_basic_scene()
        yield StripeSample(scene.frame, cv2.convertScaleAbs(scene.compute_coverage(), alpha=255))


def _read_samples(directory: Path, size_px: Size) -> Iterator[StripeSample]:
    for image, mask in read_stripe_dataset(directory):
        is_vertical = _is_stripe_vertical(mask)
        frame = resize_area(convert_to_gray(image), size_px, is_vertical)
        coverage = resize_area(convert_to_gray(mask.view(np.uint8)), size_px, is_vertical)
        # Scale by the maximum value, not by the dtype: 12-bit data is often stored as uint16.
        gain = 1.0 if image.dtype == np.uint8 else 255 / max(float(frame.max()), 1e-9)
        yield StripeSample(
            cv2.convertScaleAbs(frame, alpha=gain), cv2.convertScaleAbs(coverage, alpha=255)
        )


def _is_stripe_vertical(mask: Mask) -> bool:
    return bool(mask.any(axis=1).sum() > mask.any(axis=0).sum())
