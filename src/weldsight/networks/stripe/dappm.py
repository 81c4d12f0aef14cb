"""The Deep Aggregation Pyramid Pooling Module (Hong et al. 2021, arXiv:2101.06085)."""

import torch
from torch import Tensor, nn

from weldsight.networks.layers import ConvNormAct, resize_like


class DAPPM(nn.Module):
    """Context module that pools at strides 2, 4, 8 and globally, and fuses the scales in order."""

    def __init__(self, in_channels: int, branch_channels: int, out_channels: int) -> None:
        super().__init__()
        self.finest = ConvNormAct(in_channels, branch_channels, 1)
        pools = [nn.AvgPool2d(2 * stride + 1, stride, padding=stride) for stride in (2, 4, 8)]
        # No batch norm on pooled maps: at batch size 1 it would normalize a single value.
        self.scales = nn.ModuleList(
            nn.Sequential(pool, nn.Conv2d(in_channels, branch_channels, 1), nn.ReLU())
            for pool in (*pools, nn.AdaptiveAvgPool2d(1))
        )
        self.blends = nn.ModuleList(
            ConvNormAct(branch_channels, branch_channels) for _ in self.scales
        )
        self.compress = ConvNormAct(5 * branch_channels, out_channels, 1, relu=False)
        self.shortcut = ConvNormAct(in_channels, out_channels, 1, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W)."""
        branches = [self.finest(features)]
        for scale, blend in zip(self.scales, self.blends, strict=True):
            branches.append(blend(resize_like(scale(features), features) + branches[-1]))
        return torch.relu(self.compress(torch.cat(branches, dim=1)) + self.shortcut(features))
