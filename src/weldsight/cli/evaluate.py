"""The `weldsight evaluate` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import CommandResult, format_count, format_percentages, report_result

_CURVES_NAME = "precision-recall.png"


def evaluate_model(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A labeled dataset, as `train` takes it.")
    ],
    model: options.Model = "fast",
    task: options.ModelTask = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", file_okay=False, help="The directory for precision-recall curves."
        ),
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="The size of the simulated test set.")] = 1000,
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Score a model's stripe masks or defect boxes against labels."""
    from weldsight.io.datasets.detection.dataset import is_detection_dataset
    from weldsight.runtime.model_card import read_model_task

    with report_result(as_json) as result:
        task = task or read_model_task(Path(model))
        if task == "defects" or (task is None and is_detection_dataset(Path(data))):
            _evaluate_detector(result, Path(data), model, device, output)
            return
        from weldsight.training.stripe.evaluate import evaluate_stripe_model

        frame_count, scores = evaluate_stripe_model(data, model, device, count)
        result.data = {"frames": frame_count, **scores}
        result.summary = f"{format_count(frame_count, 'frame')}: {format_percentages(scores)}"


def _evaluate_detector(
    result: CommandResult,
    dataset_path: Path,
    model: str,
    device: options.Device,
    output_directory: Path | None,
) -> None:
    from weldsight.io.figures import write_figure
    from weldsight.io.output.staging import check_replaceable, stage_files
    from weldsight.training.defects.evaluate import evaluate_defect_model
    from weldsight.training.defects.metrics import plot_precision_recall

    if output_directory:
        check_replaceable(output_directory, [_CURVES_NAME])
    evaluation = evaluate_defect_model(dataset_path, model, device)
    scores = evaluation.scores
    if output_directory:
        with stage_files(output_directory, [_CURVES_NAME]) as staging:
            write_figure(staging.path / _CURVES_NAME, plot_precision_recall(scores))
        result.files = [output_directory / _CURVES_NAME]
    result.data = {
        "photographs": evaluation.image_count,
        **{name: value for name, value in vars(scores).items() if name != "curves"},
        "flags": {label: asdict(rates) for label, rates in evaluation.flag_rates.items()},
        "learned_from_simulation": evaluation.simulated_classes,
        "notes": evaluation.notes,
    }
    overall = format_percentages({"mAP50": scores.map50, "mAP50-95": scores.map50_95})
    lines = [
        *evaluation.notes,
        f"{format_count(evaluation.image_count, 'image')}: {overall}",
        f"By size: {format_percentages(scores.map50_by_size)}",
        f"By occlusion: {format_percentages(scores.map50_by_grade)}",
    ]
    for label, rates in evaluation.flag_rates.items():
        class_scores = {
            "AP50": scores.ap50[label],
            "images flagged: with it": rates.flagged_share,
            "without it": rates.false_share,
        }
        origin = " (learned from simulation)" if label in evaluation.simulated_classes else ""
        lines.append(f"{label}{origin}: {format_percentages(class_scores)}")
    result.summary = "\n".join(lines)
