"""Detection metrics, and the thresholds that are selected from them."""

import numpy as np
import pytest

from weldsight.annotations import Annotation
from weldsight.training.defects.metrics import (
    PredictionRecord,
    ScoredBoxes,
    compute_detection_metrics,
    compute_map50,
    plot_precision_recall,
)
from weldsight.training.defects.thresholds import FlagRates, compute_flag_rates, select_thresholds

SMALL_BOX = [0, 0, 10, 10]
MEDIUM_BOX = [100, 0, 150, 50]
DISJOINT_BOX = [0, 100, 10, 110]


def make_record(truth=(), detections=(), occlusion_mask=None):
    """Build a record from (label, box) `truth` and (label, box, score) `detections`."""
    annotations = [Annotation(label, np.array(box, float)) for label, box in truth]
    labels, boxes_px, scores = zip(*detections, strict=True) if detections else ((), (), ())
    return PredictionRecord.from_detections(
        annotations, occlusion_mask, np.array(boxes_px), np.array(scores), labels
    )


def make_image_records(label, positive_scores, negative_scores):
    """Return one record per score, with one detection. Only positives have a true box."""
    positives = [
        make_record([(label, SMALL_BOX)], [(label, SMALL_BOX, score)]) for score in positive_scores
    ]
    negatives = [make_record([], [(label, SMALL_BOX, score)]) for score in negative_scores]
    return positives + negatives


def test_metrics_of_false_positive_ranked_between_true_positives():
    pores = [("pore", SMALL_BOX, 0.9), ("pore", DISJOINT_BOX, 0.8), ("pore", MEDIUM_BOX, 0.7)]
    other_classes = [("crack", SMALL_BOX, 0.9), ("unknown", SMALL_BOX, 1)]
    truth = [("pore", SMALL_BOX), ("pore", MEDIUM_BOX)]
    records = [make_record(truth, pores + other_classes), make_record()]
    metrics = compute_detection_metrics(records, ["crack", "pore"])
    # COCO samples 101 recall values: precision is 1 at the first 51, and 2/3 at the rest.
    expected = pytest.approx((51 + 50 * 2 / 3) / 101)
    assert metrics.ap50 == {"crack": None, "pore": expected}
    assert metrics.map50 == compute_map50(records, ["crack", "pore"]) == expected
    assert metrics.map50_by_size == pytest.approx({"small": 1, "medium": 1, "large": None})
    assert metrics.curves["pore"].precision == pytest.approx([1, 1 / 2, 2 / 3])
    assert metrics.curves["pore"].recall == pytest.approx([0.5, 0.5, 1])
    plot_lines = plot_precision_recall(metrics).axes[0].lines
    assert [line.get_label() for line in plot_lines] == ["pore: AP50 0.835"]


def test_box_with_iou_0_72_matches_at_half_of_iou_thresholds():
    record = make_record([("pore", SMALL_BOX)], [("pore", [0, 0, 10, 7.2], 0.5)])
    metrics = compute_detection_metrics([record], ["pore"])
    assert (metrics.map50, metrics.map50_95) == pytest.approx((1, 0.5))


@pytest.mark.parametrize(("false_positive_count", "expected"), [(299, 1 / 300), (300, 0)])
def test_only_top_300_detections_are_evaluated(false_positive_count, expected):
    detections = [("pore", DISJOINT_BOX, 0.9)] * false_positive_count + [("pore", SMALL_BOX, 0.1)]
    record = make_record([("pore", SMALL_BOX)], detections)
    assert compute_map50([record], ["pore"]) == pytest.approx(expected)


def test_occlusion_levels_are_evaluated_separately():
    occlusion_mask = np.zeros((200, 200), bool)
    occlusion_mask[:45, 90:] = occlusion_mask[100:102] = True
    truth = [("pore", SMALL_BOX), ("pore", MEDIUM_BOX), ("pore", DISJOINT_BOX)]
    detections = [
        ("pore", [160, 0, 190, 30], 0.9),
        ("pore", SMALL_BOX, 0.8),
        ("pore", MEDIUM_BOX, 0.7),
    ]
    metrics = compute_detection_metrics([make_record(truth, detections, occlusion_mask)], ["pore"])
    expected = {"none": 1, "light": 0, "medium": None, "heavy": 0.5}
    assert metrics.map50_by_grade == pytest.approx(expected)


def test_map_is_none_without_ground_truth_and_zero_without_detections():
    assert compute_detection_metrics([make_record()], ["pore"]).map50_95 is None
    metrics = compute_detection_metrics([make_record([("pore", SMALL_BOX)])], ["pore"])
    assert metrics.map50 == 0
    assert len(plot_precision_recall(metrics).axes[0].lines) == 1


def test_replace_classes_takes_only_given_classes_from_other():
    original, other = (
        ScoredBoxes.from_arrays(np.ones((2, 4)), scores, ["a", "b"], None)
        for scores in ([1, 2], [3, 4])
    )
    empty = ScoredBoxes.from_arrays([], [], [], None)
    assert original.replace_classes(["a"], other).scores.tolist() == [2, 3]
    assert original.replace_classes([], empty).labels == ("a", "b")


def test_flag_rates_count_images_at_or_above_threshold():
    records = [*make_image_records("pore", [0.9, 0.5, 0.2, 0.7], [0.6]), make_record()]
    assert compute_flag_rates(records, {"pore": 0.5, "crack": 0}) == {
        "pore": FlagRates(photos_with=4, photos_without=2, flagged_share=0.75, false_share=0.5),
        "crack": FlagRates(photos_with=0, photos_without=6, flagged_share=None, false_share=0),
    }


def test_threshold_is_centered_between_separated_scores():
    thresholds = select_thresholds(make_image_records("pore", [0.8] * 5, [0.2] * 5), ["pore"])
    assert thresholds["pore"] == pytest.approx(0.5, abs=0.02)  # regularized slightly toward 0.3


@pytest.mark.parametrize(("label", "optimal_logit"), [("pore", 0), ("Lack of fusion", -0.21)])
def test_threshold_is_at_intersection_of_cost_weighted_densities(label, optimal_logit):
    # Unit normals at +1 and -1 intersect at -ln(cost) / 2. Smoothing scales the variance by 1.2.
    noise = np.random.default_rng(0).normal(size=1000)
    positive_scores = 1 / (1 + np.exp(-1 - noise))
    records = make_image_records(label, positive_scores, 1 - positive_scores)
    threshold = select_thresholds(records, [label])[label]
    assert np.log(threshold / (1 - threshold)) == pytest.approx(1.2 * optimal_logit, abs=0.05)


@pytest.mark.parametrize(("label", "expected"), [("pore", 0.8), ("crack", 0.2)])
def test_threshold_uses_box_f_score_with_few_images(label, expected):
    # The second defect adds three false positives: F1 falls from 0.67 to 0.57; F2 rises to 0.77.
    records = make_image_records(label, [0.9, 0.3], [0.7, 0.6, 0.5, 0.1])
    thresholds = select_thresholds(records, [label, "absent"])
    assert thresholds == pytest.approx({label: expected, "absent": 0.3}, abs=0.002)
