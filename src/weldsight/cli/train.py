"""The `weldsight train` commands."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import format_count, format_percentages, report_result
from weldsight.optional_dependencies import require_extra

if TYPE_CHECKING:
    from weldsight.training.significance import ModelComparison

InitialModel = Annotated[
    str, typer.Option("--model", metavar="NAME|PATH", help="The model to start from.")
]
Steps = Annotated[
    int | None, typer.Option(min=1, help="Number of batches; 2000 unless --minutes is given.")
]
Minutes = Annotated[
    float | None,
    typer.Option(min=0.01, max=100_000, help="The time limit of the whole command."),
]
KeptFraction = Annotated[
    float, typer.Option(min=0, max=0.9, help="Fraction of the starting weights to mix back in.")
]
BatchSize = Annotated[
    int | None, typer.Option(min=1, max=1024, help="The batch size of each process.")
]
LearningRate = Annotated[
    float | None, typer.Option(min=1e-9, max=1, help="The peak learning rate.")
]
_NETWORK_STRIDE_PX = 32
_COMPARISON_TEXTS = {
    "better": "better than the starting model",
    "worse": "WORSE than the starting model",
    "unclear": "no clear difference from the starting model",
    "too few frames": "too few to tell whether it beats the starting model",
}

app = typer.Typer(help="Train or fine-tune a model.", no_args_is_help=True)


@app.command("stripe")
def train_stripe(
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA",
            help="A directory of LabelMe files, one with images/ and masks/, or: simulated",
        ),
    ],
    output: options.OutputDirectory,
    model: InitialModel = "fast",
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Use only its architecture, with random weights.")
    ] = False,
    steps: Steps = None,
    minutes: Minutes = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    simulated_share: Annotated[
        float, typer.Option(min=0, max=1, help="Fraction of simulated frames among your own.")
    ] = 0.5,
    keep: KeptFraction = 0.0,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Train the stripe network. If it is interrupted, the same command resumes."""
    get_elapsed_s = _start_timer()
    with report_result(as_json) as result:
        _check_output_directory(output, ["history.csv", "curves.png"])
        with require_extra("train"):
            from weldsight.training.stripe.train import StripeTrainingConfig, train_stripe_model
        config = StripeTrainingConfig(
            data,
            steps=steps,
            model=model,
            from_scratch=from_scratch,
            batch_size=batch_size,
            learning_rate=learning_rate,
            simulated_share=simulated_share,
            seed=seed,
            minutes=minutes,
            kept_share=keep,
        )
        has_progress_bar = sys.stdout.isatty() and not as_json
        training = train_stripe_model(config, output, device, has_progress_bar, get_elapsed_s)
        if training is None:  # Under torchrun, only the first process reports.
            return
        result.files = sorted(output / name for name in training.files)
        result.data = {
            "steps": training.steps,
            "resumed_at_step": training.resumed_at_step,
            **training.scores,
            "against_start": {
                name: asdict(comparison) for name, comparison in training.against_start.items()
            },
        }
        held_out_scores = format_percentages(training.scores)
        result.summary = "\n".join(
            [
                f"{_format_steps(training.steps, training.resumed_at_step)} "
                f"On held-out frames: {held_out_scores}",
                *(
                    _format_comparison(f"{name.replace('_', '-')} frame", comparison)
                    for name, comparison in training.against_start.items()
                ),
            ]
        )


def _validate_stride_multiple(size_px: int | None) -> int | None:
    if size_px and size_px % _NETWORK_STRIDE_PX:
        raise typer.BadParameter(f"must be a multiple of {_NETWORK_STRIDE_PX}, got {size_px}")
    return size_px


@app.command("defects")
def train_defects(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA",
            help="YOLO, COCO, VOC or LabelMe data. Further datasets are only trained on.",
        ),
    ],
    output: options.OutputDirectory,
    model: InitialModel = "fast",
    from_scratch: Annotated[
        bool,
        typer.Option("--from-scratch", help="Use only its architecture. `paper` is always new."),
    ] = False,
    pretrained: Annotated[
        bool, typer.Option(help="A new backbone starts from ImageNet weights, which are fetched.")
    ] = True,
    add_class: Annotated[
        list[str] | None, typer.Option(help="A class to learn from simulation alone.")
    ] = None,
    steps: Steps = None,
    minutes: Minutes = None,
    batch_size: BatchSize = None,
    learning_rate: LearningRate = None,
    side: Annotated[
        int | None,
        typer.Option(
            min=64,
            max=2048,
            callback=_validate_stride_multiple,
            help="The side of a whole image, in px.",
        ),
    ] = None,
    crop: Annotated[
        int | None,
        typer.Option(
            min=128,
            max=2048,
            callback=_validate_stride_multiple,
            help="The side of a training crop, in px.",
        ),
    ] = None,
    simulated_share: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Fraction of crops with pasted or simulated defects."),
    ] = None,
    torch_share: Annotated[
        float | None, typer.Option(min=0, max=1, help="Fraction of crops with a painted torch.")
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(metavar="dinov2|PATH", help="Distill from this model.")
    ] = None,
    prune: Annotated[
        float,
        typer.Option(min=0, max=0.9, help="Fraction of the backbone's channels to prune first."),
    ] = 0.0,
    keep: KeptFraction = 0.0,
    int8: Annotated[bool, typer.Option("--int8", help="Quantize the trained graph.")] = False,
    fusion: Annotated[bool, typer.Option(help="Fuse shallow features in a new network.")] = True,
    denoise: Annotated[
        bool | None, typer.Option(help="Filter each image first. Default: as the starting model.")
    ] = None,
    weld_region: Annotated[
        bool | None,
        typer.Option(help="Report only what lies near the bead. Default: as the starting model."),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Train the defect detector. If it is interrupted, the same command resumes."""
    get_elapsed_s = _start_timer()
    with report_result(as_json) as result:
        _check_output_directory(output, ["history.csv", "curves.png", "boxes.png"])
        with require_extra("train"):
            from weldsight.training.defects.config import DefectTrainingConfig
            from weldsight.training.defects.train import OUTPUT_FILES, train_defect_model
        config = DefectTrainingConfig(
            tuple(data),
            steps=steps,
            model=model,
            from_scratch=from_scratch,
            pretrained=pretrained,
            added_classes=tuple(add_class or ()),
            side_px=side,
            crop_px=crop,
            batch_size=batch_size,
            learning_rate=learning_rate,
            simulated_share=simulated_share,
            torch_share=torch_share,
            teacher=teacher,
            pruned_share=prune,
            kept_share=keep,
            int8=int8,
            fusion=fusion,
            denoise=denoise,
            weld_region=weld_region,
            seed=seed,
            minutes=minutes,
        )
        has_progress_bar = sys.stdout.isatty() and not as_json
        training = train_defect_model(config, output, device, has_progress_bar, get_elapsed_s)
        if training is None:  # Under torchrun, only the first process reports.
            return
        result.files = sorted(output / name for name in OUTPUT_FILES)
        result.data = asdict(training)
        held_out_scores = format_percentages({"mAP50": training.map50})
        lines = [
            *training.notes,
            *(f"{label} was learned from simulation." for label in training.simulated_classes),
            f"{_format_steps(training.steps, training.resumed_at_step)} "
            f"On held-out images: {held_out_scores}",
        ]
        if training.against_start:
            lines.append(_format_comparison("held-out image", training.against_start["held_out"]))
        elif training.fine_tuned:
            lines.append(
                "The held-out images show no class that the starting model knows, "
                "so the two cannot be compared."
            )
        if training.dropped_classes:
            lines.append(
                f"This model does NOT report {', '.join(training.dropped_classes)}, which the "
                "starting model did. Label some, or keep a simulated class with --add-class."
            )
        result.summary = "\n".join(lines)


def _check_output_directory(output_directory: Path, progress_names: list[str]) -> None:
    """Reject foreign files. Training writes in place, so that it can resume."""
    from weldsight.io.output.staging import archive_report, check_not_existing, check_replaceable
    from weldsight.runtime.model_card import CARD_FILE, GRAPH_FILE, WEIGHTS_FILE

    if (output_directory / CARD_FILE).exists():
        return  # Training rejects a finished model itself.
    check_replaceable(output_directory, progress_names)
    # The checkpoint outlives the writing of the model, so without it these are not weldsight's.
    if not (output_directory / "checkpoint.ckpt").exists():
        check_not_existing(output_directory, [GRAPH_FILE, WEIGHTS_FILE])
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, only the first process writes.
        archive_report(output_directory)


def _start_timer() -> Callable[[], float]:
    """Return a function that gives the seconds since now. Import time counts toward --minutes."""
    start_s = time.monotonic()
    return lambda: time.monotonic() - start_s


def _format_comparison(noun: str, comparison: ModelComparison) -> str:
    scores = format_percentages({"before": comparison.before, "after": comparison.after})
    frames = format_count(comparison.frames, noun)
    return f"{frames}: {_COMPARISON_TEXTS[comparison.verdict]} ({comparison.measure}: {scores})."


def _format_steps(step_count: int, resumed_at_step: int | None) -> str:
    if resumed_at_step:
        return f"{step_count} steps, resumed at step {resumed_at_step}."
    return f"{step_count} steps."
