"""Step and wall-clock limits of a training run, and the validation schedule that follows them."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import lightning

DEFAULT_STEPS = 2000
_UNLIMITED_STEPS = 10**9
_VALIDATIONS_PER_RUN = 10
_MIN_VALIDATION_INTERVAL_STEPS = 5  # Limits the validation overhead of a very short run.
_MAX_VALIDATION_INTERVAL_STEPS = 1000  # Also the checkpoint interval: the most that a kill loses.
_MODEL_WRITE_TIME_S = 3.0  # Reserved for writing the model directory. Empirical.


def resolve_max_steps(steps: int | None, minutes: float | None) -> int:
    """Return `steps` if given, no effective limit if only `minutes` is, and else the default."""
    if steps:
        return steps
    return _UNLIMITED_STEPS if minutes else DEFAULT_STEPS


class ScheduledModule(lightning.LightningModule):
    """Base module whose schedules depend on `progress`, which fits step and time limits alike."""

    def __init__(self, max_steps: int) -> None:
        super().__init__()
        self.max_steps = max_steps
        self.time_fraction = 0.0  # updated by `TimeBudget`

    @property
    def progress(self) -> float:
        """The completed fraction of the run, by steps or by time, whichever is larger."""
        return min(max(self.global_step / self.max_steps, self.time_fraction), 1.0)


class TimeBudget(lightning.Callback):
    """Callback that schedules validation, and stops in time to evaluate and write the model.

    `minutes=None` sets no time limit. `get_elapsed_s` returns the time since the command started,
    and defaults to the time since construction. A resumed run gets the remaining time.
    """

    def __init__(
        self, minutes: float | None, get_elapsed_s: Callable[[], float] | None = None
    ) -> None:
        start_s = time.monotonic()
        self._get_elapsed_s = get_elapsed_s or (lambda: time.monotonic() - start_s)
        self._limit_s = 60 * (minutes or math.inf)
        self._reserved_s = _MODEL_WRITE_TIME_S
        self._spent_before_resume_s = 0.0
        self._time_fraction = 0.0
        self._last_update_s = 0.0
        self._validation_duration_s = 0.0
        self._last_validation_step = 0
        self._last_validation_interval = 0

    @property
    def spent_s(self) -> float:
        """The time that the run has used, including the time before it was resumed."""
        return self._spent_before_resume_s + self._get_elapsed_s()

    @contextmanager
    def reserve_time(self, extra_s: float) -> Iterator[None]:
        """Reserve the duration of the `with` block, plus `extra_s`, at the end of the run."""
        start_s = self.spent_s
        yield
        self._reserved_s += self.spent_s - start_s + extra_s

    @property
    def state_key(self) -> str:
        """The checkpoint key of this callback's state, which is part of the checkpoint format."""
        return "Budget"

    def state_dict(self) -> dict[str, Any]:
        """Return the time spent and the completed fraction of the schedule."""
        return {"spent_s": self.spent_s, "share": self._time_fraction}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the state that `state_dict` returned."""
        self._spent_before_resume_s = state_dict["spent_s"]
        self._time_fraction = state_dict["share"]

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        """Start timing from the restored state."""
        self._last_update_s = self.spent_s
        pl_module.time_fraction = self._time_fraction
        self._record_validation(trainer, pl_module)

    def on_train_batch_end(self, trainer: lightning.Trainer, pl_module: Any, *_: Any) -> None:
        """Update the progress, and request a validation or a stop if one is due."""
        if self._limit_s < math.inf:
            # All processes follow the clock of rank 0.
            self._time_fraction = trainer.strategy.broadcast(self._advance_time_fraction())
            pl_module.time_fraction = self._time_fraction
        trainer.should_stop = pl_module.progress >= 1
        steps_since_validation = trainer.global_step - self._last_validation_step
        is_validation_due = steps_since_validation >= _MAX_VALIDATION_INTERVAL_STEPS or (
            steps_since_validation >= _MIN_VALIDATION_INTERVAL_STEPS
            and _get_interval_index(pl_module) > self._last_validation_interval
        )
        trainer.val_check_batch = 1 if is_validation_due else _UNLIMITED_STEPS

    def on_validation_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        """Record when the validation ran and how long it took."""
        self._record_validation(trainer, pl_module)
        self._validation_duration_s = self.spent_s - self._last_update_s

    def _record_validation(self, trainer: lightning.Trainer, module: ScheduledModule) -> None:
        self._last_validation_step = trainer.global_step
        self._last_validation_interval = _get_interval_index(module)

    def _advance_time_fraction(self) -> float:
        """Return the new time fraction, fitting the remaining schedule to the remaining time."""
        # Two more validations follow: of the final network, and of the stored model.
        deadline_s = self._limit_s - self._reserved_s - 2 * self._validation_duration_s
        remaining_s = deadline_s - self._last_update_s
        step_duration_s = self.spent_s - self._last_update_s
        self._last_update_s += step_duration_s
        if step_duration_s >= remaining_s:
            return 1.0
        return self._time_fraction + (1 - self._time_fraction) * step_duration_s / remaining_s


def _get_interval_index(module: ScheduledModule) -> int:
    return int(_VALIDATIONS_PER_RUN * module.progress + 1e-9)
