"""The joint network: a one-dimensional U-Net that labels a profile and proposes its joints."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from weldsight.geometry.profile_labels import FEATURE_COUNT, OUTPUT_ROW_COUNT
from weldsight.networks.layers import ConvNormAct

_CHANNELS = (32, 48, 64, 64)  # At strides of 2 to 16 bins.
_INITIAL_LOGIT = -3.0  # Most outputs are rarely true.


def _build_convolution(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, dilation: int = 1
) -> ConvNormAct:
    return ConvNormAct(in_channels, out_channels, (1, kernel_size), (1, stride), (1, dilation))


class JointNetwork(nn.Module):
    """Maps (B, 1, FEATURE_COUNT, BIN_COUNT) features to (B, OUTPUT_ROW_COUNT, BIN_COUNT).

    No layer runs at full resolution, where it would take the most time.
    """

    def __init__(self) -> None:
        super().__init__()
        first, deepest, pairs = _CHANNELS[0], _CHANNELS[-1], list(pairwise(_CHANNELS))
        self.stem = nn.Sequential(
            _build_convolution(FEATURE_COUNT, first, 6, 2), _build_convolution(first, first)
        )
        self.encoder = nn.ModuleList(
            nn.Sequential(
                _build_convolution(fine, coarse, 4, 2), _build_convolution(coarse, coarse)
            )
            for fine, coarse in pairs
        )
        self.context = nn.ModuleList(
            _build_convolution(deepest, deepest, dilation=dilation) for dilation in (2, 5)
        )
        self.projections = nn.ModuleList(
            nn.Identity() if coarse == fine else nn.Conv2d(coarse, fine, 1)
            for fine, coarse in pairs
        )
        self.decoder = nn.ModuleList(_build_convolution(fine, fine) for fine, _ in pairs)
        self.head = nn.Conv2d(first, 2 * OUTPUT_ROW_COUNT, 1)
        self.head.bias = nn.Parameter(torch.full((2 * OUTPUT_ROW_COUNT,), _INITIAL_LOGIT))

    def forward(self, features: Tensor) -> Tensor:
        """Return the probabilities that `geometry.profile_labels` describes."""
        return self.compute_logits(features).sigmoid()

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return the output before its sigmoid."""
        channels = features.reshape(len(features), FEATURE_COUNT, 1, -1)
        levels = [self.stem(channels)]
        for stage in self.encoder:
            levels.append(stage(levels[-1]))
        merged = levels.pop()
        for convolution in self.context:
            merged = merged + convolution(merged)
        for level in reversed(range(len(levels))):
            upsampled = functional.interpolate(self.projections[level](merged), scale_factor=(1, 2))
            merged = self.decoder[level](upsampled + levels[level])
        pairs: Tensor = self.head(merged).reshape(len(features), OUTPUT_ROW_COUNT, 2, -1)
        return pairs.transpose(2, 3).flatten(2)
