"""The losses of EUFNet. Equation numbers refer to the EUFNet paper.

`targets` is the fraction of each pixel that the stripe covers, so labels may be soft.
"""

import torch
from torch import Tensor
from torch.nn import functional


class DirichletOpinion:
    """The Dirichlet parameters of (..., 2) evidence, and the logarithms that the losses share."""

    def __init__(self, evidence: Tensor) -> None:
        self.alpha_background, self.alpha_stripe = (channel + 1 for channel in evidence.unbind(-1))
        self.strength = self.alpha_background + self.alpha_stripe
        self.log_alpha_background = self.alpha_background.log()
        self.log_alpha_stripe = self.alpha_stripe.log()
        self.log_strength = self.strength.log()
        self.probability = self.alpha_stripe / self.strength

    def compute_cross_entropy_terms(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return the stripe term and the background term of the per-pixel cross-entropy."""
        return (
            targets * (self.log_strength - self.log_alpha_stripe),
            (1 - targets) * (self.log_strength - self.log_alpha_background),
        )


def compute_bce_loss(opinion: DirichletOpinion, targets: Tensor, stripe_weight: float) -> Tensor:
    """Return the class-weighted binary cross-entropy of Stage I (Eq. 3)."""
    stripe_term, background_term = opinion.compute_cross_entropy_terms(targets)
    return stripe_weight * stripe_term.mean() + background_term.mean()


def compute_uncertainty_weights(
    vacuity: Tensor, threshold: float = 0.5, max_extra_weight: float = 1.5
) -> Tensor:
    """Return the pixel weights of Eq. 4: 1 up to `threshold`, then rising linearly with vacuity."""
    return 1 + max_extra_weight * (vacuity.detach() - threshold).clamp(min=0) / (1 - threshold)


def compute_focal_loss(
    opinion: DirichletOpinion, targets: Tensor, weights: Tensor, gamma: float
) -> Tensor:
    """Return the weighted focal loss of Stage II (Eq. 4, with the minus sign that it omits)."""
    stripe_term, background_term = opinion.compute_cross_entropy_terms(targets)
    if gamma:
        stripe_term = stripe_term * (1 - opinion.probability) ** gamma
        background_term = background_term * opinion.probability**gamma
    return (weights * (stripe_term + background_term)).mean()


def compute_kl_penalty(opinion: DirichletOpinion, targets: Tensor) -> Tensor:
    """Return the KL penalty on evidence for the wrong class (Sensoy et al. 2018).

    With two classes, KL(Dir(1, a) || Dir(1, 1)) = ln a + 1 / a - 1.
    """
    penalty_on_stripe = opinion.log_alpha_background + 1 / opinion.alpha_background
    penalty_on_background = opinion.log_alpha_stripe + 1 / opinion.alpha_stripe
    return torch.lerp(penalty_on_background, penalty_on_stripe, targets).mean() - 1


def compute_saturation_penalty(logits: Tensor, targets: Tensor) -> Tensor:
    """Return a penalty on true-class logits so low that the activation's gradient vanishes."""
    background_term, stripe_term = functional.softplus(-2 - logits.float()).unbind(-1)
    return torch.lerp(background_term, stripe_term, targets).mean()


def compute_dice_loss(
    opinion: DirichletOpinion, targets: Tensor, smoothing_px: float = 20.0
) -> Tensor:
    """Return the mean per-frame Dice loss, which weights thin and thick stripes equally."""
    squared_error = (opinion.probability - targets).square().sum((1, 2))
    total_area = (opinion.probability.square() + targets.square()).sum((1, 2))
    return (squared_error / (total_area + smoothing_px)).mean()


def compute_alignment_loss(student: Tensor, teacher: Tensor, temperature: float = 4.0) -> Tensor:
    """Return the channel-wise distillation loss (Shu et al. 2021, arXiv:2011.13256).

    It is the KL divergence between the spatial distributions of each (B, C, H, W) channel.
    """
    student_log_probs, teacher_log_probs = (
        (features.float().flatten(2).flatten(0, 1) / temperature).log_softmax(dim=1)
        for features in (student, teacher.detach())
    )
    return temperature**2 * functional.kl_div(
        student_log_probs, teacher_log_probs, reduction="batchmean", log_target=True
    )
