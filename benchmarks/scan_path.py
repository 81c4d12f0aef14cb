"""Score the torch path on simulated seam points, separately for its ends and its interior."""

import argparse
from collections.abc import Callable

import numpy as np

from weldsight.array_types import Floats
from weldsight.geometry.transforms import compute_rotation_angle_deg, normalize_vectors
from weldsight.guidance.torch_path import SeamSegment, compute_torch_path

# Length in mm, and the direction in radians at each arc length s of a seam on a level plate.
SEAMS: dict[str, tuple[float, Callable[[Floats], Floats]]] = {
    "straight, 16 mm": (16, lambda s: 0 * s),
    "straight": (120, lambda s: 0 * s),
    "arc, R 200": (120, lambda s: s / 200),
    "arc, R 40": (120, lambda s: s / 40),
    "wave, period 80": (120, lambda s: 0.3 * np.sin(s * np.pi / 40)),
    "corner, 20 deg": (120, lambda s: np.radians(20) * (s > 60)),
    "corner, 90 deg": (120, lambda s: np.radians(90) * (s > 60)),
    "corner 8 mm from the end": (120, lambda s: np.radians(45) * (s > 112)),
    "90 deg at R 8": (120, lambda s: ((s - 55) / 8).clip(0, np.pi / 2)),
}
NORMAL_NOISE_DEG = 2.0
INTEGRATION_STEP_MM = 0.01
UP = np.array([0.0, 0, 1])


def score_seam(name: str, spacing_mm: float, noise_mm: float, seed: int) -> tuple[Floats, Floats]:
    """Return each frame's position error (mm) and rotation error (deg); NaN if it was dropped."""
    rng = np.random.default_rng(seed)
    length_mm, compute_angles = SEAMS[name]
    angles = compute_angles(np.arange(0, length_mm + spacing_mm, INTEGRATION_STEP_MM))
    dense_tangents = np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    dense_points_mm = INTEGRATION_STEP_MM * dense_tangents.cumsum(axis=0)
    travel_mm = np.arange(rng.uniform(0, spacing_mm), length_mm, spacing_mm)
    indices, count = (travel_mm / INTEGRATION_STEP_MM).astype(int), len(travel_mm)
    true_mm, tangents = dense_points_mm[indices], dense_tangents[indices]
    lateral = np.cross(-UP, tangents)
    lateral_noise_mm, height_noise_mm = rng.normal(0, noise_mm, (2, count, 1))
    roll_noise_rad = rng.normal(0, np.radians(NORMAL_NOISE_DEG), (count, 1))
    sigmas_mm = np.full(count, 0.02)
    segment = SeamSegment(
        frame_names=np.arange(count).astype(str),
        points_mm=true_mm + lateral_noise_mm * lateral + height_noise_mm * UP,
        normals=normalize_vectors(UP + lateral * roll_noise_rad),
        travel_mm=travel_mm,
        random_sigmas_mm=sigmas_mm,
        total_sigmas_mm=sigmas_mm,
    )
    errors_mm, errors_deg = np.full((2, count), np.nan)
    if path := compute_torch_path(segment):
        kept, poses = path.segment.frame_names.astype(int), path.base_from_torch
        true_rotations = np.stack([tangents, lateral, np.cross(tangents, lateral)], axis=2)[kept]
        errors_mm[kept] = np.linalg.norm(poses[:, :3, 3] - true_mm[kept], axis=1)
        errors_deg[kept] = compute_rotation_angle_deg(true_rotations.mT @ poses[:, :3, :3])
    return errors_mm, errors_deg


def format_rms(runs: list[Floats], digits: int) -> str:
    """Return the RMS error at the two ends, the RMS between them, and the maximum error."""
    kept = [errors[np.isfinite(errors)] for errors in runs]
    ends = np.concatenate([errors[[0, -1]] for errors in kept if len(errors)])
    interior = np.concatenate([errors[1:-1] for errors in kept])
    values = np.sqrt((ends**2).mean()), np.sqrt((interior**2).mean()), np.concatenate(kept).max()
    return " / ".join(f"{value:.{digits}f}" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=30, help="scans of each seam")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--spacing", type=float, default=1.3, help="between frames, in mm")
    parser.add_argument("--noise", type=float, default=0.15, help="on each axis, in mm")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)
    print("| seam | mm: ends / middle / worst | degrees: ends / middle / worst | frames dropped |")
    print("| --- | --- | --- | --- |")
    for name in SEAMS:
        scores = [score_seam(name, options.spacing, options.noise, seed) for seed in seeds]
        errors_mm, errors_deg = map(list, zip(*scores, strict=True))
        dropped_rate = np.isnan(np.concatenate(errors_mm)).mean()
        cells = format_rms(errors_mm, 2), format_rms(errors_deg, 1), f"{dropped_rate:.1%}"
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
