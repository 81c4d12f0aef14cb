"""A constant-velocity Kalman filter that adapts its process noise to the innovations."""

import math
from typing import NamedTuple

from weldsight.array_types import Floats

# All values are empirical.
INITIAL_VELOCITY_VARIANCE_PX2 = 5.0**2
INITIAL_PROCESS_NOISE = 1.0
MIN_PROCESS_NOISE = 1e-4
MAX_PROCESS_NOISE = 100
ADAPTATION_RATE = 0.15  # The weight of each frame in the process noise.
MAX_NORMALIZED_INNOVATION = 30  # Squared innovation over its variance, as used for adaptation.
JITTER_VARIANCE_PX2 = 0.3**2  # Vibration of the robot and the part, added in each frame.


class KalmanFilter(NamedTuple):
    """An immutable filter state.

    The position may be in any `TrackingSpace`. The covariance is shared by all axes, and is always
    in pixels.
    """

    position: Floats
    velocity: Floats  # Per step.
    position_variance: float
    covariance: float = 0.0  # Of position and velocity.
    velocity_variance: float = INITIAL_VELOCITY_VARIANCE_PX2
    process_noise: float = INITIAL_PROCESS_NOISE  # Variance of the velocity's change per step.

    @property
    def sigma_px(self) -> float:
        """The position's standard uncertainty."""
        return math.sqrt(self.position_variance)

    def reset_position(self, position: Floats, sigma_px: float) -> KalmanFilter:
        """Return the state with an external position estimate and the same velocity."""
        return self._replace(position=position, position_variance=sigma_px**2, covariance=0.0)

    def predict(self, step: float) -> KalmanFilter:
        """Return the state `step` steps later. A negative `step` goes backward."""
        position, velocity, variance, covariance, velocity_variance, process_noise = self
        step_noise = process_noise * abs(step)
        variance += step * (2 * covariance + step * (velocity_variance + step_noise / 3))
        return KalmanFilter(
            position=position + step * velocity,
            velocity=velocity,
            position_variance=variance + JITTER_VARIANCE_PX2,
            covariance=covariance + step * (velocity_variance + step_noise / 2),
            velocity_variance=velocity_variance + step_noise,
            process_noise=process_noise,
        )

    def correct(self, measured: Floats, sigma_px: float, innovation_px: float) -> KalmanFilter:
        """Return the state after measuring the position with an uncertainty of `sigma_px`.

        `innovation_px` is the measurement's distance from the prediction in the image. One that
        exceeds its expected size inflates the variance, so that the filter follows without lag.
        """
        position, velocity, variance, covariance, velocity_variance, process_noise = self
        measurement_variance = sigma_px**2
        normalized_innovation = innovation_px**2 / (variance + measurement_variance)
        excess = min(normalized_innovation, MAX_NORMALIZED_INNOVATION) - 1
        process_noise *= 1 + ADAPTATION_RATE * excess
        variance = max(variance, innovation_px**2 - measurement_variance)
        innovation_variance = variance + measurement_variance
        innovation = measured - position
        shrinkage = measurement_variance / innovation_variance
        return KalmanFilter(
            position=position + variance / innovation_variance * innovation,
            velocity=velocity + covariance / innovation_variance * innovation,
            position_variance=variance * shrinkage,
            covariance=covariance * shrinkage,
            velocity_variance=velocity_variance - covariance**2 / innovation_variance,
            process_noise=min(max(process_noise, MIN_PROCESS_NOISE), MAX_PROCESS_NOISE),
        )
