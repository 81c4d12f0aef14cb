"""The network configuration and training hyperparameters of the `fast` and `paper` presets."""

import math
from dataclasses import dataclass
from typing import Literal

from weldsight.runtime.model_card import Preset, StripeNetworkConfig

_WARMUP_FRACTION = 0.02  # Of the run. Empirical.
_WARMUP_START_FACTOR = 0.05  # Of the peak learning rate. Empirical.


@dataclass(frozen=True)
class StripeRecipe:
    """Training hyperparameters. Schedule times are fractions of the run, so they fit any length."""

    network: StripeNetworkConfig
    optimizer: Literal["adamw", "muon"]
    batch_size: int
    learning_rate: float
    weight_decay: float
    restarts: tuple[float, ...]  # warm restarts of the cosine schedule (SGDR)
    ramp_end: float  # The stage weights of Eq. 5 ramp from (1, 0) to their final values until here.
    final_stage_weights: tuple[float, float]
    stage_one_freeze_start: float  # at the end of a cosine period
    window_count: int  # Each step trains a local Stage II on 1 / window_count of the width.
    stripe_weight: float  # of the stripe class in the cross-entropy of Stage I
    focal_gamma: float
    dice_weight: float
    evidence_penalty: float  # weight of the KL penalty
    saturation_weight: float  # weight of the saturation penalty, relative to the KL penalty
    teacher_weight: float  # 0 omits the Transformer branch
    freeze_batch_norm: bool = False

    def compute_lr_factor(self, progress: float) -> float:
        """Return the learning rate multiplier: linear warmup times a cosine with warm restarts."""
        start = max(restart for restart in (0.0, *self.restarts) if restart <= progress)
        end = min((restart for restart in self.restarts if restart > progress), default=1.0)
        cosine = 0.5 + 0.5 * math.cos(math.pi * min((progress - start) / (end - start), 1))
        return cosine * min(1.0, _WARMUP_START_FACTOR + progress / _WARMUP_FRACTION)

    def compute_ramp(self, progress: float) -> float:
        """Return a factor that rises linearly from 0 to 1 at `ramp_end`."""
        return min(progress / self.ramp_end, 1.0)

    def compute_stage_weights(self, progress: float) -> tuple[float, float]:
        """Return the loss weights of Stage I and Stage II."""
        stage_one_weight, stage_two_weight = self.final_stage_weights
        if progress >= self.stage_one_freeze_start:
            return 0.0, stage_one_weight + stage_two_weight
        ramp = self.compute_ramp(progress)
        return 1 + (stage_one_weight - 1) * ramp, stage_two_weight * ramp


RECIPES: dict[Preset, StripeRecipe] = {
    "fast": StripeRecipe(
        StripeNetworkConfig(
            preset="fast", width_px=512, height_px=256, scaling="root-range", evidence="exp"
        ),
        optimizer="muon",
        batch_size=16,
        learning_rate=3.5e-3,
        weight_decay=0.03,
        restarts=(),
        ramp_end=0.02,
        final_stage_weights=(1.0, 3.0),
        stage_one_freeze_start=0.98,
        window_count=4,
        stripe_weight=1.5,
        focal_gamma=0.0,
        dice_weight=0.04,
        evidence_penalty=0.1,
        saturation_weight=1.0,
        teacher_weight=0.0,
    ),
    "paper": StripeRecipe(
        StripeNetworkConfig(
            preset="paper",
            width_px=512,
            height_px=256,
            scaling="equalise",
            evidence="softplus",
            odds_exponent=2.5,
        ),
        optimizer="adamw",
        batch_size=2,
        learning_rate=4e-4,
        weight_decay=0.0125,
        restarts=(0.1, 0.85),
        ramp_end=0.1,
        final_stage_weights=(0.1, 20.0),
        stage_one_freeze_start=0.85,
        window_count=1,
        stripe_weight=50.0,
        focal_gamma=2.0,
        dice_weight=0.0,
        evidence_penalty=0.01,
        saturation_weight=30.0,
        teacher_weight=0.1,
    ),
}
