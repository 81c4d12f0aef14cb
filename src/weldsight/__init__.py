"""Seam tracking and weld inspection for welding robots."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from weldsight.defects.detector import DefectDetector as DefectDetector
    from weldsight.defects.result import Defects as Defects
    from weldsight.errors import WeldsightError as WeldsightError
    from weldsight.inspection.acceptance.criteria import Criteria as Criteria
    from weldsight.inspection.acceptance.limits import Limits as Limits
    from weldsight.inspection.acceptance.weld_evaluation import judge as judge
    from weldsight.inspection.laser.gauge import BeadGauge as BeadGauge
    from weldsight.inspection.report import write_report as write_report
    from weldsight.inspection.stereo.inspector import Inspector as Inspector
    from weldsight.seam.job import Job as Job
    from weldsight.seam.result import Seam as Seam
    from weldsight.seam.tracking.tracker import SeamTracker as SeamTracker
    from weldsight.sensor.rig import Rig as Rig
    from weldsight.stereo.matching.matcher import match_stereo as match_stereo
    from weldsight.stripe.finder import StripeFinder as StripeFinder
    from weldsight.stripe.result import Stripe as Stripe

_MODULE_BY_NAME = {
    "BeadGauge": "inspection.laser.gauge",
    "Criteria": "inspection.acceptance.criteria",
    "DefectDetector": "defects.detector",
    "Defects": "defects.result",
    "Inspector": "inspection.stereo.inspector",
    "Job": "seam.job",
    "Limits": "inspection.acceptance.limits",
    "Rig": "sensor.rig",
    "Seam": "seam.result",
    "SeamTracker": "seam.tracking.tracker",
    "Stripe": "stripe.result",
    "StripeFinder": "stripe.finder",
    "WeldsightError": "errors",
    "judge": "inspection.acceptance.weld_evaluation",
    "match_stereo": "stereo.matching.matcher",
    "write_report": "inspection.report",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    """Import a public name on first use, which keeps `import weldsight` fast."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'weldsight' has no attribute {name!r}")
    return getattr(importlib.import_module(f"weldsight.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
