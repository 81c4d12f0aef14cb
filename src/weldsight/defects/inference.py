"""Multi-scale inference: run a detector network on an image and merge its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.defects.box_voting import merge_fragments, vote_boxes
from weldsight.defects.candidates import (
    Candidates,
    concatenate_candidates,
    decode_level,
    decode_rows,
)
from weldsight.defects.crack_linking import LINK_SCORE_RATIO, link_cells
from weldsight.defects.masks import apply_hysteresis, compute_occlusion_mask
from weldsight.defects.occlusion.box_correction import ODDS_GAIN, correct_occluded_boxes
from weldsight.defects.preprocessing import denoise_image, find_weld_region
from weldsight.defects.scales import compute_input_size, resize_to_scale, select_scales
from weldsight.defects.tiling import NetworkFunction, run_tiled
from weldsight.geometry.boxes import compute_box_sizes
from weldsight.runtime.model_card import DETECTOR_STRIDES_PX, DetectorConfig
from weldsight.runtime.openvino_backend import OpenVinoColorNetwork, Precision

# Empirical range of box lengths that one scale is responsible for, in pixels of its input.
_MIN_BOX_LENGTH_PX = 24  # Shorter boxes are left to the next finer scale.
_MAX_BOX_LENGTH_PX = 120  # Longer boxes are left to the next coarser scale.

# Positions of the two mask heads among the network's outputs.
_OCCLUSION_OUTPUT = -2
_OUTLINE_OUTPUT = -1


@dataclass(frozen=True, eq=False)
class InferenceResult:
    """The merged output of all scales for one image."""

    detections: Candidates  # In image pixels, sorted by descending score.
    occluded: Mask  # (H, W)
    outline_logits: Floats  # Low-resolution map from the finest scale.


def load_cpu_network(
    graph_path: Path, config: DetectorConfig, precision: Precision = "auto", threads: int = 0
) -> NetworkFunction:
    """Load a detector graph for inference on the CPU.

    The `paper` preset always runs in float32: its graph holds boxes in pixels, which bfloat16
    would round to multiples of 4.
    """
    if config.preset == "paper":
        precision = "f32"
    return OpenVinoColorNetwork(graph_path, precision, threads)


class MultiScaleInference:
    """Inference on one 8-bit RGB image, in two stages.

    The constructor runs the coarsest scale, which yields the (H, W) mask `occluded`.
    `run_remaining_scales` completes the result. `min_scores` has one threshold per class.
    """

    def __init__(
        self,
        network: NetworkFunction,
        config: DetectorConfig,
        rgb: Image,
        min_scores: Floats,
        mm_per_px: float | None = None,
    ) -> None:
        self.rgb = rgb
        self._config = config
        self._min_scores = min_scores
        self._size = (rgb.shape[1], rgb.shape[0])
        self._scales = select_scales(self._size, config.side_px, mm_per_px)
        outputs = self._run_network(network, self._scales[0])
        self._occlusion_logits = apply_hysteresis(outputs[_OCCLUSION_OUTPUT][0])
        self.occluded = compute_occlusion_mask(self._occlusion_logits, self._size)
        self._coarsest_result = self._decode_scale(outputs, self._scales[0])

    def run_remaining_scales(self, network: NetworkFunction) -> InferenceResult:
        """Run the finer scales, if any, and merge the candidates of all scales."""
        finer_results = (
            self._decode_scale(self._run_network(network, scale), scale)
            for scale in self._scales[1:]
        )
        groups, outline_logits = zip(self._coarsest_result, *finer_results, strict=True)
        candidates = concatenate_candidates(groups)

        is_valid = compute_box_sizes(candidates.boxes_px).min(1) >= 1
        if self._config.weld_region:
            region_px, anchors_px = find_weld_region(self.rgb), candidates.anchors_px
            is_valid &= ((anchors_px >= region_px[:2]) & (anchors_px < region_px[2:])).all(1)

        chained_classes = self._config.chained_classes
        detections = _merge_candidates(
            candidates.select(is_valid), chained_classes, is_single_scale=len(groups) == 1
        )
        if self._occlusion_logits.max() > 0 and len(detections.scores):
            is_chained = np.isin(detections.class_ids, chained_classes)
            detections = correct_occluded_boxes(detections, self.occluded, is_chained)
        detections = detections.select(detections.scores >= self._min_scores[detections.class_ids])
        detections = detections.select(np.argsort(-detections.scores))
        return InferenceResult(detections, self.occluded, outline_logits[-1])

    def _run_network(self, network: NetworkFunction, scale: float) -> Sequence[Floats]:
        resized = resize_to_scale(self.rgb, scale)
        return run_tiled(network, denoise_image(resized) if self._config.denoise else resized)

    def _decode_scale(self, outputs: Sequence[Floats], scale: float) -> tuple[Candidates, Floats]:
        """Return the candidates of one scale in image pixels, and its outline logits."""
        candidates = _decode_outputs(
            outputs, self._occlusion_logits, self._config, self._min_scores
        )
        if len(self._scales) > 1:
            lengths_px = compute_box_sizes(candidates.boxes_px).max(1)
            is_in_range = (lengths_px > _MIN_BOX_LENGTH_PX) | (scale == self._scales[-1])
            is_in_range &= (lengths_px < _MAX_BOX_LENGTH_PX) | (scale == self._scales[0])
            # A hairline crack of any length may be visible only at a fine scale.
            is_chained = np.isin(candidates.class_ids, self._config.chained_classes)
            candidates = candidates.select(is_in_range | is_chained)

        factors = np.divide(self._size, compute_input_size(self._size, scale))
        width, height = self._size
        boxes_px = candidates.boxes_px * np.tile(factors, 2)
        candidates = candidates._replace(
            boxes_px=boxes_px.clip(0, (width, height, width, height)),
            anchors_px=candidates.anchors_px * factors,
        )
        return candidates, outputs[_OUTLINE_OUTPUT][0].copy()


def run_inference(
    network: NetworkFunction,
    config: DetectorConfig,
    rgb: Image,
    min_scores: Floats,
    mm_per_px: float | None = None,
) -> InferenceResult:
    """Run both stages of `MultiScaleInference` on an 8-bit RGB image."""
    inference = MultiScaleInference(network, config, rgb, min_scores, mm_per_px)
    return inference.run_remaining_scales(network)


def _decode_outputs(
    outputs: Sequence[Floats], occlusion_logits: Floats, config: DetectorConfig, min_scores: Floats
) -> Candidates:
    """Return the candidates of one scale, in pixels of the network's input."""
    # A candidate below its threshold may still join a chain, vote, or have its score raised.
    relaxed_scores = min(LINK_SCORE_RATIO, 1 / ODDS_GAIN) * min_scores
    if config.preset == "paper":
        return decode_rows(outputs[0], relaxed_scores)
    fine, coarse = (
        decode_level(maps, stride_px, relaxed_scores)
        for maps, stride_px in zip(outputs, DETECTOR_STRIDES_PX, strict=False)
    )
    groups = [fine, coarse.select(~np.isin(coarse.class_ids, config.chained_classes))]
    outline_logits = outputs[_OUTLINE_OUTPUT][0]
    for class_id in config.chained_classes:
        cells, min_score = coarse.select(coarse.class_ids == class_id), min_scores[class_id]
        if cells.scores.max(initial=-1) >= min_score:
            groups.append(link_cells(cells, outline_logits, occlusion_logits, min_score))
    return concatenate_candidates(groups)


def _merge_candidates(
    candidates: Candidates, chained_classes: Sequence[int], *, is_single_scale: bool
) -> Candidates:
    """Reduce the candidates of each class to one detection per defect."""
    groups = []
    for class_id in set(candidates.class_ids.tolist()):
        class_candidates = candidates.select(candidates.class_ids == class_id)
        detections = vote_boxes(class_candidates, is_single_scale=is_single_scale)
        groups.append(merge_fragments(detections) if class_id in chained_classes else detections)
    return concatenate_candidates(groups) if groups else candidates
