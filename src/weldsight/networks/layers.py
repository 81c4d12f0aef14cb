"""Convolution blocks and tensor operations shared by the stripe and defect networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

IntPair = tuple[int, int]  # (height, width)

INITIAL_CLASS_LOGITS = (3.0, -1.0)  # (background, stripe): most pixels are background. Empirical.


class ConvNormAct(nn.Sequential):
    """Convolution, batch norm and optional ReLU, padded to the input size divided by `stride`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | IntPair = 3,
        stride: int | IntPair = 1,
        dilation: IntPair = (1, 1),
        relu: bool = True,
    ) -> None:
        sizes, strides = ((n, n) if isinstance(n, int) else n for n in (kernel_size, stride))
        pad_y, pad_x = (
            ((size - 1) * rate + 2 - step) // 2
            for size, step, rate in zip(sizes, strides, dilation, strict=True)
        )
        super().__init__(
            nn.Conv2d(
                in_channels,
                out_channels,
                kernel_size,
                stride=stride,
                padding=(pad_y, pad_x),
                dilation=dilation,
                bias=False,
            ),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
        )


class ResidualBlock(nn.Module):
    """Stride-2 residual block: two 3 x 3 convolutions and a 1 x 1 shortcut (He et al. 2016)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            ConvNormAct(in_channels, out_channels, stride=2),
            ConvNormAct(out_channels, out_channels, relu=False),
        )
        self.skip = ConvNormAct(in_channels, out_channels, 1, stride=2, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H / 2, W / 2)."""
        return functional.relu(self.body(features) + self.skip(features))


class UpsampleMerge(nn.Module):
    """Decoder block that upsamples deep features by 2 and adds a skip connection."""

    def __init__(self, deep_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.narrow = ConvNormAct(deep_channels, skip_channels, 1)
        self.blend = ConvNormAct(skip_channels, out_channels)

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        """Merge `deep` into `skip`, which has twice its height and width."""
        upsampled = functional.interpolate(self.narrow(deep), scale_factor=2)
        merged: Tensor = self.blend(upsampled + skip)
        return merged


class EvidenceHead(nn.Conv2d):
    """Convolution that predicts `pair_count` (background, stripe) logit pairs per position."""

    def __init__(self, in_channels: int, kernel_size: int = 1, pair_count: int = 1) -> None:
        super().__init__(in_channels, 2 * pair_count, kernel_size, padding=kernel_size // 2)
        self.bias = nn.Parameter(torch.tensor(INITIAL_CLASS_LOGITS).repeat(pair_count))


def shuffle_pixels(logits: Tensor, factor: int) -> Tensor:
    """Rearrange (B, 2 * factor**2, h, w) logits to (B, h * factor, w * factor, 2).

    This is a pixel shuffle for channels-last memory.
    """
    batch_size, _, height, width = logits.shape
    logits = logits.permute(0, 2, 3, 1).reshape(batch_size, height, width, factor, 2 * factor)
    return logits.transpose(2, 3).reshape(batch_size, height * factor, width * factor, 2)


def resize_like(features: Tensor, reference: Tensor) -> Tensor:
    """Resize (B, C, h, w) `features` bilinearly to the height and width of `reference`."""
    resized: Tensor = functional.interpolate(features, reference.shape[2:], mode="bilinear")
    return resized
