"""Untrained segmentation networks from other papers, for one input channel and two classes."""

import torch
from erfnet import build_erfnet
from timm.models.resnet import BasicBlock
from torch import Tensor, nn
from torch.nn import functional

from weldsight.networks.layers import INITIAL_CLASS_LOGITS, ConvNormAct, ResidualBlock, resize_like
from weldsight.networks.stripe.cfblock import CFBlock
from weldsight.networks.stripe.dappm import DAPPM
from weldsight.networks.stripe.evidence import convert_to_evidence
from weldsight.runtime.model_card import StripeNetworkConfig


def compute_softmax_evidence(logits: Tensor) -> Tensor:
    """Return the (..., 2) evidence whose expected probabilities equal softmax(`logits`)."""
    return convert_to_evidence((logits - logits.amin(-1, keepdim=True)).float(), "exp") - 1


class SCTNet(nn.Module):
    """SCTNet-S (Xu et al. 2024, arXiv:2312.17071), built from the blocks that EUFNet shares.

    Unlike the original, it is trained without a pretrained SegFormer teacher.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            *(ConvNormAct(in_channels, 32, stride=2) for in_channels in (1, 32)),
            *(BasicBlock(32, 32) for _ in range(2)),
            ResidualBlock(32, 64),
            BasicBlock(64, 64),
        )
        self.context = nn.Sequential(
            ResidualBlock(64, 128),
            BasicBlock(128, 128),
            CFBlock(128, head_count=8, hidden_channels=128),
            ConvNormAct(128, 256, stride=2),
            *(CFBlock(256, head_count=8, hidden_channels=256) for _ in range(2)),
            DAPPM(256, 64, 64),
        )
        self.head = nn.Sequential(ConvNormAct(128, 128), nn.Conv2d(128, 2, 1))

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 1, H, W) `images` to (B, 2, H / 8, W / 8) logits."""
        stride8 = self.stem(images)
        return self.head(torch.cat([stride8, resize_like(self.context(stride8), stride8)], dim=1))


class SegFormer(nn.Module):
    """SegFormer-B0 (Xie et al. 2021, arXiv:2105.15203), the default size in `transformers`."""

    def __init__(self) -> None:
        super().__init__()
        from transformers import SegformerConfig, SegformerForSemanticSegmentation

        # Eager attention consists of matrix products, which the FLOP counter supports.
        config = SegformerConfig(num_channels=1, num_labels=2, attn_implementation="eager")
        self.model = SegformerForSemanticSegmentation(config)

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 1, H, W) `images` to (B, 2, H / 4, W / 4) logits."""
        return self.model(images).logits


def build_unet() -> nn.Module:
    """Build a U-Net (Ronneberger et al. 2015) on ResNet-18, at 1/9 of the original's cost."""
    from segmentation_models_pytorch import Unet

    return Unet("resnet18", encoder_weights=None, in_channels=1, classes=2)


PEER_BUILDERS = {
    "ERFNet": build_erfnet,
    "U-Net": build_unet,
    "SegFormer-B0": SegFormer,
    "SCTNet-S": SCTNet,
}


class PeerAdapter(nn.Module):
    """Wrapper that gives a peer network the output format and the initial bias of EUFNet."""

    def __init__(self, name: str, config: StripeNetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.network = PEER_BUILDERS[name]()
        self.register_buffer("logit_bias", torch.tensor(INITIAL_CLASS_LOGITS))

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 1, H, W) `images` to (B, H, W, 2) evidence."""
        logits = functional.interpolate(self.network(images), images.shape[2:], mode="bilinear")
        return compute_softmax_evidence(logits.permute(0, 2, 3, 1) + self.logit_bias)
