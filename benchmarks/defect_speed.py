"""Time the complete defect detector against YOLO11n's network alone, at equal precision.

This requires Ultralytics (AGPL), which is not a dependency of weldsight:
`pip install --no-deps ultralytics psutil requests`. YOLO's weights are random, because they do not
affect its speed.
"""

import argparse
import itertools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from interleaved_timing import print_timing_table

from weldsight import DefectDetector
from weldsight.runtime.openvino_backend import OpenVinoGrayNetwork
from weldsight.simulation.defects.scenes import add_disturbances, simulate_weld
from weldsight.training.onnx_export import convert_to_onnx

IMAGE_SIZES = ((640, 640), (320, 240), (1280, 720), (1440, 1080))


def build_yolo_network(class_count: int, precision: str, threads: int) -> OpenVinoGrayNetwork:
    """Export YOLO11n for 640 x 640 input, and load it into the detector's runtime."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=directory, YOLO_VERBOSE="false")
        from ultralytics.nn.tasks import DetectionModel

        network = DetectionModel("yolo11n.yaml", nc=class_count, verbose=False).eval().fuse()
        head = network.model[-1]
        head.export, head.format = True, "openvino"
        graph = convert_to_onnx(network, (3, 640, 640), ["boxes"], fold=True)
        graph_path = Path(directory, "yolo.onnx")
        graph_path.write_bytes(graph.SerializeToString())
        return OpenVinoGrayNetwork(graph_path, precision, threads)


def render_images(size: tuple[int, int], count: int) -> list[np.ndarray]:
    """Return `count` disturbed weld images, rendered 640 px wide and resized to `size`."""
    images = []
    for index in range(count):
        rng = np.random.default_rng([index, 21])
        image = simulate_weld(rng, (640, 640 * size[1] // size[0]))
        add_disturbances(rng, image)
        images.append(cv2.resize(image.pixels, size))
    return images


def build_cases(model: str, precision: str, threads: int) -> dict[str, Callable[[], object]]:
    """Return the functions to time, by name. The first is the reference."""
    detector = DefectDetector(model=model, precision=precision, threads=threads)
    yolo_network = build_yolo_network(len(detector.card.classes), precision, threads)
    cases = {"YOLO11n network, 640 x 640": yolo_network.run}
    for width, height in IMAGE_SIZES:
        images = itertools.cycle(render_images((width, height), count=16))
        cases[f"detector, {width} x {height}"] = map(detector, images).__next__
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fast")
    parser.add_argument("--precision", choices=("auto", "bf16", "f32"), default="auto")
    parser.add_argument("--threads", type=int, default=0)
    options = parser.parse_args()
    cases = build_cases(options.model, options.precision, options.threads)
    print_timing_table(cases, "YOLO11n", calls=20)


if __name__ == "__main__":
    main()
