"""The significance test of a fine-tuned model against its base model."""

import numpy as np
from scipy.stats import ttest_rel

from weldsight.training.significance import compute_validation_count
from weldsight.training.stripe.centerline_metrics import compare_centerline_errors


def test_verdict_on_mean_matches_paired_t_test():
    rng = np.random.default_rng(0)
    verdicts = set()
    for _ in range(100):
        before = rng.random(rng.integers(5, 11))
        after = before + rng.normal(rng.normal(0, 0.1), 0.1, len(before))
        p_value = ttest_rel(after, before, alternative="less").pvalue
        expected = "better" if p_value < 0.05 else "worse" if p_value > 0.95 else "unclear"
        assert compare_centerline_errors(list(before), list(after)).verdict == expected
        verdicts.add(expected)
    assert len(verdicts) == 3


def test_few_frames_or_equal_errors_are_inconclusive():
    assert compare_centerline_errors([1] * 4, [0] * 4).verdict == "too few frames"
    assert compare_centerline_errors([0.1] * 30, [0.1] * 30).verdict == "unclear"


def test_validation_count_allows_verdict_from_20_frames():
    actual = [compute_validation_count(frame_count) for frame_count in (2, 14, 20, 100)]
    assert actual == [1, 2, 5, 15]
