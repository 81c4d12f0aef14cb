"""The `paper` backbone: ResNet-50 (He et al. 2016) with asymmetric kernel branches."""

import copy
from typing import Self

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.resnet import Bottleneck
from torch import Tensor, nn
from torch.nn import functional

STAGE_CHANNELS = (256, 512, 1024, 2048)  # conv2 to conv5, at strides 4, 8, 16 and 16
_CONV5_BLOCK_COUNT = 2  # ResNet-50 has 3.


class BranchedConv(nn.Module):
    """3 x 3 convolution with 1 x 3 and 3 x 1 branches (Ding et al. 2019, arXiv:1908.03930)."""

    def __init__(self, square: nn.Conv2d) -> None:
        super().__init__()
        self.square = square
        # Zero initialization preserves the output of a pretrained kernel.
        self.row = nn.Parameter(torch.zeros(*square.weight.shape[:2], 1, 3))
        self.column = nn.Parameter(torch.zeros(*square.weight.shape[:2], 3, 1))

    def forward(self, features: Tensor) -> Tensor:
        """Return the sum of the three branches, computed as one convolution."""
        stride, dilation = self.square.stride, self.square.dilation
        return functional.conv2d(
            features, self._sum_kernels(), stride=stride, padding=dilation, dilation=dilation
        )

    def fold_branches(self) -> nn.Conv2d:
        """Return a plain 3 x 3 convolution with the same output."""
        conv = copy.deepcopy(self.square)
        conv.weight = nn.Parameter(self._sum_kernels().detach())
        return conv

    def _sum_kernels(self) -> Tensor:
        """Return the equivalent (out_channels, in_channels, 3, 3) kernel."""
        row, column = functional.pad(self.row, (0, 0, 1, 1)), functional.pad(self.column, (1, 1))
        return self.square.weight + row + column


class BranchedResNet(nn.Module):
    """ResNet-50 at output stride 16, with `BranchedConv` from conv3 on and a shortened conv5."""

    mean: Tensor  # (3, 1, 1) ImageNet mean, in 8-bit intensity
    spread: Tensor  # (3, 1, 1) ImageNet standard deviation, in 8-bit intensity

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        resnet = timm.create_model("resnet50.a1_in1k", pretrained, output_stride=16)
        layers = dict(resnet.named_children())
        self.stem = nn.Sequential(*(layers[name] for name in ("conv1", "bn1", "act1", "maxpool")))
        self.stages = nn.ModuleList(layers[name] for name in ("layer1", "layer2", "layer3"))
        self.stages.append(nn.Sequential(*list(layers["layer4"].children())[:_CONV5_BLOCK_COUNT]))
        for block in list(self.stages[1:].modules()):
            if isinstance(block, Bottleneck):
                block.add_module("conv2", BranchedConv(block.conv2))
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("spread", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)
        # Detection batches are too small to improve on the ImageNet batch norm statistics.
        self.freeze_batch_norm = pretrained
        self.train()

    def train(self, mode: bool = True) -> Self:
        """Set the training mode, which stays off while `freeze_batch_norm` is set."""
        return super().train(mode and not self.freeze_batch_norm)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the conv2 to conv5 feature maps of (B, 3, H, W) RGB `images` in [0, 255]."""
        feature_maps = [self.stem((images - self.mean) / self.spread)]
        for stage in self.stages:
            feature_maps.append(stage(feature_maps[-1]))
        return feature_maps[1:]

    def fold_branches_in_place(self) -> None:
        """Replace each `BranchedConv` with the equivalent plain convolution."""
        for name, module in list(self.named_modules()):
            if isinstance(module, BranchedConv):
                self.set_submodule(name, module.fold_branches())
