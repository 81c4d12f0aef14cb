"""Inference with PyTorch, for CUDA GPUs and for validation during training."""

import threading

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from weldsight.array_types import Floats, Image, Size
from weldsight.errors import WeldsightError

_WARMUP_ITERATIONS = 3  # Eager runs before capture, which keep lazy initialization out of it.
_CAPTURE_LOCK = threading.Lock()  # A process can capture only one CUDA graph at a time.


def require_gpu() -> None:
    """Raise `WeldsightError` unless PyTorch can use a CUDA GPU."""
    if not torch.cuda.is_available():
        raise WeldsightError(
            "device is `cuda`, but PyTorch finds no CUDA GPU. "
            "Check the NVIDIA driver, or use the device `cpu`."
        )


def optimize_for_inference(network: nn.Module) -> nn.Module:
    """Fuse batch norms into convolutions, and convert to channels-last float16, in place."""
    for block in list(network.eval().modules()):
        if not isinstance(block, nn.Sequential):
            continue
        match list(block.children()):
            case [nn.Conv2d() as conv, nn.BatchNorm2d() as norm, *_]:
                block[0], block[1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
    return network.half().to(memory_format=torch.channels_last)


class TorchColorNetwork:
    """Network for one 8-bit RGB image of any size, run on the device of its parameters."""

    def __init__(self, network: nn.Module) -> None:
        self._network = network

    def __call__(self, rgb: Image) -> list[Floats]:
        """Return the outputs for (H, W, 3) `rgb`, without their batch axis."""
        device = next(self._network.parameters()).device
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            images = torch.tensor(rgb, device=device)[None].permute(0, 3, 1, 2).float()
            outputs = self._network(images)
        return [output[0].cpu().numpy() for output in outputs]


class CudaGraphNetwork:
    """Float16 network for one grayscale frame. Write the frame to `input`, then `run`.

    It replays one CUDA graph, because kernel launches dominate the latency at batch size 1.
    """

    precision = "f16"

    def __init__(self, network: nn.Module, size_px: Size) -> None:
        require_gpu()
        with _CAPTURE_LOCK:
            self._capture_graph(network, size_px)

    def _capture_graph(self, network: nn.Module, size_px: Size) -> None:
        width_px, height_px = size_px
        # The graph refers to the memory of these weights, so the network must stay alive.
        self._network = optimize_for_inference(network).cuda()
        self._host_input = torch.zeros(1, 1, height_px, width_px, pin_memory=True)
        self._graph = torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.no_grad(), torch.cuda.stream(self._stream):
            self._device_input = self._host_input.cuda()
            for _ in range(_WARMUP_ITERATIONS):
                self._network(self._device_input.half())
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._device_output = self._network(self._device_input.half()).contiguous()
        self._host_output = torch.empty(self._device_output.shape, pin_memory=True)
        self.input: Floats = self._host_input.numpy()[0, 0]

    def run(self) -> Floats:
        """Run inference on `input`, and return the output buffer that the next call overwrites."""
        with torch.cuda.stream(self._stream):
            self._device_input.copy_(self._host_input, non_blocking=True)
            self._graph.replay()
            self._host_output.copy_(self._device_output, non_blocking=True)
        self._stream.synchronize()
        output: Floats = self._host_output.numpy()[0]
        return output
