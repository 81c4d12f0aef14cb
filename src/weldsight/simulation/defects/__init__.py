"""Synthetic images of welds with defects and torches, with exact annotations.

Painters modify an `AnnotatedImage` in place. Their pixel coordinates have the origin at the
image's outer corner, as annotations do.
"""
