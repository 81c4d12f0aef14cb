"""`DefectDetector`, the public interface of defect detection."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weldsight.array_types import Image, Mask
from weldsight.concurrency import ObjectPool
from weldsight.defects.inference import MultiScaleInference, load_cpu_network
from weldsight.defects.occlusion.temporal_fill import FillTask, iter_fill_tasks
from weldsight.defects.result import Defects
from weldsight.defects.tiling import NetworkFunction
from weldsight.errors import WeldsightError
from weldsight.geometry.boxes import compute_mask_coverage
from weldsight.imaging.conversion import BitDepthConverter
from weldsight.optional_dependencies import require_extra
from weldsight.runtime.devices import Device, is_gpu
from weldsight.runtime.model_card import GRAPH_FILE, DetectorCard, open_model
from weldsight.runtime.openvino_backend import Precision

# In gray levels. A frame with a smaller range is dark, blank or saturated; empirical.
_MIN_INTENSITY_RANGE = 12
_INTENSITY_SAMPLE_COUNT = 48  # Along the shorter side, for measuring that range.

# The built-in `map`, or a parallel equivalent that preserves order.
MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class _FirstPass(NamedTuple):
    """The state of one frame of a sequence before its occluded pixels are filled."""

    inference: MultiScaleInference
    occluded: Mask


class DefectDetector:
    """Detector of weld defects in images. Instances are thread-safe.

    Args:
        min_score: Score threshold for all classes. None uses the model's per-class thresholds.
        model: "fast" for the shipped model, or the path of a model directory.
        device: The device that runs the network.
        torch_mask: (H, W), true where something fixed to the camera always occludes the view.
        precision: Floating-point precision on the CPU.
        threads: Number of CPU threads per inference; 0 uses all cores.
    """

    def __init__(
        self,
        min_score: float | None = None,
        model: str | Path = "fast",
        device: Device = "cpu",
        torch_mask: Mask | None = None,
        precision: Precision = "auto",
        threads: int = 0,
    ) -> None:
        if min_score is not None and not 0 <= min_score <= 1:
            raise WeldsightError(f"min_score must be from 0 to 1, got {min_score}.")
        model_directory = open_model(model, DetectorCard)
        self.card = card = model_directory.card
        self.thresholds = (
            dict(card.thresholds) if min_score is None else dict.fromkeys(card.classes, min_score)
        )
        self._torch_mask = None if torch_mask is None else np.array(torch_mask, bool)

        def load_network() -> NetworkFunction:
            if not is_gpu(device):
                graph_path = model_directory.path / GRAPH_FILE
                return load_cpu_network(graph_path, card.network, precision, threads)
            with require_extra("cuda"):
                from weldsight.networks.defects.factory import load_detector
                from weldsight.runtime.torch_backend import TorchColorNetwork, require_gpu
            require_gpu()
            return TorchColorNetwork(load_detector(model_directory).fold_branches().cuda())

        self._network_pool = ObjectPool(load_network)
        self.network = self._network_pool.first

    def __call__(self, frame: Image, mm_per_px: float | None = None) -> Defects:
        """Detect defects in an (H, W, 3) RGB or (H, W) gray `frame` of any bit depth.

        If `mm_per_px`, the pixel size on the weld, is given, the network runs once at the
        matching scale. Otherwise a large frame is processed at several scales. `frame` is not
        modified.
        """
        if mm_per_px is not None and not 0 < mm_per_px < math.inf:
            raise WeldsightError(f"mm_per_px must be finite and > 0, got {mm_per_px}.")
        return self.detect_with_mask(self.prepare_frame(frame), self._torch_mask, mm_per_px)

    def sequence(self, frames: Iterable[Image]) -> Iterator[Defects]:
        """Yield the defects of each frame, with its occluded pixels filled from nearby frames."""
        return (defects for _, defects in self.detect_recording(frames))

    def detect_recording(
        self, frames: Iterable[Image], map_function: MapFunction = map
    ) -> Iterator[tuple[Image, Defects]]:
        """Yield each frame as 8-bit RGB, together with its result from `sequence`.

        All frames share one bit-depth estimate. Up to 32 frames are read ahead.
        """
        converter = BitDepthConverter()
        # Copy each frame, because a camera may reuse its buffer.
        rgb_frames = (self.prepare_frame(frame, converter).copy() for frame in frames)
        fill_tasks = iter_fill_tasks(map_function(self._run_first_pass, rgb_frames))
        return map_function(self._run_second_pass, fill_tasks)

    def prepare_frame(self, frame: Image, sensor_depth: BitDepthConverter | None = None) -> Image:
        """Validate `frame` and return it as 8-bit RGB.

        `sensor_depth` tracks the camera's bit depth; None infers it from this frame alone.
        """
        rgb = (sensor_depth or BitDepthConverter()).convert_frame(frame)
        if self._torch_mask is not None and self._torch_mask.shape != frame.shape[:2]:
            raise WeldsightError(
                f"the torch mask must have the frame's shape {frame.shape[:2]}, "
                f"got {self._torch_mask.shape}. Draw the mask on a frame from this camera."
            )
        return rgb

    def detect_with_mask(
        self, rgb: Image, occlusion_mask: Mask | None, mm_per_px: float | None = None
    ) -> Defects:
        """Detect defects in 8-bit `rgb`, using `occlusion_mask` instead of the torch mask."""
        return self._finish_inference(self._start_inference(rgb, mm_per_px), occlusion_mask)

    def _run_first_pass(self, rgb: Image) -> tuple[Image, Mask, _FirstPass]:
        """Run the coarsest scale, which predicts the frame's occlusion mask."""
        inference = self._start_inference(rgb)
        occluded = inference.occluded | _compute_static_occlusion(rgb, self._torch_mask)
        return rgb, occluded, _FirstPass(inference, occluded)

    def _run_second_pass(self, item: tuple[FillTask, _FirstPass]) -> tuple[Image, Defects]:
        """Detect on the filled frame, or resume the first pass if nothing could be filled."""
        run_fill, (inference, occluded) = item
        filled_rgb, filled = run_fill()
        if not filled.any():
            return inference.rgb, self._finish_inference(inference, self._torch_mask)
        defects = self.detect_with_mask(filled_rgb, occluded & ~filled)
        return inference.rgb, replace(defects, recovered=filled & ~defects.occluded)

    def _start_inference(self, rgb: Image, mm_per_px: float | None = None) -> MultiScaleInference:
        min_scores = np.array([self.thresholds[label] for label in self.card.classes])
        with self._network_pool.acquire() as network:
            return MultiScaleInference(network, self.card.network, rgb, min_scores, mm_per_px)

    def _finish_inference(
        self, inference: MultiScaleInference, occlusion_mask: Mask | None
    ) -> Defects:
        with self._network_pool.acquire() as network:
            result = inference.run_remaining_scales(network)
        detections = result.detections
        static_occlusion = _compute_static_occlusion(inference.rgb, occlusion_mask)
        if static_occlusion.any():
            is_visible = compute_mask_coverage(detections.boxes_px, static_occlusion) < 1
            detections = detections.select(is_visible)
        return Defects(
            boxes_px=detections.boxes_px,
            scores=detections.scores,
            labels=[self.card.classes[class_id] for class_id in detections.class_ids.tolist()],
            occluded=result.occluded | static_occlusion,
            recovered=np.zeros(static_occlusion.shape, bool),
            _outline_logits=result.outline_logits,
        )


def _compute_static_occlusion(rgb: Image, occlusion_mask: Mask | None) -> Mask:
    """Return the pixels that count as occluded regardless of the network's prediction.

    These are all pixels of a blank frame, and otherwise those of `occlusion_mask`.
    """
    step = max(1, min(rgb.shape[:2]) // _INTENSITY_SAMPLE_COUNT)
    channel_sums = rgb[::step, ::step].sum(axis=2, dtype=np.int16)
    if np.ptp(channel_sums) < 3 * _MIN_INTENSITY_RANGE:
        return np.ones(rgb.shape[:2], bool)
    return np.zeros(rgb.shape[:2], bool) if occlusion_mask is None else occlusion_mask
