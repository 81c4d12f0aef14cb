"""The simulated robot's program: an endless linear move along the base frame's y axis."""

import math
import re

from weldsight.cell.rsi.protocol import POSITION_DECIMALS
from weldsight.cell.rsi.settings import RsiSettings
from weldsight.cell.simulator.settings import SimulatorSettings
from weldsight.geometry.vector3 import ZERO, Vector, add_scaled
from weldsight.simulation.workpiece import DEFAULT_JOINTS, Workpiece

_POSITION = " ".join(f'{axis}="%.{POSITION_DECIMALS}f"' for axis in "XYZ")
_POSE = f'{_POSITION} A="0.0" B="0.0" C="0.0"'
_REQUEST_TEMPLATE = (
    f'<Rob Type="KUKA"><RIst {_POSE}/><RSol {_POSE}/><Delay D="%d"/><IPOC>%d</IPOC></Rob>'
)
_REPLY_PATTERN = re.compile(
    rb'<RKorr X="(.+?)" Y="(.+?)" Z="(.+?)".* Steered="(?P<steered>\d)".*<IPOC>(?P<ipoc>\d+)<'
)


class RobotProgram:
    """The robot's position and RSI state. A reply moves the torch in the following cycle.

    Attributes:
        ipoc_ms: The timestamp of the current cycle.
        reply_count: The number of replies that were applied.
        late_count: The number of cycles without a reply, which the caller increments.
    """

    def __init__(
        self, simulator: SimulatorSettings, rsi: RsiSettings, y_mm: float, ipoc_ms: int
    ) -> None:
        self._rsi = rsi
        self._step_mm = simulator.speed_mm_per_s * rsi.cycle_s
        self._workpiece = Workpiece(DEFAULT_JOINTS["butt"])  # All joint types share one seam line.
        self._y_mm = y_mm
        self._correction_mm = ZERO
        self._steered_s = 0.0
        self._max_error_mm: float | None = None
        self.ipoc_ms = ipoc_ms
        self.reply_count = self.late_count = 0

    @property
    def torch_mm(self) -> Vector:
        """The programmed position plus the correction."""
        return add_scaled((0.0, self._y_mm, 0.0), self._correction_mm, 1.0)

    @property
    def metrics(self) -> dict[str, float]:
        """The torch's distance from the seam, its maximum after settling, and the reply counts."""
        metrics = {"error_mm": round(self._compute_error_mm(), 4)}
        if self._max_error_mm is not None:
            metrics["worst_mm"] = round(self._max_error_mm, 4)
        return metrics | {"replies": self.reply_count, "late": self.late_count}

    def advance_cycle(self, is_moving: bool) -> None:
        """Start the next cycle, and move along the programmed path if `is_moving`."""
        self.ipoc_ms += self._rsi.cycle_ms
        if is_moving:
            self._y_mm += self._step_mm
        if self._steered_s > self._rsi.motion_limits.settling_s:
            self._max_error_mm = max(self._max_error_mm or 0.0, self._compute_error_mm())

    def format_request(self) -> bytes:
        """Return the `Rob` datagram of the current cycle."""
        values = (*self.torch_mm, 0, self._y_mm, 0, self.late_count, self.ipoc_ms)
        return (_REQUEST_TEMPLATE % values).encode()

    def apply_reply(self, reply: bytes) -> bool:
        """Apply the correction in `reply`. Return False if it does not answer the current cycle."""
        match = _REPLY_PATTERN.search(reply)
        if not match or int(match["ipoc"]) != self.ipoc_ms:
            return False
        base_mm = self._correction_mm if self._rsi.mode == "relative" else ZERO
        self._correction_mm = add_scaled(base_mm, tuple(map(float, match.groups()[:3])), 1.0)
        self._steered_s += int(match["steered"]) * self._rsi.cycle_s
        self.reply_count += 1
        return True

    def _compute_error_mm(self) -> float:
        torch_mm = self.torch_mm
        return math.dist(torch_mm, self._workpiece.compute_seam_point_mm(torch_mm[1]).tolist())
