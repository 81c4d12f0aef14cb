"""The `weldsight simulate` commands."""

from functools import partial
from typing import Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import format_count, report_result, show_progress
from weldsight.geometry.joint_types import PlateJointType

app = typer.Typer(
    help="Simulate frames or a whole weld, with exact ground truth.", no_args_is_help=True
)

_MIN_SIDE_PX = 64
_STEREO_MM_PER_PX = 0.06  # Finer where a large frame would exceed the field of view.
_STEREO_MAX_FIELD_OF_VIEW_MM = 77

FrameSize = Annotated[str, typer.Option(metavar="WxH", help="Frame size in pixels.")]


def _parse_frame_size(text: str, max_side_px: int) -> tuple[int, int]:
    width, height = options.parse_integers(text, "--size", "1440x1080")
    if not _MIN_SIDE_PX <= min(width, height) <= max(width, height) <= max_side_px:
        raise typer.BadParameter(
            f"each side must be from {_MIN_SIDE_PX} to {max_side_px} px, got {text!r}",
            param_hint="--size",
        )
    return width, height


@app.command("stripe")
def simulate_stripes(
    output: options.OutputDirectory,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="Number of frames.")] = 100,
    size: FrameSize = "1440x1080",
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Render laser stripe frames with their masks and center lines."""
    width, height = _parse_frame_size(size, max_side_px=8192)
    from weldsight.simulation.dataset import write_stripe_dataset

    with report_result(as_json) as result:
        indices = show_progress(range(count), "Frames", count)
        result.files = write_stripe_dataset(output, indices, (width, height), seed)
        result.data = {"frames": count}
        result.summary = f"{format_count(count, 'simulated frame')} of {width} x {height} px"


@app.command("defects")
def simulate_defects(
    output: options.OutputDirectory,
    count: Annotated[int, typer.Option(min=1, max=1_000_000, help="Number of welds.")] = 100,
    size: FrameSize = "640x640",
    seed: options.Seed = 0,
    frames: Annotated[
        int, typer.Option(min=1, max=10_000, help="Frames of each weld, as a torch passes.")
    ] = 1,
    as_json: options.AsJson = False,
) -> None:
    """Render weld images with defect outlines and occlusion masks."""
    width, height = _parse_frame_size(size, max_side_px=4096)
    from weldsight.simulation.defects.dataset import write_defect_dataset

    with report_result(as_json) as result:
        indices = show_progress(range(count), "Welds", count)
        result.files = write_defect_dataset(output, indices, (width, height), seed, frames)
        result.data = {"welds": count, "frames": count * frames}
        result.summary = (
            f"{format_count(count * frames, 'simulated weld image')} of {width} x {height} px"
        )


@app.command("stereo")
def simulate_stereo_pairs(
    output: options.OutputDirectory,
    count: Annotated[
        int, typer.Option(min=1, max=100_000, help="Number of welds; several get a directory each.")
    ] = 1,
    frames: Annotated[
        int, typer.Option(min=1, max=10_000, help="Pairs of each weld, as the head travels.")
    ] = 1,
    size: FrameSize = "1280x720",
    seed: options.Seed = 0,
    pipe: Annotated[
        int | None, typer.Option(min=10, max=5000, metavar="MM", help="Weld a pipe of this radius.")
    ] = None,
    fillet: Annotated[bool, typer.Option("--fillet", help="Make a fillet weld.")] = False,
    glare: Annotated[bool, typer.Option("--glare", help="Add the arc's glare.")] = False,
    torch: Annotated[bool, typer.Option("--torch", help="Add a torch, fixed to the head.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Render stereo pairs of welds with defects of known size, with the rig and robot poses."""
    width, height = _parse_frame_size(size, max_side_px=2048)
    from weldsight.simulation.stereo.dataset import write_stereo_dataset
    from weldsight.simulation.stereo.rig import stereo_rig

    with report_result(as_json) as result:
        mm_per_px = min(_STEREO_MM_PER_PX, _STEREO_MAX_FIELD_OF_VIEW_MM / max(width, height))
        result.files = write_stereo_dataset(
            output,
            show_progress(range(count), "Welds", count),
            stereo_rig((width, height), mm_per_px=mm_per_px),
            seed,
            single_weld=count == 1,
            frame_count=frames,
            pipe_radius_mm=pipe,
            fillet=fillet,
            glare=glare,
            torch=torch,
        )
        result.data = {"welds": count, "pairs": count * frames}
        result.summary = (
            f"{format_count(count * frames, 'simulated stereo pair')} of {width} x {height} px"
        )


@app.command("scan")
def simulate_laser_scan(
    output: options.OutputDirectory,
    length: Annotated[float, typer.Option(min=10, max=2000, help="The weld's length, in mm.")] = 60,
    step: Annotated[
        float, typer.Option(min=0.1, max=10, help="Travel between frames, in mm.")
    ] = 0.5,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
) -> None:
    """Render laser frames of a finished weld of known size, with the rig and robot poses."""
    import numpy as np

    from weldsight.simulation.stereo.bead_profiles import sample_weld
    from weldsight.simulation.stereo.scans import simulate_scan, write_scan_dataset

    with report_result(as_json) as result:
        rng = np.random.default_rng([seed, 8])
        simulated_scan = simulate_scan(rng, sample_weld(rng, length_mm=length), step_mm=step)
        count = len(simulated_scan.along_mm)
        result.files = write_scan_dataset(
            output, simulated_scan, partial(show_progress, label="Frames", total=count)
        )
        result.data = {"frames": count, "joint": simulated_scan.weld.joint}
        result.summary = (
            f"{format_count(count, 'simulated laser frame')} of a {simulated_scan.weld.joint} weld"
        )


@app.command("weld")
def simulate_closed_loop(
    output: options.OutputDirectory,
    joint: Annotated[
        PlateJointType, typer.Option(help="The joint to weld.", case_sensitive=False)
    ] = "v-groove",
    speed: Annotated[float, typer.Option(min=2, max=200, help="The travel speed, in mm/s.")] = 60,
    length: Annotated[
        float, typer.Option(min=100, max=2000, help="The seam's length, in mm.")
    ] = 200,
    seed: options.Seed = 0,
    model: options.Model = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Simulate a robot that welds a displaced, curved seam, steered by rendered frames."""
    from weldsight.cell.simulator.closed_loop import (
        SimulatedWeld,
        compute_max_error_mm,
        format_tracking_error,
    )
    from weldsight.cell.simulator.closed_loop_output import write_weld_outputs
    from weldsight.io.output.staging import stage_run

    with (
        report_result(as_json) as result,
        stage_run(output, "simulate weld", ["weld.csv", "weld.png"]) as staging,
    ):
        simulation = SimulatedWeld(joint, speed, length, seed=seed)
        steps = show_progress(simulation.run(model, device), "Frames", simulation.frame_count)
        samples = [sample for sample, _, _ in steps]
        result.files = staging.get_final_paths(
            write_weld_outputs(staging.path, samples, simulation.workpiece)
        )
        max_error_mm = compute_max_error_mm(samples)
        result.data = {"frames": len(samples), "worst_error_mm": max_error_mm}
        result.summary = f"{len(samples)} simulated frames. {format_tracking_error(max_error_mm)}"
