"""The two stages of the `paper` preset. The EUFNet paper specifies the blocks but no strides."""

import torch
from torch import Tensor, nn

from weldsight.networks.layers import (
    ConvNormAct,
    EvidenceHead,
    IntPair,
    ResidualBlock,
    resize_like,
    shuffle_pixels,
)
from weldsight.networks.stripe.cfblock import CFBlock
from weldsight.networks.stripe.dappm import DAPPM
from weldsight.networks.stripe.dysample import DySample
from weldsight.networks.stripe.ffc import FFC
from weldsight.networks.stripe.simeca import SimECA
from weldsight.networks.stripe.stage_output import StageOneOutput

CONTEXT_CHANNELS = 128


class PaperStageOne(nn.Module):
    """Residual encoder with CFBlocks and DAPPM that predicts a coarse stripe mask at stride 8."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            ConvNormAct(1, 32, stride=2), ConvNormAct(32, 32, stride=2), ConvNormAct(32, 64, 1)
        )
        self.to_eighth = ResidualBlock(64, 64)
        self.to_sixteenth = ResidualBlock(64, CONTEXT_CHANNELS)
        self.formers = nn.Sequential(
            *(CFBlock(CONTEXT_CHANNELS, head_count=4, hidden_channels=192) for _ in range(2))
        )
        self.pyramid = nn.Sequential(nn.AvgPool2d(2), DAPPM(CONTEXT_CHANNELS, 144, 64))
        self.narrow = ConvNormAct(CONTEXT_CHANNELS, 64, 1)
        self.blend = ConvNormAct(128, 32)
        self.head = EvidenceHead(32)

    def forward(self, images: Tensor) -> StageOneOutput:
        """Compute the coarse logits and feature maps of (B, 1, H, W) `images`."""
        stride4 = self.stem(images)
        stride8 = self.to_eighth(stride4)
        context = self.formers(self.to_sixteenth(stride8))
        stride16 = self.narrow(context) + resize_like(self.pyramid(context), context)
        features = self.blend(torch.cat([stride8, resize_like(stride16, stride8)], dim=1))
        logits = self.head(features).permute(0, 2, 3, 1)
        return StageOneOutput(logits, features, detail=stride4, context=context)


class PaperStageTwo(nn.Module):
    """Refinement stage with FFC, SimECA and DySample, for one fixed `input_shape`."""

    def __init__(self, input_shape: IntPair) -> None:
        super().__init__()
        feature_shape = (input_shape[0] // 8, input_shape[1] // 8)
        self.fuse = ConvNormAct(32 + 2, 64)
        self.refine = nn.Sequential(
            FFC(64, feature_shape), SimECA(64), FFC(64, feature_shape), SimECA(64)
        )
        self.first_up = DySample(64)
        self.with_detail = nn.Sequential(ConvNormAct(64, 48), ConvNormAct(48, 16, 1))
        self.second_up = DySample(16)
        self.head = EvidenceHead(16, kernel_size=3, pair_count=4)

    def forward(self, features: Tensor, detail: Tensor, guidance: Tensor) -> Tensor:
        """Return (B, H, W, 2) logits from the outputs of Stage I."""
        stride8 = self.refine(self.fuse(torch.cat([features, guidance], dim=1)))
        vacuity = guidance[:, 1:]
        stride4 = self.with_detail(self.first_up(stride8, vacuity) + detail)
        stride2 = self.second_up(stride4, resize_like(vacuity, stride4))
        return shuffle_pixels(self.head(stride2), 2)
