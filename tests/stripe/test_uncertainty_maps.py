"""The Stage I mask, the vacuity map and the Stage II mask."""

import numpy as np
import pytest
import torch
from support import simulate_stripe_scene

from weldsight import StripeFinder
from weldsight.imaging.resize import resize_area
from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.runtime.model_card import WEIGHTS_FILE, StripeCard, open_model
from weldsight.stripe.detection import StripeDetection
from weldsight.stripe.normalization import normalize_intensity
from weldsight.stripe.result import Stripe
from weldsight.stripe.uncertainty_maps import UncertaintyMapper

SCENE = simulate_stripe_scene(size=(640, 480), sigma_px=4)


@pytest.mark.parametrize("model", ["fast", "paper"])
def test_stage_outputs_equal_those_of_pytorch(finder, model):
    detection = finder.detect(SCENE.frame)
    maps = UncertaintyMapper(model=model, precision="f32")(detection)
    directory = open_model(model, StripeCard)
    config = directory.card.network
    network = EUFNet.load(config, directory.path / WEIGHTS_FILE)
    image = normalize_intensity(resize_area(detection.gray, config.size_px), config.scaling)
    images = torch.from_numpy(image)[None, None]
    with torch.no_grad():
        stage_one = network.compute_evidence(network.stage_one(images).logits)[0].numpy()
        stage_two = network(images)[0].numpy()
    assert np.allclose(maps.stage_one_evidence, stage_one, rtol=0.01, atol=0.01)
    assert np.allclose(maps.stage_two_evidence, stage_two, rtol=0.01, atol=0.01)


def test_maps_have_frame_size_and_orientation_with_roi():
    frame, roi = SCENE.frame.T, (60, 40, 440, 600)
    detection = StripeFinder(roi=roi, threads=1).detect(frame)
    mapper = UncertaintyMapper(roi=roi)
    maps = mapper(detection)
    mask, vacuity = maps.render_stage_two_mask(), maps.render_vacuity()
    x, y = detection.stripe.points_px.round().astype(int).T
    assert mask.shape == vacuity.shape == maps.render_stage_one_mask().shape == frame.shape
    assert (mask[y, x] == 255).mean() > 0.95
    assert (mask > 0).mean() < 0.05
    assert vacuity[y, x].mean() > 2 * vacuity[40:600, 60:440].mean()
    assert not vacuity[:40].any()

    lost = StripeDetection(Stripe.lost(frame.shape[::-1]), detection.gray)
    assert np.array_equal(mapper(lost).render_stage_two_mask(), mask)
