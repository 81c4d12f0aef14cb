"""The losses of EUFNet, and the schedule of their weights."""

import numpy as np
import pytest
import torch
from torch.distributions import Dirichlet, kl_divergence

from weldsight.networks.stripe.evidence import convert_to_evidence
from weldsight.training.stripe import losses
from weldsight.training.stripe.recipes import RECIPES

VACUOUS_OPINION = losses.DirichletOpinion(torch.zeros(1, 2))
STRIPE_TARGET = torch.ones(1)


def test_losses_without_evidence_match_known_values():
    bce_loss = losses.compute_bce_loss(VACUOUS_OPINION, STRIPE_TARGET, stripe_weight=50)
    focal_loss = losses.compute_focal_loss(VACUOUS_OPINION, STRIPE_TARGET, weights=1, gamma=2)
    assert bce_loss == pytest.approx(34.66, abs=0.005)
    assert focal_loss == pytest.approx(0.1733, abs=5e-5)
    assert losses.compute_kl_penalty(VACUOUS_OPINION, STRIPE_TARGET) == 0


def test_uncertainty_weights_rise_linearly_above_threshold():
    weights = losses.compute_uncertainty_weights(torch.tensor([0.2, 0.5, 0.75, 1]))
    assert weights.tolist() == [1, 1, 1.75, 2.5]


def test_kl_penalty_equals_dirichlet_kl_of_wrong_class():
    opinion = losses.DirichletOpinion(torch.tensor([[4.0, 90.0]]))
    expected = kl_divergence(Dirichlet(torch.tensor([5.0, 1.0])), Dirichlet(torch.ones(2)))
    actual = losses.compute_kl_penalty(opinion, STRIPE_TARGET)
    assert actual == pytest.approx(float(expected), abs=1e-5)


def test_alignment_loss_has_gradient_only_for_student():
    student, teacher = (torch.randn(2, 3, 4, 4, requires_grad=True) for _ in range(2))
    losses.compute_alignment_loss(student, teacher).backward()
    assert student.grad.any()
    assert teacher.grad is None
    assert losses.compute_alignment_loss(teacher, teacher).item() == pytest.approx(0, abs=1e-6)


def test_schedule_shifts_weight_from_stage_one_to_stage_two():
    recipe = RECIPES["paper"]
    weights = [recipe.compute_stage_weights(progress) for progress in np.linspace(0, 1, 101)]
    stage_one_weights, stage_two_weights = np.array(weights).T
    assert (stage_one_weights[0], stage_two_weights[0], stage_one_weights[-1]) == (1, 0, 0)
    assert np.all(np.diff(stage_one_weights) <= 0)
    assert np.all(np.diff(stage_two_weights) >= 0)
    # The learning rate restarts when Stage I is frozen.
    assert recipe.compute_lr_factor(recipe.stage_one_freeze_start - 0.001) < 0.01
    assert recipe.compute_lr_factor(recipe.stage_one_freeze_start) > 0.99


def test_clamped_logit_has_gradient_only_for_wrong_class():
    logits = torch.tensor([[40.0, 0.0], [40.0, 0.0]], requires_grad=True)
    opinion = losses.DirichletOpinion(convert_to_evidence(logits, "exp"))
    losses.compute_bce_loss(opinion, torch.tensor([0.0, 1.0]), stripe_weight=1).backward()
    true_class_gradient, wrong_class_gradient = logits.grad[:, 0].tolist()
    assert true_class_gradient == 0
    assert wrong_class_gradient == pytest.approx(0.5, abs=0.01)
