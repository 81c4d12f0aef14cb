"""The schema of a limits file. The shipped `iso-5817.toml` documents each key."""

import math
from itertools import combinations
from pathlib import Path
from typing import Annotated, Final, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationError, model_validator

from weldsight.array_types import Floats
from weldsight.errors import WeldsightError
from weldsight.inspection.laser.result import WeldType
from weldsight.io.toml_config import NormalizedKey, TomlTable, format_toml_errors, read_toml

FORMAT_VERSION: Final = 1
ISO_5817 = Path(__file__).parents[1] / "iso-5817.toml"
LASER_LABELS = ("excess_metal", "convexity", "undercut", "underfill", "misalignment")
_MAX_RULE_COUNT = 200  # Per imperfection. It bounds the pairwise overlap check.


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


_NonNegative = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]
_Names = Annotated[tuple[str, ...], BeforeValidator(_wrap_in_list), Field(min_length=1)]


class LimitRule(TomlTable):
    """One row of an imperfection's `limits`: the welds that it applies to, and what it allows."""

    level: _Names
    over_mm: _NonNegative = 0
    up_to_mm: _NonNegative = math.inf
    joint: Annotated[WeldType, NormalizedKey] | None = None
    pipe: bool | None = None
    permitted: bool = True
    base_mm: _NonNegative = 0
    factor: _NonNegative = 0
    of: Annotated[Literal["t", "s", "a", "b"], NormalizedKey] | None = None
    max_mm: _NonNegative = math.inf
    short: bool = False
    number: str = ""
    note: str = ""

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.over_mm >= self.up_to_mm:
            raise ValueError(
                f"over_mm must be less than up_to_mm, got {self.over_mm:g} and {self.up_to_mm:g}"
            )
        if ("factor" in self.model_fields_set) != (self.of is not None):
            raise ValueError("`factor` and `of` must be set together")
        if not self.permitted and self.has_size_limit:
            raise ValueError("permitted = false cannot be combined with base_mm, factor or max_mm")
        if not self.permitted and self.short:
            raise ValueError("permitted = false cannot be combined with short = true")
        if not self.has_size_limit and "permitted" not in self.model_fields_set:
            raise ValueError("set `permitted`, or a limit with base_mm, factor or max_mm")
        return self

    @property
    def has_size_limit(self) -> bool:
        """Whether the rule sets any of `base_mm`, `factor` and `max_mm`."""
        return bool(self.model_fields_set & {"base_mm", "factor", "max_mm"})

    def compute_limit_mm(self, reference_mm: Floats | float) -> Floats:
        """Return the maximum allowed size, given the dimension that `of` names; 0 if forbidden."""
        if not self.model_fields_set & {"base_mm", "factor"}:
            return np.full_like(reference_mm, self.max_mm if self.permitted else 0, float)
        # An unknown reference is infinite, and 0 times infinity would be NaN.
        scaled_mm = (
            self.factor * reference_mm if self.factor else np.zeros_like(reference_mm, float)
        )
        return np.asarray(np.minimum(self.base_mm + scaled_mm, self.max_mm))

    def overlaps_rule(self, other: LimitRule) -> bool:
        """Return whether both rules could apply to the same weld."""
        return (
            not set(map(str.upper, self.level)).isdisjoint(map(str.upper, other.level))
            and {self.joint, other.joint} != {"butt", "fillet"}
            and {self.pipe, other.pipe} != {True, False}
            and max(self.over_mm, other.over_mm) < min(self.up_to_mm, other.up_to_mm)
        )


class Imperfection(TomlTable):
    """One type of imperfection, with its rules."""

    number: str = ""
    name: str = ""
    size: Annotated[Literal["length", "diameter", "depth", "height"], NormalizedKey] | None = None
    holds_up_acceptance: bool = True
    limits: Annotated[tuple[LimitRule, ...], Field(max_length=_MAX_RULE_COUNT)] = ()

    @model_validator(mode="after")
    def _validate_rules(self) -> Self:
        if self.size is None and any(rule.has_size_limit for rule in self.limits):
            raise ValueError("a size limit requires `size`: length, diameter, depth or height")
        for (i, first), (j, second) in combinations(enumerate(self.limits, 1), 2):
            if first.overlaps_rule(second):
                raise ValueError(f"rows {i} and {j} overlap in level and thickness")
        return self


class ShortImperfectionRule(TomlTable):
    """Short imperfections total at most `length_mm` in any `within_mm` of the weld."""

    length_mm: _NonNegative = 25
    within_mm: Annotated[_NonNegative, Field(gt=0)] = 100


class Limits(TomlTable):
    """The acceptance limits of one standard, for each imperfection label."""

    format_version: Literal[1]
    standard: Annotated[str, Field(min_length=1)]
    edition: str
    source: str = ""
    materials: _Names
    thinnest_mm: _NonNegative = 0
    short: ShortImperfectionRule = ShortImperfectionRule()
    imperfections: dict[str, Imperfection]

    @model_validator(mode="after")
    def _validate_imperfections(self) -> Self:
        if not self.levels:
            raise ValueError("imperfections: at least one must have a row in `limits`")
        for label in LASER_LABELS:
            size = self.imperfections.get(label, Imperfection()).size
            if size not in (None, "height"):
                raise ValueError(
                    f'imperfections.{label}: a laser scan requires size = "height", got {size!r}'
                )
        return self

    @classmethod
    def load(cls, path: str | Path = ISO_5817) -> Limits:
        """Read a limits file; by default, the shipped ISO 5817 limits."""
        try:
            return cls.model_validate(read_toml(Path(path), "limits", FORMAT_VERSION))
        except (ValueError, RecursionError) as error:
            details = str(error)
            if isinstance(error, ValidationError):
                details = "; ".join(format_toml_errors(error, cls))
            raise WeldsightError(
                f"{path}: not a valid limits file ({details}). Fix it; {ISO_5817} shows the format."
            ) from None

    @property
    def levels(self) -> list[str]:
        """The quality levels that any rule names, sorted and in upper case."""
        rules = (rule for entry in self.imperfections.values() for rule in entry.limits)
        return sorted({level.upper() for rule in rules for level in rule.level})
