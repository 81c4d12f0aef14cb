"""Findings and laser scans with exactly known sizes, for the tests of verdicts and reports."""

from typing import get_args

import numpy as np

from weldsight.inspection.findings import Finding, Measurement, Sizes
from weldsight.inspection.laser.result import BeadScan, Dimension
from weldsight.inspection.stereo.sequence_result import SequenceResult

SOUND_SIZES_MM = {
    "butt": dict.fromkeys(get_args(Dimension), 0)
    | {"width": 10, "height": 1.2, "convexity": np.nan},
    "fillet": dict.fromkeys(get_args(Dimension), np.nan)
    | {"width": 10, "convexity": 0.8, "undercut_left": 0, "undercut_right": 0},
}


def make_finding(label, diameter_mm=None, sigma_mm=0.05, partial=False, frame="a.png", **fields):
    """Return a stereo finding. `fields` are passed to `Finding`."""
    diameter = None if diameter_mm is None else Measurement(diameter_mm, sigma_mm)
    return Finding(label, "stereo", frame, Sizes(diameter=diameter, partial=partial), **fields)


def make_survey(*findings, gaps=(), maps=(), overview_images=None):
    """Return the result of a sequence of one pair."""
    return SequenceResult(list(findings), 1, list(maps), overview_images or {}, list(gaps))


def make_piecewise(*spans_mm, size_mm, default_mm=0):
    """Return a function of distance that is `size_mm` in the half-open spans, else `default_mm`."""

    def compute_sizes_mm(distances_mm):
        masks = [(start <= distances_mm) & (distances_mm < end) for start, end in spans_mm]
        return np.where(np.any(masks, axis=0), size_mm, default_mm)

    return compute_sizes_mm


def make_scan(joint="butt", length_mm=200, step_mm=0.5, sigma_mm=0.02, seed=0, **true_sizes_mm):
    """Return a noisy scan of a sound weld, with dimensions overridden by `true_sizes_mm`.

    Each is a number or a function of distance. A NaN width gives the state "unseen".
    """
    rng = np.random.default_rng(seed)
    distances_mm = np.arange(0, length_mm + step_mm / 2, step_mm)
    sizes_mm, sigmas_mm = {}, {}
    for name, size_mm in (SOUND_SIZES_MM[joint] | true_sizes_mm).items():
        sigmas_mm[name] = np.full(len(distances_mm), sigma_mm * (5 if name == "width" else 1))
        exact_mm = size_mm(distances_mm) if callable(size_mm) else size_mm
        sizes_mm[name] = np.maximum(exact_mm + rng.normal(0, sigmas_mm[name]), 0)
    is_unmeasured = np.isnan(sizes_mm["width"])
    for size_mm in sizes_mm.values():
        size_mm[is_unmeasured] = np.nan
    across_mm = np.linspace(-10, 10, 81)
    crown_mm = sizes_mm["height" if joint == "butt" else "convexity"]
    heights_mm = crown_mm[:, None] * np.maximum(1 - (across_mm / 5) ** 2, 0)
    heights_mm -= sizes_mm["undercut_left"][:, None] * np.exp(-((across_mm + 5.5) ** 2) * 3)
    return BeadScan(
        joint=joint,
        frame_names=[f"scan.mp4:{index}" for index in range(len(distances_mm))],
        distances_mm=distances_mm,
        sizes_mm=sizes_mm,
        sigmas_mm=sigmas_mm,
        points_mm=np.tile([0.0, 1.0, 150.0], (len(distances_mm), 1)),
        base_points_mm=None,
        across_mm=across_mm,
        heights_mm=heights_mm,
        states=np.where(is_unmeasured, "unseen", "bead").tolist(),
    )
