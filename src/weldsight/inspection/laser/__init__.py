"""Dimensions of a finished weld from laser profiles.

A profile point is a complex number in millimeters: across the weld + 1j * height.
"""
