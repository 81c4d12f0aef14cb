"""The acceptance criteria of one weld: its plate, joint, quality level and limits."""

import re
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import cast, get_args

from weldsight.errors import WeldsightError
from weldsight.inspection.acceptance.limits import Imperfection, LimitRule, Limits
from weldsight.inspection.laser.result import WeldType
from weldsight.io.toml_config import normalize_key

_ALUMINUM_NAMES = {"aluminium", "aluminum", "alu", "al"}
# Also matches alloy designations, such as AlMg3, EN AW-5083 and 6061-T6.
_ALUMINUM_PATTERN = re.compile(
    r"alumin[iu]|^alu?(?![a-z])|^al(mg|si|cu|zn|mn|li)|^(en_?)?(aw|aa)_?(\d|al)|^[25-7]\d{3}(_?[thof]|$)"
)
# These ranges span foil to a reactor vessel's wall. A size outside them has the wrong unit.
MIN_SIZE_MM = 0.05
MAX_THICKNESS_MM = 300.0
MAX_WELD_LENGTH_MM = 100_000.0
# A throat is designed at up to 0.7 t. These allow for oversized welds on thin sheet.
MAX_THROAT_TO_THICKNESS_RATIO = 2.0
THROAT_MARGIN_MM = 5.0


@dataclass(init=False)
class Criteria:
    """The requirements for a weld. The constructor raises `WeldsightError` if they are invalid.

    Attributes:
        thickness_mm: t, of the thinner plate.
        level: The quality level, such as "B", "C" or "D".
        material: One of the materials that `limits` covers.
        joint: "butt" or "fillet".
        weld_thickness_mm: s, of a butt weld. None assumes full penetration.
        throat_mm: a, of a fillet weld. None leaves limits that depend on it unknown.
        limits: ISO 5817 by default.
        pipe: Whether it is a circumferential weld. None infers it from the laser scan.
        weld_length_mm: The required length. None requires weld metal wherever the joint is visible.
    """

    thickness_mm: float
    level: str
    material: str
    joint: WeldType
    weld_thickness_mm: float | None
    throat_mm: float | None
    limits: Limits
    pipe: bool | None
    weld_length_mm: float | None

    def __init__(
        self,
        thickness_mm: float,
        level: str,
        material: str = "steel",
        joint: str = "butt",
        weld_thickness_mm: float | None = None,
        throat_mm: float | None = None,
        limits: Limits | None = None,
        *,
        pipe: bool | None = None,
        weld_length_mm: float | None = None,
    ) -> None:
        self.limits = limits or Limits.load()
        self.thickness_mm = _validate_size("plate thickness", thickness_mm, MAX_THICKNESS_MM)
        self.level = str(level).strip().upper()
        self.material = material.strip()
        self.joint = cast(WeldType, normalize_key(joint))
        self.pipe = pipe
        self.weld_thickness_mm = self.throat_mm = self.weld_length_mm = None
        if weld_thickness_mm is not None:
            self.weld_thickness_mm = _validate_size(
                "weld thickness", weld_thickness_mm, MAX_THICKNESS_MM
            )
        if throat_mm is not None:
            max_throat_mm = MAX_THROAT_TO_THICKNESS_RATIO * self.thickness_mm + THROAT_MARGIN_MM
            self.throat_mm = _validate_size("throat", throat_mm, max_throat_mm)
        if weld_length_mm is not None:
            self.weld_length_mm = _validate_size("weld length", weld_length_mm, MAX_WELD_LENGTH_MM)
        self._validate_material()
        self._validate_joint()
        standard = self.limits.standard
        if self.level not in self.limits.levels:
            levels = ", ".join(self.limits.levels)
            raise WeldsightError(f"{standard} has no level {level!r}. Choose from {levels}.")
        if self.thickness_mm < self.limits.thinnest_mm:
            raise WeldsightError(
                f"the plate thickness must be at least {self.limits.thinnest_mm:g} mm for "
                f"{standard}, got {self.thickness_mm:g}. Give it in mm, or use a limits file for "
                "thinner sheet."
            )

    def get_imperfection(self, label: str) -> Imperfection:
        """Return the limits' entry for `label`, or an empty entry if there is none."""
        return self.limits.imperfections.get(normalize_key(label)) or Imperfection()

    def find_rule(self, label: str) -> LimitRule | None:
        """Return the rule for `label` that applies to this weld, or None."""
        for rule in self.get_imperfection(label).limits:
            if (
                self.level in map(str.upper, rule.level)
                and rule.over_mm < self.thickness_mm <= rule.up_to_mm
                and rule.joint in (None, self.joint)
                and rule.pipe in (None, bool(self.pipe))
            ):
                return rule
        return None

    def get_dimension_mm(self, symbol: str | None) -> float | None:
        """Return the dimension "t", "s" or "a". None if it is unknown, or for any other symbol."""
        s_mm = (self.weld_thickness_mm or self.thickness_mm) if self.joint == "butt" else None
        return {"t": self.thickness_mm, "s": s_mm, "a": self.throat_mm}.get(symbol or "")

    def restrict_to_joint(self, measured_joint: WeldType | None) -> Criteria:
        """Return criteria without the joint-specific rules if `measured_joint` is not `joint`."""
        if measured_joint in (None, self.joint):
            return self
        imperfections = {}
        for label, entry in self.limits.imperfections.items():
            rules = tuple(
                rule for rule in entry.limits if not rule.joint and rule.of in (None, "t")
            )
            imperfections[label] = entry.model_copy(update={"limits": rules})
        restricted = copy(self)
        restricted.limits = self.limits.model_copy(update={"imperfections": imperfections})
        return restricted

    def resolve_pipe(self, is_measured_as_pipe: bool) -> Criteria:
        """Return a copy whose `pipe`, if it was None, follows the measured shape."""
        resolved = copy(self)
        resolved.pipe = is_measured_as_pipe if self.pipe is None else self.pipe
        return resolved

    def _validate_material(self) -> None:
        material = normalize_key(self.material)
        covered = set(map(normalize_key, self.limits.materials))
        is_aluminum = _ALUMINUM_PATTERN.search(material) is not None
        if material in covered or (is_aluminum and covered & _ALUMINUM_NAMES):
            return
        message = f"the limits of {self.limits.standard} do not cover material {self.material!r}."
        if is_aluminum:
            raise WeldsightError(
                f"{message} ISO 10042 applies to aluminum welds: use a limits file for it."
            )
        materials = ", ".join(self.limits.materials)
        raise WeldsightError(f"{message} Choose from {materials}, or use a limits file for it.")

    def _validate_joint(self) -> None:
        if self.joint not in get_args(WeldType):
            raise WeldsightError(f"joint must be butt or fillet, got {self.joint!r}.")
        if self.joint == "butt" and self.throat_mm is not None:
            raise WeldsightError(
                f"a butt weld has no throat, got {self.throat_mm:g} mm. "
                "Give the weld thickness instead, or change the joint."
            )
        if self.joint == "fillet" and self.weld_thickness_mm is not None:
            raise WeldsightError(
                f"a fillet weld has no weld thickness, got {self.weld_thickness_mm:g} mm. "
                "Give the throat instead, or change the joint."
            )
        if (self.weld_thickness_mm or 0) > self.thickness_mm:
            raise WeldsightError(
                f"the weld thickness must not exceed the plate thickness of {self.thickness_mm:g} "
                f"mm, got {self.weld_thickness_mm:g}. Give it without the excess weld metal."
            )


def _validate_size(name: str, value_mm: float, max_mm: float) -> float:
    """Return `value_mm` as a float, or raise if it is outside `MIN_SIZE_MM` to `max_mm`."""
    if not (isinstance(value_mm, Real) and MIN_SIZE_MM <= value_mm <= max_mm):
        raise WeldsightError(
            f"the {name} must be from {MIN_SIZE_MM:g} to {max_mm:g} mm, got {value_mm!r}. "
            "Give it as a number of millimeters."
        )
    return float(value_mm)
