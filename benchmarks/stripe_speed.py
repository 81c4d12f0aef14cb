"""Time the stripe networks and the finder against ERFNet, in one run at equal precision."""

import argparse
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from erfnet import build_erfnet
from interleaved_timing import print_timing_table
from simulated_frames import simulate_tracking_scene

from weldsight import StripeFinder
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork
from weldsight.runtime.torch_backend import CudaGraphNetwork
from weldsight.stripe.segmenter import StripeSegmenter
from weldsight.training.onnx_export import convert_to_onnx

INPUT_SIZE_PX = (512, 256)
FRAME_COUNT = 20


def load_baseline(
    device: str, precision: str, threads: int
) -> CudaGraphNetwork | OpenVinoGrayNetwork:
    """Return ERFNet on the back end that the stripe networks use."""
    if device == "cuda":
        return CudaGraphNetwork(build_erfnet(), INPUT_SIZE_PX)
    model = convert_to_onnx(build_erfnet(), (1, *INPUT_SIZE_PX[::-1]), ["scores"], fold=True)
    with tempfile.TemporaryDirectory() as directory:
        onnx_path = Path(directory, "erfnet.onnx")
        onnx_path.write_bytes(model.SerializeToString())
        return OpenVinoGrayNetwork(onnx_path, precision, threads)


def render_frames(size_px: tuple[int, int], arc: bool = True) -> list[np.ndarray]:
    """Return `FRAME_COUNT` simulated frames."""
    return [simulate_tracking_scene(seed, arc, size_px).frame for seed in range(FRAME_COUNT)]


def build_cases(device: str, precision: str, threads: int) -> dict[str, Callable[[], object]]:
    """Return the functions to time, by the title of their table row."""
    cases = {"ERFNet network": load_baseline(device, precision, threads).run}
    for model in ("fast", "paper"):
        cases[f"`{model}` network"] = StripeSegmenter(model, device, precision, threads).network.run
    base_frames = render_frames((1440, 1080))
    inputs = {
        "1440 x 1080, arc on": base_frames,
        "1440 x 1080, arc off": render_frames((1440, 1080), arc=False),
        "the same, vertical": [frame.T.copy() for frame in base_frames],
        "the same, 12 bits": [frame.astype(np.uint16) * 16 for frame in base_frames],
        "the same, RGB": [np.dstack([frame, frame // 4, frame // 4]) for frame in base_frames],
        "1440 x 1080, no stripe": [np.zeros_like(base_frames[0])],
        "640 x 480": render_frames((640, 480)),
        "4096 x 3000": render_frames((4096, 3000)),
    }
    for name, frames in inputs.items():
        finder = StripeFinder(device=device, precision=precision, threads=threads)
        cases[f"finder, {name}"] = map(finder, itertools.cycle(frames)).__next__
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("auto", "bf16", "f32"), default="auto")
    parser.add_argument("--threads", type=int, default=0)
    print_timing_table(build_cases(**vars(parser.parse_args())), "ERFNet")


if __name__ == "__main__":
    main()
