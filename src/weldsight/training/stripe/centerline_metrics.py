"""The error of extracted center lines against labeled masks.

Unlike mask IoU, this metric does not reward fitting the stroke width of the labels.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from weldsight.runtime.devices import Device
from weldsight.stripe.finder import StripeFinder
from weldsight.stripe.result import Stripe
from weldsight.training.significance import ModelComparison, compare_models
from weldsight.training.stripe.samples import StripeSample

_TOLERANCE_KERNEL = np.ones((3, 3), np.uint8)  # Allows 1 px of error in a manual label.


def measure_centerline_errors(
    model: str | Path, device: Device, datasets: Mapping[str, Sequence[StripeSample]]
) -> dict[str, list[float]]:
    """Run `model` on each dataset, and return the per-frame errors by dataset name."""
    finder = StripeFinder("horizontal", model=model, device=device)
    return {
        name: [compute_centerline_error(finder(sample.frame), sample) for sample in samples]
        for name, samples in datasets.items()
    }


def compute_centerline_error(stripe: Stripe, sample: StripeSample) -> float:
    """Return the fraction of labeled columns missed plus the fraction of points off the label."""
    mask = sample.coverage > 127
    columns, rows = np.rint(stripe.points_px).astype(int).T
    dilated_mask = cv2.dilate(mask.view(np.uint8), _TOLERANCE_KERNEL)
    is_inlier = dilated_mask[rows.clip(0, len(mask) - 1), columns] > 0
    is_missed = mask.any(axis=0)
    labeled_column_count = int(is_missed.sum())
    is_missed[columns[is_inlier]] = False
    miss_rate = is_missed.sum() / max(labeled_column_count, 1)
    outlier_rate = (~is_inlier).sum() / max(len(columns), 1)
    return float(miss_rate + outlier_rate)


def compare_centerline_errors(before: Sequence[float], after: Sequence[float]) -> ModelComparison:
    """Test whether the mean per-frame error changed from `before` to `after`."""
    return compare_models("line errors", _compute_mean, before, after, lower_is_better=True)


def _compute_mean(errors: Sequence[float]) -> float:
    return float(np.mean(errors))
