"""Fine-tune the stripe model on an appearance that it was not trained on, with the user's commands.

Each appearance adds a reflection parallel to the stripe. The pseudo-labels of `prelabel` are
replaced with the ground truth.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from simulated_frames import simulate_random_scene, simulate_tracking_scene
from stripe_accuracy import (
    StripeWithReference,
    format_score_row,
    run_on_real_frames,
    run_on_simulated_scenes,
)

from weldsight import StripeFinder
from weldsight.io.datasets.labelme_writer import write_labelme
from weldsight.io.images import read_image, write_image
from weldsight.labeling.pseudo_labels import build_line_strips
from weldsight.simulation.laser import LaserLight
from weldsight.simulation.ridges import SATURATION_LEVEL, Ridge
from weldsight.simulation.sampling import sample_sign, sample_smooth_curve, sample_white_noise
from weldsight.simulation.scenes import Scene, sample_laser_light, simulate
from weldsight.simulation.sightings import sample_tracking_look

FRAME_SIZE_PX = (1440, 1080)
TRAINING_SEED = 31
TEST_SEED = 32


def _sample_ghost_reflection(rng: np.random.Generator, stripe: Ridge) -> Ridge:
    """Return a cover glass reflection: about as bright as `stripe`, and always below it."""
    offset_px = rng.uniform(40, 70) * (1 + 0.1 * sample_smooth_curve(rng, FRAME_SIZE_PX[0], 4))
    peak = stripe.peak * rng.uniform(0.8, 1.2)
    sigma_px = stripe.sigma_px * rng.uniform(1, 1.2)
    return Ridge(stripe.rows_px + offset_px, sigma_px, peak)


def _sample_milled_reflection(rng: np.random.Generator, stripe: Ridge) -> Ridge:
    """Return a reflection in a milled fixture: on either side, distinguished only by tool marks."""
    width = FRAME_SIZE_PX[0]
    offset_px = (
        sample_sign(rng) * rng.uniform(30, 110) * (1 + 0.1 * sample_smooth_curve(rng, width, 4))
    )
    cycles = np.arange(width) / rng.uniform(22, 34) + 0.5 * sample_smooth_curve(rng, width, 6)
    modulation = 1 + rng.uniform(0.3, 0.5) * np.sin(2 * np.pi * cycles)
    peak = np.minimum(stripe.peak, 200) * rng.uniform(0.8, 1.3) * modulation
    return Ridge(stripe.rows_px + offset_px, stripe.sigma_px * rng.uniform(1, 1.5), peak)


REFLECTION_SAMPLERS = {"ghost": _sample_ghost_reflection, "milled": _sample_milled_reflection}


def simulate_reflection_scene(appearance: str, seed: int, index: int) -> Scene:
    """Return a scene with the reflection named `appearance`. Odd indices have the arc on."""
    rng = np.random.default_rng([index, seed, 7])
    look = sample_tracking_look(rng, FRAME_SIZE_PX[1])
    laser = sample_laser_light(rng, FRAME_SIZE_PX, look)
    reflection = np.zeros(FRAME_SIZE_PX[::-1], np.float32)
    REFLECTION_SAMPLERS[appearance](rng, laser.truth).paint(reflection)
    speckle = np.exp(look.speckle * sample_white_noise(rng, FRAME_SIZE_PX))
    intensity = np.minimum(laser.intensity + reflection * speckle, SATURATION_LEVEL)
    laser = LaserLight(intensity, laser.truth)
    return simulate(rng, FRAME_SIZE_PX, laser=laser, arc=index % 2 == 1, workshop=False)


def time_command(*arguments: object) -> float:
    """Run `weldsight` with `arguments`, and return its duration in seconds."""
    start_s = time.monotonic()
    subprocess.run([sys.executable, "-m", "weldsight", *map(str, arguments)], check=True)
    return time.monotonic() - start_s


def correct_labels(label_directory: Path, appearance: str) -> None:
    """Replace each LabelMe file in `label_directory` with the ground truth of its frame."""
    for path in label_directory.glob("*.json"):
        image = read_image(path.with_suffix(".png"))
        scene = simulate_reflection_scene(appearance, TRAINING_SEED, int(path.name[:4]))
        path.unlink()
        write_labelme(path, image, build_line_strips(scene.points_px, FRAME_SIZE_PX))


def compute_error_rates(results: list[StripeWithReference], exact: bool) -> tuple[float, float]:
    """Return the miss rate and the outlier rate, as `stripe_accuracy.py` reports them."""
    if all(stripe.status == "lost" for stripe, _ in results):
        return 1.0, 0.0
    cells = format_score_row("", results, exact).split("|")[2:4]
    found_percent, outlier_percent = (float(cell.strip(" %")) for cell in cells)
    return 1 - found_percent / 100, outlier_percent / 100


def print_error_row(
    name: str, results_by_model: list[list[StripeWithReference]], exact: bool
) -> list[float]:
    """Print a table row with each model's error rates, and return each model's total."""
    rates = [compute_error_rates(results, exact) for results in results_by_model]
    cells = (
        f"{missed + outliers:.1%} ({missed:.1%} + {outliers:.1%})" for missed, outliers in rates
    )
    print(f"| {name} ({len(results_by_model[0])}) | {' | '.join(cells)} |", flush=True)
    return [missed + outliers for missed, outliers in rates]


def print_comparison(
    model_directory: Path, appearance: str, frame_count: int, real_directory: Path | None
) -> None:
    """Print the errors of the shipped and the fine-tuned model on each test set."""
    finders = [StripeFinder(), StripeFinder(model=model_directory)]

    def evaluate_scenes(name: str, simulate_scene: Callable[[int], Scene]) -> list[float]:
        scenes = [simulate_scene(index) for index in range(frame_count)]
        results = [list(run_on_simulated_scenes(finder, scenes)) for finder in finders]
        return print_error_row(name, results, exact=True)

    print("| errors (missed + outliers) | shipped | adapted |\n| --- | --- | --- |")
    error_before, error_after = evaluate_scenes(
        "new appearance, unseen frames", partial(simulate_reflection_scene, appearance, TEST_SEED)
    )
    evaluate_scenes("simulated, arc on", partial(simulate_tracking_scene, arc=True))
    evaluate_scenes("simulated, basic range", partial(simulate_random_scene, laser=True))
    if real_directory:
        for subset in ("clean", "disturbed"):
            results = [
                list(run_on_real_frames(finder, real_directory / subset, transposed=False))
                for finder in finders
            ]
            print_error_row(f"real, {subset}", results, exact=False)
    verdict = "met" if error_after <= error_before / 2 else "MISSED"
    print(
        f"\nError ratio on the new appearance: {error_after / error_before:.2f}. "
        f"Target of 0.5: {verdict}."
    )


def main() -> None:
    """Simulate a recording, run `prelabel` and `train stripe` on it, and compare the models."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("appearance", choices=list(REFLECTION_SAMPLERS))
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--recorded", type=int, default=200, help="input frames of prelabel")
    parser.add_argument("--count", type=int, default=200, help="frames per simulated test set")
    parser.add_argument("--real", type=Path, help="contains clean/, disturbed/ and reference.csv")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work_directory:
        frame_directory, label_directory, model_directory = (
            Path(work_directory, name) for name in ("frames", "labels", "model")
        )
        for index in range(options.recorded):
            scene = simulate_reflection_scene(options.appearance, TRAINING_SEED, index)
            write_image(frame_directory / f"{index:04d}.png", scene.frame)
        prelabel_s = time_command("prelabel", frame_directory, "-o", label_directory, "--count", 20)
        correct_labels(label_directory, options.appearance)
        training_s = time_command(
            "train", "stripe", label_directory, "-o", model_directory, "--minutes", options.minutes
        )
        print(f"\nprelabel took {prelabel_s:.0f} s, and train {training_s:.0f} s.\n")
        print_comparison(model_directory, options.appearance, options.count, options.real)


if __name__ == "__main__":
    main()
