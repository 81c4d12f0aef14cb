"""The command class of `weldsight inspect`."""

from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from weldsight.cli.output import report_result


class ArchivingCommand(TyperCommand):
    """Archives the previous report in `--output` even if a usage error stops the command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse `args`. On a usage error, parse them again leniently to find `--output`."""
        original_args = list(args)  # The parser consumes `args`.
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException:
            from weldsight.io.output.staging import archive_report

            lenient_context = self.context_class(
                self, resilient_parsing=True, ignore_unknown_options=True
            )
            options, _, _ = self.make_parser(lenient_context).parse_args(original_args)
            if output_directory := options.get("output"):
                with report_result(as_json=False):
                    archive_report(Path(output_directory))
            raise
