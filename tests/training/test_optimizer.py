"""The combined Muon and AdamW optimizer."""

import torch

from weldsight.training.optimizer import MuonAdamW


def test_kernels_and_biases_converge_on_quadratic_loss():
    layer = torch.nn.Conv2d(16, 32, 3)
    expected_weight, expected_bias = 0.1 * torch.randn(32, 16, 3, 3), 0.5
    optimizer = MuonAdamW(layer.parameters())
    for step in range(100):
        optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 100)
        optimizer.zero_grad()
        weight_loss = (layer.weight - expected_weight).square().sum()
        bias_loss = (layer.bias - expected_bias).square().sum()
        (weight_loss + bias_loss).backward()
        optimizer.step()
    assert (layer.weight - expected_weight).abs().max() < 0.03
    assert (layer.bias - expected_bias).abs().max() < 0.03
