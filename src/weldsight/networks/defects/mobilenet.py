"""A prunable MobileNetV4-small backbone (Qin et al. 2024, arXiv:2404.10518)."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

STAGE_CHANNELS = (32, 64, 96, 128)  # at strides 4, 8, 16 and 32
_TIMM_MODEL_NAME = "mobilenetv4_conv_small.e2400_r224_in1k"


class MobileNetBackbone(nn.Module):
    """The convolutional stages of MobileNetV4-small, with input normalization.

    `block_widths` is the expansion width of each inverted bottleneck; None means unpruned.
    """

    mean: Tensor  # (3, 1, 1) ImageNet mean, in 8-bit intensity
    gain: Tensor  # (3, 1, 1) reciprocal of the standard deviation

    def __init__(self, pretrained: bool, block_widths: Sequence[int] | None) -> None:
        super().__init__()
        model: Any = timm.create_model(_TIMM_MODEL_NAME, pretrained=pretrained)
        mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("gain", 1 / (255 * torch.tensor(std).view(3, 1, 1)))
        self.stem = nn.Sequential(model.conv_stem, model.bn1, model.blocks[0])
        self.stages = nn.ModuleList(model.blocks[1:4])
        if block_widths:
            for block, width in zip(self.get_prunable_blocks(), block_widths, strict=True):
                select_channels(block, torch.arange(width))

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the four stages' feature maps of (B, 3, H, W) RGB `images` in [0, 255]."""
        feature_maps = [self.stem((images - self.mean) * self.gain)]
        for stage in self.stages:
            feature_maps.append(stage(feature_maps[-1]))
        return feature_maps

    def get_prunable_blocks(self) -> list[Any]:
        """Return the inverted bottlenecks, whose expansion channels no other block depends on."""
        return [block for block in self.modules() if hasattr(block, "pw_exp")]


def select_channels(block: Any, indices: Tensor) -> None:
    """Remove all expansion channels of an inverted bottleneck except `indices`, in place."""
    channel_count = len(indices)
    for layer in (block.pw_exp, block.dw_mid):
        if isinstance(layer, nn.Identity):
            continue
        conv, norm = layer.conv, layer.bn
        for tensor in (conv.weight, norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data = tensor.data[indices]
        conv.out_channels = norm.num_features = channel_count
        if conv.groups > 1:
            conv.groups = conv.in_channels = channel_count
    projection = block.pw_proj.conv
    projection.weight.data = projection.weight.data[:, indices]
    projection.in_channels = channel_count
