"""EUFNet: two-stage evidential segmentation of the laser stripe."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from weldsight.networks.stripe.evidence import (
    compute_stripe_probability,
    compute_vacuity,
    convert_to_evidence,
    normalize_min_max,
)
from weldsight.networks.stripe.fast_stages import FastStageOne, FastStageTwo
from weldsight.networks.stripe.paper_stages import PaperStageOne, PaperStageTwo
from weldsight.networks.stripe.stage_output import StageOneOutput
from weldsight.runtime.model_card import StripeNetworkConfig


class EUFNet(nn.Module):
    """Stripe segmentation network: Stage I predicts a coarse mask, and Stage II refines it."""

    def __init__(self, config: StripeNetworkConfig) -> None:
        super().__init__()
        self.config = config
        is_paper = config.preset == "paper"
        input_shape = (config.height_px, config.width_px)
        self.stage_one = PaperStageOne() if is_paper else FastStageOne()
        self.stage_two = PaperStageTwo(input_shape) if is_paper else FastStageTwo()

    @classmethod
    def load(cls, config: StripeNetworkConfig, weights_path: Path) -> EUFNet:
        """Build the network in evaluation mode with the weights of a safetensors file."""
        network = cls(config)
        network.load_state_dict(load_file(weights_path))
        return network.eval()

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 1, H, W) normalized frames to (B, H, W, 2) background and stripe evidence."""
        coarse = self.stage_one(images)
        logits = self.stage_two(coarse.features, coarse.detail, self.compute_guidance(coarse))
        return self.compute_evidence(logits)

    def compute_guidance(self, coarse: StageOneOutput) -> Tensor:
        """Return the (B, 2, h, w) input of Stage II: stripe probability and normalized vacuity."""
        evidence = self.compute_evidence(coarse.logits.detach())
        probability = compute_stripe_probability(evidence)
        vacuity = normalize_min_max(compute_vacuity(evidence))
        guidance = torch.stack([probability, vacuity], dim=3)
        return guidance.permute(0, 3, 1, 2).to(coarse.features.dtype)

    def compute_evidence(self, logits: Tensor) -> Tensor:
        """Apply the configured evidence activation to (..., 2) `logits`, in float32."""
        return convert_to_evidence(logits.float(), self.config.evidence)
