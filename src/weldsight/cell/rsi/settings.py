"""The `rsi` table of `cell.toml`."""

from ipaddress import IPv4Address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from weldsight.cell.config.field_types import LOOPBACK, Host, NonNegativeFloat, Port, PositiveFloat
from weldsight.guidance.motion_limiter import MotionLimits
from weldsight.io.toml_config import NormalizedKey, TomlTable


def _validate_unicast_address(address: IPv4Address) -> IPv4Address:
    if address.is_unspecified or address.is_multicast or address.is_reserved:
        raise ValueError(f"{address} is not a unicast address. Use the address on the RSI network")
    return address


_UnicastAddress = Annotated[Host, AfterValidator(_validate_unicast_address)]


class RsiSettings(TomlTable):
    """Settings of the RSI link. docs/kuka.md describes each key."""

    mode: Annotated[Literal["absolute", "relative"], NormalizedKey]
    host: _UnicastAddress = LOOPBACK
    port: Port = 49152
    controller: _UnicastAddress = LOOPBACK
    cycle_ms: Literal[4, 12] = 4
    max_correction_mm: Annotated[PositiveFloat, Field(le=25)] = 5.0
    max_rate_mm_per_s: Annotated[float, Field(ge=1, le=250)] = 40.0
    max_acceleration_mm_per_s2: Annotated[float, Field(ge=50, le=20_000)] = 500.0
    max_lag_ms: Annotated[float, Field(ge=40, le=500)] = 100.0
    max_travel_mm_per_s: PositiveFloat = 250.0
    max_blind_mm: Annotated[PositiveFloat, Field(le=10_000)] = 50.0
    latency_ms: Annotated[NonNegativeFloat, Field(le=20)] = 0.0

    @model_validator(mode="after")
    def _validate_reachability(self) -> Self:
        if self.host.is_loopback != self.controller.is_loopback:
            raise ValueError(
                f"the controller {self.controller} cannot reach the host {self.host}. Set host to "
                "this computer's address on the RSI network, and controller to the robot's"
            )
        return self

    @property
    def cycle_s(self) -> float:
        """The cycle time in seconds."""
        return self.cycle_ms / 1000

    @property
    def motion_limits(self) -> MotionLimits:
        """The limits on the correction's length, rate and acceleration."""
        return MotionLimits(
            self.max_correction_mm, self.max_rate_mm_per_s, self.max_acceleration_mm_per_s2
        )
