"""The demo's section on defect measurement and weld evaluation."""

import cv2
import numpy as np

from weldsight.array_types import Image
from weldsight.demo.page import DemoFigure, DemoSection
from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.weld_evaluation import judge
from weldsight.inspection.laser.gauge import BeadGauge
from weldsight.inspection.report.height_maps import (
    build_surface_figure,
    render_coverage_map,
    render_scan_height_map,
)
from weldsight.inspection.stereo.inspector import Inspector
from weldsight.inspection.stereo.sequence_result import SequenceResult
from weldsight.runtime.devices import Device
from weldsight.simulation.stereo import bead_profiles
from weldsight.simulation.stereo.flaws import Flaw
from weldsight.simulation.stereo.scans import simulate_scan
from weldsight.simulation.stereo.scenes import (
    StereoScene,
    make_weld,
    pass_along,
    simulate_pair,
    stereo_rig,
)

_SIZE_PX = (960, 540)
_PORE = Flaw("pore", diameter_mm=1.2)
_CRACK = Flaw("crack", length_mm=12, angle_deg=10)


def build_inspection_section(model: str, device: Device) -> DemoSection:
    """Inspect simulated stereo pairs and a laser scan, and compare sizes with the ground truth."""
    rig = stereo_rig(_SIZE_PX)
    criteria = Criteria(8, "C")
    inspector = Inspector(rig, device=device)

    def inspect_scenes(scenes: list[StereoScene]) -> tuple[SequenceResult, str]:
        sequence = inspector.survey(inspector(scene.left, scene.right) for scene in scenes)
        verdict = judge(criteria, sequence, None).verdict
        return sequence, f"{_format_sizes(sequence, scenes[0])}Verdict: {verdict}."

    figures = []
    for title, flaws, radius_mm in (
        ("A small pore in a plate", [_PORE], None),
        ("A crack and a pore in a pipe", [_CRACK, _PORE], 60),
    ):
        rng = np.random.default_rng([1, 61])
        scene = simulate_pair(rng, rig, flaws=flaws, pipe_radius_mm=radius_mm, glare=False)
        sequence, caption = inspect_scenes([scene])
        figures.append(DemoFigure(title, caption, sequence.overview_images["pair"]))
    if height_map := build_surface_figure(sequence.maps[0]).height_map:
        caption = f"It spans {height_map.high_mm - height_map.low_mm:.1f} mm. Gray is not measured."
        figures.append(
            DemoFigure("The pipe's height map", caption, _resize_to_width(height_map.image))
        )
    rng = np.random.default_rng([2, 61])
    weld = make_weld(rng, 40, "steel", flaws=[Flaw("pore", diameter_mm=2.4)])
    sequence, caption = inspect_scenes(list(pass_along(rng, weld, rig, 5, torch=True)))
    caption += " Orange was behind the torch in every pair."
    figures.append(
        DemoFigure(
            "Five pairs merged", caption, _resize_to_width(render_coverage_map(sequence.maps[0]))
        )
    )
    return DemoSection(
        "Measuring and evaluating",
        "Stereo pairs and a laser scan of finished welds in 8 mm steel, against ISO 5817 level C. "
        "Sizes come with their standard uncertainty.",
        [*figures, *_build_scan_figures(criteria, model, device)],
    )


def _format_sizes(sequence: SequenceResult, scene: StereoScene) -> str:
    true_sizes_mm = {flaw.label: flaw.length_mm or flaw.diameter_mm for flaw in scene.flaws}
    text = ""
    for finding in sequence.findings:
        size = finding.sizes.length or finding.sizes.diameter
        if not size:
            continue
        truth = (
            f"true {true_sizes_mm[finding.label]:.2f}"
            if finding.label in true_sizes_mm
            else "false"
        )
        text += f"{finding.label.capitalize()} {size.mm:.2f} ± {size.sigma_mm:.2f} mm ({truth}). "
    return text


def _build_scan_figures(criteria: Criteria, model: str, device: Device) -> list[DemoFigure]:
    undercut = bead_profiles.ProfileFlaw("undercut_left", 8, 20, 0.7, 2)
    simulated_scan = simulate_scan(
        np.random.default_rng(61),
        bead_profiles.ParametricWeld("butt", 30, flaws=(undercut,)),
        step_mm=1,
    )
    gauge = BeadGauge(simulated_scan.rig, model=model, device=device)
    for name, frame, pose in zip(
        simulated_scan.frame_names,
        simulated_scan.render_frames(),
        simulated_scan.base_from_tool,
        strict=True,
    ):
        gauge.add(frame, name, pose)
    bead_scan = gauge.result()
    caption = (
        f"Undercut {np.nanmax(bead_scan.sizes_mm['undercut_left']):.2f} mm "
        f"(true {undercut.depth_mm:.2f}). "
        f"Verdict: {judge(criteria, None, bead_scan).verdict}."
    )
    height_map = render_scan_height_map(bead_scan)
    if not height_map:
        return []
    return [DemoFigure("A laser scan", caption, cv2.resize(height_map.image, _SIZE_PX))]


def _resize_to_width(image: Image) -> Image:
    scale = _SIZE_PX[0] / image.shape[1]
    return cv2.resize(image, None, fx=scale, fy=scale)
