"""The simulated weld, whose control loop is closed through rendered frames."""

import pytest

from weldsight.cell.simulator.closed_loop import SimulatedWeld


# The slow weld has a lower frame rate than in the benchmark, to keep the test short.
@pytest.mark.parametrize(
    ("joint", "speed_mm_per_s", "frames_per_s"), [("v-groove", 120, 100), ("fillet", 20, 25)]
)
def test_torch_stays_on_seam_across_tacks_and_glare(joint, speed_mm_per_s, frames_per_s):
    weld = SimulatedWeld(joint, speed_mm_per_s, length_mm=120, frames_per_s=frames_per_s)
    steps = [step for step, _, _ in weld.run()]
    settled_steps = [step for step in steps if step.is_settled]
    assert settled_steps[0].torch_mm[1] < 30
    assert {step.status for step in steps} == {"tracking", "coasting"}
    assert max(abs(step.seam_mm[0]) for step in settled_steps) > 3
    assert max(step.error_mm for step in settled_steps) < 0.1
