"""Serialization of a stripe network as a model directory, and export to other runtimes."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from pydantic import JsonValue

from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.networks.stripe.evidence import compute_stripe_probability
from weldsight.runtime.model_card import WEIGHTS_FILE, ModelDirectory, StripeCard, open_model
from weldsight.stripe.normalization import normalize_intensity
from weldsight.training import onnx_export
from weldsight.training.stripe.synthetic_stream import SyntheticStripeStream

_VERIFICATION_FRAME_COUNT = 4


def write_stripe_model(
    network: EUFNet,
    output_directory: Path,
    training_metadata: dict[str, JsonValue],
    base_model: ModelDirectory[StripeCard] | None = None,
) -> None:
    """Write a model directory, reusing the graph of `base_model` if `network` was tuned from it."""
    network = copy.deepcopy(network).cpu().float().eval()
    template = onnx_export.load_graph_template(base_model) if base_model else None
    onnx_model = template or _trace_network(network, fold=False)
    onnx_export.write_network(network, onnx_model, output_directory)
    onnx_export.write_card(
        output_directory,
        StripeCard,
        network=network.config,
        classes=("background", "stripe"),
        training=training_metadata,
    )


def export_stripe_model(model: str | Path, output_path: Path) -> tuple[list[Path], float]:
    """Export `model` in float32.

    Returns the written paths, and the maximum probability error of ONNX Runtime against PyTorch.
    """
    model_directory = open_model(model, StripeCard)
    onnx_export.check_export_path(model_directory, output_path)
    network = EUFNet.load(model_directory.card.network, model_directory.path / WEIGHTS_FILE)
    stored_graph = onnx_export.fold_stored_graph(model_directory, network)
    onnx_model = stored_graph or _trace_network(network, fold=True)
    error = onnx_export.verify_export(onnx_model, partial(_measure_export_error, network))
    return onnx_export.write_export(model_directory, onnx_model, output_path), error


def _trace_network(network: EUFNet, fold: bool) -> onnx.ModelProto:
    input_shape = (1, network.config.height_px, network.config.width_px)
    return onnx_export.convert_to_onnx(network, input_shape, ["evidence"], fold)


def _measure_export_error(network: EUFNet, session: Any) -> float:
    """Return the maximum probability difference of `session` and `network` on simulated frames."""
    stream = SyntheticStripeStream(np.random.default_rng(0), network.config.size_px)
    errors = []
    for _ in range(_VERIFICATION_FRAME_COUNT):
        image = normalize_intensity(stream.sample_scene().frame, network.config.scaling)[None, None]
        (exported_evidence,) = session.run(None, {"image": image})
        actual = compute_stripe_probability(torch.from_numpy(exported_evidence))
        with torch.no_grad():
            expected = compute_stripe_probability(network(torch.from_numpy(image)))
        errors.append((actual - expected).abs().max())
    return float(torch.stack(errors).max())
