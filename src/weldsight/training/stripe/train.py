"""The stripe training pipeline, from a data source to a model directory."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydantic import JsonValue
from torch.utils.data import DataLoader

from weldsight.networks.stripe.eufnet import EUFNet
from weldsight.runtime.devices import Device
from weldsight.runtime.model_card import (
    CARD_FILE,
    GRAPH_FILE,
    WEIGHTS_FILE,
    ModelDirectory,
    StripeCard,
    open_model,
)
from weldsight.training.data_echoing import GPU_ECHO_FACTOR, DataEchoer
from weldsight.training.history import CURVES_FILE, HISTORY_FILE
from weldsight.training.significance import ModelComparison
from weldsight.training.stripe.centerline_metrics import (
    compare_centerline_errors,
    measure_centerline_errors,
)
from weldsight.training.stripe.datasets import (
    StripeBatchDataset,
    StripeTrainingDataset,
    StripeValidationDataset,
)
from weldsight.training.stripe.export import write_stripe_model
from weldsight.training.stripe.fine_tuning import (
    FineTuningModule,
    calibrate_odds_exponent,
    make_fine_tuning_recipe,
)
from weldsight.training.stripe.metrics import METRIC_NAMES, SegmentationMetrics
from weldsight.training.stripe.module import LOSS_NAMES, StripeModule
from weldsight.training.stripe.recipes import RECIPES, StripeRecipe
from weldsight.training.stripe.samples import load_split, simulate_validation_samples
from weldsight.training.stripe.synthetic_stream import SyntheticStripeStream
from weldsight.training.time_budget import TimeBudget, resolve_max_steps
from weldsight.training.trainer import TrainingSession, interpolate_weights, prepare_run

_WARM_START_LR_FACTOR = 0.2  # Of the recipe's learning rate, for trained weights. Empirical.
_TRACING_TIME_S = 5  # Reserved for tracing a new ONNX graph. Empirical.
_CALIBRATION_TIME_S = 4  # Reserved for calibrating the odds exponent. Empirical.
_MAX_CALIBRATION_FRAMES = 64


@dataclass(frozen=True)
class StripeTrainingConfig:
    """The options of `weldsight train stripe`. Checkpoints and model cards store these fields."""

    data: str  # a dataset directory, or "simulated"
    steps: int | None = None  # None means the default, or no limit if `minutes` is set
    model: str = "fast"  # the base model
    from_scratch: bool = False  # use only the preset of `model`, with random weights
    batch_size: int | None = None  # per process; None means the recipe's value
    learning_rate: float | None = None  # None means the recipe's value
    simulated_share: float = 0.5  # fraction of simulated frames
    seed: int = 0
    minutes: float | None = None  # time limit of the entire run; the first limit reached ends it
    kept_share: float = 0.0  # fraction of the base weights, after fine-tuning on labeled frames


@dataclass(frozen=True)
class StripeTrainingResult:
    """The summary of a completed run."""

    scores: SegmentationMetrics  # of the final validation
    resumed_at_step: int | None  # None if the run was not resumed
    steps: int
    against_start: dict[str, ModelComparison]  # with the base model: `held_out` and `simulated`
    files: tuple[str, ...] = (CARD_FILE, GRAPH_FILE, WEIGHTS_FILE, CURVES_FILE, HISTORY_FILE)


def train_stripe_model(
    config: StripeTrainingConfig,
    output_directory: Path,
    device: Device = "cpu",
    show_progress: bool = False,
    get_elapsed_s: Callable[[], float] | None = None,
) -> StripeTrainingResult | None:
    """Train a model into `output_directory`, resuming from the checkpoint there, if any.

    `get_elapsed_s` is the clock for `config.minutes`. Under torchrun, only rank 0 writes files,
    and the other ranks return None.
    """
    time_budget = TimeBudget(config.minutes, get_elapsed_s)
    max_steps = resolve_max_steps(config.steps, config.minutes)
    prepare_run(output_directory, device, config.seed)
    network, base_model = _initialize_network(config)
    size_px = network.config.size_px
    simulated_count = _compute_simulated_validation_count(max_steps, config.minutes)
    split = load_split(config.data, size_px, simulated_count)
    if split.train:
        network.config = network.config.model_copy(update={"upright": True})
    has_bands = network.config.preset == "fast" and not split.train
    if has_bands:
        network.config = network.config.model_copy(update={"trained_on_bands": True})
    # Only fine-tuning on labeled frames needs a frozen copy of the base network.
    base_network = deepcopy(network) if base_model and split.train else None
    recipe = _resolve_recipe(config, network, fine_tuning=base_network is not None)
    settings: dict[str, JsonValue] = asdict(config) | {
        # Model directories are distributed, so they record names and no local paths.
        "data": Path(config.data).resolve().name,
        "model": Path(config.model).name,
        "batch_size": recipe.batch_size,
        "learning_rate": recipe.learning_rate,
        "simulated_share": config.simulated_share if split.train else 1.0,
        "kept_share": config.kept_share if base_network else 0.0,
        "labelled_frames": len(split.train),
    }
    session = TrainingSession(
        output_directory, settings, device, LOSS_NAMES, METRIC_NAMES, time_budget
    )
    comparison_sets = {"held_out": split.validation} if base_model else {}
    if base_network:
        comparison_sets["simulated"] = simulate_validation_samples(size_px, simulated_count)
    with time_budget.reserve_time(extra_s=_CALIBRATION_TIME_S if base_model else _TRACING_TIME_S):
        base_errors = (
            measure_centerline_errors(config.model, device, comparison_sets) if base_model else {}
        )

    data_seed = session.derive_data_seed(config.seed)
    dataset = StripeTrainingDataset(
        split.train,
        config.simulated_share,
        network.config,
        data_seed,
        label_simulated=base_network is None,
    )
    # Echoing flips frames vertically, which labeled frames do not allow.
    echo_factor = GPU_ECHO_FACTOR if device == "cuda" and not split.train else 1
    echoer = DataEchoer(echo_factor, recipe.batch_size)
    module = (
        FineTuningModule(network, recipe, max_steps, echoer, base_network)
        if base_network
        else StripeModule(network, recipe, max_steps, echoer)
    )
    validation_dataset = StripeValidationDataset(split.validation, network.config)
    validation_loader = DataLoader(validation_dataset, recipe.batch_size)
    batches = StripeBatchDataset(dataset, echoer.input_batch_size, has_bands)
    metrics = session.fit(module, batches, None, validation_loader, show_progress)
    if metrics is None:
        return None

    if base_network:
        interpolate_weights(network, base_network.state_dict(), config.kept_share)
        frame_count = min(simulated_count, _MAX_CALIBRATION_FRAMES)
        _recalibrate_network(network, base_network, frame_count, data_seed)
    comparisons = {}
    if base_model:
        # The final model card contains the comparisons, so they run on a temporary model.
        with TemporaryDirectory() as temporary_directory:
            write_stripe_model(network, Path(temporary_directory), {}, base_model)
            errors = measure_centerline_errors(temporary_directory, device, comparison_sets)
        comparisons = {
            name: compare_centerline_errors(base_errors[name], errors[name])
            for name in comparison_sets
        }
    results: dict[str, JsonValue] = {
        "held_out_frames": len(split.validation),
        "held_out_scores": dict(metrics),
        "against_start": {name: asdict(comparison) for name, comparison in comparisons.items()},
        "started_from": base_model.card.training if base_model else None,
    }
    session.finalize_model(
        lambda metadata: write_stripe_model(
            network, output_directory, metadata | results, base_model
        )
    )
    return StripeTrainingResult(
        scores=metrics,
        resumed_at_step=session.resume_step or None,
        steps=session.completed_steps,
        against_start=comparisons,
    )


def _compute_simulated_validation_count(max_steps: int, minutes: float | None) -> int:
    """Return a frame count whose simulation takes only a small part of a short run."""
    return min(200, 8 + max_steps // 10, 8 + round(20 * (minutes or 10)))


def _initialize_network(
    config: StripeTrainingConfig,
) -> tuple[EUFNet, ModelDirectory[StripeCard] | None]:
    """Return the initial network and its base model, which is None when training from scratch."""
    if config.from_scratch:
        preset = next((name for name in RECIPES if name == config.model), None)
        preset = preset or open_model(config.model, StripeCard).card.network.preset
        return EUFNet(RECIPES[preset].network), None
    base_model = open_model(config.model, StripeCard)
    return EUFNet.load(base_model.card.network, base_model.path / WEIGHTS_FILE), base_model


def _resolve_recipe(
    config: StripeTrainingConfig, network: EUFNet, fine_tuning: bool
) -> StripeRecipe:
    """Return the preset's recipe, adjusted for the kind of run and overridden by `config`."""
    recipe = RECIPES[network.config.preset]
    if not config.from_scratch:
        # An untrained Transformer branch cannot teach a trained network.
        learning_rate = _WARM_START_LR_FACTOR * recipe.learning_rate
        recipe = replace(recipe, learning_rate=learning_rate, teacher_weight=0.0)
    if fine_tuning:
        recipe = make_fine_tuning_recipe(recipe)
    return replace(
        recipe,
        batch_size=config.batch_size or recipe.batch_size,
        learning_rate=config.learning_rate or recipe.learning_rate,
    )


def _recalibrate_network(
    network: EUFNet, base_network: EUFNet, frame_count: int, seed: int
) -> None:
    """Set the odds exponent of `network` to match the confidence of `base_network`."""
    stream = SyntheticStripeStream(np.random.default_rng([seed, 0]), network.config.size_px)
    frames = [stream.sample_scene().frame for _ in range(frame_count)]
    exponent = calibrate_odds_exponent(network, base_network, frames)
    network.config = network.config.model_copy(update={"odds_exponent": exponent})
