"""The extended range of stripe frames: unusual parts, optics and lighting.

The ranges in this package are empirical. They were chosen with failures on real frames in view.
"""
