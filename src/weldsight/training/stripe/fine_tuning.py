"""Fine-tuning of a stripe model on a few labeled frames, without catastrophic forgetting."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from weldsight.array_types import Floats, Image
from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.runtime.model_card import MAX_ODDS_EXPONENT
from weldsight.stripe.normalization import normalize_intensity
from weldsight.stripe.viterbi_path import find_stripe_path
from weldsight.training.data_echoing import DataEchoer
from weldsight.training.stripe import losses
from weldsight.training.stripe.module import StripeModule
from weldsight.training.stripe.recipes import StripeRecipe

_DISTILLATION_WEIGHT = 4.0  # Loss weight of an unlabeled frame; a labeled one has 1. Empirical.
_CANDIDATE_EXPONENTS = np.geomspace(1, MAX_ODDS_EXPONENT, 29)


def make_fine_tuning_recipe(recipe: StripeRecipe) -> StripeRecipe:
    """Return `recipe` with small AdamW steps and frozen batch norm, which reduce forgetting."""
    return replace(
        recipe,
        optimizer="adamw",
        batch_size=min(recipe.batch_size, 4),
        learning_rate=3e-4,
        weight_decay=0.0,
        stage_one_freeze_start=1.0,
        freeze_batch_norm=True,
    )


class FineTuningModule(StripeModule):
    """Training module for learning without forgetting (Li and Hoiem 2016, arXiv:1606.09282).

    A frame with a negative target is unlabeled, and is distilled from `base_network` instead.
    """

    def __init__(
        self,
        network: EUFNet,
        recipe: StripeRecipe,
        max_steps: int,
        echoer: DataEchoer,
        base_network: EUFNet,
    ) -> None:
        super().__init__(network, recipe, max_steps, echoer)
        # The list hides it from module registration, and so from checkpoints and the optimizer.
        self._base_networks = [base_network.eval().to(memory_format=torch.channels_last)]

    def _compute_stage_losses(self, images: Tensor, targets: Tensor) -> Tensor:
        is_labeled = targets[:, 0, 0] >= 0
        labeled_fraction = float(is_labeled.float().mean())
        total = images.new_zeros(2)
        if labeled_fraction > 0:
            supervised = super()._compute_stage_losses(images[is_labeled], targets[is_labeled])
            total = total + labeled_fraction * supervised
        if labeled_fraction < 1:
            distillation = self._compute_distillation_losses(images[~is_labeled])
            total = total + (1 - labeled_fraction) * _DISTILLATION_WEIGHT * distillation
        return total

    def _compute_distillation_losses(self, images: Tensor) -> Tensor:
        """Return each stage's cross-entropy against the probabilities of the base network."""
        with torch.no_grad():
            base_opinions = self._predict_opinions(self._base_networks[0].to(self.device), images)
        opinions = self._predict_opinions(self.network, images)
        return torch.stack(
            [
                losses.compute_bce_loss(opinion, base_opinion.probability, stripe_weight=1.0)
                for opinion, base_opinion in zip(opinions, base_opinions, strict=True)
            ]
        )

    def _predict_opinions(self, network: EUFNet, images: Tensor) -> list[losses.DirichletOpinion]:
        """Return the opinions of Stage I and Stage II."""
        coarse = network.stage_one(images)
        stage_two_inputs = (coarse.features, coarse.detail, network.compute_guidance(coarse))
        fine_logits = network.stage_two(*map(self._crop_columns, stage_two_inputs))
        return [
            losses.DirichletOpinion(network.compute_evidence(logits))
            for logits in (coarse.logits, fine_logits)
        ]


def calibrate_odds_exponent(
    network: EUFNet, base_network: EUFNet, frames: Sequence[Image]
) -> float:
    """Return the odds exponent at which `network` is as confident on `frames` as `base_network`.

    Fine-tuning on manual labels lowers the confidence everywhere. Without recalibration, the finder
    would reject frames that it accepted with the base model.
    """
    target = _sum_path_confidences(base_network, frames, [base_network.config.odds_exponent])
    confidences = _sum_path_confidences(network, frames, _CANDIDATE_EXPONENTS)
    return round(float(_CANDIDATE_EXPONENTS[abs(confidences - target).argmin()]), 2)


@torch.no_grad()
def _sum_path_confidences(
    network: EUFNet, frames: Sequence[Image], exponents: Sequence[float] | Floats
) -> Floats:
    """Return the confidence of the stripe path, summed over `frames`, for each exponent."""
    network = network.cpu().eval()
    totals = np.zeros(len(exponents))
    for frame in frames:
        image = torch.from_numpy(normalize_intensity(frame, network.config.scaling))[None, None]
        evidence = network(image)[0].contiguous().numpy()
        totals += [find_stripe_path(evidence, float(exponent)).confidence for exponent in exponents]
    return totals
