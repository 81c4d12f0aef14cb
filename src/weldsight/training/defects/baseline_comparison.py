"""Validation of a trained detector: comparison with its base model, and selection of linking."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from weldsight.array_types import Floats, Image
from weldsight.defects.inference import load_cpu_network
from weldsight.defects.tiling import NetworkFunction
from weldsight.runtime.model_card import GRAPH_FILE, DetectorCard, DetectorConfig, ModelDirectory
from weldsight.training.defects.evaluate import collect_predictions
from weldsight.training.defects.metrics import PredictionRecord, compute_map50
from weldsight.training.defects.splits import DetectionSplit
from weldsight.training.significance import ModelComparison, compare_models

_MIN_LINKING_GAIN = 0.03  # AP50 that a class must gain to have its cells linked. Empirical.


def find_comparable_classes(base_card: DetectorCard | None, split: DetectionSplit) -> list[str]:
    """Return the classes of the base model, if any, that occur in the validation images."""
    if base_card is None:
        return []
    labels = {annotation.label for sample in split.validation for annotation in sample.annotations}
    return [label for label in base_card.classes if label in labels]


def collect_base_predictions(
    base_model: ModelDirectory[DetectorCard], split: DetectionSplit
) -> list[PredictionRecord]:
    """Run `base_model` on the validation images."""
    config = base_model.card.network
    network = load_cpu_network(base_model.path / GRAPH_FILE, config)
    return collect_predictions(network, config, base_model.card.classes, split.validation)


def compare_map50(
    before: Sequence[PredictionRecord], after: Sequence[PredictionRecord], classes: Sequence[str]
) -> ModelComparison:
    """Test whether the mAP50 of `classes` changed from `before` to `after`."""
    compute_metric = partial(compute_map50, classes=classes)
    return compare_models(f"mAP50 of {', '.join(classes)}", compute_metric, before, after)


def select_linked_classes(
    model_directory: Path, config: DetectorConfig, split: DetectionSplit
) -> tuple[DetectorConfig, list[PredictionRecord], list[PredictionRecord]]:
    """Enable cell linking for each further class whose validation AP50 it clearly improves.

    Returns the updated config, and the validation predictions of the graph in `model_directory`
    with the original config and with the updated one.
    """
    network = load_cpu_network(model_directory / GRAPH_FILE, config)
    all_linked = config.model_copy(update={"chained_classes": tuple(range(config.class_count))})
    if config.preset == "paper" or all_linked == config:
        records = collect_predictions(network, config, split.classes, split.validation)
        return config, records, records
    original_records: list[PredictionRecord] = []
    linked_records: list[PredictionRecord] = []
    for sample in split.validation:
        cached_network = _memoize_network(network)
        original_records += collect_predictions(cached_network, config, split.classes, [sample])
        linked_records += collect_predictions(cached_network, all_linked, split.classes, [sample])
    improved_classes = [
        label
        for label in split.classes
        if (compute_map50(linked_records, [label]) or 0)
        > (compute_map50(original_records, [label]) or 0) + _MIN_LINKING_GAIN
    ]
    class_ids = sorted({*config.chained_classes, *map(split.classes.index, improved_classes)})
    updated_records = [
        PredictionRecord(
            original.ground_truth,
            original.predictions.replace_classes(improved_classes, linked.predictions),
        )
        for original, linked in zip(original_records, linked_records, strict=True)
    ]
    updated_config = config.model_copy(update={"chained_classes": tuple(class_ids)})
    return updated_config, original_records, updated_records


def _memoize_network(network: NetworkFunction) -> NetworkFunction:
    """Wrap `network` so that it runs once per distinct input."""
    cache: dict[tuple[tuple[int, ...], int], list[Floats]] = {}

    def run_cached(image: Image) -> list[Floats]:
        key = (image.shape, hash(image.tobytes()))
        if key not in cache:
            cache[key] = [output.copy() for output in network(image)]
        return cache[key]

    return run_cached
