"""Pixel-level operations: validation, bit depth, grayscale, resizing and interpolation."""
