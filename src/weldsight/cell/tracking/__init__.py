"""The tracker process, which measures the seam in each camera frame."""
