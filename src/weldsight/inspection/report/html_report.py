"""Rendering of an inspection as one self-contained HTML page."""

import math
from collections import Counter
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from weldsight.inspection.acceptance.finding_evaluation import SIMULATION_ONLY_TEXT, VERDICTS
from weldsight.inspection.acceptance.weld_evaluation import InspectionResult
from weldsight.inspection.findings import Measurement
from weldsight.inspection.report import charts, height_maps
from weldsight.inspection.report.csv_export import SIZE_NAMES
from weldsight.io.atomic_write import write_atomically

# These bound the page's size. It states how many are omitted; the CSV file has every finding.
MAX_FINDING_COUNT = 200
MAX_MAP_COUNT = 12


def write_html_report(path: Path, inspection: InspectionResult) -> None:
    """Write the page, with its findings ordered from the worst verdict to the best."""
    findings, survey, scan = inspection.findings, inspection.survey, inspection.scan
    counted_indices = [index for index, finding in enumerate(findings) if finding.is_counted]
    counted_indices.sort(key=lambda index: VERDICTS.index(findings[index].verdict))
    listed_findings = {index: findings[index] for index in counted_indices[:MAX_FINDING_COUNT]}
    surface_maps = survey.maps[:MAX_MAP_COUNT] if survey else []
    html = _load_template().render(
        vars(inspection),
        verdict_counts=Counter(findings[index].verdict for index in counted_indices),
        listed_findings=listed_findings,
        omitted_count=len(counted_indices) - len(listed_findings),
        uncounted_findings=[finding for finding in findings if not finding.is_counted],
        notes=dict.fromkeys((finding.name, finding.note) for finding in findings if finding.note),
        surfaces=[height_maps.build_surface_figure(surface) for surface in surface_maps],
        overview_images=survey.overview_images if survey else {},
        charts=charts.build_charts(inspection.criteria, scan) if scan else [],
        scan_height_map=height_maps.render_scan_height_map(scan) if scan and scan.joint else None,
    )
    write_atomically(path, html.encode(errors="backslashreplace"))


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "encode_image_uri": height_maps.encode_image_uri,
        "format_measurement": _format_measurement,
    }
    environment.globals |= {
        "SIMULATION_ONLY_TEXT": SIMULATION_ONLY_TEXT,
        "SIZE_NAMES": SIZE_NAMES,
        "colorbar_uri": height_maps.encode_colorbar_uri(),
        "compute_ticks": charts.compute_ticks,
        "convert_to_percent": charts.convert_to_percent,
    }
    return environment.get_template("report.html")


def _format_measurement(size: Measurement) -> str:
    """Return "size ± sigma mm", with a precision that depends on the sigma."""
    if not math.isfinite(size.mm + size.sigma_mm):
        return "not measured"
    if not size.sigma_mm:  # A lower bound, from which the noise was already subtracted.
        return f"{size.mm:.2f} mm"
    if size.sigma_mm >= 0.3:
        digits = 1
    elif size.sigma_mm >= 0.01:
        digits = 2
    else:
        digits = 3
    return f"{size.mm:.{digits}f} ± {max(size.sigma_mm, 0.001):.{digits}f} mm"
