"""A significance test of a fine-tuned model against its base model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

MIN_FRAME_COUNT = 5  # Validation frames that a verdict requires. Empirical.
VALIDATION_FRACTION = 0.15  # Held out from data that has no validation split.
_MAX_JACKKNIFE_BLOCKS = 10
_CONFIDENCE_LEVEL = 0.95  # One-sided.
_MIN_EFFECT_SIZE = 0.01  # A smaller difference in the metric does not justify replacing a model.

Verdict = Literal["better", "worse", "unclear", "too few frames"]


@dataclass(frozen=True)
class ModelComparison:
    """The result of `compare_models`. The field names are JSON keys under `against_start`."""

    measure: str  # name of the metric
    frames: int  # number of frames
    before: float | None  # None if the metric is undefined on these frames
    after: float | None
    verdict: Verdict


def compare_models[Result](
    metric_name: str,
    compute_metric: Callable[[Sequence[Result]], float | None],
    before: Sequence[Result],
    after: Sequence[Result],
    lower_is_better: bool = False,
) -> ModelComparison:
    """Test whether a metric differs between two models' results on the same frames.

    `before` and `after` have one result per frame, in the same order. The standard error of the
    difference is a block jackknife estimate over consecutive frames.
    """
    frame_count = len(before)
    metric_before, metric_after = compute_metric(before), compute_metric(after)
    differences = _compute_jackknife_differences(compute_metric, before, after)
    verdict: Verdict
    if (
        metric_before is None
        or metric_after is None
        or not differences
        or np.isnan(differences).any()
    ):
        verdict = "too few frames"
    else:
        degrees_of_freedom = len(differences) - 1
        t_quantile = stdtrit(degrees_of_freedom, _CONFIDENCE_LEVEL)
        margin = max(_MIN_EFFECT_SIZE, t_quantile * np.std(differences) * degrees_of_freedom**0.5)
        gain = metric_before - metric_after if lower_is_better else metric_after - metric_before
        if gain > margin:
            verdict = "better"
        elif gain < -margin:
            verdict = "worse"
        else:
            verdict = "unclear"
    return ModelComparison(metric_name, frame_count, metric_before, metric_after, verdict)


def compute_validation_count(frame_count: int) -> int:
    """Return how many frames to hold out: 15%, or `MIN_FRAME_COUNT` if that is at most 25%."""
    min_count = MIN_FRAME_COUNT if frame_count >= 4 * MIN_FRAME_COUNT else 1
    return max(min_count, round(VALIDATION_FRACTION * frame_count))


def _compute_jackknife_differences[Result](
    compute_metric: Callable[[Sequence[Result]], float | None],
    before: Sequence[Result],
    after: Sequence[Result],
) -> list[float]:
    """Return the metric difference with each block left out, or NaN where it is undefined."""
    frame_count = len(before)
    if frame_count < MIN_FRAME_COUNT:
        return []
    differences = []
    for block in np.array_split(np.arange(frame_count), min(frame_count, _MAX_JACKKNIFE_BLOCKS)):
        start, stop = block[0], block[-1] + 1
        metric_before = compute_metric([*before[:start], *before[stop:]])
        metric_after = compute_metric([*after[:start], *after[stop:]])
        if metric_before is None or metric_after is None:
            differences.append(np.nan)
        else:
            differences.append(metric_after - metric_before)
    return differences
