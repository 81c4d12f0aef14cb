"""Measure the RSI corrections' dynamics, accuracy and stop behavior on the mock controller."""

import itertools
import math
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rsi_harness import RsiHarness, compute_peak_derivative

LAG_MODELS = ({"servo_s": 0.03}, {"dead_time_s": 0.032})
MAX_PENDING_MM = 0.3
LIMIT_SETTINGS = (
    {},
    {"max_rate_mm_per_s": 250, "max_correction_mm": 25},
    {"max_rate_mm_per_s": 250, "max_correction_mm": 25, "max_acceleration_mm_per_s2": 2500},
    {"max_rate_mm_per_s": 250, "max_correction_mm": 25, "max_acceleration_mm_per_s2": 20_000},
    {"max_acceleration_mm_per_s2": 50},
)


def measure_dynamics(cycle_ms: int) -> list[float]:
    """Return the peak speed, acceleration and jerk on the way to a seam 3.2 mm off the path."""
    corrections_mm = RsiHarness("absolute", cycle_ms=cycle_ms).run_for(0.6).robot.corrections_mm
    return [compute_peak_derivative(corrections_mm, cycle_ms / 1000, order) for order in (1, 2, 3)]


def measure_following_error(cycle_ms: int) -> float:
    """Return the maximum error in mm on a sinusoidal seam at 100 mm/s."""

    def get_seam_point(y_mm):
        return 2 * math.sin(y_mm / 40), y_mm, -1.0

    harness = RsiHarness("absolute", get_seam_point, cycle_ms=cycle_ms).run_for(0.5)
    positions_mm = [harness.run_cycles(1).robot.actual[:3] for _ in range(3000 // cycle_ms)]
    return max(math.dist(position, get_seam_point(position[1])) for position in positions_mm)


def measure_stops(cycle_ms: int, limits: dict[str, float]) -> tuple[float, float]:
    """Return the maximum time with over `MAX_PENDING_MM` pending, and the maximum after 1 s."""
    offset_mm = 0.95 * limits.get("max_correction_mm", 5)
    recovery_s = pending_mm = 0.0
    for speed, lag, phase_s in itertools.product((5, 20, 240), LAG_MODELS, np.r_[0:0.4:0.036]):
        harness = RsiHarness(
            "absolute",
            seam=lambda y_mm: (offset_mm, y_mm, 0),
            robot_options={"path": lambda time_s, speed=speed: (0, speed * time_s, 0), **lag},
            cycle_ms=cycle_ms,
            **limits,
        )
        harness.run_until_steered().run_for(phase_s)
        harness.robot.is_stopped = True
        for index in range(1, 1000 // cycle_ms + 1):
            if harness.run_cycles(1).robot.pending_mm > MAX_PENDING_MM:
                recovery_s = max(recovery_s, index * cycle_ms / 1000)
        pending_mm = max(pending_mm, harness.robot.pending_mm)
    return recovery_s, pending_mm


def main() -> None:
    for cycle_ms in (4, 12):
        speed, acceleration, jerk = measure_dynamics(cycle_ms)
        print(f"{cycle_ms} ms: {speed:.1f} mm/s, {acceleration:.0f} mm/s², {jerk:.0f} mm/s³")
        print(f"  following error {measure_following_error(cycle_ms):.4f} mm")
        for limits in LIMIT_SETTINGS:
            recovery_s, pending_mm = measure_stops(cycle_ms, limits)
            print(f"  {limits or 'defaults'}: over {MAX_PENDING_MM} mm pending", end=" ")
            print(f"for {recovery_s:.3f} s of a stop; {pending_mm:.3f} mm after 1 s", flush=True)


if __name__ == "__main__":
    main()
