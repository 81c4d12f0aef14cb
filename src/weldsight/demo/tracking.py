"""The demo's sections on joint measurement and robot guidance."""

import numpy as np

from weldsight.cell.simulator.closed_loop import (
    LOOK_AHEAD_MM,
    UNWELDED_JOINTS,
    SimulatedWeld,
    compute_max_error_mm,
    format_tracking_error,
)
from weldsight.cell.simulator.closed_loop_output import plot_weld
from weldsight.demo.page import DemoFigure, DemoSection
from weldsight.io.figures import render_figure
from weldsight.runtime.devices import Device
from weldsight.seam.joint_names import JointName
from weldsight.seam.result import Seam
from weldsight.seam.tracking.tracker import SeamTracker
from weldsight.seam.visualization import draw_seam
from weldsight.simulation.joints import Joint
from weldsight.simulation.laser import Look
from weldsight.simulation.sightings import TRACKING_SENSOR, JointSample, sight

_MAX_FRAME_COUNT = 4
_CASES: tuple[tuple[str, JointName, Joint], ...] = (
    ("V groove with an open root", "v-groove", UNWELDED_JOINTS["v-groove"]),
    ("V groove after two passes", "v-groove", Joint("v-groove", 20, 2, bevel_deg=35, weld="fill")),
    ("Butt joint with a 0.3 mm gap", "butt", Joint("butt", 3, 0.3, mismatch_mm=0.2)),
    ("Fillet", "fillet", UNWELDED_JOINTS["fillet"]),
    ("Lap joint", "lap", UNWELDED_JOINTS["lap"]),
    ("A lap where a V groove is expected", "v-groove", UNWELDED_JOINTS["lap"]),
)


def build_joint_section(model: str, device: Device) -> DemoSection:
    """Measure six simulated joints with the arc on, and compare with the ground truth."""
    rig = TRACKING_SENSOR.rig()
    figures = []
    for seed, (title, joint_type, joint) in enumerate(_CASES):
        rng = np.random.default_rng(seed)
        tracker = SeamTracker(joint_type, rig, model=model, device=device)
        for _ in range(_MAX_FRAME_COUNT):
            sample = sight(rng, joint, shift_mm=(3, 2), arc=True, look=Look(3))
            seam = tracker(sample.frame)
            if seam.status == "tracking":
                break
        figures.append(
            DemoFigure(title, _format_measurement(sample, seam), draw_seam(sample.frame, seam))
        )
    return DemoSection(
        "Measuring the joint",
        "With the arc on, at 0.06 mm a pixel. A frame in which spatter occludes the joint gives no "
        f"point, so each image is the first of {_MAX_FRAME_COUNT} that gives one.",
        figures,
    )


def _format_measurement(sample: JointSample, seam: Seam) -> str:
    if seam.point_mm is None:
        return "The requested joint is not in view, so no point is given."
    caption = f"{np.linalg.norm(seam.point_mm - sample.point_mm):.3f} mm from the true point."
    if seam.gap_mm is not None:
        caption += f" Gap {seam.gap_mm:.2f} mm (true {sample.joint.gap_mm:.2f})."
    return caption + (f" {seam.area_mm2:.0f} mm² to fill." if seam.area_mm2 else "")


def build_robot_section(model: str, device: Device) -> DemoSection:
    """Run a closed-loop weld, and show its tracking error and a frame of each status."""
    simulation = SimulatedWeld(speed_mm_per_s=120, length_mm=150, frames_per_s=60)
    samples = []
    overlay_by_status = {}
    for sample, frame, seam in simulation.run(model, device):
        samples.append(sample)
        has_reached_tack = (
            simulation.workpiece.tack_intervals_mm[0][0] < sample.torch_mm[1] + LOOK_AHEAD_MM
        )
        if has_reached_tack and seam.status not in overlay_by_status:
            overlay_by_status[seam.status] = draw_seam(frame, seam)
    caption = format_tracking_error(compute_max_error_mm(samples))
    captions = {
        "tracking": "The measured point is buffered until the torch reaches it.",
        "coasting": "On a tack, the point is predicted and not used for steering.",
        "lost": "The correction is held.",
    }
    return DemoSection(
        "Steering a robot",
        f"The robot is programmed for a straight line, at {simulation.speed_mm_per_s:g} mm/s. "
        f"The seam is displaced and curved. The sensor runs {LOOK_AHEAD_MM:g} mm ahead of the "
        "torch, and each frame is rendered from the robot's corrected pose.",
        [
            DemoFigure(
                "The weld", caption, render_figure(plot_weld(samples, simulation.workpiece))
            ),
            *(
                DemoFigure(status.capitalize(), captions[status], overlay)
                for status, overlay in overlay_by_status.items()
            ),
        ],
    )
