"""The errors of a stripe finder, drawn directly on a true profile.

This takes a twentieth of the time of rendering a frame and searching it.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Mask
from weldsight.numerics.runs import find_runs
from weldsight.simulation.profiles.projection import TrueProfile
from weldsight.simulation.sampling import (
    make_trapezoid_window,
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
)


@dataclass
class MeasuredProfile:
    """A center line, and the light around it. Each array has one value per column."""

    rows_px: Floats
    widths_px: Floats
    is_valid: Mask  # Whether the column has a point.
    contrasts: Floats  # Of the stripe, or along the chord of a hole.
    stray_light: Floats  # Next to the stripe, in the same unit.
    noise_px: float = 0.0  # Sigma of `rows_px`.


def degrade_profile(
    rng: Generator, truth: TrueProfile, stripe_width_px: float, is_complete: bool
) -> MeasuredProfile:
    """Return `truth` with noise, rounded corners, holes, and often spatter.

    If `is_complete`, every lit column has a point, and there is no spatter.
    """
    count = len(truth.rows_px)
    contrasts = _sample_contrasts(rng, truth, stripe_width_px)
    is_lit = truth.reflectances > 0
    slopes = np.minimum(np.abs(np.gradient(truth.rows_px)), 4)
    widths_px = stripe_width_px * np.hypot(1, _blur(slopes * is_lit, 3)) ** rng.uniform(0.3, 1)
    widths_px *= np.exp(rng.uniform(0, 0.25) * sample_smooth_curve(rng, count, rng.uniform(3, 40)))
    widths_px *= (_blur(contrasts, 0.01 * count) + 0.2) ** rng.uniform(0, 0.5)
    min_contrast = sample_log_uniform(rng, 0.04, 0.35)
    is_valid = is_lit & (is_complete | (_blur(contrasts, rng.uniform(0.5, 3)) > min_contrast))
    profile = MeasuredProfile(truth.rows_px.copy(), widths_px, is_valid, contrasts, np.zeros(count))
    if is_valid.any():
        _smooth_center_line(rng, profile, stripe_width_px)
    _add_noise(rng, profile, truth, stripe_width_px)
    if is_complete:
        return profile
    for _ in range(rng.poisson(1.5) * sample_bernoulli(rng, 0.5)):
        profile.is_valid[_sample_interval(rng, truth, 0.003, 0.12)] = False
    if sample_bernoulli(rng, 0.55):
        glare = sample_smooth_curve(rng, count, rng.uniform(3, 14))
        profile.stray_light += sample_log_uniform(rng, 0.02, 0.8) * glare
        for _ in range(rng.poisson(sample_log_uniform(rng, 1, 10))):
            _add_spatter(rng, profile, truth, stripe_width_px)
    if profile.is_valid.any():
        _darken_chords(profile, truth)
    sensor_noise = sample_log_uniform(rng, 0.003, 0.12) * rng.standard_normal((2, count))
    profile.contrasts += sensor_noise[0]
    profile.stray_light += sensor_noise[1] + rng.uniform(0, 0.15) * profile.contrasts
    return profile


def _blur(values: Floats, sigma_px: float) -> Floats:
    kernel_size = (2 * int(2.5 * sigma_px + 1) + 1, 1)
    return np.asarray(cv2.GaussianBlur(values[None].astype(float), kernel_size, sigma_px)[0])


def _sample_contrasts(rng: Generator, truth: TrueProfile, stripe_width_px: float) -> Floats:
    """Return the stripe's contrast, with speckle, stains, smoke and fading ends."""
    count = len(truth.rows_px)
    facets = rng.standard_normal(truth.surface_indices.max() + 1)[truth.surface_indices]
    log_gains = sample_log_uniform(rng, 0.05, 0.7) * facets
    for knot_range, max_amplitude in (((3, 10), 0.6), ((15, 120), 0.5), ((count / 8, count), 1.0)):
        curve = sample_smooth_curve(rng, count, sample_log_uniform(rng, *knot_range))
        log_gains += sample_log_uniform(rng, 0.02, max_amplitude) * curve
    contrasts = np.exp(log_gains) * truth.reflectances
    if sample_bernoulli(rng, 0.4):
        ends = rng.uniform(-0.1, 0.15), rng.uniform(0.85, 1.1)
        contrasts *= make_trapezoid_window(count, *ends, sample_log_uniform(rng, 0.02, 0.4)) ** 2
    for _ in range(rng.poisson(1.2) * sample_bernoulli(rng, 0.4)):  # These have soft edges.
        start, length = rng.random(), sample_log_uniform(rng, 0.01, 0.12)
        window = make_trapezoid_window(count, start, start + length, length * rng.uniform(0.5, 1))
        contrasts *= 1 - window * min(rng.uniform(0.5, 1.3), 1)
    blur_px = sample_log_uniform(rng, 0.3, 0.5 + 0.35 * stripe_width_px)
    return np.minimum(_blur(contrasts, blur_px), sample_log_uniform(rng, 0.6, 6))


def _smooth_center_line(rng: Generator, profile: MeasuredProfile, stripe_width_px: float) -> None:
    """Bridge narrow gaps and low steps, round the corners, and curl the ends of each segment."""
    rows_px, columns = profile.rows_px, np.flatnonzero(profile.is_valid)
    max_step_px = stripe_width_px * rng.uniform(0.2, 1.3)
    steps_px = np.diff(rows_px[columns])
    slopes = np.minimum(np.abs(np.roll(steps_px, 1)), np.abs(np.roll(steps_px, -1)))
    is_break = np.abs(steps_px) > max_step_px + 1.5 * slopes
    is_break |= np.diff(columns) > sample_log_uniform(rng, 1.5, 4 + 0.006 * len(rows_px))
    sigma_px = 0.4 + stripe_width_px * sample_log_uniform(rng, 0.03, 0.7)
    sigma_px += rng.uniform(0, 0.006) * len(rows_px) * sample_bernoulli(rng, 0.15)
    radius, curl_px = int(2.5 * sigma_px + 1), stripe_width_px * rng.uniform(0, 0.4)
    for first, last in zip(*find_runs(np.ones(len(columns), bool), is_break), strict=True):
        known = columns[first : last + 1]
        segment = np.arange(known[0], known[-1] + 1)
        line_px: Floats = np.interp(segment, known, rows_px[known])
        if len(segment) > radius:  # Odd reflection keeps a sloped end straight.
            before, after = line_px[radius:0:-1], line_px[-2 : -radius - 2 : -1]
            padded_px = np.concatenate([2 * line_px[0] - before, line_px, 2 * line_px[-1] - after])
            line_px = _blur(padded_px, sigma_px)[radius:-radius]
        for end in (known[0], known[-1]):
            line_px += rng.normal(0, curl_px) * np.exp(-np.abs(segment - end) / (1 + sigma_px))
        rows_px[segment], profile.is_valid[segment] = line_px, True


def _add_noise(
    rng: Generator, profile: MeasuredProfile, truth: TrueProfile, stripe_width_px: float
) -> None:
    """Add the center line's noise, which is larger where the stripe is dim, and waviness."""
    count = len(profile.rows_px)
    noise_px = profile.noise_px = sample_log_uniform(rng, 0.004, 0.1) * (stripe_width_px**0.8 + 1)
    knot_count = count / sample_log_uniform(rng, 1, 6)
    roughness = np.exp(rng.normal(0, 0.4, truth.surface_indices.max() + 1))[truth.surface_indices]
    gains = roughness / np.sqrt(_blur(profile.contrasts, 3).clip(0.15, 1))
    profile.rows_px += noise_px * gains * sample_smooth_curve(rng, count, knot_count)
    if sample_bernoulli(rng, 0.6):
        waviness_px = noise_px * sample_log_uniform(rng, 0.05, 2.5)
        knot_count = sample_log_uniform(rng, 5, 45)
        profile.rows_px += waviness_px * sample_smooth_curve(rng, count, knot_count)


def _sample_interval(
    rng: Generator, truth: TrueProfile, min_fraction: float, max_fraction: float
) -> slice:
    """Return random columns, more often near a joint or an end than elsewhere."""
    count = len(truth.rows_px)
    length = max(2, int(count * sample_log_uniform(rng, min_fraction, max_fraction)))
    center, variant = rng.uniform(0, count), rng.random()
    if truth.joints and variant < 0.2:
        center = truth.joints[0].column + rng.normal(0, length + truth.joints[0].width_px)
    elif variant > 0.9:
        center = count * int(rng.integers(2))
    start = int(np.clip(center - length / 2, 0, count - length))
    return slice(start, start + length)


def _add_spatter(
    rng: Generator, profile: MeasuredProfile, truth: TrueProfile, stripe_width_px: float
) -> None:
    """Add a streak that crosses the stripe, and that may deflect, break or replace it."""
    variant = rng.random()
    interval = _sample_interval(rng, truth, *((0.01, 0.2) if variant > 0.85 else (0.004, 0.05)))
    count = interval.stop - interval.start
    positions, brightness = np.linspace(-1, 1, count), sample_log_uniform(rng, 0.3, 5)
    envelope = np.minimum(2.5 * (1 - np.abs(positions)), 1)
    if variant <= 0.85:
        profile.contrasts[interval] += brightness * envelope * rng.uniform(-0.1, 1)
        profile.stray_light[interval] += brightness * np.abs(positions) ** rng.uniform(0, 1)
    if variant < 0.4:
        shape = positions if sample_bernoulli(rng, 0.5) else 1
        deflection_px = rng.normal(0, sample_log_uniform(rng, 0.05, 0.8)) * stripe_width_px
        profile.rows_px[interval] += deflection_px * envelope * shape
    elif 0.55 < variant <= 0.85:
        profile.is_valid[interval] = False
    elif variant > 0.85:  # The finder follows the streak, from where it crosses or elsewhere.
        pivot = int(rng.choice((0, count - 1, rng.integers(count))))
        slope = sample_sign(rng) * sample_log_uniform(rng, 0.05, 2)
        offset_px = rng.normal(0, 0.08) * len(truth.rows_px) * sample_bernoulli(rng, 0.35)
        row_px = profile.rows_px[interval][pivot] + offset_px
        profile.rows_px[interval] = row_px + slope * (np.arange(count) - pivot)
        profile.widths_px[interval] = stripe_width_px * sample_log_uniform(rng, 0.5, 3)
        profile.contrasts[interval], profile.is_valid[interval] = brightness, True
        for end in (interval.start, interval.stop):
            hole = int(count * rng.uniform(0, 0.3) * sample_bernoulli(rng, 0.6))
            profile.is_valid[max(end - hole, 0) : end + hole] = False


def _darken_chords(profile: MeasuredProfile, truth: TrueProfile) -> None:
    """Reduce the contrast in holes, where the chord between two points misses the stripe."""
    columns, holes = np.flatnonzero(profile.is_valid), np.flatnonzero(~profile.is_valid)
    offsets_px = np.interp(holes, columns, profile.rows_px[columns]) - truth.rows_px[holes]
    profile.contrasts[holes] *= np.exp(-np.minimum((offsets_px / profile.widths_px[holes]) ** 2, 9))
