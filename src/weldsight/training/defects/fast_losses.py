"""The detection losses of the `fast` detector.

Each cell inside a defect regresses the defect's entire box, and its class score predicts the
quality of that box.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, distance_box_iou_loss

from weldsight.networks.defects.fast import FastDetector
from weldsight.networks.defects.outputs import AuxiliaryOutputs
from weldsight.runtime.model_card import DETECTOR_STRIDES_PX
from weldsight.training.defects.batch import INSTANCE_MAP_STRIDE_PX, DetectionBatch

# All of these values are empirical.
_LEVEL_LENGTH_RANGES_PX = ((0, 56), (40, math.inf))  # Longer box side that each level is assigned.
_MIN_QUALITY = 0.3  # Score target at IoU 0: a poorly localized defect is still a defect.
_MIN_OCCLUDED_QUALITY = 0.6  # The same under occlusion, which prevents accurate localization.
_OCCLUDED_LOSS_WEIGHT = 2.0  # Relative to a fully visible defect.
_OCCLUSION_RAMP_END = 0.3  # Occluded fraction from which the two values above apply fully.
_CENTERNESS_DECAY = 2.5  # Per squared normalized offset from the box center.
_CELL_COUNT_EXPONENT = 0.35  # A cell's weight falls with this power of its defect's cell count.
_CROWD_SIZE = 8  # Defects per image and level above which their weights are reduced.
_CROWD_EXPONENT = 0.3  # That reduction, as a power of the defect count.
_FOCAL_GAMMA = 1.5
_DIOU_LOSS_WEIGHT = 1.5
_L1_LOSS_WEIGHT = 0.3


class MatchedCells(NamedTuple):
    """The N cells of one level that are assigned to a defect."""

    image_indices: Tensor  # (N,)
    rows: Tensor  # (N,)
    columns: Tensor  # (N,)
    defect_indices: Tensor  # (N,) within the image
    boxes_px: Tensor  # (N, 4) predicted
    target_distances: Tensor  # (N, 4) from the cell center to the true box edges, in strides
    is_assigned: Tensor  # (B, defects): whether the defect is assigned to this level


def compute_fast_losses(
    network: FastDetector, batch: DetectionBatch
) -> tuple[dict[str, Tensor], AuxiliaryOutputs]:
    """Run `network` on `batch`, and return its weighted losses and its auxiliary outputs."""
    levels, auxiliary = network.compute_dense_outputs(batch.images)
    with torch.autocast(batch.images.device.type, enabled=False):
        level_losses = [
            compute_level_losses(outputs.float().permute(0, 2, 3, 1), batch, stride_px, range_px)
            for outputs, stride_px, range_px in zip(
                levels, DETECTOR_STRIDES_PX, _LEVEL_LENGTH_RANGES_PX, strict=True
            )
        ]
    score_loss, box_loss = torch.stack(level_losses).sum(0)
    return {"score": score_loss, "box": box_loss}, auxiliary


def match_cells(
    outputs: Tensor, batch: DetectionBatch, stride_px: int, length_range_px: tuple[float, float]
) -> MatchedCells:
    """Assign a level's cells to the defects whose longer side is in `length_range_px`.

    `outputs` is the level's (B, h, w, 4 + classes) head output.
    """
    min_length_px, max_length_px = length_range_px
    lengths_px = (batch.boxes_px[..., 2:] - batch.boxes_px[..., :2]).amax(2)
    is_assigned = (lengths_px > min_length_px) & (lengths_px <= max_length_px)
    instances = batch.instance_map.flatten(1)
    instances = torch.where(is_assigned.gather(1, instances.clamp(min=0)), instances, -1)
    instance_map = functional.max_pool2d(
        instances.view_as(batch.instance_map).float(), stride_px // INSTANCE_MAP_STRIDE_PX
    ).long()
    image_indices, rows, columns = (instance_map >= 0).nonzero(as_tuple=True)
    defect_indices = instance_map[image_indices, rows, columns]

    centers_px = ((torch.stack([columns, rows], 1) + 0.5) * stride_px).repeat(1, 2)
    signs = outputs.new_tensor([-1, -1, 1, 1])
    distances = outputs[image_indices, rows, columns, :4].clamp(-6, 6).sinh()
    boxes_px = centers_px + signs * stride_px * distances
    starts_px, ends_px = boxes_px[:, :2], boxes_px[:, 2:]
    boxes_px = torch.cat([starts_px, torch.maximum(ends_px, starts_px + 0.1)], 1)
    true_boxes_px = batch.boxes_px[image_indices, defect_indices]
    target_distances = signs * (true_boxes_px - centers_px) / stride_px
    return MatchedCells(
        image_indices, rows, columns, defect_indices, boxes_px, target_distances, is_assigned
    )


def compute_level_losses(
    outputs: Tensor, batch: DetectionBatch, stride_px: int, length_range_px: tuple[float, float]
) -> Tensor:
    """Return the (2,) score loss and box loss of one level. See `match_cells` for the arguments."""
    cells = match_cells(outputs, batch, stride_px, length_range_px)
    cell_index = (cells.image_indices, cells.rows, cells.columns)
    true_boxes_px = batch.boxes_px[cells.image_indices, cells.defect_indices]
    class_ids = batch.class_ids[cells.image_indices, cells.defect_indices]
    box_outputs = outputs[*cell_index, :4]
    ious = _compute_paired_iou(cells.boxes_px.detach(), true_boxes_px)

    # Centerness separates adjacent small defects. A long defect is detected along its length.
    is_finest_level = length_range_px[0] == 0
    centerness, weights = _compute_cell_weights(cells, _CENTERNESS_DECAY if is_finest_level else 0)
    occlusion_ramp = _compute_occlusion_ramp(cells, batch.occlusion, outputs.shape[1:3])
    weights = weights * (1 + (_OCCLUDED_LOSS_WEIGHT - 1) * occlusion_ramp)
    min_quality = _MIN_QUALITY + (_MIN_OCCLUDED_QUALITY - _MIN_QUALITY) * occlusion_ramp

    # Quality focal loss (Li et al. 2020).
    logits = outputs[..., 4:]
    targets = torch.zeros_like(logits)
    targets[*cell_index, class_ids] = centerness * (min_quality + (1 - min_quality) * ious)
    focal_weights = (targets - logits.detach().sigmoid()).abs() ** _FOCAL_GAMMA
    focal_weights[*cell_index, class_ids] *= 2 * weights
    score_loss = functional.binary_cross_entropy_with_logits(
        logits, targets, focal_weights, reduction="sum"
    )

    diou_losses = _DIOU_LOSS_WEIGHT * distance_box_iou_loss(cells.boxes_px, true_boxes_px)
    l1_losses = _L1_LOSS_WEIGHT * (box_outputs - cells.target_distances.asinh()).abs().mean(1)
    box_weights = weights * centerness
    box_loss = ((diou_losses + l1_losses) * box_weights).sum()
    return torch.stack([score_loss, box_loss]) / box_weights.sum().clamp(min=len(outputs))


def _compute_cell_weights(cells: MatchedCells, centerness_decay: float) -> tuple[Tensor, Tensor]:
    """Return each cell's centerness, which peaks at 1 in each defect, and its loss weight.

    The weights keep a long crack's many cells, or an image with much spatter, from dominating.
    """
    before, after = cells.target_distances[:, :2], cells.target_distances[:, 2:]
    squared_offsets = ((before - after) / (before + after + 1)).square().sum(1)
    centerness = (-centerness_decay * squared_offsets).exp()
    defect_ids = _get_defect_ids(cells)
    defect_count = cells.is_assigned.numel()
    sums = centerness.new_zeros(defect_count).index_add_(0, defect_ids, centerness)
    maxima = centerness.new_zeros(defect_count).scatter_reduce_(0, defect_ids, centerness, "amax")
    inverse_cell_counts = maxima[defect_ids] / sums[defect_ids].clamp(min=1e-6)
    crowding = cells.is_assigned.sum(1)[cells.image_indices].clamp(min=_CROWD_SIZE) / _CROWD_SIZE
    weights = inverse_cell_counts**_CELL_COUNT_EXPONENT * crowding**-_CROWD_EXPONENT
    return centerness / maxima[defect_ids].clamp(min=1e-6), weights


def _compute_occlusion_ramp(
    cells: MatchedCells, occlusion: Tensor, level_shape: tuple[int, ...]
) -> Tensor:
    """Return each cell's defect's occluded fraction divided by `_OCCLUSION_RAMP_END`, up to 1."""
    level_occlusion = functional.interpolate(occlusion, level_shape, mode="area")
    cell_occlusion = level_occlusion[cells.image_indices, 0, cells.rows, cells.columns]
    defect_ids = _get_defect_ids(cells)
    fractions = cell_occlusion.new_zeros(cells.is_assigned.numel()).scatter_reduce_(
        0, defect_ids, cell_occlusion, "mean", include_self=False
    )
    ramp: Tensor = (fractions[defect_ids] / _OCCLUSION_RAMP_END).clamp(max=1)
    return ramp


def _get_defect_ids(cells: MatchedCells) -> Tensor:
    """Return each cell's index into the flattened (B, defects) array."""
    return cells.image_indices * cells.is_assigned.shape[1] + cells.defect_indices


def _compute_paired_iou(first_px: Tensor, second_px: Tensor) -> Tensor:
    """Return the (N,) IoU of corresponding rows of two (N, 4) box tensors."""
    ious: Tensor = box_iou(first_px[:, None], second_px[:, None])
    return ious.flatten()
