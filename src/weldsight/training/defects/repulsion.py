"""Repulsion loss (Wang et al. 2018, arXiv:1711.07752): Eq. 10, 11 and 13 of the defect paper."""

import torch
from torch import Tensor
from torchvision.ops import box_area, box_iou


def compute_smooth_ln(overlap: Tensor, delta: float = 0.5) -> Tensor:
    """Return -ln(1 - overlap) up to `delta`, continued linearly so that it is finite at 1."""
    clamped = overlap.clamp(max=delta)
    return (overlap - clamped) / (1 - delta) - torch.log1p(-clamped)


def compute_truth_repulsion(
    predicted_px: Tensor, proposals_px: Tensor, true_boxes_px: Tensor, matched_indices: Tensor
) -> Tensor:
    """Return the (P,) RepGT penalties of (P, 4) predictions for covering a non-target true box.

    `matched_indices` is each prediction's target row in `true_boxes_px`. The repelling box is the
    non-target that overlaps the proposal most. The overlap is divided by that box's area, because
    a prediction could lower the IoU by growing.
    """
    if len(true_boxes_px) < 2:
        return predicted_px.new_zeros(len(predicted_px))
    ious = box_iou(proposals_px, true_boxes_px).scatter(1, matched_indices[:, None], -1.0)
    repelling_px = true_boxes_px[ious.argmax(1)]
    starts_px = torch.maximum(predicted_px[:, :2], repelling_px[:, :2])
    ends_px = torch.minimum(predicted_px[:, 2:], repelling_px[:, 2:])
    return compute_smooth_ln((ends_px - starts_px).clamp(min=0).prod(1) / box_area(repelling_px))


def compute_box_repulsion(predicted_px: Tensor, matched_indices: Tensor) -> Tensor:
    """Return one RepBox penalty per overlapping pair of predictions with different targets."""
    ious = box_iou(predicted_px, predicted_px)
    return compute_smooth_ln(ious[(matched_indices[:, None] < matched_indices) & (ious > 0)])
