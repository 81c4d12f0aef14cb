"""Mask and center line metrics that evaluate every stripe method in the same way."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import stripe_accuracy
import torch
from simulated_frames import simulate_tracking_scene
from torch import nn

from papers.classical import refine_centers
from papers.runner import Metrics
from weldsight import Stripe
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.imaging.resize import resize_area
from weldsight.networks.stripe.evidence import compute_stripe_probability
from weldsight.stripe.normalization import normalize_intensity
from weldsight.training.stripe.metrics import compute_segmentation_metrics
from weldsight.training.stripe.samples import SIMULATED, StripeSample, iterate_test_samples

_MASK_FRAME_COUNT = 200
_CENTERLINE_FRAME_COUNT = 50
TEST_DATA_DESCRIPTION = (
    f"{_MASK_FRAME_COUNT} simulated masks, {_CENTERLINE_FRAME_COUNT} simulated lines "
    "and the real frames"
)

# Maps an (H, W) gray frame to the (W,) row of the stripe, or NaN, in each column.
CenterlineMethod = Callable[[np.ndarray], np.ndarray]


def evaluate_network(network: nn.Module, data_directory: Path) -> Metrics:
    """Return the mask and center line metrics of `network`.

    Every network gets the same per-column decoding, without the finder's path search and checks.
    """

    def decode_centerline(gray: np.ndarray) -> np.ndarray:
        probability = _predict_probability(
            network, resize_area(gray, network.config.size_px, False)
        )
        height, width = gray.shape
        columns = probability[:, np.arange(width) * probability.shape[1] // width]
        rows_px = (columns.argmax(0) + 0.5) * height / len(probability) - 0.5
        return refine_centers(gray, np.where(columns.max(0) > 0.5, rows_px, np.nan))

    confusion = np.zeros(4, np.int64)
    for frame, coverage in _load_mask_samples(network.config.size_px):
        confusion_indices = 2 * (coverage > 127) + (_predict_probability(network, frame) > 0.5)
        confusion += np.bincount(confusion_indices.flat, minlength=4)
    metrics = compute_segmentation_metrics(confusion.reshape(2, 2))
    mask_metrics = {
        "mIoU": 100 * metrics["miou"],
        "mAcc": 100 * metrics["macc"],
        "stripe IoU": 100 * metrics["stripe_iou"],
    }
    return mask_metrics | evaluate_method(decode_centerline, data_directory)


def evaluate_method(method: CenterlineMethod, data_directory: Path) -> Metrics:
    """Return the center line metrics of `method`."""

    def find_stripe(gray: np.ndarray) -> Stripe:
        rows_px = method(gray.astype(np.float32))
        columns = np.flatnonzero(np.isfinite(rows_px))
        points_px, zeros = np.c_[columns, rows_px[columns]], np.zeros(len(columns))
        return Stripe(points_px, zeros, zeros, 1, "horizontal", gray.shape[::-1])

    return evaluate_finder(find_stripe, data_directory)


def evaluate_finder(find_stripe: Callable[[np.ndarray], Stripe], data_directory: Path) -> Metrics:
    """Return the percentages of found columns and of outlier points on each test set."""
    metrics = {}
    for name, cases in _load_centerline_cases(data_directory).items():
        results = [(find_stripe(gray), reference) for gray, reference in cases]
        found_percent, outlier_percent = 0.0, None
        if any(stripe.status != "lost" for stripe, _ in results):
            cells = stripe_accuracy.format_score_row(name, results, exact=False).split("|")[2:4]
            found_percent, outlier_percent = (float(cell.strip(" %")) for cell in cells)
        metrics |= {f"{name}: found": found_percent, f"{name}: stray": outlier_percent}
    return metrics


@torch.no_grad()
def _predict_probability(network: nn.Module, frame: np.ndarray) -> np.ndarray:
    """Return the stripe probability of a `frame` that has the network's input size."""
    image = torch.from_numpy(normalize_intensity(frame, network.config.scaling))[None, None]
    evidence = network(image.to(next(network.parameters()).device))
    return compute_stripe_probability(evidence)[0].cpu().numpy()


@cache
def _load_mask_samples(size_px: tuple[int, int]) -> list[StripeSample]:
    return list(iterate_test_samples(SIMULATED, size_px, _MASK_FRAME_COUNT))


@cache
def _load_centerline_cases(data_directory: Path) -> dict[str, list[tuple[np.ndarray, np.ndarray]]]:
    """Return (gray frame, reference) pairs by test set, transposed to a horizontal stripe."""

    def read_real_cases(subset: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for gray, reference in stripe_accuracy.run_on_real_frames(
            convert_to_gray, data_directory / subset, transposed=False
        ):
            is_vertical = np.ptp(reference[:, 1]) > np.ptp(reference[:, 0])
            yield (gray.T.copy(), reference[:, [1, 0, 2, 3]]) if is_vertical else (gray, reference)

    scenes = (simulate_tracking_scene(index, arc=True) for index in range(_CENTERLINE_FRAME_COUNT))
    return {
        "arc on": [(scene.frame, stripe_accuracy.build_reference(scene)) for scene in scenes],
        "real": list(read_real_cases("clean")),
        "disturbed": list(read_real_cases("disturbed")),
    }
