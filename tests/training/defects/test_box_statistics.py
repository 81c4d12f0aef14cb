"""Shape priors and statistics of labeled boxes."""

import json

import numpy as np
import pytest

from weldsight.annotations import Annotation
from weldsight.training.defects.box_statistics import (
    FIXED_ANCHORS_PX,
    compute_mean_best_iou,
    compute_principal_axis_deg,
    compute_shape_priors,
    plot_box_statistics,
    summarize_boxes,
)


def make_boxes(sizes_px):
    sizes_px = np.array(sizes_px, float).reshape(-1, 2)
    return np.hstack([np.full_like(sizes_px, 7), 7 + sizes_px])


def make_crack(angle_deg, width_px=4):
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    corners_px = np.array([[0, 0], [80, 0], [80, width_px], [0, width_px]])
    return Annotation.from_outline("Crack", corners_px @ np.array([[cos, sin], [-sin, cos]]) + 100)


def test_priors_recover_clusters_and_outperform_fixed_anchors():
    expected_px = np.array([[8, 8], [90, 6], [20, 120]])
    boxes_px = make_boxes(expected_px * np.random.default_rng(0).lognormal(0, 0.1, (100, 3, 2)))
    priors_px = compute_shape_priors(boxes_px, 3)
    # The mean of 100 samples with 10% deviation has a 1% standard error; the bound is 4 sigma.
    assert np.array(priors_px) == pytest.approx(expected_px, rel=0.04)
    assert priors_px == compute_shape_priors(boxes_px, 3)
    fixed_iou = compute_mean_best_iou(boxes_px, FIXED_ANCHORS_PX)
    assert compute_mean_best_iou(boxes_px, priors_px) > 1.6 * fixed_iou


@pytest.mark.parametrize("sizes_px", [[], [[10, 20]], [[10, 20]] * 9, [[10, 0]]])
def test_degenerate_boxes_give_at_least_two_positive_priors(sizes_px):
    priors_px = compute_shape_priors(make_boxes(sizes_px))
    assert len(set(priors_px)) >= 2
    assert np.min(priors_px) > 0


def test_best_iou_compares_concentric_shapes():
    boxes_px = make_boxes([[32, 32], [16, 16]])
    assert compute_mean_best_iou(boxes_px, FIXED_ANCHORS_PX) == (1 + 1 / 4) / 2


@pytest.mark.parametrize("width_px", [4, 0])
@pytest.mark.parametrize("angle_deg", [30, 90, 160])
def test_principal_axis_matches_crack_direction(angle_deg, width_px):
    outline_px = make_crack(angle_deg, width_px).outline_px
    assert compute_principal_axis_deg(outline_px) == pytest.approx(angle_deg, abs=0.01)


def test_principal_axis_of_self_intersecting_outline():
    outline_px = make_crack(30).outline_px[[0, 2, 1, 3]]
    assert compute_principal_axis_deg(outline_px) == pytest.approx(30, abs=0.01)


def test_summary_has_statistics_by_class():
    pores = [Annotation("pore", box_px) for box_px in make_boxes([[4, 4], [16, 4]])]
    summary = json.loads(json.dumps(summarize_boxes([make_crack(10), make_crack(160), *pores])))
    assert summary["pore"] == {
        "count": 2,
        "size_px": {"mean": 6, "spread": 2, "min": 4, "max": 8},
        "aspect": {"mean": 2.5, "spread": 1.5, "min": 1, "max": 4},
    }
    assert summary["Crack"]["axis"]["mean_deg"] == 175
    assert [cluster["count"] for cluster in summary["Crack"]["aspect_clusters"]] == [1, 1]
    figure = plot_box_statistics(pores, priors_px=((4, 4), (16, 4)))
    assert "1.00 with these priors" in figure.get_suptitle()
