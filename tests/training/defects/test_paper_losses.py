"""The losses of the `paper` detector."""

import math

import pytest
import torch

from weldsight.networks.defects.paper import PaperDetector
from weldsight.runtime.model_card import DetectorConfig
from weldsight.training.defects.batch import DetectionBatch
from weldsight.training.defects.paper_losses import (
    compute_confidence_loss,
    compute_occlusion_coefficients,
    compute_paper_losses,
)
from weldsight.training.defects.repulsion import (
    compute_box_repulsion,
    compute_smooth_ln,
    compute_truth_repulsion,
)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    config = DetectorConfig(preset="paper", class_count=2, side_px=64, shapes_px=((8, 8), (30, 9)))
    detector = PaperDetector(config)
    detector.backbone.stages[1:].requires_grad_(False)  # Shortens the backward pass.
    return detector


def make_batch(boxes_px, class_ids):
    """Return a batch of two images: the first has the given defects, and the second has none."""
    defect_count = len(class_ids)
    boxes_px = torch.tensor(boxes_px).view(1, defect_count, 4)
    class_ids = torch.tensor([class_ids]).long()
    return DetectionBatch(
        images=255 * torch.rand(2, 3, 64, 64),
        boxes_px=torch.cat([boxes_px, torch.zeros_like(boxes_px)]),
        class_ids=torch.cat([class_ids, torch.full_like(class_ids, -1)]),
        occlusion=torch.rand(2, 1, 8, 8),
        instance_map=torch.full((2, 16, 16), -1),
        has_outline=torch.zeros(2, defect_count, dtype=torch.bool),
    )


def test_smooth_ln_matches_known_values_and_is_continuous():
    assert compute_smooth_ln(torch.tensor(0.75)) == pytest.approx(1.1931, abs=1e-4)
    assert compute_smooth_ln(torch.tensor(0.25)) == pytest.approx(-math.log(0.75))
    near_delta = compute_smooth_ln(torch.tensor([0.4999, 0.5, 0.5001]))
    assert near_delta.tolist() == pytest.approx([math.log(2)] * 3, abs=3e-4)  # The slope is 2.
    overlaps = torch.tensor([0.5, 1.0], requires_grad=True)
    compute_smooth_ln(overlaps).sum().backward()
    assert overlaps.grad.tolist() == [2, 2]


def test_truth_repulsion_penalizes_coverage_of_nearest_non_target():
    true_boxes_px = torch.tensor([[0.0, 0, 10, 10], [50, 50, 60, 60], [7, 0, 11, 10]])
    target_px, matched_indices = true_boxes_px[:1], torch.tensor([0])
    penalty = compute_truth_repulsion(target_px, target_px, true_boxes_px, matched_indices)
    assert penalty == pytest.approx(1.1931, abs=1e-4)  # 75% of the third box is covered.
    assert compute_truth_repulsion(target_px, target_px, target_px, matched_indices) == 0


def test_box_repulsion_penalizes_overlapping_pairs_with_different_targets():
    boxes_px = torch.tensor([[0.0, 0, 10, 10], [0, 0, 6, 10], [6, 0, 16, 10], [40, 0, 50, 10]])
    penalties = compute_box_repulsion(boxes_px, torch.tensor([0, 0, 1, 2]))
    assert penalties.tolist() == pytest.approx([-math.log(1 - 4 / 16)])


@pytest.mark.parametrize(
    ("occluded_fraction", "expected"), [(0, 0), (0.25, 1 / 7), (0.75, 4 / 14 * 0.75), (1, 2 / 14)]
)
def test_occlusion_coefficient_depends_on_occlusion_level(occluded_fraction, expected):
    occlusion = torch.zeros(32, 32)
    occlusion[:, : int(20 * occluded_fraction)] = 1
    boxes_px = torch.tensor([[0.0, 0, 20, 10]])
    assert compute_occlusion_coefficients(boxes_px, occlusion) == pytest.approx(expected)


def test_pixel_both_occluded_and_overlapped_counts_once():
    occlusion = torch.zeros(32, 32)
    occlusion[:2] = 1
    boxes_px = torch.tensor([[0.0, 0, 10, 10], [5, 0, 20, 10], [0, 10, 20, 20]])
    expected = [8 / 14 * 60 / 400, 8 / 14 * 70 / 400, 0]
    assert compute_occlusion_coefficients(boxes_px, occlusion).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("weights", "expected"), [([1.0, 1.0], 0.2 / 2), ([1.5, 1.0], 0.14)])
def test_confidence_loss_is_weighted_squared_error(weights, expected):
    confidences, is_positive = torch.tensor([0.6, 0.2]), torch.tensor([True, False])
    actual = compute_confidence_loss(confidences, is_positive, torch.tensor(weights))
    assert actual == pytest.approx(expected)


def test_all_losses_are_positive_and_all_gradients_are_finite(network):
    overlapping_px = [[8.0, 8, 30, 30], [20, 10, 60, 26]]
    degenerate_px = [[63, 63, 70, 70], [5, 40, 50, 40]]  # almost outside the image; zero area
    batch = make_batch(overlapping_px + degenerate_px, class_ids=[0, 1, 0, 1])
    losses, auxiliary = compute_paper_losses(network, batch)
    assert all(0 < loss < math.inf for loss in losses.values())
    mask_outputs = auxiliary.occlusion_logits.mean() + auxiliary.outline_logits.mean()
    (sum(losses.values()) + mask_outputs).backward()
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    assert all(parameter.grad.isfinite().all() for parameter in trainable)


def test_batch_without_defects_has_only_background_losses(network):
    with torch.no_grad():
        losses, _ = compute_paper_losses(network, make_batch([], class_ids=[]))
    nonzero_names = {name for name, loss in losses.items() if loss != 0}
    assert nonzero_names == {"center", "objectness", "class", "confidence"}
    assert sum(losses.values()).isfinite()
