"""The rows of the defect tables: shipped or newly trained detectors with one modification."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from papers.runner import ExperimentConfig, Metrics
from papers.training import BATCH_SIZE, BatchCache, count_steps, train_module
from weldsight.annotations import AnnotatedImage
from weldsight.defects.inference import load_cpu_network
from weldsight.defects.tiling import NetworkFunction
from weldsight.io.datasets.detection.sample import DetectionSample
from weldsight.networks.defects.factory import Detector, load_detector
from weldsight.runtime.model_card import DetectorCard, DetectorConfig, open_model
from weldsight.runtime.torch_backend import TorchColorNetwork
from weldsight.simulation.defects.welding_torch.occlusion import occlude_box
from weldsight.training.defects.batch import DetectionBatch
from weldsight.training.defects.config import RECIPES, DefectTrainingConfig
from weldsight.training.defects.dataset import DefectCropDataset, SamplingConfig
from weldsight.training.defects.evaluate import collect_predictions
from weldsight.training.defects.export import export_defect_model
from weldsight.training.defects.fast_losses import compute_level_losses, match_cells
from weldsight.training.defects.initialization import initialize_detector
from weldsight.training.defects.metrics import compute_detection_metrics
from weldsight.training.defects.module import CosineSchedule, DefectModule
from weldsight.training.defects.paper_losses import REPULSION_WEIGHT
from weldsight.training.defects.repulsion import compute_box_repulsion, compute_truth_repulsion
from weldsight.training.defects.splits import DetectionSplit, load_detection_split
from weldsight.training.defects.teachers import load_teacher


@cache
def _load_split(data_directory: Path) -> DetectionSplit:
    return load_detection_split([data_directory], added_classes=[])


def _generate_batches(config: ExperimentConfig, seed: int) -> Iterator[DetectionBatch]:
    split = _load_split(config.data_directory)
    sampling = SamplingConfig(
        config.side_px, BATCH_SIZE, simulated_fraction=0.5, torch_fraction=0.45
    )
    detector_config = open_model("fast", DetectorCard).card.network  # It sets only the scale.
    return iter(DefectCropDataset(split.train, split.classes, detector_config, sampling, seed))


CROP_CACHE = BatchCache(_generate_batches)


class _IdentityGate(nn.Module):
    def forward(self, features: Tensor, occlusion: Tensor) -> Tensor:
        return features


def bypass_gate(network: Detector) -> None:
    """Replace the occlusion gate with the identity."""
    network.gate = _IdentityGate()


def disable_extrapolation(network: Detector) -> None:
    """Zero the gate's box filter, so that the generator inpaints all occluded cells."""
    network.gate.window.zero_()


def disable_generator(network: Detector) -> None:
    """Zero the output of the gate's generator."""
    _freeze_at_zero(network.gate.generator[-1])


def freeze_anchor_shapes(network: Detector) -> None:
    """Give every anchor the mean shape of the data. The heatmap still sets the locations."""
    _freeze_at_zero(network.anchors.shape)


def compute_level_losses_with_repulsion(
    outputs: Tensor, batch: DetectionBatch, stride_px: int, length_range_px: tuple[float, float]
) -> Tensor:
    """Return `compute_level_losses` with the paper's two repulsion terms added to the box loss."""
    cells = match_cells(outputs, batch, stride_px, length_range_px)
    truth_repulsions, box_repulsions = [], []
    for image_index, class_ids in enumerate(batch.class_ids):
        is_in_image = cells.image_indices == image_index
        boxes_px, defect_indices = cells.boxes_px[is_in_image], cells.defect_indices[is_in_image]
        true_boxes_px = batch.boxes_px[image_index][class_ids >= 0]
        truth_repulsions.append(
            compute_truth_repulsion(
                boxes_px, true_boxes_px[defect_indices], true_boxes_px, defect_indices
            )
        )
        box_repulsions.append(compute_box_repulsion(boxes_px, defect_indices))
    terms = map(torch.cat, (truth_repulsions, box_repulsions))
    repulsion = sum(term.sum() / max(len(term), 1) for term in terms)
    level_losses = compute_level_losses(outputs, batch, stride_px, length_range_px)
    return level_losses + outputs.new_tensor([0, REPULSION_WEIGHT]) * repulsion


def _freeze_at_zero(layer: nn.Module) -> None:
    for parameter in layer.requires_grad_(False).parameters():
        parameter.zero_()


@dataclass(frozen=True)
class _OccludedSample:
    """A validation sample in which a simulated torch occludes 30 to 70% of one defect."""

    sample: DetectionSample
    seed: tuple[int, ...]
    has_occlusion_mask = True

    def read(self) -> AnnotatedImage:
        image = self.sample.read()
        rng = np.random.default_rng(self.seed)
        if image.marks:
            annotation = image.marks[rng.integers(len(image.marks))]
            occlude_box(rng, image, annotation.box_px, rng.uniform(0.3, 0.7))
        return image


def _evaluate_network(
    network: NetworkFunction,
    detector_config: DetectorConfig,
    classes: tuple[str, ...],
    split: DetectionSplit,
) -> Metrics:
    occluded_samples = [
        _OccludedSample(sample, seed=(index, 25)) for index, sample in enumerate(split.validation)
    ]
    original, occluded = (
        compute_detection_metrics(
            collect_predictions(network, detector_config, classes, samples), split.classes
        )
        for samples in (split.validation, occluded_samples)
    )
    metrics = {
        "mAP50": original.map50,
        "small defects": original.map50_by_size["small"],
        "with a torch": occluded.map50,
        "25 to 75% hidden": occluded.map50_by_grade["medium"],
    }
    return {name: None if value is None else 100 * value for name, value in metrics.items()}


@dataclass(frozen=True)
class DetectorVariant:
    """The shipped detector or, given `training_options`, a new one trained after `modify`."""

    training_options: Mapping[str, object] | None = None  # fields of `DefectTrainingConfig`
    modify: Callable[[Detector], None] | None = None  # changes the network in place
    patches: Mapping[str, object] = field(default_factory=dict)  # replacements, by dotted name

    @property
    def is_trained(self) -> bool:
        """Whether this variant trains a network."""
        return self.training_options is not None

    def compute_metrics(self, config: ExperimentConfig, seed: int) -> Metrics:
        """Train or load the detector, and evaluate it, with `patches` applied."""
        split = _load_split(config.data_directory)
        with ExitStack() as stack:
            for target, replacement in self.patches.items():
                stack.enter_context(patch(target, replacement))
            if self.is_trained:
                network, classes = self._train_network(config, split, seed), split.classes
            else:
                model_directory = open_model("fast", DetectorCard)
                network = load_detector(model_directory).to(config.device)
                classes = model_directory.card.classes
                if self.modify:
                    self.modify(network)
            return _evaluate_network(TorchColorNetwork(network), network.config, classes, split)

    def _train_network(
        self, config: ExperimentConfig, split: DetectionSplit, seed: int
    ) -> Detector:
        torch.manual_seed(seed)
        training_config = DefectTrainingConfig(
            data=(), from_scratch=True, pretrained=config.pretrained, **self.training_options
        )
        network, _ = initialize_detector(training_config, split)
        if self.modify:
            self.modify(network)
        learning_rate = RECIPES[network.config.preset].learning_rate
        schedule = CosineSchedule(count_steps(config), learning_rate, freeze_stem=config.pretrained)
        teacher = load_teacher(training_config.teacher) if training_config.teacher else None
        module = DefectModule(network, split.classes, schedule, [], teacher)
        train_module(
            module, map(DetectionBatch._make, CROP_CACHE.read_batches(config, seed)), config
        )
        return network


class QuantizedVariant:
    """The shipped detector in int8, on the CPU."""

    is_trained = False

    def compute_metrics(self, config: ExperimentConfig, seed: int) -> Metrics:
        """Export the detector in int8, and evaluate the exported graph."""
        card = open_model("fast", DetectorCard).card
        with tempfile.TemporaryDirectory() as directory:
            graph_path = Path(directory, "int8.onnx")
            export_defect_model("fast", graph_path, calibration_data=config.data_directory)
            network = load_cpu_network(graph_path, card.network)
            split = _load_split(config.data_directory)
            return _evaluate_network(network, card.network, card.classes, split)
