"""Distillation, recalibration and augmentation in stripe fine-tuning."""

from copy import deepcopy
from itertools import islice

import numpy as np
import pytest
import torch

from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.runtime.model_card import WEIGHTS_FILE, StripeCard, open_model
from weldsight.training.data_echoing import DataEchoer
from weldsight.training.stripe.datasets import StripeTrainingDataset
from weldsight.training.stripe.fine_tuning import (
    FineTuningModule,
    calibrate_odds_exponent,
    make_fine_tuning_recipe,
)
from weldsight.training.stripe.recipes import RECIPES
from weldsight.training.stripe.samples import StripeSample, simulate_validation_samples


@pytest.fixture(scope="module")
def base_network():
    model_directory = open_model("fast", StripeCard)
    return EUFNet.load(model_directory.card.network, model_directory.path / WEIGHTS_FILE)


def scale_logits(network, factor):
    """Return a copy of `network` whose odds are raised to approximately the power `factor`."""
    scaled_network = deepcopy(network)
    for parameter in scaled_network.stage_two.head.parameters():
        parameter.data *= factor
    return scaled_network


def measure_peak_intensity(image, stripe_rows, offsets):
    """Return the median over columns of the maximum intensity at `offsets` from the stripe."""
    height, width = image.shape
    rows = (stripe_rows + offsets[:, None]) % height
    return np.median(image[rows, np.arange(width)].max(0))


def test_distillation_gradient_vanishes_at_base_network(base_network):
    dataset = StripeTrainingDataset([], 1, base_network.config, seed=0, label_simulated=False)
    images, targets = (
        torch.stack(tensors).float() for tensors in zip(*islice(dataset, 4), strict=True)
    )

    def compute_gradient_norm(network):
        module = FineTuningModule(
            network,
            make_fine_tuning_recipe(RECIPES["fast"]),
            max_steps=1,
            echoer=DataEchoer(echo_factor=1, batch_size=4),
            base_network=base_network,
        )
        module.eval()._compute_stage_losses(images, targets).sum().backward()
        return float(network.stage_two.head.weight.grad.norm())

    unchanged_norm = compute_gradient_norm(deepcopy(base_network))
    assert unchanged_norm < 0.01 * compute_gradient_norm(scale_logits(base_network, 0.8))


def test_odds_exponent_restores_confidence(base_network):
    samples = simulate_validation_samples(base_network.config.size_px, 6)
    frames = [sample.frame for sample in samples]
    base_exponent = base_network.config.odds_exponent
    # The candidate exponents are 5% apart.
    unchanged_exponent = calibrate_odds_exponent(base_network, base_network, frames)
    assert unchanged_exponent == pytest.approx(base_exponent, rel=0.03)
    exponent = calibrate_odds_exponent(scale_logits(base_network, 0.6), base_network, frames)
    # It is only approximately 1 / 0.6 of it, because the odds are ratios of evidence + 1.
    assert exponent == pytest.approx(base_exponent / 0.6, rel=0.25)


def test_dataset_interleaves_simulated_frames_and_never_flips_vertically(base_network):
    frame, coverage = np.zeros((2, 256, 512), np.uint8)
    frame[120:124] = coverage[120:124] = 255
    frame[140:144] = 255  # a reflection below the stripe
    dataset = StripeTrainingDataset(
        [StripeSample(frame, coverage)], 0.25, base_network.config, seed=0, label_simulated=False
    )
    items = [(image[0].numpy(), target.numpy()) for image, target in islice(dataset, 16)]
    is_simulated = [bool(target.max() < 0) for _, target in items]
    assert is_simulated == [False, False, False, True] * 4
    offsets = np.arange(16, 26)
    for image, target in items:
        if target.max() > 0:
            above = measure_peak_intensity(image, target.argmax(0), -offsets)
            below = measure_peak_intensity(image, target.argmax(0), offsets)
            assert below > 0.9 > above
