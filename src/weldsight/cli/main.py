"""The entry point of the `weldsight` command, and its table of subcommands."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from weldsight.cli import (
    bench,
    calibrate,
    demo,
    detect,
    evaluate,
    export,
    inspect,
    prelabel,
    replay,
    rsi,
    run,
    scan,
    simulate,
    stripe,
    track,
    train,
)
from weldsight.cli.archiving_command import ArchivingCommand

# Imports create many objects and no garbage. Collecting at the default threshold is 10% of a run.
_GC_THRESHOLD = 100_000

app = typer.Typer(
    help="Seam tracking and weld inspection for welding robots.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help shows a flag as if it took a value, and loads slowly.
)
app.command("demo")(demo.write_demo)
app.command("stripe")(stripe.find_stripes)
app.command("track")(track.track_seam)
app.command("scan")(scan.scan_seam)
app.command("detect")(detect.detect_defects)
app.command("inspect", cls=ArchivingCommand)(inspect.inspect_weld)
app.command("run")(run.run_live_cell)
app.command("replay")(replay.replay_recordings)
app.command("rsi-files")(rsi.write_rsi_files)
app.command("prelabel")(prelabel.prelabel_frames)
app.add_typer(calibrate.app, name="calibrate")
app.add_typer(simulate.app, name="simulate")
app.add_typer(train.app, name="train")
app.command("evaluate")(evaluate.evaluate_model)
app.command("export")(export.export_model)
app.command("bench")(bench.run_benchmark)
for group in (app, calibrate.app, simulate.app, train.app):
    for command in group.registered_commands:
        command.short_help = command.callback.__doc__  # Otherwise the command list truncates it.


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"weldsight {version('weldsight')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _skip_final_collection() -> None:
    # Triton, which comes with PyTorch, prints a list of leaks unless it is collected at exit.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Configure the process, then run the command in `sys.argv`."""
    # OpenCV reads these on import. Its log would obscure our own message about a bad file.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(16_384**2))
    # Matplotlib's font cache goes beside Numba's cache, not into the home directory.
    package_directory = Path(__file__).parent
    if os.access(package_directory, os.W_OK):
        os.environ.setdefault("MPLCONFIGDIR", str(package_directory / "__pycache__"))
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)
    app(prog_name="weldsight")
