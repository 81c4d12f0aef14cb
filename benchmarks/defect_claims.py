"""Measure the effect of anchor shapes, preprocessing, linking and curvature on the detector."""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter, laplace

from weldsight import DefectDetector
from weldsight.annotations import Annotation, stack_boxes
from weldsight.defects.inference import run_inference
from weldsight.io.datasets.detection.dataset import read_detection_dataset
from weldsight.networks.defects.factory import load_detector
from weldsight.runtime.model_card import DetectorCard, open_model
from weldsight.runtime.torch_backend import TorchColorNetwork
from weldsight.simulation.stereo.flaws import FLAW_LABELS, sample_flaws
from weldsight.simulation.stereo.scenes import simulate_pair, stereo_rig
from weldsight.stereo.rectification import StereoCamera
from weldsight.stereo.stereo_pair import StereoPair
from weldsight.training.defects.box_statistics import (
    FIXED_ANCHORS_PX,
    compute_mean_best_iou,
    compute_shape_priors,
)
from weldsight.training.defects.evaluate import collect_predictions
from weldsight.training.defects.metrics import PredictionRecord, compute_map50
from weldsight.training.defects.splits import rescale_annotations

DATA_DIRECTORY = Path(__file__).parents[2] / "shared/data/weld-defects"
PIPE_SCENE_COUNT = 60
MIN_PIPE_RADIUS_MM = 25  # The curvature input is 1 at this radius.
MAX_PIPE_RADIUS_MM = 60


def compare_anchors() -> None:
    """Print how well fixed anchors and the training priors fit the validation boxes."""
    dataset = read_detection_dataset(DATA_DIRECTORY)
    train_boxes_px, validation_boxes_px = (
        stack_boxes(rescale_annotations(samples, side_px=640))
        for samples in (dataset.train, dataset.validation)
    )
    anchor_sets = {"fixed": FIXED_ANCHORS_PX, "from `train`": compute_shape_priors(train_boxes_px)}
    for name, shapes_px in anchor_sets.items():
        iou = compute_mean_best_iou(validation_boxes_px, shapes_px)
        print(f"{len(shapes_px)} anchors, {name}: IoU {iou:.3f}")


def compare_variants() -> None:
    """Print the mAP50 of the shipped model with other processing options, without retraining."""
    dataset = read_detection_dataset(DATA_DIRECTORY)
    detector = DefectDetector()
    for name, overrides in (
        ("as shipped", {}),
        ("bilateral filter", {"denoise": True}),
        ("weld region", {"weld_region": True}),
        ("no chains", {"chained_classes": ()}),
    ):
        config = detector.card.network.model_copy(update=overrides)
        records = collect_predictions(
            detector.network, config, detector.card.classes, dataset.validation
        )
        print(f"{name}: mAP50 {compute_map50(records, dataset.classes):.3f}", flush=True)


def estimate_curvature(pair: StereoPair) -> torch.Tensor:
    """Return the detector's (1, 1, h, w) curvature input, from the Laplacian of the depth."""
    depth_mm = gaussian_filter(pair.coarse_points_mm[..., 2], 1)
    curvature_per_mm = np.abs(laplace(depth_mm)) / (pair.cell_size_px * pair.median_mm_per_px) ** 2
    normalized = np.nan_to_num(curvature_per_mm * MIN_PIPE_RADIUS_MM).clip(0, 1)
    return torch.tensor(normalized, dtype=torch.float32)[None, None]


def compare_curvature() -> None:
    """Print the mAP50 on simulated pipes, without and with the curvature input."""
    model_directory = open_model("fast", DetectorCard)
    network, classes = load_detector(model_directory), model_directory.card.classes
    backend = TorchColorNetwork(network)
    min_scores = np.full(len(classes), 0.01)
    camera = StereoCamera(stereo_rig())
    records_by_variant = {"without": [], "with": []}
    for index in range(PIPE_SCENE_COUNT):
        rng = np.random.default_rng([index, 24])
        flaws = sample_flaws(rng, 4)
        radius_mm = rng.uniform(MIN_PIPE_RADIUS_MM, MAX_PIPE_RADIUS_MM)
        scene = simulate_pair(rng, camera.rig, flaws=flaws, pipe_radius_mm=radius_mm)
        pair = StereoPair(camera, scene.left, scene.right)
        annotations = [Annotation(flaw.label, flaw.box_px) for flaw in scene.flaws]
        for name, curvature in (("without", None), ("with", estimate_curvature(pair))):
            with network.register_forward_pre_hook(
                lambda _, inputs, curvature=curvature: (*inputs, curvature)
            ):
                detections = run_inference(
                    backend, network.config, scene.left, min_scores, pair.median_mm_per_px
                ).detections
            labels = [classes[class_id] for class_id in detections.class_ids]
            records_by_variant[name].append(
                PredictionRecord.from_detections(
                    annotations, None, detections.boxes_px, detections.scores, labels
                )
            )
    for name, records in records_by_variant.items():
        print(f"{name} curvature: mAP50 {compute_map50(records, FLAW_LABELS):.3f}")


if __name__ == "__main__":
    benchmarks = {
        "anchors": compare_anchors,
        "variants": compare_variants,
        "curvature": compare_curvature,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(benchmarks), default=list(benchmarks))
    for part in parser.parse_args().parts:
        benchmarks[part]()
