"""SimECA: the product of ECA (Wang et al. 2020, arXiv:1910.03151) and SimAM (Yang et al. 2021)."""

import math

from torch import Tensor, nn

_SIMAM_LAMBDA = 1e-4  # Regularizer of the channel variance in SimAM's energy function.


def compute_simam_weights(features: Tensor) -> Tensor:
    """Return (B, C, H, W) weights that grow with each value's deviation from its channel mean."""
    squared_deviation = (features - features.mean((2, 3), keepdim=True)).square()
    variance = squared_deviation.mean((2, 3), keepdim=True)
    return (squared_deviation * (0.25 / (variance + _SIMAM_LAMBDA)) + 0.5).sigmoid()


class SimECA(nn.Module):
    """Channel attention (ECA) combined with parameter-free spatial attention (SimAM)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel_size = int((math.log2(channels) + 1) / 2) | 1  # ECA's adaptive size, made odd
        self.across_channels = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """Reweight (B, C, H, W) `features`."""
        channel_weights: Tensor = self.across_channels(features.mean((2, 3))[:, None]).sigmoid()
        return features * channel_weights[:, 0, :, None, None] * compute_simam_weights(features)
