"""Segmentation of a center line into fitted segments, and measurements at their edges."""
