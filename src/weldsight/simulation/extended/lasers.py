"""Laser layers with thin, thick, short, asymmetric, grainy or multiple stripes."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from weldsight.array_types import Floats, Size
from weldsight.simulation.extended import reflections
from weldsight.simulation.extended.traces import Trace, sample_extended_trace
from weldsight.simulation.laser import LaserLight, Look, finish_layer, sample_look, sample_stripe
from weldsight.simulation.reflections import paint_random_reflection
from weldsight.simulation.ridges import Ridge
from weldsight.simulation.sampling import (
    sample_bernoulli,
    sample_log_uniform,
    sample_sign,
    sample_smooth_curve,
    sample_white_noise,
)

StripeKind = Literal["typical", "thick", "specular", "multiple", "short"]

_CLOSE_UP_PROBABILITIES: dict[StripeKind, float] = {
    "typical": 0.42,
    "thick": 0.22,
    "specular": 0.24,  # A thin, dim stripe on shiny metal, beside brighter reflections.
    "multiple": 0.12,
}
_MIN_OTHER_LINE_GAIN = 0.6  # Relative to the first line. A ghost line has at most 0.4.


def sample_stripe_kind(rng: Generator, wide_view: bool) -> StripeKind:
    """Return a random kind of stripe, which is "short" in a `wide_view`."""
    if wide_view:
        return "short"
    kinds = list(_CLOSE_UP_PROBABILITIES)
    return kinds[rng.choice(len(kinds), p=list(_CLOSE_UP_PROBABILITIES.values()))]


def sample_extended_laser(rng: Generator, size: Size, kind: StripeKind) -> tuple[LaserLight, Trace]:
    """Render a random laser layer of the given `kind`, and return it with its geometry."""
    width, height = size
    look = _sample_extended_look(rng, size, kind)
    trace = sample_extended_trace(rng, size, kind == "specular" and sample_bernoulli(rng, 0.6))
    if kind == "short":
        trace = _shrink_trace(rng, trace, height, look.span)
    stripe = sample_stripe(rng, trace.rows_px, look)
    stripe = replace(stripe, peak=stripe.peak * trace.gain)
    if sample_bernoulli(rng, 0.2):  # The faces are at different distances from the focus.
        is_beyond_joint = sample_sign(rng) * (np.arange(width) - trace.joint_column) > 0
        widening = 1 + is_beyond_joint * rng.uniform(0, 0.7)
        stripe = replace(stripe, sigma_px=stripe.sigma_px * widening)
    other_lines = _sample_other_lines(rng, stripe, height) if kind == "multiple" else ()

    intensity = np.zeros((height, width), np.float32)
    for line in (stripe, *other_lines):
        line.paint(intensity)
    if stripe.peak.any():
        if kind != "specular" and sample_bernoulli(rng, 0.25):
            _paint_shoulder(rng, intensity, stripe)
        for _ in range(look.reflections):
            paint_random_reflection(rng, intensity, stripe)
        _paint_extended_reflections(rng, intensity, stripe, trace.joint_column, kind)
    if kind in ("typical", "thick", "multiple") and sample_bernoulli(rng, 0.3):
        intensity *= _sample_coarse_speckle(rng, size, look.sigma_px)
    return LaserLight(finish_layer(rng, intensity, look), stripe, other_lines), trace


def _sample_extended_look(rng: Generator, size: Size, kind: StripeKind) -> Look:
    width, height = size
    look = sample_look(rng, height, wide_view=kind == "short")
    if kind == "thick":
        sigma_px = min(
            max(height, 0.6 * width) * sample_log_uniform(rng, 0.005, 0.022), height / 14
        )
        peak = sample_log_uniform(rng, 70, 900)
        return replace(look, sigma_px=sigma_px, peak=peak, unevenness=0.6 * look.unevenness)
    if kind == "specular":
        return replace(
            look,
            sigma_px=max(0.55, height * sample_log_uniform(rng, 0.0006, 0.003)),
            peak=sample_log_uniform(rng, 14, 160),
            unevenness=rng.uniform(0.1, 0.5),
            speckle=rng.uniform(0.1, 0.5),
            halo=0.3 * look.halo,
            span=(-1.0, 2.0),
            reflections=int(sample_bernoulli(rng, 0.2)),
        )
    if kind == "short":
        return replace(look, peak=sample_log_uniform(rng, 22, 400), blurred_copy=False)
    return replace(look, sigma_px=max(look.sigma_px, min(0.002 * width, height / 30)))


def _shrink_trace(rng: Generator, trace: Trace, height: int, span: tuple[float, float]) -> Trace:
    """Return `trace` reduced to fit the interval `span`, in frame widths, and flattened."""
    width = len(trace.rows_px)
    start, end = span
    positions = (np.arange(width) / width - start) / (end - start)
    columns = (positions * width).astype(int).clip(0, width - 1)
    offsets_px = trace.rows_px[columns] - np.nanmedian(trace.rows_px)
    scale = (end - start) * sample_log_uniform(rng, 0.08, 1)
    rows_px = rng.uniform(0.15, 0.85) * height + scale * offsets_px
    rows_px[(rows_px < 0) | (rows_px > height - 1)] = np.nan
    joint_column = int(start * width + (end - start) * trace.joint_column)
    return Trace(rows_px, trace.gain[columns], joint_column, edges=[joint_column / width])


def _sample_other_lines(rng: Generator, stripe: Ridge, height: int) -> tuple[Ridge, ...]:
    """Return the further lines of a multi-line laser, or a mirror image as bright as `stripe`."""
    width = len(stripe.rows_px)
    min_spacing_px = max(7 * float(np.median(stripe.sigma_px)), 0.02 * height)
    spacing_px = sample_sign(rng) * max(min_spacing_px, height * sample_log_uniform(rng, 0.02, 0.3))
    shift_px = rng.normal(0, 0.3) * spacing_px * sample_bernoulli(rng, 0.5)  # Along the stripe.
    divergence = 1 + rng.normal(0, 0.15) * np.linspace(-1, 1, width) * sample_bernoulli(rng, 0.5)
    lines = []
    for index in (1, -1, 2, -2, 3, -3)[: rng.choice([1, 1, 1, 2, 2, 4, 6])]:
        columns = (np.arange(width) - round(index * shift_px)).clip(0, width - 1)
        rows_px = stripe.rows_px[columns] + index * spacing_px * divergence
        rows_px[(rows_px < 0) | (rows_px > height - 1)] = np.nan
        texture = np.exp(rng.uniform(0, 0.15) * sample_smooth_curve(rng, width, 30))
        peak = stripe.peak[columns] * texture * rng.uniform(_MIN_OTHER_LINE_GAIN, 1.1)
        lines.append(Ridge(rows_px, stripe.sigma_px[columns], peak, stripe.shape_exponent))
    return tuple(lines)


def _paint_shoulder(rng: Generator, canvas: Floats, stripe: Ridge) -> None:
    """Add a dim, wide flank on one side of `stripe`, as from a misaligned line lens."""
    widening = rng.uniform(1.2, 2.5)
    offsets_px = sample_sign(rng) * stripe.sigma_px * widening * rng.uniform(0.9, 1.6)
    peak = np.minimum(stripe.peak, 400) * rng.uniform(0.08, 0.35)
    Ridge(stripe.rows_px + offsets_px, stripe.sigma_px * widening, peak).paint(canvas)


def _paint_extended_reflections(
    rng: Generator, canvas: Floats, stripe: Ridge, joint_column: int, kind: StripeKind
) -> None:
    if kind == "short":
        if sample_bernoulli(rng, 0.6):
            reflections.paint_bright_bar(rng, canvas, stripe)
        return
    if sample_bernoulli(rng, {"specular": 0.85, "typical": 0.12}.get(kind, 0)):
        max_gain = 10 if kind == "specular" else 1.2
        reflections.paint_specular_branches(rng, canvas, stripe, joint_column, max_gain)
    if sample_bernoulli(rng, 0.3):
        reflections.paint_corner_rays(rng, canvas, stripe, joint_column)
    if sample_bernoulli(rng, 0.3):
        reflections.paint_hot_spot(rng, canvas, stripe, joint_column)


def _sample_coarse_speckle(rng: Generator, size: Size, sigma_px: float) -> Floats:
    """Return (H, W) gains of large grains, which a camera's threshold may reduce to dots."""
    grain_px = rng.uniform(1, max(2, 0.8 * sigma_px))
    noise = sample_white_noise(rng, (int(size[0] / grain_px) + 1, int(size[1] / grain_px) + 1))
    contrast = rng.uniform(0.3, 1)
    gains = cv2.exp(contrast * noise - contrast**2 / 2)
    if sample_bernoulli(rng, 0.35):
        gains *= noise > rng.uniform(-1, 0.3)
    return np.asarray(cv2.resize(gains, size), np.float32)
