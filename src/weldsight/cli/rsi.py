"""The `weldsight rsi-files` command."""

from pathlib import Path
from typing import Annotated

import typer

from weldsight.cli import options
from weldsight.cli.output import report_result
from weldsight.errors import WeldsightError


def write_rsi_files(
    settings: Annotated[Path, typer.Argument(metavar="CELL.TOML", help="The cell's settings.")],
    output: options.OutputDirectory,
    as_json: options.AsJson = False,
) -> None:
    """Write a KUKA controller's Ethernet file, RSI context and example program."""
    from weldsight.cell.config.loader import load_cell_config
    from weldsight.cell.rsi.controller_files import format_controller_files
    from weldsight.io.output.staging import stage_files

    with report_result(as_json) as result:
        rsi = load_cell_config(settings).settings.rsi
        if rsi is None:
            raise WeldsightError(f"{settings}: has no [rsi] table. Add one, with the key `mode`.")
        text_by_name = format_controller_files(rsi)
        with stage_files(output, text_by_name, replace=False) as staging:  # Users edit the program.
            for name, text in text_by_name.items():
                (staging.path / name).write_text(text, "ascii", newline="\r\n")
        result.files = [output / name for name in text_by_name]
        result.data = {"mode": rsi.mode, "cycle_ms": rsi.cycle_ms}
        result.summary = (
            f"For {rsi.mode} corrections every {rsi.cycle_ms} ms from {rsi.host} port {rsi.port}. "
            "These files are untested on a real controller: try them in T1 with no arc."
        )
        if rsi.host.is_loopback:
            result.summary += f"\nNo robot can reach {rsi.host}: set host and controller in [rsi]."
