"""EUFNet and its building blocks."""

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from weldsight.networks.stripe.dysample import DySample
from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.networks.stripe.evidence import (
    compute_stripe_probability,
    compute_vacuity,
    normalize_min_max,
)
from weldsight.networks.stripe.ffc import RealDFT
from weldsight.networks.stripe.simeca import compute_simam_weights
from weldsight.training.stripe.recipes import RECIPES


@pytest.fixture(autouse=True)
def _seed_torch():
    torch.manual_seed(0)


def test_vacuity_and_probability_match_known_values():
    evidence = torch.tensor([[0.0, 0.0], [0.0, 8.0]])
    assert compute_vacuity(evidence).tolist() == pytest.approx([1, 0.2])
    assert compute_stripe_probability(evidence).tolist() == pytest.approx([0.5, 0.9])


def test_min_max_normalization_maps_constant_input_to_zero():
    maps = torch.stack([torch.full((2, 2), 0.3), torch.tensor([[0.2, 0.4], [0.6, 0.2]])])
    assert normalize_min_max(maps).flatten().tolist() == pytest.approx([0, 0, 0, 0, 0, 0.5, 1, 0])


@pytest.mark.parametrize("shape", [(32, 64), (5, 7)])
def test_matrix_dft_matches_fft_and_inverse_fft(shape):
    dft, features = RealDFT(shape), torch.randn(2, 3, *shape)
    expected = torch.fft.rfft2(features, norm="ortho")
    assert torch.allclose(dft(features), torch.cat([expected.real, expected.imag], 1), atol=1e-4)
    spectrum = torch.randn_like(dft(features))
    expected = torch.fft.irfft2(torch.complex(*spectrum.chunk(2, 1)), shape, norm="ortho")
    assert torch.allclose(dft.invert_spectrum(spectrum), expected, atol=1e-4)


def test_simam_weights_are_uniform_for_constant_input():
    weights = compute_simam_weights(torch.ones(1, 2, 4, 4))
    assert torch.allclose(weights, torch.tensor(0.5).sigmoid())


def test_dysample_starts_bilinear_and_depends_on_vacuity():
    upsampler, features, vacuity = DySample(3), torch.randn(2, 3, 6, 9), torch.rand(2, 1, 6, 9)
    bilinear = functional.interpolate(features, scale_factor=2, mode="bilinear")
    assert torch.allclose(upsampler(features, vacuity), bilinear, atol=1e-5)
    upsampler.offsets.weight.data[:, -1] = 1  # The last input channel is the vacuity.
    assert not torch.allclose(upsampler(features, vacuity), bilinear, atol=1e-2)


def test_paper_preset_matches_published_complexity():
    network = EUFNet(RECIPES["paper"].network).eval()
    with FlopCounterMode(display=False) as counter:
        evidence = network(torch.rand(1, 1, 256, 512))
    assert evidence.shape == (1, 256, 512, 2)
    assert evidence.min() >= 0
    assert counter.get_total_flops() / 2 == pytest.approx(1.5e9, rel=0.25)
    assert sum(map(torch.numel, network.parameters())) == pytest.approx(2.61e6, rel=0.25)
