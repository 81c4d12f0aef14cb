"""DySample upsampling (Liu et al. 2023, arXiv:2308.15085), conditioned on vacuity."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_OFFSET_SCALE_PX = 0.25  # Input pixels per unit of predicted offset. Empirical.


class DySample(nn.Module):
    """Upsampling by 2 at learned sampling positions, initialized to bilinear interpolation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(channels + 1, 2 * 4, 1)  # (x, y) for each of 2 x 2 output pixels
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, vacuity: Tensor) -> Tensor:
        """Upsample (B, C, H, W) `features` to (B, C, 2H, 2W), given (B, 1, H, W) `vacuity`."""
        inputs = torch.cat([features, vacuity.to(features.dtype)], dim=1)
        # Positions need float32: half precision cannot resolve adjacent pixels.
        offsets_px = functional.pixel_shuffle(self.offsets(inputs), 2).float() * _OFFSET_SCALE_PX
        height, width = offsets_px.shape[2:]
        x, y = (
            (2 * torch.arange(size, device=features.device) + 1) / size - 1
            for size in (width, height)
        )
        grid = torch.stack(
            [x + offsets_px[:, 0] * (4 / width), y[:, None] + offsets_px[:, 1] * (4 / height)],
            dim=3,
        )
        sampled = functional.grid_sample(
            features.float(), grid, padding_mode="border", align_corners=False
        )
        return sampled.to(features.dtype, memory_format=torch.channels_last)
