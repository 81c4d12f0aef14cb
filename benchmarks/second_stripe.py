"""Measure how often simulated frames give `multiple_stripes`, or a systematic sigma."""

import argparse
from collections.abc import Callable
from functools import partial

from adapt_stripe import simulate_reflection_scene
from simulated_frames import simulate_tracking_scene

from weldsight import StripeFinder
from weldsight.simulation.scenes import Scene

TWIN_SEED = 33


def main() -> None:
    """Print the frame counts for symmetric stripes, without and with an equally bright twin."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500, help="frames with one stripe")
    parser.add_argument("--model", default="fast")
    options = parser.parse_args()
    finder = StripeFinder("horizontal", model=options.model, threads=1)

    def print_row(name: str, simulate_scene: Callable[[int], Scene], count: int) -> None:
        stripes = [finder(simulate_scene(index).frame) for index in range(count)]
        causes = [stripe.cause for stripe in stripes]
        counts = [causes.count(cause) for cause in ("multiple_stripes", "no_stripe", None)]
        skewed_count = sum(stripe.systematic_sigma_px > 0 for stripe in stripes)
        print(f"| {name} ({count}) | {' | '.join(map(str, counts))} | {skewed_count} |")

    print("| frames | `multiple_stripes` | `no_stripe` | found | with a systematic sigma |")
    print("| --- | --- | --- | --- | --- |")
    print_row("one stripe, arc on", partial(simulate_tracking_scene, arc=True), options.count)
    simulate_twins = partial(simulate_reflection_scene, "ghost", TWIN_SEED)
    print_row("twin stripes, half with the arc on", simulate_twins, options.count // 5)


if __name__ == "__main__":
    main()
