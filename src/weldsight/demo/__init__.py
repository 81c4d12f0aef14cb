"""The demo: one HTML page that shows each part of the product on simulated welds."""

from collections.abc import Callable
from functools import partial

from weldsight.demo.defects import build_defect_section
from weldsight.demo.inspection import build_inspection_section
from weldsight.demo.page import DemoSection
from weldsight.demo.stripe import build_stripe_section, build_uncertainty_section
from weldsight.demo.tracking import build_joint_section, build_robot_section
from weldsight.runtime.devices import Device


def list_section_builders(model: str, device: Device) -> list[Callable[[], DemoSection]]:
    """Return a function that builds each section, in page order. `model` is the stripe model."""
    return [
        partial(build_stripe_section, model, device),
        partial(build_uncertainty_section, model, device),
        partial(build_joint_section, model, device),
        partial(build_robot_section, model, device),
        partial(build_defect_section, device),
        partial(build_inspection_section, model, device),
    ]
