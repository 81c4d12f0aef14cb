"""A feature pyramid network (Lin et al. 2017, arXiv:1612.03144) with weighted fusion."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from weldsight.networks.defects.branched_resnet import STAGE_CHANNELS
from weldsight.networks.layers import ConvNormAct

LEVEL_STRIDES_PX = (4, 8, 16)
_INITIAL_SHALLOW_WEIGHT = 1.3  # Relative to the deep features: the paper's +30% on edge features.


def upsample_bilinear(maps: Tensor, factor: int) -> Tensor:
    """Upsample (B, C, H, W) `maps` by an integer `factor`."""
    upsampled: Tensor = functional.interpolate(maps, scale_factor=factor, mode="bilinear")
    return upsampled


class WeightedSum(nn.Module):
    """Learned convex combination of two feature maps (Tan et al. 2020, arXiv:1911.09070).

    `initial_ratio` is the weight of the first map divided by the weight of the second.
    """

    def __init__(self, initial_ratio: float = 1.0) -> None:
        super().__init__()
        self.log_ratio = nn.Parameter(torch.tensor([math.log(initial_ratio)]))

    def forward(self, first: Tensor, second: Tensor, first_mask: Tensor | float = 1.0) -> Tensor:
        """Combine the maps. Where `first_mask` is 0, the result equals `second`."""
        return second + self.log_ratio.sigmoid() * first_mask * (first - second)


class ShallowFusion(nn.Module):
    """Lateral connection whose shallow features are gated by cross-layer attention."""

    def __init__(self, shallow_channels: int, channels: int) -> None:
        super().__init__()
        self.lateral = ConvNormAct(shallow_channels, channels, 1, relu=False)
        self.attention = nn.Sequential(
            ConvNormAct(2 * channels, channels // 4, 1),
            attention_head := nn.Conv2d(channels // 4, channels, 3, padding=1, bias=False),
        )
        nn.init.zeros_(attention_head.weight)  # The initial attention is 2 * sigmoid(0) = 1.
        self.sum = WeightedSum(_INITIAL_SHALLOW_WEIGHT)

    def forward(self, shallow: Tensor, deep: Tensor, occlusion: Tensor) -> Tensor:
        """Fuse maps of equal size. Occluded shallow features show the occluder, and are masked."""
        shallow = self.lateral(shallow)
        attention = 2 * self.attention(torch.cat([shallow, deep], 1)).sigmoid()
        fused: Tensor = self.sum(attention * shallow, deep, first_mask=1 - occlusion)
        return fused


class DeepFusion(nn.Module):
    """The top pyramid level: a weighted sum of conv4 and conv5, both at stride 16."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv4 = ConvNormAct(STAGE_CHANNELS[2], channels, 1, relu=False)
        self.conv5 = ConvNormAct(STAGE_CHANNELS[3], channels, 1, relu=False)
        self.sum = WeightedSum()
        self.blend = ConvNormAct(channels, channels)

    def forward(self, conv4: Tensor, conv5: Tensor) -> Tensor:
        """Return the (B, channels, H / 16, W / 16) top level."""
        top: Tensor = self.blend(self.sum(self.conv4(conv4), self.conv5(conv5)))
        return top


class TopDownPathway(nn.Module):
    """The pyramid levels at strides 8 and 4. `fusion=False` omits the lateral connections."""

    def __init__(self, channels: int, fusion: bool) -> None:
        super().__init__()
        lateral_channels = STAGE_CHANNELS[:2] if fusion else ()
        self.fusions = nn.ModuleList(
            ShallowFusion(shallow_channels, channels) for shallow_channels in lateral_channels
        )
        self.blends = nn.ModuleList(ConvNormAct(channels, channels) for _ in range(2))

    def forward(self, conv2: Tensor, conv3: Tensor, top: Tensor, occlusion: Tensor) -> list[Tensor]:
        """Return the levels at `LEVEL_STRIDES_PX`, given (B, 1, H / 8, W / 8) `occlusion`."""
        laterals = ((1, conv3, occlusion), (0, conv2, upsample_bilinear(occlusion, 2)))
        levels = [top]
        for index, shallow, level_occlusion in laterals:
            level = upsample_bilinear(levels[0], 2)
            if self.fusions:
                level = self.fusions[index](shallow, level, level_occlusion)
            levels.insert(0, self.blends[index](level))
        return levels
