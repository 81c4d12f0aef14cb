"""Training samples for the joint network whose center lines come from the stripe finder."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from weldsight.seam.profile.extraction import Profile
from weldsight.sensor.profile_plane import ProfilePlane, ScaledProfilePlane
from weldsight.simulation.profiles.rendering import render_random_profile
from weldsight.stripe.finder import StripeFinder
from weldsight.training.joints.samples import MIN_POINT_COUNT, Sample, build_sample

SAMPLES_PER_FRAME = 6  # Rendering and searching a frame takes as long as 20 drawn samples.
_MAX_CROP_FRACTION = 0.3  # At each end of the stripe.


def render_samples(rng: Generator, finder: StripeFinder) -> list[Sample]:
    """Return samples from parts of one random frame, alternately with and without a rig."""
    frame, truth, stripe_width_px = render_random_profile(rng)
    detection = finder.detect(frame)
    stripe, samples = detection.stripe, []
    for index in range(SAMPLES_PER_FRAME):
        crops = rng.uniform(0, _MAX_CROP_FRACTION * index / SAMPLES_PER_FRAME, 2)
        start_count, end_count = (crops * len(stripe.points_px)).astype(int)
        kept = slice(start_count, len(stripe.points_px) - end_count)
        points_px = stripe.points_px[kept]
        if len(points_px) < MIN_POINT_COUNT:
            break
        part = replace(
            stripe,
            points_px=points_px,
            uncertainty=stripe.uncertainty[kept],
            width_px=stripe.width_px[kept],
        )
        is_metric = index % 2 == 1
        plane = ScaledProfilePlane(1, truth.height_scale) if is_metric else ProfilePlane(False)
        profile = Profile.from_detection(detection._replace(stripe=part), plane)
        columns, rows_px = np.rint(points_px[:, 0]).astype(int), points_px[:, 1]
        samples.append(
            build_sample(profile.features, truth, columns, rows_px, stripe_width_px, is_metric)
        )
    return samples
