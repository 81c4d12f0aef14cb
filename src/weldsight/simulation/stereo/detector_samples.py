"""Training images for the defect detector, from the stereo renderer's left camera."""

from collections.abc import Collection
from functools import cache

from numpy.random import Generator

from weldsight.annotations import AnnotatedImage, Annotation
from weldsight.sensor.rig import Rig
from weldsight.simulation.sampling import sample_bernoulli
from weldsight.simulation.stereo.flaws import FLAW_LABELS, Flaw
from weldsight.simulation.stereo.rig import stereo_rig
from weldsight.simulation.stereo.scenes import simulate_pair

_MAX_OCCLUDED_FRACTION = 0.9  # A flaw that is occluded further is not annotated; empirical.


def render_detector_sample(rng: Generator, defects: Collection[str]) -> AnnotatedImage:
    """Render a weld with one or two flaws for each label in both `defects` and `FLAW_LABELS`."""
    flaws = []
    for label in FLAW_LABELS:
        if label in defects:
            count = 2 if sample_bernoulli(rng, 0.4) else 1
            flaws += [Flaw(label)] * count
    pipe_radius_mm = rng.uniform(30, 150) if sample_bernoulli(rng, 0.3) else None
    fillet = pipe_radius_mm is None and sample_bernoulli(rng, 0.2)
    scene = simulate_pair(
        rng, _get_rig(), flaws=flaws, pipe_radius_mm=pipe_radius_mm, fillet=fillet
    )
    annotations = [
        Annotation.from_outline(flaw.label, flaw.outline_px.clip(0, scene.left.shape[1::-1]))
        for flaw in scene.flaws
        if flaw.occluded_fraction < _MAX_OCCLUDED_FRACTION
    ]
    return AnnotatedImage(scene.left, annotations, scene.left_hidden)


@cache
def _get_rig() -> Rig:
    return stereo_rig((704, 416), mm_per_px=0.1)
