"""The `weldsight demo` command."""

from pathlib import Path

from weldsight.cli import options
from weldsight.cli.output import report_result, show_progress

_PAGE_NAME = "weldsight-demo.html"


def write_demo(
    output: options.OutputDirectory = Path("out"),
    model: options.Model = "fast",
    device: options.Device = "cpu",
    as_json: options.AsJson = False,
) -> None:
    """Show what weldsight does on simulated welds, as one HTML page."""
    from weldsight.demo import list_section_builders
    from weldsight.demo.page import write_page
    from weldsight.io.output.staging import stage_files

    with report_result(as_json) as result, stage_files(output, [_PAGE_NAME]) as staging:
        builders = list_section_builders(model, device)
        sections = [build() for build in show_progress(builders, "Sections", len(builders))]
        write_page(staging.path / _PAGE_NAME, sections)
        result.files = [output / _PAGE_NAME]
        result.summary = "Open the page in a browser."
