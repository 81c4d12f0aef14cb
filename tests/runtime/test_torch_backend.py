"""Inference on a CUDA GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import simulate_stripe_scene, simulate_weld_image

from weldsight import DefectDetector, StripeFinder
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.networks.stripe.evidence import compute_stripe_probability
from weldsight.runtime.model_card import WEIGHTS_FILE, StripeCard, open_model
from weldsight.stripe.segmenter import StripeSegmenter

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@pytest.mark.parametrize("model", ["fast", "paper"])
def test_cuda_graph_matches_float32_on_successive_frames(model):
    model_directory = open_model(model, StripeCard)
    reference = EUFNet.load(model_directory.card.network, model_directory.path / WEIGHTS_FILE)
    segmenter = StripeSegmenter(model, "cuda")
    for seed in range(3):
        evidence = segmenter(convert_to_gray(simulate_stripe_scene(arc=True, seed=seed).frame))
        actual = compute_stripe_probability(torch.tensor(evidence))
        with torch.no_grad():
            image = torch.tensor(segmenter.network.input)[None, None]
            expected = compute_stripe_probability(reference(image))[0]
        assert (expected > 0.5).sum() > 500
        assert (actual - expected).abs().max() < 0.05


@pytest.mark.parametrize("model", ["fast", "paper"])
def test_black_frame_is_lost(model):
    finder = StripeFinder(model=model, device="cuda")
    assert finder(np.zeros((480, 640), np.uint8)).status == "lost"


def test_threads_create_and_run_finders_concurrently():
    def measure_median_error_px(seed):
        scene, finder = simulate_stripe_scene(seed=seed), StripeFinder(device="cuda")
        errors_px = [scene.compute_errors_px(finder(scene.frame).points_px) for _ in range(50)]
        return np.nanmedian(np.abs(np.concatenate(errors_px)))

    with ThreadPoolExecutor(3) as pool:
        assert max(pool.map(measure_median_error_px, range(6))) < 0.1


def test_gpu_detector_matches_cpu_detector(detector):
    pixels = simulate_weld_image("crack", "pore").pixels
    actual, expected = DefectDetector(device="cuda")(pixels), detector(pixels)
    assert actual.labels[0] == expected.labels[0]
    assert actual.boxes_px[0] == pytest.approx(expected.boxes_px[0], abs=4)
