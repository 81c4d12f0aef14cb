"""Conversion of networks to ONNX, for model directories and for export to other runtimes."""

import importlib.util
import json
import logging
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx
import torch
from safetensors.torch import save

from weldsight.errors import WeldsightError
from weldsight.io.atomic_write import replace_atomically, write_atomically
from weldsight.io.output.manifest import compute_sha256
from weldsight.runtime.model_card import (
    CARD_FILE,
    FORMAT_VERSION,
    GRAPH_FILE,
    WEIGHTS_FILE,
    ModelCard,
    ModelDirectory,
)
from weldsight.runtime.openvino_backend import import_openvino

_MAX_PROBABILITY_ERROR = 1e-3  # Between ONNX Runtime and PyTorch, in an export. Empirical.
_FLOAT16_SUFFIX = ".f16"  # Names a float16 initializer that a Cast node converts to float32.
_SAFETENSORS_PREFIX_BYTES = 8  # A safetensors file starts with its header size, as a uint64.


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry disabled, or raise `WeldsightError` if missing."""
    if importlib.util.find_spec("onnxruntime") is None:
        raise WeldsightError(
            "export and quantization require ONNX Runtime, which is not installed and has no "
            "build for Python 3.15. Install the `train` extra under Python 3.14."
        )
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it during import.
    return importlib.import_module("onnxruntime")


def convert_to_onnx(
    network: torch.nn.Module,
    input_shape: tuple[int, int, int],
    output_names: Sequence[str],
    fold: bool,
    dynamic_size: bool = False,
) -> onnx.ModelProto:
    """Trace `network` on one input of shape (channels, height, width).

    `fold` folds batch norms and constants, after which the weights lose their names.
    `dynamic_size` accepts any height and width that are multiples of 32.
    """
    dynamic_axes = {axis: 32 * torch.export.Dim(name, min=2) for axis, name in ((2, "h"), (3, "w"))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network,
            (torch.zeros(1, *input_shape),),
            input_names=["image"],
            output_names=output_names,
            dynamic_shapes=(dynamic_axes,) if dynamic_size else None,
            opset_version=18,
            optimize=fold,
            verbose=False,
        )
    assert program is not None
    return _clear_metadata(program.model_proto)


def fold_stored_graph(
    model_directory: ModelDirectory[Any], network: torch.nn.Module
) -> onnx.ModelProto | None:
    """Return a model's own graph with the float32 weights of `network`, folded for export.

    This gives what `convert_to_onnx` does with `fold`, without tracing. Returns None if the graph
    embeds its weights.
    """
    onnx_model = load_graph_template(model_directory)
    if onnx_model is None:
        return None
    state = network.state_dict()
    for initializer in onnx_model.graph.initializer:
        if initializer.external_data:
            weights = state[initializer.name].numpy()
            initializer.CopyFrom(onnx.numpy_helper.from_array(weights, initializer.name))
    return fold_graph(onnx_model)


def fold_graph(onnx_model: onnx.ModelProto) -> onnx.ModelProto:
    """Return `onnx_model` with its batch norms and constants folded."""
    from onnxscript.optimizer import optimize  # Slow to import, and fine-tuning does not need it.

    return _clear_metadata(optimize(onnx.shape_inference.infer_shapes(onnx_model)))


def make_size_dynamic(onnx_model: onnx.ModelProto) -> None:
    """Free the height and width of an unfolded, fully convolutional graph, in place."""
    graph = onnx_model.graph
    graph.ClearField("value_info")
    for value in (*graph.input, *graph.output):
        height, width = value.type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = f"{value.name}_height", f"{value.name}_width"


def _clear_metadata(onnx_model: onnx.ModelProto) -> onnx.ModelProto:
    """Remove the exporter's metadata, whose stack traces contain paths of the training machine."""
    graph = onnx_model.graph
    values = (*graph.value_info, *graph.input, *graph.output, *graph.initializer)
    for message in (graph, *graph.node, *values):
        message.ClearField("metadata_props")
    return onnx_model


def load_graph_template(model_directory: ModelDirectory[Any]) -> onnx.ModelProto | None:
    """Load a model's graph without its weights, for reuse by a network fine-tuned from it.

    This avoids tracing, which takes as long as 100 training steps. Returns None if the graph embeds
    its weights, as an int8 graph does.
    """
    onnx_model = onnx.load_model_from_string((model_directory.path / GRAPH_FILE).read_bytes())
    graph = onnx_model.graph
    if not any(initializer.external_data for initializer in graph.initializer):
        return None
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if node.op_type == "Cast" and node.input[0].endswith(_FLOAT16_SUFFIX):
            del graph.node[index]
    for initializer in graph.initializer:
        initializer.name = initializer.name.removesuffix(_FLOAT16_SUFFIX)
    for output in graph.output:
        # The channel count of a detector's outputs changes with its classes.
        for dimension in output.type.tensor_type.shape.dim[1:2]:
            dimension.Clear()
    return onnx_model


def write_network(
    network: torch.nn.Module, onnx_model: onnx.ModelProto | None, output_directory: Path
) -> None:
    """Write the safetensors weights and, unless it is None, the unfolded `onnx_model`.

    The graph refers to the safetensors file as external data, so the weights are stored once.
    """
    serialized_weights = save(
        {
            name: (tensor.half() if tensor.ndim > 1 else tensor).contiguous()
            for name, tensor in network.state_dict().items()
        }
    )
    write_atomically(output_directory / WEIGHTS_FILE, serialized_weights)
    if onnx_model:
        _link_external_weights(onnx_model, serialized_weights)
        write_atomically(output_directory / GRAPH_FILE, onnx_model.SerializeToString())


def write_card(output_directory: Path, card_type: type[ModelCard], **fields: Any) -> None:
    """Write the model card. Call this last: the card marks the directory as a complete model."""
    card = card_type(
        format_version=FORMAT_VERSION,
        task=card_type.TASK,
        graph_sha256=compute_sha256(output_directory / GRAPH_FILE),
        weights_sha256=compute_sha256(output_directory / WEIGHTS_FILE),
        **fields,
    )
    write_atomically(output_directory / CARD_FILE, card.model_dump_json(indent=2).encode() + b"\n")


def check_export_path(model_directory: ModelDirectory[Any], output_path: Path) -> None:
    """Raise `WeldsightError` unless the model can be exported to `output_path`."""
    if output_path.suffix.lower() not in (".onnx", ".xml"):
        raise WeldsightError(
            f"{output_path}: unsupported extension {output_path.suffix!r}. "
            "Use .onnx, or .xml for OpenVINO."
        )
    import_onnxruntime()
    if output_path.resolve() == (model_directory.path / GRAPH_FILE).resolve():
        raise WeldsightError(
            f"{output_path}: the export would overwrite the model's graph. Choose another path."
        )


def write_export(
    model_directory: ModelDirectory[Any], onnx_model: onnx.ModelProto, output_path: Path
) -> list[Path]:
    """Write an `.onnx` file, or OpenVINO's `.xml` and `.bin` files, and return their paths."""
    onnx.helper.set_model_props(onnx_model, {"weldsight": model_directory.card.model_dump_json()})
    serialized_model = onnx_model.SerializeToString()
    if output_path.suffix.lower() == ".onnx":
        write_atomically(output_path, serialized_model)
        return [output_path]
    openvino = import_openvino()
    weights_path = output_path.with_suffix(".bin")
    with (
        replace_atomically(output_path) as temporary_graph_path,
        replace_atomically(weights_path) as temporary_weights_path,
    ):
        openvino_model = openvino.Core().read_model(serialized_model)
        openvino.serialize(openvino_model, temporary_graph_path, temporary_weights_path)
    return [output_path, weights_path]


def verify_export(onnx_model: onnx.ModelProto, measure_error: Callable[[Any], float]) -> float:
    """Return the maximum probability error of `onnx_model`, and raise if it exceeds the limit.

    `measure_error` takes an ONNX Runtime session, and compares its outputs with PyTorch's.
    """
    session = import_onnxruntime().InferenceSession(
        onnx_model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    error = measure_error(session)
    if not error <= _MAX_PROBABILITY_ERROR:  # also true for NaN
        raise WeldsightError(
            f"ONNX Runtime and PyTorch differ by {error:.2g} in probability, above the limit of "
            f"{_MAX_PROBABILITY_ERROR}, so nothing was written. "
            "Upgrade torch, onnxscript and onnxruntime together."
        )
    return error


def _link_external_weights(onnx_model: onnx.ModelProto, serialized_weights: bytes) -> None:
    """Replace the graph's initializers with references into the safetensors file, in place."""
    header_size = int.from_bytes(serialized_weights[:_SAFETENSORS_PREFIX_BYTES], "little")
    data_offset = _SAFETENSORS_PREFIX_BYTES + header_size
    header = json.loads(serialized_weights[_SAFETENSORS_PREFIX_BYTES:data_offset])
    graph = onnx_model.graph
    graph.ClearField("value_info")
    for initializer in graph.initializer:
        entry = header.get(initializer.name)
        if entry is None:
            continue
        start, end = entry["data_offsets"]
        initializer.dims[:] = entry["shape"]
        initializer.raw_data = b""  # `set_external_data` requires this field to be present.
        onnx.external_data_helper.set_external_data(
            initializer, WEIGHTS_FILE, offset=data_offset + start, length=end - start
        )
        initializer.ClearField("raw_data")
        if entry["dtype"] == "F16":
            float16_name = initializer.name + _FLOAT16_SUFFIX
            cast_node = onnx.helper.make_node(
                "Cast", [float16_name], [initializer.name], to=onnx.TensorProto.FLOAT
            )
            graph.node.insert(0, cast_node)
            initializer.name = float16_name
            initializer.data_type = onnx.TensorProto.FLOAT16
