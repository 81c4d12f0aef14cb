"""Binary segmentation metrics, computed from the confusion matrix of an entire dataset."""

import numpy as np
from numpy.typing import NDArray

SegmentationMetrics = dict[str, float | None]
METRIC_NAMES = ("miou", "macc", "stripe_iou", "precision", "recall", "f1")


def compute_segmentation_metrics(confusion: NDArray[np.int64]) -> SegmentationMetrics:
    """Return the `METRIC_NAMES` of `confusion[true class, predicted class]`, each in [0, 1].

    A metric is None if its denominator is 0.
    """
    (tn, fp), (fn, tp) = confusion.astype(float)
    with np.errstate(invalid="ignore"):
        stripe_iou = tp / (tp + fp + fn)
        precision = tp / (tp + fp)
        recall = tp / (tp + fn)
        f1 = 2 * tp / (2 * tp + fp + fn)
        miou = (stripe_iou + tn / (tn + fp + fn)) / 2
        macc = (recall + tn / (tn + fp)) / 2
    values = (miou, macc, stripe_iou, precision, recall, f1)
    return {
        name: None if np.isnan(value) else float(value)
        for name, value in zip(METRIC_NAMES, values, strict=True)
    }
