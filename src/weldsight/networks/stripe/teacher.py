"""The Transformer branch, a teacher that is trained jointly with Stage I and is not exported."""

import torch
from torch import Tensor, nn

from weldsight.networks.layers import ConvNormAct, IntPair

TOKEN_STRIDE_PX = 32


class TransformerBranch(nn.Module):
    """Small vision Transformer with one token per 32 x 32 pixels."""

    def __init__(self, channels: int, grid_shape: IntPair, layer_count: int = 2) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            ConvNormAct(1, 32, kernel_size=8, stride=8),
            ConvNormAct(32, channels, kernel_size=4, stride=4),
        )
        self.position = nn.Parameter(0.02 * torch.randn(1, channels, *grid_shape))
        layer = nn.TransformerEncoderLayer(
            channels,
            nhead=4,
            dim_feedforward=2 * channels,
            dropout=0.0,
            batch_first=True,
            norm_first=True,
        )
        self.encoder = nn.TransformerEncoder(
            layer, layer_count, norm=nn.LayerNorm(channels), enable_nested_tensor=False
        )
        self.head = nn.Linear(channels, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, C, h, w) features, and (B, h, w) stripe logits for the branch's own loss."""
        embeddings = (self.embed(images) + self.position).permute(0, 2, 3, 1)
        tokens = self.encoder(embeddings.flatten(1, 2)).reshape(embeddings.shape)
        return tokens.permute(0, 3, 1, 2), self.head(tokens)[..., 0]
