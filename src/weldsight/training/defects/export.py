"""Serialization of a defect detector into a model directory, and export to other runtimes."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from weldsight.io.atomic_write import write_atomically
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.networks.defects.factory import Detector, load_detector
from weldsight.runtime.model_card import GRAPH_FILE, DetectorCard, open_model
from weldsight.simulation.defects.scenes import simulate_weld
from weldsight.training import onnx_export
from weldsight.training.defects.quantization import quantize_graph
from weldsight.training.defects.splits import DetectionSplit

_OUTPUT_NAMES = {
    "fast": ("fine", "coarse", "hidden", "outline"),
    "paper": ("candidates", "hidden", "outline"),
}
_TRACED_SHAPE = (3, 256, 320)


def write_defect_network(
    network: Detector,
    split: DetectionSplit,
    int8: bool,
    output_directory: Path,
    graph_template: onnx.ModelProto | None,
) -> None:
    """Write the weights and the graph of a model directory, but not its card.

    The network is traced if `graph_template` is None. With `int8`, it is always traced, and then
    quantized with the training images of `split`.
    """
    network = copy.deepcopy(network).cpu().float().eval()
    if int8:
        onnx_export.write_network(network, None, output_directory)
        float_model = _trace_network(network.fold_branches(), fold=True)
        onnx_model = quantize_graph(float_model, network.config, split.train)
        write_atomically(output_directory / GRAPH_FILE, onnx_model.SerializeToString())
    else:
        onnx_model = graph_template or _trace_network(network, fold=False)
        onnx_export.write_network(network, onnx_model, output_directory)


def export_defect_model(
    model: str | Path, output_path: Path, calibration_data: Path | None = None
) -> tuple[list[Path], float]:
    """Export `model` in float32, or in int8 if `calibration_data` is the path of a dataset.

    Returns the written paths, and the maximum probability error of ONNX Runtime against PyTorch
    before quantization.
    """
    model_directory = open_model(model, DetectorCard)
    onnx_export.check_export_path(model_directory, output_path)
    dataset = read_detection_dataset(calibration_data) if calibration_data else None
    network = load_detector(model_directory)
    # A stored `paper` graph still has its branched convolutions.
    is_fast = network.config.preset == "fast"
    stored_graph = onnx_export.fold_stored_graph(model_directory, network) if is_fast else None
    onnx_model = stored_graph or _trace_network(network.fold_branches(), fold=True)
    error = onnx_export.verify_export(onnx_model, partial(_measure_export_error, network))
    if dataset:
        onnx_model = quantize_graph(onnx_model, network.config, dataset.train or dataset.validation)
    return onnx_export.write_export(model_directory, onnx_model, output_path), error


def _trace_network(network: Detector, fold: bool) -> onnx.ModelProto:
    output_names = _OUTPUT_NAMES[network.config.preset]
    if network.config.preset == "paper":
        return onnx_export.convert_to_onnx(
            network, _TRACED_SHAPE, output_names, fold, dynamic_size=True
        )
    # No layer of `fast` depends on the input's size, and symbolic sizes make tracing slow.
    onnx_model = onnx_export.convert_to_onnx(network, _TRACED_SHAPE, output_names, fold=False)
    onnx_export.make_size_dynamic(onnx_model)
    return onnx_export.fold_graph(onnx_model) if fold else onnx_model


def _measure_export_error(network: Detector, session: Any) -> float:
    """Return the maximum probability difference of `session` and `network` on a simulated weld."""
    pixels = simulate_weld(np.random.default_rng(0), (384, 288)).pixels
    image = pixels.transpose(2, 0, 1)[None].astype(np.float32)
    actual_logits = [torch.from_numpy(output) for output in session.run(None, {"image": image})]
    with torch.no_grad():
        expected_logits = list(network(torch.from_numpy(image)))
    if network.config.preset == "paper":
        # Near-ties can reorder the candidates, so compare only the top score of each class.
        for outputs in (actual_logits, expected_logits):
            outputs[0] = outputs[0][..., 4:].amax(1).logit()
    return max(
        float((expected.sigmoid() - actual.sigmoid()).abs().max())
        for expected, actual in zip(expected_logits, actual_logits, strict=True)
    )
