"""The demo's section on stripe detection."""

import statistics
import timeit
from functools import partial

import numpy as np

from weldsight.demo.page import DemoFigure, DemoSection
from weldsight.runtime.devices import Device
from weldsight.simulation.joints import Joint
from weldsight.simulation.laser import Look, shine
from weldsight.simulation.scenes import Scene, simulate
from weldsight.simulation.sensor import Sensor
from weldsight.stripe.finder import StripeFinder
from weldsight.stripe.result import Stripe
from weldsight.stripe.uncertainty_maps import UncertaintyMapper
from weldsight.stripe.visualization import draw_stripe

_SENSOR = Sensor((1440, 1080), mm_per_px=0.04, triangulation_deg=50)
# Title, joint, the stripe's appearance, and whether the arc is on.
_CASES = (
    ("V groove with an open root", Joint("v-groove", 12, gap_mm=3, bevel_deg=35), Look(4), True),
    ("Fillet with reflections", Joint("fillet", gap_mm=0), Look(5, 500, reflections=2), True),
    ("Lap joint, dim stripe", Joint("lap", 5, gap_mm=0), Look(3, 90, speckle=0.3), True),
    ("U groove, half filled", Joint("u-groove", 18, bevel_deg=20, weld="fill"), Look(4), True),
    ("Cap pass, arc off", Joint("v-groove", weld="cap", crown_mm=3), Look(6, 300), False),
    ("Arc and spatter, laser off", None, None, True),
)


def build_stripe_section(model: str, device: Device) -> DemoSection:
    """Find the stripe in six simulated frames, and report its error and latency."""
    finder = StripeFinder(model=model, device=device)
    figures = []
    for index, (title, *_) in enumerate(_CASES):
        scene = _simulate_case(index)
        stripe = finder(scene.frame)
        latency_s = statistics.median(
            timeit.repeat(partial(finder, scene.frame), number=1, repeat=25)
        )
        caption = f"{_format_accuracy(scene, stripe)} {1000 * latency_s:.1f} ms."
        figures.append(DemoFigure(title, caption, draw_stripe(scene.frame, stripe)))
    return DemoSection(
        "Finding the laser stripe",
        "Frames of 1440 x 1080 pixels with the detected center line. Blue points are confident, "
        "and yellow to red ones less so. Gaps and steps stay open.",
        figures,
    )


def build_uncertainty_section(model: str, device: Device) -> DemoSection:
    """Show the output of both network stages for the first frame of the stripe section."""
    detection = StripeFinder(model=model, device=device).detect(_simulate_case(0).frame)
    maps = UncertaintyMapper(model=model)(detection)
    return DemoSection(
        "Inside the stripe network",
        "The first frame above, as weldsight stripe --uncertainty-maps writes it. Stage I gives "
        "a coarse mask and its own uncertainty, and Stage II refines the mask with both.",
        [
            DemoFigure(
                "Stage I mask",
                "Stripe probability above 0.5, at an eighth of the network's resolution.",
                maps.render_stage_one_mask(),
            ),
            DemoFigure(
                "Vacuity map",
                "White where Stage I has the least evidence for either stripe or background.",
                maps.render_vacuity(),
            ),
            DemoFigure(
                "Stage II mask",
                "The refined mask, within which the center line is measured.",
                maps.render_stage_two_mask(),
            ),
        ],
    )


def _simulate_case(index: int) -> Scene:
    _, joint, appearance, is_arc_on = _CASES[index]
    rng = np.random.default_rng(index)
    laser = None
    if joint and appearance:
        laser = shine(rng, _SENSOR.view(joint), _SENSOR.size_px[1], appearance)
    return simulate(rng, _SENSOR.size_px, laser=laser or False, arc=is_arc_on, workshop=False)


def _format_accuracy(scene: Scene, stripe: Stripe) -> str:
    if stripe.status == "lost":
        return "Lost: no points are given."
    errors_px = scene.compute_errors_px(stripe.points_px)
    on_stripe = np.isfinite(errors_px)
    if not on_stripe.any():
        return f"{len(errors_px)} points, none of them on a stripe."
    return (
        f"{on_stripe.sum() / len(scene.points_px):.0%} of the stripe found, "
        f"{np.sqrt(np.mean(errors_px[on_stripe] ** 2)):.2f} px RMS from the ground truth."
    )
