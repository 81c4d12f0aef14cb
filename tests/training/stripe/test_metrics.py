"""Mask metrics and center line errors."""

import numpy as np
import pytest

from weldsight import Stripe
from weldsight.training.stripe.centerline_metrics import compute_centerline_error
from weldsight.training.stripe.metrics import compute_segmentation_metrics
from weldsight.training.stripe.samples import StripeSample


def test_segmentation_metrics_match_known_values():
    expected = {
        "miou": (90 / 96 + 0.4) / 2,
        "macc": (90 / 92 + 0.5) / 2,
        "stripe_iou": 0.4,
        "precision": 4 / 6,
        "recall": 0.5,
        "f1": 8 / 14,
    }
    assert compute_segmentation_metrics(np.array([[90, 2], [4, 4]])) == pytest.approx(expected)


def test_recall_is_none_without_stripe_pixels():
    assert compute_segmentation_metrics(np.array([[9, 0], [0, 0]]))["recall"] is None


def test_centerline_error_is_miss_rate_plus_outlier_rate():
    mask = np.zeros((32, 100), np.uint8)
    mask[10:13] = 255
    labeled, empty = StripeSample(mask, mask), StripeSample(mask, np.zeros_like(mask))
    # 60 points on the label, then 20 outliers.
    points_px = np.c_[np.arange(80.0), np.r_[np.full(60, 11), np.full(20, 25)]]
    stripe = Stripe(points_px, np.zeros(80), np.ones(80), 0.8, "horizontal", (100, 32))
    assert compute_centerline_error(stripe, labeled) == pytest.approx(0.4 + 0.25)
    assert compute_centerline_error(stripe, empty) == 1
    assert compute_centerline_error(Stripe.lost((100, 32)), labeled) == 1
    assert compute_centerline_error(Stripe.lost((100, 32)), empty) == 0
