"""The Conv-Former block of SCTNet (Xu et al. 2024, arXiv:2312.17071)."""

from torch import Tensor, nn

from weldsight.networks.layers import ConvNormAct, IntPair

_KEY_COUNT = 64


class StripAttention(nn.Module):
    """Convolutional attention whose keys and values are learned strip-shaped kernels."""

    def __init__(self, channels: int, head_count: int, kernel_size: IntPair) -> None:
        super().__init__()
        self.head_count = head_count
        self.keys = nn.Conv2d(channels, _KEY_COUNT, kernel_size, padding="same", bias=False)
        self.values = nn.Conv2d(_KEY_COUNT, channels, kernel_size, padding="same", bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """Return the attention output for (B, C, H, W) `features`, in the same shape."""
        logits = self.keys(features)
        # Grouped double normalization: softmax over pixels, then unit sum within each head.
        weights = logits.flatten(2).softmax(dim=2).unflatten(1, (self.head_count, -1))
        weights = weights / (weights.sum(dim=2, keepdim=True) + 1e-6)
        output: Tensor = self.values(weights.reshape(logits.shape))
        return output


class CFBlock(nn.Module):
    """Vertical and horizontal strip attention, followed by a convolutional feed-forward network."""

    def __init__(self, channels: int, head_count: int, hidden_channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)
        self.down_columns = StripAttention(channels, head_count, (7, 1))
        self.along_rows = StripAttention(channels, head_count, (1, 7))
        self.feed_forward = nn.Sequential(
            ConvNormAct(channels, hidden_channels),
            ConvNormAct(hidden_channels, channels, relu=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Apply the block to (B, C, H, W) `features`, preserving their shape."""
        normalized = self.norm(features)
        features = features + self.down_columns(normalized) + self.along_rows(normalized)
        output: Tensor = features + self.feed_forward(features)
        return output
