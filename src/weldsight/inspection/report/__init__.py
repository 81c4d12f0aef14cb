"""The inspection report: an HTML page and CSV files."""

from pathlib import Path

from weldsight.inspection.acceptance.weld_evaluation import InspectionResult
from weldsight.inspection.report.csv_export import write_findings_csv, write_profile_csv
from weldsight.inspection.report.html_report import write_html_report
from weldsight.io.output.staging import REPORT_NAMES, stage_run


def write_report(inspection: InspectionResult, folder: str | Path) -> list[Path]:
    """Write `report.html`, `findings.csv` and, for a laser scan, `profile.csv`. Return their paths.

    An earlier report in `folder` is moved to `previous-runs/`, even if writing this one fails.
    """
    with stage_run(Path(folder), "inspect") as staging:
        return staging.get_final_paths(write_report_files(inspection, staging.path))


def write_report_files(inspection: InspectionResult, staging_directory: Path) -> list[Path]:
    """Write the report with no checks, for a caller that has entered `stage_run`."""
    html_path, findings_path, profile_path = (staging_directory / name for name in REPORT_NAMES)
    write_html_report(html_path, inspection)
    write_findings_csv(findings_path, inspection.findings)
    if not inspection.scan:
        return [html_path, findings_path]
    write_profile_csv(profile_path, inspection.scan)
    return [html_path, findings_path, profile_path]
