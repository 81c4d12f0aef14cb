"""The `fast` defect detector: a one-stage, two-level network on MobileNetV4.

It is the student network of the defect paper's roadmap, and keeps the paper's feature fusion,
shape priors and occlusion gate.
"""

import math
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from weldsight.networks.defects.mobilenet import STAGE_CHANNELS, MobileNetBackbone
from weldsight.networks.defects.occlusion_gate import OcclusionGate
from weldsight.networks.defects.outputs import AuxiliaryOutputs
from weldsight.networks.layers import ConvNormAct, UpsampleMerge
from weldsight.runtime.model_card import DETECTOR_STRIDES_PX, DetectorConfig

_STRIDE16_CHANNELS = 64
_STRIDE8_CHANNELS = 48
_STRIDE4_CHANNELS = 24
_MASK_CHANNELS = 16
_INITIAL_SHALLOW_WEIGHT = 1.3  # Relative to the deep features: the paper's +30%.
_CURVATURE_WEIGHT_SHIFT = 0.13  # 1.13 / 0.87 = 1.3: another +30% at full curvature.
_INITIAL_CLASS_LOGIT = -5.0  # Few cells contain a defect. Empirical.
_INITIAL_MASK_LOGIT = -3.0  # Few cells are occluded or inside an outline. Empirical.


class GuidedHead(nn.Conv2d):
    """Detection head that predicts four box edges and one logit per class for each cell.

    An edge lies `stride_px * sinh(output)` from the cell center. The biases are initialized to
    `prior_size_px`, the typical (width, height) of the level's defects.
    """

    def __init__(
        self, in_channels: int, class_count: int, prior_size_px: Tensor, stride_px: int
    ) -> None:
        super().__init__(in_channels, 4 + class_count, 1)
        nn.init.normal_(self.weight, std=0.01)
        edge_biases = (prior_size_px / (2 * stride_px)).asinh().repeat(2)
        class_biases = torch.full((class_count,), _INITIAL_CLASS_LOGIT)
        self.bias = nn.Parameter(torch.cat([edge_biases, class_biases]))


class WeightedFusion(nn.Module):
    """Learned weighted sum of upsampled deep features and shallow features.

    With `shallow_channels=0`, the shallow features are ignored.
    """

    def __init__(self, deep_channels: int, shallow_channels: int, out_channels: int) -> None:
        super().__init__()
        self.narrow = ConvNormAct(deep_channels, out_channels, 1, relu=False)
        self.lateral = (
            ConvNormAct(shallow_channels, out_channels, 1, relu=False) if shallow_channels else None
        )
        self.log_ratio = nn.Parameter(torch.tensor([-math.log(_INITIAL_SHALLOW_WEIGHT)]))
        self.blend = ConvNormAct(out_channels, out_channels)

    def forward(self, deep: Tensor, shallow: Tensor, curvature: Tensor | None) -> Tensor:
        """Fuse `deep` into `shallow`, which has twice its size and gains weight by `curvature`."""
        # The batch norm in `blend` removes the overall scale, so only the weight ratio is learned.
        fused = functional.interpolate(self.narrow(deep) * self.log_ratio.exp(), scale_factor=2)
        if self.lateral and curvature is not None:
            shift = _CURVATURE_WEIGHT_SHIFT * functional.interpolate(curvature, shallow.shape[2:])
            fused = (1 - shift) * fused + (1 + shift) * self.lateral(shallow)
        elif self.lateral:
            fused = fused + self.lateral(shallow)
        output: Tensor = self.blend(functional.relu(fused, inplace=True))
        return output


class FastDetector(nn.Module):
    """Anchor-free detector with heads at strides 4 and 16, and occlusion and outline masks."""

    feature_channels = _STRIDE16_CHANNELS
    class_head_names = ("fine_head", "coarse_head")  # The class logits are their last channels.

    def __init__(self, config: DetectorConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.backbone = MobileNetBackbone(pretrained, config.block_widths)
        self.lateral = ConvNormAct(STAGE_CHANNELS[2], _STRIDE16_CHANNELS, 1, relu=False)
        self.top = UpsampleMerge(STAGE_CHANNELS[3], _STRIDE16_CHANNELS, _STRIDE16_CHANNELS)
        # The `hidden_*` layers predict the occlusion mask.
        self.hidden_lateral = ConvNormAct(STAGE_CHANNELS[1], _MASK_CHANNELS, 1, relu=False)
        self.hidden_merge = UpsampleMerge(_STRIDE16_CHANNELS, _MASK_CHANNELS, _MASK_CHANNELS)
        self.hidden_head = nn.Conv2d(_MASK_CHANNELS, 1, 1)
        self.gate = OcclusionGate(_STRIDE16_CHANNELS)
        self.context = nn.ModuleList(
            ConvNormAct(_STRIDE16_CHANNELS, _STRIDE16_CHANNELS, dilation=(rate, rate))
            for rate in (1, 3, 5)
        )
        conv2_channels, conv3_channels = STAGE_CHANNELS[:2] if config.fusion else (0, 0)
        self.middle = WeightedFusion(_STRIDE16_CHANNELS, conv3_channels, _STRIDE8_CHANNELS)
        self.fine = WeightedFusion(_STRIDE8_CHANNELS, conv2_channels, _STRIDE4_CHANNELS)
        self.outline_head = nn.Conv2d(_STRIDE4_CHANNELS, 1, 1)
        # Each head starts from the geometric mean of its half of the sorted shape priors.
        log_priors_by_level = torch.tensor(config.shapes_px).log().chunk(2)
        level_channels = (_STRIDE4_CHANNELS, _STRIDE16_CHANNELS)
        self.fine_head, self.coarse_head = (
            GuidedHead(channels, config.class_count, log_priors.mean(0).exp(), stride_px)
            for channels, log_priors, stride_px in zip(
                level_channels, log_priors_by_level, DETECTOR_STRIDES_PX, strict=True
            )
        )
        for head in (self.hidden_head, self.outline_head):
            head.bias = nn.Parameter(torch.full((head.out_channels,), _INITIAL_MASK_LOGIT))

    def forward(self, images: Tensor, curvature: Tensor | None = None) -> tuple[Tensor, ...]:
        """Return the fine and coarse head outputs, then the occlusion and outline logits.

        `images` is (B, 3, H, W) RGB in [0, 255]. `curvature` is (B, 1, h, w), from 0 (flat) to 1,
        and raises the weight of the shallow features; None means flat.
        """
        levels, auxiliary = self.compute_dense_outputs(images, curvature)
        return *levels, auxiliary.occlusion_logits, auxiliary.outline_logits

    def compute_dense_outputs(
        self, images: Tensor, curvature: Tensor | None = None
    ) -> tuple[tuple[Tensor, Tensor], AuxiliaryOutputs]:
        """Return each level's (B, 4 + classes, h, w) head output, and the auxiliary outputs."""
        conv2, conv3, conv4, conv5 = self.backbone(images)
        features = self.top(conv5, self.lateral(conv4))
        occlusion_logits = self.hidden_head(self.hidden_merge(features, self.hidden_lateral(conv3)))
        coarse = self.gate(features, functional.avg_pool2d(occlusion_logits.detach().sigmoid(), 2))
        for dilated_conv in self.context:
            coarse = coarse + dilated_conv(coarse)
        fine = self.fine(self.middle(coarse, conv3, curvature), conv2, curvature)
        auxiliary = AuxiliaryOutputs(features, occlusion_logits, self.outline_head(fine))
        return (self.fine_head(fine), self.coarse_head(coarse)), auxiliary

    def extract_features(self, images: Tensor) -> Tensor:
        """Return the (B, `feature_channels`, H / 16, W / 16) input of the occlusion gate."""
        _, auxiliary = self.compute_dense_outputs(images)
        return auxiliary.features

    def fold_branches(self) -> Self:
        """Return `self`: unlike `PaperDetector`, this network has no branched convolutions."""
        return self
