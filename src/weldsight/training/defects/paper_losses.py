"""The detection losses of the `paper` detector. Equation numbers refer to the defect paper."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, Matcher
from torchvision.ops import box_iou, clip_boxes_to_image, remove_small_boxes

from weldsight.defects.occlusion.levels import OcclusionLevel, classify_occlusion
from weldsight.networks.defects.guided_anchors import CELL_SIZE_PX, AnchorMap
from weldsight.networks.defects.outputs import AuxiliaryOutputs
from weldsight.networks.defects.paper import BoxHead, PaperDetector
from weldsight.training.defects.batch import DetectionBatch
from weldsight.training.defects.repulsion import compute_box_repulsion, compute_truth_repulsion

REPULSION_WEIGHT = 0.5  # Eq. 8.
# Eq. 1, r^LE / (r + r^2 + r^3) at r = 2. Eq. 7 sets the factor of a fully visible defect to 0.
_OCCLUSION_LEVEL_FACTORS: dict[OcclusionLevel, float] = {
    "none": 0,
    "light": 8 / 14,
    "medium": 4 / 14,
    "heavy": 2 / 14,
}
_EXTRA_PEAK_COUNT = 96  # Heatmap peaks per image, in addition to one per defect. Empirical.
_MIN_BOX_SIDE_PX = 0.5  # Smaller ground-truth boxes are ignored. Empirical.
_SIGMAS_PER_BOX_SIDE = 6  # The heatmap's Gaussian spans 3 sigma to each box edge.
_JITTER_STD_FRACTION = 0.12  # Edge noise of a jittered box, relative to its side. Empirical.
# Low IoU thresholds: anchors are centered on cells, so even a good one overlaps a thin box little.
_ANCHOR_MATCHER = Matcher(high_threshold=0.35, low_threshold=0.2, allow_low_quality_matches=True)
_PROPOSAL_MATCHER = Matcher(high_threshold=0.5, low_threshold=0.5)
_SAMPLER = BalancedPositiveNegativeSampler(batch_size_per_image=64, positive_fraction=0.5)


class _GroundTruth(NamedTuple):
    """The N defects of one image."""

    boxes_px: Tensor  # (N, 4)
    class_ids: Tensor  # (N,)
    weights: Tensor  # (N,) 1 + the occlusion coefficient

    @property
    def centers_px(self) -> Tensor:
        return (self.boxes_px[:, :2] + self.boxes_px[:, 2:]) / 2

    @property
    def sizes_px(self) -> Tensor:
        return self.boxes_px[:, 2:] - self.boxes_px[:, :2]


class _SampledBoxes(NamedTuple):
    """The S training boxes of one image: P positives, followed by the negatives."""

    boxes_px: Tensor  # (S, 4)
    matched_indices: Tensor  # (P,) index of each positive's ground-truth box

    @property
    def positives_px(self) -> Tensor:
        return self.boxes_px[: len(self.matched_indices)]

    def gather_targets(self, values: Tensor, negative_value: float) -> Tensor:
        """Return (S,) targets: the matched entry of (N,) `values`, or `negative_value`."""
        negative_count = len(self.boxes_px) - len(self.matched_indices)
        negatives = values.new_full((negative_count,), negative_value)
        return torch.cat([values[self.matched_indices], negatives])


def compute_paper_losses(
    network: PaperDetector, batch: DetectionBatch
) -> tuple[dict[str, Tensor], AuxiliaryOutputs]:
    """Run `network` on `batch`, and return its weighted losses and its auxiliary outputs."""
    levels, anchor_maps, auxiliary = network.compute_dense_outputs(batch.images)
    truths = [_extract_ground_truth(batch, index) for index in range(len(batch.images))]
    anchors_px = [
        _select_training_anchors(anchor_map, truth)
        for anchor_map, truth in zip(anchor_maps, truths, strict=True)
    ]
    rpn_losses, proposals_px = _compute_rpn_losses(network.proposer, levels, anchors_px, truths)
    roi_losses = _compute_roi_losses(network.classifier, levels, proposals_px, truths)
    return _compute_anchor_losses(anchor_maps, truths) | rpn_losses | roi_losses, auxiliary


def compute_occlusion_coefficients(boxes_px: Tensor, occlusion: Tensor) -> Tensor:
    """Return the (N,) occlusion coefficients of one image's (N, 4) boxes (Eq. 1 to 4).

    `occlusion` is the (H, W) occluded fraction of each pixel.
    """
    with torch.autocast(occlusion.device.type, enabled=False):  # bf16 cannot hold pixel counts.
        row_masks = _rasterize_intervals(boxes_px[:, 1::2], occlusion.shape[0])  # (N, H)
        column_masks = _rasterize_intervals(boxes_px[:, ::2], occlusion.shape[1])  # (N, W)
        box_counts = row_masks.T @ column_masks  # (H, W)
        occlusion_or_overlap = torch.where(box_counts > 1, 1, occlusion)
        occluded_areas = (row_masks @ occlusion * column_masks).sum(1)
        obstructed_areas = (row_masks @ occlusion_or_overlap * column_masks).sum(1)
    occluded_fractions = occluded_areas / (row_masks.sum(1) * column_masks.sum(1))
    occlusion_levels = classify_occlusion(occluded_fractions.cpu().numpy())
    factors = boxes_px.new_tensor([_OCCLUSION_LEVEL_FACTORS[level] for level in occlusion_levels])
    return factors * obstructed_areas / box_counts.count_nonzero()


def compute_confidence_loss(confidences: Tensor, is_positive: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted squared error of the confidences (Eq. 6).

    The paper has the occlusion coefficient inside the square, which would train fully visible
    defects toward zero confidence. Here it is part of `weights`.
    """
    return (weights * (confidences - is_positive.float()).square()).mean()


def _rasterize_intervals(intervals_px: Tensor, pixel_count: int) -> Tensor:
    """Return (N, pixel_count) float masks of the pixels that (N, 2) intervals overlap."""
    pixel_starts = torch.arange(pixel_count, device=intervals_px.device)
    return ((pixel_starts + 1 > intervals_px[:, :1]) & (pixel_starts < intervals_px[:, 1:])).float()


def _extract_ground_truth(batch: DetectionBatch, index: int) -> _GroundTruth:
    image_shape = batch.images.shape[2:]
    is_defect = batch.class_ids[index] >= 0
    boxes_px = clip_boxes_to_image(batch.boxes_px[index, is_defect].float(), image_shape)
    kept_indices = remove_small_boxes(boxes_px, _MIN_BOX_SIDE_PX)
    boxes_px = boxes_px[kept_indices]
    class_ids = batch.class_ids[index, is_defect][kept_indices].long()
    occlusion = functional.interpolate(batch.occlusion[index, None].float(), image_shape)[0, 0]
    weights = 1 + compute_occlusion_coefficients(boxes_px, occlusion)
    return _GroundTruth(boxes_px, class_ids, weights)


def _compute_anchor_losses(
    anchor_maps: Sequence[AnchorMap], truths: Sequence[_GroundTruth]
) -> dict[str, Tensor]:
    """Return the heatmap focal loss (Zhou et al. 2019, arXiv:1904.07850) and the size loss."""
    center_losses, size_losses = [], []
    for anchor_map, truth in zip(anchor_maps, truths, strict=True):
        gaussians = _render_gaussians(anchor_map, truth)  # (N, h * w)
        heatmap = functional.pad(gaussians, (0, 0, 0, 1)).amax(0)  # The zero row handles N = 0.
        logits = anchor_map.center_logits.flatten()
        positive = (-logits).sigmoid().square() * functional.softplus(-logits)
        negative = logits.sigmoid().square() * functional.softplus(logits) * (1 - heatmap) ** 4
        center_losses.append(torch.where(heatmap == 1, positive, negative).sum())
        # A predicted peak may be any cell near the center, so all of them regress the size.
        weights = gaussians.square() * (gaussians == heatmap)
        # (N, 2, h * w)
        errors = anchor_map.log_sizes_px.flatten(1) - truth.sizes_px.log()[..., None]
        size_losses.append((errors.abs().mean(1) * weights).sum(1) / weights.sum(1))
    defect_count = max(sum(len(truth.class_ids) for truth in truths), 1)
    return {
        "center": torch.stack(center_losses).sum() / defect_count,
        "size": _compute_mean(size_losses),
    }


def _render_gaussians(anchor_map: AnchorMap, truth: _GroundTruth) -> Tensor:
    """Return an (N, h * w) Gaussian per box, which is exactly 1 in the cell of the box center."""
    cell_centers_px = anchor_map.compute_cell_centers_px()
    peaks_px = cell_centers_px[anchor_map.locate_cells(truth.centers_px), None]
    offsets_px = cell_centers_px - peaks_px  # (N, h * w, 2)
    sigmas_px = (truth.sizes_px / _SIGMAS_PER_BOX_SIDE).clamp(min=CELL_SIZE_PX / 2)
    return (-0.5 * (offsets_px / sigmas_px[:, None]).square().sum(2)).exp()


def _select_training_anchors(anchor_map: AnchorMap, truth: _GroundTruth) -> Tensor:
    """Return the anchors at the heatmap peaks, and at the true centers that it may still miss."""
    peak_cells = anchor_map.select_top_cells(len(truth.class_ids) + _EXTRA_PEAK_COUNT)
    center_cells = anchor_map.locate_cells(truth.centers_px)
    return anchor_map.decode_anchors_px(torch.cat([peak_cells, center_cells]))


def _compute_rpn_losses(
    head: BoxHead,
    levels: Sequence[Tensor],
    anchors_px: list[Tensor],
    truths: Sequence[_GroundTruth],
) -> tuple[dict[str, Tensor], list[Tensor]]:
    """Return the losses of the proposal head, and the proposals of each image."""
    samples = [
        _sample_boxes(boxes_px, truth, _ANCHOR_MATCHER)
        for boxes_px, truth in zip(anchors_px, truths, strict=True)
    ]
    logits, deltas, proposals_px = head(levels, [sample.boxes_px for sample in samples])
    is_positive = _gather_labels(samples, truths) > 0
    objectness_loss = functional.binary_cross_entropy_with_logits(logits[:, 0], is_positive.float())
    regression_losses = _compute_regression_losses(head, deltas[is_positive], samples, truths)
    losses = {"objectness": objectness_loss, "proposal": _compute_mean([regression_losses]) / 4}
    return losses, list(proposals_px.detach().split([len(sample.boxes_px) for sample in samples]))


def _compute_roi_losses(
    head: BoxHead,
    levels: Sequence[Tensor],
    proposals_px: list[Tensor],
    truths: Sequence[_GroundTruth],
) -> dict[str, Tensor]:
    """Return the classification, confidence, attraction and repulsion losses of the final head."""
    samples = []
    for boxes_px, truth in zip(proposals_px, truths, strict=True):
        # Early in training, the ground-truth boxes and jittered copies supply the positives.
        candidates_px = torch.cat([boxes_px, truth.boxes_px, _jitter_boxes(truth)])
        samples.append(_sample_boxes(candidates_px, truth, _PROPOSAL_MATCHER))
    pairs = list(zip(samples, truths, strict=True))
    logits, deltas, refined_px = head(levels, [sample.boxes_px for sample in samples])
    labels = _gather_labels(samples, truths)
    is_positive = labels > 0
    weights = torch.cat([sample.gather_targets(truth.weights, 1) for sample, truth in pairs])
    regression_losses = _compute_regression_losses(head, deltas[is_positive], samples, truths)
    attraction_losses = weights[is_positive] * regression_losses
    positive_counts = [len(sample.matched_indices) for sample in samples]
    predictions_px = refined_px[is_positive].split(positive_counts)
    truth_repulsions, box_repulsions = [], []
    for predicted_px, (sample, truth) in zip(predictions_px, pairs, strict=True):
        truth_repulsions.append(
            compute_truth_repulsion(
                predicted_px, sample.positives_px, truth.boxes_px, sample.matched_indices
            )
        )
        box_repulsions.append(compute_box_repulsion(predicted_px, sample.matched_indices))
    return {
        "class": functional.cross_entropy(logits, labels),
        "confidence": compute_confidence_loss(1 - logits.softmax(1)[:, 0], is_positive, weights),
        "attraction": _compute_mean([attraction_losses]),
        "truth_repulsion": REPULSION_WEIGHT * _compute_mean(truth_repulsions),
        "box_repulsion": REPULSION_WEIGHT * _compute_mean(box_repulsions),
    }


def _jitter_boxes(truth: _GroundTruth) -> Tensor:
    noise = torch.randn_like(truth.boxes_px).clamp(-3, 3)  # Opposite edges must not cross.
    return truth.boxes_px + _JITTER_STD_FRACTION * noise * truth.sizes_px.repeat(1, 2)


def _sample_boxes(boxes_px: Tensor, truth: _GroundTruth, matcher: Matcher) -> _SampledBoxes:
    """Match `boxes_px` to the ground truth, and sample a balanced subset."""
    if len(truth.boxes_px):
        matches = matcher(box_iou(truth.boxes_px, boxes_px))
    else:
        matches = truth.class_ids.new_full((len(boxes_px),), Matcher.BELOW_LOW_THRESHOLD)
    # Adding 1 gives the sampler's labels: above 0 is positive, 0 is negative, -1 is ignored.
    (positive_mask,), (negative_mask,) = _SAMPLER([matches + 1])
    is_positive, is_negative = positive_mask.bool(), negative_mask.bool()
    sampled_px = torch.cat([boxes_px[is_positive], boxes_px[is_negative]])
    return _SampledBoxes(sampled_px, matches[is_positive])


def _gather_labels(samples: Sequence[_SampledBoxes], truths: Sequence[_GroundTruth]) -> Tensor:
    """Return the labels of all sampled boxes: 0 for background, otherwise 1 + the class index."""
    pairs = zip(samples, truths, strict=True)
    return torch.cat([sample.gather_targets(1 + truth.class_ids, 0) for sample, truth in pairs])


def _compute_regression_losses(
    head: BoxHead, deltas: Tensor, samples: Sequence[_SampledBoxes], truths: Sequence[_GroundTruth]
) -> Tensor:
    """Return the (P,) Smooth L1 losses (Eq. 12) of the positives' (P, 4) box `deltas`."""
    matched_boxes_px = [
        truth.boxes_px[sample.matched_indices]
        for sample, truth in zip(samples, truths, strict=True)
    ]
    targets = head.box_coder.encode(matched_boxes_px, [sample.positives_px for sample in samples])
    return functional.smooth_l1_loss(deltas, torch.cat(targets), reduction="none").sum(1)


def _compute_mean(tensors: Iterable[Tensor]) -> Tensor:
    """Return the mean over all elements of the 1D `tensors`, or 0 if there are none."""
    values = torch.cat(list(tensors))
    return values.sum() / max(len(values), 1)
