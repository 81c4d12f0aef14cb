"""Evaluation of one finding against its limit."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Literal, get_args

from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.limits import Imperfection, LimitRule
from weldsight.inspection.findings import Finding, Measurement
from weldsight.inspection.laser.result import Dimension

Verdict = Literal["reject", "review", "not assessed", "accept"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)  # From worst to best.
GUARD_BAND_SIGMAS = 2  # A size this close to its limit gets the verdict "review".
SIMULATION_ONLY_TEXT = "learned from simulation alone"
_FINDING_FIELD_NAMES = [field.name for field in fields(Finding)]
_SIZE_SYMBOLS = {"length": "l", "diameter": "d", "depth": "h", "height": "h"}
_DIMENSION_NAMES = {"s": "butt weld thickness s", "a": "throat a", "b": "bead width b"}


@dataclass(frozen=True, eq=False, kw_only=True)
class EvaluatedFinding(Finding):
    """A finding with its verdict.

    Attributes:
        verdict: One of `VERDICTS`.
        reason: Sentences that explain the verdict.
        name: The standard's name for the imperfection.
        limit: The limit as text, with the standard's reference number.
        limit_mm: 0 if it is not permitted; None if there is no limit, or if it is unknown.
        note: The limits file's note on the applied rule.
        holds_up_acceptance: Whether the verdict "not assessed" prevents acceptance of the weld.
        dimension: The measured dimension of a laser finding.
        distance_mm: The position of a laser finding's worst profile along the scan.
    """

    verdict: Verdict
    reason: str
    name: str
    limit: str
    limit_mm: float | None = None
    note: str = ""
    holds_up_acceptance: bool = True
    dimension: Dimension | None = None
    distance_mm: float | None = None

    @property
    def is_counted(self) -> bool:
        """Whether it contributes to the weld's verdict."""
        return self.holds_up_acceptance or self.verdict != "not assessed"

    def downgrade_verdict(self, verdict: Verdict, reason: str) -> EvaluatedFinding:
        """Return a copy with `verdict` and `reason` if that verdict is worse, or else `self`."""
        if get_worst_verdict([self.verdict, verdict]) == self.verdict:
            return self
        return replace(self, verdict=verdict, reason=reason)


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the worst of `verdicts`, or "accept" if there are none."""
    return min(verdicts, key=VERDICTS.index, default="accept")


def evaluate_finding(
    finding: Finding, criteria: Criteria, bead_width: Measurement | None = None
) -> EvaluatedFinding:
    """Evaluate a finding by its size. `bead_width` is the dimension b at its position, if known.

    The caller applies the rule for short imperfections, which depends on the other findings.
    """
    imperfection = criteria.get_imperfection(finding.label)
    rule = criteria.find_rule(finding.label)
    verdict: Verdict
    limit_mm = None
    if rule is None:
        verdict, limit_text = "not assessed", "no limit"
        if imperfection.holds_up_acceptance:
            reason = "No row of the limits applies to it on this weld."
        else:
            reason = "It depends on the application, and does not prevent acceptance."
    elif not rule.permitted:
        verdict, reason, limit_text, limit_mm = "reject", "None is allowed.", "not permitted", 0.0
    elif not rule.has_size_limit:
        verdict, reason, limit_text = "accept", "Permitted at any size.", "permitted"
    else:
        reference = bead_width if rule.of == "b" else None
        if (dimension_mm := criteria.get_dimension_mm(rule.of)) is not None:
            reference = Measurement(dimension_mm, 0)
        limit_text = _format_formula(imperfection, rule)
        if reference:
            limit_text += f", with {rule.of} = {round(reference.mm, 2):g} mm"
        verdict, reason, limit_mm = _evaluate_size(finding, imperfection, rule, reference)
    if rule and rule.short:
        limit_text += ", short imperfections only"
    if finding.doubtful and rule and verdict != "accept":
        verdict, reason = "review", f"The detection is doubtful. {reason}"
    number = rule.number if rule and rule.number else imperfection.number
    return EvaluatedFinding(
        **{name: getattr(finding, name) for name in _FINDING_FIELD_NAMES},
        verdict=verdict,
        reason=reason,
        name=imperfection.name or finding.label,
        limit=f"No. {number}: {limit_text}" if number else limit_text,
        limit_mm=limit_mm,
        note=rule.note if rule else "",
        holds_up_acceptance=imperfection.holds_up_acceptance,
    )


def _evaluate_size(
    finding: Finding, imperfection: Imperfection, rule: LimitRule, reference: Measurement | None
) -> tuple[Verdict, str, float | None]:
    """Return the verdict, its reason and the limit. `reference` is the dimension `rule.of`."""
    # An unknown reference may have any value, which gives a range of limits.
    min_limit_mm = float(rule.compute_limit_mm(reference.mm if reference else 0))
    max_limit_mm = float(rule.compute_limit_mm(reference.mm if reference else math.inf))
    limit_mm = max_limit_mm if min_limit_mm == max_limit_mm else None
    size: Measurement | None = getattr(finding.sizes, imperfection.size or "")
    if size is None or not math.isfinite(size.mm + size.sigma_mm):
        return "not assessed", f"Its {imperfection.size} was not measured.", limit_mm
    limit_sigma_mm = 0.0
    if reference:
        lower_reference_mm = reference.mm - reference.sigma_mm
        limit_sigma_mm = max_limit_mm - float(rule.compute_limit_mm(lower_reference_mm))
    margin_mm = GUARD_BAND_SIGMAS * math.hypot(size.sigma_mm, limit_sigma_mm)
    if size.mm - margin_mm > max_limit_mm:
        return "reject", f"Over the limit by {size.mm - max_limit_mm:.2f} mm.", max_limit_mm
    if size.mm + margin_mm <= min_limit_mm:
        if finding.sizes.partial:
            return "not assessed", "It is only partly visible, so it may be larger.", min_limit_mm
        return "accept", "Within the limit.", min_limit_mm
    if limit_mm is None:
        reason = f"The limit depends on the unknown {_DIMENSION_NAMES[rule.of or '']}."
        return "not assessed", reason, None
    return "review", f"Within two sigma ({margin_mm:.2f} mm) of the limit.", limit_mm


def _format_formula(imperfection: Imperfection, rule: LimitRule) -> str:
    """Return the rule as text, such as "h ≤ 1 mm + 0.1 b, max 5 mm"."""
    terms = []
    if rule.base_mm:
        terms.append(f"{rule.base_mm:g} mm")
    if rule.of:
        terms.append(f"{rule.factor:g} {rule.of}")
    formula = " + ".join(terms) or f"{float(rule.compute_limit_mm(0)):g} mm"
    if terms and rule.max_mm < math.inf:
        formula += f", max {rule.max_mm:g} mm"
    return f"{_SIZE_SYMBOLS[imperfection.size or '']} ≤ {formula}"
