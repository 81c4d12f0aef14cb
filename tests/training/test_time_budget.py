"""Time-limited training runs, on a fake clock that only training and validation advance."""

import itertools

import pytest
import torch

from weldsight.training.time_budget import ScheduledModule, TimeBudget, resolve_max_steps
from weldsight.training.trainer import TrainingSession


class FakeClockModule(ScheduledModule):
    """Module that takes 10 s to start, 1 s per training step and 2 s per validation."""

    def __init__(self, max_steps, interrupt_time_s=None):
        super().__init__(max_steps)
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.time_s = 10
        self.interrupt_time_s = interrupt_time_s
        self.progress_history = []

    def training_step(self, _):
        self.progress_history.append(self.progress)
        self.time_s += 1
        if self.interrupt_time_s and self.time_s > self.interrupt_time_s:
            raise InterruptedError
        loss = self.weight.square().sum()
        self.log("loss", loss)
        return loss

    def validation_step(self, _):
        self.time_s += 2
        self.log("score", 1.0, batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


class InfiniteDataset(torch.utils.data.IterableDataset):
    def __iter__(self):
        return itertools.count()


def run_training(
    output_directory, minutes, steps=None, interrupt_time_s=None, reserved_s=0, show_progress=False
):
    """Train a `FakeClockModule` to completion, and return it."""
    module = FakeClockModule(resolve_max_steps(steps, minutes), interrupt_time_s)
    time_budget = TimeBudget(minutes, lambda: module.time_s)
    session = TrainingSession(
        output_directory, {"minutes": minutes}, "cpu", ["loss"], ["score"], time_budget
    )
    with time_budget.reserve_time(extra_s=0):
        module.time_s += reserved_s
    metrics = session.fit(
        module, InfiniteDataset(), batch_size=1, validation_loader=[0], show_progress=show_progress
    )
    assert metrics == {"score": 1.0}
    assert session.completed_steps == module.global_step
    return module


def test_schedule_completes_before_reserved_time(tmp_path):
    module = run_training(tmp_path, minutes=2, reserved_s=15, show_progress=True)
    progress = module.progress_history
    assert 120 - 15 - 7 <= module.time_s <= 120 - 15
    assert progress == sorted(progress)
    assert (progress[0], progress[-1]) == pytest.approx((0, 1), abs=0.03)


def test_resumed_run_gets_remaining_time(tmp_path):
    with pytest.raises(InterruptedError):
        run_training(tmp_path, minutes=2, interrupt_time_s=70)
    module = run_training(tmp_path, minutes=2)
    assert 45 <= module.time_s <= 60  # The interruption loses at most a tenth of the run.
    assert 0.4 < module.progress_history[0] < 0.6


def test_checkpoint_keys_of_callbacks_are_stable(tmp_path):
    run_training(tmp_path, minutes=60, steps=1)
    states = torch.load(tmp_path / "checkpoint.ckpt", weights_only=True)["callbacks"]
    actual = {key: sorted(state) for key, state in states.items()}
    assert actual == {"Budget": ["share", "spent_s"], "Curves": ["rows"]}


@pytest.mark.parametrize(("minutes", "steps", "expected_steps"), [(0.1, None, 1), (60, 7, 7)])
def test_run_ends_at_first_limit(tmp_path, minutes, steps, expected_steps):
    assert run_training(tmp_path, minutes, steps).global_step == expected_steps
