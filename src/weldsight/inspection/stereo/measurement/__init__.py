"""Metric sizes of defects from a stereo pair.

Thresholds in this package are empirical unless a comment gives their origin.
`benchmarks/stereo_sizes.py` measures their effect on simulated welds.
"""

from weldsight.inspection.stereo.measurement.dispatch import measure_defect

__all__ = ["measure_defect"]
