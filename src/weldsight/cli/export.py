"""The `weldsight export` command."""

from pathlib import Path
from typing import Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import report_result
from weldsight.optional_dependencies import require_extra


def export_model(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", help="NAME.onnx, or NAME.xml for OpenVINO.", dir_okay=False),
    ],
    model: options.Model = "fast",
    task: options.ModelTask = None,
    int8: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Quantize a detector, calibrated on this dataset."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Export a model for another runtime, and check it against PyTorch in ONNX Runtime."""
    from weldsight.io.output.staging import stage_files
    from weldsight.runtime.model_card import read_model_task

    with (
        report_result(as_json) as result,
        stage_files(output.parent, [output.name], [int8]) as staging,
    ):
        staged_path = staging.path / output.name
        if int8 or (task or read_model_task(Path(model))) == "defects":
            with require_extra("train"):
                from weldsight.training.defects.export import export_defect_model
            paths, max_difference = export_defect_model(model, staged_path, int8)
        else:
            with require_extra("train"):
                from weldsight.training.stripe.export import export_stripe_model
            paths, max_difference = export_stripe_model(model, staged_path)
        result.files = staging.get_final_paths(paths)
        result.data = {"largest_probability_difference": max_difference}
        result.summary = f"ONNX Runtime agrees with PyTorch to {max_difference:.1g} in probability"
        result.summary += ", before quantization." if int8 else "."
