"""The `weldsight bench` command."""

import os
from typing import Annotated, Literal

import typer

from weldsight.cli import options
from weldsight.cli.output import report_result, show_progress


def run_benchmark(
    seconds: Annotated[float, typer.Option(min=0, max=3600, help="The duration of each case.")] = 3,
    precision: Annotated[
        Literal["auto", "f32", "bf16"], typer.Option(help="The networks' precision on a CPU.")
    ] = "auto",
    threads: Annotated[int, typer.Option(min=0, help="Inference threads; 0 uses all cores.")] = 0,
    model: options.Model = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Time tracking and inspection on this machine, with simulated frames."""
    from weldsight.benchmark import build_cases, time_case
    from weldsight.runtime.openvino_backend import describe_processor

    with report_result(as_json) as result:
        processor, actual_precision = describe_processor(precision)
        core_count = os.process_cpu_count()
        cases = build_cases(model, device, actual_precision, threads)
        timings = [
            time_case(name, calls, seconds)
            for name, calls in show_progress(cases.items(), "Cases", len(cases))
        ]
        result.data = {
            "processor": processor,
            "cores": core_count,
            "device": device,
            "precision": actual_precision,
            "timings": [timing._asdict() for timing in timings],
        }
        backend = "on the GPU" if device == "cuda" else f"in {actual_precision}"
        lines = [
            f"{processor}, {core_count} cores; networks {backend}",
            f"{'':36}{'median, ms':>12}{'99%, ms':>10}{'calls/s':>10}",
            *(
                f"{timing.case:36}{timing.median_ms:12.1f}{timing.p99_ms:10.1f}{timing.per_s:10.0f}"
                for timing in timings
            ),
            "For the whole cell, run: weldsight run --simulate --duration 30",
        ]
        result.summary = "\n".join(lines)
