"""CPU inference on ONNX graphs with OpenVINO."""

import importlib
import os
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args

from weldsight.array_types import Floats, Image, Size
from weldsight.errors import WeldsightError
from weldsight.runtime.model_card import make_corrupt_model_error

Precision = Literal["auto", "f32", "bf16"]

# A static-shape graph runs 10% faster, but compiling it takes as long as 20 inferences.
_STATIC_SHAPE_MIN_CALLS = 100  # Calls with one input shape before it gets a static graph.
_MAX_STATIC_SHAPES = 4  # Static graphs per network. Empirical.
_EVIDENCE_OPERATIONS = ("Exp", "SoftPlus")
_STAGE_COUNT = 2


def import_openvino() -> ModuleType:
    """Import OpenVINO with its telemetry disabled, which must be done before the import."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    return importlib.import_module("openvino")


def describe_processor(precision: Precision) -> tuple[str, Precision]:
    """Return the CPU name and the effective precision, which is bf16 only if the CPU has it."""
    if precision not in get_args(Precision):
        raise WeldsightError(f"unknown precision {precision!r}. Use 'auto', 'f32' or 'bf16'.")
    get_cpu_property = partial(_get_core().get_property, "CPU")
    use_bf16 = precision != "f32" and "BF16" in get_cpu_property("OPTIMIZATION_CAPABILITIES")
    return get_cpu_property("FULL_DEVICE_NAME").strip(), "bf16" if use_bf16 else "f32"


@cache
def _get_core() -> Any:
    return import_openvino().Core()


class _OpenVinoNetwork:
    """Base class that compiles a graph for minimum latency. `threads=0` lets OpenVINO choose."""

    def __init__(self, graph_path: Path, precision: Precision, threads: int) -> None:
        self._graph_path = graph_path
        self._core = _get_core()
        _, self.precision = describe_processor(precision)
        self._compile_config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # The caller's other threads share these cores.
        }

    def _create_request(self, transform: Callable[[Any], Any]) -> Any:
        """Read the graph, apply `transform` to it, and return an inference request for it."""
        try:
            return self._compile_graph(transform).create_infer_request()
        except RuntimeError as error:
            raise make_corrupt_model_error(self._graph_path, "OpenVINO cannot load it") from error

    def _compile_graph(self, transform: Callable[[Any], Any]) -> Any:
        model = transform(self._core.read_model(self._graph_path))
        return self._core.compile_model(model, "CPU", self._compile_config)


class OpenVinoGrayNetwork(_OpenVinoNetwork):
    """Network for one grayscale frame of a fixed size. Write the frame to `input`, then `run`.

    `size_px` is the input (width, height); None keeps the size stored in the graph.
    """

    def __init__(
        self,
        graph_path: Path,
        precision: Precision = "auto",
        threads: int = 0,
        size_px: Size | None = None,
    ) -> None:
        super().__init__(graph_path, precision, threads)
        self._request = self._create_request(partial(_set_input_size, size_px=size_px))
        self.input: Floats = self._request.get_input_tensor().data[0, 0]
        self._output: Floats = self._request.get_output_tensor().data[0]

    def run(self) -> Floats:
        """Run inference on `input`, and return the output buffer that the next call overwrites."""
        self._request.infer(share_outputs=True)
        return self._output


class OpenVinoTwoStageNetwork(_OpenVinoNetwork):
    """Stripe network that also outputs the evidence of Stage I, which its graph keeps internal."""

    def __init__(self, graph_path: Path, precision: Precision = "auto", threads: int = 0) -> None:
        super().__init__(graph_path, precision, threads)
        self._request = self._create_request(self._add_stage_one_output)

    def __call__(self, image: Floats) -> tuple[Floats, Floats]:
        """Return new (h, w, 2) and (H, W, 2) evidence of the two stages for an (H, W) `image`."""
        stage_two, stage_one = self._request.infer(image[None, None]).values()
        return stage_one[0], stage_two[0]

    def _add_stage_one_output(self, model: Any) -> Any:
        """Add the first evidence activation with two channels, last, as an output of `model`."""
        activations = [
            node
            for node in model.get_ordered_ops()
            if node.get_type_name() in _EVIDENCE_OPERATIONS and list(node.shape)[3:] == [2]
        ]
        if len(activations) < _STAGE_COUNT:
            raise WeldsightError(
                f"{self._graph_path}: expected an evidence activation for each of {_STAGE_COUNT} "
                f"stages, found {len(activations)}. Use a model from `weldsight train stripe`."
            )
        model.add_outputs(activations[0].output(0))
        return model


class OpenVinoColorNetwork(_OpenVinoNetwork):
    """Network for one 8-bit RGB image of any size. Frequent sizes get a static-shape graph."""

    def __init__(self, graph_path: Path, precision: Precision = "auto", threads: int = 0) -> None:
        super().__init__(graph_path, precision, threads)
        self._dynamic_request = self._create_request(_add_rgb_preprocessing)
        self._call_counts: Counter[tuple[int, ...]] = Counter()
        self._static_requests: dict[tuple[int, ...], Any] = {}

    def __call__(self, rgb: Image) -> list[Floats]:
        """Return the outputs for (H, W, 3) `rgb`, without batch axis. The next call reuses them."""
        shape = rgb.shape[:2]
        self._call_counts[shape] += 1
        if (
            self._call_counts[shape] == _STATIC_SHAPE_MIN_CALLS
            and len(self._static_requests) < _MAX_STATIC_SHAPES
        ):
            transform = partial(_add_rgb_preprocessing, shape=shape)
            self._static_requests[shape] = self._create_request(transform)
        request = self._static_requests.get(shape, self._dynamic_request)
        outputs = request.infer(rgb[None], share_inputs=True, share_outputs=True)
        return [output[0] for output in outputs.values()]


def _set_input_size(model: Any, size_px: Size | None) -> Any:
    """Change the input (width, height) of `model` to `size_px`, unless that is None.

    The only constant shapes in the graph must be those of a final channels-last pixel shuffle.
    """
    if size_px is None:
        return model
    openvino = import_openvino()
    image_input = model.get_parameters()[0]
    *_, old_height_px, old_width_px = image_input.shape
    width_px, height_px = size_px
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Reshape":
            continue
        shape = list(node.shape)
        if len(shape) > 3 and shape[2] > 1:
            shape[1] = shape[1] * height_px // old_height_px
            shape[2] = shape[2] * width_px // old_width_px
            node.input(1).replace_source_output(openvino.opset13.constant(shape).output(0))
    image_input.set_partial_shape(openvino.PartialShape([1, 1, height_px, width_px]))
    model.validate_nodes_and_infer_types()
    return model


def _add_rgb_preprocessing(model: Any, shape: tuple[int, ...] | None = None) -> Any:
    """Make `model` accept uint8 NHWC input, which OpenVINO converts in a single pass.

    `shape` fixes the input (height, width); None leaves it dynamic.
    """
    if shape:
        model.reshape([1, 3, *shape])
    openvino = import_openvino()
    processor = openvino.preprocess.PrePostProcessor(model)
    input_tensor = processor.input().tensor()
    input_tensor.set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    processor.input().model().set_layout(openvino.Layout("NCHW"))
    return processor.build()
