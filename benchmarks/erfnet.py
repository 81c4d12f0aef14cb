"""ERFNet (Romera et al. 2018) with random weights, the baseline of the speed benchmarks."""

import torch
from torch import Tensor, nn


class DownsamplerBlock(nn.Module):
    """Stride-2 convolution concatenated with max pooling."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels - in_channels, 3, stride=2, padding=1)
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H / 2, W / 2)."""
        pooled = nn.functional.max_pool2d(features, 2)
        return self.norm(torch.cat([self.conv(features), pooled], dim=1)).relu()


class NonBottleneck1D(nn.Module):
    """Residual block of two 3 x 3 convolutions, each factorized into 3 x 1 and 1 x 3."""

    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        layers = []
        for rate in (1, dilation):
            layers += [
                nn.Conv2d(channels, channels, (3, 1), padding=(rate, 0), dilation=(rate, 1)),
                nn.ReLU(),
                nn.Conv2d(channels, channels, (1, 3), padding=(0, rate), dilation=(1, rate)),
                nn.BatchNorm2d(channels),
                nn.ReLU(),
            ]
        self.body = nn.Sequential(*layers[:-1])

    def forward(self, features: Tensor) -> Tensor:
        """Apply the block to (B, C, H, W) `features`, preserving their shape."""
        return (features + self.body(features)).relu()


def build_erfnet() -> nn.Module:
    """Build ERFNet for one input channel and two classes, with 2.06 M parameters."""
    layers = [
        DownsamplerBlock(1, 16),
        DownsamplerBlock(16, 64),
        *(NonBottleneck1D(64) for _ in range(5)),
        DownsamplerBlock(64, 128),
        *(NonBottleneck1D(128, dilation) for dilation in (2, 4, 8, 16) * 2),
    ]
    for in_channels, out_channels in ((128, 64), (64, 16)):
        layers += [
            nn.ConvTranspose2d(in_channels, out_channels, 3, stride=2, padding=1, output_padding=1),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
            NonBottleneck1D(out_channels),
            NonBottleneck1D(out_channels),
        ]
    return nn.Sequential(*layers, nn.ConvTranspose2d(16, 2, 2, stride=2)).eval()
