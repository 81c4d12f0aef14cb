"""Selection of per-class score thresholds, and the image-level flag rates that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from weldsight.array_types import Floats
from weldsight.defects.class_names import is_crack_like
from weldsight.training.defects.metrics import (
    PrecisionRecallCurve,
    PredictionRecord,
    compute_precision_recall,
)

DEFAULT_THRESHOLD = 0.3  # For a class that the validation data cannot calibrate. Empirical.
MIN_IMAGE_COUNT = 5  # Positive and negative images each, for image-level selection. Empirical.
CRITICAL_MISS_COST = 1.5  # Of a missed crack-like defect, relative to a false alarm. Empirical.
_CANDIDATE_THRESHOLDS = np.arange(20, 951) / 1000
_SMOOTHING_LOGITS = 0.25  # Scale of the sigmoid that replaces the hard threshold. Empirical.
# Penalty per squared logit from the default. It is small enough to act only as a tie-breaker.
_REGULARIZATION_WEIGHT = 0.001


@dataclass(frozen=True)
class FlagRates:
    """The image-level detection rates of one class. The field names are JSON keys."""

    photos_with: int  # number of positive images, which contain the class
    photos_without: int  # number of negative images
    flagged_share: float | None  # true positive rate; None without positive images
    false_share: float | None  # false positive rate; None without negative images


def compute_flag_rates(
    records: Sequence[PredictionRecord], thresholds: Mapping[str, float]
) -> dict[str, FlagRates]:
    """Return the rates by class. Any detection at or above the threshold flags its image."""
    rates = {}
    for label, threshold in thresholds.items():
        positive_scores, negative_scores = _compute_image_scores(records, label)
        true_positive_rate, false_positive_rate = (
            float(np.mean(scores >= threshold)) if scores.size else None
            for scores in (positive_scores, negative_scores)
        )
        rates[label] = FlagRates(
            len(positive_scores), len(negative_scores), true_positive_rate, false_positive_rate
        )
    return rates


def select_thresholds(
    records: Sequence[PredictionRecord], classes: Sequence[str]
) -> dict[str, float]:
    """Select each class's threshold by image-level rates or, with too few images, by box F-score.

    `records` must be of held-out images: a detector is overconfident on its training images.
    """
    image_scores = {label: _compute_image_scores(records, label) for label in classes}
    rare_classes = [
        label for label in classes if min(map(len, image_scores[label])) < MIN_IMAGE_COUNT
    ]
    curves = compute_precision_recall(records, rare_classes) if rare_classes else {}
    thresholds = dict.fromkeys(classes, DEFAULT_THRESHOLD)
    for label in classes:
        is_critical = is_crack_like(label)
        if label not in rare_classes:
            miss_cost = CRITICAL_MISS_COST if is_critical else 1
            thresholds[label] = _maximize_youden_index(*image_scores[label], miss_cost)
        elif label in curves and curves[label].recall.any():
            thresholds[label] = _maximize_f_score(curves[label], beta=2 if is_critical else 1)
    return thresholds


def _compute_image_scores(records: Sequence[PredictionRecord], label: str) -> tuple[Floats, Floats]:
    """Return the top score of class `label`, or -1, in each positive and each negative image."""
    predictions = [record.predictions for record in records]
    top_scores = np.array(
        [
            boxes.scores[np.array(boxes.labels, str) == label].max(initial=-1)
            for boxes in predictions
        ]
    )
    is_positive = np.array([label in record.ground_truth.labels for record in records], bool)
    return top_scores[is_positive], top_scores[~is_positive]


def _maximize_youden_index(
    positive_scores: Floats, negative_scores: Floats, miss_cost: float
) -> float:
    """Return the threshold that maximizes the cost-weighted Youden index.

    Smoothing puts the optimum inside a gap between scores, instead of on one image's score.
    """
    candidate_logits = logit(_CANDIDATE_THRESHOLDS)
    true_positive_rates, false_positive_rates = (
        expit((logit(scores.clip(0, 1))[:, None] - candidate_logits) / _SMOOTHING_LOGITS).mean(0)
        for scores in (positive_scores, negative_scores)
    )
    penalties = _REGULARIZATION_WEIGHT * (candidate_logits - logit(DEFAULT_THRESHOLD)) ** 2
    objective = miss_cost * true_positive_rates - false_positive_rates - penalties
    return float(_CANDIDATE_THRESHOLDS[objective.argmax()])


def _maximize_f_score(curve: PrecisionRecallCurve, beta: float) -> float:
    """Return the median of the thresholds that maximize the F-beta score."""
    denominators = np.maximum(beta**2 * curve.precision + curve.recall, 1e-12)
    f_scores = np.r_[0, (1 + beta**2) * curve.precision * curve.recall / denominators]
    detection_counts = np.searchsorted(-curve.scores, -_CANDIDATE_THRESHOLDS, side="right")
    candidate_f_scores = f_scores[detection_counts]
    if not candidate_f_scores.any():
        return DEFAULT_THRESHOLD
    best_thresholds = _CANDIDATE_THRESHOLDS[candidate_f_scores == candidate_f_scores.max()]
    return float(best_thresholds[len(best_thresholds) // 2])
