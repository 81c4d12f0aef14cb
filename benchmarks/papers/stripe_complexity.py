"""The parameter counts, multiply-adds and throughput of the stripe methods."""

import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import torch
from interleaved_timing import print_timing_table
from simulated_frames import simulate_tracking_scene
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from papers.classical import CLASSICAL_METHODS
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork
from weldsight.runtime.torch_backend import CudaGraphNetwork
from weldsight.training.onnx_export import convert_to_onnx

INPUT_SIZE_PX = (512, 256)
_INPUT_SHAPE = (1, *INPUT_SIZE_PX[::-1])  # (channels, height, width)


def print_complexity(networks: Mapping[str, nn.Module]) -> None:
    """Print the parameter count and the multiply-adds of each network."""
    print("| network | parameters, M | multiply-adds at 512 x 256, G |\n| --- | --- | --- |")
    for name, network in networks.items():
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, *_INPUT_SHAPE))
        parameter_count = sum(parameter.numel() for parameter in network.parameters())
        print(f"| {name} | {parameter_count / 1e6:.2f} | {counter.get_total_flops() / 2e9:.2f} |")


def print_throughput(networks: Mapping[str, nn.Module], device: str) -> None:
    """Time the networks and the classical methods, relative to the first network."""
    functions = {name: _compile_network(network, device) for name, network in networks.items()}
    gray = simulate_tracking_scene(0, arc=True).frame.astype(np.float32)
    for name, method in CLASSICAL_METHODS.items():
        functions[f"{name}, 1440 x 1080"] = partial(method, gray)
    print_timing_table(functions, next(iter(networks)), calls=15)


def _compile_network(network: nn.Module, device: str) -> Callable[[], object]:
    """Return a function that runs one inference in the backend that deployment uses."""
    if device == "cuda":
        return CudaGraphNetwork(network, INPUT_SIZE_PX).run
    with tempfile.TemporaryDirectory() as directory:
        graph_path = Path(directory, "model.onnx")
        onnx_model = convert_to_onnx(network, _INPUT_SHAPE, ["evidence"], fold=True)
        graph_path.write_bytes(onnx_model.SerializeToString())
        return OpenVinoGrayNetwork(graph_path).run
