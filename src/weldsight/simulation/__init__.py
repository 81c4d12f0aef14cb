"""Synthetic images of joints, laser stripes, welds and defects, with exact ground truth.

Intensities are float32, in gray levels of an 8-bit camera. They may exceed the saturation level
of 255 until the camera model clips them.
"""
