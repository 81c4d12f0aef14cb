"""Stripe models in other formats and precisions, compared with PyTorch in float32."""

import sys
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import torch
from support import simulate_stripe_scene

from weldsight import WeldsightError
from weldsight.imaging.grayscale import convert_to_gray
from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.networks.stripe.evidence import compute_stripe_probability
from weldsight.runtime.model_card import WEIGHTS_FILE, StripeCard, open_model
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork
from weldsight.runtime.torch_backend import optimize_for_inference
from weldsight.stripe.segmenter import StripeSegmenter
from weldsight.training.stripe.export import export_stripe_model, write_stripe_model


class Reference(NamedTuple):
    """A shipped model, with its PyTorch output for one input."""

    model: str
    network: EUFNet
    image: torch.Tensor
    probability: np.ndarray


def compute_probability(evidence):
    return compute_stripe_probability(torch.as_tensor(evidence)).numpy()


@pytest.fixture(params=["fast", "paper"])
def reference(request):
    model_directory = open_model(request.param, StripeCard)
    network = EUFNet.load(model_directory.card.network, model_directory.path / WEIGHTS_FILE)
    segmenter = StripeSegmenter(request.param, "cpu", "f32")
    deployed = compute_probability(
        segmenter(convert_to_gray(simulate_stripe_scene(arc=True).frame))
    )
    image = torch.tensor(segmenter.network.input)[None, None]
    with torch.no_grad():
        expected = compute_probability(network(image)[0])
        assert (expected > 0.5).sum() > 500
        assert deployed == pytest.approx(expected, abs=2e-3)
        yield Reference(request.param, network, image, expected)


def test_export_matches_pytorch(reference, tmp_path):
    suffix = {"fast": ".xml", "paper": ".onnx"}[reference.model]
    paths, error = export_stripe_model(reference.model, tmp_path / f"stripe{suffix}")
    assert error < 1e-3
    assert sorted(tmp_path.iterdir()) == sorted(paths)
    if suffix == ".onnx":
        onnx.checker.check_model(paths[0])
        assert b"site-packages" not in paths[0].read_bytes()
        assert all(
            dim.dim_value for dim in onnx.load(paths[0]).graph.output[0].type.tensor_type.shape.dim
        )
    exported = OpenVinoGrayNetwork(paths[0], "f32")
    exported.input[:] = reference.image[0, 0]
    assert compute_probability(exported.run()) == pytest.approx(reference.probability, abs=2e-3)


def test_graph_template_takes_new_weights_repeatedly(reference, tmp_path):
    model, network = reference.model, reference.network
    next(network.parameters()).mul_(0.5)  # exact in half precision
    for output_directory in (tmp_path / "first", tmp_path / "second"):
        write_stripe_model(network, output_directory, {}, open_model(model, StripeCard))
        model = output_directory
    deployed = StripeSegmenter(model, "cpu", "f32").network
    deployed.input[:] = reference.image[0, 0]
    expected = compute_probability(network(reference.image)[0])
    assert compute_probability(deployed.run()) == pytest.approx(expected, abs=2e-3)
    assert np.abs(expected - reference.probability).max() > 0.1


def test_float16_network_matches_float32(reference):
    network = optimize_for_inference(reference.network)
    actual = compute_probability(network(reference.image.half())[0])
    assert np.abs(actual - reference.probability).max() < 0.05


def test_export_rejects_unknown_extension(tmp_path):
    with pytest.raises(WeldsightError, match=r"\.onnx"):
        export_stripe_model("fast", tmp_path / "stripe.pt")


def test_export_without_onnx_runtime_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(WeldsightError, match=r"Python 3\.14"):
        export_stripe_model("fast", tmp_path / "stripe.onnx")
    assert not any(tmp_path.iterdir())
