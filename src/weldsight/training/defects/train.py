"""The defect training pipeline, from labeled images to a model directory."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from onnx import ModelProto
from pydantic import JsonValue

from weldsight.errors import WeldsightError
from weldsight.io.figures import write_figure
from weldsight.runtime.devices import Device
from weldsight.runtime.model_card import (
    CARD_FILE,
    GRAPH_FILE,
    WEIGHTS_FILE,
    DetectorCard,
    DetectorConfig,
    ModelDirectory,
)
from weldsight.training.defects.baseline_comparison import (
    collect_base_predictions,
    compare_map50,
    find_comparable_classes,
    select_linked_classes,
)
from weldsight.training.defects.box_statistics import plot_box_statistics, summarize_boxes
from weldsight.training.defects.config import RECIPES, DefectRecipe, DefectTrainingConfig
from weldsight.training.defects.dataset import DefectCropDataset, SamplingConfig
from weldsight.training.defects.export import write_defect_network
from weldsight.training.defects.initialization import initialize_detector
from weldsight.training.defects.metrics import compute_map50
from weldsight.training.defects.module import LOSS_NAMES, METRIC_NAMES, CosineSchedule, DefectModule
from weldsight.training.defects.splits import (
    DetectionSplit,
    load_detection_split,
    rescale_annotations,
)
from weldsight.training.defects.teachers import load_teacher
from weldsight.training.defects.thresholds import select_thresholds
from weldsight.training.history import CURVES_FILE, HISTORY_FILE
from weldsight.training.onnx_export import load_graph_template, write_card
from weldsight.training.significance import ModelComparison
from weldsight.training.time_budget import TimeBudget, resolve_max_steps
from weldsight.training.trainer import TrainingSession, interpolate_weights, prepare_run

STATISTICS_FILE = "boxes.png"
OUTPUT_FILES = (CARD_FILE, GRAPH_FILE, WEIGHTS_FILE, CURVES_FILE, HISTORY_FILE, STATISTICS_FILE)
_TRACING_TIME_S = 15  # Reserved for tracing a new ONNX graph. Empirical.


@dataclass(frozen=True)
class DefectTrainingResult:
    """The summary of a completed run. The field names are JSON keys."""

    map50: float | None  # of the final validation
    resumed_at_step: int | None  # None if the run was not resumed
    notes: list[str]  # messages about the data
    simulated_classes: tuple[str, ...]
    steps: int
    fine_tuned: bool
    against_start: dict[str, ModelComparison]  # with the base model: `held_out`, if comparable
    dropped_classes: list[str]  # of the base model, which the new model lacks


def train_defect_model(
    config: DefectTrainingConfig,
    output_directory: Path,
    device: Device = "cpu",
    show_progress: bool = False,
    get_elapsed_s: Callable[[], float] | None = None,
) -> DefectTrainingResult | None:
    """Train a model into `output_directory`, resuming from the checkpoint there, if any.

    `get_elapsed_s` is the clock for `config.minutes`. Under torchrun, only rank 0 writes the model,
    and the other ranks return None.
    """
    time_budget = TimeBudget(config.minutes, get_elapsed_s)
    max_steps = resolve_max_steps(config.steps, config.minutes)
    prepare_run(output_directory, device, config.seed)
    if config.added_classes and config.simulated_share == 0:
        raise WeldsightError(
            "--add-class requires --simulated-share > 0, got 0: "
            "an added class is learned from simulation."
        )
    split = load_detection_split(config.data, config.added_classes)
    network, base_model = initialize_detector(config, split)
    base_card = base_model.card if base_model else None
    if config.kept_share:
        _check_interpolation(config.kept_share, base_card, split)
    base_state = deepcopy(network.state_dict()) if config.kept_share else {}
    detector_config = network.config
    recipe = _resolve_recipe(config, detector_config, base_card, split)
    settings = _build_settings(config, recipe, detector_config, split)
    session = TrainingSession(
        output_directory, settings, device, LOSS_NAMES, METRIC_NAMES, time_budget
    )
    annotations = rescale_annotations(split.train, detector_config.side_px)
    statistics_figure = plot_box_statistics(annotations, detector_config.shapes_px)
    write_figure(output_directory / STATISTICS_FILE, statistics_figure)
    graph_template = _load_reusable_graph(config, base_model)
    comparable_classes = find_comparable_classes(base_card, split)
    with time_budget.reserve_time(extra_s=0 if graph_template else _TRACING_TIME_S):
        base_records = (
            collect_base_predictions(base_model, split) if base_model and comparable_classes else []
        )

    sampling = SamplingConfig(
        recipe.crop_px, recipe.batch_size, recipe.simulated_share, recipe.torch_share
    )
    dataset = DefectCropDataset(
        split.train, split.classes, detector_config, sampling, session.derive_data_seed(config.seed)
    )
    # On a CPU, the stem takes 20% of a step, and its pretrained edge filters need no training.
    freeze_stem = device == "cpu" and (config.pretrained or base_model is not None)
    schedule = CosineSchedule(max_steps, recipe.learning_rate, freeze_stem)
    teacher = load_teacher(config.teacher) if config.teacher else None
    module = DefectModule(network, split.classes, schedule, split.validation, teacher)
    # One validation step evaluates all images, so the loader has a single placeholder batch.
    metrics = session.fit(
        module, dataset, batch_size=None, validation_loader=[0], show_progress=show_progress
    )
    if metrics is None:
        return None

    interpolate_weights(network, base_state, config.kept_share)
    write_defect_network(network, split, config.int8, output_directory, graph_template)
    detector_config, original_records, records = select_linked_classes(
        output_directory, detector_config, split
    )
    comparisons = {}
    if comparable_classes:
        comparisons["held_out"] = compare_map50(base_records, original_records, comparable_classes)
    simulated_classes = split.find_simulated_classes(base_card)
    results: dict[str, JsonValue] = {
        "held_out_photographs": len(split.validation),
        "held_out_scores": dict(metrics),
        "stored_map50": compute_map50(records, split.classes),
        "against_start": {name: asdict(comparison) for name, comparison in comparisons.items()},
        "boxes": summarize_boxes(annotations),
        "started_from": base_card.training if base_card else None,
    }
    session.finalize_model(
        lambda metadata: write_card(
            output_directory,
            DetectorCard,
            network=detector_config,
            classes=split.classes,
            thresholds=select_thresholds(records, split.classes),
            simulated_classes=simulated_classes,
            training=metadata | results,
        )
    )
    return DefectTrainingResult(
        map50=metrics["map50"],
        resumed_at_step=session.resume_step or None,
        notes=split.notes,
        simulated_classes=simulated_classes,
        steps=session.completed_steps,
        fine_tuned=base_model is not None,
        against_start=comparisons,
        dropped_classes=split.find_dropped_classes(base_card),
    )


def _find_new_classes(base_card: DetectorCard, split: DetectionSplit) -> list[str]:
    return [label for label in split.classes if label not in base_card.classes]


def _check_interpolation(
    fraction: float, base_card: DetectorCard | None, split: DetectionSplit
) -> None:
    """Raise `WeldsightError` unless a base model has weights for every class of `split`."""
    if base_card is None:
        raise WeldsightError(
            f"--keep {fraction} requires a base model, but this run trains a new network. "
            "Remove --keep, or fine-tune a model."
        )
    if new_classes := _find_new_classes(base_card, split):
        raise WeldsightError(
            f"--keep {fraction} requires a base model with all classes of the data, but it lacks "
            f"{', '.join(new_classes)}. Remove --keep."
        )


def _resolve_recipe(
    config: DefectTrainingConfig,
    detector_config: DetectorConfig,
    base_card: DetectorCard | None,
    split: DetectionSplit,
) -> DefectRecipe:
    """Return the preset's recipe, adjusted for the kind of run and overridden by `config`."""
    recipe = RECIPES[detector_config.preset]
    recipe = replace(recipe, crop_px=min(recipe.crop_px, detector_config.side_px))
    if base_card:
        has_new_classes = bool(_find_new_classes(base_card, split))
        recipe = recipe.adapt_to_fine_tuning(has_new_classes)
    return recipe.apply_overrides(config)


def _build_settings(
    config: DefectTrainingConfig,
    recipe: DefectRecipe,
    detector_config: DetectorConfig,
    split: DetectionSplit,
) -> dict[str, JsonValue]:
    """Return the effective settings, as the checkpoint and the model card store them."""
    resolved: dict[str, JsonValue] = {
        # Model directories are distributed, so they record names and no local paths.
        "data": [path.resolve().name for path in config.data],
        "model": Path(config.model).name,
        "teacher": config.teacher and Path(config.teacher).name,
        "added_classes": list(config.added_classes),
        "photographs": len(split.train),
        "denoise": detector_config.denoise,
        "weld_region": detector_config.weld_region,
    }
    return asdict(config) | asdict(recipe) | resolved


def _load_reusable_graph(
    config: DefectTrainingConfig, base_model: ModelDirectory[DetectorCard] | None
) -> ModelProto | None:
    """Return the graph of `base_model`, or None if the trained network must be traced."""
    # A `paper` graph has its class count built in, and compression changes the layers.
    if base_model is None or base_model.card.network.preset != "fast":
        return None
    if config.pruned_share or config.int8:
        return None
    return load_graph_template(base_model)
