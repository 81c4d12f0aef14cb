"""The two stages of the `fast` preset: plain convolutions only, and none at full resolution."""

from torch import Tensor, nn

from weldsight.networks.layers import ConvNormAct, EvidenceHead, UpsampleMerge, shuffle_pixels
from weldsight.networks.stripe.stage_output import StageOneOutput

_STEM_STRIDE_PX = 4


class FastStageOne(nn.Module):
    """Encoder-decoder that predicts a coarse stripe mask at stride 8.

    Its receptive field covers most of the frame, which separates the stripe from spatter.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvNormAct(1, 32, kernel_size=2 * _STEM_STRIDE_PX, stride=_STEM_STRIDE_PX)
        self.to_eighth = nn.Sequential(ConvNormAct(32, 32, stride=2), ConvNormAct(32, 32))
        self.to_sixteenth = nn.Sequential(ConvNormAct(32, 64, stride=2), ConvNormAct(64, 64))
        self.to_deepest = ConvNormAct(64, 96, stride=2)
        # Residual context at stride 32: local, per column, per frame, and dilated.
        self.near = ConvNormAct(96, 96)
        self.column = nn.Conv2d(96, 96, (1, 3), padding=(0, 1))
        self.frame = nn.Conv2d(96, 96, 1)
        self.far = nn.ModuleList(
            ConvNormAct(96, 96, dilation=dilation) for dilation in ((1, 2), (2, 4), (1, 1))
        )
        self.up_sixteenth = UpsampleMerge(96, 64, 64)
        self.along = ConvNormAct(64, 64, dilation=(1, 2))
        self.up_eighth = UpsampleMerge(64, 32, 32)
        self.head = EvidenceHead(32)

    def forward(self, images: Tensor) -> StageOneOutput:
        """Compute the coarse logits and feature maps of (B, 1, H, W) `images`."""
        stride4 = self.stem(images)
        stride8 = self.to_eighth(stride4)
        stride16 = self.to_sixteenth(stride8)
        stride32 = self.to_deepest(stride16)
        stride32 = stride32 + self.near(stride32)
        for index, dilated_conv in enumerate(self.far):
            if index == 1:
                stride32 = stride32 + self._compute_column_context(stride32)
            stride32 = stride32 + dilated_conv(stride32)
        context = self.up_sixteenth(stride32, stride16)
        context = context + self.along(context)
        features = self.up_eighth(context, stride8)
        logits = self.head(features).permute(0, 2, 3, 1)
        return StageOneOutput(logits, features, detail=stride4, context=context)

    def _compute_column_context(self, features: Tensor) -> Tensor:
        """Return (B, C, 1, W) context from column maxima: a column has at most one stripe."""
        column_max = features.amax(2, keepdim=True)
        context: Tensor = self.column(column_max) + self.frame(column_max.mean(3, keepdim=True))
        return context


class FastStageTwo(nn.Module):
    """Refinement stage in which each stride-4 cell predicts the logits of its 4 x 4 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.fuse = nn.Conv2d(2, 32, 1)
        self.refine = ConvNormAct(32, 32)
        self.up_quarter = UpsampleMerge(32, 32, 16)
        self.sharpen = ConvNormAct(16, 32)
        self.head = EvidenceHead(32, pair_count=_STEM_STRIDE_PX**2)

    def forward(self, features: Tensor, detail: Tensor, guidance: Tensor) -> Tensor:
        """Return (B, H, W, 2) logits from the outputs of Stage I."""
        stride8 = self.refine(features + self.fuse(guidance))
        cell_logits = self.head(self.sharpen(self.up_quarter(stride8, detail)))
        return shuffle_pixels(cell_logits, _STEM_STRIDE_PX)
