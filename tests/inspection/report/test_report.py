"""The report's CSV files, charts and HTML page."""

import re

import numpy as np
import pytest
from inspection_factories import make_finding, make_piecewise, make_scan, make_survey
from support import evaluate_in_browser, read_csv_rows, requires_chromium

from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.weld_evaluation import judge
from weldsight.inspection.findings import Finding, Measurement, Sizes
from weldsight.inspection.report import write_report
from weldsight.inspection.report.charts import build_charts
from weldsight.inspection.stereo.sequence_result import SurfaceMap

CRITERIA = Criteria(6, "C")
INJECTION_TEXT = '=1+1,"</script><img src=x onerror=alert(1)>{{ 7 * 7 }}'
GRAY_IMAGE = np.full((60, 80, 3), 120, np.uint8)


def make_surface_map(shape=(160, 240), finding_cells=None):
    rows, columns = np.indices(shape)
    occluded = np.hypot(columns - 200, rows - 60) < 25
    heights_mm = np.where(occluded, np.nan, 2 * np.exp(-(((rows - shape[0] / 2) / 18) ** 2)))
    return SurfaceMap(
        0.25,
        heights_mm,
        ~occluded,
        occluded,
        np.full((*shape, 3), 140, np.uint8),
        finding_cells or {},
    )


def make_full_inspection():
    pore = Sizes(
        np.array([-1.5, 2, 180]), 0.1, diameter=Measurement(0.8, 0.04), below_resolution=True
    )
    crack = Sizes(length=Measurement(12.3, 0.4), partial=True)
    survey = make_survey(
        Finding("pore", "stereo", "a.png", pore, 3, 0.9, carried=True, thumbnail=GRAY_IMAGE),
        Finding("crack", "stereo", "b.png", crack, base_point_mm=np.array([400.0, -20, 7])),
        make_finding(INJECTION_TEXT, frame=INJECTION_TEXT + "\udcff"),
        make_finding("lack_of_fusion", learned_from_simulation=True, doubtful=True),
        *[make_finding("spatter", thumbnail=GRAY_IMAGE)] * 30,
        gaps=[f"The torch occluded part of {INJECTION_TEXT}."],
        maps=[make_surface_map(finding_cells={0: (59.5, 79.5), 1: (120, 70), 5: (9, 9)})],
        overview_images={INJECTION_TEXT: GRAY_IMAGE},
    )
    scan = make_scan(
        undercut_left=make_piecewise((30, 42), size_mm=0.7),
        width=make_piecewise((150, 160), size_mm=np.nan, default_mm=10),
    )
    return judge(CRITERIA, survey, scan)


@pytest.fixture(scope="module")
def report_paths(tmp_path_factory):
    return write_report(make_full_inspection(), tmp_path_factory.mktemp("report") / "new")


def test_findings_csv_has_expected_values(report_paths):
    assert [path.name for path in report_paths] == ["report.html", "findings.csv", "profile.csv"]
    pore, crack, injected, *others = read_csv_rows(report_paths[1])
    expected = {"frame": "a.png", "verdict": "accept", "limit_mm": "1.200", "x_mm": "-1.500"}
    expected |= {"diameter_mm": "0.800", "diameter_sigma_mm": "0.040", "base_x_mm": ""}
    expected |= {"depth_mm": "", "depth_note": "below resolution", "carried": "true", "frames": "3"}
    assert pore.items() >= expected.items()
    assert (crack["base_y_mm"], crack["partial"], crack["x_mm"]) == ("-20.000", "true", "")
    assert (injected["label"], injected["frame"][:3]) == (f"./{INJECTION_TEXT}", "./=")
    (undercut,) = (row for row in others if row["dimension"] == "undercut_left")
    assert float(undercut["from_mm"]) == pytest.approx(30, abs=0.8)


def test_profile_csv_has_expected_values(report_paths):
    rows = read_csv_rows(report_paths[2])
    assert (len(rows), rows[70]["distance_mm"]) == (401, "35.000")
    assert float(rows[70]["undercut_left_mm"]) == pytest.approx(0.7, abs=0.08)
    unmeasured = [rows[310][name] for name in ("state", "height_mm", "height_sigma_mm")]
    assert unmeasured == ["unseen", "", ""]


@requires_chromium
def test_page_renders_in_narrow_browser(report_paths, tmp_path):
    probe = """{
        widths: [...document.images].map(image => image.naturalWidth),
        requests: performance.getEntriesByType('resource').length,
        scripts: document.scripts.length,
        overflow: document.documentElement.scrollWidth - innerWidth,
        markers: [...document.querySelectorAll('.map .marker')]
            .map(marker => [marker.text, marker.style.left]),
        isRotatable: (canvas => {
            const before = canvas.toDataURL();
            canvas.dispatchEvent(new PointerEvent('pointermove', {buttons: 1, movementX: 60}));
            return canvas.checkVisibility() && before != canvas.toDataURL();
        })(document.querySelector('canvas')),
        text: document.body.innerText,
    }"""
    page, _ = evaluate_in_browser(report_paths[0], probe, tmp_path, "--window-size=500,800")
    # The pore, the spatter, the surface, the scan and the overview image.
    assert len(page["widths"]) == 1 + 12 + 3 + 2 + 1
    assert min(page["widths"]) > 0
    assert (page["requests"], page["scripts"], page["isRotatable"]) == (0, 2, True)
    assert page["overflow"] <= 0
    assert ["1", "25%"] in page["markers"]
    assert len(page["markers"]) == 4
    assert page["text"].count(INJECTION_TEXT) == 5
    assert re.match(r"Weld inspection · ISO 5817:2023, level C\s+Reject\s", page["text"])
    for expected_text in (
        *("not a certification", "transcription", "Full penetration", "One source of four"),
        *("0.80 ± 0.04 mm", "below resolution", "measured across frames", "partly visible"),
        *("1.20 mm · No. 2017", "simulation alone", "Spatter × 30"),  # noqa: RUF001
    ):
        assert expected_text in page["text"]


def test_chart_preserves_single_peak_and_marks_unmeasured_span():
    scan = make_scan(
        length_mm=10_000, width=make_piecewise((5000, 5004), size_mm=np.nan, default_mm=10)
    )
    scan.sizes_mm["undercut_left"][5001] = 1
    chart = build_charts(CRITERIA, scan)[1]
    peak = min(
        re.findall(r"[ML]([\d.]+) [\d.]+V([\d.]+)", chart.size_path),
        key=lambda point: float(point[1]),
    )
    limit_y = float(re.search(r"V([\d.]+)", chart.limit_path)[1])
    assert float(peak[0]) == 25
    assert (100 - float(peak[1])) / (100 - limit_y) == pytest.approx(2, abs=0.01)
    assert chart.unmeasured_path == "M49.8 0V100H50.2V0Z"
    assert len(chart.size_path) < 10_000


def test_page_size_is_bounded_and_worst_finding_is_first(tmp_path):
    pores_and_crack = [
        *[make_finding("pore", 0.5, thumbnail=GRAY_IMAGE)] * 1500,
        make_finding("crack"),
    ]
    page, findings = write_report(judge(CRITERIA, make_survey(*pores_and_crack), None), tmp_path)
    assert page.stat().st_size < 500_000
    assert re.search(r'id="finding-(\d+)', text := page.read_text("utf-8"))[1] == "1501"
    assert "1301 more findings" in text
    assert len(read_csv_rows(findings)) == 1501


@pytest.mark.parametrize(
    ("survey", "scan"),
    [
        (None, None),
        (None, make_scan(length_mm=0)),
        (None, make_scan("fillet")),
        (None, make_scan(misalignment=np.nan)),
        (make_survey(maps=[make_surface_map((1, 3))], gaps=["Occluded."]), None),
    ],
)
def test_minimal_inspection_gives_valid_report(tmp_path, survey, scan):
    page, *_ = write_report(judge(CRITERIA, survey, scan), tmp_path)
    assert "<h1>Not assessed</h1>" in (text := page.read_text("utf-8"))
    assert not re.search(r"[ >]nan\b", text)
