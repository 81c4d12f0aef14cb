"""Readers for the calibration files of other tools."""
