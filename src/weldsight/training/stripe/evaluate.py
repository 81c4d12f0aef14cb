"""Evaluation of a deployed stripe model on labeled or simulated frames."""

from pathlib import Path

import numpy as np

from weldsight.imaging.grayscale import convert_to_gray
from weldsight.runtime.devices import Device
from weldsight.stripe.segmenter import StripeSegmenter
from weldsight.training.stripe.metrics import SegmentationMetrics, compute_segmentation_metrics
from weldsight.training.stripe.samples import iterate_test_samples


def evaluate_stripe_model(
    data: str, model: str | Path, device: Device, simulated_count: int
) -> tuple[int, SegmentationMetrics]:
    """Return the frame count and the mask metrics, measured at the network's input size.

    `data` is a dataset directory, or `simulated` for `simulated_count` simulated frames.
    """
    segmenter = StripeSegmenter(model, device)
    confusion = np.zeros(4, np.int64)
    frame_count = 0
    for frame, coverage in iterate_test_samples(data, segmenter.config.size_px, simulated_count):
        evidence = segmenter(convert_to_gray(frame))
        confusion_indices = 2 * (coverage > 127) + (evidence[..., 1] > evidence[..., 0])
        confusion += np.bincount(confusion_indices.ravel(), minlength=4)
        frame_count += 1
    return frame_count, compute_segmentation_metrics(confusion.reshape(2, 2))
