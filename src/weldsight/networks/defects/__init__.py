"""The `fast` and `paper` defect detectors, and their building blocks."""
