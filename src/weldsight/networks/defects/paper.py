"""The `paper` defect detector: Faster R-CNN (Ren et al. 2015) with guided anchors."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.ops import clip_boxes_to_image, roi_align

from weldsight.networks.defects.branched_resnet import STAGE_CHANNELS, BranchedResNet
from weldsight.networks.defects.fpn import LEVEL_STRIDES_PX, DeepFusion, TopDownPathway
from weldsight.networks.defects.guided_anchors import AnchorMap, GuidedAnchors, penalize_non_peaks
from weldsight.networks.defects.occlusion_gate import OcclusionGate
from weldsight.networks.defects.outputs import AuxiliaryOutputs
from weldsight.networks.layers import ConvNormAct, UpsampleMerge
from weldsight.runtime.model_card import DetectorConfig

_PYRAMID_CHANNELS = 128
_MASK_CHANNELS = 32
_HEAD_CHANNELS = 256
_ANCHOR_COUNT = 512  # Anchors that the proposal head scores per image. Empirical.
_CANDIDATE_COUNT = 300  # Output boxes per image, which may contain well over 100 pores.
_INITIAL_MASK_LOGIT = -4.0  # Few cells are occluded or inside an outline. Empirical.
_BOX_CODER_WEIGHTS = (10.0, 10.0, 5.0, 5.0)  # The default of torchvision's RoI heads.


class DenseOutputs(NamedTuple):
    """The outputs of the convolutional part of the network, before any RoI pooling."""

    levels: list[Tensor]  # (B, C, H / stride, W / stride) for each of `LEVEL_STRIDES_PX`
    anchor_maps: list[AnchorMap]  # one per image
    auxiliary: AuxiliaryOutputs


class BoxHead(nn.Module):
    """RoI head that classifies and regresses boxes.

    It pools from every pyramid level (Liu et al. 2018, arXiv:1803.01534), because a level chosen
    by box area is too coarse to resolve a long, thin crack.
    """

    def __init__(self, pooled_size: int, logit_count: int) -> None:
        super().__init__()
        self.pooled_size = pooled_size
        self.box_coder = BoxCoder(_BOX_CODER_WEIGHTS)
        self.body = TwoMLPHead(_PYRAMID_CHANNELS * pooled_size**2, _HEAD_CHANNELS)
        self.scores = nn.Linear(_HEAD_CHANNELS, logit_count)
        self.corrections = nn.Linear(_HEAD_CHANNELS, 4)
        for parameter in self.corrections.parameters():
            nn.init.zeros_(parameter)

    def forward(
        self, levels: Sequence[Tensor], boxes_px: list[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return logits, box deltas and refined boxes, concatenated over the images.

        `boxes_px` has one (N, 4) tensor per image.
        """
        pooled = sum(
            roi_align(
                level.float(),
                boxes_px,
                self.pooled_size,
                spatial_scale=1 / stride_px,
                sampling_ratio=2,
                aligned=True,
            )
            for level, stride_px in zip(levels, LEVEL_STRIDES_PX, strict=True)
        )
        box_features = self.body(pooled / len(levels))
        deltas = self.corrections(box_features).float()
        refined_px = self.box_coder.decode_single(deltas, torch.cat(boxes_px))
        return self.scores(box_features).float(), deltas, refined_px


class PaperDetector(nn.Module):
    """Two-stage detector with a weighted feature pyramid and an occlusion gate."""

    feature_channels = _PYRAMID_CHANNELS
    class_head_names = ("classifier.scores",)  # The class logits are its last channels.

    def __init__(self, config: DetectorConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.backbone = BranchedResNet(pretrained)
        self.top = DeepFusion(_PYRAMID_CHANNELS)
        # The `hidden*` layers predict the occlusion mask.
        self.hidden_skip = ConvNormAct(STAGE_CHANNELS[1], _MASK_CHANNELS, 1)
        self.hidden_merge = UpsampleMerge(_PYRAMID_CHANNELS, _MASK_CHANNELS, _MASK_CHANNELS)
        self.hidden = _build_mask_head()
        self.gate = OcclusionGate(_PYRAMID_CHANNELS)
        self.top_down = TopDownPathway(_PYRAMID_CHANNELS, config.fusion)
        self.outline = nn.Sequential(
            ConvNormAct(_PYRAMID_CHANNELS, _MASK_CHANNELS), _build_mask_head()
        )
        self.anchors = GuidedAnchors(_PYRAMID_CHANNELS, config.shapes_px)
        # A 3 x 3 RoIAlign adapts the features to the anchor shape. It replaces the deformable
        # convolution of guided anchoring, which ONNX opset 18 lacks.
        self.proposer = BoxHead(pooled_size=3, logit_count=1)
        # Logit 0 is the background.
        self.classifier = BoxHead(pooled_size=7, logit_count=1 + config.class_count)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return candidates, occlusion logits and outline logits for one image.

        `images` is (1, 3, H, W) RGB in [0, 255]. Candidates are (1, 300, 4 + classes): a box in
        pixels, then the class probabilities. No score threshold or NMS is applied, so the output
        shapes do not depend on the image content.
        """
        levels, (anchor_map,), auxiliary = self.compute_dense_outputs(images)
        cell_indices = anchor_map.select_top_cells(_ANCHOR_COUNT)
        is_peak = anchor_map.compute_peak_mask()[cell_indices]
        anchors_px = anchor_map.decode_anchors_px(cell_indices)
        objectness, _, proposals_px = self.proposer(levels, [anchors_px])
        top_indices = penalize_non_peaks(objectness[:, 0], is_peak).topk(_CANDIDATE_COUNT).indices
        logits, _, boxes_px = self.classifier(levels, [proposals_px[top_indices]])
        boxes_px = clip_boxes_to_image(boxes_px, images.shape[2:])
        # Non-peak anchors only pad the count, and would duplicate the detection at their peak.
        probabilities = logits.softmax(1)[:, 1:] * is_peak[top_indices, None].float()
        candidates = torch.cat([boxes_px, probabilities], 1)[None]
        return candidates, auxiliary.occlusion_logits, auxiliary.outline_logits

    def compute_dense_outputs(self, images: Tensor) -> DenseOutputs:
        """Run the backbone, the pyramid, the anchor generator and the mask heads on a batch."""
        conv2, conv3, conv4, conv5 = self.backbone(images)
        features = self.top(conv4, conv5)
        occlusion_logits = self.hidden(self.hidden_merge(features, self.hidden_skip(conv3)))
        occlusion = occlusion_logits.detach().sigmoid()
        gated = self.gate(features, functional.avg_pool2d(occlusion, 2))
        levels = self.top_down(conv2, conv3, gated, occlusion)
        anchor_maps = self.anchors(levels)
        auxiliary = AuxiliaryOutputs(features, occlusion_logits, self.outline(levels[0]))
        return DenseOutputs(levels, anchor_maps, auxiliary)

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the (B, `feature_channels`, H / 16, W / 16) input of the occlusion gate."""
        features: Tensor = self.top(*self.backbone(images)[2:])
        return features

    def fold_branches(self) -> PaperDetector:
        """Return a copy whose backbone branches are folded into plain 3 x 3 kernels."""
        network = copy.deepcopy(self)
        network.backbone.fold_branches_in_place()
        return network


def _build_mask_head() -> nn.Conv2d:
    head = nn.Conv2d(_MASK_CHANNELS, 1, 1)
    head.bias = nn.Parameter(torch.tensor([_INITIAL_MASK_LOGIT]))
    return head
