"""Dirichlet evidence for two classes (Sensoy et al. 2018, arXiv:1806.01768).

The last axis of an evidence tensor is (background, stripe).
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Activation = Literal["softplus", "exp"]

_MAX_LOG_EVIDENCE = 10.0  # Keeps the sum over both classes finite in half precision.


def convert_to_evidence(logits: Tensor, activation: Activation) -> Tensor:
    """Map `logits` to non-negative evidence. `exp` clamps them at `_MAX_LOG_EVIDENCE` first."""
    if activation == "softplus":
        return functional.softplus(logits)
    clamped = logits.clamp(max=_MAX_LOG_EVIDENCE)
    if logits.requires_grad:
        # One-sided straight-through gradient. A clamped logit of the wrong class must still
        # decrease, while one of the true class would otherwise grow without bound.
        clamped, is_clamped = logits + (clamped - logits).detach(), logits > clamped
        clamped.register_hook(  # type: ignore[no-untyped-call]
            lambda gradient: torch.where(is_clamped, gradient.relu(), gradient)
        )
    return clamped.exp()


def compute_stripe_probability(evidence: Tensor) -> Tensor:
    """Return the expected stripe probability under the Dirichlet distribution of `evidence`."""
    return (evidence[..., 1] + 1) / (evidence[..., 0] + evidence[..., 1] + 2)


def compute_vacuity(evidence: Tensor) -> Tensor:
    """Return the epistemic uncertainty: 1 without evidence, approaching 0 as evidence grows."""
    return 2 / (evidence[..., 0] + evidence[..., 1] + 2)


def normalize_min_max(maps: Tensor) -> Tensor:
    """Scale each map of (B, H, W) `maps` to [0, 1]. A constant map becomes 0."""
    minimum, maximum = maps.amin((1, 2), keepdim=True), maps.amax((1, 2), keepdim=True)
    return (maps - minimum) / (maximum - minimum).clamp(min=1e-3)
