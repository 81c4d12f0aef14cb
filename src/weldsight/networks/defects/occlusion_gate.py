"""The occlusion gate, which inpaints occluded features from a single frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from weldsight.networks.layers import ConvNormAct

_WINDOW_SIZE_CELLS = 5  # Side of the box filter that extrapolates visible features. Empirical.


class OcclusionGate(nn.Module):
    """Feature inpainting: extrapolation near visible cells, and a learned generator elsewhere."""

    window: Tensor  # (C, 1, k, k) depthwise box filter

    def __init__(self, channels: int, generator_channels: int = 24) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(channels, generator_channels, 1)
        self.cue = nn.Conv2d(1, generator_channels, 1, bias=False)
        self.generator = nn.Sequential(
            nn.ReLU(),
            ConvNormAct(generator_channels, generator_channels, dilation=(2, 2)),
            ConvNormAct(generator_channels, generator_channels, dilation=(4, 4)),
            nn.Conv2d(generator_channels, channels, 1),
        )
        kernel_shape = (channels, 1, _WINDOW_SIZE_CELLS, _WINDOW_SIZE_CELLS)
        self.register_buffer("window", torch.full(kernel_shape, _WINDOW_SIZE_CELLS**-2))

    def forward(self, features: Tensor, occlusion: Tensor) -> Tensor:
        """Inpaint (B, C, h, w) `features`, given each cell's (B, 1, h, w) occluded fraction."""
        visible = features * (1 - occlusion)
        support = self._apply_box_filter(1 - occlusion)
        # The local mean is this sum divided by `support`, and its blend weight is `support`.
        extrapolated = self._apply_box_filter(visible)
        generated: Tensor = self.generator(self.narrow(visible) + self.cue(occlusion))
        return visible + occlusion * (extrapolated + (1 - support) * generated)

    def _apply_box_filter(self, maps: Tensor) -> Tensor:
        channels = maps.shape[1]
        return functional.conv2d(
            maps, self.window[:channels], padding=_WINDOW_SIZE_CELLS // 2, groups=channels
        )
