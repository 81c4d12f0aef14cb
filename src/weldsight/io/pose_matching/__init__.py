"""Matching of frames to robot poses by name, row order, index or timestamp."""
