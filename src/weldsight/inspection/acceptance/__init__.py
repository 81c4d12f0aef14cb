"""Evaluation of findings and laser scans against acceptance limits."""
