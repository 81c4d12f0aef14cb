"""The demo's section on defect detection."""

import numpy as np

from weldsight.annotations import AnnotatedImage, stack_boxes
from weldsight.defects.detector import DefectDetector
from weldsight.defects.result import Defects, is_detected
from weldsight.defects.visualization import draw_overlay
from weldsight.demo.page import DemoFigure, DemoSection
from weldsight.geometry.boxes import compute_mask_coverage
from weldsight.runtime.devices import Device
from weldsight.simulation.defects.scenes import simulate_weld
from weldsight.simulation.defects.sequences import pass_over

_SIZE_PX = (640, 480)
# Title, metal, defects, and the seed of a weld on which they are large enough to see.
_CASES = (
    ("Steel with a crack and spatter", "steel", ("crack", "spatter"), 6),
    ("Aluminum with pores", "aluminium", ("pore",), 4),
    ("Lack of fusion, learned from simulation", "stainless", ("lack_of_fusion",), 2),
    ("A sound weld in stainless steel", "stainless", (), 3),
)


def build_defect_section(device: Device) -> DemoSection:
    """Detect defects in four simulated images, and behind a torch with and without a sequence."""
    detector = DefectDetector(device=device)
    figures = []
    for title, metal, labels, seed in _CASES:
        sample = simulate_weld(np.random.default_rng([seed, 31]), _SIZE_PX, metal, labels)
        figures.append(_build_figure(title, sample, detector(sample.pixels), detector))
    rng = np.random.default_rng([3, 31])
    frames = list(pass_over(rng, simulate_weld(rng, _SIZE_PX, "steel", ("crack",)), 9))
    results = list(detector.sequence(frame.pixels for frame in frames))
    occluded_fractions = [
        compute_mask_coverage(stack_boxes(frame.marks), frame.hidden).max() for frame in frames
    ]
    most_occluded_index = int(np.argmax(occluded_fractions))
    frame = frames[most_occluded_index]
    figures += [
        _build_figure("A crack behind the torch", frame, detector(frame.pixels), detector),
        _build_figure(
            "The same frame in its sequence", frame, results[most_occluded_index], detector
        ),
    ]
    return DemoSection(
        "Finding defects",
        "Simulated images with the detected boxes and outlines. Hatched regions are occluded, "
        "and not inspected. These are easy cases: real images are harder.",
        figures,
    )


def _build_figure(
    title: str, sample: AnnotatedImage, defects: Defects, detector: DefectDetector
) -> DemoFigure:
    overlay = draw_overlay(sample.pixels, defects, detector.card)
    detected_count = sum(is_detected(annotation, defects) for annotation in sample.marks)
    caption = (
        f"{detected_count} of {len(sample.marks)} defects found, "
        f"with {len(defects.labels)} detections. "
        f"{defects.occluded_share:.0%} not inspected."
    )
    return DemoFigure(title, caption, overlay)
